"""Facts about persons or items, from their own table or from columns of the responses."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irt_stan.data.table import Table, find_column
from irt_stan.distinct import first_of_each, numbered
from irt_stan.errors import InputError, some_of


class LookedUp(NamedTuple):
    """`n_lacking` ids have no row, and `n_unused` of the `n_rows` belong to no id."""

    table: pd.DataFrame
    row_of_id: pd.Series
    n_rows: int
    n_lacking: int
    n_unused: int


def look_up(ids: pd.DataFrame, table: Table, any_case: bool = False) -> LookedUp:
    """The other columns of the table for each id. `any_case` is for ids that were headers.

    The table may be keyed by only some of the id columns: by pupil, for ids of pupil and term.
    """
    path = table.source
    keys = {found: name for name in ids.columns if (found := table.find(name))}
    names = table.row_names  # R and pandas write ids there, but also mere row numbers
    if not keys and names is not None and not names.str.isdigit().all():
        table = Table(path, table.frame.assign(**{ids.columns[0]: names}))
        keys = {ids.columns[0]: ids.columns[0]}
    if not keys:
        raise InputError(
            f"{path} needs an id column of the responses ({some_of(ids.columns)}), "
            f"and has {some_of(table.frame.columns)}. Rename its id column."
        )
    on = list(keys.values())
    given = table.frame.astype("str").rename(columns=keys).drop_duplicates()
    if any_case and not ids[on[0]].str.casefold().duplicated().any():
        as_header = {name.casefold(): name for name in ids[on[0]]}
        given[on[0]] = given[on[0]].str.casefold().map(as_header).fillna(given[on[0]])
    given = given[(given[on] != "").any(axis=1)]
    if (repeated := given.duplicated(on, keep=False)).any():
        first = given[repeated].iloc[0][on]
        rows = given.index[(given[on] == first).all(axis=1)]
        raise InputError(
            f"{path}, rows {rows[0]} and {rows[1]}: {some_of(first)} is there twice with "
            "different values. Keep one row for each."
        )
    joined = ids.merge(given.assign(**{" row": given.index}), on=on, how="left").set_axis(ids.index)
    unmatched = int((row := joined.pop(" row")).isna().sum())
    if unmatched == len(ids):
        raise InputError(
            f"{path} has none of the responses' ids: it has {some_of(given[on[0]], 3)}, and they "
            f"have {some_of(ids[on[0]], 3)}. Write ids the same way in both, leading zeros too."
        )
    unused = len(given) - len(given.merge(ids[on].drop_duplicates()))
    return LookedUp(
        joined.drop(columns=list(ids.columns)).fillna(""), row, len(given), unmatched, unused
    )


class Conflict(NamedTuple):
    """A column that is not constant within `persons`. `first` has everybody's first value."""

    persons: pd.Index
    example: str
    first: pd.Series


class SideTable(NamedTuple):
    """Where the persons' `columns` were looked up, with each person's row there or NaN."""

    source: str
    columns: list[str]
    row: pd.Series


@dataclass(frozen=True)
class Folded:
    """The columns that are constant within each id, and for the others an example of why not."""

    constant: pd.DataFrame
    conflicts: dict[str, str]


def fold(table: Table, codes: NDArray[np.intp], labels: pd.Index, skip: Collection[str]) -> Folded:
    """Reduce the columns of `table`, whose rows belong to the ids `codes`, to a row per id."""
    constant, conflicts = {}, {}
    if (names := table.frame.columns.difference(list(skip), sort=False)).empty:
        return Folded(pd.DataFrame(index=labels), {})
    present, position = numbered(codes)
    first_row = first_of_each(position)
    for name in names:
        column = table.frame[name]
        values = column.cat.codes.to_numpy()
        differs = values != values[first_row][position]
        if differs.any():
            second = int(np.argmax(differs))
            first = first_row[position[second]]
            conflicts[name] = (
                f"{labels[codes[second]]!r} has {column.iloc[first]!r} in row "
                f"{column.index[first]} and {column.iloc[second]!r} in row {column.index[second]}"
            )
        else:
            constant[name] = column.iloc[first_row].astype("str").to_numpy()
    frame = pd.DataFrame(constant, index=labels[present]).reindex(labels, fill_value="")
    return Folded(frame, conflicts)


def combine(ids: pd.DataFrame, folded: Folded, looked_up: pd.DataFrame) -> pd.DataFrame:
    """Ids and all attributes. A side table only fills the blanks of a column of the responses."""
    own = pd.concat([ids, folded.constant], axis=1)
    others = [name for name in looked_up.columns if find_column(own, name) is None]
    for name, side in _namesakes(folded, looked_up):
        own[name] = own[name].where(own[name] != "", side)
    return pd.concat([own, looked_up[others]], axis=1)


def overruled(folded: Folded, looked_up: pd.DataFrame, noun: str) -> Iterator[str]:
    for name, side in _namesakes(folded, looked_up):
        own = folded.constant[name]
        if (differs := (own != side) & (own != "") & (side != "")).any():
            yield (
                f"The responses and the table of {noun} differ in {name!r} for "
                f"{some_of(own.index[differs], 3)}. The responses' values are used."
            )


def _namesakes(folded: Folded, looked_up: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    for name in looked_up.columns:
        if found := find_column(folded.constant, name):
            yield found, looked_up[name]
