"""One table, written by each format's usual library."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from irt_stan import limits
from irt_stan.responses.load import load_responses
from irt_stan.spec.fit import DataSpec
from tests.inputs import loaded, refused, triples

LONG = pd.DataFrame(
    {
        "person": ["007", "007", "7", "7", "NA", "NA", "Zoë"],
        "item": [1, 2, 1, 2, 1, 2, 1],
        "response": [0.125, 1, 0, np.nan, 1.125, 0.1, 2],
    }
)
WIDE = LONG.pivot(index="person", columns="item", values="response").rename(columns=str)
EXPECTED = sorted((p, str(i), x) for p, i, x in LONG.dropna().to_numpy())
WRITERS = {
    "csv.gz": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": lambda table, path: table.set_index("person").to_parquet(path),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}


def read(path, **settings):
    return load_responses(DataSpec(path=path.name, **settings), path.parent)


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False)
    return path


@pytest.mark.parametrize("table", [LONG, WIDE.reset_index()], ids=["long", "wide"])
@pytest.mark.parametrize("ending", WRITERS)
def test_every_format_gives_the_same_responses(tmp_path, ending, table):
    WRITERS[ending](table, path := tmp_path / f"scores.{ending}")
    assert sorted(triples(read(path))) == EXPECTED


def test_spss_gives_codes_and_leaves_out_its_missing_values(tmp_path):
    pyreadstat.write_sav(
        LONG.fillna(99),
        path := tmp_path / "scores.sav",
        missing_ranges={"response": [99]},
        variable_value_labels={"response": {0: "wrong", 1: "right"}},
    )
    assert sorted(triples(responses := read(path))) == EXPECTED
    assert responses.dropped == {"no response": 1}


def test_parquet_keeps_long_ids_short_floats_and_flags(tmp_path):
    table = pd.DataFrame({"person": [2**60 + 1, 2**60 + 2], "item": "q", "done": [True, False]})
    table.assign(response=np.float32(0.85)).to_parquet(path := tmp_path / "a.parquet")
    assert triples(read(path, keep={"done": True})) == [(str(2**60 + 1), "q", 0.85)]


def test_py_irt_lines_are_read_with_their_line_numbers(tmp_path):
    lines = [
        {"subject_id": "pedro", "responses": {"q1": 1, "q2": False, "q3": None}, "size": 7},
        {"subject_id": 7, "responses": {"q1": 0}},
        {"subject_id": "idle", "responses": {}},
    ]
    responses = loaded(tmp_path, text := "\n\n".join(map(json.dumps, lines)), "a.jsonlines")
    assert triples(responses) == [("7", "q1", 0), ("pedro", "q1", 1), ("pedro", "q2", 0)]
    assert list(responses.rows["row"]) == [3, 1, 1]
    assert dict(responses.persons["size"]) == {"7": "", "idle": "", "pedro": "7"}
    with refused("'pedro'", "'q1' twice"):
        loaded(tmp_path, text.replace("q2", "q1"), "a.jsonl")
    with refused("line 3", "not JSON"):
        loaded(tmp_path, text.replace('"q1": 0', "q1"), "a.jsonl")


def test_sheets_are_found_by_their_columns_or_else_asked_for(tmp_path):
    notes, pupils = pd.DataFrame({"Read me": ["v2"]}), pd.DataFrame({"person": ["7"], "year": [4]})
    path = workbook(tmp_path / "a.xlsx", Notes=notes, Pupils=pupils, Autumn=LONG)
    responses = read(path, persons="a.xlsx", persons_sheet="pupils")
    assert sorted(triples(responses)) == EXPECTED
    assert responses.persons["year"]["7"] == "4"
    workbook(path, Autumn=LONG, Spring=LONG[:2])
    with refused("'Autumn', 'Spring'", "`sheet`"):
        read(path)
    with refused("Did you mean 'Spring'?"):
        read(path, sheet="Sprung")
    assert len(read(path, sheet="Spring").rows) == 2


def test_a_point_is_in_doubt_only_in_a_cell_of_text(tmp_path):
    table = LONG.assign(remark="0,5")
    assert sorted(triples(read(workbook(tmp_path / "a.xlsx", A=table), decimal=","))) == EXPECTED
    path = workbook(tmp_path / "a.xlsx", A=table.assign(response="1.250"))
    with refused("'1.250'", "`decimal`"):
        read(path)
    assert set(read(path, decimal=",").rows["response"]) == {1250}


def test_a_merged_cell_stands_for_each_of_its_rows(tmp_path):
    book = openpyxl.load_workbook(workbook(path := tmp_path / "a.xlsx", Scores=LONG))
    book.active.merge_cells("A2:A3")
    book.save(path)
    assert sorted(triples(read(path))) == EXPECTED


@pytest.mark.parametrize("ending", ["xlsx", "parquet", "sav"])
def test_a_damaged_file_is_refused(tmp_path, ending):
    with refused("Cannot read", f"a.{ending}", "Export it again"):
        loaded(tmp_path, b"PK\x03\x04 cut short", f"a.{ending}")


@pytest.mark.parametrize("ending", WRITERS)
@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_ROWS", "MOST_ITEMS"])
def test_a_table_over_a_limit_is_refused(tmp_path, monkeypatch, ending, limit):
    WRITERS[ending](LONG, path := tmp_path / f"scores.{ending}")
    monkeypatch.setattr(limits, limit, 1)
    with refused(path.name, "limit of 1."):
        read(path)
