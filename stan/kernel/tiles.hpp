// Small matrix products that stay in registers.
#pragma once
#include "marginal.hpp"
#include "vectors.hpp"

namespace irt_kernel {
namespace {

constexpr int kVectorsPerStrip = kStrip / kLanes;

template <class Number>
struct Strided {
  Number* first;
  ptrdiff_t row_step;
  Number* row(int r) const { return first + r * row_step; }
};

// out[r][0..kStrip) (+)= sum over i in [from, to) of a[r][i * a_step] * b[i][0..kStrip).
// A row step of -1 makes `b` or `out` a Toeplitz matrix, which is how effects are averaged.
template <int Rows, bool Add>
inline void multiply_tile(Strided<const double> a, ptrdiff_t a_step, Strided<const double> b,
                          int from, int to, Strided<double> out) {
  Vector sum[Rows][kVectorsPerStrip] = {};
  for (int i = from; i < to; i++) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; r++)
#pragma GCC unroll 4
      for (int v = 0; v < kVectorsPerStrip; v++)
        sum[r][v] += a.row(r)[i * a_step] * at(b.row(i) + v * kLanes);
  }
#pragma GCC unroll 8
  for (int r = 0; r < Rows; r++)
#pragma GCC unroll 4
    for (int v = 0; v < kVectorsPerStrip; v++) {
      double* target = out.row(r) + v * kLanes;
      at(target) = Add ? at(target) + sum[r][v] : sum[r][v];
    }
}

}  // namespace
}  // namespace irt_kernel
