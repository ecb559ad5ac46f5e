"""The battery cut at .85 and .95, by `mml` with testlets, against mirt's `bfactor`."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.battery import write_battery
from benchmarks.figures import Figure, at_least, at_most, root_mean_square
from benchmarks.measure import measure_run, summary_of, table_of
from benchmarks.peers import in_r, measure_once

_CUT = 'family = "gpcm"\ncuts = [0.85, 0.95]\n\n[fit]\nmethod = "mml"\n'


def against_bfactor(folder: Path) -> Iterator[Figure]:
    """mirt gives each ordinal item a second slope, so only the Rasch items are compared."""
    write_battery(folder, ending=_CUT)
    theirs = measure_once([*in_r("mirt_testlets.R"), folder], folder / "mirt-time.json")
    ours, summary = measure_run(folder), summary_of(folder)
    peer = pd.read_csv(folder / "mirt.csv").iloc[0]
    yield Figure(
        f"ours {ours}, with standard errors and the report: log likelihood "
        f"{summary['log_lik']:,.1f} on {summary['n_parameters']} parameters",
        summary["converged"],
    )
    yield Figure(
        f"mirt {peer['version']} {theirs.cpu_seconds:,.0f} CPU s, {theirs.peak:.2f} GB: "
        f"{peer['log_lik']:,.1f} on {peer['parameters']} (converged: {peer['converged']})"
    )
    yield at_least("times as fast", theirs.cpu_seconds / ours.seconds, 100, ",.0f")
    items = table_of(folder, "items").query("family == 'rasch'")
    difficulty = -pd.read_csv(folder / "mirt_items.csv", index_col=0)["d"]
    apart = (items["difficulty"] - difficulty) / items["sd"]
    yield at_most("difficulties differ, in standard errors", root_mean_square(apart), 0.5)
