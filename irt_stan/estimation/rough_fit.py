"""A quick, rough fit that tells Stan where the posterior is and how wide.

It is penalised quasi-likelihood with every slope at 1. It only shapes the sampler's coordinates,
so a poor one costs time and never changes a result.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from irt_stan.arrays import Floats, Ints, sum_by
from irt_stan.model.bifactor import is_bifactor
from irt_stan.model.families.likelihood import at_one_extreme
from irt_stan.model.items import ItemParameter
from irt_stan.model.parameters import OF_THE_DESIGN, ItemValues
from irt_stan.model.prediction import Predictor
from irt_stan.model.problem import Parameters, Problem
from irt_stan.spec.fit import Prior, Priors

_ROUNDS = 5
_MANY_RESPONSES, _ROUNDS_OF_MANY = 100_000, 2  # for `mml`, whose own steps are then cheaper
_ENOUGH_EACH = 300  # persons, and responses of each item and rater
_SWEEPS = 3
_DELTA = 0.1  # for derivatives by finite differences
_LEAST_INFORMATION = 0.01
_LEAST_SD = 0.1
_LARGEST_MOVE = 3.0  # of an item with categories, in a round
_NO_PRIOR = Prior(location=0, scale=100)


@dataclass(frozen=True)
class RoughFit:
    """On the logit scale, with theta centred.

    Attributes:
        theta, effect: posterior modes, with one trait a person whatever the model has.
        trait, effect_ability: what the responses alone say of a trait, and of theta plus an effect.
        information: about each value of each item parameter, through its link. A difficulty's is
            about its eta at the `pivot`, which is the ability where that is best known.
    """

    parameters: Parameters
    theta: Floats
    theta_information: Floats
    trait: Floats
    trait_information: Floats
    effect: Floats
    effect_ability: Floats
    effect_information: Floats
    difficulty_sd: Floats
    severity_sd: float
    pivot: Floats
    pivot_eta: Floats
    information: dict[str, Floats]


def rough_fit(problem: Problem) -> RoughFit:
    state, items = _State(replace(problem, latent=problem.latent.as_one_trait())), problem.items
    # A value that a rule's items share, and that follows their etas, takes longer to settle.
    is_slow = any(own.kind.rough and own.kind.is_shared for own in state.others)
    rounds = _ROUNDS if problem.priors or len(problem.item) < _MANY_RESPONSES else _ROUNDS_OF_MANY
    for _ in range(rounds * (1 + is_slow)):
        target, weight = state.linearise()
        for _ in range(_SWEEPS):
            state.update_persons(target, weight)
            state.update_items(target, weight)
            target = state.update_raters(target, weight)
        for own in state.others:
            state.estimate(own) if own.kind.rough else state.improve(own)

    item, ability = problem.item, state.ability()
    information = sum_by(item, weight, 0)
    pivot = sum_by(item, weight * ability, 0) / information
    spread = sum_by(item, weight * (ability - pivot[item]) ** 2, 0)
    # A steep item that everyone passes has a wall and no peak, so only its prior sets its scale.
    walled = at_one_extreme(problem.extremes(), item) & items.has_free_slope
    state.explain(information)
    state.load_on_testlets(weight)
    trait, trait_information = state.theta_seen, state.theta_information
    if problem.latent.factors:
        trait_information = sum_by(problem.trait, weight, problem.n_traits)
        seen = sum_by(problem.trait, weight * (target + state.difficulty[item]), problem.n_traits)
        trait = seen / np.maximum(trait_information, 1e-9)
    return RoughFit(
        parameters=state.parameters(),
        theta=state.theta,
        theta_information=state.theta_information,
        trait=trait,
        trait_information=trait_information,
        effect=state.effect,
        effect_ability=state.effect_ability,
        effect_information=state.effect_information,
        difficulty_sd=state.difficulty_sd,
        severity_sd=state.severity_sd,
        pivot=pivot,
        pivot_eta=sum_by(item, weight * target, 0) / information,
        information=state.information
        | {
            "difficulty": np.where(walled, _LEAST_INFORMATION, information),
            "slope": np.maximum(items.parameters["slope"].total(spread), _LEAST_INFORMATION),
        },
    )


def rough_fit_of_some(problem: Problem) -> RoughFit:
    """For `mml`, from no more persons than it takes. What it has by person is then of no use."""

    def fewest(own: Problem) -> int:
        by_rater = () if own.rater is None else np.bincount(own.rater, None, own.n_versions)[1:]
        return min(len(own.persons), *own.by_item.count, *by_rater)

    share = max(_MANY_RESPONSES / len(problem.item), _ENOUGH_EACH / max(fewest(problem), 1))
    chosen = np.random.default_rng(0).random(len(problem.persons)) < 1.1 * share
    if share > 0.5 or fewest(some := problem.of_persons(chosen)) < _ENOUGH_EACH / 2:
        return rough_fit(problem)
    found = rough_fit(some)
    return replace(
        found,
        theta_information=np.full(len(chosen), found.theta_information.mean()),
        information={name: own / chosen.mean() for name, own in found.information.items()},
    )


def _mean_by(group: Ints, values: Floats, n_groups: int, start: float) -> Floats:
    """With one extra value, `start`, in each group to steady the small ones."""
    return (sum_by(group, values, n_groups) + start) / (np.bincount(group, minlength=n_groups) + 1)


class _State:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        items, latent = problem.items, problem.latent
        rough = np.empty(len(problem.item))
        for likelihood, rows in problem.by_likelihood():
            rough[rows] = likelihood.rough_eta(problem.observed.take(rows))
        self.difficulty = -sum_by(problem.item, rough, 0) / np.bincount(problem.item)
        self.difficulty_mean = _mean_by(items.rule, self.difficulty, 0, 0.0)
        self.difficulty_sd = np.full(len(items.rule_names), 2.0)
        self.theta: Floats = np.zeros(len(problem.persons))
        self.theta_information: Floats = self.theta
        self.theta_seen: Floats = self.theta
        self.effect: Floats = np.zeros(len(problem.effects.person))
        self.effect_ability: Floats = self.effect
        self.effect_information: Floats = self.effect
        cells = len(self.theta) + len(self.effect)
        self._cell = (problem.effects.cell - len(self.theta)) % cells  # the effects first
        self.theta_sd = 1.0
        self.coefficient: Floats = np.zeros(problem.sample.covariates.shape[1])
        self.severity_sd = 0.5
        self.fixed_testlet_sd = latent.fixed_testlet_sd[latent.sd_of_testlet]
        self.fixed_testlet_sd[is_bifactor(items, latent)] = np.nan  # it stands for their slopes
        self.testlet_sd = np.nan_to_num(self.fixed_testlet_sd, nan=0.5)
        of_families = [own for own in items.parameters.values() if own.kind not in OF_THE_DESIGN]
        self.others = [own for own in of_families if own.free and not own.kind.scale_power]
        self.values = {name: items.typical(own) for name, own in items.parameters.items()}
        self.information = {name: np.ones_like(own) for name, own in self.values.items()}
        for own in (own for own in self.others if own.kind.rough):
            self.estimate(own)

    def parameters(self) -> Parameters:
        items = self.values | {"difficulty": self.difficulty}
        found = Parameters(items, self.theta_sd, self.testlet_sd, coefficient=self.coefficient)
        return found._replace(sd_ratio=np.ones(len(self.problem.latent.groups)))

    def ability(self) -> Floats:
        return self.problem.ability(self.theta, self.effect)

    def _eta(self) -> Floats:
        severity = self.problem.severity(self.parameters())
        return self.ability() - self.difficulty[self.problem.item] - severity

    def linearise(self) -> tuple[Floats, Floats]:
        """Each response as a Normal observation of its eta: the value, and its precision."""
        predictor, ability = Predictor(self.problem, self.parameters()), self.ability()
        move, weight = predictor.linearise(self.problem.observed, ability)
        # An item that starts far off, as with a rare category at one end, would overshoot.
        by_item = self.problem.by_item
        shared = by_item.total(weight * move) / by_item.total(weight)
        excess = shared - np.clip(shared, -_LARGEST_MOVE, _LARGEST_MOVE)
        move -= by_item.spread(excess * (self.problem.items.categories > 0))
        return ability - self.difficulty[self.problem.item] + move, weight

    def update_persons(self, target: Floats, weight: Floats) -> None:
        problem, effects = self.problem, self.problem.effects
        n_persons, n_effects = len(self.theta), len(self.effect)
        cell = self._cell
        seen = weight * (target + self.difficulty[problem.item])
        information = sum_by(cell, weight, n_effects + n_persons)
        total = sum_by(cell, seen, n_effects + n_persons)
        variance = np.append(self.testlet_sd[effects.testlet] ** 2, np.zeros(n_persons))
        kept = 1 / (1 + variance * information)
        person = np.append(effects.person, np.arange(n_persons))

        self.theta_information = sum_by(person, kept * information, n_persons)
        theta_variance = 1 / (self.theta_information + self.theta_sd**-2)
        evidence = sum_by(person, kept * total, n_persons)
        if problem.latent.covariates:
            root = np.sqrt(self.theta_information * theta_variance)
            seen_theta = evidence / self.theta_information
            weighted = root[:, None] * problem.sample.covariates
            self.coefficient = np.linalg.lstsq(weighted, root * seen_theta)[0]
        expected = problem.sample.covariates @ self.coefficient
        theta = (evidence + expected / self.theta_sd**2) * theta_variance
        self.effect_information = information[:n_effects]
        self.effect_ability = total[:n_effects] / self.effect_information - theta.mean()
        self.theta, self.theta_seen = (
            theta - theta.mean(),
            evidence / self.theta_information - theta.mean(),
        )
        self.effect = (1 - kept[:n_effects]) * (self.effect_ability - self.theta[effects.person])

        unexplained = np.mean((self.theta - expected) ** 2 + theta_variance)
        self.theta_sd = max(float(np.sqrt(unexplained)), _LEAST_SD)
        unsure = (variance * kept + (1 - kept) ** 2 * theta_variance[person])[:n_effects]
        square = _mean_by(effects.testlet, self.effect**2 + unsure, len(self.testlet_sd), 0.25)
        fixed = self.fixed_testlet_sd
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

    def update_raters(self, target: Floats, weight: Floats) -> Floats:
        """Returns the targets, which are net of severity."""
        if (rater := self.problem.rater) is None:
            return target
        before, information = self.values["severity"], sum_by(rater, weight, 0)[1:]
        shortfall = weight * (self.ability() - self.difficulty[self.problem.item] - target)
        precision = information + self.severity_sd**-2
        severity = (information * before + sum_by(rater, shortfall, 0)[1:]) / precision
        severity -= severity.mean()
        self.severity_sd = max(float(np.sqrt(np.mean(severity**2 + 1 / precision))), _LEAST_SD)
        self.values["severity"], self.information["severity"] = severity, information
        return target + np.append(0, severity - before)[rater]

    def explain(self, information: Floats) -> None:
        """The formulas' coefficients, and the difficulties' SD about them."""
        if not (explained := (items := self.problem.items).explained):
            return
        centred, terms = self.difficulty - self.difficulty_mean[items.rule], explained.terms
        self.values["item_coefficient"] = coefficient = np.linalg.lstsq(terms, centred)[0]
        left = np.sqrt(_mean_by(items.rule, (centred - terms @ coefficient) ** 2, 0, 0.1))
        self.difficulty_sd[explained.rule] = left[explained.rule]
        variance = 1 / information + left[items.rule] ** 2 * bool(self.problem.priors)
        self.information["item_coefficient"] = 1 / variance @ terms**2

    def load_on_testlets(self, weight: Floats) -> None:
        """Each testlet slope is its testlet's SD."""
        problem, effects = self.problem, self.problem.effects
        if own := problem.items.parameters.get("testlet_slope"):
            testlet = problem.latent.testlet_of_item[own.first_entry[0]] - 1
            known = np.append(0 * self.theta, self.effect / self.testlet_sd[effects.testlet]) ** 2
            information = own.total(sum_by(problem.item, weight * known[effects.cell], 0))
            self.values["testlet_slope"] = self.testlet_sd[testlet]
            self.information["testlet_slope"] = np.maximum(information, 1)

    def improve(self, own: ItemParameter) -> None:
        """A bounded Newton step on each value, or on each pool as one, within its prior."""
        problem, name, link = self.problem, own.kind.name, own.kind.link
        eta, values = self._eta(), problem.items.values(self.parameters().items)
        low, mid, high = (
            problem.log_density(
                eta, ItemValues(values | {name: link.invert(link.apply(values[name]) + d)})
            )
            for d in (-_DELTA, 0, _DELTA)
        )
        score, curvature = (high - low) / (2 * _DELTA), (2 * mid - low - high) / _DELTA**2
        pull, bend, information = (
            own.total(sum_by(problem.item, x, 0)) for x in (score, curvature, score**2)
        )
        group = np.unique(
            [v.name if v.pool is None else v.pool for v in own.free], return_inverse=True
        )[1]
        priors = [own.prior(n, problem.priors or Priors()) or _NO_PRIOR for n in range(len(group))]
        location, scale = np.reshape([(prior.location, prior.scale) for prior in priors], (-1, 2)).T
        now = link.apply(self.values[name])
        pull = sum_by(group, pull, 0)[group] - (now - location) / scale**2
        move = pull / (np.maximum(sum_by(group, bend, 0), 1)[group] + scale**-2)
        self.values[name] = link.invert(now + np.clip(move, -1, 1))
        self.information[name] = np.maximum(information, 1)

    def estimate(self, own: ItemParameter) -> None:
        """Each value in its parameter's own way."""
        assert own.kind.rough
        problem, eta, found = self.problem, self._eta(), []
        rows_of = sparse.csr_array((np.ones(len(eta), bool), (problem.item, np.arange(len(eta)))))
        by_value = own.design.tocsc()
        for start, end in pairwise(by_value.indptr):
            items, columns = np.divmod(by_value.indices[start:end], own.fixed[0].size)
            rows = np.concatenate(
                [rows_of.indices[slice(*rows_of.indptr[n : n + 2])] for n in items]
            )
            top = problem.items.categories[items[0]] - 1
            found.append(own.kind.rough(columns[0], problem.observed.value[rows], eta[rows], top))
        self.values[own.kind.name], self.information[own.kind.name] = np.reshape(found, (-1, 2)).T
