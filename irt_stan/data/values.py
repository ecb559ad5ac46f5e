"""What a cell's text means: a number, a flag, or a match for a filter."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irt_stan.data.separators import could_be_thousands, in_doubt
from irt_stan.distinct import numbered
from irt_stan.errors import InputError
from irt_stan.spec.section import Value

_ABSENT = {"", "na", "n/a", "#n/a", "nan", "null", "none", ".", "<na>", "#null!"}
_FLAGS = dict.fromkeys(("true", "t", "yes", "correct", "right", "pass"), 1.0)
_FLAGS |= dict.fromkeys(("false", "f", "no", "incorrect", "wrong", "fail"), 0.0)
_SHEET_ERROR = r"(?s)#\S+[!?]|=.+|Err:\d+"
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(\D)\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_ONLY_FOR_THOUSANDS = " '\u2019\xa0\u202f"
MARKS = {"C": "1", "I": "0", "P": "0.5", "N": "0"}
OF_MARKS = "C is read as 1, P as 0.5, and I and N as 0, as Inspect means them."


def _number(text: str) -> float:
    if text.replace(".", "", 1).isdecimal():  # as nearly all are, and the rest is slow
        return float(text)
    if text.casefold() in _FLAGS:
        return _FLAGS[text.casefold()]
    if text.endswith("%"):
        return _decimal(text[:-1].rstrip()) / 100
    return _decimal(text)


def _decimal(text: str) -> float:
    if text[:1].isalpha() and text[0] not in "iI":  # as ids are, and an exception each is slow
        return np.nan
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
    return _of_each(column, lambda text: text.endswith("%"), np.bool_)


def failed(column: pd.Series) -> NDArray[np.bool_]:
    """A spreadsheet's errors, and formulas that it never worked out."""
    return column.str.fullmatch(_SHEET_ERROR).to_numpy() & ~absent(column)


def _of_each[Kind: np.generic](
    column: pd.Series, meaning: Callable[[str], object], kind: type[Kind]
) -> NDArray[Kind]:
    """Worked out once for each distinct text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, texts = column.cat.codes.to_numpy(), column.cat.categories
        if len(texts) > len(codes):
            used, codes = numbered(codes)
            texts = texts[used]
    else:
        codes, texts = pd.factorize(column)
    found = np.array([*map(meaning, texts.tolist())], dtype=kind)
    return found.take(codes) if found.any() else np.zeros(len(codes), kind)


def numbers(column: pd.Series) -> NDArray[np.float64]:
    """Each cell as a number, with true as 1 and false as 0, and NaN for other text."""
    return _of_each(column, _number, np.float64)


def absent(column: pd.Series, codes_for_missing: Sequence[Value] = ()) -> NDArray[np.bool_]:
    empty = _of_each(column, lambda text: text.casefold() in _ABSENT, np.bool_)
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
    if len(bad := column[~np.isfinite(numbers(column))]):
        raise InputError(
            f"{source}, row {bad.index[0]}, column {column.name!r}: {bad.iloc[0]!r} is not a "
            f"finite number. {remedy}"
        )
    return unambiguous_numbers(column, source)


def unambiguous_numbers(column: pd.Series, source: str) -> NDArray[np.float64]:
    """As `numbers`, but an error if the commas might not be decimal."""
    require_unambiguous(column, source)
    return numbers(column)


def require_unambiguous(column: pd.Series, source: str) -> None:
    with_comma = column[_of_each(column, lambda text: "," in text, np.bool_)].unique().tolist()
    if with_comma and all(map(could_be_thousands, with_comma)):
        raise in_doubt(column, with_comma[0], source)
