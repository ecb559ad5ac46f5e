// Any mix of likelihoods, with persons and testlet effects integrated out.
functions {
  #include functions/pooling.stan
  #include functions/tables.stan
  #include functions/binary.stan
  #include functions/ordinal.stan
  #include functions/logit_normal.stan
  #include functions/quadrature.stan

  // In kernel/. The same arguments and result as integrate_persons_plainly.
  real integrate_persons(vector table, matrix effect, matrix prior,
                         data tuple(array[] int, array[] int) groups,
                         data tuple(array[] int, array[] int, vector) forms,
                         data tuple(array[] int, array[] int, vector) cells, array[] int form,
                         data tuple(array[] int, array[] int, array[] int, vector) persons);

  /** A block's table. Its offset goes to the target. */
  matrix block_table_lp(int likelihood, int alike, data vector ability, data matrix totals,
                        vector slope, vector difficulty, matrix bend, vector dispersion) {
    if (likelihood == 1) {
      target += binary_offset(totals, slope, difficulty);
      return binary_table(ability, slope, difficulty, alike);
    }
    if (likelihood == 2) {
      target += ordinal_offset(totals, slope, difficulty, bend);
      return ordinal_table(ability, slope, difficulty, bend, alike);
    }
    target += logit_normal_offset(totals, difficulty, dispersion);
    return logit_normal_table(ability, difficulty, dispersion, alike);
  }

  /** n nodes, one of them at 0. */
  vector grid(int n, data real step) {
    return step * linspaced_vector(n, -n %/% 2, n %/% 2 - 1);
  }
}
data {
  #include blocks/item_data.stan

  int<lower=1> n_blocks;                 // items of one group with one likelihood
  array[n_blocks] int likelihood;        // its `code` in irt_stan/families
  array[n_blocks] int alike;
  array[n_blocks] int block_nodes;
  array[n_blocks + 1] int block_start;   // in block_item
  array[n_blocks + 1] int table_start;
  array[I] int block_item;
  int n_totals;
  matrix[I, n_totals] totals;

  // See integrate_persons_plainly.
  real<lower=0> grid_step;
  int n_forms, n_form_terms, n_cells, n_cell_terms, n_persons, n_person_cells;
  tuple(array[T + 1] int, array[T + 2] int) groups;
  tuple(array[n_forms + 1] int, array[n_form_terms] int, vector[n_form_terms]) forms;
  tuple(array[n_cells + 1] int, array[n_cell_terms] int, vector[n_cell_terms]) cells;
  array[n_cells] int form;
  tuple(array[n_persons + 1] int, array[n_person_cells] int, array[n_persons] int,
        vector[n_persons]) persons;
  int<lower=0, upper=1> use_kernel;
}
transformed data {
  real shift = 0;
  int G = groups.1[1];
  int reach = max(14, (max(groups.1) + G) %/% 2);
}
parameters {
  #include blocks/item_parameters.stan
}
transformed parameters {
  #include blocks/item_values.stan
}
model {
  #include blocks/item_model.stan

  vector[table_start[n_blocks + 1]] table;
  for (k in 1 : n_blocks) {
    array[block_start[k + 1] - block_start[k]] int i = block_item[block_start[k] + 1 : block_start[k + 1]];
    table[table_start[k] + 1 : table_start[k + 1]] = to_vector(block_table_lp(
      likelihood[k], alike[k], grid(block_nodes[k], grid_step), totals[i],
      slope[i], difficulty[i], bend[i, 1 : categories[i[1]]], item_dispersion[i]));
  }
  matrix[reach + 1, T] effect;
  for (t in 1 : T) {
    effect[ : , t] = effect_weights(testlet_sd[t] / grid_step, reach);
  }
  matrix[G, 1] prior = to_matrix(softmax(-0.5 * square(grid(G, grid_step) / theta_sd)));

  target += use_kernel
    ? integrate_persons(table, effect, prior, groups, forms, cells, form, persons)
    : integrate_persons_plainly(table, effect, prior, groups, forms, cells, form, persons);
}
