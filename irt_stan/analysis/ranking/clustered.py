"""Weighted means whose errors treat the clusters as the sample, by the jackknife."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from irt_stan.arrays import Floats, Ints
from irt_stan.model.estimate import tails


class Means(NamedTuple):
    """`deviations` has a column per cluster, and its squares add up to the mean's variance."""

    mean: Floats
    deviations: Floats
    n_clusters: Ints

    @property
    def error(self) -> Floats:
        return np.where(self.n_clusters > 1, np.linalg.norm(self.deviations, axis=-1), np.nan)

    def critical(self, interval: float) -> Floats:
        return stdtrit(np.maximum(self.n_clusters - 1, 1), tails(interval)[1])


def clustered_means(totals: Floats, weights: Floats) -> Means:
    """Of each row, from its sums in each cluster. NaN for one with no weight."""
    whole, count = weights.sum(axis=-1, keepdims=True), (weights > 0).sum(axis=-1, keepdims=True)
    mean = totals.sum(axis=-1, keepdims=True) / np.where(whole > 0, whole, np.nan)
    left_out = (totals - mean * weights) / np.where(count > 1, whole - weights, np.inf)
    deviations = left_out * np.sqrt(np.maximum(count - 1, 0) / np.maximum(count, 1))
    return Means(mean[..., 0], deviations, count[..., 0])


def ratio_interval(first: Means, second: Means, interval: float) -> Floats:
    """Fieller's, for means that cannot be negative. It leaves out 1 if their gap leaves out 0."""
    square = np.where(first.n_clusters > 1, first.critical(interval) ** 2, np.nan)
    a, b, c = (
        one.mean * other.mean - square * np.vecdot(one.deviations, other.deviations)
        for one, other in ((second, second), (first, second), (first, first))
    )
    # The ratios r that fit have a r^2 - 2 b r + c <= 0.
    with np.errstate(divide="ignore", invalid="ignore"):
        far = b + np.sqrt(np.maximum(b**2 - a * c, 0))
        ends = [np.where(c > 0, c / far, 0), np.where(a > 0, far / a, np.inf)]
        return np.array([first.mean / second.mean, *np.where(np.isnan(square), np.nan, ends)])
