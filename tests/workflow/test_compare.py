"""Comparisons from the command line and from Python, through to their reports."""

import base64
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irt_stan
from irt_stan.cli import main
from irt_stan.reports.page import write_report
from irt_stan.spec.section import ReportSpec
from irt_stan.store.outputs import read_outputs
from tests.comparisons import compared, fitted, pupils, score_files, without_reports
from tests.inputs import refused, write


@pytest.fixture(scope="module")
def battery():
    """Responses, and a table in which seven pupils speak Faroese and are in a year of their own."""
    truth = irt_stan.simulate(family="logit_normal", persons=120, testlets=2, items_per_testlet=4)
    responses = truth.responses.assign(person="kid" + truth.responses["person"])
    persons = responses.groupby("person")["response"].median().reset_index(name="test")
    language = np.repeat(["Faroese", "Welsh", "English", "", "Manx"], [7, 20, 78, 12, 3])
    return responses, persons.assign(language=language, year=np.repeat(["F", "1"], 60))


@pytest.fixture(scope="module")
def run(battery, tmp_path_factory):
    return fitted(battery[0], "logit_normal", tmp_path_factory.mktemp("runs") / "whole")


@pytest.fixture(scope="module")
def full(battery, run):
    """A run against itself and the raw benchmark, with every table that pupils can have."""
    return irt_stan.compare(
        {"<b>now</b>": run, "$again$": run},
        run.folder.parent / "comparison",
        raw_benchmark=True,
        persons=battery[1],
        within="year",
        subgroups="language",
        outside={"value": "test", "risk": {"column": "test", "at_most": 0.4}},
        movers=run.folder.parent / "private" / "movers.csv",
        most_movers=5,
    )


def texts(out):
    """Of every file, and of the pictures inside the report."""
    found = {path.name: path.read_text() for path in out.rglob("*") if path.is_file()}
    pictures = re.findall(r"base64,([\w+/=]+)", found["report.html"])
    found["report.html"] = re.sub(r"base64,[\w+/=]+", "", found["report.html"])
    return found | {
        f"picture {n}": base64.b64decode(own).decode() for n, own in enumerate(pictures)
    }


def page_without_figures(comparison, monkeypatch):
    monkeypatch.setattr("irt_stan.reports.page.svg", lambda plot: "")
    out = comparison.folder / "out"
    write_report(out, read_outputs(out), ReportSpec(person_ids=True))
    return comparison.report_path.read_text()


def test_a_run_against_itself_shows_no_movement(full):
    own = {
        name: table[table["variant"] == "$again$"]
        for name, table in full.tables.items()
        if "variant" in table
    }
    moved = own["movement"][["median_abs_z", "p90_abs_z", "higher", "lower", "same_band"]]
    assert moved.to_numpy().tolist() == [[0, 0, 0, 0, 1]] * 3
    assert (own["agreement"][["pearson", "spearman"]] == 1).all(axis=None)
    assert set(own["subgroups"]["movement"].dropna()) == set(own["criteria"]["difference"]) == {0}
    assert list(own["criteria"]["verdict"]) == ["cannot tell"] * 5


def test_the_raw_benchmark_is_each_persons_mean_response(battery, run, full):
    raw = battery[0].groupby("person")["response"].mean()
    theta = run.persons.set_index("person")["theta"]
    row = full.tables["agreement"].query("variant == 'raw score' and year == 'F'").iloc[0]
    assert row["pearson"] == pytest.approx(raw[:60].corr(theta), abs=0.0025)  # rounded to 0.005


def test_no_file_or_figure_names_a_pupil_or_a_small_level(full):
    found = texts(full.folder / "out")
    assert {"subgroups.svg", "roc.svg", "wright_maps.svg", "picture 4"} <= found.keys()
    assert "English" in found["subgroups.svg"]  # so a name in a figure would be seen
    assert not [name for name, text in found.items() if re.search("kidP|Faroese|Manx", text)]
    assert "<b>now</b>" not in found["report.html"]


def test_the_report_is_the_same_bytes_twice(full):
    before = full.report_path.read_bytes()
    full.report_path.unlink()
    assert irt_stan.report(full.folder).read_bytes() == before


def test_movers_are_listed_apart_and_only_on_request(tmp_path):
    table = pupils(50)
    compared(score_files(table), tmp_path / "c")
    assert not [path for path in tmp_path.rglob("*.csv") if "reference_band" in path.read_text()]
    z = table.set_index("id").transform(lambda x: (x - x.mean()) / x.std())
    for _ in range(2):  # a list that has gone is written again
        compared(score_files(table), tmp_path / "c", movers=tmp_path / "m.csv", most_movers=5)
        listed = pd.read_csv(tmp_path / "m.csv")["id"]
        assert list(listed) == list((z["new"] - z["old"]).abs().nlargest(5).index)
        (tmp_path / "m.csv").unlink()


def test_movers_go_in_no_out_folder_and_overwrite_nothing(run, tmp_path):
    write(mine := tmp_path / "mine.csv", "precious")
    for path, words in (
        (tmp_path / "c" / "out" / "m.csv", "names pupils"),
        (tmp_path / "c" / "x" / ".." / "out" / "figures" / "m.csv", "names pupils"),
        (run.folder / "out" / "m.csv", "Name a file elsewhere"),
        (mine, "would be replaced"),
        (mine / "m.csv", "is a file"),
    ):
        with refused(words):
            compared([run, run], tmp_path / "c", movers=path)
    assert mine.read_text() == "precious"


@pytest.mark.slow
def test_the_fits_of_one_variant_are_compared_apart_even_if_named_alike(battery, run, tmp_path):
    responses, persons = battery
    year = responses["person"].map(persons.set_index("person")["year"])
    halves = [fitted(responses[year == y], "logit_normal", tmp_path / y / "fit") for y in "F1"]
    variants = {"whole": run, "by year": halves}
    found = compared(variants)
    assert list(found.tables["agreement"]["n"]) == [60, 60, 120]
    assert "compared apart" in found.summary["notes"][0]
    assert found.tables["wright"]["run"].nunique() == 3
    log_lik, count = (sum(r.summary[key] for r in halves) for key in ("log_lik", "n_parameters"))
    bic = found.tables["likelihood"]["value"].iloc[-1]
    assert bic == pytest.approx(-2 * log_lik + count * np.log(len(persons)))
    by_year = compared(variants, persons=persons, within="year")
    assert by_year.summary["notes"] == []
    assert set(by_year.tables["agreement"]["pearson"]) == set(found.tables["agreement"]["pearson"])


@pytest.mark.slow
def test_a_comparison_is_out_of_date_after_a_refit_or_new_attributes(battery, run, tmp_path):
    def status():
        return irt_stan.list_runs(tmp_path / "c")["status"][0]

    def again():
        with without_reports():
            return irt_stan.run(tmp_path / "c")

    copy = shutil.copytree(run.folder, tmp_path / "copy")
    write(tmp_path / "persons.csv", battery[1])
    marker = compared([run, copy], tmp_path / "c", persons=tmp_path / "persons.csv").report_path
    marker.write_text("untouched")
    assert again().report_path.read_text() == "untouched"
    fitted(battery[0][battery[0]["person"] != "kidP001"], "logit_normal", copy)
    assert status() == "out of date"
    assert again().summary["n_persons"] == 119
    assert status() == "converged"
    write(tmp_path / "persons.csv", battery[1][:50])
    assert status() == "out of date"


@pytest.mark.slow
def test_four_policies_have_their_rank_intervals_side_by_side():
    rng, skill = np.random.default_rng(1), {"c": 0.1, "d": -1.5, "a": 1.5, "b": 0.0}
    rows = pd.DataFrame([(p, i) for p in skill for i in range(30)], columns=["person", "item"])
    rows["response"] = np.exp(rows["person"].map(skill) + rng.normal(0, 0.5, len(rows)))
    short = {"method": "hmc", "chains": 2, "warmup": 150, "draws": 150, "max_draws": 150}
    run = fitted(rows, "lognormal", **short)
    plain = pd.DataFrame({"id": [*"abcd"], "score": [1, 2, 2, 3]})
    found = irt_stan.compare({"fit": run, "again": run, "plain": plain})
    ranks = found.tables["ranks"].set_index(["variant", "person"])
    board = run.tables["leaderboard"].set_index("person")[list(ranks.columns)]
    assert ranks.loc["fit"].to_dict("index") == board.to_dict("index")
    assert ranks.loc["plain"]["rank"].to_dict() == {"d": 1, "b": 2, "c": 2, "a": 4}
    assert ranks.loc["plain"]["rank_best"].isna().all()
    assert "Does the ranking hold?" in found.report_path.read_text()
    # Leaving out one of four changes the fit too much for importance sampling.
    loo = found.tables["criteria"].query("criterion == 'PSIS-LOO'").iloc[0]
    assert "Pareto k is too high" in loo["note"] and np.isnan(loo["lower"])


def test_a_report_is_made_when_next_to_nothing_can_be_said():
    table = pupils(12).assign(new=1.0, sex=[*"fm"] * 6, se=0.3)
    outside = {"value": "test", "risk": {"column": "test", "at_most": -99}}
    files = score_files(table, "test", "sex", "se")
    page = irt_stan.compare(files, subgroups="sex", outside=outside).report_path.read_text()
    assert "could not be compared" in page and "(hidden)" in page


def test_a_report_needs_no_criterion(monkeypatch):
    found = compared(score_files(pupils(8)), likelihood=False, report={"person_ids": True})
    page = page_without_figures(found, monkeypatch)
    assert "no outside measure" in page and "Which is better?" not in page
    assert found.plots["ranks"].draw().axes


def test_a_change_of_units_moves_no_subgroup(monkeypatch):
    table = pupils(400).assign(band=np.arange(400) // 40)
    files = score_files(table.assign(new=500 + 100 * table["old"]), "band")
    page = page_without_figures(compared(files, subgroups="band"), monkeypatch)
    assert "No subgroup shown clearly moves" in page


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("old.csv", ["two `variants`"]),
        ("old.csv nothing", ["no run or file nothing"]),
        ("old.csv .", ["no results"]),
        ("old.csv new.csv --raw-benchmark", ["raw benchmark", "Name a run"]),
        ("old.csv new.csv --persons nothing.csv", ["no file nothing.csv"]),
        ("old.csv new.csv --within tst", ["`within`", "Did you mean 'test'"]),
        ("old.csv new.csv --within id", ["under 10 persons"]),
        ("old.csv new.csv --subgroups sexx", ["`subgroups`", "Did you mean 'sex'"]),
        ("old.csv new.csv --cluster class", ["`cluster`", "'class'"]),
        ("old.csv new.csv --outside sex", ["'sex' must be a number"]),
        ("old.csv new.csv --outside test:low", ["at_most", "'low'"]),
        ("old.csv new.csv --outside test --rating test", ["`name` of its own"]),
        ("old.csv new.csv --bands 75,25", ["increasing"]),
        ("old.csv new.csv --bands low", ["bands", "'low'"]),
        ("old.csv new.csv --specificity 80", ["specificity", "less than 1"]),
        ("old.csv new.csv --smallest-cell 0", ["smallest_cell"]),
        ("old.csv new.csv --movers c/out/m.csv", ["names pupils"]),
        ("old.csv =new.csv", ["name"]),
    ],
)
def test_bad_settings_end_in_status_2(tmp_path, monkeypatch, capsys, arguments, words):
    monkeypatch.chdir(tmp_path)
    table = pupils(30).assign(sex=["girl", "boy"] * 15)
    for name, scores in score_files(table, "test", "sex").items():
        write(Path(f"{name}.csv"), scores)
    assert main(["compare", *arguments.split(), "--out", "c"]) == 2
    message = capsys.readouterr().err
    assert all(word in message for word in words), message
    assert not Path("c/out/summary.json").exists()


def test_only_fits_are_compared_and_never_into_their_own_folder(run, full):
    with refused("is a compare run"):
        compared([run, full])
    with refused("folder of its own"):
        compared([run, run], run.folder)


@pytest.mark.slow
def test_real_number_lines_take_three_commands(shared_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = shared_data / "numberline_children"
    fit = ["fit", str(data / "responses.csv"), "--method", "mml", "--family"]
    with without_reports():
        assert main([*fit, "pcm", "--cuts", "0.85,0.95", "--out", "cut"]) == 0
        assert main([*fit, "logit_normal", "--out", "continuous"]) == 0
    flags = "--raw-benchmark --outside age --subgroups sex,study --out which --persons"
    assert main(["compare", "cut", "continuous", *flags.split(), str(data / "persons.csv")]) == 0
    cut, continuous = (pd.read_csv(f"{n}/out/persons.csv")["theta"] for n in ("cut", "continuous"))
    row = pd.read_csv("which/out/agreement.csv").iloc[0]
    assert (row["variant"], row["n"]) == ("continuous", 120)
    assert row["pearson"] == round(cut.corr(continuous), 3)
    found = texts(Path("which/out"))
    assert "cut against continuous" in found["report.html"]
    everything = "".join(found.values())
    assert not [name for name in pd.read_csv(data / "persons.csv")["person"] if name in everything]
