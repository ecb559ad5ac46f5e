"""A quick refit with one ability per person, for checks that must repeat it on simulated data."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from irt_stan.analysis.diagnostics.evidence import Case
from irt_stan.arrays import Floats, sum_by
from irt_stan.model.problem import Parameters, Problem

_MOST_STEPS = 15  # from a posterior draw, about three are needed
_SMALL_STEP = 0.2  # Newton's error is about the square of its last step
_SWEEPS = 2
_LEAST_VARIANCE = 0.01


class _Sums(NamedTuple):
    weight: Floats
    total: Floats


def refitted_ability(problem: Problem, case: Case) -> Callable[[slice], Floats]:
    """For a batch: ability at the mode of theta, less the change in the item's difficulty.

    Slopes, steps and dispersions stay as drawn, and testlet effects are left out.
    """
    drawn = case.state.parameters
    rule = problem.items.rule
    deviation = drawn.difficulty - (sum_by(rule, drawn.difficulty, 0) / np.bincount(rule))[rule]
    small_step = _SMALL_STEP * (logit := drawn.logit(problem.items))
    variance = (sum_by(rule, deviation**2, 0) + logit**2) / np.bincount(rule)
    item_prior, theta_prior = 1 / variance[rule], _theta_precision(problem, case.state.parameters)
    to_mean = theta_prior * drawn.prior_mean(problem.sample).mean(axis=1)
    theta, harder = case.state.theta, np.zeros(len(rule))
    step, reach = np.zeros(len(theta)), np.full(len(theta), np.inf)
    for _ in range(_MOST_STEPS):
        weights, of_person, of_item = _linearised(
            problem, case, partial(_ability, problem, theta, harder)
        )
        start, last = theta, step
        for _ in range(_SWEEPS):
            aim = (of_person.total + to_mean + weights @ harder) / (of_person.weight + theta_prior)
            # Steep items make steps overshoot, so a person who turns back goes at most half way.
            turned = (aim - start) * last < 0
            reach = np.where(turned, np.maximum(np.abs(last) / 2, small_step), reach)
            step = np.clip(aim - start, -reach, reach)
            theta = start + step
            pull = theta @ weights - of_item.total - item_prior * deviation
            harder = pull / (of_item.weight + item_prior)
        del weights
        if np.abs(step).max() < small_step:
            break
    return partial(_ability, problem, theta, harder)


def _ability(problem: Problem, theta: Floats, harder: Floats, rows: slice) -> Floats:
    return problem.by_person.spread(theta, rows) - problem.by_item.spread(harder, rows)


def _linearised(
    problem: Problem, case: Case, ability: Callable[[slice], Floats]
) -> tuple[sparse.coo_array | Floats, _Sums, _Sums]:
    """The responses' precisions by person and item, and their sums by each."""
    weight = np.empty(len(problem.item))

    def as_normal(rows: slice) -> _Sums:
        found = _as_normal(case, ability(rows), rows)
        weight[rows] = found.weight
        return found

    of_person, of_item = problem.totals(as_normal, problem.by_person, problem.by_item)
    shape = len(problem.persons), len(problem.items.names)
    if problem.is_complete:
        return weight.reshape(shape), _Sums(*of_person), _Sums(*of_item)
    table = sparse.coo_array((weight, (problem.person, problem.item)), shape)
    return table, _Sums(*of_person), _Sums(*of_item)


def _as_normal(case: Case, ability: Floats, rows: slice) -> _Sums:
    """A batch's precisions, and those times the abilities that the responses show."""
    move, weight = case.predictor.of(rows).linearise(case.observed.take(rows), ability)
    return _Sums(weight, weight * (ability + move))


def ability_from_other_items(problem: Problem, case: Case) -> Floats:
    """For each response, its person's ability estimated without it, within any factor."""
    by_trait, drawn = problem.by_trait, case.state.parameters
    ability = case.ability if problem.latent.factors else refitted_ability(problem, case)
    prior = _theta_precision(problem, drawn).repeat(len(problem.latent.traits))
    to_mean = prior * drawn.prior_mean(problem.sample).ravel()
    of_all = problem.totals(lambda rows: _as_normal(case, ability(rows), rows), by_trait)[0]
    precision, total = of_all + np.array([prior, to_mean])

    def without_each(rows: slice) -> Floats:
        own = _as_normal(case, ability(rows), rows)
        return (by_trait.spread(total, rows) - own.total) / (
            by_trait.spread(precision, rows) - own.weight
        )

    return problem.joined(without_each)


def _theta_precision(problem: Problem, drawn: Parameters) -> Floats:
    """Of each person's prior."""
    ratio = np.mean(drawn.prior_sd(problem.sample) / drawn.trait_sd, axis=1)
    return 1 / np.maximum(
        (ratio * drawn.theta_sd) ** 2, _LEAST_VARIANCE * drawn.logit(problem.items) ** 2
    )
