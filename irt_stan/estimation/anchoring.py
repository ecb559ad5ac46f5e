"""Anchors as Stan takes them: each value is its own guess, in a coordinate that cannot move it."""

from typing import Any

import numpy as np

from irt_stan.arrays import Floats
from irt_stan.model.problem import FIXED, Problem

_VAST = 1e18


def anchor_unit(problem: Problem) -> float:
    """The typical slope, if all are free. Stan works on the scale where that is 1."""
    if not problem.anchored or (problem.items.slope == FIXED).any():
        return 1.0
    return float(np.exp(np.nanmean(np.log(problem.anchored["slope"]))))


def anchor_data(problem: Problem, data: dict[str, Any]) -> dict[str, Any]:
    """What stan/blocks/item_data.stan takes beside, or in place of, the rest of `data`."""
    if not (given := problem.anchored):
        return {"A": 0, "anchor": [], "origin_guess": 0, "origin_scale": 0, "n_idle": 0, "idle": []}
    unit, dispersions = data["given_unit"], problem.items.dispersions
    pooled = dispersions.pool != FIXED
    level = np.full(data["L"], np.nan)
    level[dispersions.level[~pooled]] = np.log(given["dispersion"][~pooled])
    values = {
        "pivot": given["difficulty"] * unit,
        "slope_guess": np.log(given["slope"] / unit),
        "bend_guess": given["bend"],
        "level_guess": level,
        "deviation_guess": np.log(given["dispersion"][pooled]),
        "boundary_guess": given["boundary"].copy(),
    }
    held = {name: np.isfinite(own) for name, own in values.items()}
    is_gap = problem.items.boundaries.is_gap & ~held["boundary_guess"]

    def where(name: str, value: float | Floats, key: str) -> dict[str, Floats]:
        return {key: np.where(held[name], value, data[key])}

    changed: dict[str, Any] = {"boundary_is_gap": is_gap.astype(int)}
    for name, (key, stiff) in {
        "pivot": ("pivot_eta_information", _VAST),
        "slope_guess": ("slope_information", _VAST),
        "bend_guess": ("bend_scale", 0),
        "level_guess": ("level_scale", 0),
        "deviation_guess": ("deviation_information", _VAST),
        "boundary_guess": ("boundary_scale", 0),
    }.items():
        changed |= where(name, values[name], name) | where(name, stiff, key)
    changed |= where("pivot", 0, "pivot_eta_guess")
    changed |= where("deviation_guess", dispersions.level[pooled] + 2, "deviation_base")

    anchor = np.flatnonzero(held["pivot"])
    slope = np.append(np.exp(changed["slope_guess"]), 1)[problem.items.slope]
    seen = data["pivot"] - data["pivot_eta_guess"] / slope
    information = data["pivot_eta_information"][anchor]
    idle = np.flatnonzero(np.concatenate(list(held.values())))
    return changed | {
        "A": len(anchor),
        "anchor": anchor + 1,
        "origin_guess": np.average((values["pivot"] - seen)[anchor], weights=information),
        "origin_scale": np.sqrt(1 / information.sum() + 1 / len(problem.persons)),
        "n_idle": len(idle),
        "idle": idle + 1,
    }
