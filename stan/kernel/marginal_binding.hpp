// Stan's user header for marginal.stan: hands the kernel plain arrays and Stan its gradient.
#pragma once
#include <stan/math.hpp>

#include <algorithm>

#include "builds.hpp"
#include "marginal.hpp"

namespace irt_kernel {

// From Stan's arena, which keeps its pages between gradients. Aligned to a cache line.
template <class Element = double>
Element* scratch(size_t n) {
  const size_t bytes = (n * sizeof(Element) / 64 + 2) * 64;
  char* block = stan::math::ChainableStack::instance_->memalloc_.alloc_array<char>(bytes);
  return reinterpret_cast<Element*>(block + (64 - reinterpret_cast<uintptr_t>(block) % 64) % 64);
}

inline Workspace make_workspace(const Design& design) {
  size_t testlet_nodes = 0;
  for (int t = 1; t < design.n_sections; t++) testlet_nodes += design.stored_nodes(t);
  const size_t cells = design.section_start[design.n_sections];
  const size_t curves = cells * design.section_nodes[0];
  const size_t widest = *std::max_element(design.section_nodes, design.section_nodes + design.n_sections);
  const size_t priors = size_t(design.n_populations) * design.section_nodes[0];
  Workspace work;
  work.likelihood = scratch(testlet_nodes);
  for (double** each : {&work.curve, &work.posterior}) *each = scratch(curves);
  for (double** each : {&work.prior, &work.log_prior, &work.prior_mass}) *each = scratch(priors);
  work.peak = scratch(cells);
  work.parabola = scratch<Parabola>(cells);
  work.is_parabola = scratch<bool>(cells);
  for (int** each : {&work.own_curves, &work.own_parabolas}) *each = scratch<int>(design.n_sections);
  for (double** each : {&work.theta, &work.row}) *each = scratch(widest);
  work.batch = scratch(kBatch * widest);
  work.band = scratch(design.band());
  work.band_gradient = scratch(kStrip * design.band());
  return work;
}

template <class Tuple>
ColumnSums column_sums(const Tuple& sums) {
  return {std::get<0>(sums).data(), std::get<1>(sums).data(), std::get<2>(sums).data()};
}

}  // namespace irt_kernel

namespace marginal_model_namespace {

// Stan would copy the matrix for every gradient. It is data, so it outlasts the reverse pass.
template <class Lower, class X>
Eigen::Matrix<stan::return_type_t<X>, -1, 1> triangle_times(const Lower& lower, const X& x,
                                                            std::ostream*) {
  using namespace stan::math;
  const Eigen::Map<const Eigen::MatrixXd> matrix(lower.data(), lower.rows(), lower.cols());
  const Eigen::VectorXd given = value_of(x), value = matrix.triangularView<Eigen::Lower>() * given;
  if constexpr (stan::is_constant<X>::value) {
    return value;
  } else {
    stan::arena_t<Eigen::Matrix<var, -1, 1>> factor = x, product = value;
    reverse_pass_callback([=]() mutable {
      const Eigen::VectorXd pull = product.adj();
      const Eigen::VectorXd back = matrix.transpose().triangularView<Eigen::Upper>() * pull;
      factor.adj() += back;
    });
    return product;
  }
}

// One step of the reverse pass for the whole table, where Stan would take three for each entry.
template <class Ability, class Slope, class Difficulty>
Eigen::Matrix<stan::return_type_t<Slope, Difficulty>, -1, -1> softplus_table(
    const Ability& ability, const Slope& slope, const Difficulty& difficulty, std::ostream*) {
  using namespace irt_kernel;
  using namespace stan::math;
  const stan::arena_t<Eigen::VectorXd> nodes = ability;
  const stan::arena_t<Eigen::VectorXd> a = value_of(slope), b = value_of(difficulty);
  Eigen::MatrixXd value(nodes.size(), a.size());
  stan::arena_t<Eigen::MatrixXd> chance(nodes.size(), a.size());
  for (int i = 0; i < a.size(); i++) value.col(i) = a[i] * (nodes.array() - b[i]);
  IRT_FASTEST(softplus)(value.data(), chance.data(), value.size());
  if constexpr (stan::is_constant<Slope>::value) {
    return value;
  } else {
    stan::arena_t<Eigen::Matrix<var, -1, -1>> table = value;
    stan::arena_t<Eigen::Matrix<var, -1, 1>> slopes = slope, difficulties = difficulty;
    reverse_pass_callback([=]() mutable {
      for (int i = 0; i < a.size(); i++) {
        chance.col(i).array() *= table.col(i).adj().array();
        const double total = chance.col(i).sum();
        slopes[i].adj() += chance.col(i).dot(nodes) - b[i] * total;
        difficulties[i].adj() -= a[i] * total;
      }
    });
    return table;
  }
}

template <class Table, class Effect, class Variance, class Mean, class Sd, class Sections, class Sums,
          class Persons>
stan::return_type_t<Table, Effect, Variance, Mean, Sd> integrate_persons(
    const Table& table, const Effect& effect, const Variance& variance, const Mean& mean,
    const Sd& sd, const Sections& sections, const Sums& forms, const Sums& cells,
    const std::vector<int>& form, const Persons& persons, std::ostream*) {
  using namespace irt_kernel;
  using namespace stan::math;
  const Design design{int(std::get<0>(sections).size()),
                      std::get<0>(sections).data(),
                      std::get<1>(sections).data(),
                      std::get<2>(sections).data(),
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
  const Eigen::VectorXd variance_value = value_of(variance), mean_value = value_of(mean);
  const Eigen::VectorXd sd_value = value_of(sd);
  Eigen::MatrixXd effect_gradient = Eigen::MatrixXd::Zero(effect.rows(), effect.cols());
  Eigen::VectorXd variance_gradient = Eigen::VectorXd::Zero(variance.size());
  Eigen::VectorXd mean_gradient = Eigen::VectorXd::Zero(mean.size());
  Eigen::VectorXd sd_gradient = Eigen::VectorXd::Zero(sd.size());
  auto result = make_partials_propagator(table, effect, variance, mean, sd);

  double total;
  {
    const nested_rev_autodiff returns_scratch_on_exit;
    Eigen::Map<Eigen::VectorXd> table_value(scratch(table.size()), table.size());
    Eigen::Map<Eigen::VectorXd> table_gradient(scratch(table.size()), table.size());
    table_value = value_of(table);
    table_gradient.setZero();
    total = IRT_FASTEST(integrate)(
        design,
        {table_value.data(), effect_value.data(), variance_value.data(), mean_value.data(),
         sd_value.data()},
        {table_gradient.data(), effect_gradient.data(), variance_gradient.data(),
         mean_gradient.data(), sd_gradient.data()},
        make_workspace(design));
    if constexpr (!stan::is_constant<Table>::value) {
      // Element by element: assigning the whole would move it into memory about to be returned.
      std::copy_n(table_gradient.data(), table.size(), partials<0>(result).data());
    }
  }
  if constexpr (!stan::is_constant<Table>::value) {
    partials<1>(result) = effect_gradient;
    partials<2>(result) = variance_gradient;
    partials<3>(result) = mean_gradient;
    partials<4>(result) = sd_gradient;
  }
  return result.build(total);
}

}  // namespace marginal_model_namespace
