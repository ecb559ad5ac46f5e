"""A mean and SD for each group, asked for or chosen."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import irt_stan
from benchmarks.coverage import chained_forms, responses, routed_test
from irt_stan.workflow.reopen import reopen
from tests import oracle
from tests.inputs import refused
from tests.problems import EACH_AND_MIXED, as_model, simulate

SHORT = {"method": "hmc", "chains": 2, "gate": {"min_ess": 150, "max_rhat": 1.03}}
FORMS = [(300, 0, 1), (300, 1.2, 0.6), (300, -0.8, 1.5)]


def two_groups(families, persons=150, **design):
    rng = np.random.default_rng(2)
    theta = np.r_[rng.normal(0, 1, persons), rng.normal(0.6, 1.5, persons)]
    data = simulate(families, alone=max(6, len(families)), **design).with_persons(theta, seed=3)
    return data, data.table().assign(arm=np.where(data.rows["person"] < persons, "a", "b"))


@pytest.mark.parametrize(("family", "name"), [("rasch", "rasch"), ("2pl", "twopl")])
def test_reading_by_sex_is_as_in_mirt(shared_data, fit, family, name):
    folder = shared_data / "pisa2009_read"
    reference = json.loads((folder / f"reference_{name}_by_female.json").read_text())
    run = fit(folder / "responses.csv", family, persons=folder / "persons.csv", group="female")
    assert run.summary["log_lik"] == pytest.approx(reference["log_lik"], abs=0.005)
    assert run.summary["n_parameters"] == reference["n_parameters"]
    assert_allclose(run.tables["groups"]["mean"], [*reference["mean"].values()], atol=0.002)
    assert_allclose(run.tables["groups"]["theta_sd"], [*reference["sd"].values()], atol=0.002)


@pytest.mark.slow(but=["mixed", "gpcm"])
@pytest.mark.parametrize("name", EACH_AND_MIXED)
def test_the_groups_means_and_sds_maximise_the_oracles_likelihood(name, tmp_path):
    data, table = two_groups(EACH_AND_MIXED[name], 150 + 300 * (name == "3pl"))
    run = data.run(tmp_path, table, group="arm")
    saved, groups = reopen(run.folder), run.tables["groups"]
    model = as_model(data.truth, saved.prepared.problem, saved.estimate)

    def log_lik(arm, mean, sd):
        items = [replace(item, difficulty=item.difficulty - mean) for item in model.items]
        rows = data.rows[table["arm"] == arm]
        rows = rows.assign(person=rows["person"] - rows["person"].min())
        return oracle.log_lik(replace(model, theta_sd=sd, items=items), rows, 0.05)

    first, second = groups[["group", "mean", "theta_sd"]].to_numpy()
    assert first[1] == 0 and "regression" not in run.tables
    assert_allclose(run.summary["log_lik"], log_lik(*first) + (best := log_lik(*second)), atol=0.05)
    for step in (*np.eye(2) / 40, *np.eye(2) / -40):
        assert log_lik("b", *(second[1:] + step)) < best
    scores = irt_stan.score(run, table)
    assert_allclose(scores["theta"], run.persons["theta"], atol=0.005)


def test_both_engines_find_the_same_groups(tmp_path):
    data, table = two_groups(("rasch", "pcm"), 100, testlet_sd=(0.7,), per_testlet=3)
    runs = [
        data.run(tmp_path / engine, table, group="arm", engine=engine, **SHORT)
        for engine in ("marginal", "joint")
    ]
    assert [run.summary["failures"] for run in runs] == [[], []]
    marginal, joint = (run.tables["groups"] for run in runs)
    for column in ("mean", "theta_sd"):
        assert_allclose(marginal[column], joint[column], atol=0.04)
    assert_allclose(marginal[["sd", "gap_sd"]], joint[["sd", "gap_sd"]], rtol=0.15)
    by_arm = runs[0].persons.groupby("arm")["theta"].mean()
    assert_allclose(by_arm, marginal["mean"], atol=0.02)


@pytest.mark.parametrize("named", [True, False])
def test_unequal_groups_on_chained_forms_get_a_population_each(rng, fit, named):
    tables, difficulty = chained_forms(rng, FORMS)
    table = pd.concat(tables).sample(frac=0.97, random_state=1)
    table = table if named else table.drop(columns="cohort")
    run = fit(table)
    assert run.summary["group"] == ("cohort" if named else "set of items")
    assert "a population for each" in run.summary["notes"][0]
    assert_allclose((run.items["difficulty"] - difficulty) / run.items["sd"], 0, atol=3.5)
    assert_allclose(irt_stan.score(run, table)["theta"], run.persons["theta"], atol=0.005)
    assert "groups" not in fit(table, group=False).tables


def test_a_newcomer_of_no_group_has_the_prior_of_the_whole_population(rng, fit):
    table = pd.concat(chained_forms(rng, FORMS)[0])
    run, some = fit(table), table[table["person"] < 20]
    unknown = irt_stan.score(run, some.drop(columns="cohort"))
    assert_allclose(
        unknown["theta"], irt_stan.score(run, some, covariates=False)["theta"], atol=0.01
    )
    assert (unknown["sd"] > irt_stan.score(run, some)["sd"]).all()


@pytest.mark.parametrize("swapped", [0, 0.1, 0.2])
def test_a_routed_test_keeps_one_population(rng, fit, swapped):
    table, difficulty = routed_test(rng, swapped=swapped)
    run = fit(table)
    assert run.summary["group"] is None
    assert abs((run.items["difficulty"] - difficulty)[20:].mean()) < 0.12


@pytest.mark.parametrize(("common", "gap"), [(4, 1.0), (10, 0.6), (10, 1.4)])
def test_two_grades_with_common_items_get_a_population_each(rng, fit, common, gap):
    difficulty = rng.uniform(-1, 1, common + 28)
    forms = (np.r_[:common, common + 14 * n + np.arange(14)] for n in (0, 1))
    tables = [
        responses(rng, rng.normal(gap * n, 1, 700), difficulty, items, 700 * n, grade=n)
        for n, items in enumerate(forms)
    ]
    found = fit(pd.concat(tables)).tables["groups"].iloc[1]
    assert abs(found["gap"] - gap) < 3 * found["gap_sd"]


@pytest.mark.parametrize("structure", ["single", "factors"])
def test_a_groups_name_does_not_change_what_is_known_of_it(rng, fit, structure):
    arm = np.repeat([0, 1], [30, 370])
    table = responses(rng, rng.normal(0, 0.6 + 0.4 * arm), np.linspace(-1, 1, 24), arm=arm)
    table["domain"], table["turned"] = table.index % 2, 1 - table["arm"]
    first, last = (
        fit(table, group=by, structure=structure).tables["groups"] for by in ("arm", "turned")
    )
    columns, size = ["theta_sd", "theta_sd_lower", "theta_sd_upper"], len(first) // 2
    assert_allclose(first[columns][:size], last[columns][size:], atol=0.06)


def test_a_small_group_takes_the_sd_of_the_largest(rng, fit):
    arm = np.repeat([0, 1, 2], [4, 100, 200])
    table = responses(rng, rng.normal(0, arm.clip(max=1)), np.linspace(-1, 1, 12), arm=arm)
    run = fit(table, "2pl", group="arm")
    assert_allclose(run.tables["groups"]["theta_sd"][[0, 2]], 1)
    assert run.summary["n_parameters"] == 24 + 2 + 1 and run.persons["sd"].min() > 0.3
    with refused("Every response of the group '0'", "hmc"):
        fit(table.assign(response=table["response"] * (table["arm"] > 0)), group="arm")


def test_an_export_names_no_group_that_is_a_person(rng, fit, tmp_path):
    table = responses(rng, rng.normal(size=60), np.zeros(5), tutor=["Pupil3", "Pupil40"] * 30)
    run = fit(table.assign(person=table["person"].map("Pupil{}".format)), group="tutor")
    folder = irt_stan.export(run, tmp_path / "plain").parent
    assert not any("Pupil" in path.read_text() for path in folder.iterdir())


def test_randomised_booklets_keep_one_population(rng, fit):
    assert fit(pd.concat(chained_forms(rng, [(300, 0, 1)] * 3)[0])).summary["group"] is None


def test_a_recovery_run_draws_each_group_from_its_own_population(rng, fit, tmp_path):
    run = fit(pd.concat(chained_forms(rng, FORMS)[0]))
    (folder := tmp_path / "recovery").mkdir()
    (folder / "run.toml").write_text(f'kind = "recovery"\n[recovery]\nrun = "../{run.folder.name}"')
    found = irt_stan.run(folder, progress=False).tables["estimates"]
    found = found[found["parameter"].isin(["group_mean", "group_sd", "difficulty"])].query("sd > 0")
    assert {*found["parameter"]} == {"group_mean", "group_sd", "difficulty"}
    assert_allclose((found["estimate"] - found["true"]) / found["sd"], 0, atol=3.5)


def test_groups_that_cannot_be_fitted_are_refused(rng, fit):
    arm = np.array(["a", "b"] * 20, dtype=object)
    table = responses(rng, rng.normal(size=40), np.zeros(4), arm=arm)
    with refused("'0' has 'a' in row 1 and 'b' in row 2", "`group` needs one value"):
        fit(table.assign(arm=table["arm"].mask(table.index == 1, "b")), group="arm")
    with refused("row 5, column 'arm'", "the group is missing", 'drop = { arm = "" }'):
        fit(table.assign(arm=table["arm"].mask(table["person"] == 1, "")), group="arm")
    with refused("'c' has under 3 persons"):
        fit(table.assign(arm=table["arm"].mask(table["person"] == 1, "c")), group="arm")
    with refused("no column of the persons", "Did you mean 'arm'?"):
        fit(table, group="arms")
    with refused("'b' shares no item"):
        fit(table.assign(item=table["item"] + table["arm"]), group="arm", disconnected="pool")


def test_a_wide_table_s_group_school_and_weight_are_no_items(rng, fit):
    table = responses(rng, rng.normal(size=60), np.zeros(5))
    wide = table.pivot(index="person", columns="item", values="response").reset_index()
    wide = wide.assign(arm=wide.index % 2, school=wide.index // 6, w=rng.uniform(1, 2, 60))
    run = fit(wide, group="arm", weight="w")
    assert (run.summary["n_items"], run.summary["n_clusters"]) == (5, 10)
    assert_allclose(irt_stan.score(run, wide)["theta"], run.persons["theta"], atol=0.005)
