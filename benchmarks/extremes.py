"""Memory of the diagnostics and report with few persons and very many items."""

from collections.abc import Iterator
from pathlib import Path

import irt_stan
from benchmarks.figures import Figure, at_most
from benchmarks.measure import measure_run, summary_of


def many_items(folder: Path) -> Iterator[Figure]:
    design = {"testlets": 1, "items_per_testlet": 12_000, "testlet_sd": 0}
    irt_stan.simulate(folder, family="rasch", persons=6, force=True, **design)
    ours = measure_run(folder)
    yield Figure(f"6 by 12,000, by hmc: {ours}", summary_of(folder)["converged"])
    yield at_most("peak of diagnostics and report, GB", ours.peak_after_fit, 2)
