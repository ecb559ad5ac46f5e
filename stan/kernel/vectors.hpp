// Arithmetic on whole vector registers. Nothing here may use Eigen or a template of the standard
// library: the linker could pick this copy, built for a newer CPU, for the rest of the program.
#pragma once
#include "kernel.hpp"
#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace irt_kernel {
namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 8;
#elif defined(__AVX2__)
constexpr int kLanes = 4;
#else
constexpr int kLanes = 2;
#endif
constexpr int kVectorsPerStrip = kStrip / kLanes;

typedef double Vector __attribute__((vector_size(kLanes * 8), aligned(8), may_alias));
typedef long long Bits __attribute__((vector_size(kLanes * 8), aligned(8)));

inline Vector& at(double* p) { return *reinterpret_cast<Vector*>(p); }
inline Vector at(const double* p) { return *reinterpret_cast<const Vector*>(p); }
inline int smaller(int a, int b) { return a < b ? a : b; }
inline int larger(int a, int b) { return a > b ? a : b; }

inline void clear(double* x, size_t n) { __builtin_memset(x, 0, n * sizeof(double)); }

inline double sum_of(Vector v) {
  double sum = 0;
  for (int lane = 0; lane < kLanes; lane++) sum += v[lane];
  return sum;
}

inline double max_of(const double* x, int n) {
  Vector best = at(x);
  for (int i = kLanes; i < n; i += kLanes) best = best > at(x + i) ? best : at(x + i);
  double result = best[0];
  for (int lane = 1; lane < kLanes; lane++) result = result > best[lane] ? result : best[lane];
  return result;
}

// y += scale * x
inline void add_scaled(double* y, double scale, const double* x, int n) {
  for (int i = 0; i < n; i += kLanes) at(y + i) += scale * at(x + i);
}

// exp(x) for x <= 0, to 1e-14. It never falls below exp(-200), so curves can be divided by.
inline Vector floored_exp(Vector x) {
  constexpr double kRounder = 6755399441055744.0;  // adding it leaves the nearest integer
  x = x < -200.0 ? Vector{} - 200.0 : x;
  const Vector shifted = x * 1.4426950408889634 + kRounder;
  const Vector r = x - (shifted - kRounder) * 0.6931471805599453;
  const Vector r2 = r * r, r4 = r2 * r2;
  const Vector low = (1 + r) + r2 * (1. / 2 + r * (1. / 6));
  const Vector middle = (1. / 24 + r * (1. / 120)) + r2 * (1. / 720 + r * (1. / 5040));
  const Vector high =
      (1. / 40320 + r * (1. / 362880)) + r2 * (1. / 3628800 + r * (1. / 39916800));
  return (low + r4 * (middle + r4 * high)) * (Vector)(((Bits)shifted + 1023) << 52);
}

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

// Products of far tails are subnormal, and x86 takes a hundred times longer over those.
struct FlushSubnormals {
#ifdef __SSE2__
  const unsigned saved = _mm_getcsr();
  FlushSubnormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushSubnormals() { _mm_setcsr(saved); }
#endif
};

}  // namespace
}  // namespace irt_kernel
