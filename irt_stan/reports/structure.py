"""The report of a structure study."""

from functools import partial

import pandas as pd

from irt_stan.reports.contents import Page
from irt_stan.reports.plots import structure as plots
from irt_stan.reports.plots.structure_diagrams import domain_map, path_diagrams
from irt_stan.reports.plots.style import Figures
from irt_stan.reports.redaction import redacted
from irt_stan.store.outputs import Outputs

_MOST_TASKS_DRAWN = 60
_FEWEST_IN_NAMED_UNIT = 10


def page(outputs: Outputs, person_ids: bool | None) -> Page:
    outputs = outputs if person_ids else _anonymous(outputs)
    tables = outputs.tables
    figures: Figures = {"path_diagrams": partial(path_diagrams, outputs.summary["structures"])}
    if 0 < len(tables.get("domains", ())) <= _MOST_TASKS_DRAWN:
        figures["domain_map"] = partial(domain_map, tables["domains"])
    if len(compared := tables["differences"].dropna(subset="difference")):
        figures["bic_by_unit"] = partial(
            plots.bic_by_unit, tables["structures"].dropna(subset="bic_above_best")
        )
        figures["bic_differences"] = partial(plots.bic_differences, compared)
    drawn = tables.get("bootstrap_differences", pd.DataFrame(columns=["difference"]))
    if len(drawn := drawn.dropna(subset="difference")):
        figures["ridges"] = partial(plots.ridges, drawn, tables["bootstrap_summary"])
    fits = pd.concat([tables["structures"], tables["bootstrap"]])
    context = {
        "run": outputs.summary,
        "data": tables,
        "troubled": fits[fits["status"] != "ok"].astype({"replicate": "Int64"}).to_dict("records"),
        "notes": tables["notes"].groupby("note", sort=False)["unit"].agg(list).to_dict()
        if "notes" in tables
        else {},
    }
    return Page("structure.html", figures, context)


def _anonymous(outputs: Outputs) -> Outputs:
    """A unit of very few persons may be called after one."""
    units = outputs.tables["units"]
    few = units["unit"][units["n_persons"] < _FEWEST_IN_NAMED_UNIT]
    numbers = {name: f"Unit {n}" for n, name in enumerate(few, 1)}
    tables = {
        name: table.assign(unit=table["unit"].replace(numbers)) if "unit" in table else table
        for name, table in outputs.tables.items()
    }
    return redacted(Outputs(outputs.summary, tables), numbers, all_known=False)
