// The fast twin of integrate_persons_plainly in functions/quadrature.stan, with its gradient.
#include "marginal.hpp"

#include "curves.hpp"
#include "logs.hpp"
#include "parabolas.hpp"
#include "persons.hpp"
#include "vectors.hpp"

namespace irt_kernel {
namespace {

// Distances of the theta nodes from a population's mean, in its SDs.
void standardise(double mean, double sd, int nodes, double* z) {
  for (int g = 0; g < nodes; g++) z[g] = (g - nodes / 2 - mean) * (1 / sd);
}

void make_priors(const Design& design, const Arguments<const double>& value,
                 const Workspace& work) {
  const int nodes = design.section_nodes[0];
  standardise(0, 1, nodes, work.theta);
  for (int k = 0; k < design.n_populations; k++) {
    double* prior = work.prior + size_t(k) * nodes;
    double* log_prior = work.log_prior + size_t(k) * nodes;
    standardise(value.mean[k], value.sd[k], nodes, log_prior);
    for (int g = 0; g < nodes; g += kLanes) at(log_prior + g) *= -0.5 * at(log_prior + g);
    const double peak = max_of(log_prior, nodes);
    Vector sum = {};
    for (int g = 0; g < nodes; g += kLanes)
      sum += at(prior + g) = floored_exp(at(log_prior + g) - peak);
    const double total = sum_of(sum), log_total = peak + __builtin_log(total);
    for (int g = 0; g < nodes; g += kLanes) {
      at(prior + g) *= 1 / total;
      at(log_prior + g) -= log_total;
    }
  }
}

// The adjoint of make_priors.
void differentiate_priors(const Design& design, const Arguments<const double>& value,
                          const Arguments<double>& gradient, const Workspace& work) {
  const int nodes = design.section_nodes[0];
  for (int k = 0; k < design.n_populations; k++) {
    const double* prior = work.prior + size_t(k) * nodes;
    const double* mass = work.prior_mass + size_t(k) * nodes;
    standardise(value.mean[k], value.sd[k], nodes, work.row);
    Vector persons = {}, first = {}, second = {};
    for (int g = 0; g < nodes; g += kLanes) persons += at(mass + g);
    for (int g = 0; g < nodes; g += kLanes) {
      const Vector pull = (at(mass + g) - sum_of(persons) * at(prior + g)) * at(work.row + g);
      first += pull;
      second += pull * at(work.row + g);
    }
    gradient.mean[k] += sum_of(first) / value.sd[k];
    gradient.sd[k] += sum_of(second) / value.sd[k];
  }
}

void make_cells(const Design& design, const Arguments<const double>& value, const Workspace& work) {
  for (int t = 0; t < design.n_sections; t++) {
    if (design.section_kind[t] == kQuadratic)
      make_parabolas(open_quadratic(t, design, value.variance), design, value.table, work);
    else
      make_curves(open_section(t, design, value, work), design, value.table, work);
  }
}

void clear_posteriors(const Design& design, const Workspace& work) {
  const size_t nodes = design.section_nodes[0];
  clear(work.prior_mass, design.n_populations * nodes);
  for (int t = 0; t < design.n_sections; t++) {
    const int first = design.section_start[t], end = design.section_start[t + 1];
    if (design.section_kind[t] != kQuadratic) clear(work.posterior + first * nodes, (end - first) * nodes);
  }
}

}  // namespace

double IRT_BUILD::integrate(const Design& design, const Arguments<const double>& value,
                            const Arguments<double>& gradient, const Workspace& work) {
  [[maybe_unused]] const FlushSubnormals flush;
  make_cells(design, value, work);
  make_priors(design, value, work);
  clear_posteriors(design, work);
  double total = combine_curves(design, work, [&](int p, const Person& person) {
    leave_posterior(p, person, design, work);
  });
  differentiate_priors(design, value, gradient, work);
  LogSum kept;
  for (int c = 0; c < design.section_start[design.n_sections]; c++)
    if (work.is_parabola[c]) kept.add(work.parabola[c].mass / 2, work.parabola[c].kept);
  total += kept.total();

  for (int t = 0; t < design.n_sections; t++) {
    if (design.section_kind[t] == kQuadratic)
      gradient.variance[t - 1] += differentiate_parabolas(open_quadratic(t, design, value.variance),
                                                          design, gradient.table, work);
    else
      differentiate_curves(open_section(t, design, value, work), design, gradient, work);
  }
  return total;
}

void IRT_BUILD::posteriors(const Design& design, const Arguments<const double>& value, double* mass,
                           const Workspace& work) {
  [[maybe_unused]] const FlushSubnormals flush;
  const size_t nodes = design.section_nodes[0];
  make_cells(design, value, work);
  make_priors(design, value, work);
  combine_curves(design, work, [&](int p, const Person& person) {
    for (size_t g = 0; g < nodes; g += kLanes) {
      // Far down a steep flank, averaging over a small effect can give a little less than 0.
      const Vector own = at(person.row + g) * person.rescale;
      at(mass + p * nodes + g) = own < 0 ? Vector{} : own;
    }
  });
}

void IRT_BUILD::softplus(double* x, double* derivative, size_t count) {
  [[maybe_unused]] const FlushSubnormals flush;
  for (size_t n = 0; n < count; n += kLanes) {
    const Vector eta = at(x + n), smaller_odds = floored_exp(eta > 0 ? -eta : eta);
    at(x + n) = (eta > 0 ? eta : Vector{}) + log1p_up_to_one(smaller_odds);
    at(derivative + n) = (eta > 0 ? Vector{} + 1 : smaller_odds) / (1 + smaller_odds);
  }
}

}  // namespace irt_kernel
