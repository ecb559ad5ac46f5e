"""CmdStan's rows of numbers, under the product's names."""

from pathlib import Path

import numpy as np

from irt_stan.arrays import Floats
from irt_stan.model.fit import Draws

type Point = dict[str, Floats]  # a value of every raw parameter, in the program's order

_OUTPUT_NAMES = {"free_slope": "slope", "free_bend": "bend"}
_OUTPUTS = [
    *("theta", "difficulty", "free_slope", "free_bend", "dispersion", "boundary"),
    *("theta_sd", "testlet_sd", "testlet_effect", "coefficient", "shift", "origin"),
    *("difficulty_mean", "difficulty_sd", "slope_sd", "dispersion_sd"),
    *("factor_theta", "factor_sd", "correlation"),
]
_STATS = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


def take_rows(path: Path) -> Floats:
    """Reads a CmdStan file, and frees the disk of it."""
    with path.open() as file:
        lines = (line for line in file if not line.startswith(("#", "lp__")))
        rows = np.loadtxt(lines, delimiter=",", ndmin=2)
    path.unlink()
    return rows


def _variables(columns: tuple[str, ...]) -> dict[str, slice]:
    spans: dict[str, slice] = {}
    for position, column in enumerate(columns):
        name = column.partition("[")[0]
        spans[name] = slice(spans[name].start if name in spans else position, position + 1)
    return spans


def outputs_of(columns: tuple[str, ...], rows: Floats) -> Draws:
    spans = _variables(columns)
    return {
        _OUTPUT_NAMES.get(name, name): rows[..., spans.get(name, slice(0))].copy()
        for name in _OUTPUTS
    }


def point_of(columns: tuple[str, ...], row: Floats) -> Point:
    point = {
        name: row[span].copy() if "[" in columns[span.start] else row[span.start]
        for name, span in _variables(columns).items()
        if name.endswith("_raw")
    }
    if "theta_raw" in point:  # rounding in the file breaks its sum to zero
        point["theta_raw"] -= point["theta_raw"].mean()
    return point


def stats_of(columns: tuple[str, ...], rows: Floats) -> dict[str, Floats]:
    return {ours: rows[..., columns.index(name)].copy() for name, ours in _STATS.items()}
