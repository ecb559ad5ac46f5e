"""`2pl` by `mml` on large tables: against the fastest peers, and as persons and items grow."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w
from scipy.special import expit, log_expit, logsumexp
from threadpoolctl import threadpool_limits

from benchmarks.figures import Figure, at_least, at_most
from benchmarks.measure import best_of, measure, measure_run, summary_of
from benchmarks.peers import in_python
from benchmarks.real_data import ABSENT, DATA
from irt_stan.arrays import Floats, Ints
from irt_stan.data.load import load_responses
from irt_stan.estimation.mml import estimate_items
from irt_stan.model.build import prepare
from irt_stan.spec.file import read_spec


def simulated(persons: int, items: int) -> tuple[Ints, Floats]:
    """With the true slopes."""
    rng = np.random.default_rng(1)
    slope = rng.lognormal(0, 0.3, items)
    eta = slope * (rng.normal(size=(persons, 1)) - rng.normal(size=items))
    return (rng.random(eta.shape) < expit(eta)).astype(np.int8), slope


def _write(folder: Path, scores: Ints) -> None:
    table = pd.DataFrame(scores).add_prefix("q").rename(index="p{}".format)
    table.to_csv(folder / "responses.csv", index_label="person")
    spec = {"data": {"path": "responses.csv"}, "items": [{"family": "2pl"}]}
    (folder / "run.toml").write_text(tomli_w.dumps(spec | {"fit": {"method": "mml"}}))


def _estimation(folder: Path, repeats: int = 2) -> tuple[float, Floats, Floats]:
    """The best time from responses in memory to the items' estimates; the slopes, and errors."""
    spec, times = read_spec(folder), []
    responses = load_responses(spec.data, folder)
    for _ in range(repeats):
        started = time.perf_counter()
        with threadpool_limits(1):  # as in a run
            _, found, maximum = estimate_items(prepare(responses, spec).problem, spec.fit)
        times.append(time.perf_counter() - started)
    assert not maximum.failures, maximum.failures
    return min(times), *found.estimates["slope"][:2]


def _log_lik(scores: Ints, slope: Floats, difficulty: Floats) -> float:
    theta = np.linspace(-7, 7, 351)
    eta, prior = slope * (theta[:, None] - difficulty), -(theta**2) / 2
    each = scores @ eta.T + log_expit(-eta).sum(axis=1) + prior - logsumexp(prior)
    return float(logsumexp(each, axis=1).sum())


def _against_peers(folder: Path, scores: Ints) -> Iterator[Figure]:
    _write(folder, scores)
    np.save(folder / "scores.npy", scores)
    script, peers = in_python("python_2pl.py", "theta-irt", "mirt"), []
    turns = [(measure_run(folder), measure([*script, "theta", folder, "1"])) for _ in range(3)]
    whole, process = map(best_of, zip(*turns, strict=True))
    ours = _estimation(folder, repeats=3)[0]
    yield Figure(f"ours {ours:.2f} s with standard errors; the whole command {whole}")
    for package in ("theta", "mirt"):
        measure([*script, package, folder, "4"])
        peer = np.load(folder / f"{package}.npz")
        gap = summary_of(folder)["log_lik"] - _log_lik(scores, peer["slope"], peer["difficulty"])
        peers.append(float(peer["seconds"]))
        text = f"{package} {peers[-1]:.2f} s warm. Our log likelihood less theirs: {gap:+.2f}"
        yield Figure(text, gap > -0.05)
    yield at_least("times as fast as the faster", min(peers) / ours, 3)
    yield Figure(f"theta-irt's whole process {process}")
    yield at_most("our whole command, over that", whole.seconds / process.seconds, 2)
    yield at_most("peak memory, GB", whole.peak, 1)


def metabench(folder: Path) -> Iterator[Figure]:
    if not DATA.is_dir():
        yield ABSENT
        return
    table = pd.read_csv(DATA / "metabench_gsm8k" / "responses.csv.gz", index_col=0)
    yield from _against_peers(folder, table.to_numpy(np.int8))


def tall(folder: Path) -> Iterator[Figure]:
    yield from _against_peers(folder, simulated(50_000, 100)[0])


def scaling(folder: Path) -> Iterator[Figure]:
    seconds = []
    for shape in ((2000, 100), (20_000, 100), (2000, 1000)):
        _write(folder, simulated(*shape)[0])
        seconds.append(_estimation(folder)[0])
    yield at_most("times as long with ten times the persons", seconds[1] / seconds[0], 12)
    yield at_most("and with ten times the items", seconds[2] / seconds[0], 12)


def bank(folder: Path) -> Iterator[Figure]:
    """3,500 by 5,600, in a process that reads the file and estimates."""
    scores, slope = simulated(3500, 5600)
    _write(folder, scores)
    whole = measure([sys.executable, "-m", __name__, folder])
    found = np.load(folder / "slopes.npz")
    each = 1e6 * found["seconds"] / scores.size
    yield Figure(f"estimation {found['seconds']:.0f} s, or {each:.1f} s a million responses")
    yield at_most("peak memory, GB", whole.peak, 4)
    # The unit of the scale is one error that all slopes share.
    z = (found["slope"] - slope * np.mean(found["slope"] / slope)) / found["sd"]
    yield Figure(f"the slopes' errors are {z.std():.2f} of those stated", 0.9 < z.std() < 1.1)


if __name__ == "__main__":
    results = _estimation(Path(sys.argv[1]), repeats=1)
    np.savez(
        Path(sys.argv[1]) / "slopes.npz",
        **dict(zip(("seconds", "slope", "sd"), results, strict=True)),
    )
