// Rasch and two-parameter logistic models, with persons as parameters.
functions {
  #include functions/pooling.stan

  // In kernel/. A fast twin of
  //   binary_lpmf(score | slope[item] .* (ability[ability_index] - difficulty[item]))
  real binary_log_lik(array[] int score, vector ability, array[] int ability_index,
                      vector slope, vector difficulty, array[] int item);
}
data {
  #include blocks/joint_data.stan
  array[N] int<lower=0, upper=1> score;
}
parameters {
  #include blocks/joint_parameters.stan
}
transformed parameters {
  #include blocks/joint_values.stan
}
model {
  #include blocks/joint_priors.stan
  target += binary_log_lik(score, ability, ability_index, slope, difficulty, item);
}
