"""Numbers and persons as the reports write them."""

import math

import pandas as pd


def number(value: float | None, digits: int = 2) -> str:
    if value is None or pd.isna(value):
        return "\u2013"
    places = digits if isinstance(value, float) else 0
    if math.isfinite(value) and abs(value) < 1e12:
        return f"{value:z,.{places}f}".replace("-", "\u2212")
    return f"{value:.2g}"


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else number(value, 3)


def person_labels(table: pd.DataFrame, first_other: str) -> pd.Series:
    """From the id columns, which are those before `first_other`."""
    columns = (table.iloc[:, at].tolist() for at in range(list(table.columns).index(first_other)))
    return pd.Series([*map(" / ".join, zip(*columns, strict=True))], index=table.index)
