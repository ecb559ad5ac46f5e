"""Partial credit: P(k) is proportional to exp(k * eta - bend_k).

`bend_k` is the slope times the sum of the first k steps, so the first and last are 0.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.model.families.likelihood import (
    Conditions,
    Observed,
    Term,
    eta_table,
    linear_table,
    linear_terms,
)
from irt_stan.model.families.polytomous import Polytomous
from irt_stan.model.parameters import Entries, Free, Item, ItemValues, Parameter


def _bends(item: Item, owner: str = "") -> Entries:
    between, owner = item.scores[1:-1], owner or item.name
    return [Free(f"{owner}: {k}") if k in between else 0.0 for k in range(item.categories)]


def _rough_bend(score: int, values: Floats, _: Floats, top: int) -> tuple[float, float]:
    """A score that is commoner than its item's ends suggest has a negative bend."""
    first, own, last = np.bincount(values.astype(int), minlength=top + 1)[[0, score, top]] + 0.5
    line = np.log(first) + np.log(last / first) * score / top
    return line - np.log(own), 1 / (1 / own + 0.5 / min(first, last))


BEND = Parameter(
    "bend",
    "bends",
    "item_category",
    _bends,
    columns="category",
    prior_on_differences="step_scale",
    rough=_rough_bend,
)


@dataclass(frozen=True)
class Ordinal(Polytomous):
    code = 2
    program: ClassVar[str | None] = "gpcm_testlet"
    parameters = (BEND,)

    def step_logits(self, entries: Floats, upper: Ints) -> Floats:
        step = np.arange(len(upper))
        return entries[..., step, upper] - entries[..., step, upper - 1]

    def _logits(self, eta: Floats, bend: Floats) -> Floats:
        return np.stack([k * eta - bend[..., k] for k in self.scores])

    def log_chances(self, eta: Floats, item: ItemValues) -> Floats:
        logits = self._logits(eta, item["bend"])
        return logits - _log_sum_exp(logits)

    def log_density(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        bends = item["bend"]
        own = bends[np.arange(len(bends)), observed.value.astype(np.intp)]
        return observed.value * eta - own - _log_sum_exp(self._logits(eta, bends))

    def score(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        return self.score_and_curvature(observed, eta, item)[0]

    def score_and_curvature(
        self, observed: Observed, eta: Floats, item: ItemValues
    ) -> tuple[Floats, Floats]:
        mean, variance = self.moments(eta, item)
        return observed.value - mean, variance

    def eta_information(self, eta: Floats, item: ItemValues, given: Conditions | None) -> Floats:
        return self.moments(eta, item)[1]

    def is_pointwise(self, observed: Observed) -> Mask:
        return np.zeros(len(observed.value), dtype=bool)

    def table(self, ability: Floats, items: ItemValues, equal_slopes: bool) -> Floats:
        logits = self._logits(eta_table(ability, items), items["bend"][:, None, :])
        return linear_table(ability, items.slope, _log_sum_exp(logits), equal_slopes)

    def terms(self, observed: Observed, item: Ints, n_items: int, equal_slopes: bool) -> list[Term]:
        return linear_terms(observed.value, -1.0, item, n_items, equal_slopes)

    def totals(self, observed: Observed) -> Floats:
        return np.asarray(observed.value[:, None] == np.arange(self.categories), dtype=float)


@dataclass(frozen=True)
class RatingScale(Ordinal):
    """A rule's items share their bends."""

    program = None
    parameters = (replace(BEND, entries=lambda item: _bends(item, item.rule_name)),)
    shares_categories = True


def _log_sum_exp(logits: Floats) -> Floats:
    # Several times faster than SciPy's.
    peak = logits.max(axis=0)
    return peak + np.log(np.exp(logits - peak).sum(axis=0))
