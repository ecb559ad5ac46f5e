// Any model of one trait, with persons and testlet effects integrated out.
functions {
  #include functions/steering.stan
  #include functions/slopes.stan
  #include functions/tables.stan
  #include functions/positions.stan
  #include functions/inflation.stan
  #include functions/binary.stan
  #include functions/ordinal.stan
  #include functions/normal.stan
  #include functions/beta.stan
  #include functions/continuous_rasch.stan
  #include functions/pointwise.stan
  #include functions/poisson.stan
  #include functions/quadrature.stan

  // In kernel/.
  real integrate_persons(vector table, matrix effect, vector variance, vector mean, vector sd,
                         data tuple(array[] int, array[] int, array[] int, vector) sections,
                         data tuple(array[] int, array[] int, vector) forms,
                         data tuple(array[] int, array[] int, vector) cells, array[] int form,
                         data tuple(array[] int, array[] int, array[] int, vector) persons);

  // In kernel/.
  matrix softplus_table(data vector ability, vector slope, vector difficulty);

  // In kernel/.
  vector triangle_times(data matrix triangle, vector x);

  vector triangle_times_plainly(data matrix triangle, vector x) {
    return triangle * x;
  }

  /** A block's table, but for inflation and pointwise columns. Its offset goes to the target. */
  matrix block_table_lp(int likelihood, int equal_slopes, data vector ability, data matrix totals,
                        vector slope, vector difficulty, matrix own, data array[] int scores,
                        data matrix nodes, int use_kernel) {
    if (likelihood == 1 || likelihood == 8) {
      target += binary_offset(totals, slope, difficulty) + (likelihood == 8 ? sum(totals[ : , 2]) : 0);
      return append_col(linear_table(ability, slope, equal_slopes),
                        use_kernel ? softplus_table(ability, slope, difficulty)
                                   : softplus_table_plainly(ability, slope, difficulty));
    }
    if (likelihood == 2) {
      matrix[rows(own), max(scores) + 1] bend = own[ : , : max(scores) + 1];
      target += ordinal_offset(totals, slope, difficulty, bend);
      return append_col(linear_table(ability, slope, equal_slopes),
                        ordinal_table(ability, slope, difficulty, bend, scores));
    }
    if (likelihood == 6) {
      target += poisson_offset(totals, slope .* difficulty);
      return poisson_table(ability, slope, difficulty, equal_slopes);
    }
    if (likelihood == 10) {
      target += continuous_rasch_offset(totals, slope .* difficulty, own[ : , : 3]);
      return continuous_rasch_table(ability, slope, slope .* difficulty, own[ : , : 3], equal_slopes, nodes);
    }
    vector[rows(own)] dispersion = exp(own[ : , 1]);
    if (likelihood == 3 || likelihood == 5 || likelihood == 13) {
      target += normal_offset(totals, slope .* difficulty, dispersion);
      return normal_table(ability, slope, difficulty, dispersion, equal_slopes);
    }
    if (likelihood == 4) {
      target += beta_offset(totals, dispersion);
      return beta_table(ability, slope, difficulty, dispersion);
    }
    fatal_error("There is no likelihood with the code ", likelihood);
  }

  /** n nodes, one of them at 0. */
  vector grid(int n, data real step) {
    return step * linspaced_vector(n, -n %/% 2, n %/% 2 - 1);
  }
}
data {
  #include blocks/data.stan

  int<lower=1> n_blocks;                 // items of one section with one likelihood
  array[n_blocks] int likelihood;        // its `code` in irt_stan/model/families
  array[n_blocks] int equal_slopes, inflated, is_bifactor, block_nodes;
  array[n_blocks] real block_step;
  int n_scores;                          // those that are possible, in each block of ordinal items
  array[n_blocks + 1] int score_start;
  array[n_scores] int scores;
  array[n_blocks + 1] int block_start;   // among the versions
  array[n_blocks + 1] int table_start;

  // An item has a version for each of its raters, and with a testlet slope for each of these nodes.
  int n_effect_nodes, n_versions, n_totals;
  vector[n_effect_nodes] effect_nodes;
  array[n_versions] int version_item, version_rater;  // raters count from 2, and are 1 for none
  vector[n_versions] version_effect;
  matrix[n_versions, n_totals] totals;   // 0 where the effect is not
  int n_pointwise;                       // distinct versions and responses with no table form
  array[n_blocks + 1] int pointwise_start;
  array[n_pointwise] int pointwise_version;
  vector[n_pointwise] pointwise_response, pointwise_exposure;

  // See integrate_persons_plainly.
  real<lower=0> grid_step;
  int n_forms, n_form_terms, n_cells, n_cell_terms, n_persons, n_person_cells;
  tuple(array[T + 1] int, array[T + 2] int, array[T + 1] int, vector[T + 1]) sections;
  tuple(array[n_forms + 1] int, array[n_form_terms] int, vector[n_form_terms]) forms;
  tuple(array[n_cells + 1] int, array[n_cell_terms] int, vector[n_cell_terms]) cells;
  array[n_cells] int form;
  tuple(array[n_persons + 1] int, array[n_person_cells] int, array[n_persons] int,
        vector[n_persons]) persons;
  int<lower=1> n_populations;            // distinct rows of covariates
  matrix[n_populations, J] population;
  array[n_populations] int<lower=1, upper=K> population_group;
  int<lower=0, upper=1> use_kernel;

  // A Cholesky factor of the coordinates' covariance, or none. It serves as a dense metric would,
  // but Stan would factorise that anew for every draw.
  int n_whitened;
  matrix[n_whitened, n_whitened] root;
}
transformed data {
  array[9] int ends = cumulative_sum({n_free_traits, n_free_testlet_sds, J * F, (K - 1) * F,
                                      A > 0 ? F : 0, n_free_means, R, D, E});
  vector[1] shift = zeros_vector(1);
  matrix[42, 5] nodes = score_nodes(40);
  real narrowest = 0.6;  // in steps: a narrower Normal would fall between the nodes
  int reach = max(14, n_effect_nodes);
  for (t in 2 : T + 1) {
    reach = max(reach, sections.3[t] == 2 ? 0 : (sections.1[t] + sections.1[1]) %/% 2);
  }
}
parameters {
  vector[ends[9]] whitened;
}
transformed parameters {
  #include blocks/parameters.stan
  {
    vector[ends[9]] raw = whitened;
    if (n_whitened > 0) {
      raw = use_kernel ? triangle_times(root, whitened) : triangle_times_plainly(root, whitened);
    }
    trait_sd_raw = head(raw, ends[1]);
    testlet_sd_raw = tail(head(raw, ends[2]), ends[2] - ends[1]);
    coefficient_raw = tail(head(raw, ends[3]), ends[3] - ends[2]);
    sd_ratio_raw = tail(head(raw, ends[4]), ends[4] - ends[3]);
    origin_raw = tail(head(raw, ends[5]), ends[5] - ends[4]);
    pool_mean_raw = tail(head(raw, ends[6]), ends[6] - ends[5]);
    pool_sd_raw = tail(head(raw, ends[7]), ends[7] - ends[6]);
    difficulty_raw = tail(head(raw, ends[8]), ends[8] - ends[7]);
    other_raw = tail(raw, E);
  }
  #include blocks/latent_values.stan
  #include blocks/item_values.stan
}
model {
  #include blocks/priors.stan

  // The grid is on the reported scale, so that it holds still as the typical slope moves.
  vector[n_versions] slope = (exp(of_item[ : , 2]) .* direction * unit[1])[version_item];
  vector[n_versions] difficulty = of_item[version_item, 1] / unit[1];
  vector[n_effect_nodes > 0 ? n_versions : 0] lift;  // of ability, by the testlet effect
  if (n_raters > 0) {
    difficulty += append_row(0, value[severity] / unit[1])[version_rater];
  }
  if (n_effect_nodes > 0) {
    lift = append_row(0, value)[testlet_slope_of_item[version_item]] .* version_effect ./ abs(slope);
    difficulty -= lift;
  }
  vector[table_start[n_blocks + 1]] table;
  for (k in 1 : n_blocks) {
    int n = block_start[k + 1] - block_start[k];
    array[n] int i = linspaced_int_array(n, block_start[k] + 1, block_start[k + 1]);
    int Q = block_nodes[k];
    int first = pointwise_start[k] + 1;
    int last = pointwise_start[k + 1];
    // A block's columns are its table's, then those of inflation, then the pointwise ones.
    int inflation_end = table_start[k + 1] - Q * (last - first + 1);
    int main_end = inflation_end - Q * 3 * n * inflated[k];
    if (main_end > table_start[k]) {
      table[table_start[k] + 1 : main_end] = to_vector(block_table_lp(
        likelihood[k], equal_slopes[k], grid(Q, block_step[k]), totals[i], slope[i], difficulty[i],
        of_item[version_item[i], 3 : ], scores[score_start[k] + 1 : score_start[k + 1]], nodes, use_kernel));
      if (is_bifactor[k] && likelihood[k] != 4) {
        // The linear term is gain * ability, which no difficulty moves. Its node at Q / 2 + 2 is one step.
        for (v in 1 : n) {
          int at = table_start[k] + (v - 1) * Q;
          table[at + 1 : at + Q] = table[at + 1 : at + Q] + table[at + Q %/% 2 + 2] / grid_step * lift[i[v]];
        }
      }
    }
    if (inflated[k]) {
      target += inflation_offset(totals[i], of_item[version_item[i], 4 : 5]);
      table[main_end + 1 : inflation_end] = to_vector(inflation_table(
        grid(Q, block_step[k]), slope[i], difficulty[i], of_item[version_item[i], 4 : 5]));
    }
    if (last >= first) {
      array[last - first + 1] int j = pointwise_version[first : last];
      table[inflation_end + 1 : table_start[k + 1]] = to_vector(pointwise_log_density(
        likelihood[k], pointwise_response[first : last], pointwise_exposure[first : last],
        eta_table(grid(Q, block_step[k]), slope[j], difficulty[j]), of_item[version_item[j], 3 : ]));
    }
  }
  real step = grid_step * unit[1];
  matrix[reach + 1, T] effect = rep_matrix(0, reach + 1, T);
  vector[T] variance = square(testlet_sd / step);
  for (t in 1 : T) {
    if (sections.3[t + 1] == 2) {
      effect[ : , t] = append_row(softmax(-0.5 * square(effect_nodes)), zeros_vector(reach + 1 - n_effect_nodes));
    } else if (sections.3[t + 1] == 0 && sections.4[t + 1] == 1) {
      effect[ : , t] = effect_weights(abs(testlet_sd[t]) / step, reach);
    } else if (sections.3[t + 1] == 0) {
      variance[t] = fmax(variance[t], square(narrowest * sections.4[t + 1]));
    }
  }
  vector[n_populations] centre = population * coefficient / step;
  vector[n_populations] spread = fmax(trait_sd[1] / step * sd_ratio[population_group], narrowest);

  target += use_kernel
    ? integrate_persons(table, effect, variance, centre, spread, sections, forms, cells, form, persons)
    : integrate_persons_plainly(table, effect, variance, centre, spread, sections, forms, cells, form,
                                persons);
}
