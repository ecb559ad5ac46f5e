// Stage 1 in closed form, for a testlet whose log likelihoods are parabolas in ability.
#pragma once
#include "marginal.hpp"

namespace irt_kernel {
namespace {

// A parabola is read off three of the section's nodes: at 0, and `half` steps to either side.
struct Readings {
  double low, middle, high;
};

struct QuadraticSection {
  int first_cell, end_cell;
  int middle, half;
  double variance;

  Readings plus(Readings y, const ColumnSums& sums, int n, const double* table) const {
    for (int e = sums.start[n]; e < sums.start[n + 1]; e++) {
      const double* column = table + sums.position[e] + middle;
      y.low += sums.weight[e] * column[-half];
      y.middle += sums.weight[e] * column[0];
      y.high += sums.weight[e] * column[half];
    }
    return y;
  }

  // The adjoint of plus.
  void scatter(Readings y, const ColumnSums& sums, int n, double* table_gradient) const {
    for (int e = sums.start[n]; e < sums.start[n + 1]; e++) {
      double* column = table_gradient + sums.position[e] + middle;
      column[-half] += sums.weight[e] * y.low;
      column[0] += sums.weight[e] * y.middle;
      column[half] += sums.weight[e] * y.high;
    }
  }
};

QuadraticSection open_quadratic(int t, const Design& design, const double* variance) {
  const int nodes = design.section_nodes[t];
  return {design.section_start[t], design.section_start[t + 1], nodes / 2, nodes / 4, variance[t - 1]};
}

void make_parabolas(const QuadraticSection& section, const Design& design, const double* table,
                    const Workspace& work) {
  const double per_half = 1.0 / section.half;
  Readings form = {};
  for (int c = section.first_cell; c < section.end_cell; c++) {
    if (c == section.first_cell || design.cell_form[c] != design.cell_form[c - 1])
      form = section.plus({}, design.forms, design.cell_form[c], table);
    const Readings y = section.plus(form, design.cells, c, table);
    const double slope = (y.high - y.low) * per_half / 2;
    const double curvature = (2 * y.middle - y.low - y.high) * per_half * per_half;
    const double kept = 1 / (1 + curvature * section.variance);
    // `integrate` adds log(kept) / 2, once for all who share the cell.
    work.peak[c] = y.middle + kept * section.variance * slope * slope / 2;
    work.parabola[c] = {kept * slope, kept * curvature, kept, 0, 0, 0};
    work.is_parabola[c] = true;
  }
}

// The adjoint of make_parabolas, from each cell's posterior moments. Returns the variance's.
double differentiate_parabolas(const QuadraticSection& section, const Design& design,
                               double* table_gradient, const Workspace& work) {
  const double per_half = 1.0 / section.half;
  double variance_gradient = 0;
  Readings form = {};
  for (int c = section.first_cell; c < section.end_cell; c++) {
    const auto [slope, curvature, kept, mass, theta, square] = work.parabola[c];
    // Given theta, ability is Normal around kept * theta + pull.
    const double pull = section.variance * slope;
    const double first = (kept * theta + pull * mass) * per_half;
    const double second = (kept * (kept * square + 2 * pull * theta + section.variance * mass) +
                           pull * pull * mass) * per_half * per_half;
    const Readings y{(second - first) / 2, mass - second, (second + first) / 2};
    variance_gradient += ((slope * slope - curvature) * mass +
                          curvature * (curvature * square - 2 * slope * theta)) / 2;
    section.scatter(y, design.cells, c, table_gradient);
    form = {form.low + y.low, form.middle + y.middle, form.high + y.high};
    if (c + 1 == section.end_cell || design.cell_form[c + 1] != design.cell_form[c]) {
      section.scatter(form, design.forms, design.cell_form[c], table_gradient);
      form = {};
    }
  }
  return variance_gradient;
}

}  // namespace
}  // namespace irt_kernel
