// What the kernel of marginal.stan takes and gives. functions/quadrature.stan defines the terms.
#pragma once
#include <cstddef>

namespace irt_kernel {

// Every grid has a multiple of this many nodes.
constexpr int kStrip = 8;
// Cells are worked on this many at a time, so that their curves stay in the first-level cache.
constexpr int kBatch = 32;

struct ColumnSums {
  const int* start;
  const int* position;
  const double* weight;
};

struct Design {
  int n_groups;
  const int* group_nodes;  // the first group's are the theta grid
  const int* group_start;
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
};

template <class Number>
struct Arguments {
  Number* table;
  Number* effect;
  Number* mean;
  Number* sd;
};

// The caller owns all memory, so the kernel keeps no state and allocates nothing.
struct Workspace {
  double* likelihood;    // testlet cells by their nodes, each scaled to a peak of 1
  double* curve;         // cells by theta nodes
  double* posterior;     // cells by theta nodes, summed over the persons who share the cell
  double* prior;         // populations by theta nodes
  double* prior_mass;    // the same: their persons' posteriors, summed
  double* peak;          // cells
  double* batch;         // kBatch by the most nodes
  double* row;           // the most nodes
  double* band;          // 2 * (reach + kStrip) + 1
  double* band_gradient; // the same
};

// Returns the log likelihood, and adds its gradient to `gradient`.
using Integrate = double(const Design&, const Arguments<const double>& value,
                         const Arguments<double>& gradient, const Workspace&);

namespace portable { Integrate integrate; }
namespace avx2 { Integrate integrate; }
namespace avx512 { Integrate integrate; }

}  // namespace irt_kernel
