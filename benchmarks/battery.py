"""Time `irt-stan run` on a full-size battery: `python -m benchmarks.battery`.

The time is given in gradients of a textbook Stan model, so that it carries between machines.
The exit status is 1 if a target is missed.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil

from benchmarks import textbook
from benchmarks.simulator import simulate

MOST_GRADIENTS = 12_000
MOST_BYTES = 2e9
COVERAGE = (0.93, 0.97)

_COMMAND = Path(sys.executable).with_name("irt-stan")
_NOT_CONVERGED = 3  # the command's exit status, with every output written
_POLL_SECONDS = 0.2
_SPEC = """\
[data]
path = "responses.csv"

[[items]]
where = { kind = "number_line" }
family = "logit_normal"
dispersion_by = "testlet"

[[items]]
family = "rasch"

[model]
structure = "testlet"
"""


def benchmark(folder: Path, seed: int) -> bool:
    """Prints each figure beside its target, and tells whether all are met."""
    responses, theta = simulate(seed)
    folder.mkdir(parents=True, exist_ok=True)
    responses.to_csv(folder / "responses.csv", index=False, float_format="%g")
    (folder / "run.toml").write_text(_SPEC, encoding="utf-8")
    print(f"{len(theta):,} persons, {len(responses):,} responses", flush=True)

    subprocess.run([_COMMAND, "setup", "marginal"], check=True)
    gradient = textbook.seconds_per_gradient(responses, folder)
    seconds, peak = _measured([_COMMAND, "run", folder, "--force"])
    summary = json.loads((folder / "out" / "summary.json").read_text(encoding="utf-8"))
    persons = pd.read_csv(folder / "out" / "persons.csv", index_col="person").loc[theta.index]
    covered = (theta - theta.mean()).between(persons["lower"], persons["upper"]).mean()

    ratio, (low, high) = seconds / gradient, COVERAGE
    ess = min(summary["min_ess_bulk"], summary["min_ess_tail"])
    checks = {
        f"time: {ratio:,.0f} gradients (at most {MOST_GRADIENTS:,})": ratio <= MOST_GRADIENTS,
        f"peak memory: {peak / 1e9:.2f} GB (under {MOST_BYTES / 1e9:g})": peak < MOST_BYTES,
        f"converged: {summary['converged']}, smallest ESS {ess:.0f}": summary["converged"],
        f"true abilities covered: {covered:.1%} ({low:.0%} to {high:.0%})": low <= covered <= high,
    }
    print(f"The command took {seconds:.1f} s, and a textbook gradient {1000 * gradient:.2f} ms.")
    for figure, met in checks.items():
        print(f"{'ok' if met else 'MISSED':8}{figure}")
    return all(checks.values())


def _measured(command: list[str | Path]) -> tuple[float, int]:
    """Wall seconds, and the peak of resident memory summed over the process tree."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                tree = [root, *root.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in tree))
                process.wait(_POLL_SECONDS)
    if process.returncode not in (0, _NOT_CONVERGED):
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the simulated data")
    parser.add_argument("--out", type=Path, help="keep the run in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="battery-") as scratch:
        return 0 if benchmark(arguments.out or Path(scratch), arguments.seed) else 1


if __name__ == "__main__":
    sys.exit(main())
