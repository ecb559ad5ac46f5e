"""Scores that owe nothing to the population: the sum, and Warm's weighted likelihood estimate."""

import numpy as np
import pandas as pd

from irt_stan.arrays import Floats, ratio, sum_by
from irt_stan.model.prediction import Predictor
from irt_stan.model.problem import Parameters, Problem
from irt_stan.threads import in_threads

_MOST_STEPS, _FULL_STEPS = 80, 8  # where the curvature is far above its mean, effects overshoot
_DELTA, _SMALL, _LONGEST = 1e-3, 1e-3, 1.0  # in logits


def unshrunk_scores(
    problem: Problem, best: Parameters, start: Floats, given: Floats
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By person, and by person and trait. `start` has the traits, and `given` the raw responses.

    A category counts as its number from 0, after any cuts or reversal.
    """
    has_categories, counted = problem.items.categories > 0, problem.observed.value
    if not has_categories.all():
        counted = np.where(problem.by_item.spread(has_categories), counted, given)
    wle, sd = weighted_likelihood(problem, best, start)
    by_trait = pd.DataFrame(
        {"sum_score": problem.by_trait.total(counted), "wle": wle, "wle_sd": sd}
    )
    total, wle, sd = by_trait.to_numpy().T.reshape(3, len(problem.persons), -1)
    by_person = total.sum(axis=1), wle.mean(axis=1), np.linalg.norm(sd, axis=1) / sd.shape[1]
    return pd.DataFrame(dict(zip(by_trait, by_person, strict=True))), by_trait


def weighted_likelihood(problem: Problem, best: Parameters, start: Floats) -> tuple[Floats, Floats]:
    """The maximum of the likelihood times the root of the information, with its standard error.

    A factor has only its own items, and testlet effects are integrated out by Laplace's method.
    NaN where there is no response, or no maximum.
    """
    logit, width = best.logit(problem.items), len(problem.latent.traits)
    theta, sd = start.astype(float), np.full(len(start), np.nan)
    active, own = np.arange(len(start)), _Search(problem, best)
    last, reach = np.zeros(len(start)), np.full(len(start), _LONGEST * logit)
    for number in range(_MOST_STEPS):
        step, information, unsettled = own.step(
            theta[active], _DELTA * logit, 1 if number < _FULL_STEPS else 0.4
        )
        # One that turns back has overshot, and takes shorter steps for a while.
        wider = np.minimum(1.3 * reach[active], _LONGEST * logit)
        reach[active] = np.where(step * last[active] < 0, np.abs(last[active]) / 2, wider)
        left = np.abs(step) + unsettled
        last[active] = step = np.clip(np.nan_to_num(step), -reach[active], reach[active])
        theta[active] += step
        error = ratio(np.ones(len(step)), np.sqrt(information))
        is_moving = left > _SMALL * np.fmin(logit, error)
        sd[active] = np.where(is_moving, np.nan, error)
        if not (going_on := is_moving.reshape(-1, width).any(axis=1)).any():
            break
        if 2 * going_on.sum() < len(going_on):
            active, own = active[going_on.repeat(width)], own.of_persons(going_on)
    return np.where(np.isnan(sd), np.nan, theta), sd


class _Search:
    """Fisher scoring for traits and testlet effects together."""

    def __init__(self, problem: Problem, best: Parameters) -> None:
        self._problem, self._best, self._predictor = problem, best, Predictor(problem, best)
        self.effects = np.zeros(len(problem.effects.person))

    def of_persons(self, chosen: np.ndarray) -> "_Search":
        fewer = _Search(self._problem.of_persons(chosen), self._best)
        fewer.effects = self.effects[chosen[self._problem.effects.person]]
        return fewer

    def step(self, theta: Floats, delta: float, share: float) -> tuple[Floats, Floats, Floats]:
        """For each trait: its step, its information, and how far its effects had left to go."""
        problem, effects, count = self._problem, self._problem.effects, len(theta)
        ability = problem.ability(theta, self.effects, self._best)

        def derivatives(rows: slice) -> tuple[Floats, Floats, Floats]:
            """Each response's score and information, and the slope of that."""
            own, observed = self._predictor.of(rows), problem.observed.take(rows)
            low, high = ability[rows] - delta, ability[rows] + delta
            less, more = own.information(observed, low), own.information(observed, high)
            return (
                own.score(observed, ability[rows]),
                (less + more) / 2,
                (more - less) / (2 * delta),
            )

        if not len(self.effects):
            ((gradient, information, change),) = problem.totals(derivatives, problem.by_trait)
            step = ratio(gradient + ratio(change, 2 * information), information)
            return step, information, 0 * theta

        def by_effect(values: Floats, power: int) -> Floats:
            inside = loading**power * values
            return sum_by(effects.cell, inside, count + len(self.effects))[count:]

        loading = self._best.loadings(problem.items, problem.latent)[problem.item]
        score, each, rise = np.hstack([*in_threads(derivatives, problem.batches)])
        by_trait = problem.by_trait.total
        gradient = by_trait(score)
        prior = np.maximum(self._best.testlet_sd, 1e-3 * delta)[effects.testlet] ** -2
        precision = by_effect(each, 2) + prior
        move, follows = (
            (by_effect(score, 1) - prior * self.effects) / precision,
            by_effect(each, 1) / precision,
        )
        # Along the path on which each effect follows its trait, ability moves by this much.
        along = 1 - loading * np.append(0 * theta, follows)[effects.cell]
        skew = by_effect(rise * along, 2) / precision / 2
        gradient -= sum_by(effects.trait, follows * precision * move + skew, count)
        information, change = by_trait(each * along), by_trait(rise * along**3)
        step = ratio(gradient + ratio(change, 2 * information), information)
        longest = _LONGEST * delta / _DELTA
        self.effects += share * np.clip(
            move - follows * np.nan_to_num(step).clip(-longest, longest)[effects.trait],
            -longest,
            longest,
        )
        return step, information, sum_by(effects.trait, np.abs(move) * np.abs(follows), count)
