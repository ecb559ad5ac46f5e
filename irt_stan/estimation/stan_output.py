"""CmdStan's rows of numbers, as named variables."""

from pathlib import Path

import numpy as np

from irt_stan.arrays import Floats
from irt_stan.estimation.coordinates import Point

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
        lines = (line for line in file if not line.startswith(("#", "lp__", "log_p__")))
        rows = np.loadtxt(lines, delimiter=",", ndmin=2)
    path.unlink()
    return rows


def _variables(columns: tuple[str, ...]) -> dict[str, slice]:
    spans: dict[str, slice] = {}
    for position, column in enumerate(columns):
        name = column.partition("[")[0]
        spans[name] = slice(spans[name].start if name in spans else position, position + 1)
    return spans


class Variables(dict[str, Floats]):
    """By name, flat along the last axis. CmdStan leaves out one with no elements."""

    def __missing__(self, name: str) -> Floats:
        return next(iter(self.values()))[..., :0]


def outputs_of(columns: tuple[str, ...], rows: Floats) -> Variables:
    spans = _variables(columns).items()
    return Variables(
        {
            n: rows[..., span].copy()
            for n, span in spans
            if not n.endswith(("_raw", "__", "whitened"))
        }
    )


def point_of(columns: tuple[str, ...], row: Floats) -> Point:
    """The parameters: those called `_raw`, or in a named program all the variables."""
    spans = {name: span for name, span in _variables(columns).items() if not name.endswith("__")}
    return {
        name: row[spans[name]].copy()
        if "[" in columns[spans[name].start]
        else row[spans[name].start]
        for name in [name for name in spans if name.endswith("_raw")] or spans
    }


def stats_of(columns: tuple[str, ...], rows: Floats) -> dict[str, Floats]:
    return {ours: rows[..., columns.index(name)].copy() for name, ours in _STATS.items()}
