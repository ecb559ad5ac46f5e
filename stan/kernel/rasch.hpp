// What the kernel of rasch.stan takes and gives.
#pragma once
#include <cstddef>

namespace irt_kernel {

// Indices count from 1, as Stan has them.
struct Responses {
  size_t count;
  const int* score;
  const int* ability;
  const int* item;
};

template <class Number>
struct Arguments {
  Number* ability;
  Number* slope;
  Number* difficulty;
};

// Returns the log likelihood, and adds its gradient to `gradient`.
using LogLik = double(const Responses&, const Arguments<const double>& value,
                      const Arguments<double>& gradient);

namespace portable { LogLik log_lik; }
namespace avx2 { LogLik log_lik; }
namespace avx512 { LogLik log_lik; }

}  // namespace irt_kernel
