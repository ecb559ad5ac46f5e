"""Likelihoods for scores 0, 1, ..., of which all but the log density follows by a sum."""

from dataclasses import dataclass

import numpy as np

from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.model.families.likelihood import Conditions, Likelihood, Observed
from irt_stan.model.parameters import ItemValues

_STEP = 1e-4  # in eta, for a derivative
_LEAST_LOG = -50  # of a chance that is never drawn, whose size would only cost digits


@dataclass(frozen=True)
class Scored(Likelihood):
    options = frozenset({"scale", "cuts", "categories", "lowest", "reversed"})

    @property
    def categories(self) -> int:
        return 2

    @property
    def top(self) -> float:
        return self.categories - 1

    def supports(self, value: Floats) -> Mask:
        return np.isin(value, np.arange(self.categories))

    def describe_support(self, lowest: int) -> str:
        top = lowest + self.categories - 1
        return (
            f"a whole number from {lowest} to {top}" if top > lowest + 1 else f"{lowest} or {top}"
        )

    def at_extreme(self, observed: Observed) -> Ints:
        return (observed.value == self.categories - 1).astype(np.intp) - (observed.value == 0)

    def rough_eta(self, observed: Observed) -> Floats:
        return 2 * observed.value / (self.categories - 1) - 1

    def log_chances(self, eta: Floats, item: ItemValues) -> Floats:
        """Of each of `scores`, along the first axis."""
        each = (Observed(np.full(eta.shape, float(score))) for score in self.scores)
        return np.array([self.log_density(observed, eta, item) for observed in each])

    def moments(self, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        chances = np.exp(self.log_chances(eta, item))
        mean = np.tensordot(np.array(self.scores, dtype=float), chances, axes=1)
        return mean, (np.subtract.outer(self.scores, mean) ** 2 * chances).sum(axis=0)

    def eta_information(self, eta: Floats, item: ItemValues, given: Conditions | None) -> Floats:
        low, high = (self.log_chances(eta + step, item) for step in (-_STEP, _STEP))
        return (np.exp((low + high) / 2) * ((high - low) / (2 * _STEP)) ** 2).sum(axis=0)

    def cdf(self, value: Floats, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        scores, chances = np.array(self.scores)[:, None], np.exp(self.log_chances(eta, item))
        return (chances * (scores < value)).sum(axis=0), (chances * (scores <= value)).sum(axis=0)

    def simulated_log_densities(
        self,
        rng: np.random.Generator,
        count: int,
        eta: Floats,
        item: ItemValues,
        exposure: Floats | float,
    ) -> Floats:
        log_chances = self.log_chances(eta, item).astype(np.float32).clip(min=_LEAST_LOG)
        up_to, rises = np.exp(log_chances[:-1]).cumsum(axis=0), np.diff(log_chances, axis=0)
        up_to = (np.fmin(up_to, 1 - 2.0**-24) * 2.0**32).astype(np.uint32)
        found = np.empty((count, len(eta)), dtype=np.float32)
        for own in found:
            # The generator's own bits take a third of the time of its floats.
            bits = rng.bit_generator.random_raw(1 + len(eta) // 2)
            uniform, own[:] = bits.view(np.uint32)[: len(eta)], log_chances[0]
            for bound, rise in zip(up_to, rises, strict=True):
                own += (uniform >= bound) * rise
        return found

    def simulate(self, rng: np.random.Generator, eta: Floats, item: ItemValues) -> Observed:
        log_chances = self.log_chances(eta, item)
        drawn = (log_chances + rng.gumbel(size=log_chances.shape)).argmax(axis=0)
        return Observed(np.array(self.scores, dtype=float)[drawn])
