"""One round of L-BFGS, in coordinates where the curvature is about 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from irt_stan.arrays import Floats

SMALL_GAIN = 1e-5
_LEVEL = 1e-5  # the largest gradient at a maximum
_ROUNDING = 1e-15  # of a height, relative to it
_PATIENCE = 12  # iterations, in which to make a small gain
_SHORTEST_STEP = 1e-3


class Ascent(NamedTuple):
    end: Floats
    height: float
    is_level: bool


@np.errstate(all="ignore")
def ascend(
    height: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    root: sparse.csr_array | Floats,
    reach: Floats,
    most_iterations: int,
) -> Ascent:
    """`root` takes those coordinates to the height's own, in which `reach` is a safe step."""
    first, worst, losses = height(start), [-np.inf], []
    # L-BFGS begins with a step of length 1, so Newton's step is made the unit, if that is safe.
    newton = np.nan_to_num(first[1] @ root)
    length, excess = np.linalg.norm(newton), np.abs(root @ newton / reach).max()
    unit = float(np.fmax(length / max(excess, 1), np.clip(length, _SHORTEST_STEP, 1)))
    root = unit * root
    # Below this gradient, what a step gains is lost in rounding.
    level = max(_LEVEL, np.sqrt(_ROUNDING * np.nan_to_num(abs(first[0]), posinf=0)))

    def loss(move: Floats) -> tuple[float, Floats]:
        value, gradient = height(start + root @ move) if move.any() else first
        if np.isfinite(value) and np.isfinite(gradient).all():
            worst[0] = max(worst[0], -value)
            return -value, -gradient @ root
        return float(worst[0] + 1 + move @ move), move  # which sends the line search back

    def stop_if_level(intermediate_result: optimize.OptimizeResult) -> None:
        losses.append(intermediate_result.fun)
        if len(losses) > _PATIENCE and losses[-1 - _PATIENCE] - losses[-1] < SMALL_GAIN:
            raise StopIteration

    # A slope that meets its floor is a corner, which takes a long line search to find.
    options = {"maxcor": 30, "maxls": 100, "ftol": 1e-14, "gtol": level * unit}
    found = optimize.minimize(
        loss,
        0 * start,
        jac=True,
        method="L-BFGS-B",
        callback=stop_if_level,
        options=options | {"maxiter": most_iterations},
    )
    is_level = np.abs(found.jac).max() < 30 * _LEVEL * unit
    return Ascent(start + root @ found.x, float(-found.fun), bool(is_level))
