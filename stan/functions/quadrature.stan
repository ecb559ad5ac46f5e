// Integrating persons out on an evenly spaced grid.

/**
 * Weights that average a curve over a Normal effect, at offsets of 0, 1, ..., reach grid steps.
 *
 * `sd` is in steps. Sampling the density fails once `sd` is below a step, so there the nearest
 * weights are adjusted to make the second, fourth and sixth moments exact, down to sd = 0.
 */
vector effect_weights(real sd, int reach) {
  real v = square(sd) + 1e-12;
  if (sd >= 1.5) {
    return exp(square(linspaced_vector(reach + 1, 0, reach)) * (-0.5 / v)) / sqrt(2 * pi() * v);
  }
  row_vector[14] d2 = square(linspaced_row_vector(14, 1, 14));
  vector[14] w = exp(d2' * (-0.5 / v));
  w /= 1 + 2 * sum(w);
  vector[3] shortfall = [v, 3 * v ^ 2, 15 * v ^ 3]' / 2 - [d2, d2 ^ 2, d2 ^ 3] * w;
  w[1 : 3] += [[1, 4, 9], [1, 16, 81], [1, 64, 729]] \ shortfall;
  return append_row(append_row(1 - 2 * sum(w), w), rep_vector(0, reach - 14));
}

/** Sum number `n` of weighted table columns. `sums` holds start, position in table, weight. */
vector column_sum(vector table, int nodes, int n,
                  data tuple(array[] int, array[] int, vector) sums) {
  vector[nodes] total = rep_vector(0, nodes);
  for (e in sums.1[n] + 1 : sums.1[n + 1]) {
    total += sums.3[e] * segment(table, sums.2[e] + 1, nodes);
  }
  return total;
}

/** The log of a likelihood averaged over a Normal effect at `node`, if its log is a parabola. */
vector averaged_parabola(vector log_curve, real variance, vector node) {
  int middle = rows(log_curve) %/% 2 + 1;
  int half = rows(log_curve) %/% 4;
  vector[3] y = log_curve[{middle - half, middle, middle + half}];
  real slope = (y[3] - y[1]) / (2 * half);
  real curvature = (2 * y[2] - y[1] - y[3]) / square(half);
  real kept = 1 / (1 + curvature * variance);
  return y[2] + 0.5 * log(kept)
         + kept * (0.5 * variance * square(slope) + node .* (slope - 0.5 * curvature * node));
}

/**
 * The log likelihood with every person integrated out, whatever the families.
 * This is the definition; `integrate_persons` in kernel/ is its fast twin.
 *
 * A section is the items outside any testlet (first), or a testlet. A cell is one person's
 * responses in one section, and its form is the part that depends only on which items were seen.
 * Identical cells and identical persons are stored once. All positions count from 0.
 *
 * @param table    the likelihood tables' columns, end to end
 * @param effect   a column of `effect_weights` per testlet, or for a bifactor one of its layers' weights
 * @param variance each testlet's effect variance, in squared grid steps
 * @param mean     each population's mean theta, in grid steps from the node at 0
 * @param sd       each population's SD of theta, in grid steps
 * @param sections each section's number of grid nodes; first cell; 1 for a testlet of parabolas,
 *                 and 2 for a bifactor one, whose nodes are a layer of theta's for each value of its effect;
 *                 its stride, in grid steps. Unless that is 1, its weights come from `variance`
 * @param forms    each form's weighted table columns
 * @param cells    each cell's further weighted table columns
 * @param form     each cell's form
 * @param persons  each person's start in the next array; cells; population; weight
 */
real integrate_persons_plainly(vector table, matrix effect, vector variance, vector mean, vector sd,
                               data tuple(array[] int, array[] int, array[] int, vector) sections,
                               data tuple(array[] int, array[] int, vector) forms,
                               data tuple(array[] int, array[] int, vector) cells,
                               array[] int form,
                               data tuple(array[] int, array[] int, array[] int, vector) persons) {
  int G = sections.1[1];
  vector[G] node = linspaced_vector(G, -G %/% 2, G %/% 2 - 1);
  array[size(form)] vector[G] curve;
  vector[size(form)] peak;

  // Stage 1: each cell's likelihood as a curve over theta, its testlet effect averaged out.
  for (t in 1 : size(sections.1)) {
    int Q = sections.1[t];
    matrix[G, Q] average;
    for (q in 1 : Q) {
      for (g in 1 : G) {
        int distance = abs(q - g - (Q - G) %/% 2);
        if (sections.3[t] == 2) {
          average[g, q] = ((q - 1) % G + 1 == g) * effect[(q - 1) %/% G + 1, t - 1];
        } else if (sections.4[t] != 1) {
          real ability = sections.4[t] * (q - 1 - Q %/% 2);
          average[g, q] = sections.4[t] * exp(normal_lpdf(ability | node[g], sqrt(variance[t - 1])));
        } else {
          average[g, q] = t == 1 ? distance == 0 : effect[distance + 1, t - 1];
        }
      }
    }
    for (c in sections.2[t] + 1 : sections.2[t + 1]) {
      vector[Q] log_curve = column_sum(table, Q, form[c] + 1, forms)
                            + column_sum(table, Q, c, cells);
      if (sections.3[t] == 1) {
        vector[G] averaged = averaged_parabola(log_curve, variance[t - 1], node);
        peak[c] = max(averaged);
        curve[c] = exp(averaged - peak[c]);
      } else {
        peak[c] = max(log_curve);
        curve[c] = average * exp(log_curve - peak[c]);
      }
    }
  }

  // Stage 2: multiply each person's curves and average over theta.
  real total = 0;
  for (p in 1 : size(persons.3)) {
    int population = persons.3[p] + 1;
    vector[G] posterior = softmax(-0.5 * square((node - mean[population]) / sd[population]));
    for (e in persons.1[p] + 1 : persons.1[p + 1]) {
      int c = persons.2[e] + 1;
      real mass = dot_product(posterior, curve[c]);
      posterior = posterior .* curve[c] / mass;
      total += persons.4[p] * (peak[c] + log(abs(mass)));
    }
  }
  return total;
}
