// Averaging curves over a testlet's effect, from its nodes to theta's, and back.
#pragma once
#include "marginal.hpp"
#include "tiles.hpp"
#include "vectors.hpp"

namespace irt_kernel {
namespace {

constexpr double kNegligibleWeight = 1e-24, kNegligibleSds = 10.5;

// Evenly spaced, with one at 0. `stride` is in theta's steps.
struct Nodes {
  int count;
  double stride = 1;
  double at(int n) const { return (n - count / 2) * stride; }
  // How many lie below x.
  int below(double x) const {
    const double place = x / stride + count / 2;
    return place >= count ? count : place >= 0 ? int(place) + 1 : 0;
  }
};

// The weights between two sets of nodes. With a stride of 1 they depend only on the offset, so one
// row serves as the whole matrix, by a row step of -1.
struct Effect {
  Nodes ability, theta;
  double variance, radius;  // weights further out are negligible
  Strided<const double> to_theta, to_ability;
  bool is_strided() const { return ability.stride != 1; }
  int margin() const { return (ability.count - theta.count) / 2; }
};

// The Normal density of each offset, times the stride, with a row for each of `rows`.
Strided<const double> sample_normal(const Effect& effect, Nodes rows, Nodes columns, double* out,
                                    double* scratch) {
  const double scale = effect.ability.stride / __builtin_sqrt(2 * 3.141592653589793 * effect.variance);
  const double bend = -0.5 / effect.variance;
  for (int c = 0; c < columns.count; c++) scratch[c] = columns.at(c);
  for (int r = 0; r < rows.count; r++)
    for (int c = 0; c < columns.count; c += kLanes) {
      const Vector offset = at(scratch + c) - rows.at(r);
      at(out + size_t(r) * columns.count + c) = scale * floored_exp(bend * offset * offset);
    }
  return {out, columns.count};
}

// Lays testlet t's weights out in the workspace.
Effect open_effect(int t, const Design& design, const Arguments<const double>& value, const Workspace& work) {
  Effect effect{{design.section_nodes[t], design.section_stride[t]}, {design.section_nodes[0], 1},
                value.variance[t - 1]};
  if (effect.is_strided()) {
    effect.radius = kNegligibleSds * __builtin_sqrt(effect.variance);
    double* second = work.weights + design.strided_weights(t);
    effect.to_theta = sample_normal(effect, effect.ability, effect.theta, work.weights, work.row);
    effect.to_ability = sample_normal(effect, effect.theta, effect.ability, second, work.row);
    return effect;
  }
  const double* column = value.effect + size_t(t - 1) * (design.reach + 1);
  double* centre = work.weights + design.reach + kStrip;
  clear(work.weights, design.band());
  int radius = 3;  // these weights have a gradient even when the SD is 0
  for (int d = 0; d <= design.reach; d++) {
    centre[d] = centre[-d] = column[d];
    if (column[d] > kNegligibleWeight) radius = larger(radius, d);
  }
  effect.radius = radius + 0.5;
  effect.to_theta = {centre + effect.margin(), -1};
  effect.to_ability = {centre - effect.margin(), -1};
  return effect;
}

// out[c][o] = sum over i of in[c][i] * weights[i][o], for `cells` rows.
void convolve(Strided<const double> weights, double radius, int cells, const double* in, Nodes in_nodes,
              double* out, Nodes out_nodes) {
  const int ins = in_nodes.count, outs = out_nodes.count;
  for (int o = 0; o < outs; o += kTileWidth) {
    const int width = smaller(kTileWidth, outs - o);
    const int from = in_nodes.below(out_nodes.at(o) - radius);
    const int to = in_nodes.below(out_nodes.at(o + width - 1) + radius);
    const Strided<const double> band{weights.first + o, weights.row_step};
    int c = 0;
    for (; c + kLanes <= cells; c += kLanes)
      multiply_tile<kLanes, false>({in + c * ins, ins}, 1, band, from, to, {out + c * outs + o, outs}, width);
    for (; c < cells; c++)
      multiply_tile<1, false>({in + c * ins, 0}, 1, band, from, to, {out + c * outs + o, 0}, width);
  }
}

// The gradient of the weights, which is by theta and ability. With a stride of 1, theta's nodes share
// kLanes rows, in which row r has offset d at r + d. One row would do, but overlapping stores are slow.
class WeightGradient {
 public:
  WeightGradient(const Effect& effect, int t, const Design& design, const Workspace& work)
      : effect_(effect), reach_(design.reach), rows_{work.weight_gradient, effect.ability.count} {
    clear(work.weight_gradient, effect.is_strided() ? design.strided_weights(t) : kLanes * design.band());
    if (!effect.is_strided()) rows_ = {work.weight_gradient + reach_ + kStrip, design.band()};
  }

  // Adds adjoint[c][g] * likelihood[c][q], over the cells.
  void add(int cells, const double* adjoint, const double* likelihood) const {
    const Nodes ability = effect_.ability, theta = effect_.theta;
    for (int g = 0; g < theta.count; g += kLanes) {
      const int from = ability.below(theta.at(g) - effect_.radius) / kStrip * kStrip;
      const int to = ability.below(theta.at(g + kLanes - 1) + effect_.radius);
      double* first = effect_.is_strided() ? rows_.row(g) : rows_.first - g - effect_.margin();
      for (int q = from; q < to; q += kTileWidth)
        multiply_tile<kLanes, true>({adjoint + g, 1}, theta.count, {likelihood + q, ability.count}, 0, cells,
                                    {first + q, rows_.row_step}, (to - q + kStrip - 1) / kStrip * kStrip);
    }
  }

  // The adjoint of open_effect.
  void pass_on(int t, const Arguments<double>& gradient) const {
    if (effect_.is_strided()) {
      gradient.variance[t - 1] += of_variance();
      return;
    }
    double* column = gradient.effect + size_t(t - 1) * (reach_ + 1);
    for (int r = 0; r < kLanes; r++)
      for (int d = -reach_; d <= reach_; d++) column[larger(d, -d)] += rows_.row(r)[r + d];
  }

 private:
  double of_variance() const {
    double sum = 0;
    for (int g = 0; g < effect_.theta.count; g++)
      for (int q = 0; q < effect_.ability.count; q++) {
        const double offset = effect_.ability.at(q) - effect_.theta.at(g);
        sum += rows_.row(g)[q] * effect_.to_ability.row(g)[q] * (offset * offset - effect_.variance);
      }
    return sum / (2 * effect_.variance * effect_.variance);
  }

  const Effect& effect_;
  int reach_;
  Strided<double> rows_;
};

}  // namespace
}  // namespace irt_kernel
