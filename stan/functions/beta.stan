// A proportion that is Beta, with mean logistic(eta) and precision phi.

/** Of the x inside (0, 1). */
real beta_logit_lpdf(data vector x, vector eta, vector phi) {
  array[count_between(x, 0, 1)] int inside = positions_between(x, 0, 1);
  return beta_lpdf(x[inside] | phi[inside] .* inv_logit(eta[inside]),
                               phi[inside] .* inv_logit(-eta[inside]));
}

/** Weights: logit(x) on the item's first shape, -1 on its log normaliser. */
matrix beta_table(data vector ability, vector slope, vector difficulty, vector phi) {
  int Q = rows(ability);
  matrix[Q, rows(phi)] eta = eta_table(ability, slope, difficulty);
  matrix[Q, rows(phi)] shape = rep_matrix(phi', Q) .* inv_logit(eta);
  return append_col(shape, lgamma(shape) + lgamma(rep_matrix(phi', Q) .* inv_logit(-eta)));
}

/** Totals: 1, log(x), log(1 - x). */
real beta_offset(data matrix totals, vector phi) {
  return dot_product(totals[ : , 1], lgamma(phi)) + dot_product(totals[ : , 3], phi)
         - sum(totals[ : , 2 : 3]);
}
