"""The time and memory of `irt-stan run`, in all and from the moment that the fit is done."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

COMMAND = Path(sys.executable).with_name("irt-stan")
_NOT_CONVERGED = 3  # the command's exit status, with every output written
_POLL_SECONDS = 0.1
_FIT_IS_DONE = "Checking how well the model fits"


class Measured(NamedTuple):
    """Peaks are bytes of resident memory, summed over the process tree."""

    seconds: float
    peak: int
    seconds_after_fit: float
    peak_after_fit: int


def measure_run(folder: Path) -> Measured:
    start, samples, messages = time.perf_counter(), [], ""
    command = [COMMAND, "run", folder, "--force"]
    with (
        tempfile.NamedTemporaryFile() as log,
        Path(log.name).open() as progress,
        subprocess.Popen(command, stderr=log) as process,
    ):
        root = psutil.Process(process.pid)
        while process.poll() is None:
            print(news := progress.read(), end="", file=sys.stderr)
            messages += news
            with contextlib.suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                memory = sum(each.memory_info().rss for each in [root, *root.children(True)])
                samples.append((time.perf_counter(), memory, _FIT_IS_DONE in messages))
                process.wait(_POLL_SECONDS)
        print(progress.read(), end="", file=sys.stderr)
    end = time.perf_counter()
    if process.returncode not in (0, _NOT_CONVERGED):
        raise subprocess.CalledProcessError(process.returncode, command)
    after = [sample for sample in samples if sample[2]]
    peaks = (max(memory for _, memory, _ in part) for part in (samples, after))
    return Measured(end - start, next(peaks), end - after[0][0], next(peaks))
