// The marginal kernel without Stan, for irt_stan/estimation/kernel.py.
#include "builds.hpp"
#include "marginal.hpp"
#include "workspace.hpp"

// False if memory ran out.
extern "C" bool irt_posteriors(const irt_kernel::Design* design,
                               const irt_kernel::Arguments<const double>* value, double* mass) {
  using namespace irt_kernel;
  void* memory = nullptr;
  const Workspace work = make_workspace(*design, [&](size_t bytes) { return memory = std::malloc(bytes); });
  if (!memory) return false;
  IRT_FASTEST(posteriors)(*design, *value, mass, work);
  std::free(memory);
  return true;
}
