// Proportions that are Normal on the logit scale, with persons as parameters.
functions {
  #include functions/pooling.stan
  #include functions/tables.stan
  #include functions/positions.stan
  #include functions/inflation.stan
  #include functions/logit_normal.stan
}
data {
  #include blocks/joint_data.stan
  vector<lower=0, upper=1>[N] value;
}
parameters {
  #include blocks/joint_parameters.stan
}
transformed parameters {
  #include blocks/joint_values.stan
}
model {
  #include blocks/joint_model.stan
  value ~ logit_normal(eta, item_dispersion[item]);
  if (n_boundaries > 0) {
    value ~ inflation(eta, item_boundary[item]);
  }
}
