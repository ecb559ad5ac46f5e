// Lays the marginal kernel's workspace out in one block of memory.
#pragma once
#include <algorithm>
#include <cstdint>

#include "marginal.hpp"

namespace irt_kernel {

// `allocate` gives so many bytes. Each array starts on a cache line.
template <class Allocate>
Workspace make_workspace(const Design& design, Allocate allocate) {
  size_t testlet_nodes = 0, strided = 0, widest = design.section_nodes[0];
  for (int t = 1; t < design.n_sections; t++) {
    testlet_nodes += design.stored_nodes(t);
    strided = std::max(strided, design.strided_weights(t));
    widest = std::max<size_t>(widest, design.section_nodes[t]);
  }
  const size_t cells = design.section_start[design.n_sections];
  const size_t curves = cells * design.section_nodes[0];
  const size_t priors = size_t(design.n_populations) * design.section_nodes[0];
  Workspace work;
  // Returns where the arrays end.
  const auto lay_out = [&](uintptr_t end) {
    const auto place = [&](auto*& array, size_t count) {
      end = (end + 63) / 64 * 64;
      array = reinterpret_cast<decltype(+array)>(end);
      end += count * sizeof *array;
    };
    place(work.likelihood, testlet_nodes);
    place(work.curve, curves);
    place(work.posterior, curves);
    place(work.prior, priors);
    place(work.log_prior, priors);
    place(work.prior_mass, priors);
    place(work.peak, cells);
    place(work.parabola, cells);
    place(work.is_parabola, cells);
    place(work.own_curves, kBatch * design.n_sections);
    place(work.own_parabolas, kBatch * design.n_sections);
    place(work.theta, widest);
    place(work.row, widest);
    place(work.batch, kBatch * widest);
    place(work.weights, std::max<size_t>(design.band(), 2 * strided));
    place(work.weight_gradient, std::max<size_t>(kStrip * design.band(), strided));
    return end;
  };
  lay_out(reinterpret_cast<uintptr_t>(allocate(lay_out(0) + 64)));
  return work;
}

}  // namespace irt_kernel
