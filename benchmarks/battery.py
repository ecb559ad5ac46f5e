"""Time `irt-stan run` on a full-size battery: `python -m benchmarks.battery`.

The time is given in gradients of a textbook Stan model, so that it carries between machines.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import textbook
from benchmarks.measure import COMMAND, measure_run
from benchmarks.simulator import Battery, simulate

MOST_GRADIENTS = 12_000
MOST_BYTES = 2e9
MOST_ADDED = 0.25
MOST_PAGE_BYTES = 5e6
COVERAGE = (0.93, 0.97)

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


def write_battery(folder: Path, seed: int, n_persons: int = 5065) -> Battery:
    responses, theta = battery = simulate(seed, n_persons)
    folder.mkdir(parents=True, exist_ok=True)
    responses.to_csv(folder / "responses.csv", index=False, float_format="%g")
    (folder / "run.toml").write_text(_SPEC, encoding="utf-8")
    print(f"{len(theta):,} persons, {len(responses):,} responses", flush=True)
    return battery


def benchmark(folder: Path, seed: int) -> bool:
    """Prints each figure beside its target, and tells whether all are met."""
    responses, theta = write_battery(folder, seed)
    subprocess.run([COMMAND, "setup", "marginal"], check=True)
    gradient = textbook.seconds_per_gradient(responses, folder)
    seconds, peak, after_fit, _ = measure_run(folder)
    added, page = after_fit / (seconds - after_fit), (folder / "out" / "report.html").stat().st_size
    summary = json.loads((folder / "out" / "summary.json").read_text(encoding="utf-8"))
    persons = pd.read_csv(folder / "out" / "persons.csv", index_col="person").loc[theta.index]
    covered = (theta - theta.mean()).between(persons["lower"], persons["upper"]).mean()

    ratio, (low, high) = seconds / gradient, COVERAGE
    ess = min(summary["min_ess_bulk"], summary["min_ess_tail"])
    checks = {
        f"time: {ratio:,.0f} gradients (at most {MOST_GRADIENTS:,})": ratio <= MOST_GRADIENTS,
        f"peak memory: {peak / 1e9:.2f} GB (under {MOST_BYTES / 1e9:g})": peak < MOST_BYTES,
        f"diagnostics and report add {added:.0%} (at most {MOST_ADDED:.0%})": added <= MOST_ADDED,
        f"report: {page / 1e6:.1f} MB (under {MOST_PAGE_BYTES / 1e6:g})": page < MOST_PAGE_BYTES,
        f"converged: {summary['converged']}, smallest ESS {ess:.0f}": summary["converged"],
        f"true abilities covered: {covered:.1%} ({low:.0%} to {high:.0%})": low <= covered <= high,
    }
    print(f"The command took {seconds:.1f} s, and a textbook gradient {1000 * gradient:.2f} ms.")
    for figure, met in checks.items():
        print(f"{'ok' if met else 'MISSED':8}{figure}")
    return all(checks.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the simulated data")
    parser.add_argument("--out", type=Path, help="keep the run in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="battery-") as scratch:
        return 0 if benchmark(arguments.out or Path(scratch), arguments.seed) else 1


if __name__ == "__main__":
    sys.exit(main())
