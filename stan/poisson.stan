// Counts of faults over an exposure, with persons as parameters.
functions {
  #include functions/pooling.stan
  #include functions/tables.stan
  #include functions/poisson.stan
}
data {
  #include blocks/joint_data.stan
  array[N] int<lower=0> score;
  vector<lower=0>[N] exposure;
}
parameters {
  #include blocks/joint_parameters.stan
}
transformed parameters {
  #include blocks/joint_values.stan
}
model {
  #include blocks/joint_model.stan
  score ~ faults(exposure, eta);
}
