"""What a comparison finds."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Figure(NamedTuple):
    """`met` is None for a figure that has no target."""

    text: str
    met: bool | None = None

    def __str__(self) -> str:
        return f"{'' if self.met is None else 'ok' if self.met else 'MISSED':8}{self.text}"


def at_least(what: str, value: float, least: float, style: str = ",.1f") -> Figure:
    return Figure(f"{what}: {value:{style}} (at least {least:,g})", bool(value >= least))


def at_most(what: str, value: float, most: float, style: str = ",.2f") -> Figure:
    return Figure(f"{what}: {value:{style}} (at most {most:,g})", bool(value <= most))


def root_mean_square(values: pd.Series) -> float:
    return float(np.sqrt(np.mean(values.dropna() ** 2)))


def centred(values: pd.Series) -> pd.Series:
    return values - values.mean()
