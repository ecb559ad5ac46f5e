// Small matrix products that stay in registers.
#pragma once
#include "marginal.hpp"
#include "vectors.hpp"

namespace irt_kernel {
namespace {

// Only AVX-512 has the registers for a tile of more than one strip.
constexpr int kTileWidth = kLanes == kStrip ? 3 * kStrip : kStrip;

template <class Number>
struct Strided {
  Number* first;
  ptrdiff_t row_step;
  Number* row(int r) const { return first + r * row_step; }
};

// out[r][0..width) (+)= sum over i in [from, to) of a[r][i * a_step] * b[i][0..width).
// A row step of -1 makes `b` a Toeplitz matrix, which is how effects are averaged.
template <int Rows, bool Add, int Width = kTileWidth>
inline void multiply_tile(Strided<const double> a, ptrdiff_t a_step, Strided<const double> b,
                          int from, int to, Strided<double> out, int width) {
  if constexpr (Width > kStrip)
    if (width < Width)
      return multiply_tile<Rows, Add, Width - kStrip>(a, a_step, b, from, to, out, width);
  constexpr int kVectors = Width / kLanes;
  Vector sum[Rows][kVectors];
#pragma GCC unroll 8
  for (int r = 0; r < Rows; r++)
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; v++) sum[r][v] = Add ? at(out.row(r) + v * kLanes) : Vector{};
  for (int i = from; i < to; i++) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; r++)
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; v++)
        sum[r][v] += a.row(r)[i * a_step] * at(b.row(i) + v * kLanes);
  }
#pragma GCC unroll 8
  for (int r = 0; r < Rows; r++)
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; v++) at(out.row(r) + v * kLanes) = sum[r][v];
}

}  // namespace
}  // namespace irt_kernel
