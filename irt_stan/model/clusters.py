"""How much weights and clusters add to a variance, from each person's influence on the estimate."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from irt_stan.arrays import Floats, Mask
from irt_stan.model.estimate import tails
from irt_stan.model.problem import Sample

_WHOLLY = 0.999  # a cluster's leverage, at which it leaves no residual
_MOST_UNTOLD = 0.05  # the share of a variance that may come from such clusters
_LEAST_KEPT = 0.05


class Leverage(NamedTuple):
    """What estimating the means takes from the clusters' residuals, for each quantity.

    Attributes:
        correction: by cluster, what its squared residual is multiplied by.
        freedom: Satterthwaite's degrees of freedom.
        is_told: false if the quantity cannot be told from some cluster's own effect.
    """

    correction: Floats
    freedom: Floats
    is_told: Mask

    def stretch(self, interval: float) -> Floats:
        """Of an interval by t, over the Normal one."""
        return stdtrit(self.freedom, tails(interval)[1]) / ndtri(tails(interval)[1])


def by_cluster(sample: Sample) -> sparse.csr_array:
    """Sums the persons' rows, weighted, within each cluster."""
    cluster = np.unique(sample.cluster, return_inverse=True)[1]
    return sparse.csr_array((sample.weight, (cluster, np.arange(len(cluster)))))


def leverage(sample: Sample, design: Floats, information: Floats, contrasts: Floats) -> Leverage:
    """As if abilities were regressed on the `design`. `contrasts` has a row for each quantity."""
    total, weighted = by_cluster(sample), design * information[:, None]
    root = np.linalg.cholesky(np.linalg.inv((sample.weight * weighted.T) @ design))
    design, weighted, size = design @ root, weighted @ root, total @ information
    is_absorbed = ((total @ weighted) ** 2).sum(axis=1) > _WHOLLY * size
    corrections, freedom, is_told = [], [], []
    for contrast in contrasts @ root:
        along = design @ contrast
        share, taken = total @ (information * along**2), total @ (weighted * along[:, None])
        lost = (taken**2).sum(axis=1)
        correction = share / np.maximum(share - lost, _LEAST_KEPT * share + 1e-300)
        square = correction**2 @ (share * (share - 2 * lost))
        square += np.sum(((correction * taken.T) @ taken) ** 2)
        between = (total @ (information * along)) ** 2 / np.maximum(size, 1e-300)
        corrections.append(correction)
        freedom.append((correction @ (share - lost)) ** 2 / max(square, 1e-300))
        is_told.append(between @ is_absorbed <= _MOST_UNTOLD * share.sum())
    return Leverage(np.transpose(corrections), np.maximum(freedom, 1), np.array(is_told))


def weight_effect(sample: Sample, first: Floats, second: Floats) -> Floats:
    """The sandwich's variance over the model's, for each column of influences.

    Two estimates of them are multiplied, so that any noise of their own cancels.
    """
    weight, squares = sample.weight, first * second
    usual = weight @ squares
    ratio = weight**2 @ squares / np.where(usual > 0, usual, np.nan)
    ratio = np.nan_to_num(ratio, nan=float(np.mean(weight**2)))
    return np.clip(ratio, weight[weight > 0].min(), weight.max())


def cluster_effect(sample: Sample, first: Floats, second: Floats, correction: Floats) -> Floats:
    """Likewise, with the clusters as the sample. It is never under the weights' own effect."""
    total, usual = by_cluster(sample), sample.weight @ (first * second)
    clustered = (correction * (total @ first) * (total @ second)).sum(axis=0)
    ratio = clustered / np.where(usual > 0, usual, np.inf)
    return np.maximum(ratio, weight_effect(sample, first, second))
