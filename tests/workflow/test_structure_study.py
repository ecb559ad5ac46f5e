"""Whole structure studies, with real fits."""

import json
import subprocess
import sys

import dask.config
import pandas as pd
import pytest
import tomli_w
from distributed import Client

import irt_stan
from irt_stan.analysis.studies.structure import pool
from irt_stan.analysis.studies.structure.kept import KeptFits
from irt_stan.analysis.studies.structure.local_cluster import local_cluster
from irt_stan.cli import main
from irt_stan.spec.file import read_spec
from irt_stan.workflow.kinds.structure import carry_out
from tests.inputs import refused
from tests.structured import simulated, study_folder
from tests.studies.test_cluster import credentials_of

RESAMPLED = {"bootstrap": {"replicates": 3, "structures": ["testlet", "factors"]}}


def outputs_of(folder):
    """Without the report, which takes longer than these fits."""
    return carry_out(folder, read_spec(folder)).outputs


def assert_same_results(found, expected):
    assert found.tables.keys() == expected.tables.keys()
    for name in found.tables:
        own, other = (
            x.tables[name].drop(columns="seconds", errors="ignore") for x in (found, expected)
        )
        pd.testing.assert_frame_equal(own, other, check_exact=True)


@pytest.fixture(scope="module")
def table():
    return simulated("factors", 300)


@pytest.fixture(scope="module")
def serial(tmp_path_factory, table):
    return outputs_of(study_folder(tmp_path_factory.mktemp("serial"), table, **RESAMPLED))


@pytest.mark.parametrize("truth", ["single", "testlet", "factors"])
def test_the_true_structure_is_picked(tmp_path, truth):
    outputs = outputs_of(study_folder(tmp_path, simulated(truth)))
    assert list(outputs.tables["structures"]["status"]) == ["ok"] * 3
    assert outputs.summary["chosen"] == truth
    assert outputs.tables["flags"].empty
    checks = outputs.tables["q3"].set_index("structure")["check"]
    assert checks[truth] == "ok"
    assert (checks["single"] == "ok") == (truth == "single")


def test_a_replicate_fits_its_structures_to_one_resample(serial):
    fits = serial.tables["bootstrap"]
    assert list(fits["status"]) == ["ok"] * 6
    assert fits["log_lik"].nunique() == 6
    assert (serial.tables["bootstrap_differences"]["favours"] == "factors").all()


def test_a_killed_worker_loses_nothing(tmp_path, table, serial, monkeypatch):
    keep, killed = KeptFits.put, []
    with local_cluster(2) as workers, dask.config.set(credentials_of(workers)):
        with Client(workers.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)

        def keep_and_kill(self, key, result):
            keep(self, key, result)
            if "q3" not in result and not killed:  # a replicate: both workers are busy with more
                killed.append(workers.processes[0])
                killed[0].kill()

        monkeypatch.setattr(KeptFits, "put", keep_and_kill)
        settings = RESAMPLED | {"dask": {"scheduler": workers.address}}
        found = outputs_of(study_folder(tmp_path, table, **settings))
        assert [process.poll() for process in workers.processes] == [-9, None]
    assert_same_results(found, serial)


def test_an_interrupted_study_resumes(tmp_path, table, serial, monkeypatch):
    fit, calls = pool.carry_out, []

    def interrupted_at_the_sixth(job, responses):
        calls.append(job)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return fit(job, responses)

    monkeypatch.setattr(pool, "carry_out", interrupted_at_the_sixth)
    folder = study_folder(tmp_path, table, **RESAMPLED)
    assert main(["run", str(folder)]) == 1
    kept = sorted((folder / ".fits").iterdir())
    assert len(kept) == 5
    assert not (folder / "out").exists()
    kept[0].write_text("{")  # a damaged one is fitted again

    found = outputs_of(study_folder(tmp_path, table, **RESAMPLED, fit={"timeout": 900}))
    assert (found.summary["n_reused_fits"], len(calls)) == (4, 6 + 5)
    assert_same_results(found, serial)

    changed = table.assign(response=table["response"].mask(table.index == 0, 1 - table["response"]))
    assert (
        outputs_of(study_folder(tmp_path, changed, structures="single")).summary["n_reused_fits"]
        == 0
    )


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_the_report_repeats(tmp_path, table):
    folder = study_folder(tmp_path, table, dask={"workers": 1}, bootstrap={"replicates": 1})
    script = tmp_path / "script.py"
    script.write_text(f"import irt_stan\nprint('once')\nirt_stan.run({str(folder)!r})\n")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout) == (0, "once\n"), done.stderr

    result = irt_stan.Run(folder)
    page = result.report_path.read_text()
    assert page.index(result.summary["conclusion"]) < page.index("<h2")
    figures = {path.stem for path in (folder / "out" / "figures").iterdir()}
    assert figures == {"path_diagrams", "domain_map", "bic_by_unit", "bic_differences", "ridges"}
    fixed = {"unit", "structure", "status", "log_lik", "n_parameters", "bic"}
    assert fixed <= set(result.tables["structures"])
    assert fixed | {"replicate"} <= set(result.tables["bootstrap"])
    assert irt_stan.report(folder).read_text() == page
    # Where the fits run is no reason to repeat them.
    study_folder(tmp_path, table, bootstrap={"replicates": 1})
    assert list(irt_stan.list_runs(folder)["status"]) == ["converged"]


def test_fits_that_time_out_are_marked_and_not_kept(tmp_path, table):
    folder = study_folder(tmp_path, table, structures="factors", fit={"timeout": 1e-6})
    assert main(["run", str(folder)]) == 3
    result = irt_stan.Run(folder)
    assert list(result.tables["structures"]["status"]) == ["timed_out"]
    assert "Raise `timeout`" in result.summary["failures"][0]
    assert "There is no conclusion" in result.report_path.read_text()
    assert not (folder / ".fits").exists()


def test_a_structure_that_cannot_apply_gets_a_row_and_the_study_goes_on(tmp_path, table):
    own = table[(table["cohort"] == "A") | (table["domain"] == "space")]
    settings = {"structures": ["single", "factors"], "units": {"each": "cohort"}}
    outputs = outputs_of(study_folder(tmp_path, own, **settings))
    fits = outputs.tables["structures"]
    assert list(fits["status"]) == ["ok", "ok", "ok", "not_applicable"]
    assert "2 to 8 domains" in fits["reason"].iloc[-1]
    assert outputs.summary["converged"]


def test_a_study_with_no_common_scale_is_refused(tmp_path, table):
    apart = table[(table["cohort"] == "A") == (table["domain"] == "space")]
    with refused("No structure applies", "2 parts", '"pool"'):
        outputs_of(study_folder(tmp_path, apart))


def test_a_cluster_with_no_workers_is_given_up(tmp_path, table):
    with local_cluster(0) as idle, dask.config.set(credentials_of(idle)):
        folder = study_folder(tmp_path, table, dask={"scheduler": idle.address, "patience": 3})
        with pytest.raises(irt_stan.IrtStanError, match="no worker for 3 s"):
            outputs_of(folder)


@pytest.mark.slow
def test_the_study_runs_on_timss(tmp_path, shared_data):
    source = shared_data / "timss2007_rus_math"
    files = {"path": "responses.csv.gz", "persons": "persons.csv", "items": "items.csv"}
    settings = {
        "kind": "structure",
        "structures": ["single", "factors"],
        "data": {key: str(source / name) for key, name in files.items()} | {"domain": "content"},
        "items": [{"where": {"max.points": 1}, "family": "rasch"}, {"family": "gpcm"}],
        "bootstrap": {"replicates": 1},
        "dask": {"workers": 0},
    }
    (tmp_path / "run.toml").write_text(tomli_w.dumps(settings))
    outputs = outputs_of(tmp_path)
    tables = outputs.tables
    assert list(tables["structures"]["status"]) == list(tables["bootstrap"]["status"]) == ["ok"] * 2
    assert (tables["units"]["n_schools"][0], len(tables["factors"])) == (210, 4)
    reference = json.loads((source / "reference_rasch_gpcm.json").read_text())
    single, factors = tables["structures"]["log_lik"]
    assert factors > single == pytest.approx(reference["log_lik"], abs=0.1)


def test_a_gate_that_cuts_the_domains_apart_rules_nothing_out(tmp_path):
    outputs = outputs_of(study_folder(tmp_path, simulated("factors", 70)))
    status = outputs.tables["structures"].set_index("structure")["status"]
    assert status["factors"] == "not_applicable"
    assert "not ruled out" in outputs.summary["conclusion"]
    assert "min_overlap" in outputs.summary["conclusion"]


def test_replicates_keep_the_gate_of_their_unit(tmp_path):
    table = simulated("factors", 80)
    table["school"] = table["person"] % 10 // 3  # of unequal sizes, so resamples differ in size
    settings = {"structures": ["single", "factors"], "bootstrap": {"replicates": 6}}
    fits = outputs_of(study_folder(tmp_path, table, **settings)).tables["bootstrap"]
    fits = fits[fits["structure"] == "factors"]
    assert fits["n_persons"].min() < 80
    assert set(fits["n_parameters"] - fits["n_items"]) == {3}
