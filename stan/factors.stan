// Correlated factors under any mix of likelihoods, with persons as parameters.
// Everything here is on the logit scale and uncentred.
functions {
  #include blocks/mixed_functions.stan
  #include functions/gating.stan
}
data {
  #include blocks/item_data.stan

  int<lower=2> P;                        // persons
  int<lower=2> F;                        // factors
  matrix[P, F] theta_guess;
  matrix[P, F] theta_information;        // 0 where a person answered nothing
  vector[F] factor_sd_guess;             // or the value, where it is fixed
  int<lower=0> n_free_factor_sd;
  array[n_free_factor_sd] int free_factor_sd;
  real<lower=0> correlation_prior_shape;
  array[F, F] int linked;                // 1 for a pair with a free correlation; 0 on the diagonal
  int<lower=0, upper=1> gated_to_zero;
  int<lower=0> sweeps;                   // 0 if no correlation is implied

  int<lower=1> N;                        // responses
  array[N] int<lower=1, upper=I> item;
  array[N] int ability_index;            // into theta, by column
  #include blocks/mixed_data.stan
}
transformed data {
  real shift = 0;
}
parameters {
  #include blocks/item_parameters.stan
  vector[n_free_factor_sd] factor_sd_raw;
  vector[choose(F, 2)] correlation_raw;
  vector[P * F] factor_theta_raw;
}
transformed parameters {
  #include blocks/item_values.stan

  vector[F] factor_sd = factor_sd_guess;
  factor_sd[free_factor_sd] = factor_sd_guess[free_factor_sd] .* exp(factor_sd_raw / sqrt(P));
  vector[F * F] correlation;
  vector[P * F] factor_theta;
  {
    matrix[F, F] root = cholesky_factor_corr_jacobian(0.5 + correlation_raw / sqrt(P), F);
    jacobian += lkj_corr_cholesky_lpdf(root | correlation_prior_shape);
    if (gated_to_zero) {
      root = with_zeros(root, linked);
    } else if (sweeps > 0) {
      root = cholesky_decompose(with_implied(multiply_lower_tri_self_transpose(root), linked, sweeps));
    }
    correlation = to_vector(multiply_lower_tri_self_transpose(root));
    root = diag_pre_multiply(factor_sd, root);

    // Each factor is pooled around its regression on those before it.
    matrix[P, F] innovation;
    for (f in 1 : F) {
      vector[P] expected = f == 1 ? rep_vector(0, P) : innovation[ : , 1 : f - 1] * root[f, 1 : f - 1]';
      vector[P] own = partly_pooled_jacobian(segment(factor_theta_raw, (f - 1) * P + 1, P), expected,
        rep_vector(root[f, f], P), theta_guess[ : , f], theta_information[ : , f]);
      factor_theta[(f - 1) * P + 1 : f * P] = own;
      innovation[ : , f] = (own - expected) / root[f, f];
    }
  }
}
model {
  #include blocks/item_model.stan
  target += weak_lpdf(log(factor_sd[free_factor_sd]) | theta_sd_prior);

  vector[N] eta = slope[item] .* (factor_theta[ability_index] - difficulty[item]);
  #include blocks/mixed_model.stan
}
