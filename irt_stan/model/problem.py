"""The one description of a model and its data that both engines take."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.families.likelihood import ItemValues, Likelihood, Observed
from irt_stan.spec.fit import Prior, Priors

FIXED = -1  # in place of an index: a slope of 1, a bend of 0, no dispersion, no testlet
CLOSED = -2  # in place of a bend's index: a category with probability 0
CLOSED_BEND = 1e4  # as in stan/blocks/item_model.stan
NO_BOUNDARY = np.array([-100.0, 100.0])  # likewise: a c0 and a c1 that leave no mass at the ends


class Parameters(NamedTuple):
    """One value of everything but the persons. From slopes to boundaries, the free ones.

    `shift` has been taken off abilities and difficulties, so the population's mean is `-shift`.
    """

    theta_sd: float
    testlet_sd: Floats
    difficulty: Floats
    slope: Floats
    bend: Floats
    dispersion: Floats
    boundary: Floats
    factor_sd: Floats = np.empty(0)
    correlation: Floats = np.empty(0)  # in the order of `Factors.pairs`
    coefficient: Floats = np.empty(0)
    shift: float = 0.0

    def theta_mean(self, covariates: Floats) -> Floats:
        """Of the population with each row of covariates."""
        return covariates @ self.coefficient - self.shift

    def unshifted(self) -> "Parameters":
        """The same model, on the scale where the population's mean is 0."""
        return self._replace(difficulty=self.difficulty + self.shift, shift=0.0)


@dataclass(frozen=True)
class Dispersions:
    """A dispersion is a level, times a deviation where each item has its own and is pooled."""

    names: list[str]
    of_item: Ints
    level: Ints
    level_priors: list[Prior]
    pool: Ints
    pool_names: list[str]


@dataclass(frozen=True)
class Boundaries:
    """`of_item` has the columns c0 and c1. `is_gap` marks each c1 that follows its own c0."""

    names: list[str]
    of_item: Ints
    is_gap: Mask


@dataclass(frozen=True)
class Items:
    """Each array has a row per item, and holds an index into a list here or a free parameter."""

    names: list[str]
    rule_names: list[str]
    rule: Ints
    likelihoods: list[Likelihood]
    likelihood: Ints
    slope: Ints
    bend: Ints
    dispersions: Dispersions
    boundaries: Boundaries

    def values(self, parameters: Parameters) -> ItemValues:
        return ItemValues(
            slope=np.append(parameters.slope, 1.0)[self.slope],
            difficulty=parameters.difficulty,
            bend=np.append(parameters.bend, [CLOSED_BEND, 0.0])[self.bend],
            dispersion=np.append(parameters.dispersion, 1.0)[self.dispersions.of_item],
            boundary=np.where(
                self.boundaries.of_item == FIXED,
                NO_BOUNDARY,
                np.append(parameters.boundary, 0)[self.boundaries.of_item],
            ),
        )

    @cached_property
    def categories(self) -> Ints:
        return np.array([likelihood.categories for likelihood in self.likelihoods])[self.likelihood]

    @cached_property
    def steps(self) -> tuple[Ints, Ints]:
        """The item and upper category of each step between two open categories, if it has more."""
        is_open = (self.bend != CLOSED) & (np.arange(self.bend.shape[1]) < self.categories[:, None])
        item, lower = np.nonzero(is_open[:, 1:] & is_open[:, :-1] & (self.categories > 2)[:, None])
        return item, lower + 1


@dataclass(frozen=True)
class Factors:
    """
    Attributes:
        fixed_sd: each factor's, or NaN if it is free.
        shared: how many persons answered in both of two domains.
        linked: which pairs have a free correlation. The others are 0 if `zeroed`, or else implied.
    """

    names: list[str]
    of_item: Ints
    fixed_sd: Floats
    shared: Ints
    linked: Mask
    zeroed: bool

    @property
    def pairs(self) -> tuple[Ints, Ints]:
        return np.triu_indices(len(self.names), 1)

    def matrix(self, correlation: Floats) -> Floats:
        upper = np.zeros(self.linked.shape)
        upper[self.pairs] = correlation
        return upper + upper.T + np.eye(len(upper))


class Covariate(NamedTuple):
    """A number, or else 1 at `level` and 0 at `reference`. It is taken less `centre`."""

    column: str
    level: str
    reference: str
    centre: float

    @property
    def name(self) -> str:
        return f"{self.column}: {self.level}" if self.level else self.column


class Regression(NamedTuple):
    covariates: list[Covariate]
    values: Floats  # a row per person


@dataclass(frozen=True)
class Structure:
    """
    Attributes:
        theta_sd: its fixed value, or None if it is free.
        of_item: each item's testlet, or FIXED if it has no testlet effect.
        sd_index: each testlet's free SD, which two may share, or FIXED.
        fixed_sd: each testlet's fixed SD, or NaN.
        factors: where there are any, theta is only a summary: their mean.
    """

    theta_sd: float | None
    testlets: list[str]
    of_item: Ints
    sd_index: Ints
    fixed_sd: Floats
    factors: Factors | None = None

    @property
    def n_free_sds(self) -> int:
        return int(self.sd_index.max(initial=FIXED)) + 1


class Effects(NamedTuple):
    """The testlet effects, one per person and testlet answered, and each response's (or FIXED)."""

    person: Ints
    testlet: Ints
    of_response: Ints


@dataclass(frozen=True)
class Problem:
    """`person`, `item` and `observed` have a row per response. No priors means `mml`.

    `anchored` has, for each block of item parameters, the values that are given and NaN elsewhere.
    """

    persons: list[str]
    items: Items
    structure: Structure
    priors: Priors | None
    person: Ints
    item: Ints
    observed: Observed
    regression: Regression | None = None
    anchored: dict[str, Floats] = field(default_factory=dict)

    @property
    def covariates(self) -> Floats:
        return self.regression.values if self.regression else np.empty((len(self.persons), 0))

    @cached_property
    def effects(self) -> Effects:
        testlet = self.structure.of_item[self.item]
        inside = testlet != FIXED
        n_persons = len(self.persons)
        key, number = np.unique((testlet * n_persons + self.person)[inside], return_inverse=True)
        of_response = np.full(len(testlet), FIXED)
        of_response[inside] = number
        return Effects(key % n_persons, key // n_persons, of_response)

    @property
    def factors(self) -> Factors:
        assert self.structure.factors, "only for the structure `factors`"
        return self.structure.factors

    @cached_property
    def factor_cell(self) -> Ints:
        """Each response's place among the factor scores, which run person by person."""
        return self.person * len(self.factors.names) + self.factors.of_item[self.item]

    @property
    def n_parameters(self) -> int:
        """The free ones, apart from the persons' and those of the pooling priors."""
        items, structure = self.items, self.structure
        shared = len(items.dispersions.names) + len(items.boundaries.names)
        own = len(items.names) + int((items.slope >= 0).sum() + (items.bend >= 0).sum())
        if factors := structure.factors:
            return own + shared + int(np.isnan(factors.fixed_sd).sum() + factors.linked.sum() // 2)
        given = sum(int(np.isfinite(values).sum()) for values in self.anchored.values())
        means = self.covariates.shape[1] + bool(self.anchored)
        return own + shared - given + means + structure.n_free_sds + (structure.theta_sd is None)

    def ability(self, theta: Floats, effects: Floats) -> Floats:
        """Behind each response."""
        return theta[self.person] + np.append(effects, 0)[self.effects.of_response]

    def of_persons(self, chosen: Mask) -> "Problem":
        rows, regression = chosen[self.person], self.regression
        return replace(
            self,
            persons=[name for name, own in zip(self.persons, chosen, strict=True) if own],
            person=(np.cumsum(chosen) - 1)[self.person[rows]],
            item=self.item[rows],
            observed=self.observed.take(rows),
            regression=regression and regression._replace(values=regression.values[chosen]),
        )

    def by_likelihood(self) -> Iterator[tuple[Likelihood, Ints]]:
        """Each likelihood with its responses."""
        of_response = self.items.likelihood[self.item]
        for number, likelihood in enumerate(self.items.likelihoods):
            yield likelihood, np.flatnonzero(of_response == number)

    def log_density(self, eta: Floats, values: ItemValues) -> Floats:
        """Of each response, given its eta."""
        result = np.empty(len(eta))
        for likelihood, rows in self.by_likelihood():
            item = values.take(self.item[rows])
            result[rows] = likelihood.log_density(self.observed.take(rows), eta[rows], item)
        return result
