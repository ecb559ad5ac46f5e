"""What a cell's text means: a number, a flag, or a match for a filter."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irt_stan.errors import InputError
from irt_stan.spec.section import Value

_ABSENT = {"", "na", "n/a", "#n/a", "nan", "null", "none", "."}
_FLAGS = {"true": 1.0, "t": 1.0, "yes": 1.0, "false": 0.0, "f": 0.0, "no": 0.0}
_COULD_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def _number(text: str) -> float:
    if text.casefold() in _FLAGS:
        return _FLAGS[text.casefold()]
    try:
        return np.nan if "_" in text else float(text.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return np.nan


def _distinct(column: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    codes, distinct = pd.factorize(column)
    return codes, list(distinct)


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


def require_numbers(column: pd.Series, source: str, remedy: str) -> NDArray[np.float64]:
    """The column as finite numbers, or an error that names the first row that is not one."""
    if not (finite := np.isfinite(numbers(column))).all():
        row = column.index[int(np.argmin(finite))]
        raise InputError(
            f"{source}, row {row}, column {column.name!r}: {column[row]!r} is not a finite "
            f"number. {remedy}"
        )
    return unambiguous_numbers(column, source)


def unambiguous_numbers(column: pd.Series, source: str) -> NDArray[np.float64]:
    """As `numbers`, but an error if the commas might not be decimal."""
    with_comma = [text for text in _distinct(column)[1] if "," in text]
    if with_comma and all(_COULD_BE_THOUSANDS.fullmatch(text) for text in with_comma):
        row = column.index[int(np.argmax(column == with_comma[0]))]
        raise InputError(
            f"{source}, row {row}, column {column.name!r}: the comma in {with_comma[0]!r} could "
            "mark decimals or thousands. Save the numbers with a decimal point and no separator."
        )
    return numbers(column)
