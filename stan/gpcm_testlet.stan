// Partial credit models, with or without slopes and testlets, with persons as parameters.
functions {
  #include functions/pooling.stan
  #include functions/tables.stan
  #include functions/ordinal.stan
}
data {
  #include blocks/joint_data.stan
  array[N] int<lower=0> score;
}
parameters {
  #include blocks/joint_parameters.stan
}
transformed parameters {
  #include blocks/joint_values.stan
}
model {
  #include blocks/joint_model.stan
  score ~ ordinal(eta, bend, item, categories);
}
