"""Recovery runs, from run.toml to the report."""

from dataclasses import replace

import numpy as np
import pytest
import tomli_w
from numpy.testing import assert_allclose
from scipy import stats

import irt_stan
from irt_stan.cli import main
from irt_stan.errors import FitTimeoutError
from irt_stan.estimation.fit import Fit, Verdict
from irt_stan.estimation.fitting import fit
from irt_stan.model.estimate import summarise
from irt_stan.spec.file import read_spec
from irt_stan.store.manifest import input_hashes
from irt_stan.workflow.kinds.recovery import carry_out
from tests.inputs import long_table, refused, write

DATA = {"path": "responses.csv", "persons": "persons.csv", "items": "items.csv"}
DESIGN = {"data": {"path": "responses.csv"}, "items": [{"family": "rasch"}]}


def write_run(folder, **settings):
    folder.mkdir(exist_ok=True)
    (folder / "run.toml").write_text(tomli_w.dumps({"kind": "recovery"} | settings))
    return folder


def outputs_of(folder, **settings):
    """Without the report, which takes longer than these fits."""
    return carry_out(folder, read_spec(write_run(folder, **settings))).outputs


def of_block(tables, parameter):
    return tables["estimates"][tables["estimates"]["parameter"] == parameter]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    data = irt_stan.simulate(family="rasch", persons=400, testlets=1, testlet_sd=0).responses
    folder = tmp_path_factory.mktemp("runs") / "source"
    with pytest.MonkeyPatch.context() as patch:  # its report would take longer than its fit
        patch.setattr("irt_stan.reports.page.write_report", lambda *_, **__: None)
        return irt_stan.fit(data.sample(frac=0.8, random_state=1), "rasch", folder, method="mml")


def test_a_fits_items_are_the_truth_and_its_persons_are_drawn_afresh(source):
    recovery = {"run": "../source", "replicates": 4}
    outputs = outputs_of(source.folder.parent / "again", recovery=recovery)
    summary, tables = outputs.summary, outputs.tables
    assert (summary["method"], summary["converged"]) == ("mml", True)
    assert summary["n_responses"] == source.summary["n_responses"]
    difficulty, theta = of_block(tables, "difficulty"), of_block(tables, "theta")
    assert_allclose(difficulty["true"], np.tile(source.items["difficulty"], 4), rtol=1e-5)
    assert theta["true"].std() == pytest.approx(source.summary["theta_sd"], rel=0.06)
    found = tables["recovery"].set_index("parameter").loc["theta"]
    assert found["coverage"] == pytest.approx(0.95, abs=0.02)
    assert found["rmse"] == pytest.approx(np.sqrt((source.persons["sd"] ** 2).mean()), rel=0.06)
    orders = [stats.spearmanr(o["true"], o["estimate"])[0] for _, o in theta.groupby("replicate")]
    assert found["spearman"] == pytest.approx(np.mean(orders))


def test_an_override_counts_even_if_it_is_the_default(source):
    folder = source.folder.parent / "override"
    specs = [
        read_spec(write_run(folder, recovery={"run": "../source"}, fit=own))
        for own in ({}, {"method": "hmc"})
    ]
    methods = [spec.refit_spec(read_spec(source.folder)).fit.method for spec in specs]
    assert methods == ["mml", "hmc"]
    assert input_hashes(folder, specs[0], {}) != input_hashes(folder, specs[1], {})


def test_given_values_are_recovered_on_the_centred_scale(tmp_path):
    made = irt_stan.simulate(tmp_path, family="logit_normal", persons=60, testlets=3)
    made.persons["true_theta"] += 3
    made.items["true_difficulty"] += 3
    write(tmp_path / "persons.csv", made.persons)
    write(tmp_path / "items.csv", made.items)
    settings = {"chains": 2, "draws": 100, "gate": {"min_ess": 20, "max_rhat": 1.2}}
    model = {"items": [{"family": "logit_normal"}], "model": {"structure": "testlet"}}
    tables = outputs_of(tmp_path, data=DATA, fit=settings, **model).tables
    centre = made.persons["true_theta"].mean()
    assert_allclose(of_block(tables, "difficulty")["true"], made.items["true_difficulty"] - centre)
    found = tables["recovery"].set_index("parameter")
    assert found.loc["difficulty", "rmse"] < 2 / np.sqrt(60)
    assert found.loc["theta", "coverage"] > 0.85


def test_what_mml_cannot_estimate_is_counted(tmp_path):
    scores = {name: np.arange(200) % 3 for name in "abcde"}
    columns = {"true_difficulty": [0, 0, 0, 30, 15], "true_step_1": [0, 0, 0, 0, -15]}
    write(tmp_path / "responses.csv", long_table(scores, **columns))
    settings = {"items": [{"family": "pcm"}], "fit": {"method": "mml"}}
    outputs = outputs_of(tmp_path, **DESIGN | settings, recovery={"values": {"theta_sd": 1}})
    difficulty = of_block(outputs.tables, "difficulty")
    # Nobody scores on d. Nobody reaches e's top category, so its difficulty is another quantity.
    assert difficulty["name"][difficulty["estimate"].isna()].tolist() == ["d", "e"]
    assert "6 true values have no estimate" in outputs.summary["notes"][0]


@pytest.mark.slow
def test_failed_replicates_are_counted_and_the_report_can_name_nobody(source, monkeypatch):
    failures = [["Stuck on P001."], []]

    def refit(problem, settings):
        if not failures:
            raise FitTimeoutError("Too slow.")
        return replace(fit(problem, settings), verdict=Verdict(failures.pop(0), {}, {}))

    monkeypatch.setattr("irt_stan.analysis.studies.recovery.fit", refit)
    recovery = {"run": "../source", "replicates": 3}
    folder = source.folder.parent / "mishaps"
    write_run(folder, recovery=recovery, report={"person_ids": False})
    assert main(["run", str(folder)]) == 3
    run = irt_stan.Run(folder)
    assert run.tables["replicates"]["status"].tolist() == ["not_converged", "ok", "timed_out"]
    assert run.tables["replicates"]["reason"][0] == "Stuck on P001."
    assert (run.summary["replicates_used"], run.summary["shown_replicate"]) == (1, 2)
    assert run.tables["recovery"]["compared"][0] == run.summary["n_persons"]
    page = run.report_path.read_text()
    assert "1 of 3 refits timed out" in page and "Observed against expected" in page
    assert "P001" not in page
    assert irt_stan.report(folder).read_text() == page


def test_a_run_in_which_every_refit_fails_says_so(source):
    folder = source.folder.parent / "slow"
    write_run(folder, recovery={"run": "../source"}, fit={"method": "hmc", "timeout": 1e-6})
    run = irt_stan.run(folder)
    assert run.summary["statuses"]["timed_out"] == 1 and not run.converged
    assert "No refit finished" in run.report_path.read_text()


def exact_fit(width):
    """The closed-form posterior of a log-normal model whose SDs are all known to be 1."""

    def refit(problem, settings):
        n_persons, n_items = len(problem.persons), len(problem.items.names)
        x = np.hstack([np.eye(n_persons)[problem.person], -np.eye(n_items)[problem.item]])
        covariance = np.linalg.inv(x.T @ x + np.eye(n_persons + n_items))
        mean = covariance @ x.T @ np.log(problem.observed.value)
        rng = np.random.default_rng(settings.seed)
        both = rng.multivariate_normal(mean, width**2 * covariance, (1, 99))
        both -= both[..., :n_persons].mean(axis=2, keepdims=True)
        draws = {"theta": both[..., :n_persons], "difficulty": both[..., n_persons:]}
        draws |= {name: np.ones((1, 99, 1)) for name in ("theta_sd", "dispersion")}
        draws["dispersion"] *= rng.lognormal(0, 1e-6, (1, 99, 1))
        estimates = {name: summarise(values, 0.95) for name, values in draws.items()}
        no_effects = np.empty(0), np.empty(0)
        verdict = Verdict([], {}, {})
        return Fit(problem, "hmc", "joint", "", draws, estimates, no_effects, {}, verdict, None)

    return refit


@pytest.fixture
def normal_model(tmp_path):
    write(tmp_path / "responses.csv", long_table({name: np.arange(1, 21) for name in "abcd"}))
    known = {"location": 0, "scale": 1e-6}
    return DESIGN | {
        "recovery": {"truth": "prior", "replicates": 30, "ranked_draws": 49},
        "items": [{"family": "lognormal", "dispersion_prior": known}],
        "model": {"theta_sd": 1},
        "priors": {"difficulty_mean": known, "difficulty_sd": known},
    }


def test_an_exact_posterior_is_calibrated(tmp_path, normal_model, monkeypatch):
    monkeypatch.setattr("irt_stan.analysis.studies.recovery.fit", exact_fit(width=1))
    outputs = outputs_of(tmp_path, **normal_model)
    assert outputs.summary["calibrated"] is True
    assert {"theta", "difficulty", "log_lik"} <= set(outputs.tables["calibration"]["parameter"])


@pytest.mark.slow
def test_a_narrow_posterior_fails_at_the_top_of_the_report(tmp_path, normal_model, monkeypatch):
    monkeypatch.setattr("irt_stan.analysis.studies.recovery.fit", exact_fit(width=0.8))
    run = irt_stan.run(write_run(tmp_path, **normal_model))
    assert run.summary["calibrated"] is False
    opening = run.report_path.read_text().partition("</section>")[0]
    assert "Calibration failed" in opening and "For abilities: intervals too narrow" in opening


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, ["needs a design", "`run`"]),
        (DESIGN | {"recovery": {"run": "../source"}}, ["Leave out [data] and [[items]]"]),
        (DESIGN | {"recovery": {"truth": "estimates"}}, ["needs a finished fit"]),
        (DESIGN | {"replicates": 5}, ["It belongs in [recovery]"]),
        (DESIGN | {"recovery": {"values": {"slop": 1}}}, ["Did you mean 'slope'"]),
        ({"recovery": {"run": "../source", "values": {"slope": 1}}}, ['truth = "given"']),
        ({"recovery": {"run": "../nowhere"}}, ["no results"]),
        ({"recovery": {"run": "../source", "truth": "posterior"}}, ["mml", "no posterior"]),
        ({"recovery": {"run": "../source"}, "fit": {"engine": "joint"}}, ["mml integrates"]),
        (
            {
                "recovery": {"run": "../source", "truth": "prior"},
                "fit": {"method": "hmc", "draws": 50},
            },
            ["`ranked_draws`, 99"],
        ),
    ],
)
def test_bad_settings_are_refused(source, settings, message):
    with refused(*message):
        irt_stan.run(write_run(source.folder.parent / "bad", **settings))
