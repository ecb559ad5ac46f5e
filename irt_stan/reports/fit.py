"""The report of a fit."""

import plotnine as p9

from irt_stan.plots.estimates import MOST_LABELLED, intervals
from irt_stan.plots.pairs import pair_chances
from irt_stan.plots.style import person_labels
from irt_stan.plots.traces import traces
from irt_stan.plots.wright import thresholds, wright_map
from irt_stan.reports.contents import Page
from irt_stan.reports.leaderboard import leaderboard
from irt_stan.store.outputs import Outputs


def page(outputs: Outputs, person_ids: bool) -> Page:
    figures: dict[str, p9.ggplot] = {}
    parts = []
    for part in outputs.parts():
        suffix = f"_{part.summary['component']}" if "component" in part.summary else ""
        figures |= {name + suffix: plot for name, plot in _estimate_figures(part).items()}
        parts.append(vars(part) | {"suffix": suffix, "leaderboard": leaderboard(part)})
    return Page("fit.html", figures, {"parts": parts})


def _estimate_figures(part: Outputs) -> dict[str, p9.ggplot]:
    tables = part.tables
    persons, items = tables["persons"], tables["items"]
    names = person_labels(persons, "theta")
    figures = {
        "abilities": intervals(persons, names, "theta", "Ability", "Persons"),
        "difficulties": intervals(items, items["item"], "difficulty", "Difficulty", "Items"),
        "wright_map": wright_map(persons["theta"], thresholds(items, tables.get("steps"))),
    }
    if (testlets := tables.get("testlets")) is not None:
        plot = intervals(testlets, testlets["testlet"], "testlet_sd", "Testlet SD", "Testlets")
        few = len(testlets) <= MOST_LABELLED
        figures["testlet_sds"] = plot + (p9.expand_limits(x=0) if few else p9.expand_limits(y=0))
    if "pairs" in tables:
        figures["pair_chances"] = pair_chances(tables["pairs"])
    if "traces" in tables:
        figures["traces"] = traces(tables["traces"])
    return figures
