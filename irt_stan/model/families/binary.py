"""Right or wrong: P(1) = logistic(eta)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.errors import InputError
from irt_stan.model.families.likelihood import (
    Conditions,
    Observed,
    Term,
    eta_table,
    linear_table,
    linear_terms,
)
from irt_stan.model.families.scored import Scored
from irt_stan.model.parameters import ItemValues
from irt_stan.spec.fit import ItemRule


def softplus(x: Floats) -> Floats:
    # Several times faster than np.logaddexp, which is not vectorised.
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@np.errstate(over="ignore")
def logistic(x: Floats) -> Floats:
    # Faster than SciPy's expit, which is not vectorised either.
    return 1 / (1 + np.exp(-x))


@dataclass(frozen=True)
class Binary(Scored):
    code = 1
    program = "rasch"

    @classmethod
    def for_item(cls, rule: ItemRule, highest_score: int) -> Self:
        if len(rule.cuts or ()) > 1 or (rule.categories or 2) > 2:
            raise InputError(
                f"{rule.family} has two categories, so at most one cut. For more, use pcm or gpcm."
            )
        return cls()

    def log_density(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        return observed.value * eta - softplus(eta)

    def log_chances(self, eta: Floats, item: ItemValues) -> Floats:
        return np.array([wrong := -softplus(eta), eta + wrong])

    def moments(self, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        chance = logistic(eta)
        return chance, chance * (1 - chance)

    def score(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        return self.score_and_curvature(observed, eta, item)[0]

    def score_and_curvature(
        self, observed: Observed, eta: Floats, item: ItemValues
    ) -> tuple[Floats, Floats]:
        mean, variance = self.moments(eta, item)
        return observed.value - mean, variance

    def eta_information(self, eta: Floats, item: ItemValues, given: Conditions | None) -> Floats:
        odds = np.exp(-np.abs(eta))
        return odds / (1 + odds) ** 2

    def cdf(self, value: Floats, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        wrong = logistic(-eta)
        return value * wrong, np.maximum(value, wrong)

    def simulate(self, rng: np.random.Generator, eta: Floats, item: ItemValues) -> Observed:
        return Observed((rng.random(eta.shape) < logistic(eta)).astype(float))

    def is_pointwise(self, observed: Observed) -> Mask:
        return np.zeros(len(observed.value), dtype=bool)

    def table(self, ability: Floats, items: ItemValues, equal_slopes: bool) -> Floats:
        return linear_table(ability, items.slope, softplus(eta_table(ability, items)), equal_slopes)

    def terms(self, observed: Observed, item: Ints, n_items: int, equal_slopes: bool) -> list[Term]:
        return linear_terms(observed.value, -1.0, item, n_items, equal_slopes)

    def totals(self, observed: Observed) -> Floats:
        return observed.value[:, None]
