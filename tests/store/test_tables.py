import csv

import numpy as np
import pandas as pd
import pytest

from irt_stan.errors import InputError
from irt_stan.store.tables import as_csv, read_table, write_table

AWKWARD = [
    "007",
    "7",
    "NA",
    "1e5",
    "=1+1",
    "+a",
    "-a",
    "@x",
    "'=1",
    "''-",
    "'a",
    "-1.5",
    'a,"b"\nc',
    "",
]


def test_text_and_numbers_load_as_they_were_saved(tmp_path):
    n = len(AWKWARD)
    table = pd.DataFrame({"=id": AWKWARD, "count": range(n), "x": [np.nan, *range(-1, n - 2)]})
    types = write_table(tmp_path / "t.csv", table)
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv", types), table)


@pytest.mark.parametrize(
    ("text", "saved"),
    [
        ("=1+1", "'=1+1"),
        ("-a", "'-a"),
        ("@x", "'@x"),
        ("-1+1", "'-1+1"),
        ("-1.5", "-1.5"),
        ("a=b", "a=b"),
    ],
)
def test_only_text_that_a_spreadsheet_would_run_gets_an_apostrophe(tmp_path, text, saved):
    write_table(tmp_path / "t.csv", pd.DataFrame({text: [text], "x": [-2.0]}))
    with (tmp_path / "t.csv").open() as file:
        assert list(csv.reader(file)) == [[saved, "x"], [saved, "-2"]]


def test_numbers_are_written_as_pandas_writes_them():
    rng = np.random.default_rng(1)
    odd = [np.nan, np.inf, -np.inf, -0.0, 5e-324, 12345678.0]
    numbers = np.append(rng.normal(size=200) * 10.0 ** rng.integers(-20, 20, 200), odd)
    table = pd.DataFrame({"x": numbers, "name": "nan", "single": numbers.astype(np.float32)})
    for part in (table, table[["x"]], table[:0]):
        assert as_csv(part) == part.to_csv(index=False, float_format="%.7g", lineterminator="\n")


def test_a_very_long_name_loads(tmp_path):
    table, path = pd.DataFrame({"a" * 140_000: ["01"]}), tmp_path / "t.csv"
    assert read_table(path, write_table(path, table)).equals(table)


def test_a_repeated_name_is_refused(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b,a\n1,2,3\n")
    with pytest.raises(InputError, match="two columns have one name"):
        read_table(path, {"b": "Int64"})
