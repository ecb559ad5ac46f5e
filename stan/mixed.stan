// Any mix of likelihoods, with persons as parameters.
functions {
  #include functions/pooling.stan
  #include functions/tables.stan
  #include functions/positions.stan
  #include functions/inflation.stan
  #include functions/binary.stan
  #include functions/ordinal.stan
  #include functions/logit_normal.stan
  #include functions/beta.stan
  #include functions/lognormal.stan
  #include functions/poisson.stan
}
data {
  #include blocks/joint_data.stan
  array[N] int score;                    // a discrete response
  vector[N] value;                       // a continuous one
  vector[N] exposure;
  vector[N] censored;

  int<lower=1> n_blocks;                 // runs of responses with one likelihood
  array[n_blocks] int likelihood;        // its `code` in irt_stan/families
  array[n_blocks] int inflated;
  array[n_blocks + 1] int block_start;
}
parameters {
  #include blocks/joint_parameters.stan
}
transformed parameters {
  #include blocks/joint_values.stan
}
model {
  #include blocks/joint_model.stan
  for (k in 1 : n_blocks) {
    int first = block_start[k] + 1;
    int last = block_start[k + 1];
    array[last - first + 1] int i = item[first : last];
    vector[size(i)] own_eta = eta[first : last];
    if (likelihood[k] == 1) {
      score[first : last] ~ binary(own_eta);
    } else if (likelihood[k] == 2) {
      score[first : last] ~ ordinal(own_eta, bend, i, categories);
    } else if (likelihood[k] == 3) {
      value[first : last] ~ logit_normal(own_eta, item_dispersion[i]);
    } else if (likelihood[k] == 4) {
      value[first : last] ~ beta_logit(own_eta, item_dispersion[i]);
    } else if (likelihood[k] == 5) {
      value[first : last] ~ censored_lognormal(censored[first : last], own_eta, item_dispersion[i]);
    } else {
      score[first : last] ~ faults(exposure[first : last], own_eta);
    }
    if (inflated[k]) {
      value[first : last] ~ inflation(own_eta, item_boundary[i]);
    }
  }
}
