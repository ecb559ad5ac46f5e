// Stan's user header for marginal.stan: hands the kernel plain arrays and Stan its gradient.
#pragma once
#include <stan/math.hpp>

#include <algorithm>

#include "builds.hpp"
#include "marginal.hpp"

namespace irt_kernel {

// From Stan's arena, which keeps its pages between gradients. Aligned to a cache line.
inline double* scratch(size_t n) {
  double* block = stan::math::ChainableStack::instance_->memalloc_.alloc_array<double>(n + 8);
  return block + (64 - reinterpret_cast<uintptr_t>(block) % 64) % 64 / sizeof(double);
}

inline Workspace make_workspace(const Design& design) {
  size_t testlet_nodes = 0;
  for (int t = 1; t < design.n_groups; t++)
    testlet_nodes +=
        size_t(design.group_start[t + 1] - design.group_start[t]) * design.group_nodes[t];
  const size_t cells = design.group_start[design.n_groups];
  const size_t curves = cells * design.group_nodes[0];
  const size_t widest = *std::max_element(design.group_nodes, design.group_nodes + design.n_groups);
  const size_t band = 2 * (design.reach + kStrip) + 1;
  const size_t priors = size_t(design.n_populations) * design.group_nodes[0];
  return {scratch(testlet_nodes), scratch(curves), scratch(curves),          scratch(priors),
          scratch(priors),        scratch(cells),  scratch(kBatch * widest), scratch(widest),
          scratch(band),          scratch(band)};
}

template <class Tuple>
ColumnSums column_sums(const Tuple& sums) {
  return {std::get<0>(sums).data(), std::get<1>(sums).data(), std::get<2>(sums).data()};
}

}  // namespace irt_kernel

namespace marginal_model_namespace {

template <class Table, class Effect, class Mean, class Sd, class Groups, class Sums, class Persons>
stan::return_type_t<Table, Effect, Mean, Sd> integrate_persons(
    const Table& table, const Effect& effect, const Mean& mean, const Sd& sd, const Groups& groups,
    const Sums& forms, const Sums& cells, const std::vector<int>& form, const Persons& persons,
    std::ostream*) {
  using namespace irt_kernel;
  using namespace stan::math;
  const Design design{int(std::get<0>(groups).size()),
                      std::get<0>(groups).data(),
                      std::get<1>(groups).data(),
                      column_sums(forms),
                      column_sums(cells),
                      form.data(),
                      int(std::get<2>(persons).size()),
                      std::get<0>(persons).data(),
                      std::get<1>(persons).data(),
                      std::get<2>(persons).data(),
                      std::get<3>(persons).data(),
                      int(mean.size()),
                      int(effect.rows()) - 1};
  const Eigen::MatrixXd effect_value = value_of(effect);
  const Eigen::VectorXd mean_value = value_of(mean);
  const double sd_value = value_of(sd);
  Eigen::MatrixXd effect_gradient = Eigen::MatrixXd::Zero(effect.rows(), effect.cols());
  Eigen::VectorXd mean_gradient = Eigen::VectorXd::Zero(mean.size());
  double sd_gradient = 0;
  auto result = make_partials_propagator(table, effect, mean, sd);

  double total;
  {
    const nested_rev_autodiff returns_scratch_on_exit;
    Eigen::Map<Eigen::VectorXd> table_value(scratch(table.size()), table.size());
    Eigen::Map<Eigen::VectorXd> table_gradient(scratch(table.size()), table.size());
    table_value = value_of(table);
    table_gradient.setZero();
    total = IRT_FASTEST(integrate)(
        design, {table_value.data(), effect_value.data(), mean_value.data(), &sd_value},
        {table_gradient.data(), effect_gradient.data(), mean_gradient.data(), &sd_gradient},
        make_workspace(design));
    if constexpr (!stan::is_constant<Table>::value) {
      // Element by element: assigning the whole would move it into memory about to be returned.
      std::copy_n(table_gradient.data(), table.size(), partials<0>(result).data());
    }
  }
  if constexpr (!stan::is_constant<Table>::value) {
    partials<1>(result) = effect_gradient;
    partials<2>(result) = mean_gradient;
    partials<3>(result)[0] = sd_gradient;
  }
  return result.build(total);
}

}  // namespace marginal_model_namespace
