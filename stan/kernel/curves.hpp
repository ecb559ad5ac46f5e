// Stage 1 on a grid: from the table to each cell's likelihood as a curve over theta, and back.
#pragma once
#include "effects.hpp"
#include "marginal.hpp"
#include "vectors.hpp"

namespace irt_kernel {
namespace {

struct Section {
  int number, first_cell, end_cell;
  int nodes, theta_nodes;
  double* likelihood;    // of the first cell
  const double* layers;  // a bifactor testlet's weights
  Effect effect;         // any other testlet's
  bool has_effect() const { return number > 0 && !layers; }
  double* likelihood_of(int cell) const { return likelihood + size_t(cell - first_cell) * nodes; }
};

Section open_section(int t, const Design& design, const Arguments<const double>& value, const Workspace& work) {
  Section section{t, design.section_start[t], design.section_start[t + 1], design.section_nodes[t],
                  design.section_nodes[0], work.curve};
  if (t == 0) return section;
  section.likelihood = work.likelihood;
  for (int s = 1; s < t; s++) section.likelihood += design.stored_nodes(s);
  if (design.section_kind[t] == kBifactor)
    section.layers = value.effect + size_t(t - 1) * (design.reach + 1);
  else
    section.effect = open_effect(t, design, value, work);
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
    if (const Effect& effect = section.effect; section.has_effect())
      convolve(effect.to_theta, effect.radius, end - first, section.likelihood_of(first), effect.ability,
               work.curve + size_t(first) * section.theta_nodes, effect.theta);
  }
}

// The adjoint of make_curves. A cell's posterior over ability is the gradient of its log likelihood.
void differentiate_curves(const Section& section, const Design& design, const Arguments<double>& gradient,
                          const Workspace& work) {
  const Effect& effect = section.effect;
  const WeightGradient of_weights(effect, section.number, design, work);
  clear(work.row, section.nodes);
  for (int first = section.first_cell; first < section.end_cell; first += kBatch) {
    const int cells = smaller(kBatch, section.end_cell - first);
    double* mass = work.posterior + size_t(first) * section.theta_nodes;
    if (section.has_effect()) {
      const double* curve = work.curve + size_t(first) * section.theta_nodes;
      const double* likelihood = section.likelihood_of(first);
      divide(mass, curve, cells * section.theta_nodes);
      of_weights.add(cells, mass, likelihood);
      convolve(effect.to_ability, effect.radius, cells, mass, effect.theta, work.batch, effect.ability);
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
      scatter(design.cells, c, mass, gradient.table, section.nodes);
      add_scaled(work.row, 1, mass, section.nodes);
      if (c + 1 == section.end_cell || design.cell_form[c + 1] != design.cell_form[c]) {
        scatter(design.forms, design.cell_form[c], work.row, gradient.table, section.nodes);
        clear(work.row, section.nodes);
      }
    }
  }
  if (section.has_effect()) of_weights.pass_on(section.number, gradient);
}

}  // namespace
}  // namespace irt_kernel
