// The likelihood of responses of any family, given their `eta`.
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
