"""Tables as CSV files that are safe to open in a spreadsheet and that load as they were saved."""

import csv
import io
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from irt_stan.errors import InputError

_FORMULA = re.compile(r"^(?![+-]?\d*\.?\d+([eE][+-]?\d+)?\Z)(?='*[=+\-@\t\r])")
_GUARDED = re.compile(r"^'(?='*[=+\-@\t\r])")
_guarded, _unguarded = partial(_FORMULA.sub, "'"), partial(_GUARDED.sub, "")
_FIRST_MARKS = "['=+\\-@\t\r]"  # of all that either matches
_TYPES = {"i": "Int64", "u": "Int64", "f": "float64", "b": "bool"}
_WORDS = pa.array(["", "True", "False"], pa.large_string())
_WORDS_AS_NUMBERS = pa.array(["nan", "1", "0"], pa.large_string())


def write_table(path: Path, table: pd.DataFrame) -> dict[str, str]:
    """Returns the types of the columns that are not text, which `read_table` needs."""
    path.write_text(as_csv(table), encoding="utf-8", newline="\n")
    return _number_types(table)


def as_csv(table: pd.DataFrame) -> str:
    columns = (
        own if own.dtype.kind in _TYPES else _changed(own, _guarded) for _, own in table.items()
    )
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_guarded, table.columns))
    writer.writerows(zip(*map(_as_cells, columns), strict=True))
    return text.getvalue()


def _as_cells(column: pd.Series) -> list[object]:
    """A column at a time, since pandas formats each number apart."""
    if column.dtype.kind != "f":
        return column.to_numpy(object, na_value="").tolist()
    numbers = column.to_numpy(float, na_value=np.nan).tolist()
    return [*("%.7g " * len(numbers) % tuple(numbers)).replace("nan", "").split(" ")[:-1]]


def _number_types(table: pd.DataFrame) -> dict[str, str]:
    return {
        str(name): _TYPES[kind.kind] for name, kind in table.dtypes.items() if kind.kind in _TYPES
    }


def read_table(path: Path, types: dict[str, str]) -> pd.DataFrame:
    try:
        cells = _cells(path.read_bytes())
        table = dict(zip(map(_unguarded, cells.column_names), cells.columns, strict=True))
        numbers = {name: _as_numbers(table[name], kind) for name, kind in types.items()}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is missing or has been changed ({error}). Run again with --force."
        ) from None
    columns = {
        name: numbers[name] if name in types else _changed(pd.Series(own, dtype="str"), _unguarded)
        for name, own in table.items()
    }
    return pd.DataFrame(columns, copy=False)


def _cells(content: bytes) -> pa.Table:
    """All as text. Arrow's reader is several times as fast as pandas' own."""
    how = arrow_csv.ReadOptions(use_threads=False), arrow_csv.ParseOptions(newlines_in_values=True)
    names = arrow_csv.open_csv(pa.BufferReader(content), *how).schema.names
    if len({*names}) < len(names):
        raise ValueError("two columns have one name")
    as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()))
    return arrow_csv.read_csv(pa.BufferReader(content), *how, as_text)


def _as_numbers(cells: pa.ChunkedArray, kind: str) -> pd.Series:
    words = pc.index_in(cells, _WORDS)
    if words.null_count < len(cells):
        cells = pc.coalesce(_WORDS_AS_NUMBERS.take(words), cells)
    numbers = cells.cast(pa.float64()).to_numpy()
    whole = "Int64" if np.isnan(numbers).any() else "int64"
    return pd.Series(numbers).astype(pd.api.types.pandas_dtype(whole if kind == "Int64" else kind))


def _changed(text: pd.Series, change: Callable[[str], str]) -> pd.Series:
    if text.dtype == "str" and not text.str.match(_FIRST_MARKS).any():
        return text
    text = text.fillna("")
    return text.map({word: change(word) for word in text.unique()})


def csv_path(given: str | Path) -> Path:
    if (path := Path(given)).suffix.casefold() != ".csv":
        raise InputError(f"Cannot write the table to {path}. Name a file that ends in .csv.")
    return path
