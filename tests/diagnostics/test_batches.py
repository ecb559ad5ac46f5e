"""Batches, threads and the short cuts for a complete table change no figure."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from irt_stan import threads
from irt_stan.analysis.diagnostics import wide
from irt_stan.analysis.diagnostics.classical import classical_table
from irt_stan.analysis.diagnostics.diagnose import diagnose
from irt_stan.analysis.results.score_tables import other_scores
from irt_stan.model import problem as problems
from irt_stan.model.places import Places
from tests.diagnosed import as_simulated, diagnosed, long
from tests.problems import simulate

DESIGNS = {
    "complete": {"families": ("2pl", "gpcm", "lognormal"), "alone": 9, "missing": 0},
    "patchy": {"families": ("rasch", "poisson"), "alone": 4, "testlet_sd": (0.7, 0.9)},
}
BY_CHANCE = ["misfit_z", "flag", "permuted_floor", "simulated_floor"]


@pytest.fixture(scope="module", params=DESIGNS)
def result(request):
    return as_simulated(simulate(persons=200, **DESIGNS[request.param]))


def tables_of(result):
    fit = replace(result.fit, problem=replace(result.fit.problem))
    scores = {"classical": classical_table(fit.problem)[0].iloc[:, :6]}
    scores["wle"] = other_scores(result.prepared, fit)[0]
    return diagnose(result.prepared, fit, result.spec).tables | scores


@pytest.mark.parametrize("change", ["batches", "no short cuts"])
def test_figures_that_take_no_simulation_stay_as_they_are(result, change, monkeypatch):
    expected = tables_of(result)
    monkeypatch.setattr(problems, "_BATCH", 500)
    monkeypatch.setattr(wide, "_CELLS_PER_BLOCK", 300)
    if change == "no short cuts":
        monkeypatch.setattr(problems, "in_runs", Places)
    found = tables_of(result)
    assert found.keys() == expected.keys()
    for name in found.keys() - {"q3"}:
        tables = (each[name].drop(columns=BY_CHANCE, errors="ignore") for each in (found, expected))
        pd.testing.assert_frame_equal(*tables, atol=1e-4, obj=name)
    z = [each["person_fit"]["misfit_z"] for each in (found, expected)]
    assert np.corrcoef(z)[0, 1] > 0.9  # 20 simulations leave a twentieth of the variance


def test_the_number_of_cores_changes_no_digit(result, monkeypatch):
    monkeypatch.setattr(problems, "_BATCH", 1000)
    found = []
    for count in (1, 3):
        monkeypatch.setattr(threads, "cores", lambda count=count: count)
        found.append(tables_of(result))
    for name, table in found[0].items():
        pd.testing.assert_frame_equal(table, found[1][name], check_exact=True, obj=name)


def test_totals_are_those_of_pandas(result, monkeypatch):
    monkeypatch.setattr(problems, "_BATCH", 100)
    rng, whole = np.random.default_rng(1), result.fit.problem
    for rows in (slice(None), rng.permutation(len(whole.item)), whole.person % 5 > 0):
        problem = whole.of_responses(rows)
        x, sides = rng.normal(size=len(problem.item)), (problem.by_person, problem.by_item)
        found = problem.totals(lambda batch, x=x: (x[batch], x[batch] > 0), *sides)
        for totals, side in zip(found, sides, strict=True):
            expected = pd.DataFrame({"x": x, "above": x > 0}).groupby(side.index).sum()
            assert_allclose(totals.T, expected.reindex(range(side.size), fill_value=0))


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_single_precision_holds_responses_in_any_unit(unit):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(300, 1)) + rng.normal(size=(300, 2)).repeat(4, axis=1)
    x += rng.normal(size=x.shape)
    found, expected = (diagnosed(long(x * each), "normal").tables for each in (unit, 1))
    for name in ("q3_pairs", "eigenvalues", "split"):
        pd.testing.assert_frame_equal(found[name], expected[name], atol=1e-3, obj=name)
