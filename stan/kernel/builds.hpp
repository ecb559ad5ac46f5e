// Each kernel is compiled once for each instruction set, into a namespace of that name.
#pragma once
#include <cstdlib>
#include <string_view>

namespace irt_kernel {

#ifdef __x86_64__
// The fastest build that this CPU runs. IRT_STAN_KERNEL=avx2 or portable asks for a plainer one.
template <class Function>
Function* fastest(Function* portable, Function* avx2, Function* avx512) {
  const char* setting = std::getenv("IRT_STAN_KERNEL");
  const std::string_view limit = setting ? setting : "";
  if (limit == "portable" || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
    return portable;
  return limit != "avx2" && __builtin_cpu_supports("avx512f") ? avx512 : avx2;
}
#define IRT_FASTEST(name) irt_kernel::fastest(portable::name, avx2::name, avx512::name)
#else
#define IRT_FASTEST(name) portable::name
#endif

}  // namespace irt_kernel
