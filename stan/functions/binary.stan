// Right or wrong: P(1) = logistic(eta).

real binary_lpmf(array[] int correct, vector eta) {
  return bernoulli_logit_lpmf(correct | eta);
}

/** Weights: x on the ramp, -1 on the item's log normaliser. Items that are alike have slope 1. */
matrix binary_table(data vector ability, vector slope, vector difficulty, int alike) {
  return append_col(ramp_table(ability, slope, alike),
                    alike ? log1p(exp(ability) * exp(-difficulty)')
                          : log1p_exp(eta_table(ability, slope, difficulty)));
}

/** Totals: x. */
real binary_offset(data matrix totals, vector slope, vector difficulty) {
  return -dot_product(totals[ : , 1], slope .* difficulty);
}
