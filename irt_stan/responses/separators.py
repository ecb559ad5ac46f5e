"""Whether 1,250 and 1.250 are a little over one or over a thousand."""

import re
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from irt_stan.errors import InputError
from irt_stan.responses.formats import Sheet

_OTHER = {",": ".", ".": ","}
_EITHER = r"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}"
_DECIMAL = r"[+-]?[\d{other} ']*[{mark}]\d+ ?%?"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{mark}]\d{{3}}|[{other}]\d+)"


class _Use(NamedTuple):
    """Of one mark in one column."""

    doubtful: list[str]
    for_decimals: bool
    for_thousands: bool


def with_clear_numbers(
    frame: pd.DataFrame, ids: Collection[object], source: str, sheet: Sheet, decimal: str | None
) -> pd.DataFrame:
    """Rewrites such cells where the column, the setting `decimal` or the table settles them.

    A comma that stays in doubt is refused when its column is used as numbers.
    """
    columns = {name: column.cat.categories for name, column in frame.items() if name not in ids}
    marked = any(own.str.contains(r",|\.\d{3}\.").any() for own in columns.values())
    if not (marked or sheet.delimiter == ";" or decimal == ","):
        return frame
    uses = {name: {mark: _use(own, mark) for mark in _OTHER} for name, own in columns.items()}
    shown = {mark for own in uses.values() for mark in _OTHER if own[mark].for_decimals}
    points_in_doubt = decimal == "," or "," in shown or (sheet.delimiter == ";" and not shown)
    changed = {}
    for name, own in uses.items():
        replacements: dict[str, str] = {}
        for mark, use in own.items():
            doubtful = [text for text in use.doubtful if sheet.delimiter or text in sheet.typed]
            is_plain_point = mark == "." and not (points_in_doubt or use.for_thousands)
            if not doubtful or use.for_decimals or is_plain_point:
                continue
            usual = "," if shown == {mark} == {","} and sheet.delimiter != "," else None
            if settled := _OTHER[mark] if use.for_thousands else decimal or usual:
                plain = "." if settled == mark else ""
                replacements |= {text: text.replace(mark, plain) for text in doubtful}
            elif mark == ".":
                raise in_doubt(frame[name], doubtful[0], source)
        if replacements:
            changed[str(name)] = frame[name].astype("str").replace(replacements).astype("category")
    return frame.assign(**changed)


def could_be_thousands(text: str) -> bool:
    return bool(re.fullmatch(_EITHER.format(mark=","), text))


def in_doubt(column: pd.Series, text: str, source: str) -> InputError:
    return InputError(
        f"{source}, row {(column == text).idxmax()}, column {column.name!r}: the mark in {text!r} "
        'could be for decimals or thousands. Set `decimal` in [data] to "," or ".", or save the '
        "numbers with a decimal point and no other mark."
    )


def _use(texts: pd.Index, mark: str) -> _Use:
    either, for_decimals, grouped = (
        texts.str.fullmatch(pattern.format(mark=mark, other=_OTHER[mark]))
        for pattern in (_EITHER, _DECIMAL, _GROUPED)
    )
    return _Use(list(texts[either]), bool((for_decimals & ~either).any()), bool(grouped.any()))
