// Point masses at the ends of a proportion: P(0) = 1 - logistic(eta - c0), P(1) = logistic(eta - c1).
// What is left, logistic(eta - c0) * logistic(c1 - eta) * (1 - exp(c0 - c1)), goes to the interior.
// `boundary` has the columns c0 and c1.

/** The log probability of being at 0, at 1 or between. */
real inflation_lpdf(data vector x, vector eta, matrix boundary) {
  array[count_between(x, -1, 1)] int below_one = positions_between(x, -1, 1);
  array[count_between(x, 0, 2)] int above_zero = positions_between(x, 0, 2);
  array[count_between(x, 0, 1)] int inside = positions_between(x, 0, 1);
  return bernoulli_logit_lpmf(to_int(ceil(to_array_1d(x[below_one])))
                              | eta[below_one] - boundary[below_one, 1])
         + bernoulli_logit_lpmf(to_int(to_array_1d(x[above_zero]))
                                | eta[above_zero] - boundary[above_zero, 2])
         + sum(log1m_exp(boundary[inside, 1] - boundary[inside, 2]));
}

/** Weights: -1 on the first columns if x < 1; -1 on the second and 1 on the third if x > 0. */
matrix inflation_table(data vector ability, vector slope, vector difficulty, matrix boundary) {
  int n = rows(slope);
  vector[2 * n] slopes = append_row(slope, slope);
  vector[2 * n] thresholds = append_row(difficulty, difficulty) + to_vector(boundary) ./ slopes;
  return append_col(log1p_exp(eta_table(ability, slopes, thresholds)),
                    eta_table(ability, slope, difficulty));
}

/** Totals: responses inside (first) and at 1 (fifth). */
real inflation_offset(data matrix totals, matrix boundary) {
  return dot_product(totals[ : , 1], log1m_exp(boundary[ : , 1] - boundary[ : , 2]) - boundary[ : , 1])
         - dot_product(totals[ : , 5], boundary[ : , 2]);
}
