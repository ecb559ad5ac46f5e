// Stan's user header for marginal.stan: hands the kernel plain arrays and Stan its gradient.
#pragma once
#include <stan/math.hpp>

#include "builds.hpp"
#include "marginal.hpp"
#include "recent.hpp"
#include "workspace.hpp"

namespace irt_kernel {

// From Stan's arena, which keeps its pages between gradients.
inline char* scratch(size_t bytes) {
  return stan::math::ChainableStack::instance_->memalloc_.alloc_array<char>(bytes);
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
                      std::get<3>(sections).data(),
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
  // The arguments lie end to end, and so do their gradients.
  const auto apart = [&](auto* first) {
    auto* after = first + table.size() + effect.size();
    return Arguments<std::remove_pointer_t<decltype(first)>>{
        first, first + table.size(), after, after + variance.size(), after + variance.size() + mean.size()};
  };
  const auto shaped = [](auto* first, const auto& like) {
    using Plain = Eigen::Matrix<double, -1, std::decay_t<decltype(like)>::ColsAtCompileTime>;
    using Number = std::remove_pointer_t<decltype(first)>;
    return Eigen::Map<std::conditional_t<std::is_const_v<Number>, const Plain, Plain>>(first, like.rows(), like.cols());
  };
  const auto fill = [&](double* first) {
    const auto value = apart(first);
    shaped(value.table, table) = value_of(table);
    shaped(value.effect, effect) = value_of(effect);
    shaped(value.variance, variance) = value_of(variance);
    shaped(value.mean, mean) = value_of(mean);
    shaped(value.sd, sd) = value_of(sd);
  };
  const auto evaluate = [&](const double* value, double* gradient) {
    const nested_rev_autodiff returns_scratch_on_exit;
    return IRT_FASTEST(integrate)(design, apart(value), apart(gradient), make_workspace(design, scratch));
  };
  thread_local Recent recent;
  const auto& found =
      recent.at(table.size() + effect.size() + variance.size() + mean.size() + sd.size(), fill, evaluate);

  auto result = make_partials_propagator(table, effect, variance, mean, sd);
  if constexpr (!stan::is_constant<Table>::value) {
    const auto gradient = apart(found.gradient.data());
    partials<0>(result) = shaped(gradient.table, table);
    partials<1>(result) = shaped(gradient.effect, effect);
    partials<2>(result) = shaped(gradient.variance, variance);
    partials<3>(result) = shaped(gradient.mean, mean);
    partials<4>(result) = shaped(gradient.sd, sd);
  }
  return result.build(found.value);
}

}  // namespace marginal_model_namespace
