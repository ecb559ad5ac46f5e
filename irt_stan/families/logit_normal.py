"""A proportion x whose logit z is Normal(eta, sigma)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.families.likelihood import (
    ItemValues,
    Likelihood,
    Observed,
    Term,
    eta_table,
    ramp_and_curve_terms,
    ramp_and_curves,
)
from irt_stan.spec import ItemRule, Prior


@dataclass(frozen=True)
class LogitNormal(Likelihood):
    code = 3
    program = "logit_normal"
    options = frozenset({"scale", "boundary", "clip", "dispersion_by", "dispersion_prior"})
    dispersion_name = "sigma"
    dispersion_prior = Prior(location=0, scale=1.5)

    clip: tuple[float, float]

    @classmethod
    def for_item(cls, rule: ItemRule, highest_score: int) -> Self:
        return cls(rule.clip)

    def supports(self, value: Floats) -> Mask:
        return (value >= 0) & (value <= 1)

    def describe_support(self) -> str:
        return "from 0 to 1. For percentages, set `scale = [0, 100]`"

    def clipped(self, value: Floats) -> Floats:
        return np.clip(value, *self.clip)

    def rough_eta(self, observed: Observed) -> Floats:
        return np.asarray(logit(observed.value))

    def log_density(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        residual = (logit(observed.value) - eta) / item.dispersion
        return np.asarray(_constant(observed.value) - np.log(item.dispersion) - residual**2 / 2)

    def simulate(self, rng: np.random.Generator, eta: Floats, item: ItemValues) -> Observed:
        return Observed(expit(rng.normal(eta, item.dispersion)))

    def table(self, ability: Floats, items: ItemValues, alike: bool) -> Floats:
        curves = (eta_table(ability, items) / items.dispersion[:, None]) ** 2
        return ramp_and_curves(ability, items.dispersion**-2.0, curves, alike)

    def terms(self, observed: Observed, item: Ints, n_items: int, alike: bool) -> list[Term]:
        return ramp_and_curve_terms(logit(observed.value), -0.5, item, n_items, alike)

    def totals(self, observed: Observed) -> Floats:
        z = logit(observed.value)
        return np.column_stack([np.ones_like(z), z, z**2, _constant(observed.value)])


def _constant(x: Floats) -> Floats:
    return np.asarray(-0.5 * np.log(2 * np.pi) - np.log(x) - np.log1p(-x))
