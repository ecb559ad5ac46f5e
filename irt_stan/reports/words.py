"""Numbers and lists as the reports write them."""

import math

import pandas as pd


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def number(value: float | None, digits: int = 2) -> str:
    if value is None or pd.isna(value):
        return "\u2013"
    places = digits if isinstance(value, float) else 0
    if math.isfinite(value) and abs(value) < 1e12:
        return f"{value:z,.{places}f}".replace("-", "\u2212")
    return f"{value:.2g}"
