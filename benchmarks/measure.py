"""The time and memory of a command, and of `irt-stan run` from the moment that its fit is done."""

import contextlib
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import psutil

from irt_stan.data.load import load_responses
from irt_stan.estimation.fit import Verdict
from irt_stan.estimation.fitting import fit_without_errors
from irt_stan.model.build import prepare
from irt_stan.spec.file import read_spec

COMMAND = Path(sys.executable).with_name("irt-stan")
_NOT_CONVERGED = 3  # the command's exit status, with every output written
_POLL_SECONDS = 0.2
_FIT_IS_DONE = "Checking how well the model fits"


class Measured(NamedTuple):
    """Peaks are GB of resident memory, summed over the process tree."""

    seconds: float
    cpu_seconds: float
    peak: float
    seconds_after_fit: float
    peak_after_fit: float

    def __str__(self) -> str:
        return f"{self.seconds:,.1f} s, {self.peak:.2f} GB"


def measure(command: Sequence[str | Path]) -> Measured:
    start, cpu_before, samples, messages = time.perf_counter(), _cpu_seconds(), [], ""
    with (
        tempfile.NamedTemporaryFile() as log,
        Path(log.name).open() as progress,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        root = psutil.Process(process.pid)
        while process.poll() is None:
            messages += progress.read()
            with contextlib.suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                memory = sum(each.memory_info().rss for each in [root, *root.children(True)])
                samples.append((time.perf_counter(), memory / 1e9, _FIT_IS_DONE in messages))
                process.wait(_POLL_SECONDS)
        messages += progress.read()
    end = time.perf_counter()
    if process.returncode not in (0, _NOT_CONVERGED):
        sys.exit(f"{command} failed:\n{messages}")
    after = [sample for sample in samples if sample[2]] or [(end, 0, True)]
    peak, peak_after = (max(memory for _, memory, _ in part) for part in (samples, after))
    return Measured(end - start, _cpu_seconds() - cpu_before, peak, end - after[0][0], peak_after)


def measure_run(folder: Path) -> Measured:
    shutil.rmtree(folder / "out", ignore_errors=True)
    return measure([COMMAND, "run", folder, "--force"])


def best_of(runs: Iterable[Measured]) -> Measured:
    """The quickest, with the highest peak of them all."""
    each = list(runs)
    return min(each)._replace(peak=max(own.peak for own in each))


def measure_estimation(folder: Path) -> tuple[float, Verdict]:
    """The best of three `mml` calls without standard errors, from responses in memory."""
    spec = read_spec(folder)
    responses, times = load_responses(spec.data, folder), []
    for _ in range(3):
        started = time.perf_counter()
        verdict = fit_without_errors(prepare(responses, spec).problem, spec.fit).verdict
        times.append(time.perf_counter() - started)
    return min(times), verdict


def summary_of(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "out" / "summary.json").read_text(encoding="utf-8"))


def table_of(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(folder / "out" / f"{name}.csv", index_col=0)


def _cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
