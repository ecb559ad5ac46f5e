"""A set of calibrated items, and the precision with which they measure."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from irt_stan.arrays import Floats, Ints
from irt_stan.families.likelihood import Conditions
from irt_stan.model.fit import Draws
from irt_stan.model.problem import FIXED, Items, Parameters, Structure

_LEAST_SD = 1e-3


class Traits(NamedTuple):
    """The one ability, which has no name, or each factor.

    Attributes:
        sd: the population's.
        prior_sd: what is left of that once a person's covariates are known.
    """

    names: list[str]
    of_item: Ints
    mean: Floats
    sd: Floats
    prior_sd: Floats


def traits_of(structure: Structure, estimate: Parameters, draws: Draws) -> Traits:
    if factors := structure.factors:
        names, of_item, sd = factors.names, factors.of_item, estimate.factor_sd
        shift = draws.get("factor_shift", np.zeros((1, 1, len(names)))).mean(axis=(0, 1))
    else:
        names, of_item = [""], np.zeros_like(structure.of_item)
        sd, shift = np.array([estimate.theta_sd]), np.array([estimate.shift])
    sd = np.maximum(sd, _LEAST_SD)
    explained = np.mean(draws.get("explained_sd", np.zeros(1)) ** 2)
    return Traits(names, of_item, 0 - shift, np.sqrt(sd**2 + explained), sd)


class Bundles(NamedTuple):
    """Items that share an effect of this variance: each testlet, then each trait's other items."""

    of_item: Ints
    trait: Ints
    variance: Floats


def through_effect(information: Floats, variance: Floats) -> Floats:
    """What information about ability plus an effect is worth for ability alone."""
    return information / (1 + variance * information)


@dataclass(frozen=True)
class Instrument:
    """An `ability` here has a row per trait and a column per point."""

    items: Items
    structure: Structure
    estimate: Parameters
    conditions: Conditions
    traits: Traits

    @cached_property
    def bundles(self) -> Bundles:
        testlet, sd, count = self.structure.of_item, self.estimate.testlet_sd, len(self.traits.sd)
        return Bundles(
            of_item=np.where(testlet == FIXED, len(sd) + self.traits.of_item, testlet),
            trait=np.append(np.zeros(len(sd), dtype=int), np.arange(count)),
            variance=np.append(sd**2, np.zeros(count)),
        )

    def item_information(self, ability: Floats, parameters: Parameters | None = None) -> Floats:
        """A row per item, at the estimate unless other parameters are given."""
        values = self.items.values(parameters or self.estimate)
        at = ability[self.traits.of_item]
        result = np.empty(at.shape)
        for number, likelihood in enumerate(self.items.likelihoods):
            own = np.flatnonzero(self.items.likelihood == number)
            given = self.conditions.take(own)
            result[own] = likelihood.information(at[own].T, values.take(own), given).T
        return result

    def test_information(self, by_item: Floats) -> Floats:
        """A row per trait."""
        bundles, columns = self.bundles, by_item.shape[1]
        by_bundle = np.zeros((len(bundles.trait), columns))
        np.add.at(by_bundle, bundles.of_item, by_item)
        total = np.zeros((len(self.traits.names), columns))
        np.add.at(total, bundles.trait, through_effect(by_bundle, bundles.variance[:, None]))
        return total

    def posterior_variance(self, by_trait: Floats) -> Floats:
        """By the Normal approximation, from each trait's own items."""
        return 1 / (by_trait + self.traits.prior_sd[:, None] ** -2)
