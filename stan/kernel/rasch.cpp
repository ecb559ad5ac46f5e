// The log likelihood of right-or-wrong responses with its gradient, in one pass over them.
#include "rasch.hpp"

#include "vectors.hpp"

namespace irt_kernel {
namespace {

constexpr int kBatch = 512;  // a product of this many numbers up to 2 cannot overflow

// Takes the log odds against each response given, and leaves the probability against it.
double sum_log_probabilities(double* against, int count) {
  Vector product = Vector{} + 1, excess = {};
  for (int n = 0; n < count; n += kLanes) {
    const Vector odds = at(against + n);
    const Vector smaller_odds = floored_exp(odds > 0 ? -odds : odds);
    product *= 1 + smaller_odds;
    excess += odds > 0 ? odds : Vector{};
    at(against + n) = (odds > 0 ? Vector{} + 1 : smaller_odds) / (1 + smaller_odds);
  }
  return -sum_of(excess) - __builtin_log(product_of(product));
}

}  // namespace

double IRT_BUILD::log_lik(const Responses& responses, const Arguments<const double>& value,
                          const Arguments<double>& gradient) {
  constexpr double kCertain = -1000;
  alignas(64) double distance[kBatch], gain[kBatch], against[kBatch];
  double total = 0;
  for (size_t first = 0; first < responses.count; first += kBatch) {
    const int count = responses.count - first < kBatch ? responses.count - first : kBatch;
    const int* score = responses.score + first;
    const int* ability = responses.ability + first;
    const int* item = responses.item + first;
    for (int n = 0; n < count; n++) {
      const double sign = 2 * score[n] - 1;
      distance[n] = sign * (value.ability[ability[n] - 1] - value.difficulty[item[n] - 1]);
      gain[n] = sign * value.slope[item[n] - 1];
      against[n] = -distance[n] * value.slope[item[n] - 1];
    }
    for (int n = count; n % kLanes; n++) against[n] = kCertain;
    total += sum_log_probabilities(against, count);

    // A person's responses come together, and are summed in a register.
    for (int n = 0; n < count;) {
      const int own = ability[n];
      double pull = 0;
      for (; n < count && ability[n] == own; n++) {
        pull += against[n] * gain[n];
        gradient.difficulty[item[n] - 1] -= against[n] * gain[n];
        gradient.slope[item[n] - 1] += against[n] * distance[n];
      }
      gradient.ability[own - 1] += pull;
    }
  }
  return total;
}

}  // namespace irt_kernel
