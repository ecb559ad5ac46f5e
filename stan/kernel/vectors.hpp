// Arithmetic on whole vector registers. Nothing here may use Eigen or a template of the standard
// library: the linker could pick this copy, built for a newer CPU, for the rest of the program.
#pragma once
#include <cstddef>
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

typedef double Vector __attribute__((vector_size(kLanes * 8), aligned(8), may_alias));
typedef long long Bits __attribute__((vector_size(kLanes * 8), aligned(8)));

template <int Lanes>
struct Register {
  typedef double Type __attribute__((vector_size(Lanes * 8)));
};

inline Vector& at(double* p) { return *reinterpret_cast<Vector*>(p); }
inline Vector at(const double* p) { return *reinterpret_cast<const Vector*>(p); }
inline int smaller(int a, int b) { return a < b ? a : b; }
inline int larger(int a, int b) { return a > b ? a : b; }

inline void clear(double* x, size_t n) { __builtin_memset(x, 0, n * sizeof(double)); }

// Combines a register's halves, then that result's halves, down to one number.
template <int Lanes, class Whole, class Operation>
inline double folded(Whole v, Operation combine) {
  if constexpr (Lanes == 2) {
    return combine(v[0], v[1]);
  } else {
    typename Register<Lanes / 2>::Type halves[2];
    __builtin_memcpy(halves, &v, sizeof halves);
    return folded<Lanes / 2>(combine(halves[0], halves[1]), combine);
  }
}

inline double sum_of(Vector v) {
  return folded<kLanes>(v, [](auto a, auto b) { return a + b; });
}

inline double product_of(Vector v) {
  return folded<kLanes>(v, [](auto a, auto b) { return a * b; });
}

inline double max_of(const double* x, int n) {
  Vector best = at(x);
  for (int i = kLanes; i < n; i += kLanes) best = best > at(x + i) ? best : at(x + i);
  return folded<kLanes>(best, [](auto a, auto b) { return a > b ? a : b; });
}

// y += scale * x
inline void add_scaled(double* y, double scale, const double* x, int n) {
  for (int i = 0; i < n; i += kLanes) at(y + i) += scale * at(x + i);
}

// y /= x, with one division for two registers, since it is slow. Two x's must not underflow.
inline void divide(double* y, const double* x, int n) {
  int i = 0;
  for (; i + 2 * kLanes <= n; i += 2 * kLanes) {
    const Vector first = at(x + i), second = at(x + i + kLanes), inverse = 1 / (first * second);
    at(y + i) *= second * inverse;
    at(y + i + kLanes) *= first * inverse;
  }
  if (i < n) at(y + i) /= at(x + i);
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

// y = exp(x - peak)
inline void exponentiate(const double* x, double peak, double* y, int n) {
  for (int i = 0; i < n; i += kLanes) at(y + i) = floored_exp(at(x + i) - peak);
}

// log(1 + x) for x from 0 to 1, to 1e-16, by the series of 2 atanh(x / (2 + x)).
inline Vector log1p_up_to_one(Vector x) {
  const Vector s = x / (2 + x), square = s * s;
  Vector sum = {};
#pragma GCC unroll 16
  for (int power = 31; power > 0; power -= 2) sum = sum * square + 2.0 / power;
  return s * sum;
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
