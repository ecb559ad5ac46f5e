"""No command replaces or deletes what it did not write, and a refused one changes nothing."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jinja2
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import irt_stan
from irt_stan.cli import main
from irt_stan.reports.contents import Page
from irt_stan.reports.page import _templates
from tests.inputs import refused
from tests.problems import QUICK, fit_without_report, simulate

MML = {"method": "mml", **QUICK}
RELEASED = Path(__file__).parents[1] / "releases" / "format-1"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    simulate(("rasch",), persons=80, alone=8).table().to_csv(home / "data.csv", index=False)
    irt_stan.fit(home / "data.csv", "rasch", home / "run", **MML)
    return home


@pytest.fixture
def home(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "home"))
    return Path()


@pytest.fixture
def quick_pages():
    """Reports with a title, and a figure for each name in the list."""
    names = ["wright_map"]

    page = "<h1>{{ run.label }}</h1>{% for name in names %}{{ pictures(name) }}{% endfor %}"

    def made(outputs, _):
        return Page("page", dict.fromkeys(names, object), {"run": outputs.summary, "names": names})

    with (
        mock.patch("irt_stan.reports.page.page_for", made),
        mock.patch.object(_templates(), "loader", jinja2.DictLoader({"page": page})),
        mock.patch("irt_stan.reports.page.svg", return_value="<svg/>"),
    ):
        yield names


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def plant(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return files


def figures():
    return sorted(path.name for path in Path("run/out/figures").iterdir())


def refit(family, **settings):
    return irt_stan.fit("data.csv", family, "run", **MML | settings)


WRITERS = {
    "score": ["score", "run", "data.csv", "--out"],
    "shorten": ["shorten", "run", "--length", "3", "--out"],
}


@pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)
def test_a_different_file_is_replaced_only_by_force(home, command, capsys):
    plant({"grades.csv": "mine"})
    Path("grades.csv").chmod(0o400)
    Path("link.csv").symlink_to("grades.csv")
    for name in ("grades.csv", "link.csv"):
        assert main([*command, name]) == 2
        assert "--force" in capsys.readouterr().err
    assert Path("grades.csv").read_text() == "mine"
    assert main([*command, "link.csv", "--force"]) == 0
    assert Path("link.csv").is_symlink()
    assert len(pd.read_csv("grades.csv")) in (3, 80)
    assert Path("grades.csv").stat().st_mode & 0o777 == 0o400
    assert main([*command, "grades.csv"]) == 0  # the same content again loses nothing


def test_scores_do_not_replace_a_workbook(home):
    pd.DataFrame({"grade": [1]}).to_excel("grades.xlsx")
    before = everything(home)
    assert main([*WRITERS["score"], "grades.xlsx"]) == 2
    assert everything(home) == before


@pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize(
    "name",
    ["data.csv", "other/run.toml", "other/out/items.csv", "run/out/new.csv", "other", "data.csv/x"],
)
def test_not_even_force_replaces_an_input_or_part_of_a_run(home, command, name):
    shutil.copytree("run", "other")
    before = everything(home)
    assert main([*command, name, "--force"]) == 2
    assert everything(home) == before


def test_simulate_writes_all_its_tables_or_none(home):
    plant({"new/items.csv": "mine"})
    assert main(["simulate", "--out", "new", "--persons", "10"]) == 2
    assert everything("new") == {Path("new/items.csv"): b"mine"}


def test_movers_replace_only_the_list_that_the_comparison_wrote(home, quick_pages):
    scores = irt_stan.Run("run").persons[["person", "theta", "sd"]]
    variants = {"a": scores, "b": scores.assign(theta=scores["theta"].to_numpy()[::-1])}

    def compare(count):
        irt_stan.compare(variants, "compared", movers="movers.csv", most_movers=count, force=True)
        return len(pd.read_csv("movers.csv"))

    assert [compare(5), compare(7)] == [5, 7]
    plant({"movers.csv": (annotated := Path("movers.csv").read_text() + "phoned home\n")})
    with refused("movers.csv", "Move it"):
        compare(9)
    assert Path("movers.csv").read_text() == annotated


@pytest.mark.parametrize("again", ["run", "fit", "report"])
def test_the_users_files_in_out_are_kept(home, quick_pages, again):
    mine = plant({f"run/out/{name}": name for name in ("notes.txt", "mine/a.csv", "figures/b.svg")})
    Path("run/out/empty").mkdir()
    Path("run/out/link").symlink_to("../../data.csv")
    Path("run/out").chmod(0o700)
    {
        "run": lambda: irt_stan.run("run", force=True),
        "fit": lambda: refit("2pl"),
        "report": lambda: irt_stan.report("run"),
    }[again]()
    assert {name: Path(name).read_text() for name in mine} == mine
    assert Path("run/out/empty").is_dir()
    assert Path("run/out/link").samefile("data.csv")
    assert Path("run/out").stat().st_mode & 0o777 == 0o700
    assert figures() == ["b.svg", "wright_map.svg"]
    assert not list(Path("run").rglob("*.kept*"))


def test_an_edited_result_or_a_namesake_of_a_new_one_is_kept_beside_it(home, quick_pages):
    quick_pages.append("new")
    plant({"run/out/persons.csv": "annotated", "run/out/figures/new.svg": "drawn by hand"})
    assert len(irt_stan.run("run", force=True).persons) == 80
    assert Path("run/out/persons.kept.csv").read_text() == "annotated"
    assert Path("run/out/figures/new.kept.svg").read_text() == "drawn by hand"
    for text in ("first", "second"):
        plant({"run/out/report.html": text})
        irt_stan.report("run")
    assert Path("run/out/report.kept.html").read_text() == "first"
    assert Path("run/out/report.kept-2.html").read_text() == "second"


def test_the_users_files_survive_a_kill_while_they_are_moved(home, quick_pages):
    plant({"run/out/notes.txt": "mine"})
    with mock.patch("irt_stan.store.guard._merge", side_effect=KeyboardInterrupt):
        assert main(["run", "run", "--force"]) == 1
    irt_stan.run("run")
    assert Path("run/out/notes.txt").read_text() == "mine"
    assert not Path("run/.out-old").exists()


def test_a_manifest_cannot_have_other_files_deleted(home, quick_pages):
    manifest = json.loads((path := Path("run/out/manifest.json")).read_text())
    manifest["digests"]["../../data.csv"] = next(iter(manifest["hashes"]["data"].values()))
    path.write_text(json.dumps(manifest))
    irt_stan.report("run")
    irt_stan.run("run", force=True)
    assert Path("data.csv").exists()


def test_a_manifest_with_no_digests_still_tells_its_files_from_the_users(home, quick_pages):
    manifest = json.loads((path := Path("run/out/manifest.json")).read_text())
    del manifest["digests"]
    path.write_text(json.dumps(manifest))
    plant({"run/out/figures/mine.svg": "<svg>mine</svg>", "run/out/mine.csv": "mine"})
    irt_stan.run("run", force=True)
    assert figures() == ["mine.svg", "wright_map.svg"]
    assert Path("run/out/mine.csv").exists()
    assert not list(Path("run").rglob("*.kept*"))


@pytest.mark.parametrize("out", ["run", "new/deeper", "."])
@pytest.mark.parametrize("fault", ["data", "frame", "late"])
def test_a_refused_fit_leaves_the_folder_as_it_was(home, out, fault):
    bad = pd.read_csv("data.csv").assign(response=7.5)
    bad.to_csv("bad.csv", index=False)
    data, settings = {
        "data": ("bad.csv", MML),
        "frame": (bad, MML),
        "late": ("data.csv", {"draws": 10**11}),
    }[fault]
    before = everything(home)
    with pytest.raises(irt_stan.InputError):
        irt_stan.fit(data, "rasch", out, force=True, **settings)
    assert everything(home) == before


def test_an_interrupted_fit_keeps_the_old_settings_or_else_leaves_its_own(home):
    before = everything("run")
    with mock.patch("irt_stan.workflow.execute.execute", side_effect=KeyboardInterrupt):
        for out in ("run", "new"):
            assert main(["fit", "data.csv", "--family", "2pl", "--out", out]) == 1
    assert everything("run") == before
    assert irt_stan.list_runs("new")["status"].tolist() == ["not run"]


def test_a_replaced_run_stays_whole_until_the_next_replacement(home, quick_pages):
    rasch, page = irt_stan.Run("run").persons, Path("run/out/report.html").read_bytes()
    two = refit("2pl").persons
    refit("2pl", force=True)  # the same model replaces nothing
    assert_frame_equal(irt_stan.Run("run/previous").persons, rasch)
    assert Path("run/previous/out/report.html").read_bytes() == page
    assert irt_stan.list_runs("run/previous")["status"].tolist() == ["converged"]
    assert irt_stan.score("run/previous", "data.csv")["theta"].corr(rasch["theta"]) > 0.999
    assert len(irt_stan.compare(["run/previous", "run"]).tables["criteria"]) == 3

    plant({"run/previous/notes.txt": "mine", "run/previous/out/notes.txt": "mine"})
    refit("rasch", seed=2)
    assert_frame_equal(irt_stan.Run("run/previous").persons, two)
    assert len(list(Path("run/previous").rglob("notes.txt"))) == 2
    assert not list(Path("run").rglob("*.kept*"))


def test_settings_typed_by_hand_are_kept_with_the_replaced_run(home, quick_pages):
    plant({"run/run.toml": Path("run/run.toml").read_text() + "# agreed in March\n"})
    refit("2pl", force=True)
    assert "agreed in March" in Path("run/previous/run.toml").read_text()
    assert irt_stan.list_runs("run/previous")["status"].tolist() == ["converged"]


@pytest.mark.parametrize("kind", ["fit", "compare", "recovery", "structure"])
def test_a_released_run_of_any_kind_opens_after_it_is_replaced(home, quick_pages, kind):
    folder = shutil.copytree(RELEASED, Path("released")) / kind
    before = irt_stan.Run(folder)
    tables = before.tables
    irt_stan.fit("data.csv", "rasch", folder, force=True, **MML)
    kept = irt_stan.Run(folder / "previous")
    assert kept.summary == before.summary
    assert kept.tables.keys() == tables.keys()
    assert irt_stan.list_runs(kept.folder)["status"].item() not in ("bad run.toml", "data missing")


def test_a_folder_of_the_users_called_previous_is_not_replaced(home):
    shutil.copytree("run", "run/previous")
    before = everything(home)
    with refused("previous", "Rename"):
        refit("2pl")
    assert everything(home) == before


def test_a_run_never_mixes_two_fits(home, quick_pages):
    unread, read = irt_stan.Run("run"), irt_stan.Run("run")
    persons = read.persons
    irt_stan.report("run")  # drawing again is no other fit
    assert read.report_path.exists()
    refit("2pl")
    assert read.persons is persons
    for use in (
        lambda: unread.persons,
        lambda: read.posterior,
        lambda: read.report_path,
        lambda: read.item_curves("q1"),
        lambda: irt_stan.score(read, "data.csv"),
        lambda: irt_stan.shorten(read, length=2),
        lambda: irt_stan.compare([read, "run"]),
        lambda: irt_stan.fit("data.csv", "rasch", anchors=read),
    ):
        with refused("run again", "Reopen"):
            use()


def test_a_run_outlasts_a_change_of_directory(home, finished, monkeypatch):
    run = irt_stan.Run("run")
    monkeypatch.chdir(finished.parent)
    assert len(run.persons) == 80
    assert run.report_path.exists()


def test_scores_from_an_unconverged_run_exit_with_3(home):
    short = {"chains": 2, "draws": 20, "max_draws": 20, **QUICK}
    assert not fit_without_report("data.csv", "rasch", "short", **short).converged
    assert main(["score", "short", "data.csv", "--out", "scores.csv"]) == 3
    assert len(pd.read_csv("scores.csv")) == 80


def test_a_failed_calibration_exits_with_3_and_is_listed_so(home, quick_pages):
    plant({"study/run.toml": 'kind = "recovery"\n[recovery]\nrun = "../run"\n'})
    assert main(["run", "study"]) == 0
    summary = json.loads((path := Path("study/out/summary.json")).read_text())
    path.write_text(json.dumps(summary | {"calibrated": False}))
    assert main(["run", "study"]) == 3
    assert irt_stan.list_runs("study")["status"].tolist() == ["not calibrated"]


def command_in_the_c_locale(*arguments):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", "import sys, irt_stan.cli; sys.exit(irt_stan.cli.main())"]
    return subprocess.run([*command, *arguments], env=os.environ | ascii_only, capture_output=True)


def test_accents_in_the_c_locale(home):
    shutil.copy("data.csv", "Jürgen.csv")
    fit = ["fit", "Jürgen.csv", "--family", "rasch", "--method", "mml", "--out", "Größe", "--label"]
    done = command_in_the_c_locale(*fit, "Prüfung".encode("latin-1"))
    assert (done.returncode, b"Traceback" in done.stderr) == (2, False)
    assert not Path("Größe").exists()
    assert command_in_the_c_locale(*fit, "Prüfung").returncode == 0
    assert irt_stan.Run("Größe").summary["label"] == "Prüfung"
