"""From the files that [data] names to the response table, with every row accounted for."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irt_stan import limits
from irt_stan.arrays import Floats, Mask, is_rising
from irt_stan.data import advice, attributes, values
from irt_stan.data.filters import apply_filters, drop_duplicates, drop_sparse
from irt_stan.data.ids import natural_key, near_twins
from irt_stan.data.keys import Scoring
from irt_stan.data.layout import Long, read_long
from irt_stan.data.ledger import Ledger
from irt_stan.data.responses import Responses
from irt_stan.data.sides import Side, column_of_any_table, read_side, read_side_table
from irt_stan.data.table import Table, find_column
from irt_stan.distinct import distinct_cases
from irt_stan.errors import InputError
from irt_stan.spec.fit import DataSpec


def load_responses(spec: DataSpec, folder: Path, group: str | bool | None = None) -> Responses:
    """`group` is that of [model], and so no item."""
    long = read_long(spec, folder, [str(group)] * bool(group), _items_with_keys(spec, folder))
    return responses_of(long, spec, folder)


def _items_with_keys(spec: DataSpec, folder: Path) -> list[str]:
    if not (spec.key and spec.items):
        return []
    table = read_side_table(folder, "items", list(spec.item), spec)
    return list(table.frame[found]) if (found := table.find(spec.item[0])) else []


def described_items(long: Long, spec: DataSpec, folder: Path) -> pd.DataFrame:
    """Every item's ids and attributes, whatever its responses are."""
    columns = list(dict.fromkeys(long.table.require(name, "item") for name in spec.item))
    items = read_side(long, columns, "items", spec, folder)
    facts = attributes.fold(long.table, items.codes, items.ids.index, columns)
    return attributes.combine(items.ids, facts, items.looked_up)


def responses_of(
    long: Long,
    spec: DataSpec,
    folder: Path,
    only_items: Collection[str] | None = None,
    unscored: Collection[str] = (),
    keys: pd.Series | None = None,
) -> Responses:
    """To score, give the run's items and any `keys`. The `unscored` are listed, but unread."""
    table = long.table
    person_columns = list(dict.fromkeys(table.require(name, "person") for name in spec.person))
    item_columns = list(dict.fromkeys(table.require(name, "item") for name in spec.item))
    spec = spec.model_copy(update={"person": tuple(person_columns), "item": tuple(item_columns)})
    across = long.spread and ("item" if long.spread in item_columns else "person")
    text = table.frame[table.require(spec.response, "response")]
    persons = read_side(long, person_columns, "persons", spec, folder, unscored)
    items = read_side(long, item_columns, "items", spec, folder)
    remedy = "Check that `item` names the items, and not each response."
    limits.require_at_most(table.source, len(items.ids), limits.MOST_ITEMS, "items", remedy)

    ledger = Ledger(table.source, persons)
    for reason, stray in long.not_data.items():
        ledger.drop(stray, reason)
    is_data = ledger.kept
    listed = _occurs(persons, is_data)
    is_unscored = persons.ids.index.isin(list(unscored))
    ledger.drop(unread := is_unscored[persons.codes], "cannot be scored")
    listed &= apply_filters(table, spec, persons, items, ledger, ~unread)
    labels = {"rater": _raters(table, spec, ledger)}
    if spec.key:
        scoring = _scoring(table, spec, items, ledger, keys)
        text, labels["option"] = scoring.text, scoring.option
    numbered = {name: _numbered(column) for name, column in labels.items() if column is not None}
    # A key's scores are 0 and 1, which may be codes for missing among the options.
    absent = values.absent(text, spec.missing) & (labels.get("option", "") == "")
    absent = np.asarray(absent) | ~is_data
    ledger.drop(absent, "no response", unlisted=long.n_empty)
    for name in person_columns + item_columns:
        if (empty := ledger.kept & (table.frame[name] == "").to_numpy()).any():
            fault = "the id is empty. Fill it in, or remove the row."
            raise ledger.refusal(table.frame[name], empty, fault)
    answered = items.ids.index[_occurs(items, ledger.kept)]
    if only_items is not None:
        ledger.drop(~items.ids.index.isin(list(only_items))[items.codes], "is no item of the run")
    number = values.numbers(text)
    if (bad := ledger.kept & ~np.isfinite(number)).any():
        headers, kept = table.frame[long.spread] if long.spread else None, ledger.kept
        names = pd.Series(items.ids.index[items.codes]) if headers is None else headers
        remedy = advice.for_text(table.frame[kept], text[kept], names[kept], spec, across)
        raise ledger.refusal(text, bad, f"is not a finite number. {remedy}", headers)
    ledger.require_unambiguous(text, ledger.kept)
    # A run's items are known by their ids, so only a fit can add a column to those.
    sides = ["person", "item"][: 2 if only_items is None else 1]
    rater = numbered["rater"][0] if "rater" in numbered else None
    drop_duplicates(table, spec, items, rater, ledger, [each for each in sides if each != across])
    drop_sparse(spec, persons, items, ledger)
    if not ledger.kept.any() and only_items is None:
        raise nothing_left(table.source, ledger.dropped, spec)

    number[absent] = np.nan
    cells = {"person": persons.codes, "item": items.codes, "row": text.index, "response": number}
    rows = pd.DataFrame(cells, copy=False)
    rows = rows.assign(**_companions(table, spec, items, ledger, ~unread))
    rows = rows.assign(**{name: codes for name, (codes, _) in numbered.items()})
    if (percent := values.percentages(text)).any():
        rows["is_percentage"] = percent
    about_items = {
        *item_columns,
        str(text.name),
        *(table.find(n) or "" for n in (spec.testlet, spec.domain)),
    }
    telling = is_data.copy()
    telling[unread] &= ~pd.Series(persons.codes[unread]).duplicated().to_numpy()
    person_facts = attributes.fold(
        Table(table.source, table.frame[telling]),
        persons.codes[telling],
        persons.ids.index,
        {*person_columns, *about_items},
    )
    item_facts = attributes.fold(
        Table(table.source, table.frame[ledger.kept]),
        items.codes[ledger.kept],
        items.ids.index,
        {*item_columns, str(text.name)},
    )
    ledger.notes += attributes.overruled(person_facts, persons.looked_up, "persons")
    ledger.notes += attributes.overruled(item_facts, items.looked_up, "items")
    return Responses(
        source=table.source,
        spec=spec,
        rows=_in_order(rows[ledger.kept], len(items.ids)),
        persons=attributes.combine(persons.ids, person_facts, persons.looked_up),
        items=attributes.combine(items.ids, item_facts, items.looked_up),
        scores_seen=_distinct_scores(rows[["item", "response"]].dropna()),
        dropped=ledger.dropped,
        item_conflicts=item_facts.conflicts,
        notes=(*table.notes, *persons.notes, *items.notes, *ledger.notes),
        all_items=tuple(items.ids.index if only_items is None else answered),
        person_conflicts={
            name: _conflict(
                table.frame[name][telling], persons.codes[telling], persons.ids, example
            )
            for name, example in person_facts.conflicts.items()
        },
        person_table=persons.table,
        across=across,
        raters=numbered["rater"][1] if "rater" in numbered else (),
        options=numbered["option"][1] if "option" in numbered else (),
    ).narrowed(is_unscored | (listed & (persons.ids != "").all(axis=1).to_numpy()))


def _occurs(side: Side, among: Mask) -> Mask:
    found = np.zeros(len(side.ids), dtype=bool)
    found[side.codes if among.all() else side.codes[among]] = True
    return found


def _in_order(rows: pd.DataFrame, n_items: int) -> pd.DataFrame:
    """By person and item, and repeats by their values, so that the file's order leaves no trace."""
    if is_rising(pair := rows["person"].to_numpy() * n_items + rows["item"].to_numpy()):
        return rows
    if is_rising(pair[order := np.argsort(pair, stable=True)]):
        return rows.take(order)
    return rows.sort_values(list(rows.columns.drop("row")))


def _distinct_scores(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.take(distinct_cases(rows["item"].to_numpy(), rows["response"].to_numpy())[0])


def _raters(table: Table, spec: DataSpec, ledger: Ledger) -> pd.Series | None:
    """None too if the column is part of an id."""
    if not spec.rater or find_column([*spec.person, *spec.item], spec.rater):
        return None
    if not (found := table.find(spec.rater)) and spec.rater != "rater":
        table.require(spec.rater, "rater")
    if not found:
        return None
    names = table.frame[found].astype("str").mask(values.absent(table.frame[found]), "")
    ledger.notes += near_twins(pd.Index(names.unique()), "raters")
    return names


def _scoring(
    table: Table, spec: DataSpec, items: Side, ledger: Ledger, keys: pd.Series | None
) -> Scoring:
    chosen = table.frame[table.require(spec.response, "response")]
    key: pd.Series | None
    if keys is not None:
        key = keys.reindex(items.ids.index, fill_value="").iloc[items.codes].set_axis(chosen.index)
    elif (key := column_of_any_table(table, str(spec.key), ledger.persons, items)) is None:
        raise InputError(
            f"`key` names the column {spec.key!r}, which no table has. Give it beside "
            f"{spec.item[0]!r} in a table, and name that in `items`."
        )
    scoring = Scoring(chosen, key, ledger.persons.codes, items.codes, spec)
    scoring.require_clear_blanks(table.source, ledger.kept)
    if keys is None:
        scoring.require_sound_keys(table.source, items.ids.index, ledger.kept)
    return scoring


def _numbered(labels: pd.Series) -> tuple[NDArray[np.intp], tuple[str, ...]]:
    """From 1, with 0 for an empty one."""
    names = sorted({*labels.unique()} - {""}, key=natural_key)
    return pd.Index(names).get_indexer(pd.Index(labels)) + 1, tuple(names)


def nothing_left(source: str, dropped: dict[str, int], spec: DataSpec) -> InputError:
    reasons = "; ".join(f"{count:,} for {why}" for why, count in dropped.items())
    keys = ["keep", "drop", "missing", "min_responses_per_person", "min_responses_per_item"]
    given = [f"`{key}`" for key in keys if getattr(spec, key) != DataSpec.model_fields[key].default]
    remedy = "Check that it is the right file, and that `response` names the right column."
    return InputError(
        f"No row of {source} is left: {reasons}. "
        + (f"Loosen {' or '.join(given)}." if given else remedy)
    )


def _conflict(
    column: pd.Series, codes: NDArray[np.intp], ids: pd.DataFrame, example: str
) -> attributes.Conflict:
    value, first = column.cat.codes.to_numpy(), np.zeros(len(ids), dtype=int)
    first[codes[::-1]] = value[::-1]
    varies = np.bincount(codes, value != first[codes], len(ids)) > 0
    return attributes.Conflict(
        ids.index[varies],
        example,
        pd.Series(column.cat.categories[first], ids.index, name=column.name),
    )


def _companions(
    table: Table, spec: DataSpec, items: Side, ledger: Ledger, read: Mask
) -> dict[str, Floats]:
    """The optional numbers that go with a response. A column that is named must be there."""
    found: dict[str, Floats] = {}
    placed = spec.placement != "placement" or table.find(spec.placement)
    for setting in ("exposure", "trials", "censored", *(("target", "placement") if placed else ())):
        name = getattr(spec, setting)
        if (column := column_of_any_table(table, name, ledger.persons, items)) is not None:
            found[setting] = ledger.numbers(column, read)
        elif name != setting:
            table.require(name, setting)
    return found
