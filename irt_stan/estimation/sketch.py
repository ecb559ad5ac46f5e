"""A quick, rough fit that tells Stan where the posterior is and how wide.

It is penalised quasi-likelihood with every slope at 1. It only shapes the sampler's coordinates,
so a poor sketch costs time and never changes a result.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from irt_stan.arrays import Floats, Ints, sum_by
from irt_stan.families.likelihood import ItemValues, at_one_extreme
from irt_stan.model.prediction import Predictor
from irt_stan.model.problem import FIXED, Parameters, Problem

_ROUNDS = 5
_SWEEPS = 3
_DELTA = 0.1  # for derivatives by finite differences
_LEAST_INFORMATION = 0.01
_LEAST_SD = 0.1


@dataclass(frozen=True)
class Sketch:
    """On the logit scale, with theta centred. See stan/blocks for the fields' meanings."""

    parameters: Parameters
    theta: Floats
    theta_information: Floats
    effect_ability: Floats
    effect_information: Floats
    difficulty_mean: Floats
    difficulty_sd: Floats
    pivot: Floats
    pivot_eta: Floats
    pivot_eta_information: Floats
    slope_information: Floats
    bend_scale: Floats
    boundary_information: Floats


def sketch(problem: Problem) -> Sketch:
    state = _State(problem)
    for _ in range(_ROUNDS * (2 if problem.items.boundaries.names else 1)):
        target, weight = state.linearise()
        for _ in range(_SWEEPS):
            state.update_persons(target, weight)
            state.update_items(target, weight)
        state.update_dispersions()
        state.update_boundaries()

    item, n_items = problem.item, len(state.difficulty)
    ability = state.ability()
    information = sum_by(item, weight, n_items)
    pivot = sum_by(item, weight * ability, n_items) / information
    spread = sum_by(item, weight * (ability - pivot[item]) ** 2, n_items)
    # A steep item that everyone passes has a wall and no peak, so only its prior sets its scale.
    likelihoods = [problem.items.likelihoods[number] for number in problem.items.likelihood]
    walled = at_one_extreme(likelihoods, item, problem.observed) & (problem.items.slope != FIXED)
    return Sketch(
        parameters=state.parameters(),
        theta=state.theta,
        theta_information=state.theta_information,
        effect_ability=state.effect_ability,
        effect_information=state.effect_information,
        difficulty_mean=state.difficulty_mean,
        difficulty_sd=state.difficulty_sd,
        pivot=pivot,
        pivot_eta=sum_by(item, weight * target, n_items) / information,
        pivot_eta_information=np.where(walled, _LEAST_INFORMATION, information),
        slope_information=np.maximum(spread, _LEAST_INFORMATION)[problem.items.slope != FIXED],
        bend_scale=state.bend_scale,
        boundary_information=state.boundary_information,
    )


def _mean_by(group: Ints, values: Floats, n_groups: int, start: float) -> Floats:
    """With one extra value, `start`, in each group to steady the small ones."""
    return (sum_by(group, values, n_groups) + start) / (np.bincount(group, minlength=n_groups) + 1)


class _State:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        items, structure = problem.items, problem.structure
        rough = np.empty(len(problem.item))
        for likelihood, rows in problem.by_likelihood():
            rough[rows] = likelihood.rough_eta(problem.observed.take(rows))
        self.difficulty = -sum_by(problem.item, rough, 0) / np.bincount(problem.item)
        self.difficulty_mean = _mean_by(items.rule, self.difficulty, 0, 0.0)
        self.difficulty_sd = np.full(len(items.rule_names), 2.0)
        self.theta: Floats = np.zeros(len(problem.persons))
        self.theta_information: Floats = self.theta
        self.effect: Floats = np.zeros(len(problem.effects.person))
        self.effect_ability: Floats = self.effect
        self.effect_information: Floats = self.effect
        self.theta_sd = 1.0
        self.coefficient: Floats = np.zeros(problem.covariates.shape[1])
        self.testlet_sd = np.nan_to_num(structure.fixed_sd, nan=0.5)
        self.dispersion = np.empty(len(items.dispersions.names))
        typical = np.array([each.typical_dispersion for each in items.likelihoods])[
            items.likelihood
        ]
        dispersed = items.dispersions.of_item != FIXED
        self.dispersion[items.dispersions.of_item[dispersed]] = typical[dispersed]
        self.boundary: Floats = np.zeros(len(items.boundaries.names))
        self.boundary_information: Floats = self.boundary
        self.update_boundaries()
        self.bend, self.bend_scale = _bends_from_counts(problem)

    def parameters(self) -> Parameters:
        slope = np.ones((self.problem.items.slope != FIXED).sum())
        return Parameters(
            self.theta_sd,
            self.testlet_sd,
            self.difficulty,
            slope,
            self.bend,
            self.dispersion,
            self.boundary,
            coefficient=self.coefficient,
        )

    def ability(self) -> Floats:
        return self.problem.ability(self.theta, self.effect)

    def _eta_and_values(self) -> tuple[Floats, ItemValues]:
        values = self.problem.items.values(self.parameters())
        return self.ability() - self.difficulty[self.problem.item], values

    def linearise(self) -> tuple[Floats, Floats]:
        """Each response as a Normal observation of its eta: the value, and its precision."""
        predictor, ability = Predictor(self.problem, self.parameters()), self.ability()
        move, weight = predictor.linearise(self.problem.observed, ability)
        return ability - self.difficulty[self.problem.item] + move, weight

    def update_persons(self, target: Floats, weight: Floats) -> None:
        problem, effects = self.problem, self.problem.effects
        n_persons, n_effects = len(self.theta), len(self.effect)
        cell = np.where(
            effects.of_response == FIXED, n_effects + problem.person, effects.of_response
        )
        seen = weight * (target + self.difficulty[problem.item])
        information = sum_by(cell, weight, n_effects + n_persons)
        total = sum_by(cell, seen, n_effects + n_persons)
        variance = np.append(self.testlet_sd[effects.testlet] ** 2, np.zeros(n_persons))
        kept = 1 / (1 + variance * information)
        person = np.append(effects.person, np.arange(n_persons))

        self.theta_information = sum_by(person, kept * information, n_persons)
        theta_variance = 1 / (self.theta_information + self.theta_sd**-2)
        evidence = sum_by(person, kept * total, n_persons)
        if problem.regression:
            root = np.sqrt(self.theta_information * theta_variance)
            seen_theta = evidence / self.theta_information
            weighted = root[:, None] * problem.covariates
            self.coefficient = np.linalg.lstsq(weighted, root * seen_theta)[0]
        expected = problem.covariates @ self.coefficient
        theta = (evidence + expected / self.theta_sd**2) * theta_variance
        self.effect_information = information[:n_effects]
        self.effect_ability = total[:n_effects] / self.effect_information - theta.mean()
        self.theta = theta - theta.mean()
        self.effect = (1 - kept[:n_effects]) * (self.effect_ability - self.theta[effects.person])

        unexplained = np.mean((self.theta - expected) ** 2 + theta_variance)
        self.theta_sd = max(float(np.sqrt(unexplained)), _LEAST_SD)
        unsure = (variance * kept + (1 - kept) ** 2 * theta_variance[person])[:n_effects]
        square = _mean_by(effects.testlet, self.effect**2 + unsure, len(self.testlet_sd), 0.25)
        fixed = problem.structure.fixed_sd
        self.testlet_sd = np.where(np.isnan(fixed), np.maximum(np.sqrt(square), _LEAST_SD), fixed)

    def update_items(self, target: Floats, weight: Floats) -> None:
        item, rule = self.problem.item, self.problem.items.rule
        prior = self.difficulty_sd[rule] ** -2
        precision = sum_by(item, weight, 0) + prior
        total = sum_by(item, weight * (self.ability() - target), 0)
        self.difficulty = (total + prior * self.difficulty_mean[rule]) / precision
        self.difficulty_mean = sum_by(rule, self.difficulty, 0) / np.bincount(rule)
        square = (self.difficulty - self.difficulty_mean[rule]) ** 2 + 1 / precision
        self.difficulty_sd = np.sqrt(_mean_by(rule, square, 0, 1.0))

    def update_dispersions(self) -> None:
        """A bounded Newton step on the log of each level."""
        dispersions = self.problem.items.dispersions
        if not dispersions.names:
            return
        eta, values = self._eta_and_values()
        n_levels = len(dispersions.level_priors)
        level = np.append(dispersions.level, n_levels)[dispersions.of_item][self.problem.item]
        low, mid, high = (
            sum_by(level, self.problem.log_density(eta, scaled), n_levels + 1)[:n_levels]
            for d in (-_DELTA, 0, _DELTA)
            for scaled in [values._replace(dispersion=values.dispersion * np.exp(d))]
        )
        curvature = np.maximum((2 * mid - low - high) / _DELTA**2, 1)
        move = np.clip((high - low) / (2 * _DELTA) / curvature, -1, 1)
        self.dispersion = self.dispersion * np.exp(move)[dispersions.level]

    def update_boundaries(self) -> None:
        """Each threshold, so that it predicts as many responses beyond it as there are."""
        problem = self.problem
        if not len(self.boundary):
            return
        eta = self.ability() - self.difficulty[problem.item]
        self.boundary, self.boundary_information = np.empty((2, len(self.boundary)))
        for number in range(len(self.boundary)):
            items, ends = np.nonzero(problem.items.boundaries.of_item == number)
            rows = np.isin(problem.item, items)
            value = problem.observed.value[rows]
            # Simulated responses may lack an end that their design has.
            count = np.clip(np.sum(value == 1 if ends[0] else value > 0), 0.5, len(value) - 0.5)
            self.boundary[number] = brentq(
                lambda c, own, count: expit(own - c).sum() - count,
                eta.min() - 30,
                eta.max() + 30,
                args=(eta[rows], count),
            )
            chance = expit(eta[rows] - self.boundary[number])
            self.boundary_information[number] = np.sum(chance * (1 - chance))


def _bends_from_counts(problem: Problem) -> tuple[Floats, Floats]:
    """A category that is commoner than its item's ends suggest has a negative bend."""
    item, category = np.nonzero(problem.items.bend >= 0)
    if not len(item):
        return np.empty(0), np.empty(0)
    counts = np.full(problem.items.bend.shape, 0.5)
    ordinal = problem.items.categories[problem.item] > 2
    np.add.at(counts, (problem.item[ordinal], problem.observed.value[ordinal].astype(int)), 1)
    top = problem.items.categories[item] - 1
    log_count = np.log(counts)
    line = log_count[item, 0] + (log_count[item, top] - log_count[item, 0]) * category / top
    rarer_end = np.minimum(counts[item, 0], counts[item, top])
    return line - log_count[item, category], np.sqrt(1 / counts[item, category] + 0.5 / rarer_end)
