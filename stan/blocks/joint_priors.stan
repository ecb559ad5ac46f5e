#include blocks/item_model.stan

target += std_normal_lpdf(shift_raw);
// Pooling counted the Jacobian of P deviations, and only P - 1 are free.
target += 0.5 * log1p(square(logit_theta_sd) * theta_information);

vector[P + C] ability = append_row(theta, theta[effect_person] + testlet_effect);
