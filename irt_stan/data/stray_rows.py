"""Rows that a spreadsheet or a concatenation leaves among the responses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from irt_stan.arrays import Ints, Mask, Rows
from irt_stan.data import values
from irt_stan.data.sheet import Sheet
from irt_stan.data.summaries import could_hold_one, is_named_as_one, summaries
from irt_stan.data.table import Table, find_column
from irt_stan.distinct import first_of_each, numbered
from irt_stan.errors import InputError, setting, some_of
from irt_stan.spec.fit import DataSpec

_MOSTLY = 0.9  # the rest are refused by cell


def require_one_header(sheet: Sheet, ids: Sequence[str]) -> None:
    again = [_is_header(sheet.column(sheet.header.index(name))) for name in ids]
    for row in np.flatnonzero(np.all(again, axis=0)).tolist():
        for name, cell in zip(sheet.header, sheet.texts[sheet.codes[row]], strict=True):
            if name and cell.casefold() != name.casefold():
                raise InputError(
                    f"{sheet.source}, row {sheet.rows[row]} is a second header, with {cell!r} "
                    f"where the first has {name!r}. Put all rows under one header, in one order."
                )


def not_data(
    table: Table,
    down: Sequence[str],
    across: Sequence[str],
    response: str,
    spec: DataSpec,
    places: Sequence[Ints] | None = None,
) -> tuple[Table, dict[str, Mask]]:
    """The table, with marks as scores, and its stray rows by reason.

    `down` and `across` are the two sides' ids. `places` has a wide table's rows and columns.
    """
    frame, notes, sides = table.frame, table.notes, (list(down), list(across))
    ids = [*down, *across] if places is None else down
    is_header = np.all([_is_header(frame[name]) for name in ids], axis=0)
    absent = values.absent(frame[response], spec.missing) | is_header
    has_marks = not spec.key and frame[response].cat.categories.isin(values.MARKS).any()
    if has_marks and frame[response][~absent].isin(values.MARKS).mean() > _MOSTLY:
        scores = frame[response].astype("str").replace(values.MARKS).astype("category")
        frame, notes = frame.assign(**{response: scores}), (*notes, values.OF_MARKS)
    is_long = places is None
    if places is None:
        places = [_numbered(frame[own]).to_numpy() for own in sides]
    value = values.numbers(frame[response])
    value[absent | bool(spec.key)] = np.nan
    has_no_id = np.any([frame[name] == "" for name in (*down, *across)], axis=0)
    # A long table's grand total lacks an id, so it could be no response anyway.
    labels = (pd.Index(frame[name][has_no_id], dtype="str") for name in (*down, *across))
    is_summary = np.zeros(len(frame), dtype=bool)
    is_summary[has_no_id] = np.any([is_named_as_one(own) for own in labels], axis=0)
    for side, names in enumerate(sides):
        if not could_hold_one(frame[names[-1]].cat.categories, value) and len(names) == 1:
            continue
        is_used = np.isfinite(value) & ~is_summary
        used: Rows = slice(None) if is_used.all() else np.flatnonzero(is_used)
        first, line = numbered(places[side][used])
        label = pd.Index(frame[names[-1]].iloc[used].iloc[first_of_each(line)], dtype="str")
        found, doubtful = summaries(line, places[1 - side][used], value[used], label, is_long)
        dropped = spec.drop.get(find_column(spec.drop, names[-1]) or "", ())
        if doubts := [name for name in label[doubtful] if name not in dropped]:
            raise InputError(
                f"{table.source}: {some_of(doubts)} may be a summary of the others. If so, set "
                f"{setting('drop', spec.drop | {names[-1]: [*dropped, *doubts]})}. If not, give "
                "it another name."
            )
        if found:
            is_summary |= np.isin(places[side], first[found])
            listed = some_of(label[found].unique(), 10)
            notes += (f"These only sum up the others, so are left out: {listed}.",)
    stray = {"repeats the header": is_header, "is a total or an average": is_summary}
    return replace(table, frame=frame, notes=notes), stray


def _is_header(column: pd.Series) -> Mask:
    is_name = column.cat.categories.str.lower() == str(column.name).lower()
    return is_name[column.cat.codes] if is_name.any() else np.zeros(len(column), dtype=bool)


def _numbered(ids: pd.DataFrame) -> pd.Series:
    several = ids.groupby(list(ids), observed=True, sort=False)
    return several.ngroup() if ids.shape[1] > 1 else ids.iloc[:, 0].cat.codes
