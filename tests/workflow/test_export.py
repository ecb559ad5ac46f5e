"""An exported run is plain Stan, and gives the run's results without irt_stan."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import irt_stan
from irt_stan.analysis.linking import Linked
from irt_stan.analysis.results import assemble
from irt_stan.cli import main
from irt_stan.estimation.toolchain.cmdstan import find_toolchain
from irt_stan.estimation.toolchain.sources import as_one_file, program_names
from tests.inputs import refused
from tests.problems import MIXED, QUICK, simulate

_WITHOUT_IRT_STAN = "import runpy, sys; sys.modules['irt_stan'] = None; runpy.run_path(sys.argv[1])"


def refitted(folder):
    toolchain = find_toolchain()
    variables = {"CMDSTAN": str(toolchain.cmdstan), "PATH": toolchain.search_path, "O": "1"}
    variables["CXX"] = " ".join(toolchain.compiler)
    command = [sys.executable, "-c", _WITHOUT_IRT_STAN, folder / "fit.py"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return pd.concat(pd.read_csv(path, comment="#") for path in folder.glob("model-*.csv"))


def bayesian_run(case, folder):
    settings = {"method": "hmc", "draws": 1000} | QUICK
    if case == "factors":
        simulated = simulate(("rasch", "2pl"), persons=120, alone=14)
        table = simulated.table().assign(domain=lambda rows: rows["kind"])
        return simulated.run(folder, table, structure="factors", **settings)
    if case == "anchored":
        simulated = simulate(("2pl",), persons=200, alone=10)
        anchors = {"run": simulated.run(folder.with_name("first")), "exclude": ["i0000", "i0001"]}
        later = simulated.with_persons(simulated.theta + 0.6, seed=2)
        return later.run(folder, anchors=anchors, **settings)
    families, testlet_sd = (case,), (0.6, 0.9) * (case == "gpcm")
    return simulate(families, persons=150, alone=8, testlet_sd=testlet_sd).run(folder, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["rasch", "2pl", "gpcm", "factors", "anchored"])
def test_plain_cmdstanpy_gives_the_runs_posterior(case, tmp_path, monkeypatch):
    # The linking error is added after the fit, and is no part of the program.
    monkeypatch.setattr(assemble, "linked", lambda _, fit, *__: Linked(fit, fit, {}))
    run = bayesian_run(case, tmp_path / "run")
    draws = refitted(irt_stan.export(run, tmp_path / "with space").parent)
    posterior = run.posterior["posterior"]
    blocks = {"theta": "factor_theta" if case == "factors" else "theta", "difficulty": "difficulty"}
    for name, block in (blocks | ({"slope": "slope"} if "slope" in posterior else {})).items():
        theirs = draws.filter(like=f"reported_{name}").to_numpy()
        ours = posterior[block].to_numpy().reshape(-1, theirs.shape[1])
        if name == "difficulty":  # whose tails have no SD where a slope may be near 0
            ends = np.quantile(np.vstack([ours, theirs]), [0.025, 0.975], axis=0)
            ours, theirs = ours.clip(*ends), theirs.clip(*ends)
        sd = ours.std(axis=0) + 1e-4
        assert np.abs((theirs.mean(axis=0) - ours.mean(axis=0)) / sd).max() < 0.15, name
        assert_allclose(theirs.std(axis=0) + 1e-4, sd, rtol=0.15, err_msg=name)


@pytest.fixture(scope="module")
def by_mml(tmp_path_factory):
    simulated = simulate(MIXED, persons=200, alone=8, testlet_sd=(0.7,))
    return simulated.run(tmp_path_factory.mktemp("mml"), **QUICK)


@pytest.mark.slow
def test_plain_cmdstanpy_gives_the_runs_maximum(by_mml, tmp_path):
    found = refitted(irt_stan.export(by_mml, tmp_path).parent)
    assert found["lp__"].item() == pytest.approx(by_mml.summary["log_lik"], abs=0.05)
    assert_allclose(
        found.filter(like="reported_difficulty").iloc[0], by_mml.items["difficulty"], atol=0.01
    )


@pytest.mark.parametrize("name", program_names())
def test_every_program_is_plain_stan_as_one_file(name, tmp_path):
    (path := tmp_path / "model.stan").write_text(text := as_one_file(name))
    assert "#include" not in text
    subprocess.run([find_toolchain().cmdstan / "bin" / "stanc", path], check=True)


def test_the_indices_name_the_items_and_only_on_request_the_persons(by_mml, tmp_path):
    assert main(["export", str(by_mml.folder), "--out", str(tmp_path / "a")]) == 0
    indices = pd.read_csv(tmp_path / "a" / "indices.csv").set_index("index")
    assert list(indices.loc["item", "name"]) == list(by_mml.items["item"])
    assert len(indices.loc["value"]) == json.loads((tmp_path / "a/data.json").read_text())["V"]
    assert not any("p0007" in path.read_text() for path in (tmp_path / "a").iterdir())
    irt_stan.export(by_mml, tmp_path / "b", person_ids=True)
    assert "person,8,p0007" in (tmp_path / "b" / "indices.csv").read_text()


def test_an_edited_export_is_kept(by_mml, tmp_path):
    irt_stan.export(by_mml, tmp_path).write_text("// mine")
    with refused("--force"):
        irt_stan.export(by_mml, tmp_path)
    assert (tmp_path / "model.stan").read_text() == "// mine"
    with refused("out/"):
        irt_stan.export(by_mml, by_mml.folder / "out" / "stan")
