"""Fairness and anchor drift from a DataFrame to a report."""

import numpy as np
import pytest

import irt_stan
from benchmarks.fairness import Design, simulate


@pytest.fixture(scope="module")
def planted():
    rows, shift = simulate(Design(("rasch",), 10, 1, 800, 1), np.random.default_rng(1))
    return rows, shift.abs().idxmax()


def flagged(table):
    return list(table["item"][table["flag"] != ""])


def test_an_unfair_item_reaches_the_tables_the_verdict_and_the_report(planted, tmp_path):
    rows, item = planted
    run = irt_stan.fit(rows, "rasch", tmp_path, method="mml", dif="focal")
    assert flagged(run.tables["dif"]) == [item]
    assert "fairness by focal" in run.summary["concerns"]
    report = run.report_path.read_text()
    assert "Are the items fair?" in report
    assert 'alt="Shifts by focal"' in report


def test_a_drifted_anchor_is_named_with_what_to_do(planted, tmp_path):
    rows, item = planted
    before, after = (own for _, own in rows.groupby("focal"))
    earlier = irt_stan.fit(before, "rasch", tmp_path / "autumn", method="mml")
    run = irt_stan.fit(after, "rasch", tmp_path / "spring", method="mml", anchors=earlier)
    assert flagged(run.tables["anchors"]) == [item]
    check = run.tables["checks"].set_index("check").loc["anchor drift"]
    assert check["status"] == "concern"
    assert f"{item!r} in `exclude`" in check["advice"]
    assert 'alt="Anchor drift"' in run.report_path.read_text()
