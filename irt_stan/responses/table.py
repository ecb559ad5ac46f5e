"""Delimited text files, read as text so that ids like 007 and NA survive."""

import csv
import gzip
import itertools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from irt_stan.errors import InputError, suggestion

_DELIMITERS = ",;\t"
_LINES_SEARCHED_FOR_HEADER = 30


@dataclass(frozen=True)
class Table:
    """Categorical columns of stripped text. The index is the row number in the file."""

    source: str
    frame: pd.DataFrame

    def find(self, name: str) -> str | None:
        return find_column(self.frame, name)

    def require(self, name: str, setting: str) -> str:
        found = self.find(name)
        if found is None:
            raise InputError(
                f"{self.source} has no column {name!r}. {suggestion(name, self.frame.columns)} "
                f"The setting is `{setting}`."
            )
        return found


def find_column(frame: pd.DataFrame, name: str) -> str | None:
    """The column of that name, whatever its letter case."""
    if name in frame.columns:
        return name
    alike = [column for column in frame.columns if column.casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def read_table(path: Path, expected: Sequence[str]) -> Table:
    """Read a table whose header has some of the `expected` columns."""
    try:
        delimiter, header_line = _locate_header(path, expected)
        cells = pd.read_csv(
            path,
            sep=delimiter,
            skiprows=header_line,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            encoding="utf-8-sig",
        )
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except pd.errors.EmptyDataError:
        raise InputError(f"{path} is empty. It needs a header and a row per response.") from None
    except (pd.errors.ParserError, csv.Error) as error:
        raise InputError(
            f"{path} is not a regular table: {str(error).strip()}. "
            "Put quotes around any value that has the delimiter in it."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}. Check the path and the file.") from None
    cells.index += header_line + 1
    return _with_header(str(path), cells)


def _locate_header(path: Path, expected: Sequence[str]) -> tuple[str, int]:
    """The delimiter and line that show the most expected names, and then the most columns."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        lines = list(itertools.islice(file, _LINES_SEARCHED_FOR_HEADER))
    wanted = {name.casefold() for name in expected}
    best, place = (0, 0), (",", 0)
    for (number, line), delimiter in itertools.product(enumerate(lines), _DELIMITERS):
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        names = {field.strip().casefold() for field in fields} - {""}
        if (merit := (len(names & wanted), len(names))) > best:
            best, place = merit, (delimiter, number)
    return place


def _with_header(source: str, cells: pd.DataFrame) -> Table:
    columns = {}
    for position in cells.columns:
        name = cells[position].iloc[0].strip()
        if name in columns:
            raise InputError(f"{source} has two columns called {name!r}. Rename one.")
        if name:
            columns[name] = _stripped(cells[position].iloc[1:])
    frame = pd.DataFrame(columns, index=cells.index[1:])
    filled = np.zeros(len(frame), dtype=bool)
    for column in columns.values():
        filled |= column != ""
    if not filled.any():
        raise InputError(f"{source} has a header and no rows.")
    return Table(source, frame[filled])


def _stripped(text: pd.Series) -> pd.Categorical:
    codes, distinct = pd.factorize(text)
    merged, categories = pd.factorize(np.array([word.strip() for word in distinct], dtype=object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(categories, dtype="str"))
