"""Persons given the other parameters: their summaries, and one draw per draw of those.

Summaries are computed from the grid posteriors and not from the draws, so persons with the same
responses get the same result. Nobody's result depends on who else is in the batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from irt_stan.arrays import Floats, Ints
from irt_stan.integrate.quadrature import Quadrature
from irt_stan.integrate.streams import Keys, person_keys, quick_normals, uniforms
from irt_stan.model.estimate import Estimate, tails
from irt_stan.model.problem import Parameters
from irt_stan.progress import Meter
from irt_stan.threads import in_threads

_DRAWS_PER_TASK = 25
_FEWEST_VALUES_FOR_THREADS = 100_000  # on smaller arrays they only queue for the interpreter
_LEAST_THINNING = 3
_CELLS_PER_THINNING = 200
_AT_ONCE = 150_000  # draws of persons, which stay in the cache
_MOST_NODES_FOR_PRODUCT = 64  # up to which a matrix product is quicker than `cumsum`
_JITTER = 0.5  # in grid steps: just enough to leave no trace of the nodes
_REFINEMENT = 16
_STEEPEST_FALL = 12.0  # of the log density, from one node to the next
_NO_MASS, _MARGIN = 1e-14, 4  # in nodes, over which the spline forgets its end
_PATTERNS_PER_CHUNK = 1000


@dataclass(frozen=True)
class Persons:
    """
    Attributes:
        draws: theta, of shape (draw, person).
        shift: each draw's mean theta, which has been taken off; zeros if not centred.
        effect_mean, effect_sd: of the testlet effects, in the order of `Problem.effects`.
        at_edges: the share of each person's posterior on the grid's outermost nodes.
    """

    theta: Estimate
    draws: NDArray[np.float32]
    shift: Floats
    effect_mean: Floats
    effect_sd: Floats
    at_edges: Floats


class _Sums(NamedTuple):
    """Over draws, by pattern."""

    mass: Floats
    mean: Floats
    square: Floats
    effect_moments: Floats


def condition(
    quadrature: Quadrature,
    parameters: Sequence[Parameters],
    persons: Sequence[str],
    *,
    seed: int,
    interval: float,
    centre: bool,
    draws_each: int = 1,
    effects: bool = True,
) -> Persons:
    pattern, theta = quadrature.cells.pattern, quadrature.theta
    share = quadrature.cells.weight / len(pattern)
    keys = person_keys(persons, seed)
    draws = np.empty((len(parameters) * draws_each, len(persons)), dtype=np.float32)
    # Effects are costly, so with many cells they are summarised from only some of the draws.
    thinning = _LEAST_THINNING + quadrature.cells.patterns.nnz // _CELLS_PER_THINNING

    def work(first: int) -> _Sums:
        cases = parameters[first : first + _DRAWS_PER_TASK]
        total_mass = np.zeros((len(share), len(theta)))
        total_mean, total_square = np.zeros((2, len(share)))
        moments = []
        for n, mass in enumerate(quadrature.masses(cases), first):
            mean, square = np.array([theta, theta**2]) @ mass.T
            variance = np.maximum(square - mean**2, 0)
            own = draws[n * draws_each : (n + 1) * draws_each]
            numbers = n * draws_each + np.arange(draws_each)
            _draw(own, numbers, keys, quadrature, mass, mean, variance)
            if centre:
                mean = mean - share @ mean
                variance = variance + (share @ variance - 2 * variance) / len(persons)
            if effects and (n - first) % thinning == 0:
                moments.append(quadrature.effect_moments(parameters[n], mass))
            total_mass += mass
            total_mean += mean
            total_square += variance + mean**2
        of_effects = len(cases) * np.mean(moments or np.empty((1, 2, 0)), axis=0)
        return _Sums(total_mass, total_mean, total_square, of_effects)

    meter = Meter("drawing persons", len(parameters))
    tasks = range(0, len(parameters), _DRAWS_PER_TASK)
    sums: list[Floats] = [np.zeros(())] * len(_Sums._fields)
    large = (
        max(quadrature.cells.patterns.nnz, len(share)) * len(theta) >= _FEWEST_VALUES_FOR_THREADS
    )
    for first, part in zip(tasks, (in_threads if large else map)(work, tasks), strict=True):
        sums = [total + more / len(parameters) for total, more in zip(sums, part, strict=True)]
        meter.update(first + _DRAWS_PER_TASK)

    average = _Sums(*sums)
    sd = np.sqrt(np.maximum(average.square - average.mean**2, 0))
    lower, upper = average.mean + sd * _standard_quantiles(theta, average.mass, tails(interval))
    each = (share / np.bincount(pattern))[pattern].astype(np.float32)
    shift = (draws @ each).astype(float) if centre else np.zeros(len(draws))
    draws -= shift[:, None].astype(np.float32)
    effect, effect_square = average.effect_moments
    return Persons(
        theta=Estimate(*(values[pattern] for values in (average.mean, sd, lower, upper))),
        draws=draws,
        shift=shift,
        effect_mean=effect,
        effect_sd=np.sqrt(np.maximum(effect_square - effect**2, 0)),
        at_edges=average.mass[:, [0, -1]].sum(axis=1)[pattern],
    )


def _draw(
    out: NDArray[np.float32],
    numbers: Ints,
    keys: Keys,
    quadrature: Quadrature,
    mass: Floats,
    mean: Floats,
    variance: Floats,
) -> None:
    """Fills `out` with the draws of these `numbers`.

    Each picks a node, jitters it, and shrinks towards the mean by just what the jitter added.
    """
    theta, jitter = quadrature.theta, _JITTER * quadrature.grid.step
    shrink, width = np.sqrt(variance / (variance + jitter**2)), 1 + _AT_ONCE // len(numbers)

    def fill(first: int) -> None:
        part = slice(first, first + width)
        uniform, own = uniforms(keys[part], numbers), quadrature.cells.pattern[part]
        value = theta.take(_nodes(mass.take(own, axis=0), uniform[0]))
        value += jitter * quick_normals(uniform[1])
        out[:, part] = (mean[own, None] + shrink[own, None] * (value - mean[own, None])).T

    list(in_threads(fill, range(0, len(keys), width)))


def _nodes(mass: Floats, uniform: Floats) -> Ints:
    """Where each row's running total passes its uniforms. They lie within a few nodes."""
    count, rows = mass.shape[1], np.arange(len(mass))
    # The last total is left out, so that rounding cannot lead past the last node.
    is_short = count <= _MOST_NODES_FOR_PRODUCT
    running = np.tri(count - 1, count) @ mass.T if is_short else mass[:, :-1].cumsum(axis=1).T

    def passed(level: Floats) -> Ints:
        return (running < level).sum(axis=0, dtype=np.int16)

    if uniform.shape[1] == 1:
        return passed(uniform[:, 0])[:, None]
    low, high = passed(uniform.min(axis=1)), passed(uniform.max(axis=1))
    found = np.repeat(low[:, None], uniform.shape[1], axis=1)
    for step in range((high - low).max()):
        found += uniform > running[np.minimum(low + step, count - 2), rows, None]
    return np.minimum(found, high[:, None])


def _standard_quantiles(theta: Floats, mass: Floats, probabilities: Sequence[float]) -> Floats:
    """Of each row's distribution, in SDs from its mean. Like rows go together, on few nodes."""

    def of(rows: Ints) -> Floats:
        held = np.flatnonzero(~((own := mass[rows]) < _NO_MASS).all(axis=0))
        nodes = slice(max(held[0] - _MARGIN, 0), held[-1] + 1 + _MARGIN)
        return _interpolated_quantiles(theta[nodes], own[:, nodes], probabilities)

    order = np.argsort(mass @ theta, stable=True)
    parts = np.array_split(order, 1 + len(mass) // _PATTERNS_PER_CHUNK)
    return np.hstack([*in_threads(of, parts)])[:, np.argsort(order)]


def _interpolated_quantiles(theta: Floats, mass: Floats, probabilities: Sequence[float]) -> Floats:
    """With the log density as a spline."""
    fine = np.linspace(theta[0], theta[-1], _REFINEMENT * (len(theta) - 1) + 1)
    width, result = fine[1] - fine[0], np.empty((len(probabilities), len(mass)))
    log_mass = np.log(np.maximum(mass, 1e-300))
    # Far down a steep flank, averaging over a small effect can leave a node or two with no mass,
    # and a spline would ring around the hole. One node is filled from its neighbours, and a wider
    # hole by limiting how fast the density may fall.
    between = (log_mass[:, 2:] + log_mass[:, :-2]) / 2
    log_mass[:, 1:-1] = np.maximum(log_mass[:, 1:-1], between - 1)
    for side in (log_mass, log_mass[:, ::-1]):
        for node in range(1, len(theta)):
            side[:, node] = np.maximum(side[:, node], side[:, node - 1] - _STEEPEST_FALL)
    density = np.exp(CubicSpline(theta, log_mass, axis=1)(fine))
    density /= density.sum(axis=1, keepdims=True)
    mean = density @ fine
    sd = np.sqrt(density @ fine**2 - mean**2)
    below = np.cumsum(density, axis=1)
    for n, probability in enumerate(probabilities):
        at = np.arange(len(below)), (below < probability).sum(axis=1)
        quantile = fine[at[1]] + width * (0.5 - (below[at] - probability) / density[at])
        result[n] = (quantile - mean) / sd
    return result
