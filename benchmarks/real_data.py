"""TIMSS against mirt and TAM, and SWE-bench Verified against NumPyro."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from benchmarks.figures import Figure, at_least, at_most, root_mean_square
from benchmarks.measure import (
    best_of,
    measure,
    measure_estimation,
    measure_run,
    summary_of,
    table_of,
)
from benchmarks.peers import in_python, in_r
from irt_stan.estimation.convergence.mixing import mixing

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
ABSENT = Figure("skipped: there is no ../shared/data")


def _write_run(folder: Path, name: str, family: str, method: str) -> pd.DataFrame:
    """Returns the same responses as a wide table."""
    path = DATA / name / "responses.csv.gz"
    spec = {"data": {"path": str(path)}, "items": [{"family": family}], "fit": {"method": method}}
    (folder / "run.toml").write_text(tomli_w.dumps(spec), encoding="utf-8")
    return pd.read_csv(path).pivot(index="person", columns="item", values="response")


def timss(folder: Path) -> Iterator[Figure]:
    """Each side's best of three estimation calls, from responses in memory."""
    if not DATA.is_dir():
        yield ABSENT
        return
    _write_run(folder, "timss2007_rus_math", "pcm", "mml").to_csv(folder / "wide.csv", index=False)
    seconds, verdict = measure_estimation(folder)
    log_lik, whole = verdict.figures["log_lik"], best_of(map(measure_run, [folder] * 3))
    yield Figure(f"ours {seconds:.2f} s; the whole command {whole}", verdict.converged)
    for package in ("mirt", "TAM"):
        peak = measure([*in_r("one_trait.R"), package, folder]).peak
        peer = pd.read_csv(folder / f"{package}.csv").iloc[0]
        yield Figure(f"{package} {peer['version']} {peer['seconds']:.2f} s, {peak:.2f} GB")
        yield at_least(f"times as fast as {package}", peer["seconds"] / seconds, 1)
        if package == "mirt":
            yield at_most("our whole command, over that call", whole.seconds / peer["seconds"], 1)
        gap = log_lik - peer["log_lik"]
        yield Figure(f"our log likelihood less theirs: {gap:+.3f} (within 1)", abs(gap) < 1)


def swebench(folder: Path) -> Iterator[Figure]:
    """Our time runs from the command's start to the end of the fit, and theirs has no imports."""
    if not DATA.is_dir():
        yield ABSENT
        return
    scores = _write_run(folder, "swebench_verified", "2pl", "hmc")
    np.save(folder / "scores.npy", scores.to_numpy())
    peak = measure([*in_python("numpyro_2pl.py", "numpyro", "scipy"), folder]).peak
    peer = np.load(folder / "numpyro.npz")
    # Centred on the persons, as ours are, which spares the peer its slowest direction.
    shift = peer["theta"].mean(axis=2, keepdims=True)
    theta, sds = peer["theta"] - shift, np.dstack([peer["difficulty_sd"], peer["slope_sd"]])
    judged = np.dstack([theta, peer["difficulty"] - shift, peer["slope"], sds])
    theirs = mixing(judged)
    their_ess = theirs.ess_bulk.min()

    ours, summary = measure_run(folder), summary_of(folder)
    seconds, our_ess = ours.seconds - ours.seconds_after_fit, summary["min_ess_bulk"]
    yield Figure(
        f"ours {seconds:.1f} s, {ours.peak:.2f} GB, smallest bulk ESS {our_ess:.0f}",
        summary["converged"],
    )
    yield Figure(
        f"NumPyro {peer['version']} {peer['seconds']:.1f} s, {peak:.2f} GB, ESS {their_ess:.0f}, "
        f"R-hat up to {theirs.rhat.max():.2f}"
    )
    yield at_least("times the ESS per second", our_ess / seconds / (their_ess / peer["seconds"]), 5)
    persons = table_of(folder, "persons").loc[scores.index]
    apart = (persons["theta"] - theta.mean(axis=(0, 1))) / persons["sd"]
    yield at_most("abilities differ, in posterior SDs", root_mean_square(apart), 0.25)
