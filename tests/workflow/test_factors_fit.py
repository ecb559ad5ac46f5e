"""Correlated factors from a DataFrame to a report."""

import json

import arviz as az
import pandas as pd
import pytest

import irt_stan
from tests.factored import simulate_factors


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = simulate_factors(("rasch", "gpcm", "logit_normal"), (5, 5, 5), persons=180)
    table = data.table().assign(person=lambda rows: "pupil-" + rows["person"])
    settings = {"structure": "factors", "method": "mml", "person_ids": False}
    folder = tmp_path_factory.mktemp("runs") / "run"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CMDSTAN", "/nowhere")
        return irt_stan.fit(table, data.rules(), folder, **settings)


def read(run, name):
    return pd.read_csv(run.folder / "out" / f"{name}.csv")


def test_mml_needs_no_cmdstan(run):
    manifest = json.loads((run.folder / "out" / "manifest.json").read_text())
    assert manifest["versions"]["cmdstan"] is None


def test_the_tables_and_draws_have_every_factor(run):
    assert run.summary["converged"] and run.summary["log_lik_error"] < 0.15
    assert list(read(run, "factors")["factor"]) == ["d0", "d1", "d2"]
    assert list(run.items["factor"]) == ["d0"] * 5 + ["d1"] * 5 + ["d2"] * 5
    pairs = read(run, "correlations")
    assert len(pairs) == 3 and (abs(pairs["correlation"] - 0.6) < 3 * pairs["sd"]).all()
    draws = az.from_netcdf(run.folder / "out" / "posterior.nc").posterior["factor_theta"]
    scores = read(run, "factor_scores").set_index(["person", "factor"])
    means = draws.mean(("chain", "draw")).to_series()
    assert len(scores) == len(means) == 3 * 180
    assert (abs(means - scores["theta"]) / scores["sd"]).max(skipna=False) < 0.25


def test_the_page_names_no_person_and_the_diagnostics_are_quiet(run):
    page = run.report_path.read_text()
    assert "Determinacy" in page and "pupil-" not in page
    status = read(run, "checks")["status"]
    assert (status == "ok").sum() >= 4 and "concern" not in set(status)
