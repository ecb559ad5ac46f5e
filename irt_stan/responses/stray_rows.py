"""Rows that a spreadsheet or a concatenation leaves among the responses."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from irt_stan.arrays import Mask
from irt_stan.errors import InputError
from irt_stan.responses import values
from irt_stan.responses.table import Table

_TOTAL = r"(?i)(?:grand |sub-?)?totals?:?"
_SUMMARY = re.compile(
    r"(?i)(\w+ )?(totals?|sum|mean|average|avg|median|sd|std|stdev|deviation)( \w+)?[:.]?"
)
_SUMMARY_OR_NAME = re.compile(r"(?i)(min|max|minimum|maximum|n|count|range|var|variance)[:.]?")


def not_data(table: Table, ids: Sequence[str], totals: Sequence[int] | None) -> dict[str, Mask]:
    """By reason. `totals` are a wide table's; a long table's lack one of their ids."""
    frame = table.frame
    if totals is None:
        named = np.any([_matches(frame[name], _SUMMARY.pattern) for name in ids], axis=0)
        is_total = named & (frame[list(ids)] == "").any(axis=1).to_numpy()
    else:
        is_total = frame.index.isin(totals)
    return {"repeats the header": _is_header(frame, ids), "is a total or an average": is_total}


def total_rows(frame: pd.DataFrame, ids: Sequence[str], columns: Sequence[str]) -> list[int]:
    """Of a wide table: rows named as totals, and the summaries that close it."""
    found = set(frame.index[np.any([_matches(frame[name], _TOTAL) for name in ids], axis=0)])
    closing: list[int] = []
    for row in frame.index[::-1]:
        names, cells = (frame.loc[row, list(own)].astype("str") for own in (ids, columns))
        if any(map(_SUMMARY.fullmatch, names)):
            found |= {row, *closing}
        elif any(map(_SUMMARY_OR_NAME.fullmatch, names)):
            closing.append(row)  # with no summary above it, Max is a pupil
        elif not values.absent(cells).all():
            break
    return sorted(found)


def require_one_header(table: Table, ids: Sequence[str]) -> None:
    for row, cells in table.frame[_is_header(table.frame, ids)].iterrows():
        for name, cell in cells.items():
            if cell.casefold() != str(name).casefold():
                raise InputError(
                    f"{table.source}, row {row} is a second header, with {cell!r} where the first "
                    f"has {name!r}. Put all rows under one header, with the columns in one order."
                )


def _is_header(frame: pd.DataFrame, ids: Sequence[str]) -> Mask:
    return np.all([_matches(frame[name], f"(?i){re.escape(name)}") for name in ids], axis=0)


def _matches(column: pd.Series, pattern: str) -> Mask:
    words = column.cat.categories
    return column.isin(words[words.str.fullmatch(pattern)]).to_numpy()
