// Partial credit: P(k) is proportional to exp(k * eta - bend[k + 1]) for k = 0, 1, ...
// A bend is the slope times the sum of the first k steps; `bend` has a row per item.

real ordinal_lpmf(array[] int score, vector eta, matrix bend, array[] int item,
                  array[] int categories) {
  vector[size(score)] log_p;
  for (n in 1 : size(score)) {
    int K = categories[item[n]];
    row_vector[K] logit = linspaced_row_vector(K, 0, K - 1) * eta[n] - bend[item[n], 1 : K];
    log_p[n] = logit[score[n] + 1] - log_sum_exp(logit);
  }
  return sum(log_p);
}

/** Weights: k on the ramp, -1 on the item's log normaliser. */
matrix ordinal_table(data vector ability, vector slope, vector difficulty, matrix bend, int alike) {
  int Q = rows(ability);
  matrix[Q, rows(slope)] normaliser = rep_matrix(-bend[ : , 1]', Q);
  for (k in 1 : cols(bend) - 1) {
    vector[rows(slope)] gain = k * slope;
    normaliser = log_sum_exp(normaliser,
                             eta_table(ability, gain, difficulty + bend[ : , k + 1] ./ gain));
  }
  return append_col(ramp_table(ability, slope, alike), normaliser);
}

/** Totals: the count of each category. */
real ordinal_offset(data matrix totals, vector slope, vector difficulty, matrix bend) {
  int K = cols(bend);
  return -dot_product(totals[ : , 1 : K] * linspaced_vector(K, 0, K - 1), slope .* difficulty)
         - sum(totals[ : , 1 : K] .* bend);
}
