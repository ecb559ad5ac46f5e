#include blocks/item_values.stan

// theta ~ Normal(covariates * coefficient, theta_sd) splits into its mean, `shift`, and deviations
// that sum to 0. The responses cannot see the mean, so it is taken off theta and difficulty alike.
real shift = shift_raw * theta_sd / sqrt(P);
vector[P] theta = partly_pooled_jacobian(
  theta_raw, covariates * (coefficient * unit), rep_vector(logit_theta_sd, P),
  theta_guess, rep_vector(theta_information, P)) / unit;
vector[C] testlet_effect = partly_pooled_jacobian(
  effect_raw, rep_vector(0, C),
  append_row(signed_testlet_sd, fixed_testlet_sd * unit)[testlet_sd_index][effect_testlet],
  effect_ability_guess - (theta * unit)[effect_person], effect_information) / unit;
