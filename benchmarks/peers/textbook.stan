// The yardstick: the usual vectorised, non-centred testlet model, with every person and testlet
// effect a parameter. A cell is one person in one testlet.
data {
  int n_persons, n_items, n_testlets, n_sigmas, n_cells, n_binary, n_lines;
  array[n_cells] int cell_person, cell_testlet;
  array[n_binary] int binary_cell, binary_item, correct;
  array[n_lines] int line_cell, line_item, line_sigma;
  vector[n_lines] logit_accuracy;
}
parameters {
  vector[n_items] difficulty;
  real<lower=0> theta_sd;
  vector<lower=0>[n_testlets] testlet_sd;
  vector<lower=0>[n_sigmas] sigma;
  vector[n_persons] theta_z;
  vector[n_cells] effect_z;
}
model {
  vector[n_cells] ability = theta_sd * theta_z[cell_person] + testlet_sd[cell_testlet] .* effect_z;
  difficulty ~ normal(0, 3);
  theta_sd ~ normal(0, 2);
  testlet_sd ~ normal(0, 1);
  sigma ~ normal(0, 2);
  theta_z ~ std_normal();
  effect_z ~ std_normal();
  correct ~ bernoulli_logit(ability[binary_cell] - difficulty[binary_item]);
  logit_accuracy ~ normal(ability[line_cell] - difficulty[line_item], sigma[line_sigma]);
}
