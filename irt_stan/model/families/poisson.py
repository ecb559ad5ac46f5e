"""A count of faults, with the mean exposure * exp(-eta): Poisson, or negative binomial."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import betaln, gammaln, pdtr

from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.model.families.binary import softplus
from irt_stan.model.families.dispersion import PHI
from irt_stan.model.families.likelihood import (
    Conditions,
    Observed,
    Term,
    Unbounded,
    eta_table,
    linear_table,
    linear_terms,
)
from irt_stan.model.parameters import ItemValues

_HIGHEST_COUNT = 2e9  # Stan's integers have 32 bits
_HIGHEST_LOG_RATE = 300


@dataclass(frozen=True)
class Counts(Unbounded):
    columns = frozenset({"exposure"})
    compared_by_ratio = True
    rises_with_eta = False

    @property
    def ends(self) -> dict[int, float]:
        return {0: 0.0}

    def supports(self, value: Floats) -> Mask:
        return (value >= 0) & (value <= _HIGHEST_COUNT) & (value == np.round(value))

    def describe_support(self, lowest: int) -> str:
        return f"a whole number from 0 to {_HIGHEST_COUNT:,.0f}"

    def at_extreme(self, observed: Observed) -> Ints:
        return self.direction * (observed.value == 0).astype(np.intp)

    def rough_eta(self, observed: Observed) -> Floats:
        return self.direction * (np.log(observed.exposure) - np.log(observed.value + 0.5))

    def at_exposure(
        self, eta: Floats, item: ItemValues, exposure: Floats | float
    ) -> tuple[Floats, ItemValues]:
        return eta - self.direction * np.log(exposure), item

    def _rate(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(-self.direction * eta, _HIGHEST_LOG_RATE))


@dataclass(frozen=True)
class Poisson(Counts):
    code = 6
    program = "poisson"

    def log_density(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        linear = observed.value * self.direction * eta
        return _constant(observed) - linear - observed.exposure * self._rate(eta)

    def moments(self, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        rate = self._rate(eta)
        return rate, rate

    def eta_information(self, eta: Floats, item: ItemValues, given: Conditions | None) -> Floats:
        return (given.exposure if given else 1) * self._rate(eta)

    def cdf(self, value: Floats, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        rate = self._rate(eta)
        return (value > 0) * pdtr(np.maximum(value - 1, 0), rate), pdtr(value, rate)

    def simulate(self, rng: np.random.Generator, eta: Floats, item: ItemValues) -> Observed:
        return _counts(rng, self._rate(eta))

    def is_pointwise(self, observed: Observed) -> Mask:
        return np.zeros(len(observed.value), dtype=bool)

    def table(self, ability: Floats, items: ItemValues, equal_slopes: bool) -> Floats:
        rates = self._rate(eta_table(ability, items))
        return linear_table(ability, self._turned(items).slope, rates, equal_slopes)

    def terms(self, observed: Observed, item: Ints, n_items: int, equal_slopes: bool) -> list[Term]:
        return linear_terms(-observed.value, -observed.exposure, item, n_items, equal_slopes)

    def totals(self, observed: Observed) -> Floats:
        return np.column_stack([observed.value, _constant(observed)])


@dataclass(frozen=True)
class NegativeBinomial(Counts):
    """Its variance is mean + mean^2 / phi."""

    code = 12
    special_case = Poisson.code
    parameters = (PHI,)
    options = Counts.options | {"dispersion_by", "dispersion_prior"}
    dispersion_name = "phi"

    def log_density(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        x, phi = observed.value, item["dispersion"]
        log_odds = np.log(observed.exposure / phi) - self.direction * eta
        return x * log_odds - (x + phi) * softplus(log_odds) - betaln(x + 1, phi) - np.log(x + phi)

    def moments(self, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        rate = self._rate(eta)
        return rate, rate * (1 + rate / item["dispersion"])

    def eta_information(self, eta: Floats, item: ItemValues, given: Conditions | None) -> Floats:
        mean = (given.exposure if given else 1) * self._rate(eta)
        return mean / (1 + mean / item["dispersion"])

    def least_information(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        """Fisher's: far below its mean, a count's log density is all but straight."""
        return self.eta_information(*self.at_exposure(eta, item, observed.exposure), None)

    def cdf(self, value: Floats, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        phi = item["dispersion"]
        below, up_to = scipy.stats.nbinom.cdf(
            [value - 1, value], phi, phi / (phi + self._rate(eta))
        )
        return below, up_to

    def simulate(self, rng: np.random.Generator, eta: Floats, item: ItemValues) -> Observed:
        return _counts(rng, rng.gamma(item["dispersion"], self._rate(eta) / item["dispersion"]))


def _counts(rng: np.random.Generator, mean: Floats) -> Observed:
    return Observed(rng.poisson(np.minimum(mean, _HIGHEST_COUNT / 2)).astype(float))


def _constant(observed: Observed) -> Floats:
    return observed.value * np.log(observed.exposure) - gammaln(observed.value + 1)
