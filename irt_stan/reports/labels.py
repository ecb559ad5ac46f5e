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


def id_columns(table: pd.DataFrame, first_other: str) -> pd.DataFrame:
    """Those before `first_other`."""
    return table.iloc[:, : list(table.columns).index(first_other)]


def person_labels(table: pd.DataFrame, first_other: str) -> pd.Series:
    columns = (own.tolist() for _, own in id_columns(table, first_other).items())
    return pd.Series([*map(" / ".join, zip(*columns, strict=True))], index=table.index)
