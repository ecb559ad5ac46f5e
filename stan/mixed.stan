// Any mix of likelihoods, with persons as parameters.
functions {
  #include functions/pooling.stan
  #include functions/tables.stan
  #include functions/binary.stan
  #include functions/ordinal.stan
  #include functions/logit_normal.stan
}
data {
  #include blocks/joint_data.stan
  array[N] int score;                    // a discrete response
  vector[N] value;                       // a continuous one

  int<lower=1> n_blocks;                 // runs of responses with one likelihood
  array[n_blocks] int likelihood;        // its `code` in irt_stan/families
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
    int from = block_start[k] + 1;
    int to = block_start[k + 1];
    if (likelihood[k] == 1) {
      score[from : to] ~ binary(eta[from : to]);
    } else if (likelihood[k] == 2) {
      score[from : to] ~ ordinal(eta[from : to], bend, item[from : to], categories);
    } else {
      value[from : to] ~ logit_normal(eta[from : to], item_dispersion[item[from : to]]);
    }
  }
}
