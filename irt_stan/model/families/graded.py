"""Graded responses: P(x >= k) = logistic(eta - c_k), for thresholds c that rise and sum to 0.

An item's parameters are the *widths* of its inner categories, from one threshold to the next.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from irt_stan.arrays import Floats, Ints
from irt_stan.model.families.binary import softplus
from irt_stan.model.families.likelihood import Observed
from irt_stan.model.families.polytomous import Polytomous
from irt_stan.model.parameters import LOG, Entries, Free, Item, ItemValues, Parameter

_FAR = 1e4  # the threshold beyond either end, as in Stan
_ATTENUATION = 1.25  # how much narrower a category looks when abilities are mixed


def _widths(item: Item) -> Entries:
    return [Free(f"{item.name}: {k}", "category_width") for k in item.scores[1:-1]]


def _rough_width(inner: int, values: Floats, _: Floats, top: int) -> tuple[float, float]:
    count = np.bincount(values.astype(int), minlength=top + 1) + 0.5
    widths = np.diff(logit(count.cumsum()[:-1] / count.sum()))
    return _ATTENUATION * widths[inner], count[inner + 1]


WIDTH = Parameter(
    "width",
    "the widths of categories",
    "item_inner_category",
    _widths,
    LOG,
    columns="inner_category",
    default=1.0,
    typical=1.5,
    rough=_rough_width,
)


@dataclass(frozen=True)
class Graded(Polytomous):
    code = 11
    parameters = (WIDTH,)

    def _thresholds(self, widths: Floats) -> Floats:
        """Along the last axis, between the scores that are possible."""
        return widths[..., : len(self.scores) - 2] @ self._weights

    @cached_property
    def _weights(self) -> Floats:
        """Of each width in each threshold."""
        rising = np.triu(np.ones((len(self.scores) - 2, len(self.scores) - 1)), 1)
        return rising - rising.mean(axis=1, keepdims=True)

    def _passed(self, score: Floats | Ints) -> Ints:
        return np.searchsorted(self.scores[:-1], score)

    def log_density(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        thresholds, passed = self._thresholds(item["width"]), self._passed(observed.value)
        row, last = np.arange(len(thresholds)), len(self.scores) - 1
        below = np.where(passed > 0, thresholds[row, passed - 1], -_FAR)
        above = np.where(passed < last, thresholds[row, np.minimum(passed, last - 1)], _FAR)
        return np.log(-np.expm1(below - above)) - softplus(below - eta) - softplus(eta - above)

    def as_stan_takes(self, observed: Observed) -> Observed:
        passed = 1.0 * self._passed(observed.value)
        return Observed(passed, np.full(len(passed), len(self.scores) - 1.0))

    def step_logits(self, entries: Floats, upper: Ints) -> Floats:
        return self._thresholds(entries)[..., np.arange(len(upper)), self._passed(upper) - 1]
