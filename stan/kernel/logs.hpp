// Logarithms a register at a time, where one for each cell and person would take a tenth of the time.
#pragma once
#include "vectors.hpp"

namespace irt_kernel {
namespace {

// For x that is positive, finite and not subnormal.
inline Vector log_of(Vector x) {
  constexpr long long kOne = 1023LL << 52, kFraction = (1LL << 52) - 1;
  constexpr double kWhole = 4503599627370496.0;  // its last bits are a whole number's
  const Vector exponent = (Vector)((Bits)x >> 52 | (Bits)(Vector{} + kWhole)) - (kWhole + 1023);
  const Vector fraction = (Vector)(((Bits)x & kFraction) | kOne) - 1;
  return exponent * 0.6931471805599453 + log1p_up_to_one(fraction);
}

// A weighted sum of logs.
class LogSum {
 public:
  void add(double weight, double x) {
    weight_[count_] = weight;
    x_[count_] = x;
    if (++count_ == kPending) flush();
  }

  double total() {
    while (count_ % kLanes) add(0, 1);
    flush();
    return sum_of(sum_);
  }

 private:
  void flush() {
    for (int n = 0; n < count_; n += kLanes) {
      const Vector x = at(x_ + n);
      sum_ += at(weight_ + n) *
              (x >= __DBL_MIN__ && x <= __DBL_MAX__ ? log_of(x) : Vector{} - __builtin_inf());
    }
    count_ = 0;
  }

  static constexpr int kPending = 64;
  double weight_[kPending], x_[kPending];
  int count_ = 0;
  Vector sum_ = {};
};

}  // namespace
}  // namespace irt_kernel
