"""Persons and items as ids of one or several columns, in an order that ignores the file's."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irt_stan.data.table import Table
from irt_stan.distinct import distinct_cases
from irt_stan.errors import InputError, some_of

_DIGITS = re.compile(r"([0-9]+)")
_TYPESET = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014", "''\"\"---")


def natural_key(text: str) -> tuple[list[str], str]:
    """Sorts q2 before q10."""
    parts = _DIGITS.split(text)
    parts[1::2] = [digits.zfill(30) for digits in parts[1::2]]
    return parts, text


def identify(table: Table, columns: Sequence[str]) -> tuple[NDArray[np.intp], pd.DataFrame]:
    """Each row's number among the distinct ids, and those ids, indexed by one label each."""
    ids = table.frame[list(columns)]
    first, codes = distinct_cases(*(ids[name].cat.codes.to_numpy() for name in columns))
    distinct = ids.iloc[first].astype("str")
    rows = list(zip(*(distinct[name].tolist() for name in columns), strict=True))
    order = sorted(range(len(rows)), key=lambda n: [natural_key(part) for part in rows[n]])
    labels = [_label(rows[n]) for n in order]
    return np.argsort(order).take(codes), distinct.iloc[order].set_axis(
        pd.Index(labels, dtype="str")
    )


def require_ids(table: Table, columns: Sequence[str], among: NDArray[np.bool_]) -> None:
    for column in columns:
        if (empty := among & (table.frame[column] == "").to_numpy()).any():
            raise InputError(
                f"{table.source}, row {table.frame.index[empty][0]}, column {column!r}: "
                "the id is empty. Fill it in, or remove the row."
            )


def near_twins(labels: pd.Index, noun: str) -> tuple[str, ...]:
    """A note on ids that may be one, typed two ways."""
    plain = labels.str.normalize("NFKC").str.casefold().str.translate(_TYPESET)
    if not plain.has_duplicates:
        return ()
    twins = labels[plain == plain[plain.duplicated()][0]]
    return (f"Ids such as {some_of(twins)} are written differently, so are different {noun}.",)


def id_labels(ids: pd.DataFrame) -> list[str]:
    return [*map(_label, zip(*(own.tolist() for _, own in ids.items()), strict=True))]


def _label(parts: tuple[str, ...]) -> str:
    if len(parts) == 1:
        return parts[0]
    return " / ".join(part.replace("/", "//") for part in parts)
