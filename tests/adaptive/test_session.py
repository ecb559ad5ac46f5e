"""Choice, stopping and results, against closed forms, `score` and simulated truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import irt_stan
from irt_stan import InputError
from irt_stan.analysis.adaptive.administration import Administration
from irt_stan.analysis.adaptive.pool import Answer
from irt_stan.cli import main
from irt_stan.workflow.adaptive_design import prepare_design
from tests.problems import fit_without_report, simulate


def responses(truth, theta, seed=0):
    return truth.answers(np.array([[theta]]), seed).set_index("item")["response"]


def administered(bank, recorded, **settings):
    session, asked = irt_stan.Session(bank, **settings), []
    while items := session.next():
        for item in items:
            session.record(item, recorded[item])
        asked += items
    return asked, session.result()


def simulated(design, truth, theta, rng, name="new"):
    """Without the reading of each answer, for tests of many persons."""
    test = Administration(design, name)
    right = 1.0 * (rng.random(120) < expit(truth.items["a"] * (theta - truth.items["b"])))
    while not test.stop():
        for item in test.choose():
            test.record(item, [Answer(item, right[item], 1, 0, 0, 0, right[item])])
    return test


def test_the_result_is_that_of_score_and_of_plain_quadrature(bank, truth):
    recorded = responses(truth, 0.8)
    asked, result = administered(bank, recorded, length=12, batch=5)
    assert len(set(asked)) == 12 and result.stopped == "length" and result.misfit == ""
    scored = irt_stan.score(bank, recorded[asked].reset_index().assign(person="new")).iloc[0]
    for name in ("theta", "sd", "lower", "upper", "wle", "sum_score"):
        assert getattr(result, name) == pytest.approx(scored[name])

    items, grid = bank.items.set_index("item"), np.linspace(-5, 5, 501)[:, None]
    chance = pd.DataFrame(
        expit(items["slope"].to_numpy() * (grid - items["difficulty"].to_numpy())),
        columns=items.index,
    )
    log_lik = np.log(np.where(recorded[asked], chance[asked], 1 - chance[asked])).sum(axis=1)
    others = softmax(log_lik - grid[:, 0] ** 2 / 2) @ chance.drop(columns=asked).sum(axis=1)
    assert result.score == pytest.approx((recorded[asked].sum() + others) / 120, abs=0.01)
    assert result.rank == 1 + (bank.persons["theta"] > result.theta).sum()
    for rank, end in ((result.rank_best, result.upper), (result.rank_worst, result.lower)):
        assert rank == pytest.approx((bank.persons["theta"] > end).sum(), abs=20)


def test_the_command_keeps_no_state_and_agrees_with_a_session(bank, truth, tmp_path, capsys):
    recorded, path = responses(truth, -0.5), tmp_path / "answers.csv"
    asked, result = administered(bank, recorded, length=6, batch=2)
    command = ["next", str(bank.folder), str(path), "--length", "6", "--batch", "2"]
    path.write_text("")
    printed = []
    while main([*command, "--out", str(tmp_path / "result.csv")]) == 0:
        if not (items := (said := capsys.readouterr()).out.splitlines()):
            break
        recorded[printed := printed + items].sort_index().to_csv(path)
    assert printed == asked
    assert "Stopped at the length: 6 answers" in said.err and "rank of 601" in said.err
    assert pd.read_csv(tmp_path / "result.csv")["theta"][0] == pytest.approx(result.theta, abs=1e-5)


def test_a_failed_item_is_missing_and_is_not_asked_again(bank, tmp_path):
    first = irt_stan.Session(bank, batch=3).next()
    (path := tmp_path / "answers.csv").write_text(
        f"item;response\n{first[0]};\n{first[1]};ERROR\n{first[2]};\n{first[2]};C\n"
    )
    session = irt_stan.Session(bank, path, length=120, batch=120)
    assert len(left := session.next()) == 117 and not {*left} & {*first}
    assert (session.result().n_responses, session.result().n_failed) == (1, 2)
    assert session.result().sum_score == 1


def test_an_item_that_is_claimed_and_then_answered_costs_only_its_exposure():
    table = simulate(("poisson",), alone=6).table()
    session = irt_stan.Session(fit_without_report(table, "poisson", method="mml"), budget=50)
    (item,) = session.next()
    session.record(item, None)
    session.record(item, 1, exposure=2.5)
    assert session.result().cost == pytest.approx(2.5)


def test_an_exhausted_bank_gives_the_observed_score(bank, truth):
    recorded = responses(truth, 0)
    session = irt_stan.Session(bank, recorded.reset_index(), length=500)
    assert session.next() == [] and "no item left" in repr(result := session.result())
    assert [result.score_lower, result.score_upper] == pytest.approx([recorded.mean()] * 2)


@pytest.mark.parametrize(
    "text, settings, message",
    [
        ("item,response\nq1000,1", {}, "has the item 'q1000'.*Did you mean 'q100'"),
        ("item,response\nq1,2", {}, "row 2.*'q1' has 2.*0 or 1"),
        ("item,response\nq1,1\nq1,0", {}, "duplicates"),
        ("q1,1", {}, "header item,response"),
        ("q1,1\nq2,0", {}, "header item,response"),
        ("item,response\nq1,1\nq2,timeout", {}, "row 3.*leave it empty or write error"),
        ("person,item,response\nbob,q1,1", {"name": "Bob"}, "Write them alike"),
        ("item,response", {"budget": 5}, "needs costs"),
        ("person,item,response\na,q1,1\nb,q1,0", {}, "answers of 'a', 'b'.*`name`"),
        ("item,response", {"versus": "p6000"}, "Did you mean 'p[0-9]+'"),
        ("item,response", {"cut": 500}, "far off the scale"),
        ("item,response", {"cut": 0, "versus": "p1"}, "one question"),
        ("item,response", {"shares": {"w": 1}}, "No item has the domain 'w'"),
        ("item,response", {"max_use": 0.5}, "needs a `name`"),
        ("item,response", {"lenght": 5}, "Did you mean 'length'"),
        ("item,response", {"budget": 0.5, "cost": "minutes"}, "buys nothing"),
    ],
)
def test_bad_input_is_explained(bank, tmp_path, text, settings, message):
    (path := tmp_path / "answers.csv").write_text(text + "\n")
    with pytest.raises(InputError, match=message):
        irt_stan.Session(bank, path, **settings)


def test_a_refused_answer_leaves_the_session_as_it_was(bank):
    session = irt_stan.Session(bank)
    (item,) = session.next()
    for response in (7, []):
        with pytest.raises(InputError):
            session.record(item, response)
    assert session.next() == [item]
    session.record(item, True)
    with pytest.raises(InputError, match="has its answer already"):
        session.record(item, 0)
    assert session.result().n_responses == 1


def test_it_stops_at_the_precision_and_no_later(bank, truth):
    recorded = responses(truth, 0.3)
    asked, result = administered(bank, recorded, precision=0.35)
    assert result.stopped == "precision" and 0.32 < result.sd <= 0.35
    replayed = irt_stan.replay(bank, recorded.reset_index().assign(person="a"), precision=0.35)
    assert replayed.persons["n_responses"][0] == len(asked)
    assert replayed.persons["theta"][0] == pytest.approx(result.theta)


def test_costs_budgets_and_shares(bank, truth):
    items, rng = truth.items, np.random.default_rng(0)

    def chosen(**settings):
        design = prepare_design(bank.folder, settings).design
        return items.iloc[simulated(design, truth, 0, rng).answered]

    cheap, plain = chosen(budget=20, cost="minutes", batch=3), chosen(length=20)
    assert cheap["minutes"].sum() == 20
    assert (cheap["domain"] == "z").sum() < (plain["domain"] == "z").sum()
    shared = chosen(length=12, batch=5, shares={"x": 3, "z": 1})
    assert shared["domain"].value_counts().to_dict() == {"x": 9, "z": 3}
    assert set(chosen(length=12, shares_by="domain")["domain"].value_counts()) == {4}


def test_no_item_is_used_much_beyond_the_cap(bank, truth):
    design, rng = (
        prepare_design(bank.folder, {"length": 5, "max_use": 0.2}).design,
        np.random.default_rng(0),
    )
    used = [simulated(design, truth, rng.normal(), rng, f"n{n}").asked for n in range(400)]
    assert np.mean(used, axis=0).max() < 0.2 + 3 * np.sqrt(0.2 * 0.8 / 400)


@pytest.mark.slow(but=["question0"])
@pytest.mark.parametrize("question", [{"cut": 0.5}, {"versus": "p7"}])
def test_a_tie_is_seldom_settled_and_a_clear_gap_is(bank, truth, question):
    """A tie is the worst case: a 90% interval, looked at as often, would leave it in a third."""
    design = prepare_design(bank.folder, question | {"error_rate": 0.1, "length": 50}).design
    rng, (_, mean, sd) = np.random.default_rng(0), design.question.mark

    def sides(gap, count):
        abilities = rng.normal(mean + gap, sd, count)
        return [
            design.question.side(simulated(design, truth, each, rng).posterior)
            for each in abilities
        ]

    assert sides(0, 200).count(None) >= 180
    assert sides(1.5, 40).count("above") >= 36 and sides(-1.5, 40).count("below") >= 36


@pytest.mark.slow
def test_a_specialist_and_a_contaminated_model_are_named(bank, truth):
    def flagged(rows, length=60):
        found = irt_stan.replay(bank, rows, length=length, progress=False)
        return found.persons["misfit"]

    rng = np.random.default_rng(5)
    sound = truth.answers(rng.normal(size=(150, 1)), 1)
    assert (flagged(sound) != "").mean() <= 0.04
    special = truth.answers(np.tile([2, -0.5, -0.5], (30, 40)), 2)
    assert flagged(special).str.contains("better in the domain 'x'").mean() >= 0.8
    leaked = truth.answers(np.full((30, 1), -1.5), 3)
    leaked["response"] |= rng.random(len(leaked)) < 0.5
    assert flagged(leaked, 120).str.contains("seen before").mean() >= 0.9


def test_replay_beats_its_rivals_covers_and_writes_its_files(bank, truth, tmp_path, capsys):
    theta = np.random.default_rng(8).normal(size=(300, 1))
    rows, out = truth.answers(theta, 9), tmp_path / "replay.csv"
    rows.loc[0, "response"] = 9
    rows.to_csv(path := tmp_path / "new.csv", index=False)
    command = ["replay", str(bank.folder), str(path), "--out", str(out), "--length"]
    assert main([*command, "15"]) == 0
    persons, table = pd.read_csv(out), pd.read_csv(tmp_path / "replay-by-length.csv")
    assert set(irt_stan.score(bank, rows.tail(5))) <= set(persons)
    assert "has 9" in persons["unscored"][0] and set(persons["n_responses"][1:]) == {15}
    covered = (persons["lower"] < theta[:, 0]) & (theta[:, 0] < persons["upper"])
    assert 0.91 < covered[1:].mean() < 0.985
    last = table[table["length"] == 15].set_index("design")
    assert (
        last["theta_error"]["adaptive"]
        < last["theta_error"]["fixed"]
        < last["theta_error"]["random"]
    )
    assert last["score_coverage"].between(0.91, 0.985).all()
    assert "Best fixed form" in (tmp_path / "replay-by-length.svg").read_text()
    assert main([*command, "5"]) == 2 and "would be replaced" in capsys.readouterr().err
