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


def natural_key(text: str) -> tuple[str, str]:
    """Sorts q2 before q10."""
    parts = _DIGITS.split(text)
    parts[1::2] = [digits.zfill(30) for digits in parts[1::2]]
    return "\0".join(parts), text


def identify(table: Table, columns: Sequence[str]) -> tuple[NDArray[np.intp], pd.DataFrame]:
    """Each row's number among the distinct ids, and those ids, indexed by one label each."""
    ids = table.frame[list(columns)]
    first, codes = distinct_cases(*(ids[name].cat.codes.to_numpy() for name in columns))
    distinct = ids.iloc[first].astype("str")
    keys = [*zip(*(map(natural_key, distinct[name].tolist()) for name in columns), strict=True)]
    distinct = distinct.iloc[order := np.array(sorted(range(len(keys)), key=keys.__getitem__), int)]
    labels = pd.Index(id_labels(distinct), dtype="str")
    return np.argsort(order).take(codes), distinct.set_axis(labels)


def require_ids(table: Table, columns: Sequence[str], among: NDArray[np.bool_]) -> None:
    for column in columns:
        if (empty := among & (table.frame[column] == "").to_numpy()).any():
            raise InputError(
                f"{table.source}, row {table.frame.index[empty][0]}, column {column!r}: "
                "the id is empty. Fill it in, or remove the row."
            )


def near_twins(labels: pd.Index, noun: str) -> tuple[str, ...]:
    """A note on ids that may be one, typed two ways."""
    if np.all(labels.str.isascii()):  # as most are, and the rest is slow
        plain = labels.str.lower()
    else:
        plain = labels.str.normalize("NFKC").str.casefold().str.translate(_TYPESET)
    if not plain.has_duplicates:
        return ()
    twins = labels[plain == plain[plain.duplicated()][0]]
    return (f"Ids such as {some_of(twins)} are written differently, so are different {noun}.",)


def id_labels(ids: pd.DataFrame) -> list[str]:
    if len(columns := [own.tolist() for _, own in ids.items()]) == 1:
        return columns[0]
    rows = zip(*columns, strict=True)
    return [" / ".join(part.replace("/", "//") for part in row) for row in rows]
