"""The log likelihood by quasi-Monte Carlo, with nodes adapted to each person.

Nodes come from the person's Normal posterior, and are weighted by the product over domains of curve
over site. Each of those has a known mean of 1, which takes out nearly all of the noise.
"""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import ndtri

from irt_stan.arrays import Floats
from irt_stan.integrate.factors.curves import Curves
from irt_stan.integrate.factors.propagation import Posterior

_SHIFTS = 4  # independent copies of the nodes, whose spread gives the error
_NODES_AT_ONCE = 100_000
_LARGEST_LOG_WEIGHT = 8.0


class Integral(NamedTuple):
    log_lik: float
    standard_error: float


def integrate(
    curves: Curves,
    grids: list[Floats],
    log_likelihoods: list[Floats],
    posterior: Posterior,
    nodes: int,
    seed: int,
) -> Integral:
    """`nodes` is a power of 2. The grids must be fine enough for cubic interpolation."""
    rng = np.random.default_rng(seed)
    n_patterns, n_factors = posterior.mean.shape
    points = scipy.stats.qmc.Sobol(n_factors, rng=rng).random(nodes).T
    root, means = posterior.root(), np.empty((n_patterns, _SHIFTS))
    at_once = max(1, _NODES_AT_ONCE // nodes // _SHIFTS)
    for first in range(0, n_patterns, at_once):
        own = slice(first, min(first + at_once, n_patterns))
        uniform = points[:, None] + rng.random((own.stop - first, n_factors, _SHIFTS, 1))
        uniform -= uniform >= 1
        normal = ndtri(np.maximum(uniform, 1e-12)).reshape(own.stop - first, n_factors, -1)
        theta = posterior.mean[own, :, None] + root[own] @ normal
        product, excess = np.ones(theta[:, 0].shape), np.zeros(theta[:, 0].shape)
        for f, (domain, grid) in enumerate(zip(curves.domains, grids, strict=True)):
            part = slice(*np.searchsorted(domain.patterns, [own.start, own.stop]))
            rows = domain.patterns[part]
            log_site = np.outer(posterior.sites.pull[rows, f], grid)
            log_site -= np.outer(posterior.sites.precision[rows, f], grid**2 / 2)
            log_ratio = log_likelihoods[f][part] - log_site - posterior.log_scale[f][part, None]
            found = _interpolated(log_ratio, grid, theta[rows - first, f])
            weight = np.exp(np.minimum(found, _LARGEST_LOG_WEIGHT))
            product[rows - first] *= weight
            excess[rows - first] += weight - 1
        means[own] = (product - excess).reshape(-1, _SHIFTS, nodes).mean(axis=2)
    mean = np.maximum(means.mean(axis=1), 0.01)
    variance = means.var(axis=1, ddof=1) / _SHIFTS / mean**2
    log_lik = posterior.log_lik + np.log(mean) + variance / 2  # the log of a mean runs low
    return Integral(float(curves.persons @ log_lik), float(np.sqrt(curves.persons**2 @ variance)))


def _interpolated(values: Floats, grid: Floats, at: Floats) -> Floats:
    """Each row of `values` at its row of `at`, by the cubic through the four nearest nodes."""
    position = np.clip((at - grid[0]) / (grid[1] - grid[0]), 1, len(grid) - 2 - 1e-9)
    node = position.astype(np.intp)
    t = position - node
    node += len(grid) * np.arange(len(values))[:, None]
    a, b, c, d = (values.take(node + k) for k in (-1, 0, 1, 2))
    return b + t * (c - b + (t - 1) * ((2 - t) * (a - 2 * b + c) + (1 + t) * (b - 2 * c + d)) / 6)
