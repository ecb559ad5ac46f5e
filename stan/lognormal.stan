// Positive measures such as km per infraction, some censored, with persons as parameters.
functions {
  #include functions/pooling.stan
  #include functions/tables.stan
  #include functions/positions.stan
  #include functions/lognormal.stan
}
data {
  #include blocks/joint_data.stan
  vector<lower=0>[N] value;
  vector<lower=0, upper=1>[N] censored;
}
parameters {
  #include blocks/joint_parameters.stan
}
transformed parameters {
  #include blocks/joint_values.stan
}
model {
  #include blocks/joint_model.stan
  value ~ censored_lognormal(censored, eta, item_dispersion[item]);
}
