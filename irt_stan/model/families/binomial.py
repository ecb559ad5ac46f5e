"""Successes in some trials, each with the chance logistic(eta). The trials are the `exposure`."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import betaln, expit, gammaln, logit

from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.model.families.binary import softplus
from irt_stan.model.families.dispersion import PHI
from irt_stan.model.families.likelihood import (
    Conditions,
    Likelihood,
    Observed,
    Term,
    eta_table,
    linear_table,
    linear_terms,
)
from irt_stan.model.parameters import ItemValues

_STEP = 1e-4  # in eta, for a derivative
_SURE_ETA = 300  # which keeps a Beta's shapes above 0


@dataclass(frozen=True)
class Successes(Likelihood):
    """An item's `trials` are 1 unless `at_exposure` has set them."""

    columns = frozenset({"trials"})
    options = frozenset({"reversed"})

    def supports(self, value: Floats) -> Mask:
        return (value >= 0) & np.isfinite(value) & (value == np.round(value))

    def describe_support(self, lowest: int) -> str:
        return "a whole number of successes"

    def at_extreme(self, observed: Observed) -> Ints:
        return (observed.value == observed.exposure).astype(np.intp) - (observed.value == 0)

    def rough_eta(self, observed: Observed) -> Floats:
        return logit((observed.value + 0.5) / (observed.exposure + 1))

    def at_exposure(
        self, eta: Floats, item: ItemValues, exposure: Floats | float
    ) -> tuple[Floats, ItemValues]:
        return eta, ItemValues(item, trials=np.broadcast_to(exposure, eta.shape))


@dataclass(frozen=True)
class Binomial(Successes):
    code = 8

    def log_density(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        return _log_ways(observed) + observed.value * eta - observed.exposure * softplus(eta)

    def moments(self, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        mean = _trials(item) * expit(eta)
        return mean, mean * expit(-eta)

    def eta_information(self, eta: Floats, item: ItemValues, given: Conditions | None) -> Floats:
        return (given.exposure if given else 1) * expit(eta) * expit(-eta)

    def cdf(self, value: Floats, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        below, up_to = scipy.stats.binom.cdf([value - 1, value], _trials(item), expit(eta))
        return below, up_to

    def simulate(self, rng: np.random.Generator, eta: Floats, item: ItemValues) -> Observed:
        return Observed(rng.binomial(_trials(item), expit(eta)).astype(float))

    def is_pointwise(self, observed: Observed) -> Mask:
        return np.zeros(len(observed.value), dtype=bool)

    def table(self, ability: Floats, items: ItemValues, equal_slopes: bool) -> Floats:
        return linear_table(ability, items.slope, softplus(eta_table(ability, items)), equal_slopes)

    def terms(self, observed: Observed, item: Ints, n_items: int, equal_slopes: bool) -> list[Term]:
        return linear_terms(observed.value, -observed.exposure, item, n_items, equal_slopes)

    def totals(self, observed: Observed) -> Floats:
        return np.column_stack([observed.value, _log_ways(observed)])


@dataclass(frozen=True)
class BetaBinomial(Successes):
    """The trials of one person and item share a chance, which is Beta with the precision phi."""

    code = 9
    special_case = Binomial.code
    parameters = (PHI,)
    options = Successes.options | {"dispersion_by", "dispersion_prior"}
    dispersion_name = "phi"

    def log_density(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        (a, b), (x, n, _) = _shapes(eta, item), observed
        return _log_ways(observed) + betaln(a + x, b + (n - x)) - betaln(a, b)

    def moments(self, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        n, phi = _trials(item), item["dispersion"]
        return n * expit(eta), n * expit(eta) * expit(-eta) * (phi + n) / (phi + 1)

    def least_information(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        """The quasi-likelihood's."""
        n, phi = observed.exposure, item["dispersion"]
        return n * expit(eta) * expit(-eta) * (phi + 1) / (phi + n)

    def eta_information(self, eta: Floats, item: ItemValues, given: Conditions | None) -> Floats:
        n = np.round(given.exposure) if given else np.ones(1)
        total = np.zeros(eta.shape)
        for x in range(int(n.max()) + 1):
            each = Observed(np.minimum(x, n), n)
            low, high = (self.log_density(each, eta + step, item) for step in (-_STEP, _STEP))
            total += (x <= n) * np.exp((low + high) / 2) * ((high - low) / (2 * _STEP)) ** 2
        return total

    def cdf(self, value: Floats, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        n, up_to = np.broadcast_to(1.0 * _trials(item), value.shape), np.zeros(len(value))
        for x in range(int(value.max()) + 1):  # SciPy's would take a call for each response
            at = np.flatnonzero(value >= x)
            each = Observed(np.full(len(at), x), n[at])
            up_to[at] += np.exp(self.log_density(each, eta[at], item.take(at)))
        return np.maximum(up_to - np.exp(self.log_density(Observed(value, n), eta, item)), 0), up_to

    def simulate(self, rng: np.random.Generator, eta: Floats, item: ItemValues) -> Observed:
        return Observed(rng.binomial(_trials(item), rng.beta(*_shapes(eta, item))).astype(float))


def _trials(item: ItemValues) -> Ints:
    return np.asarray(item.get("trials", 1)).astype(int)


def _shapes(eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
    bounded = np.clip(eta, -_SURE_ETA, _SURE_ETA)
    return item["dispersion"] * expit(bounded), item["dispersion"] * expit(-bounded)


def _log_ways(observed: Observed) -> Floats:
    x, n, _ = observed
    return gammaln(n + 1) - gammaln(x + 1) - gammaln(n - x + 1)
