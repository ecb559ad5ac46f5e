"""Covariates that shift the mean of ability."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import irt_stan
from irt_stan.workflow.reopen import reopen
from tests import oracle
from tests.inputs import refused
from tests.problems import METRICS, MIXED, QUICK, as_model, fit_without_report, simulate

TRUE = {"age": 0.03, "term: spring": 0.5}


def school(families, count, **design):
    rng = np.random.default_rng(3)
    persons = pd.DataFrame({"person": [f"p{n:04d}" for n in range(count)]})
    persons["age"] = rng.choice([100, 110, 130], count)
    persons["term"] = rng.choice(["autumn", "spring"], count)
    mean = TRUE["age"] * persons["age"] + TRUE["term: spring"] * (persons["term"] == "spring")
    theta = rng.normal(mean - mean.mean(), 1)
    return simulate(families, **design).with_persons(theta, seed=4), persons


@pytest.mark.slow(but=["2pl+gpcm"])
@pytest.mark.parametrize("families", [MIXED, METRICS, ("2pl", "gpcm")], ids="+".join)
def test_the_coefficients_maximise_the_likelihood(families, tmp_path):
    data, persons = school(families, 300, testlet_sd=(0.6,))
    run = data.run(tmp_path, persons=persons, covariates=["age", "term"], **QUICK)
    found = run.tables["regression"].set_index("covariate")
    assert run.converged
    assert list(found.index) == list(TRUE)
    assert_allclose((found["coefficient"] - pd.Series(TRUE)) / found["sd"], 0, atol=3.5)

    saved = reopen(tmp_path)
    model = as_model(data.truth, saved.prepared.problem, saved.estimate)
    values = np.column_stack([persons["age"], persons["term"] == "spring"])

    def log_lik(coefficients):
        means, total = (values - values.mean(axis=0)) @ coefficients, 0
        for mean in np.unique(means):
            items = [replace(item, difficulty=item.difficulty - mean) for item in model.items]
            posterior = oracle.Posterior(replace(model, items=items), data.rows)
            total += posterior.log_lik[means == mean].sum()
        return total

    best = log_lik(found["coefficient"].to_numpy())
    assert_allclose(run.summary["log_lik"], best, atol=0.05)
    for step in np.diag(found["sd"] / 4):
        assert max(log_lik(found["coefficient"].to_numpy() + s) for s in (step, -step)) < best


@pytest.mark.slow
def test_both_engines_find_the_same_coefficients(tmp_path):
    data, persons = school(MIXED, 120, testlet_sd=(0.6,))
    settings = {"method": "hmc", "chains": 2, "gate": {"min_ess": 150, "max_rhat": 1.03}} | QUICK
    settings |= {"persons": persons, "covariates": "age", "reference": {"term": "spring"}}
    runs = [data.run(tmp_path / name, engine=name, **settings) for name in ("marginal", "joint")]
    assert [run.summary["failures"] for run in runs] == [[], []]
    marginal, joint = (run.tables["regression"] for run in runs)
    assert list(joint["covariate"]) == ["age", "term: autumn"]
    assert_allclose((marginal["coefficient"] - joint["coefficient"]) / joint["sd"], 0, atol=0.4)
    assert_allclose(marginal["sd"], joint["sd"], rtol=0.2)
    assert_allclose(runs[0].persons["theta"], runs[1].persons["theta"], atol=0.12)
    assert irt_stan.report(runs[1].folder).read_text().count("What shifts ability</h") == 1


@pytest.mark.parametrize(
    ("family", "coefficients", "log_lik"),
    [("rasch", (0.327421, 0.446731), -3104.4437), ("2pl", (0.27312, 0.34284), -3080.4242)],
)
def test_reading_on_sex_and_background_matches_mirt(
    family, coefficients, log_lik, shared_data, tmp_path
):
    """The references are from mirt 1.46.1. TAM 4.3.25 gives the same Rasch coefficients."""
    folder = shared_data / "pisa2009_read"
    settings = {"persons": folder / "persons.csv", "covariates": ["female", "hisei"]} | QUICK
    run = fit_without_report(folder / "responses.csv", family, tmp_path, method="mml", **settings)
    assert_allclose(run.tables["regression"]["coefficient"], coefficients, atol=2e-4)
    assert_allclose(run.summary["log_lik"], log_lik, atol=0.005)


def test_covariates_that_cannot_be_used_are_refused(tmp_path):
    data, persons = school(("rasch",), 40)
    persons = persons.assign(
        years=persons["age"] / 12, school="A", income=persons["age"].mask(persons.index == 7)
    )
    persons["books"] = persons["age"].mask(persons.index == 8, -99)
    data.run(tmp_path / "an age", persons=persons, covariates="age", missing=110, **QUICK)
    for covariates, fragments in {
        ("agee",): ("'agee'", "age"),
        ("age", "years"): ("'years'", "Leave one out"),
        ("school",): ("'A' for everybody",),
        ("income",): ("p0007", "drop"),
        ("books",): ("p0008", '"-99"'),
    }.items():
        with refused(*fragments):
            data.run(tmp_path, persons=persons, covariates=covariates, missing=-99)
