// Stage 2: from the cells' curves and parabolas to each person's posterior, and back to the cells.
#pragma once
#include "logs.hpp"
#include "marginal.hpp"
#include "vectors.hpp"

namespace irt_kernel {
namespace {

// A person's cells: those with curves are listed, and the parabolas are summed too.
struct Person {
  int *curves, *parabolas;
  double* row;           // the prior times the cells so far, to some scale
  const double* so_far;  // that row, or at first the prior
  int n_curves = 0, n_parabolas = 0;
  double height = 0, slope = 0, curvature = 0, rescale = 1;
};

// Person p takes this `place` in the batch.
Person open_person(int p, int place, const Design& design, const Workspace& work) {
  const size_t nodes = design.section_nodes[0];
  Person person{work.own_curves + place * design.n_sections,
                work.own_parabolas + place * design.n_sections, work.batch + place * nodes,
                work.prior + design.person_population[p] * nodes};
  for (int e = design.person_start[p]; e < design.person_start[p + 1]; e++) {
    const int c = design.person_cell[e];
    person.height += work.peak[c];
    if (work.is_parabola[c]) {
      person.parabolas[person.n_parabolas++] = c;
      person.slope += work.parabola[c].slope;
      person.curvature += work.parabola[c].curvature;
    } else {
      person.curves[person.n_curves++] = c;
    }
  }
  return person;
}

// Persons visit cells in no order that the CPU could foresee.
void prefetch_cells(const Person& person, const double* by_cell, int nodes) {
  for (int k = 0; k < person.n_curves; k++)
    for (int g = 0; g < nodes; g += kStrip)
      __builtin_prefetch(by_cell + size_t(person.curves[k]) * nodes + g, 0, 2);
}

// Leaves the log of the prior times the parabolas in the row, and returns its peak.
double add_parabolas(const Person& person, const double* log_prior, const double* theta, int nodes) {
  const double slope = person.slope, bend = person.curvature / 2;
  double* row = person.row;
  for (int g = 0; g < nodes; g += kLanes)
    at(row + g) = at(log_prior + g) + at(theta + g) * (slope - bend * at(theta + g));
  return max_of(row, nodes);
}

// Leaves so_far * rescale * the next cells' curves in the row, and returns its sum.
template <int Count>
double multiply_curves(const Person& person, int first, int nodes, const Workspace& work) {
  if constexpr (Count > 0)
    if (person.n_curves - first < Count) return multiply_curves<Count - 1>(person, first, nodes, work);
  const double *curve[Count + 1], *so_far = person.so_far, scale = person.rescale;
  for (int k = 0; k < Count; k++) curve[k] = work.curve + size_t(person.curves[first + k]) * nodes;
  double* row = person.row;
  Vector sum = {};
  for (int g = 0; g < nodes; g += kLanes) {
    Vector product = at(so_far + g) * scale;
    for (int k = 0; k < Count; k++) product *= at(curve[k] + g);
    sum += at(row + g) = product;
  }
  return sum_of(sum);
}

// Adds the person's posterior, times their weight, to their cells and their population.
void leave_posterior(int p, const Person& person, const Design& design, const Workspace& work) {
  const int nodes = design.section_nodes[0];
  const double *row = person.row, weight = design.person_weight[p], scale = weight * person.rescale;
  add_scaled(work.prior_mass + size_t(design.person_population[p]) * nodes, scale, row, nodes);
  for (int k = 0; k < person.n_curves; k++)
    add_scaled(work.posterior + size_t(person.curves[k]) * nodes, scale, row, nodes);
  if (person.n_parabolas == 0) return;
  Vector first = {}, second = {};
  for (int g = 0; g < nodes; g += kLanes) {
    const Vector moment = at(row + g) * at(work.theta + g);
    first += moment;
    second += moment * at(work.theta + g);
  }
  const double theta = scale * sum_of(first), square = scale * sum_of(second);
  for (int k = 0; k < person.n_parabolas; k++) {
    Parabola& own = work.parabola[person.parabolas[k]];
    own.mass += weight;
    own.theta += theta;
    own.square += square;
  }
}

// Returns the log likelihood, and calls `finish` with each person, whose row times `rescale` is their
// posterior. A person's steps wait on each other, so a batch takes each together, for the CPU to overlap.
template <class Finish>
double combine_curves(const Design design, const Workspace work, Finish finish) {
  constexpr int kCurvesPerRescale = 3;  // three floored curves cannot underflow
  const int nodes = design.section_nodes[0];
  double total = 0;
  LogSum logs;
  for (int first = 0; first < design.n_persons; first += kBatch) {
    const int count = smaller(kBatch, design.n_persons - first);
    const int* population = design.person_population + first;
    const double* weight = design.person_weight + first;
    Person persons[kBatch];
    double peak[kBatch];
    int most_curves = 1;
    for (int n = 0; n < count; n++) {
      persons[n] = open_person(first + n, n, design, work);
      most_curves = larger(most_curves, persons[n].n_curves);
      total += weight[n] * persons[n].height;
    }
    for (int n = 0; n < count; n++)
      if (persons[n].n_parabolas > 0)
        peak[n] = add_parabolas(persons[n], work.log_prior + size_t(population[n]) * nodes, work.theta, nodes);
    for (int n = 0; n < count; n++) {
      prefetch_cells(persons[n], work.curve, nodes);
      if (persons[n].n_parabolas == 0) continue;
      exponentiate(persons[n].row, peak[n], persons[n].row, nodes);
      persons[n].so_far = persons[n].row;
      total += weight[n] * peak[n];
    }
    for (int done = 0; done < most_curves; done += kCurvesPerRescale)
      for (int n = 0; n < count; n++) {
        Person& person = persons[n];
        if (done == 0) prefetch_cells(person, work.posterior, nodes);
        if (done > 0 && done >= person.n_curves) continue;
        const double mass = multiply_curves<kCurvesPerRescale>(person, done, nodes, work);
        logs.add(weight[n], __builtin_fabs(mass));
        person.rescale = 1 / mass;
        person.so_far = person.row;
      }
    for (int n = 0; n < count; n++) finish(first + n, persons[n]);
  }
  return total + logs.total();
}

}  // namespace
}  // namespace irt_kernel
