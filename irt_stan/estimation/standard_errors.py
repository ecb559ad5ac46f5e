"""What every `mml` fit concludes from its maximum and the curvature there."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from irt_stan.arrays import Floats
from irt_stan.errors import some_of
from irt_stan.model.estimate import Estimate, tails
from irt_stan.model.fit import BLOCKS, Draws, member_names
from irt_stan.model.problem import Problem
from irt_stan.spec.fit import FitSettings

_FLAT = 1e-4  # curvature, in coordinates where a well-determined parameter has about 1
_DELTA = 1e-6
_POSITIVE = ("slope", "dispersion", "theta_sd", "factor_sd")  # intervals are symmetric on the log
_LIMITS = {"testlet_sd": (0, np.inf), "explained_sd": (0, np.inf), "correlation": (-1, 1)}
_WIDEST_LOG_INTERVAL = 10.0


class Maximum(NamedTuple):
    """`error` is the numerical error of `log_lik`."""

    log_lik: float
    error: float
    n_parameters: int
    failures: list[str]


class Wald(NamedTuple):
    """
    Attributes:
        draws: from the Normal approximation, a row each.
        root: of its covariance.
        flat_changes: each parameter's change along each direction that has no curvature.
    """

    estimates: dict[str, Estimate]
    draws: Draws
    root: Floats
    flat_changes: Draws


def wald(
    values_at: Callable[[Floats], Draws], size: int, curvature: Floats | None, settings: FitSettings
) -> Wald:
    """`values_at` takes rows of offsets from the maximum. With no curvature, errors are NaN."""
    best = values_at(np.zeros((1, size)))
    if curvature is None:
        unknown = {n: Estimate(v[0], *np.full((3, v.shape[1]), np.nan)) for n, v in best.items()}
        return Wald(unknown, best, np.eye(size), {name: v[:0] for name, v in best.items()})
    strength, directions = np.linalg.eigh(np.nan_to_num(curvature))
    root = directions / np.sqrt(np.maximum(strength, _FLAT))
    changes = {
        name: (moved - best[name]) / _DELTA for name, moved in values_at(_DELTA * root.T).items()
    }
    estimates = {
        name: _estimate(name, best[name][0], np.linalg.norm(change, axis=0), settings.interval)
        for name, change in changes.items()
    }
    noise = np.random.default_rng(settings.seed).normal(size=(settings.draws, size))
    with np.errstate(all="ignore"):  # along a flat direction, which the verdict reports
        draws = values_at(noise @ root.T)
    return Wald(
        estimates, draws, root, {name: own[strength < _FLAT] for name, own in changes.items()}
    )


def _estimate(block: str, value: Floats, error: Floats, interval: float) -> Estimate:
    reach = np.outer(ndtri(tails(interval)), error)
    if block in _POSITIVE:
        bounds = value * np.exp(np.clip(reach / value, -_WIDEST_LOG_INTERVAL, _WIDEST_LOG_INTERVAL))
    else:
        bounds = np.clip(value + reach, *_LIMITS.get(block, (-np.inf, np.inf)))
    return Estimate(value, error, *bounds)


def likelihood_figures(problem: Problem, maximum: Maximum) -> dict[str, float | int | None]:
    return {
        "log_lik": maximum.log_lik,
        "log_lik_error": maximum.error,
        "n_parameters": maximum.n_parameters,
        "bic": float(-2 * maximum.log_lik + maximum.n_parameters * np.log(len(problem.item))),
    }


def flatness_failures(problem: Problem, flat_changes: Draws, least_change: float = 0) -> list[str]:
    moves = {name: np.abs(own).max(axis=0, initial=0) for name, own in flat_changes.items()}
    block = max(moves, key=lambda name: moves[name].max())
    if moves[block].max() <= least_change:
        return []
    names = np.array(member_names(problem, block))[moves[block] > moves[block].max() / 2]
    who = f" ({some_of(names)})" if BLOCKS[block].dimension else ""
    return [
        f"The likelihood has no clear maximum in {BLOCKS[block].title}{who}, so estimates there "
        "mean little. An item may be scored the wrong way round or answered by too few. Leave it "
        "out, or use hmc, whose priors keep estimates finite."
    ]


def shortfall_failures(gain_left: float, allowed: float) -> list[str]:
    text = (
        f"The optimiser stopped about {gain_left:.2g} short of the highest log likelihood. "
        "Use hmc, or a simpler model."
    )
    return [] if gain_left <= allowed else [text]
