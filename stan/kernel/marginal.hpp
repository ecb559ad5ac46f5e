// What the kernel of marginal.stan takes and gives. functions/quadrature.stan defines the terms.
#pragma once
#include <cstddef>

namespace irt_kernel {

// Every grid has a multiple of this many nodes.
constexpr int kStrip = 8;
// Cells and persons are worked on this many at a time, so that their curves stay in the first-level cache.
constexpr int kBatch = 32;

struct ColumnSums {
  const int* start;
  const int* position;
  const double* weight;
};

enum SectionKind { kOnGrid, kQuadratic, kBifactor };

struct Design {
  int n_sections;
  const int* section_nodes;  // the first section's are the theta grid
  const int* section_start;
  const int* section_kind;
  const double* section_stride;
  ColumnSums forms;
  ColumnSums cells;
  const int* cell_form;
  int n_persons;
  const int* person_start;
  const int* person_cell;
  const int* person_population;
  const double* person_weight;
  int n_populations;
  int reach;  // the largest offset in a column of effect weights

  int band() const { return 2 * (reach + 2 * kStrip); }
  size_t strided_weights(int t) const {
    return section_stride[t] == 1 ? 0 : size_t(section_nodes[0]) * section_nodes[t];
  }
  // What testlet t takes of Workspace::likelihood.
  size_t stored_nodes(int t) const {
    return section_kind[t] == kQuadratic ? 0 : size_t(section_start[t + 1] - section_start[t]) * section_nodes[t];
  }
};

// A cell's log likelihood over theta is its peak + slope * theta - curvature * theta^2 / 2.
struct Parabola {
  double slope, curvature;
  double kept;                 // the share of each that averaging over the effect has left
  double mass, theta, square;  // posterior moments, summed over the persons who share the cell
};

template <class Number>
struct Arguments {
  Number* table;
  Number* effect;
  Number* variance;
  Number* mean;
  Number* sd;
};

// The caller owns all memory, so the kernel keeps no state and allocates nothing.
struct Workspace {
  double* likelihood;    // testlet cells by their nodes, each scaled to a peak of 1
  double* curve;         // cells by theta nodes
  double* posterior;     // cells by theta nodes, summed over the persons who share the cell
  double* prior;         // populations by theta nodes
  double* log_prior;     // the same
  double* prior_mass;    // the same: their persons' posteriors, summed
  double* peak;          // cells
  Parabola* parabola;    // cells
  bool* is_parabola;     // cells
  int* own_curves;       // kBatch by sections
  int* own_parabolas;    // the same
  double* theta;         // theta nodes, in steps
  double* batch;         // kBatch by the most nodes
  double* row;           // the most nodes
  double* weights;       // Design::band(), or twice the most Design::strided_weights
  double* weight_gradient;  // kStrip bands, or the most of those
};

// Returns the log likelihood, and adds its gradient to `gradient`.
using Integrate = double(const Design&, const Arguments<const double>& value,
                         const Arguments<double>& gradient, const Workspace&);

// Gives each person's posterior over theta, a row each.
using Posteriors = void(const Design&, const Arguments<const double>& value, double* mass,
                        const Workspace&);

// Replaces x with log(1 + exp(x)), and gives the derivative. `count` is a multiple of kStrip.
using Softplus = void(double* x, double* derivative, size_t count);

namespace portable { Integrate integrate; Posteriors posteriors; Softplus softplus; }
namespace avx2 { Integrate integrate; Posteriors posteriors; Softplus softplus; }
namespace avx512 { Integrate integrate; Posteriors posteriors; Softplus softplus; }

}  // namespace irt_kernel
