// Rasch and two-parameter logistic models, with persons as parameters.
functions {
  #include functions/pooling.stan
  #include functions/tables.stan
  #include functions/binary.stan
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
  #include blocks/joint_model.stan
  score ~ binary(eta);
}
