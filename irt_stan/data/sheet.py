"""A file's cells as numbers that stand for texts, so that work is per cell and not per column."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain, count

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irt_stan import limits
from irt_stan.arrays import Mask
from irt_stan.text import as_it_looks

ROWS_SEARCHED_FOR_HEADER = 30


@dataclass(frozen=True)
class Sheet:
    """`codes` places each cell in `texts`, whose first is "". `rows` are their numbers in the file.

    `typed` has the cells that are text in a workbook, where a point need not be a decimal one.
    """

    source: str
    header: list[str]
    codes: NDArray[np.int32]
    texts: pd.Index
    rows: pd.Index
    notes: tuple[str, ...] = ()
    delimiter: str = ""
    typed: frozenset[str] = frozenset()

    def column(self, position: int) -> pd.Series:
        codes, used = pd.factorize(self.codes[:, position])
        cells = pd.Categorical.from_codes(codes, self.texts[used])
        return pd.Series(cells, self.rows, name=self.header[position])

    def columns_with(self, texts: Mask) -> Mask:
        return np.any([texts[part].any(axis=0) for part in np.array_split(self.codes, 16)], axis=0)


def coded(source: str, rows: Iterable[Sequence[str]]) -> tuple[NDArray[np.int32], pd.Index]:
    """Rows of any length as a matrix of codes, and the stripped texts that those stand for."""
    known: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
    cells, lengths = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)]
    for batch in batched(rows, 200):
        cells.append(np.fromiter(map(known.__getitem__, chain.from_iterable(batch)), np.int32))
        lengths.append(np.fromiter(map(len, batch), np.int32))
    merged, texts = pd.factorize(np.array(list(map(_stripped, known)), dtype=object))
    length, place = np.concatenate(lengths), merged.astype(np.int32)
    limits.require_table(source, len(length) - 1, width := int(length.max(initial=0)))
    codes = np.zeros((len(length), width), np.int32)
    cells = [place.take(own) for own in cells]
    codes[np.arange(width) < length[:, None]] = np.concatenate(cells)
    return codes, pd.Index(texts, dtype="str")


def header_merit(row: Iterable[str], expected: Sequence[str]) -> tuple[int, int]:
    names = [name.strip().casefold() for name in row]
    over_row_names = len(names) > 1 and not names[0] and bool(names[1])
    found = set(names) & {name.casefold() for name in expected} - {""}
    return len(found), sum(map(bool, names)) + over_row_names


def headed(source: str, codes: NDArray[np.int32], texts: pd.Index, known: Sequence[str]) -> Sheet:
    """The header is the row that has most of the `known` names."""
    first = [texts[row].tolist() for row in codes[:ROWS_SEARCHED_FOR_HEADER]]
    place = max(range(len(first)), key=lambda row: header_merit(first[row], known))
    rows = pd.RangeIndex(place + 2, len(codes) + 1)
    sheet = Sheet(source, first[place], codes[place + 1 :], texts, rows)
    note = f"The header is row {place + 1}. What is above it is left out."
    return replace(sheet, notes=(note,)) if codes[:place].any() else sheet


def as_text(value: object) -> str:
    """As a CSV file of the same table would have it."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def _stripped(text: str) -> str:
    return text.strip() if text.isascii() else as_it_looks(text).strip("\ufeff\u200b").strip()
