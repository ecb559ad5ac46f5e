// The sampler works on the logit scale, where a typical slope is 1. When every slope is free,
// dividing by `unit` gives the reported scale, where theta's SD is fixed.
real logit_theta_sd = theta_sd_guess * exp(theta_sd_scale * sum(theta_sd_raw));
real unit = standard_theta_sd > 0 ? logit_theta_sd / standard_theta_sd : given_unit;
real theta_sd = logit_theta_sd / unit;

vector[J] coefficient = (coefficient_guess + coefficient_scale * coefficient_raw) / unit;
// Abilities stay around 0 here. That point is at `origin` on the anchors' scale.
real origin = (origin_guess + origin_scale * sum(origin_raw)) / unit;

// A testlet SD is sampled with a sign, which makes 0 an ordinary point and not a funnel's neck.
vector[n_free_testlet_sd] signed_testlet_sd = testlet_sd_guess + testlet_sd_scale .* testlet_sd_raw;
vector[T] testlet_sd = append_row(abs(signed_testlet_sd) / unit, fixed_testlet_sd)[testlet_sd_index];

vector[use_priors * R] difficulty_mean;
vector[use_priors * R] difficulty_sd;
vector[I] difficulty;
vector[use_priors * (S > 0)] slope_sd = exp(slope_sd_prior[1] + 0.2 * slope_sd_raw);
vector[S] free_slope = use_priors && S > 0
  ? exp(partly_pooled_jacobian(slope_raw, rep_vector(0, S), rep_vector(slope_sd[1], S),
                               slope_guess, slope_information))
  : exp(unpooled(slope_raw, slope_guess, slope_information));
{
  vector[I] a = append_row(1, free_slope)[slope_index];
  vector[I] guess = pivot - pivot_eta_guess ./ a;
  guess[anchor] = pivot[anchor] - origin * unit;
  vector[I] information = pivot_eta_information .* square(a);
  if (use_priors) {
    difficulty_mean = difficulty_mean_guess + rule_scale .* difficulty_mean_raw;
    difficulty_sd = difficulty_sd_guess .* exp(rule_scale .* difficulty_sd_raw);
    difficulty = partly_pooled_jacobian(difficulty_raw, difficulty_mean[rule], difficulty_sd[rule],
                                        guess, information);
  } else {
    difficulty = unpooled(difficulty_raw, guess, information);
  }
}
if (standard_theta_sd > 0 || given_unit != 1) {
  free_slope *= unit;
  difficulty /= unit;
  difficulty_mean /= unit;
  difficulty_sd /= unit;
}

vector[B] free_bend = bend_guess + bend_scale .* bend_raw;

vector[L] level = level_guess + level_scale .* level_raw;
vector[n_varying_levels] dispersion_sd = exp(dispersion_sd_prior[1] + 0.2 * dispersion_sd_raw);
vector[D] dispersion = exp(level[dispersion_level] + append_row(0,
  partly_pooled_jacobian(deviation_raw, rep_vector(0, E), dispersion_sd[deviation_pool],
                         deviation_guess - append_row(0, level)[deviation_base],
                         deviation_information))[dispersion_deviation]);

vector[n_boundaries] boundary = boundary_guess + boundary_scale .* boundary_raw;
for (k in 1 : n_boundaries) {
  if (boundary_is_gap[k]) {
    jacobian += use_priors * boundary[k];
    boundary[k] = boundary[k - 1] + exp(boundary[k]);
  }
}
