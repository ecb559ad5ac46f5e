"""What a cell's text means: a number, a flag, or a match for a filter."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irt_stan.errors import InputError
from irt_stan.responses.separators import could_be_thousands, in_doubt
from irt_stan.spec.section import Value

_ABSENT = {"", "na", "n/a", "#n/a", "nan", "null", "none", ".", "<na>", "#null!"}
_FLAGS = {"true": 1.0, "t": 1.0, "yes": 1.0, "false": 0.0, "f": 0.0, "no": 0.0}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(\D)\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_ONLY_FOR_THOUSANDS = " '\u2019\xa0\u202f"


def _number(text: str) -> float:
    if text.casefold() in _FLAGS:
        return _FLAGS[text.casefold()]
    if text.endswith("%"):
        return _decimal(text[:-1].rstrip()) / 100
    return _decimal(text)


def _decimal(text: str) -> float:
    text = text.replace("\u2212", "-")
    if grouped := _GROUPED.fullmatch(text):
        mark = grouped[1]
        if mark in _ONLY_FOR_THOUSANDS or (mark in ",." and text.count(",") + text.count(".") > 1):
            text = text.replace(mark, "")
    try:
        return np.nan if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return np.nan


def percentages(column: pd.Series) -> NDArray[np.bool_]:
    codes, distinct = _distinct(column)
    return np.array([text.endswith("%") for text in distinct], dtype=bool)[codes]


def _distinct(column: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    codes, distinct = pd.factorize(column)
    return codes, distinct.tolist()


def numbers(column: pd.Series) -> NDArray[np.float64]:
    """Each cell as a number, with true as 1 and false as 0, and NaN for other text."""
    codes, distinct = _distinct(column)
    return np.array([_number(text) for text in distinct], dtype=float)[codes]


def absent(column: pd.Series, codes_for_missing: Sequence[Value] = ()) -> NDArray[np.bool_]:
    codes, distinct = _distinct(column)
    empty = np.array([text.casefold() in _ABSENT for text in distinct], dtype=bool)[codes]
    return empty | matches(column, codes_for_missing) if codes_for_missing else empty


def matches(column: pd.Series, wanted: Sequence[Value]) -> NDArray[np.bool_]:
    """Text matches as typed. A number or flag matches however it is spelt: 1, 1.0, TRUE."""
    found = column.isin([value for value in wanted if isinstance(value, str)]).to_numpy()
    for value in (value for value in wanted if not isinstance(value, str)):
        # F may be a year level and T a term, so initials are flags only where a flag is asked for.
        initial = column.isin(["t", "f", "T", "F"]).to_numpy() & (not isinstance(value, bool))
        found = found | ((numbers(column) == value) & ~initial)
    return found


def require_numbers(
    column: pd.Series, source: str, remedy: str, headers: pd.Series | None = None
) -> NDArray[np.float64]:
    """The column as finite numbers, or an error that names the first row that is not one.

    `headers` has each cell's column in the file, if they came from several.
    """
    if not (finite := np.isfinite(numbers(column))).all():
        first = int(np.argmin(finite))
        name = column.name if headers is None else headers.iloc[first]
        raise InputError(
            f"{source}, row {column.index[first]}, column {name!r}: {column.iloc[first]!r} is not "
            f"a finite number. {remedy}"
        )
    return unambiguous_numbers(column, source)


def unambiguous_numbers(column: pd.Series, source: str) -> NDArray[np.float64]:
    """As `numbers`, but an error if the commas might not be decimal."""
    with_comma = [text for text in _distinct(column)[1] if "," in text]
    if with_comma and all(map(could_be_thousands, with_comma)):
        raise in_doubt(column, with_comma[0], source)
    return numbers(column)
