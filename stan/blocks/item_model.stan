// Each item's parameters, free or fixed, and the priors that pooling has not yet added.
// `shift` is the mean theta, if the program has taken it off theta and difficulty.
vector[I] slope = append_row(1, free_slope)[slope_index];
vector[I] item_dispersion = append_row(1, dispersion)[dispersion_index];
matrix[I, max_categories] bend
  = to_matrix(append_row([0, 1e4]', free_bend)[bend_index], I, max_categories);
matrix[I, 2] item_boundary = to_matrix(append_row([-100, 100]', boundary)[boundary_index], I, 2);

if (n_idle > 0) {
  target += -0.5 * dot_self(append_row(append_row(append_row(difficulty_raw, slope_raw),
    append_row(bend_raw, level_raw)), append_row(deviation_raw, boundary_raw))[idle]);
}
if (use_priors) {
  // Boundaries aside, each coordinate is linear in the quantity given a prior: no Jacobian.
  target += n_free_theta_sd * weak_lpdf([log(logit_theta_sd)]' | theta_sd_prior);
  target += student_t_lpdf(signed_testlet_sd | 3, 0, testlet_sd_prior_scale);
  target += weak_lpdf((difficulty_mean + shift) * unit | difficulty_mean_prior);
  target += weak_lpdf(log(difficulty_sd * unit) | difficulty_sd_prior);
  target += weak_lpdf(log(slope_sd) | slope_sd_prior);
  target += normal_lpdf(level | level_prior_location, level_prior_scale);
  target += weak_lpdf(log(dispersion_sd) | dispersion_sd_prior);
  target += weak_lpdf(boundary | boundary_prior);
  target += weak_lpdf(coefficient .* covariate_sd * unit | coefficient_prior);
  for (i in 1 : I) {
    int K = categories[i];
    if (K > 2) {
      target += normal_lpdf(bend[i, 2 : K] - bend[i, 1 : K - 1] | 0, step_prior_scale);
    }
  }
}
