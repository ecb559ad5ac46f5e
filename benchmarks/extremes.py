"""Memory of the diagnostics and report at the two extreme shapes.

python -m benchmarks.extremes [NAME...]

The fits are by the quick methods, with as many draws as `hmc` keeps, so as much is in memory.
"""

import sys
import tempfile
from pathlib import Path

import irt_stan
from benchmarks.battery import MOST_BYTES, write_battery
from benchmarks.measure import measure_run


def _few_persons(folder: Path) -> str:
    design = {"testlets": 1, "items_per_testlet": 12_000, "testlet_sd": 0}
    irt_stan.simulate(folder, family="rasch", persons=6, **design)
    return '[fit]\nmethod = "vi"\ndraws = 1000\n'


def _many_persons(folder: Path) -> str:
    write_battery(folder, seed=1, n_persons=50_000)
    return '[fit]\nmethod = "mml"\ndraws = 2000\n'


SHAPES = {"6x12000": _few_persons, "50000x479": _many_persons}


def main(names: list[str]) -> int:
    irt_stan.setup("rasch", "marginal")
    missed = False
    for name in names or SHAPES:
        with tempfile.TemporaryDirectory(prefix="extremes-") as scratch:
            settings = SHAPES[name](folder := Path(scratch))
            with (folder / "run.toml").open("a", encoding="utf-8") as spec:
                spec.write(f"\n{settings}")
            found = measure_run(folder)
            page = (folder / "out" / "report.html").stat().st_size
        met = found.peak_after_fit < MOST_BYTES
        missed |= not met
        print(
            f"{'ok' if met else 'MISSED':8}{name}: diagnostics and report peak at "
            f"{found.peak_after_fit / 1e9:.2f} GB (the whole run at {found.peak / 1e9:.2f}), and "
            f"take {found.seconds_after_fit:.0f} of {found.seconds:.0f} s; the page has "
            f"{page / 1e6:.1f} MB",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
