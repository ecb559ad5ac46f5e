"""The profile likelihood of an SD near 0, where its curvature says little of its shape."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator, make_interp_spline
from scipy.special import ndtri

from irt_stan.arrays import Floats
from irt_stan.integrate.grid import SMALLEST_SD, GridTooLargeError
from irt_stan.model.estimate import tails

# The log likelihood at an offset from the maximum, and its gradient.
type Height = Callable[[Floats], tuple[float, Floats]]

_NEAR_ZERO = 6  # standard errors
_FIRST_VARIANCE = 0.02  # at least, as the first step away from the maximum
_FARTHEST = 2.8  # in the root of the deviance, which is a Normal's z
_MOST_KNOTS, _MOST_NEWTON_STEPS = 8, 5
_SMALL_GAIN = 0.05
_POINTS = 400


class Spread(NamedTuple):
    """An SD that one coordinate moves, by `scale` a unit, itself or else on the log.

    `members` are those of the reported blocks that it is.
    """

    coordinate: int
    value: float
    scale: float
    is_on_log: bool
    members: dict[str, list[int]]

    @property
    def least(self) -> float:
        return SMALLEST_SD * self.is_on_log

    def offset(self, sd: Floats) -> Floats:
        return (np.log(sd / self.value) if self.is_on_log else sd - self.value) / self.scale

    def error(self, of_coordinate: float) -> float:
        return of_coordinate * abs(self.scale) * (self.value if self.is_on_log else 1)


class Profile(NamedTuple):
    """At each knot: the variance, the signed root of the deviance, and the best of all else."""

    spread: Spread
    variance: Floats
    z: Floats
    offsets: Floats

    @property
    def falls_away(self) -> bool:
        return bool(self.z[-1] > 2)

    def may_be_zero(self, interval: float) -> bool:
        return bool(self.z[0] > ndtri(tails(interval)[0]))

    def ends(self, interval: float) -> Floats:
        """The offsets at which the likelihood-ratio test just rejects, or the last knots."""
        sd, z = self._curve()
        return self._at(np.interp(ndtri(tails(interval)), z, sd))

    def draws(self, rng: np.random.Generator, count: int) -> Floats:
        """Offsets, with the SD drawn in proportion to its likelihood."""
        sd, z = self._curve()
        below = np.cumsum(np.exp(-(z**2) / 2))
        return self._at(np.interp((rng.permutation(count) + 0.5) / count, below / below[-1], sd))

    def _curve(self) -> tuple[Floats, Floats]:
        least, most = self.variance[[0, -1]]
        sd, bend = np.linspace(least**0.5, most**0.5, _POINTS), most / 4
        return sd, PchipInterpolator(np.log(self.variance + bend), self.z)(np.log(sd**2 + bend))

    def _at(self, sd: Floats) -> Floats:
        offsets = make_interp_spline(self.variance, self.offsets, k=1)(sd**2)
        offsets[:, self.spread.coordinate] = self.spread.offset(sd)
        return offsets


def is_near_zero(spread: Spread, error_of_coordinate: float) -> bool:
    return spread.value < max(_NEAR_ZERO * spread.error(error_of_coordinate), 2 * SMALLEST_SD)


def profile(spread: Spread, error_of_coordinate: float, height: Height, root: Floats) -> Profile:
    """`root` is that of the other coordinates' covariance, with this one held still."""
    best, top = max(spread.value, spread.least) ** 2, height(np.zeros(len(root)))[0]
    knots: dict[float, tuple[float, Floats]] = {best: (0.0, np.zeros(len(root)))}

    def add(variance: float) -> float:
        nearest = min(knots.keys() - {best}, key=lambda v: abs(v - variance), default=None)
        start = 0 * knots[best][1]
        if nearest is not None:
            start = knots[nearest][1] * (variance - best) / (nearest - best)
        start[spread.coordinate] = spread.offset(np.sqrt(variance))
        value, offset = _best_of_others(height, start, root)
        knots[variance] = np.copysign(np.sqrt(2 * max(top - value, 0)), variance - best), offset
        return knots[variance][0]

    step = max(2 * spread.value * min(spread.error(error_of_coordinate), 1), _FIRST_VARIANCE)
    with suppress(GridTooLargeError):
        for _ in range(_MOST_KNOTS):
            z = add(best + step)
            if max(each for each, _ in knots.values()) < _FARTHEST:
                step *= np.clip((z + 1.2) / max(z, 0.1), 1.4, 4)
            elif len(knots) > 3:
                break
            else:  # it has overshot, and left too few knots on the way
                step = (min(knots.keys() - {best}) - best) / 2
        for share in (0.5, 0.15, 0) if best > spread.least**2 + _FIRST_VARIANCE / 10 else ():
            if add(spread.least**2 + share * (best - spread.least**2)) < -_FARTHEST:
                break
    if len(knots) < 2:
        knots[best + step] = knots[best]
    variance = np.array(sorted(knots))
    roots, offsets = zip(*(knots[each] for each in variance), strict=True)
    return Profile(spread, variance, np.maximum.accumulate(roots), np.array(offsets))


def _best_of_others(height: Height, offset: Floats, root: Floats) -> tuple[float, Floats]:
    """By Newton's steps with the curvature at the maximum, each shortened if it fails."""
    (value, gradient), length = height(offset), 1.0
    for _ in range(_MOST_NEWTON_STEPS):
        whitened = gradient @ root
        if (gain := float(whitened @ whitened) / 2) < _SMALL_GAIN:
            return value + gain, offset + root @ whitened
        with np.errstate(all="ignore"):  # on a nearly flat likelihood a step can overflow, and fail
            reached, there = height(tried := offset + length * root @ whitened)
        if reached > value:
            value, gradient, offset = reached, there, tried
        else:
            length /= 3
    return value, offset
