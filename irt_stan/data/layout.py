"""The responses' file as a long table, whether it is long, wide or transposed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from irt_stan import limits
from irt_stan.arrays import Mask
from irt_stan.data import values
from irt_stan.data.keys import as_options
from irt_stan.data.several import read_responses_sheet
from irt_stan.data.sheet import Sheet
from irt_stan.data.stray_rows import not_data, require_one_header
from irt_stan.data.table import (
    Table,
    as_table,
    find_column,
    has_row_names,
    require_column,
)
from irt_stan.distinct import numbered
from irt_stan.errors import InputError, some_of, suggestion
from irt_stan.spec.fit import DataSpec

ROW_NUMBER = "row"
_SELDOM_RESPONSES = re.compile(
    r"\b(totals?|sum|mean|average|avg|overall|rank|age|sex|gender|female|male|school|class|year"
    r"|term|grade|cohort|group|weight|id)\b"
)
_SELDOM_ONE_RESPONSE = re.compile(r"\b(unnamed|score|rate|percent|pct|difficulty)\b")
_USUAL_SHARE = 0.7
_MOST_LISTED = 60
_WIDE_HINT = ' If each item has a column of its own, set `layout` to "wide".'


class Long(NamedTuple):
    """
    Attributes:
        not_data: the rows that hold no response, by reason.
        spread: the column made of the file's header.
        n_empty: a wide table's count of empty cells.
    """

    table: Table
    not_data: dict[str, Mask]
    spread: str | None = None
    n_empty: int = 0


def read_long(
    spec: DataSpec, folder: Path, of_persons: Sequence[str] = (), keyed: Sequence[str] = ()
) -> Long:
    """If a wide table has them, `of_persons` are no items, and `keyed` are items."""
    sheet = read_responses_sheet(spec, folder)
    layout = _layout(sheet, spec) if spec.layout == "auto" else spec.layout
    if layout == "long":
        hint = "" if find_column(sheet.header, spec.response) else _WIDE_HINT
        person, item = (_ids(sheet, spec, side, hint) for side in ("person", "item"))
        require_one_header(sheet, [*person, *item])
        table = as_table(sheet)
        return Long(*not_data(table, person, item, table.require(spec.response, "response"), spec))
    along, across = ("person", "item") if layout == "wide" else ("item", "person")
    if len(getattr(spec, across)) > 1:
        raise InputError(f"The {across}s of {sheet.source} are its columns. Leave out `{across}`.")
    sheet = _with_ids(sheet, getattr(spec, along), along)
    ids = _ids(sheet, spec, along, f' With no ids, set it to "{ROW_NUMBER}".')
    require_one_header(sheet, ids)
    known = filter(None, (spec.cluster_column, spec.weight, *of_persons) * (layout == "wide"))
    others = [*ids, *(find_column(sheet.header, name) or "" for name in known)]
    return _melted(sheet, ids, _response_columns(sheet, others, keyed, spec, across), spec, across)


def _ids(sheet: Sheet, spec: DataSpec, key: str, hint: str) -> list[str]:
    names = (require_column(sheet.source, sheet.header, n, key, hint) for n in getattr(spec, key))
    return list(dict.fromkeys(names))


def _layout(sheet: Sheet, spec: DataSpec) -> str:
    person, item = ([find_column(sheet.header, n) for n in own] for own in (spec.person, spec.item))
    if not (spec.columns or spec.attributes):
        ids = item if all(item) else person
        no_ids = not all(ids) and not has_row_names(sheet) and spec.person != (ROW_NUMBER,)
        if find_column(sheet.header, spec.response) or all(person + item) or no_ids:
            return "long"
        of_row = [*ids, spec.rater and find_column(sheet.header, spec.rater)]
        given = pd.DataFrame(sheet.codes[:, [name in of_row for name in sheet.header]])
        if all(ids) and given.duplicated().mean() >= 0.5:
            return "long"
    names_only_items = spec.item != ("item",) and spec.person == ("person",)
    by_item = all(item) or (names_only_items and has_row_names(sheet))
    return "transposed" if by_item and not all(person) else "wide"


def _with_ids(sheet: Sheet, names: Sequence[str], key: str) -> Sheet:
    """R and pandas write the ids in a first column with no name."""
    unnamed = np.array([at > 0 and not name for at, name in enumerate(sheet.header)])
    for at in np.flatnonzero(unnamed & sheet.codes.any(axis=0)).tolist():
        if np.isfinite(values.numbers(sheet.column(at))).any():
            raise InputError(
                f"{sheet.source}: column {at + 1} has numbers and no header. Name it, or remove it."
            )
    if len(names) > 1 or find_column(sheet.header, name := names[0]):
        return sheet
    numbers = values.numbers(sheet.column(0))
    counts_rows = numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    if has_row_names(sheet) and (name in (key, ROW_NUMBER) or not counts_rows):
        note = f"The first column, which has no name, is taken as the {key}s."
        return replace(sheet, header=[name, *sheet.header[1:]], notes=(*sheet.notes, note))
    if name != ROW_NUMBER:
        return sheet
    texts = sheet.texts.append(rows := sheet.rows.astype("str")).unique()
    codes = np.column_stack([sheet.codes, texts.get_indexer(rows).astype(np.int32)])
    return replace(sheet, header=[*sheet.header, name], codes=codes, texts=texts)


def _response_columns(
    sheet: Sheet, known: list[str], keyed: Sequence[str], spec: DataSpec, noun: str
) -> list[str]:
    companions = spec.exposure, spec.trials, spec.censored, spec.rater or "", spec.key or ""
    named = (spec.testlet, spec.domain, *companions, *spec.keep, *spec.drop)
    others = {"", *known, *(find_column(sheet.header, name) for name in named)}
    others |= {*_selected(sheet, spec.attributes, "attributes")}
    if spec.columns:
        chosen = _selected(sheet, spec.columns, "columns")
    else:
        absent = values.absent(texts := sheet.texts.to_series())
        # Most of the texts may be ids, which need not be read as numbers.
        is_candidate = np.zeros(len(texts), dtype=bool)
        is_candidate[sheet.codes[:, [name not in others for name in sheet.header]]] = True
        texts = texts.where(is_candidate, "")
        is_number = np.isfinite(values.numbers(texts))
        # F is a flag beside T, and a sex beside M.
        surely = sheet.columns_with(
            (is_number & ~sheet.texts.isin(list("tfTF"))) | values.failed(texts)
        )
        numeric = surely | ~sheet.columns_with(~(is_number | absent))
        marked = sheet.columns_with(sheet.texts.isin(values.MARKS))
        only_marks = marked & ~sheet.columns_with(~(sheet.texts.isin(values.MARKS) | absent))
        numeric |= (
            _with_options(sheet, keyed, noun) if spec.key else marked & (only_marks.sum() > 1)
        )
        chosen = list(np.array(sheet.header, object)[numeric])
    chosen = [name for name in chosen if name not in others]
    if len(chosen) < 2 - bool(spec.columns):
        raise InputError(
            f"{sheet.source} has no column {spec.response!r}, and too few columns of numbers to "
            f"have one for each {noun}. Name its columns with `person`, `item` and `response`. "
            f"It has {some_of(filter(None, sheet.header))}."
        )
    limits.require_at_most(sheet.source, len(chosen) * (noun == "item"), limits.MOST_ITEMS, "items")
    return chosen


def _with_options(sheet: Sheet, keyed: Sequence[str], noun: str) -> Mask:
    """The items with keys, and any column like theirs, so that a key that is missing is noticed."""
    is_keyed = pd.Index(sheet.header).str.casefold().isin([name.casefold() for name in keyed])
    if not is_keyed.any() or noun == "person":
        return np.ones(len(sheet.header), dtype=bool)
    options = as_options(sheet.texts.to_series())
    is_option = options.isin(["", *options.iloc[np.unique(sheet.codes[:, is_keyed])]])
    return is_keyed | ~sheet.columns_with(~is_option.to_numpy())


def _selected(sheet: Sheet, patterns: Sequence[str], key: str) -> list[str]:
    """By name, by a pattern with * or ?, or as first:last."""
    names, chosen = list(filter(None, sheet.header)), []
    exact = set(names)
    for pattern in patterns:
        if found := pattern if pattern in exact else find_column(names, pattern):
            own = [found]
        elif all(ends := [find_column(names, end) or "" for end in pattern.partition(":")[::2]]):
            own = names[names.index(ends[0]) : names.index(ends[1]) + 1]
        else:
            own = [name for name in names if fnmatchcase(name.casefold(), pattern.casefold())]
        if not own:
            raise InputError(
                f"`{key}`: no column of {sheet.source} matches {pattern!r}. "
                f"{suggestion(pattern, names)}"
            )
        chosen += own
    return list(dict.fromkeys(chosen))


def _doubtful(names: list[str], spec: DataSpec) -> list[str]:
    """Items named as attributes are, or with no number where the others are numbered."""
    numbered = {name for name in names if re.search(r"\d", name)}
    is_usual = not spec.attributes and len(numbered) >= _USUAL_SHARE * len(names)
    words = {name: name.casefold().replace("_", " ") for name in names}
    seldom = {name for name in names if _SELDOM_RESPONSES.search(words[name])}
    # A word that most columns share, as in score_1 to score_20, names the items.
    odd = seldom | {name for name in names if _SELDOM_ONE_RESPONSE.search(words[name])}
    odd = odd if 2 * len(odd) < len(names) else seldom - numbered
    return [name for name in names if name in odd or (is_usual and name not in numbered)]


def _melted(sheet: Sheet, ids: list[str], columns: list[str], spec: DataSpec, noun: str) -> Long:
    spread, place = getattr(spec, noun)[0], {name: at for at, name in enumerate(sheet.header)}
    chosen = np.array([place[name] for name in columns])
    given = (sheet.codes != 0).take(chosen, axis=1) | bool(spec.key and spec.blank != "missing")
    given[:, 0] |= ~given.any(axis=1)  # so that a row with no response is still listed
    limits.require_at_most(sheet.source, int(given.sum()), limits.MOST_ROWS, "responses")
    others = as_table(sheet, np.setdiff1d(range(len(sheet.header)), chosen)).frame
    for name in filter(None, (find_column(others, own) for own in (spread, spec.response))):
        raise InputError(
            f"{sheet.source} has a column {name!r}, as a long table does. Rename it, or leave "
            "out `layout`, `columns` and `attributes`."
        )
    row = np.arange(len(given), dtype=np.int32).repeat(given.sum(axis=1))
    column = np.broadcast_to(np.arange(len(chosen), dtype=np.int32), given.shape)[given]
    cells = sheet.codes.take(chosen, axis=1)[given]
    is_used = np.zeros(len(sheet.texts), dtype=bool)  # most of the texts may be ids
    is_used[cells] = True
    cells = (np.cumsum(is_used) - 1).astype(np.min_scalar_type(-is_used.sum()))[cells]
    made = {
        spread: pd.Categorical.from_codes(column, pd.Index(columns, dtype="str")),
        spec.response: pd.Categorical.from_codes(cells, sheet.texts[is_used]),
    }
    long = Table(sheet.source, others.take(row).assign(**made), sheet.notes)
    long, stray = not_data(long, ids, [spread], spec.response, spec, [row, column])
    is_data = ~np.any(list(stray.values()), axis=0) & ~values.absent(long.frame[spec.response])
    used = [columns[at] for at in numbered(column[is_data])[0]] or columns
    doubtful = [] if spec.columns else _doubtful(used, spec)
    if doubtful := [
        n
        for n in doubtful
        if noun == "item"
        or _SELDOM_RESPONSES.fullmatch(n.lower())
        or _SELDOM_ONE_RESPONSE.search(n.lower())
    ]:
        raise InputError(
            f"{sheet.source} has a column for each {noun}, but {some_of(doubtful)} may be "
            f"something else. List what is no {noun} in `attributes`, or the {noun}s in "
            '`columns`, as "q*", "q1:q20" or "*".'
        )
    listed = f", from {used[0]!r} to {used[-1]!r}"
    note = (
        f"{Path(spec.paths[0]).name} has a column for each of {len(used):,} {noun}s"
        f"{listed if len(used) > _MOST_LISTED else f': {some_of(used, _MOST_LISTED)}'}. "
        "Each of their cells counts as a row."
    )
    if attributes := others.columns.difference(ids, sort=False).tolist():
        note += f" These are taken as attributes: {some_of(attributes, 30)}."
    return Long(replace(long, notes=(*long.notes, note)), stray, spread, given.size - len(row))
