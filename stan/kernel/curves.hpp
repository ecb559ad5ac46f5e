// Stage 1 on a grid: from the table to each cell's likelihood as a curve over theta, and back.
#pragma once
#include "marginal.hpp"
#include "tiles.hpp"
#include "vectors.hpp"

namespace irt_kernel {
namespace {

constexpr double kNegligibleWeight = 1e-24;

struct Section {
  int first_cell, end_cell;
  int nodes, theta_nodes;
  double* likelihood;     // of the first cell
  const double* weights;  // at offset 0 and mirrored around it; null outside testlets
  int radius;             // weights further out are negligible
  const double* layers;   // a bifactor testlet's weights, which it has in place of those
  int margin() const { return (nodes - theta_nodes) / 2; }
  double* likelihood_of(int cell) const { return likelihood + size_t(cell - first_cell) * nodes; }
};

// Lays section t's effect weights out in the workspace.
Section open_section(int t, const Design& design, const double* effect, const Workspace& work) {
  Section section{design.section_start[t], design.section_start[t + 1], design.section_nodes[t],
              design.section_nodes[0], work.curve, nullptr, 0, nullptr};
  if (t == 0) return section;
  section.likelihood = work.likelihood;
  for (int s = 1; s < t; s++) section.likelihood += design.stored_nodes(s);
  const double* column = effect + size_t(t - 1) * (design.reach + 1);
  if (design.section_kind[t] == kBifactor) {
    section.layers = column;
    return section;
  }
  double* centre = work.band + design.reach + kStrip;
  clear(work.band, design.band());
  section.radius = 3;  // these weights have a gradient even when the SD is 0
  for (int d = 0; d <= design.reach; d++) {
    centre[d] = centre[-d] = column[d];
    if (column[d] > kNegligibleWeight) section.radius = larger(section.radius, d);
  }
  section.weights = centre;
  return section;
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
void convolve(const Section& section, int cells, const double* in, int in_nodes, double* out,
              int out_nodes) {
  const int lag = (in_nodes - out_nodes) / 2;
  for (int o = 0; o < out_nodes; o += kTileWidth) {
    const int width = smaller(kTileWidth, out_nodes - o);
    const int from = larger(0, o + lag - section.radius);
    const int to = smaller(in_nodes, o + lag + section.radius + width);
    const Strided<const double> band{section.weights + o + lag, -1};
    int c = 0;
    for (; c + kLanes <= cells; c += kLanes)
      multiply_tile<kLanes, false>({in + c * in_nodes, in_nodes}, 1, band, from, to,
                                   {out + c * out_nodes + o, out_nodes}, width);
    for (; c < cells; c++)
      multiply_tile<1, false>({in + c * in_nodes, 0}, 1, band, from, to,
                              {out + c * out_nodes + o, 0}, width);
  }
}

// sums[r][r + d] += adjoint[c][g] * likelihood[c][g + margin + d], over the cells and every g that
// leaves r when divided by kLanes. One row would do, but overlapping stores are slow.
void correlate(const Section& section, int cells, const double* adjoint, const double* likelihood,
               Strided<double> sums) {
  for (int g = 0; g < section.theta_nodes; g += kLanes) {
    const int centre = g + section.margin();
    const int from = larger(0, centre - section.radius) / kStrip * kStrip;
    const int to = smaller(section.nodes, centre + kLanes + section.radius);
    for (int q = from; q < to; q += kTileWidth)
      multiply_tile<kLanes, true>({adjoint + g, 1}, section.theta_nodes,
                                  {likelihood + q, section.nodes}, 0, cells,
                                  {sums.first + q - centre, sums.row_step},
                                  (to - q + kStrip - 1) / kStrip * kStrip);
  }
}

void add_layers(const Section& section, const double* likelihood, double* curve) {
  const int nodes = section.theta_nodes;
  clear(curve, nodes);
  for (int k = 0; k * nodes < section.nodes; k++)
    add_scaled(curve, section.layers[k], likelihood + k * nodes, nodes);
}

// The adjoint of add_layers: shares a cell's posterior over theta out among the layers.
void share_among_layers(const Section& section, const double* likelihood, const double* curve,
                        double* mass, double* out) {
  const int nodes = section.theta_nodes;
  for (int g = 0; g < nodes; g += kLanes) at(mass + g) /= at(curve + g);
  for (int k = 0; k * nodes < section.nodes; k++)
    for (int g = 0; g < nodes; g += kLanes)
      at(out + k * nodes + g) = section.layers[k] * at(mass + g) * at(likelihood + k * nodes + g);
}

void make_curves(const Section& section, const Design& design, const double* table,
                 const Workspace& work) {
  for (int first = section.first_cell; first < section.end_cell; first += kBatch) {
    const int end = smaller(first + kBatch, section.end_cell);
    for (int c = first; c < end; c++) {
      if (c == section.first_cell || design.cell_form[c] != design.cell_form[c - 1])
        gather(design.forms, design.cell_form[c], table, nullptr, work.row, section.nodes);
      gather(design.cells, c, table, work.row, work.batch + (c - first) * section.nodes, section.nodes);
    }
    for (int c = first; c < end; c++)
      work.peak[c] = max_of(work.batch + (c - first) * section.nodes, section.nodes);
    for (int c = first; c < end; c++) {
      double* likelihood = section.likelihood_of(c);
      work.is_parabola[c] = false;
      exponentiate(work.batch + (c - first) * section.nodes, work.peak[c], likelihood, section.nodes);
      if (section.layers) add_layers(section, likelihood, work.curve + size_t(c) * section.theta_nodes);
    }
    if (section.weights)
      convolve(section, end - first, section.likelihood_of(first), section.nodes,
               work.curve + size_t(first) * section.theta_nodes, section.theta_nodes);
  }
}

// The adjoint of make_curves. A cell's posterior over ability is the gradient of its log likelihood.
void differentiate_curves(const Section& section, const Design& design, double* table_gradient,
                          double* weight_gradient, const Workspace& work) {
  const Strided<double> by_offset{work.band_gradient + design.reach + kStrip, design.band()};
  if (section.weights) clear(work.band_gradient, kLanes * design.band());
  clear(work.row, section.nodes);
  for (int first = section.first_cell; first < section.end_cell; first += kBatch) {
    const int cells = smaller(kBatch, section.end_cell - first);
    double* mass = work.posterior + size_t(first) * section.theta_nodes;
    if (section.weights) {
      const double* curve = work.curve + size_t(first) * section.theta_nodes;
      const double* likelihood = section.likelihood_of(first);
      divide(mass, curve, cells * section.theta_nodes);
      correlate(section, cells, mass, likelihood, by_offset);
      convolve(section, cells, mass, section.theta_nodes, work.batch, section.nodes);
      mass = work.batch;
      for (int i = 0; i < cells * section.nodes; i += kLanes) at(mass + i) *= at(likelihood + i);
    }
    if (section.layers) {
      for (int c = 0; c < cells; c++)
        share_among_layers(section, section.likelihood_of(first + c),
                           work.curve + size_t(first + c) * section.theta_nodes,
                           mass + c * section.theta_nodes, work.batch + c * section.nodes);
      mass = work.batch;
    }
    for (int c = first; c < first + cells; c++, mass += section.nodes) {
      scatter(design.cells, c, mass, table_gradient, section.nodes);
      add_scaled(work.row, 1, mass, section.nodes);
      if (c + 1 == section.end_cell || design.cell_form[c + 1] != design.cell_form[c]) {
        scatter(design.forms, design.cell_form[c], work.row, table_gradient, section.nodes);
        clear(work.row, section.nodes);
      }
    }
  }
  for (int r = 0; r < kLanes && section.weights; r++)
    for (int d = -design.reach; d <= design.reach; d++)
      weight_gradient[larger(d, -d)] += by_offset.row(r)[r + d];
}

}  // namespace
}  // namespace irt_kernel
