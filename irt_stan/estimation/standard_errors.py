"""Standard errors, intervals and draws for `mml`, from the curvature at the maximum.

Near 0 the likelihood of a spread is far from Normal, so there it is followed instead.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from irt_stan.arrays import Floats, Mask
from irt_stan.estimation.curvature import Curvature, root_unless_flat
from irt_stan.estimation.spreads import Height, Profile, Spread, is_near_zero, profile
from irt_stan.model.blocks import Draws
from irt_stan.model.estimate import Estimate, tails
from irt_stan.model.families import PARAMETERS
from irt_stan.model.parameters import LOG
from irt_stan.spec.fit import FitSettings

_FLAT = 1e-4  # curvature, in coordinates where a well-determined parameter has about 1
_DELTA = 1e-6
_FEW_PARAMETERS, _VALUES_AT_ONCE = 300, 300_000
_LARGEST_SHIFT_ERROR = 0.5
# Their intervals are symmetric on the link's scale.
LINKS = {name: kind.link for name, kind in PARAMETERS.items() if kind.link.name}
LINKS |= dict.fromkeys(("theta_sd", "factor_sd", "group_sd", "sd_ratio"), LOG)
LIMITS = dict.fromkeys(("testlet_sd", "explained_sd", "factor_explained_sd"), (0, np.inf))
LIMITS |= {"correlation": (-1, 1)}
_WIDEST_LOG_INTERVAL = 10.0
_WIDEST_LOG_SD = _WIDEST_LOG_INTERVAL / 4


class Surface(NamedTuple):
    """A likelihood around its maximum. `values_at` takes rows of offsets from that."""

    values_at: Callable[[Floats], Draws]
    height: Height
    spreads: list[Spread]


class Wald(NamedTuple):
    """
    Attributes:
        draws: a row each.
        root: of the covariance of the offsets.
        deviations: rows whose products add up to the parameters' covariance.
        flat_changes: each parameter's change along each direction that has no curvature.
    """

    estimates: dict[str, Estimate]
    draws: Draws
    root: Floats | sparse.csr_array
    deviations: Draws | None
    flat_changes: Draws


def wald(surface: Surface, size: int, curvature: Floats | None, settings: FitSettings) -> Wald:
    """With no curvature, errors are NaN."""
    best = surface.values_at(np.zeros((1, size)))
    if curvature is None:
        unknown = {n: Estimate(v[0], *np.full((3, v.shape[1]), np.nan)) for n, v in best.items()}
        return Wald(
            unknown,
            best,
            sparse.eye_array(size, format="csr"),
            None,
            {name: v[:0] for name, v in best.items()},
        )

    def changes_along(columns: Floats) -> Draws:
        parts = np.array_split(columns.T, 1 + columns.size // _VALUES_AT_ONCE)
        moved = [surface.values_at(np.multiply(_DELTA, own, order="C")) for own in parts]
        return {n: np.vstack([(own[n] - best[n]) / _DELTA for own in moved]) for n in best}

    def root_without(held: list[Spread]) -> tuple[Floats, Mask]:
        others = np.delete(np.arange(size), [spread.coordinate for spread in held])
        own = np.nan_to_num(curvature[np.ix_(others, others)] if held else curvature)
        directions = np.zeros((size, len(others)))
        if size > _FEW_PARAMETERS and (triangle := root_unless_flat(own, _FLAT)) is not None:
            directions[others] = triangle
            return directions, np.zeros(len(others), dtype=bool)
        strength, directions[others] = np.linalg.eigh(own)
        if (flat := strength < _FLAT).any():
            flat &= ~_is_sound_shift(strength, changes_along(directions))
        return directions / np.sqrt(np.where(flat, _FLAT, strength)), flat

    whole, flat = root_without([])
    errors = np.linalg.norm(whole, axis=1)
    near_zero = [each for each in surface.spreads if is_near_zero(each, errors[each.coordinate])]
    root, flat = root_without(near_zero) if near_zero else (whole, flat)
    profiles = [
        profile(each, errors[each.coordinate], surface.height, root[:, ~flat]) for each in near_zero
    ]
    changes, rng = changes_along(root), np.random.default_rng(settings.seed)
    noise = rng.normal(size=(settings.draws, root.shape[1]))
    # Along a nearly flat direction, a whole step would take a slope to exactly 0 or infinity.
    linked = (name for name in LINKS if name in best)
    on_log = np.hstack([np.abs(changes[n] * LINKS[n].derivative(best[n])) for n in linked])
    noise /= np.maximum(on_log.max(axis=1, initial=0) / _WIDEST_LOG_SD, 1)
    with np.errstate(all="ignore"):  # along a flat direction, which the verdict reports
        offsets = noise @ root.T + sum(each.draws(rng, settings.draws) for each in profiles)
        draws = surface.values_at(offsets)
    ends = [surface.values_at(each.ends(settings.interval)) for each in profiles]
    width = np.ptp(ndtri(tails(settings.interval)))
    changes = {
        name: np.vstack([rows, *(np.diff(end[name], axis=0) / width for end in ends)])
        for name, rows in changes.items()
    }
    flat = np.append(flat, [not each.falls_away for each in profiles]).astype(bool)
    estimates = {
        name: _estimate(name, best[name][0], np.linalg.norm(change, axis=0), settings.interval)
        for name, change in changes.items()
    }
    _bound_by_profiles(estimates, profiles, ends, settings.interval)
    return Wald(estimates, draws, whole, changes, {n: own[flat] for n, own in changes.items()})


def wald_by_blocks(surface: Surface, curvature: Curvature, settings: FitSettings) -> Wald:
    """For more parameters than a covariance matrix could hold. Spreads get no profiles."""
    found = curvature.covariance(_FLAT)
    size, rng = len(found.colour), np.random.default_rng(settings.seed)
    best = surface.values_at(np.zeros((1, size)))

    def changes_along(columns: Floats) -> Draws:
        moved = surface.values_at(_DELTA * columns.T)
        return {name: (moved[name] - best[name]) / _DELTA for name in moved}

    # No reported value rests on two blocks, so the columns of one colour can go as one.
    colours = np.eye(found.colour.max() + 1)[found.colour]
    changes = changes_along(np.hstack([found.local @ colours, found.shared]))
    estimates = {
        name: _estimate(name, best[name][0], np.linalg.norm(change, axis=0), settings.interval)
        for name, change in changes.items()
    }
    flat = np.hstack(
        [found.local @ (colours * found.is_flat[:, None]), found.shared * found.is_shared_flat]
    )
    flat_changes = changes_along(flat[:, np.append(flat.any(axis=0)[:-1], True)])
    root = sparse.hstack([found.local, sparse.csr_array(found.shared)], format="csr")
    with np.errstate(all="ignore"):  # along a flat direction, which the verdict reports
        draws = surface.values_at((root @ rng.normal(size=(root.shape[1], settings.draws))).T)
    return Wald(estimates, draws, root, None, flat_changes)


def _bound_by_profiles(
    estimates: dict[str, Estimate], profiles: list[Profile], ends: list[Draws], interval: float
) -> None:
    for each, end in zip(profiles, ends, strict=True):
        for name in each.spread.members.keys() & estimates.keys():
            members, found = each.spread.members[name], estimates[name]
            found.lower[members] = end[name][0, members] * (not each.may_be_zero(interval))
            found.upper[members] = end[name][1, members]


def _is_sound_shift(strength: Floats, changes: Draws) -> Mask:
    """Very precise items, shifted together, have little curvature and yet a small error."""
    moves = {name: np.abs(own).max(axis=1, initial=0) for name, own in changes.items()}
    largest = np.max(list(moves.values()), axis=0)
    is_shift = moves["difficulty"] > np.maximum(largest / 2, _DELTA)
    return is_shift & (strength > (largest / _LARGEST_SHIFT_ERROR) ** 2)


def _estimate(block: str, value: Floats, error: Floats, interval: float) -> Estimate:
    reach = np.outer(ndtri(tails(interval)), error)
    if link := LINKS.get(block):
        reach = np.clip(reach * link.derivative(value), -_WIDEST_LOG_INTERVAL, _WIDEST_LOG_INTERVAL)
        bounds = link.invert(link.apply(value) + reach)
    else:
        bounds = np.clip(value + reach, *LIMITS.get(block, (-np.inf, np.inf)))
    return Estimate(value, error, *bounds)
