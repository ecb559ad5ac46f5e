// Any mix of likelihoods, with persons and testlet effects integrated out.
functions {
  #include functions/pooling.stan
  #include functions/tables.stan
  #include functions/positions.stan
  #include functions/inflation.stan
  #include functions/binary.stan
  #include functions/ordinal.stan
  #include functions/normal.stan
  #include functions/beta.stan
  #include functions/lognormal.stan
  #include functions/poisson.stan
  #include functions/quadrature.stan

  // In kernel/. The same arguments and result as integrate_persons_plainly.
  real integrate_persons(vector table, matrix effect, vector variance, vector mean, real sd,
                         data tuple(array[] int, array[] int, array[] int) groups,
                         data tuple(array[] int, array[] int, vector) forms,
                         data tuple(array[] int, array[] int, vector) cells, array[] int form,
                         data tuple(array[] int, array[] int, array[] int, vector) persons);

  // In kernel/. The same as log1p_exp(eta_table(ability, slope, difficulty)).
  matrix softplus_table(data vector ability, vector slope, vector difficulty);

  /** A block's table, but for inflation and censoring. Its offset goes to the target. */
  matrix block_table_lp(int likelihood, int alike, data vector ability, data matrix totals,
                        vector slope, vector difficulty, matrix bend, vector dispersion,
                        int use_kernel) {
    if (likelihood == 1) {
      target += binary_offset(totals, slope, difficulty);
      return use_kernel ? append_col(ramp_table(ability, slope, alike),
                                     softplus_table(ability, slope, difficulty))
                        : binary_table(ability, slope, difficulty, alike);
    }
    if (likelihood == 2) {
      target += ordinal_offset(totals, slope, difficulty, bend);
      return ordinal_table(ability, slope, difficulty, bend, alike);
    }
    if (likelihood == 3 || likelihood == 5) {
      target += normal_offset(totals, difficulty, dispersion);
      return normal_table(ability, difficulty, dispersion, alike);
    }
    if (likelihood == 4) {
      target += beta_offset(totals, dispersion);
      return beta_table(ability, slope, difficulty, dispersion);
    }
    target += poisson_offset(totals, difficulty);
    return poisson_table(ability, difficulty);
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
  array[n_blocks] int inflated;
  array[n_blocks] int block_nodes;
  array[n_blocks + 1] int block_start;   // in block_item
  array[n_blocks + 1] int table_start;
  array[I] int block_item;
  int n_totals;
  matrix[I, n_totals] totals;
  int n_bounds;                          // distinct items and values of censored responses
  array[n_blocks + 1] int bound_start;
  array[n_bounds] int bound_item;
  vector[n_bounds] bound;

  // See integrate_persons_plainly.
  real<lower=0> grid_step;
  int n_forms, n_form_terms, n_cells, n_cell_terms, n_persons, n_person_cells;
  tuple(array[T + 1] int, array[T + 2] int, array[T + 1] int) groups;
  tuple(array[n_forms + 1] int, array[n_form_terms] int, vector[n_form_terms]) forms;
  tuple(array[n_cells + 1] int, array[n_cell_terms] int, vector[n_cell_terms]) cells;
  array[n_cells] int form;
  tuple(array[n_persons + 1] int, array[n_person_cells] int, array[n_persons] int,
        vector[n_persons]) persons;
  int<lower=1> n_populations;            // distinct rows of covariates
  matrix[n_populations, J] population;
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
    int Q = block_nodes[k];
    int n_bounded = bound_start[k + 1] - bound_start[k];
    // Inflation and censoring add their columns at the end of the block's.
    int end = table_start[k + 1];
    int main_end = end - Q * (3 * size(i) * inflated[k] + n_bounded);
    table[table_start[k] + 1 : main_end] = to_vector(block_table_lp(
      likelihood[k], alike[k], grid(Q, grid_step), totals[i],
      slope[i], difficulty[i], bend[i, 1 : categories[i[1]]], item_dispersion[i], use_kernel));
    if (inflated[k]) {
      target += inflation_offset(totals[i], item_boundary[i]);
      table[main_end + 1 : end]
        = to_vector(inflation_table(grid(Q, grid_step), slope[i], difficulty[i], item_boundary[i]));
    } else if (n_bounded > 0) {
      array[n_bounded] int j = segment(bound_item, bound_start[k] + 1, n_bounded);
      table[main_end + 1 : end] = to_vector(censored_table(
        grid(Q, grid_step), segment(bound, bound_start[k] + 1, n_bounded),
        difficulty[j], item_dispersion[j]));
    }
  }
  matrix[reach + 1, T] effect;
  for (t in 1 : T) {
    effect[ : , t] = effect_weights(testlet_sd[t] / grid_step, reach);
  }
  vector[T] variance = square(testlet_sd / grid_step);
  vector[n_populations] centre = population * coefficient / grid_step;
  real spread = theta_sd / grid_step;

  target += use_kernel
    ? integrate_persons(table, effect, variance, centre, spread, groups, forms, cells, form, persons)
    : integrate_persons_plainly(table, effect, variance, centre, spread, groups, forms, cells, form,
                                persons);
}
