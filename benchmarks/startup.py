"""Commands with nothing to do, against importing pandas."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.battery import write_battery
from benchmarks.figures import Figure, at_most
from benchmarks.measure import COMMAND, measure_run

_TIMES = 9


def against_pandas(folder: Path) -> Iterator[Figure]:
    write_battery(folder, ending='family = "logit_normal"\n\n[fit]\nmethod = "mml"\n')
    measure_run(folder)
    commands = (
        [sys.executable, "-c", "import pandas"],
        [COMMAND, "--help"],
        [COMMAND, "run", folder],
    )
    pandas, helping, running = np.median([list(map(_seconds, commands)) for _ in range(_TIMES)], 0)
    yield Figure(f"import pandas {pandas:.2f} s")
    yield at_most("--help, as a share of that", helping / pandas, 1)
    yield at_most("the battery's run, up to date", running / pandas, 2)


def _seconds(command: list[str | Path]) -> float:
    started = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - started
