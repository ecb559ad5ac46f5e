"""The verb `simulate`."""

from pathlib import Path
from typing import Any

from irt_stan.errors import InputError
from irt_stan.simulation.battery import Simulated, simulate_battery
from irt_stan.simulation.design import Design
from irt_stan.spec.file import SPEC_FILE
from irt_stan.spec.fit import RunSpec
from irt_stan.spec.section import validated
from irt_stan.store.folder import write_text
from irt_stan.workflow.new_run import write_spec


def simulate(out: str | Path | None = None, *, force: bool = False, **settings: Any) -> Simulated:
    """Simulate a battery with known parameters.

    Args:
        out: a folder for responses.csv, persons.csv, items.csv and, if it has none, a run.toml
            that fits the true model. Tables that are there already are kept unless `force` is set.
        settings: `family` (one or several), `persons`, `testlets`, `items_per_testlet`,
            `testlets_per_person`, `theta_sd`, `testlet_sd`, `boundary` and `seed`.
    """
    given = {key: value for key, value in settings.items() if value is not None}
    design = validated(Design, given, "settings")
    simulated = simulate_battery(design)
    if out is None:
        return simulated
    tables = {Path(out) / f"{name}.csv": table for name, table in vars(simulated).items()}
    for path in tables:
        if path.exists() and not force:
            raise InputError(f"{path} exists. Choose another folder, or overwrite it with --force.")
    for path, table in tables.items():
        write_text(path, table.to_csv(index=False, float_format="%.7g", lineterminator="\n"))
    if not (Path(out) / SPEC_FILE).exists():
        write_spec(Path(out), _true_model(design, simulated), force=False)
    return simulated


def _true_model(design: Design, simulated: Simulated) -> RunSpec:
    per_person = min(design.testlets, design.testlets_per_person or design.testlets)
    has_testlets = design.testlet_sd > 0 and per_person > 1 and design.items_per_testlet > 1
    spec = {
        "data": {"path": "responses.csv", "persons": "persons.csv", "items": "items.csv"},
        "items": [design.rule_for(family) for family in simulated.items["kind"].unique()],
        "model": {"structure": "testlet" if has_testlets else "single"},
    }
    return validated(RunSpec, spec, "settings")
