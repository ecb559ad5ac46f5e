// Any mix of likelihoods, with persons as parameters.
functions {
  #include blocks/mixed_functions.stan
}
data {
  #include blocks/joint_data.stan
  #include blocks/mixed_data.stan
}
parameters {
  #include blocks/joint_parameters.stan
}
transformed parameters {
  #include blocks/joint_values.stan
}
model {
  #include blocks/joint_model.stan
  #include blocks/mixed_model.stan
}
