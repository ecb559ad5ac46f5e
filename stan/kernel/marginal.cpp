// The fast twin of integrate_persons_plainly in functions/quadrature.stan, with its gradient.
#include "marginal.hpp"

#include "curves.hpp"
#include "logs.hpp"
#include "parabolas.hpp"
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

// A person's cells: those with curves are listed in the workspace, and the parabolas are summed.
struct Person {
  int n_curves = 0, n_parabolas = 0;
  double height = 0, slope = 0, curvature = 0;
};

Person open_person(int p, const Design& design, const Workspace& work) {
  Person person;
  for (int e = design.person_start[p]; e < design.person_start[p + 1]; e++) {
    const int c = design.person_cell[e];
    person.height += work.peak[c];
    if (work.is_parabola[c]) {
      work.own_parabolas[person.n_parabolas++] = c;
      person.slope += work.parabola[c].slope;
      person.curvature += work.parabola[c].curvature;
    } else {
      work.own_curves[person.n_curves++] = c;
    }
  }
  return person;
}

// Persons visit cells in no order that the CPU could foresee.
void prefetch_cells(int p, const Design& design, int nodes, const Workspace& work) {
  for (int e = design.person_start[p]; e < design.person_start[p + 1]; e++) {
    const size_t c = design.person_cell[e];
    for (int g = 0; g < nodes && !work.is_parabola[c]; g += kStrip) {
      __builtin_prefetch(work.curve + c * nodes + g);
      __builtin_prefetch(work.posterior + c * nodes + g, 1);
    }
  }
}

// Leaves the prior times the parabolas in the row, scaled to a peak of 1. Returns the peak's log.
double start_from_parabolas(const Person& person, const double* log_prior, int nodes,
                            const Workspace& work) {
  for (int g = 0; g < nodes; g += kLanes) {
    const Vector theta = at(work.theta + g);
    at(work.row + g) = at(log_prior + g) + theta * (person.slope - person.curvature / 2 * theta);
  }
  const double peak = max_of(work.row, nodes);
  for (int g = 0; g < nodes; g += kLanes) at(work.row + g) = floored_exp(at(work.row + g) - peak);
  return peak;
}

// Leaves so_far * scale * the cells' curves in the row, and returns its sum.
template <int Count>
double multiply_curves(const double* so_far, double scale, const int* cells, int count, int nodes,
                       const Workspace& work) {
  if constexpr (Count > 0)
    if (count < Count) return multiply_curves<Count - 1>(so_far, scale, cells, count, nodes, work);
  const double* curve[Count + 1];
  for (int k = 0; k < Count; k++) curve[k] = work.curve + size_t(cells[k]) * nodes;
  double* row = work.row;
  Vector sum = {};
  for (int g = 0; g < nodes; g += kLanes) {
    Vector product = at(so_far + g) * scale;
    for (int k = 0; k < Count; k++) product *= at(curve[k] + g);
    sum += at(row + g) = product;
  }
  return sum_of(sum);
}

// The row times `scale` is a person's posterior times their weight.
void leave_posterior(const Person& person, double weight, double scale, int nodes,
                     const Workspace& work) {
  for (int k = 0; k < person.n_curves; k++)
    add_scaled(work.posterior + size_t(work.own_curves[k]) * nodes, scale, work.row, nodes);
  if (person.n_parabolas == 0) return;
  Vector first = {}, second = {};
  for (int g = 0; g < nodes; g += kLanes) {
    const Vector moment = at(work.row + g) * at(work.theta + g);
    first += moment;
    second += moment * at(work.theta + g);
  }
  const double theta = scale * sum_of(first), square = scale * sum_of(second);
  for (int k = 0; k < person.n_parabolas; k++) {
    Parabola& own = work.parabola[work.own_parabolas[k]];
    own.mass += weight;
    own.theta += theta;
    own.square += square;
  }
}

// Stage 2: multiplies each person's curves, and leaves their posteriors with their cells.
double combine_curves(const Design& design, const Workspace work) {
  constexpr int kCurvesPerRescale = 3;  // three floored curves cannot underflow
  const int nodes = design.section_nodes[0];
  clear(work.prior_mass, size_t(design.n_populations) * nodes);
  double total = 0;
  LogSum logs;
  for (int p = 0; p < design.n_persons; p++) {
    prefetch_cells(smaller(p + 2, design.n_persons - 1), design, nodes, work);
    const Person person = open_person(p, design, work);
    const size_t population = size_t(design.person_population[p]) * nodes;
    const double* so_far = work.prior + population;
    double log_likelihood = person.height, rescale = 1;
    if (person.n_parabolas > 0) {
      log_likelihood += start_from_parabolas(person, work.log_prior + population, nodes, work);
      so_far = work.row;
    }
    const double weight = design.person_weight[p];
    int done = 0;
    do {
      const double mass = multiply_curves<kCurvesPerRescale>(
          so_far, rescale, work.own_curves + done, person.n_curves - done, nodes, work);
      logs.add(weight, __builtin_fabs(mass));
      rescale = 1 / mass;
      so_far = work.row;
    } while ((done += kCurvesPerRescale) < person.n_curves);
    total += weight * log_likelihood;
    add_scaled(work.prior_mass + population, weight * rescale, work.row, nodes);
    leave_posterior(person, weight, weight * rescale, nodes, work);
  }
  return total + logs.total();
}

}  // namespace

double IRT_BUILD::integrate(const Design& design, const Arguments<const double>& value,
                            const Arguments<double>& gradient, const Workspace& work) {
  [[maybe_unused]] const FlushSubnormals flush;
  for (int t = 0; t < design.n_sections; t++) {
    if (design.section_kind[t] == kQuadratic)
      make_parabolas(open_quadratic(t, design, value.variance), design, value.table, work);
    else
      make_curves(open_section(t, design, value.effect, work), design, value.table, work);
  }

  make_priors(design, value, work);
  double total = combine_curves(design, work);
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
      differentiate_curves(open_section(t, design, value.effect, work), design, gradient.table,
                           gradient.effect + size_t(larger(t - 1, 0)) * (design.reach + 1), work);
  }
  return total;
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
