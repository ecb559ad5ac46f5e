// The fast twin of integrate_persons_plainly in functions/quadrature.stan, with its gradient.
#include "marginal.hpp"

#include "tiles.hpp"
#include "vectors.hpp"

namespace irt_kernel {
namespace {

constexpr double kNegligibleWeight = 1e-24;

struct Group {
  int first_cell, end_cell;
  int nodes, theta_nodes;
  double* likelihood;     // of the first cell
  const double* weights;  // at offset 0 and mirrored around it; null outside testlets
  int radius;             // weights further out are negligible
  int margin() const { return (nodes - theta_nodes) / 2; }
  double* likelihood_of(int cell) const { return likelihood + size_t(cell - first_cell) * nodes; }
};

// Lays group t's effect weights out in the workspace.
Group open_group(int t, const Design& design, const double* effect, const Workspace& work) {
  Group group{design.group_start[t], design.group_start[t + 1], design.group_nodes[t],
              design.group_nodes[0], work.curve, nullptr, 0};
  if (t == 0) return group;
  group.likelihood = work.likelihood;
  for (int s = 1; s < t; s++)
    group.likelihood +=
        size_t(design.group_start[s + 1] - design.group_start[s]) * design.group_nodes[s];
  const double* column = effect + size_t(t - 1) * (design.reach + 1);
  double* centre = work.band + design.reach + kStrip;
  clear(work.band, 2 * (design.reach + kStrip) + 1);
  group.radius = 3;  // these weights have a gradient even when the SD is 0
  for (int d = 0; d <= design.reach; d++) {
    centre[d] = centre[-d] = column[d];
    if (column[d] > kNegligibleWeight) group.radius = larger(group.radius, d);
  }
  group.weights = centre;
  return group;
}

// out = base + the weighted table columns of sum n. A null base is zero.
void gather(const ColumnSums& sums, int n, const double* table, const double* base, double* out,
            int nodes) {
  constexpr int kWide = 4;  // independent additions, to hide their latency
  int q = 0;
  for (; q + kWide * kLanes <= nodes; q += kWide * kLanes) {
    Vector sum[kWide];
    for (int v = 0; v < kWide; v++) sum[v] = base ? at(base + q + v * kLanes) : Vector{};
    for (int e = sums.start[n]; e < sums.start[n + 1]; e++)
      for (int v = 0; v < kWide; v++)
        sum[v] += sums.weight[e] * at(table + sums.position[e] + q + v * kLanes);
    for (int v = 0; v < kWide; v++) at(out + q + v * kLanes) = sum[v];
  }
  for (; q < nodes; q += kLanes) {
    Vector sum = base ? at(base + q) : Vector{};
    for (int e = sums.start[n]; e < sums.start[n + 1]; e++)
      sum += sums.weight[e] * at(table + sums.position[e] + q);
    at(out + q) = sum;
  }
}

// The adjoint of gather.
void scatter(const ColumnSums& sums, int n, const double* mass, double* table_gradient, int nodes) {
  for (int e = sums.start[n]; e < sums.start[n + 1]; e++)
    add_scaled(table_gradient + sums.position[e], sums.weight[e], mass, nodes);
}

// out[c][o] = sum over i of in[c][i] * weights[o + lag - i], for `cells` rows.
void convolve(const Group& group, int cells, const double* in, int in_nodes, double* out,
              int out_nodes) {
  const int lag = (in_nodes - out_nodes) / 2;
  for (int o = 0; o < out_nodes; o += kStrip) {
    const int from = larger(0, o + lag - group.radius);
    const int to = smaller(in_nodes, o + lag + group.radius + kStrip);
    const Strided<const double> band{group.weights + o + lag, -1};
    int c = 0;
    for (; c + kLanes <= cells; c += kLanes)
      multiply_tile<kLanes, false>({in + c * in_nodes, in_nodes}, 1, band, from, to,
                                   {out + c * out_nodes + o, out_nodes});
    for (; c < cells; c++)
      multiply_tile<1, false>({in + c * in_nodes, 0}, 1, band, from, to,
                              {out + c * out_nodes + o, 0});
  }
}

// gradient[d] += sum over cells and g of adjoint[c][g] * likelihood[c][g + margin + d]
void correlate(const Group& group, int cells, const double* adjoint, const double* likelihood,
               double* gradient) {
  for (int g = 0; g < group.theta_nodes; g += kLanes) {
    const int centre = g + group.margin();
    const int from = larger(0, centre - group.radius) / kStrip * kStrip;
    const int to = smaller(group.nodes, centre + kLanes + group.radius);
    for (int q = from; q < to; q += kStrip)
      multiply_tile<kLanes, true>({adjoint + g, 1}, group.theta_nodes,
                                  {likelihood + q, group.nodes}, 0, cells,
                                  {gradient + q - centre, -1});
  }
}

// Stage 1: each cell's likelihood as a curve over theta.
void make_curves(const Group& group, const Design& design, const double* table,
                 const Workspace& work) {
  for (int first = group.first_cell; first < group.end_cell; first += kBatch) {
    const int end = smaller(first + kBatch, group.end_cell);
    for (int c = first; c < end; c++) {
      if (c == group.first_cell || design.cell_form[c] != design.cell_form[c - 1])
        gather(design.forms, design.cell_form[c], table, nullptr, work.row, group.nodes);
      gather(design.cells, c, table, work.row, work.batch + (c - first) * group.nodes, group.nodes);
    }
    for (int c = first; c < end; c++)
      work.peak[c] = max_of(work.batch + (c - first) * group.nodes, group.nodes);
    for (int c = first; c < end; c++) {
      const double* log_likelihood = work.batch + (c - first) * group.nodes;
      double* likelihood = group.likelihood_of(c);
      const double peak = work.peak[c];
      for (int q = 0; q < group.nodes; q += kLanes)
        at(likelihood + q) = floored_exp(at(log_likelihood + q) - peak);
    }
    if (group.weights)
      convolve(group, end - first, group.likelihood_of(first), group.nodes,
               work.curve + size_t(first) * group.theta_nodes, group.theta_nodes);
  }
}

// Distances of the theta nodes from a population's mean, in its SDs.
void standardise(double mean, double sd, int nodes, double* z) {
  for (int g = 0; g < nodes; g++) z[g] = (g - nodes / 2 - mean) * (1 / sd);
}

void make_priors(const Design& design, const Arguments<const double>& value,
                 const Workspace& work) {
  const int nodes = design.group_nodes[0];
  for (int k = 0; k < design.n_populations; k++) {
    double* prior = work.prior + size_t(k) * nodes;
    standardise(value.mean[k], *value.sd, nodes, prior);
    for (int g = 0; g < nodes; g += kLanes) at(prior + g) *= -0.5 * at(prior + g);
    const double peak = max_of(prior, nodes);
    Vector sum = {};
    for (int g = 0; g < nodes; g += kLanes) sum += at(prior + g) = floored_exp(at(prior + g) - peak);
    for (int g = 0; g < nodes; g += kLanes) at(prior + g) *= 1 / sum_of(sum);
  }
}

// The adjoint of make_priors.
void differentiate_priors(const Design& design, const Arguments<const double>& value,
                          const Arguments<double>& gradient, const Workspace& work) {
  const int nodes = design.group_nodes[0];
  for (int k = 0; k < design.n_populations; k++) {
    const double* prior = work.prior + size_t(k) * nodes;
    const double* mass = work.prior_mass + size_t(k) * nodes;
    standardise(value.mean[k], *value.sd, nodes, work.row);
    Vector persons = {}, first = {}, second = {};
    for (int g = 0; g < nodes; g += kLanes) persons += at(mass + g);
    for (int g = 0; g < nodes; g += kLanes) {
      const Vector pull = (at(mass + g) - sum_of(persons) * at(prior + g)) * at(work.row + g);
      first += pull;
      second += pull * at(work.row + g);
    }
    gradient.mean[k] += sum_of(first) / *value.sd;
    *gradient.sd += sum_of(second) / *value.sd;
  }
}

// Stage 2: multiplies each person's curves, and leaves their posteriors with their cells.
double combine_curves(const Design& design, const Workspace& work) {
  constexpr int kCurvesPerRescale = 3;  // three floored curves cannot underflow
  const int nodes = design.group_nodes[0];
  clear(work.posterior, size_t(design.group_start[design.n_groups]) * nodes);
  clear(work.prior_mass, size_t(design.n_populations) * nodes);
  double total = 0;
  for (int p = 0; p < design.n_persons; p++) {
    const int first = design.person_start[p], end = design.person_start[p + 1];
    const size_t prior_column = size_t(design.person_population[p]) * nodes;
    const double* so_far = work.prior + prior_column;
    double log_likelihood = 0, rescale = 1;
    for (int e = first; e < end; e += kCurvesPerRescale) {
      const int count = smaller(kCurvesPerRescale, end - e);
      const double* curve[kCurvesPerRescale];
      for (int k = 0; k < count; k++) {
        curve[k] = work.curve + size_t(design.person_cell[e + k]) * nodes;
        log_likelihood += work.peak[design.person_cell[e + k]];
      }
      Vector sum = {};
      for (int g = 0; g < nodes; g += kLanes) {
        Vector product = at(so_far + g) * rescale;
        for (int k = 0; k < count; k++) product *= at(curve[k] + g);
        sum += at(work.row + g) = product;
      }
      const double mass = sum_of(sum);
      log_likelihood += __builtin_log(__builtin_fabs(mass));
      rescale = 1 / mass;
      so_far = work.row;
    }
    const double weight = design.person_weight[p];
    total += weight * log_likelihood;
    add_scaled(work.prior_mass + prior_column, weight * rescale, work.row, nodes);
    for (int e = first; e < end; e++)
      add_scaled(work.posterior + size_t(design.person_cell[e]) * nodes, weight * rescale,
                 work.row, nodes);
  }
  return total;
}

// The adjoint of stage 1. A cell's posterior over ability is the gradient of its log likelihood.
void propagate(const Group& group, const Design& design, double* table_gradient,
               double* weight_gradient, const Workspace& work) {
  clear(work.row, group.nodes);
  for (int first = group.first_cell; first < group.end_cell; first += kBatch) {
    const int cells = smaller(kBatch, group.end_cell - first);
    double* mass = work.posterior + size_t(first) * group.theta_nodes;
    if (group.weights) {
      const double* curve = work.curve + size_t(first) * group.theta_nodes;
      const double* likelihood = group.likelihood_of(first);
      for (int i = 0; i < cells * group.theta_nodes; i += kLanes) at(mass + i) /= at(curve + i);
      correlate(group, cells, mass, likelihood, weight_gradient);
      convolve(group, cells, mass, group.theta_nodes, work.batch, group.nodes);
      mass = work.batch;
      for (int i = 0; i < cells * group.nodes; i += kLanes) at(mass + i) *= at(likelihood + i);
    }
    for (int c = first; c < first + cells; c++, mass += group.nodes) {
      scatter(design.cells, c, mass, table_gradient, group.nodes);
      add_scaled(work.row, 1, mass, group.nodes);
      if (c + 1 == group.end_cell || design.cell_form[c + 1] != design.cell_form[c]) {
        scatter(design.forms, design.cell_form[c], work.row, table_gradient, group.nodes);
        clear(work.row, group.nodes);
      }
    }
  }
}

}  // namespace

double IRT_BUILD::integrate(const Design& design, const Arguments<const double>& value,
                            const Arguments<double>& gradient, const Workspace& work) {
  [[maybe_unused]] const FlushSubnormals flush;
  for (int t = 0; t < design.n_groups; t++)
    make_curves(open_group(t, design, value.effect, work), design, value.table, work);

  make_priors(design, value, work);
  const double total = combine_curves(design, work);
  differentiate_priors(design, value, gradient, work);

  double* two_sided = work.band_gradient + design.reach + kStrip;
  for (int t = 0; t < design.n_groups; t++) {
    clear(work.band_gradient, 2 * (design.reach + kStrip) + 1);
    propagate(open_group(t, design, value.effect, work), design, gradient.table, two_sided, work);
    if (t == 0) continue;
    double* column = gradient.effect + size_t(t - 1) * (design.reach + 1);
    column[0] += two_sided[0];
    for (int d = 1; d <= design.reach; d++) column[d] += two_sided[d] + two_sided[-d];
  }
  return total;
}

}  // namespace irt_kernel
