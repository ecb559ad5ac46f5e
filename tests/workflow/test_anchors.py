"""A second term on the scale of the first."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import irt_stan
from irt_stan.workflow.reopen import reopen
from tests import oracle
from tests.inputs import refused
from tests.problems import EACH_AND_MIXED, MIXED, QUICK, as_model, simulate

SHIFT, SPREAD = 0.5, 1.2


def two_terms(folder, families, persons=300, **design):
    """The first is fitted, without the last two items."""
    first = simulate(families, persons=persons, alone=max(8, len(families) + 2), **design)
    theta = np.random.default_rng(5).normal(SHIFT, SPREAD, persons)
    old = first.rows["item"] < len(first.truth.items) - 2
    return first.with_rows(first.rows[old]).run(folder, **QUICK), first.with_persons(theta, seed=6)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return two_terms(tmp_path_factory.mktemp("first"), MIXED, 150, testlet_sd=(0.7,))


@pytest.mark.slow(but=["mixed"])
@pytest.mark.parametrize("name", EACH_AND_MIXED)
def test_the_mean_and_sd_maximise_the_likelihood_with_the_anchors_held(name, tmp_path):
    earlier, later = two_terms(tmp_path / "first", EACH_AND_MIXED[name], *[600] * (name == "3pl"))
    run = later.run(tmp_path / "second", anchors=earlier, **QUICK)
    assert run.converged
    anchors = run.items[:-2]
    assert anchors["flag"].str.startswith("anchor").all()
    for column in {"difficulty", "slope", "dispersion"} & set(earlier.items):
        assert_allclose(anchors[column], earlier.items[column], rtol=1e-5, err_msg=column)

    saved = reopen(run.folder)
    model = as_model(later.truth, saved.prepared.problem, saved.estimate)

    def log_lik(mean, sd):
        items = [replace(item, difficulty=item.difficulty - mean) for item in model.items]
        return oracle.log_lik(replace(model, theta_sd=sd, items=items), later.rows, 0.05)

    mean, sd = run.summary["theta_mean"], run.summary["theta_sd"]
    assert_allclose(run.summary["log_lik"], best := log_lik(mean, sd), atol=0.05)
    for step in (-0.02, 0.02):
        assert max(log_lik(mean + step, sd), log_lik(mean, sd + step)) < best
    link = run.tables["link"].set_index("quantity").loc[["change in mean", "SD"]]
    assert_allclose((link["estimate"] - [SHIFT, SPREAD]) / link["sd"], 0, atol=3.5)
    assert link["sd"].max() < 0.2
    assert_allclose(run.persons["theta"].mean(), mean, atol=0.005)


def test_hmc_takes_a_run_whose_items_are_all_anchors(tmp_path):
    data = simulate(("rasch",), persons=200, alone=10)
    earlier = data.run(tmp_path / "first", **QUICK)
    again = data.run(tmp_path / "second", anchors=earlier, method="hmc", **QUICK)
    assert again.converged and again.summary["engine"] == "marginal"
    assert_allclose(again.persons["theta"], earlier.persons["theta"], atol=0.05)


@pytest.mark.slow
def test_the_same_data_anchored_to_themselves_have_not_moved(tmp_path):
    data = simulate(MIXED, persons=200, testlet_sd=(0.7,))
    earlier = data.run(tmp_path / "first", **QUICK)
    chosen = {"run": earlier, "items": ["i0000", "i0001", "i0003", "i0007"]}
    again = data.run(tmp_path / "second", anchors=chosen, **QUICK)
    assert again.summary["n_anchors"] == 4
    assert_allclose(again.summary["theta_mean"], 0, atol=0.002)
    assert_allclose(again.summary["log_lik"], earlier.summary["log_lik"], atol=0.01)
    assert_allclose(again.items["difficulty"], earlier.items["difficulty"], atol=0.005)
    assert_allclose(again.persons["theta"], earlier.persons["theta"], atol=0.005)
    chained = data.run(tmp_path / "third", anchors=chosen | {"run": again}, **QUICK)
    errors = (run.tables["link"]["linking_error"][[0, 2]] for run in (chained, again))
    assert_allclose(*errors, rtol=0.01)


def test_both_engines_find_the_same_mean_sd_and_persons(mixed, tmp_path):
    earlier, later = mixed
    settings = {"method": "hmc", "chains": 2, "gate": {"min_ess": 150, "max_rhat": 1.03}} | QUICK
    runs = [
        later.run(tmp_path / engine, anchors=earlier, engine=engine, **settings)
        for engine in ("marginal", "joint")
    ]
    assert [run.summary["failures"] for run in runs] == [[], []]
    marginal, joint = (run.tables["link"] for run in runs)
    assert_allclose(
        (marginal["estimate"] - joint["estimate"]) / joint["sampling_error"], 0, atol=0.4
    )
    assert_allclose(marginal["sampling_error"], joint["sampling_error"], rtol=0.2)
    assert_allclose(runs[0].persons["theta"], runs[1].persons["theta"], atol=0.12)
    for run in runs:
        assert_allclose(run.items["difficulty"][:-2], earlier.items["difficulty"], rtol=1e-5)
        assert_allclose(run.persons["theta"].mean(), run.summary["theta_mean"], atol=0.03)


@pytest.mark.slow
def test_the_report_gives_the_change_and_a_new_first_fit_makes_it_stale(mixed, tmp_path):
    earlier, later = shutil.copytree(mixed[0].folder, tmp_path / "first"), mixed[1]
    run = later.run(tmp_path / "second", anchors=earlier, **QUICK)
    change = run.tables["link"]["estimate"][1]
    assert f"has changed by {change:.2f}" in irt_stan.report(run.folder).read_text()
    later.run(earlier, **QUICK)
    assert_array_equal(irt_stan.list_runs(tmp_path)["status"], ["converged", "out of date"])


def test_anchors_that_cannot_hold_are_refused(mixed, tmp_path):
    earlier, later = mixed
    table = later.table()
    with refused("No item is an anchor", "i0000", "xi0000"):
        later.run(tmp_path, table.assign(item="x" + table["item"]), anchors=earlier)
    with refused("`items` names", "i9999"):
        later.run(tmp_path, anchors={"run": earlier, "items": ["i0000", "i9999"]})
    with refused("'i0000'", '`family = "rasch"`', "`exclude`"):
        later.run(tmp_path, table.replace({"kind": {"rasch": "2pl"}}), anchors=earlier)
    with refused("no results"):
        later.run(tmp_path, anchors=tmp_path / "nowhere")
