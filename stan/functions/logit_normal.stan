// A proportion x whose logit z is Normal(eta, sigma).

/** Leaves out the Jacobian from x to z, which has no parameter in it. */
real logit_normal_lpdf(data vector x, vector eta, vector sigma) {
  return normal_lpdf(logit(x) | eta, sigma);
}

/** Weights: z on the ramp, -1/2 on the item's squared standardised eta. */
matrix logit_normal_table(data vector ability, vector difficulty, vector sigma, int alike) {
  return append_col(ramp_table(ability, inv_square(sigma), alike),
                    square(eta_table(ability, inv(sigma), difficulty)));
}

/** Totals: 1, z, z^2, and the terms with no parameter in them. */
real logit_normal_offset(data matrix totals, vector difficulty, vector sigma) {
  return sum(totals[ : , 4]) - dot_product(totals[ : , 1], log(sigma))
         - dot_product(totals[ : , 2] .* difficulty + 0.5 * totals[ : , 3], inv_square(sigma));
}
