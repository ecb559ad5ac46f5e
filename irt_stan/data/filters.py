"""The rows that `keep`, `drop`, `duplicates` and the minimums leave out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from irt_stan.arrays import Ints, Mask, is_rising
from irt_stan.data import advice, values
from irt_stan.data.ledger import Ledger
from irt_stan.data.sides import Side, column_of_any_table
from irt_stan.data.table import Table
from irt_stan.errors import InputError, PersonsError, some_of, suggestion
from irt_stan.spec.fit import DataSpec
from irt_stan.spec.section import Value
from irt_stan.words import counted


def apply_filters(
    table: Table, spec: DataSpec, persons: Side, items: Side, ledger: Ledger, read: Mask
) -> Mask:
    """Drop the filtered rows. Returns the persons whom no filter on persons leaves out."""
    listed = np.ones(len(persons.ids), dtype=bool)
    for setting, name, wanted in _filters(spec):
        column = _filter_column(table, name, setting, persons, items)
        if name in persons.ids.columns or name in items.ids.columns:
            _refuse_merged_ids(column, wanted, f"`{setting}` on {name!r}")
        found = values.matches(column, wanted)
        for value in (value for value in wanted if not values.matches(column, [value]).any()):
            ledger.notes.append(
                f"`{setting}` on {name!r}: no row has {_as_typed(value)!r}. The column has "
                f"{some_of(column.unique())}."
            )
        if any(isinstance(value, bool) for value in wanted):
            _require_flags(column, read, setting, ledger)
        if setting == "keep" and not found.any():
            raise InputError(
                f"`keep` on {name!r} matches no row. Choose from {some_of(column.unique())}."
            )
        unwanted = ~found if setting == "keep" else found
        verb = "is not" if setting == "keep" else "is"
        ledger.drop(unwanted, f"{name} {verb} {' or '.join(map(_as_typed, wanted))}")
        touched = np.bincount(persons.codes[unwanted], minlength=len(listed)) > 0
        if np.array_equal(touched[persons.codes], unwanted):
            listed &= ~touched
    return listed


def _filters(spec: DataSpec) -> Iterator[tuple[str, str, tuple[Value, ...]]]:
    for setting, filters in (("keep", spec.keep), ("drop", spec.drop)):
        for name, wanted in filters.items():
            yield setting, name, wanted


def _as_typed(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _filter_column(table: Table, name: str, setting: str, persons: Side, items: Side) -> pd.Series:
    if (column := column_of_any_table(table, name, persons, items)) is not None:
        return column
    known = [*table.frame.columns, *persons.looked_up.columns, *items.looked_up.columns]
    raise InputError(f"`{setting}` names the column {name!r}, which no table has. "
                     f"{suggestion(name, known)}")  # fmt: skip


def _refuse_merged_ids(column: pd.Series, wanted: tuple[Value, ...], what: str) -> None:
    for value in wanted:
        if len(ids := column[values.matches(column, [value])].unique()) > 1:
            raise InputError(
                f"{what}: {value} could mean any of the ids {some_of(ids)}. In run.toml, put the "
                "one you mean in quotes."
            )


def _require_flags(column: pd.Series, read: Mask, key: str, ledger: Ledger) -> None:
    if (bad := read & ~np.isin(values.numbers(column), (0, 1)) & ~values.absent(column)).any():
        fault = (
            f"is not true or false, as `{key}` asks. Correct it, or give `{key}` values that the "
            f"column has: {some_of(column.unique())}."
        )
        raise ledger.refusal(column, bad, fault)


def drop_duplicates(
    table: Table, spec: DataSpec, items: Side, rater: Ints | None, ledger: Ledger, sides: list[str]
) -> None:
    if spec.duplicates == "all":
        return
    persons, frame = ledger.persons, table.frame
    work = persons.codes * len(items.ids) + items.codes
    work = work if rater is None else work * (rater.max() + 1) + rater
    if is_rising(work) or is_rising(np.sort(work[ledger.kept])):
        return
    pair = pd.Series(work)[ledger.kept]
    repeats = pair.index[pair.duplicated(keep="last" if spec.duplicates == "last" else "first")]
    if len(repeats) and spec.duplicates == "refuse":
        firsts = pair.index.to_series().groupby(pair).transform("first")[repeats].to_numpy()
        others = frame.drop(columns=[*spec.person, *spec.item, table.find(spec.response)])
        remedy = advice.for_repeats(others.reset_index(drop=True)[ledger.kept], pair, spec, sides)
        who, what = (side.ids.index[side.codes[repeats]] for side in (persons, items))
        raise PersonsError(
            who,
            lambda n: (
                f"{table.source}, rows {frame.index[firsts[n]]} and "
                f"{frame.index[repeats[n]]}: person {who[n]!r} has item {what[n]!r} twice "
                f"({counted(len(repeats), 'repeat')} in all). {remedy}"
            ),
        )
    ledger.drop(np.isin(np.arange(len(ledger.kept)), repeats), "repeats a person and item")


def drop_sparse(spec: DataSpec, persons: Side, items: Side, ledger: Ledger) -> None:
    """Repeats until both minimums hold, since meeting one can break the other."""
    minimums = (
        (persons, spec.min_responses_per_person, "person"),
        (items, spec.min_responses_per_item, "item"),
    )
    while sum(
        ledger.drop(
            (np.bincount(side.codes[ledger.kept], minlength=len(side.ids)) < least)[side.codes],
            f"{noun} has under {least} responses",
        )
        for side, least, noun in minimums
        if least > 1
    ):
        pass
