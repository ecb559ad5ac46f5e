"""Raters' severities, and what several marks of one piece of work are worth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import irt_stan
from irt_stan.estimation.general_program import GeneralProgram
from irt_stan.estimation.rough_fit import rough_fit
from irt_stan.model.blocks import parameters_of
from irt_stan.workflow.reopen import reopen
from tests import oracle
from tests.estimation.test_programs import added_by_responses, transformed
from tests.inputs import loaded, prepared, refused
from tests.problems import QUICK, fit_without_report

SEVERITY, DIFFICULTY = np.array([1.0, 0.4, 0.0, -0.5, -0.9]), np.linspace(-1, 1, 6)
MML = {"method": "mml", "draws": 100, "progress": False, **QUICK}


def marked(persons=300, marks=2, work_sd=0.0, severity=SEVERITY, seed=1):
    """Scores of 0 to 2, with a person's raters picked at random. Also returns the abilities."""
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=persons)
    panel = rng.permuted(np.tile(np.arange(len(severity)), (persons, 1)), axis=1)
    person, item, turn = np.indices((persons, len(DIFFICULTY), marks)).reshape(3, -1)
    rater, luck = panel[person, turn], rng.normal(0, work_sd, (persons, len(DIFFICULTY)))
    eta = theta[person] + luck[person, item] - DIFFICULTY[item] - severity[rater]
    table = pd.DataFrame({"person": person, "item": item, "response": rng.binomial(2, expit(eta))})
    return table.assign(rater=[f"r{n}" for n in rater]), theta


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fit_without_report(marked()[0], "pcm", tmp_path_factory.mktemp("run"), **MML)


def as_oracle(table, problem, parameters):
    """An item for each item and rater."""
    values, severity = problem.items.values(parameters.items), parameters.items["severity"]
    each = zip(values.difficulty, values["bend"], strict=True)
    items = [
        oracle.Item("pcm", None, b + s, steps=np.diff(bend)) for b, bend in each for s in severity
    ]
    rows = table.assign(item=len(severity) * table["item"] + table["rater"].str[1:].astype(int))
    return oracle.Model(parameters.theta_sd, np.empty(0), items), rows


def test_the_likelihood_and_the_scores_are_those_of_an_item_for_each_rater(run):
    saved = reopen(run.folder)
    posterior = oracle.Posterior(*as_oracle(marked()[0], saved.prepared.problem, saved.estimate))
    assert run.summary["converged"] and run.summary["n_parameters"] == 12 + 4 + 1
    assert_allclose(run.summary["log_lik"], posterior.log_lik.sum(), rtol=0, atol=0.01)
    assert_allclose(run.persons["theta"], posterior.mean, atol=2e-3)


def test_the_joint_program_has_that_likelihood(tmp_path):
    table = marked(persons=12)[0]
    problem = prepared(tmp_path, table, {"family": "pcm", "categories": 3}).problem
    general, found, expected = GeneralProgram(problem, rough_fit(problem)), [], []
    for point in general.start(np.random.default_rng(1), 2)["inits"]:
        found.append(added_by_responses(general.data, point))
        values = general.blocks(transformed("joint", general.data, point))
        model, rows = as_oracle(table, problem, parameters_of(values))
        expected.append(oracle.joint_log_lik(model, rows, values["theta"], None))
    assert_allclose(np.diff(found), np.diff(expected), rtol=0, atol=1e-8)


def test_severities_are_recovered_and_sum_to_zero(run):
    raters = run.tables["raters"]
    assert_allclose((raters["severity"] - SEVERITY) / raters["sd"], 0, atol=3)
    assert abs(raters["severity"].sum()) < 1e-5
    assert_allclose(raters[["infit", "outfit"]], 0.93, atol=0.15)
    assert run.summary["mark_correlation"] < 0.04 and "rater fit" not in run.summary["concerns"]


def test_copies_of_a_mark_add_nothing_to_the_reliability():
    once = marked(marks=1, severity=np.zeros(1))[0]
    copies = pd.concat([once.assign(rater=name) for name in "abcd"])
    single, fourfold = (fit_without_report(each, "pcm", **MML).summary for each in (once, copies))
    assert fourfold["mark_correlation"] > 0.98
    assert_allclose(fourfold["reliability"], single["reliability"], atol=0.05)


def test_intervals_cover_where_marks_share_the_luck_of_the_work():
    table, theta = marked(persons=600, marks=5, work_sd=1.0)
    run = fit_without_report(table, "pcm", **MML)
    persons = run.persons
    assert_allclose(
        run.summary["reliability"], np.corrcoef(persons["theta"], theta)[0, 1] ** 2, atol=0.03
    )
    # The model has no term for that luck, which shrinks its scale.
    shrunk = theta * np.polyfit(theta, persons["theta"], 1)[0]
    assert 0.92 < ((persons["lower"] < shrunk) & (shrunk < persons["upper"])).mean() < 0.98
    scores = irt_stan.score(run, table.query("person < 10"))
    assert_allclose(scores[["theta", "sd"]], persons[["theta", "sd"]][:10], atol=0.02)


def test_a_score_allows_for_a_known_rater_and_is_less_sure_under_a_stranger(run):
    work = pd.DataFrame({"item": range(6), "response": 1})
    table = pd.concat([work.assign(person=name, rater=name) for name in ("r0", "r2", "r4", "x")])
    scores = irt_stan.score(run, table).set_index("person")
    assert scores["theta"]["r0"] > scores["theta"]["r2"] + 0.5 > scores["theta"]["r4"] + 1
    assert abs(scores["theta"]["x"] - scores["theta"]["r2"]) < 0.15
    assert scores["sd"]["x"] > 1.2 * scores["sd"]["r2"]


def test_a_harsher_panel_is_no_fall_in_ability(run, tmp_path):
    later = marked(severity=SEVERITY[:2], seed=2)[0]
    linked = fit_without_report(later, "pcm", tmp_path, anchors=run, **MML)
    assert abs(linked.summary["theta_mean"]) < 0.2


def test_a_rater_who_marks_at_random_is_flagged():
    table = marked(marks=3)[0]
    at_random = np.random.default_rng(1).choice([0, 2], len(table))
    table["response"] = table["response"].mask(table["rater"] == "r2", at_random)
    raters = fit_without_report(table, "pcm", **MML).tables["raters"]
    # The noise that r2 adds to the model puts the others on the edge of `overfit`.
    assert raters["rater"][raters["flag"] == "misfit"].tolist() == ["r2"]


def test_a_wide_table_with_a_row_for_each_rater_is_the_same(tmp_path):
    long = marked(persons=20)[0].assign(item=lambda rows: "k" + rows["item"].astype("str"))
    wide = long.pivot(index=["person", "rater"], columns="item", values="response").reset_index()
    found = [
        loaded(tmp_path, each).rows[["person", "item", "rater", "response"]]
        for each in (long, wide)
    ]
    pd.testing.assert_frame_equal(*found)


def test_one_raters_second_mark_is_refused_and_without_raters_any_is(tmp_path):
    table = marked(persons=5)[0]
    with refused("twice"):
        loaded(tmp_path, pd.concat([table, table[:1]]))
    with refused("twice"):
        loaded(tmp_path, table, rater=False)


def test_raters_who_share_no_work_are_refused_and_the_remedy_works(tmp_path):
    table = marked(persons=40)[0]
    table["rater"] += np.where(table["person"] < 20, "a", "b")
    with refused("2 groups that share no work", "'r0a'", "'r0b'", 'disconnected = "pool"'):
        prepared(tmp_path, table, {"family": "pcm"})
    assert (
        len(prepared(tmp_path, table, {"family": "pcm"}, disconnected="pool").problem.items.raters)
        == 10
    )


def test_mml_refuses_what_only_a_prior_can_settle(tmp_path):
    table = marked(persons=40)[0]
    nested = table.assign(rater=table["rater"] + np.where(table["item"] < 3, "a", "b"))
    lenient = table.assign(response=table["response"].mask(table["rater"] == "r1", 2))
    for each, cause in ((nested, "share no item"), (lenient, "'r1' gave only the highest")):
        with refused(cause, '"hmc"'):
            prepared(tmp_path, each, {"family": "pcm"}, method="mml")
        assert prepared(tmp_path, each, {"family": "pcm"}).problem.items.raters


def test_pupils_who_mark_each_other_are_not_named_on_the_page():
    table = marked(persons=60)[0]
    table = table.assign(
        person="pupil-" + table["person"].astype("str"), rater="pupil-" + table["rater"].str[1:]
    )
    page = irt_stan.fit(table, "pcm", **MML).report_path.read_text()
    assert "Rater 1" in page and "pupil-" not in page
