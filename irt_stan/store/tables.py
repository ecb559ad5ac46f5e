"""Tables as CSV files that are safe to open in a spreadsheet and that load as they were saved."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from irt_stan.errors import InputError

_FORMULA = re.compile(r"^(?![+-]?\d*\.?\d+([eE][+-]?\d+)?\Z)(?='*[=+\-@\t\r])")
_GUARDED = re.compile(r"^'(?='*[=+\-@\t\r])")
_FIRST_MARKS = "['=+\\-@\t\r]"  # of all that either matches
_TYPES = {"i": "Int64", "u": "Int64", "f": "float64", "b": "bool"}


def write_table(path: Path, table: pd.DataFrame) -> dict[str, str]:
    """Returns the types of the columns that are not text, which `read_table` needs."""
    path.write_text(as_csv(table), encoding="utf-8", newline="\n")
    return _number_types(table)


def as_csv(table: pd.DataFrame) -> str:
    guarded = _with_text_changed(table, _number_types(table), _FORMULA, "'")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(guarded.columns)
    writer.writerows(zip(*(_as_cells(column) for _, column in guarded.items()), strict=True))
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
        text = _cells(path.read_bytes())
        table = dict(_with_text_changed(text, types, _GUARDED, "").items())
        for name, kind in types.items():
            table[name] = _as_numbers(table[name], kind)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is missing or has been changed ({error}). Run again with --force."
        ) from None
    return pd.DataFrame(table, copy=False)


def _cells(content: bytes) -> pd.DataFrame:
    """All as text. Arrow's reader is several times as fast as pandas' own."""
    how = {
        "read_options": arrow_csv.ReadOptions(use_threads=False),
        "parse_options": arrow_csv.ParseOptions(newlines_in_values=True),
    }
    names = arrow_csv.open_csv(pa.BufferReader(content), **how).schema.names
    as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()))
    return arrow_csv.read_csv(pa.BufferReader(content), **how, convert_options=as_text).to_pandas()


def _as_numbers(text: pd.Series, kind: str) -> pd.Series:
    cells = pa.array(text)
    for word, number in {"": "nan", "True": "1", "False": "0"}.items():
        if pc.any(is_word := pc.equal(cells, word)).as_py():
            cells = pc.if_else(is_word, number, cells)
    numbers = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    whole = "Int64" if np.isnan(numbers).any() else "int64"
    return pd.Series(numbers).astype(pd.api.types.pandas_dtype(whole if kind == "Int64" else kind))


def _with_text_changed(
    table: pd.DataFrame, types: dict[str, str], pattern: re.Pattern[str], replacement: str
) -> pd.DataFrame:
    changed = table.copy(deep=False)
    for name in (name for name in table.columns if name not in types):
        if (text := table[name]).dtype != "str" or text.str.match(_FIRST_MARKS).any():
            text = text.fillna("")
            changed[name] = text.map(
                {word: pattern.sub(replacement, word) for word in text.unique()}
            )
    return changed.rename(columns=lambda name: pattern.sub(replacement, name))


def csv_path(given: str | Path) -> Path:
    if (path := Path(given)).suffix.casefold() != ".csv":
        raise InputError(f"Cannot write the table to {path}. Name a file that ends in .csv.")
    return path
