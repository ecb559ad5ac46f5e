"""The report of a fit."""

from functools import partial

import pandas as pd
import plotnine as p9

from irt_stan.data.keys import OMITTED
from irt_stan.model.families import FAMILIES
from irt_stan.reports.anonymous import without_person_ids
from irt_stan.reports.contents import Page
from irt_stan.reports.headline import headline
from irt_stan.reports.item_table import item_table
from irt_stan.reports.labels import person_labels
from irt_stan.reports.leaderboard import Leaderboard, leaderboard
from irt_stan.reports.plots.diagnostics import eigenvalues, mean_squares, signed_error
from irt_stan.reports.plots.dif import shift_figures
from irt_stan.reports.plots.distractors import options as option_circles
from irt_stan.reports.plots.estimates import MOST_LABELLED, group_means, intervals
from irt_stan.reports.plots.graphs import connectivity_graph
from irt_stan.reports.plots.information import information_figures
from irt_stan.reports.plots.pairs import pair_chances
from irt_stan.reports.plots.predictive import predictive_figures
from irt_stan.reports.plots.style import Figures
from irt_stan.reports.plots.traces import traces
from irt_stan.reports.plots.wright import thresholds, wright_map
from irt_stan.reports.verdict import other_findings, verdict
from irt_stan.store.outputs import Outputs

_NEARLY_ALL = 0.9  # of the cells of a complete table
_FEW_PERSONS = 30


def page(outputs: Outputs, person_ids: bool | None) -> Page:
    shown = outputs if person_ids else without_person_ids(outputs)
    tables, figures, parts = shown.tables, _graph_figures(shown), []
    for part, named in zip(shown.parts(), outputs.parts(), strict=True):
        suffix = f"_{part.summary['component']}" if "component" in part.summary else ""
        own = _estimate_figures(part) | _diagnostic_figures(part)
        own |= information_figures(part.tables, item_table(part.tables).query("urgent")["item"])
        board = None
        if "pairs" in part.tables and (person_ids or all(map(_is_benchmark, (outputs, named)))):
            ranked = part if person_ids is False else named
            board, own["pair_chances"] = (
                leaderboard(ranked),
                partial(pair_chances, ranked.tables["pairs"]),
            )
        figures |= {name + suffix: plot for name, plot in own.items()}
        parts.append(vars(part) | {"suffix": suffix} | _shown_of(part, board))
    summary, sizes = shown.summary, [len(tables[side]) for side in ("persons", "items")]
    options = tables.get("distractors", pd.DataFrame(columns=["option", "n"]))
    context = {
        "run": summary,
        "data": tables,
        "parts": parts,
        "verdict": verdict(tables["checks"]) if "checks" in tables else None,
        "families": {name: FAMILIES[name].title for name in tables["rules"]["family"]},
        "is_patchy": summary["n_responses"] < _NEARLY_ALL * sizes[0] * sizes[1],
        "n_omitted": int(options["n"][options["option"] == OMITTED].sum()),
        "numbered": not person_ids,
    }
    return Page("fit.html", figures, context)


def _shown_of(part: Outputs, board: Leaderboard | None) -> dict[str, object]:
    tables, count = part.tables, part.summary["n_persons"]
    odd = tables.get("person_fit", pd.DataFrame(columns=["flag", "misfit_z"])).query("flag != ''")
    odd = odd[: 0 if board and count < _FEW_PERSONS else None]  # numbers would only puzzle
    checks = tables.get("checks", pd.DataFrame(columns=["check", "status"]))
    concerns = list(checks["check"][checks["status"] == "concern"])
    lists_persons = count <= MOST_LABELLED and not board
    return {
        "leaderboard": board,
        "tiles": list(headline(part, concerns)),
        "item_table": item_table(tables),
        "findings": other_findings(tables["checks"]) if "checks" in tables else None,
        "odd_persons": odd.sort_values("misfit_z", ascending=False, kind="stable"),
        "has_few_persons": bool(board) and count < _FEW_PERSONS,
        "lists_persons": lists_persons,
        "shows_persons": lists_persons or len(odd) > 0 or not part.summary["converged"],
    }


def _is_benchmark(outputs: Outputs) -> bool:
    return len(outputs.tables["items"]) > len(outputs.tables["persons"])


def _graph_figures(outputs: Outputs) -> Figures:
    if "graph_nodes" not in outputs.tables:
        return {}
    nodes, links = outputs.tables["graph_nodes"], outputs.tables["graph_links"]
    return {
        f"linked_{side}": partial(connectivity_graph, own, links[links["graph"] == side])
        for side, own in nodes.groupby("graph")
        if len(own) > 1
    }


def _diagnostic_figures(part: Outputs) -> Figures:
    tables = part.tables
    figures = predictive_figures(tables) | shift_figures(tables)
    if "person_fit" in tables:
        figures["mean_squares"] = partial(mean_squares, tables["person_fit"], tables["item_fit"])
    makers = {
        "eigenvalues": eigenvalues,
        "signed_error": signed_error,
        "distractors": option_circles,
    }
    for name, make in makers.items():
        if name in tables:
            figures[name] = partial(make, tables[name])
    return figures


def _estimate_figures(part: Outputs) -> Figures:
    tables = part.tables
    persons, items = tables["persons"], tables["items"]
    names = person_labels(persons, "theta")
    figures: Figures = {
        "abilities": partial(intervals, persons, names, "theta", "Ability", "Persons"),
        "difficulties": partial(
            intervals, items, items["item"], "difficulty", "Difficulty", "Items"
        ),
    }
    if (pairs := tables.get("correlations")) is not None:
        names = pairs["factor"] + " and " + pairs["other_factor"]
        figures["correlations"] = partial(
            intervals, pairs, names, "correlation", "Correlation", "Pairs"
        )
    else:
        figures["wright_map"] = partial(
            wright_map, persons["theta"], thresholds(items, tables.get("steps"))
        )
    if (raters := tables.get("raters")) is not None:
        figures["severities"] = partial(
            intervals, raters, raters["rater"], "severity", "Severity", "Raters"
        )
    if part.summary["structure"] == "bifactor":
        slopes = items.assign(
            lower=items["testlet_slope_lower"], upper=items["testlet_slope_upper"]
        )
        figures["testlet_slopes"] = partial(
            intervals, slopes, items["item"], "testlet_slope", "Testlet slope", "Items"
        )
    elif (testlets := tables.get("testlets")) is not None:
        figures["testlet_sds"] = partial(_testlet_sds, testlets)
    if (terms := tables.get("regression")) is not None and terms["lower"].notna().any():
        figures["coefficients"] = partial(
            intervals,
            terms,
            _with_factor(terms, "covariate"),
            "coefficient",
            "Coefficient",
            "Covariates",
        )
    if (groups := tables.get("groups")) is not None:
        figures["groups"] = partial(group_means, groups, _with_factor(groups, "group"))
    if "traces" in tables:
        figures["traces"] = partial(traces, tables["traces"])
    return figures


def _testlet_sds(testlets: pd.DataFrame) -> p9.ggplot:
    plot = intervals(testlets, testlets["testlet"], "testlet_sd", "Testlet SD", "Testlets")
    few = len(testlets) <= MOST_LABELLED
    return plot + (p9.expand_limits(x=0) if few else p9.expand_limits(y=0))


def _with_factor(rows: pd.DataFrame, name: str) -> pd.Series:
    return rows[name] + ": " + rows["factor"] if "factor" in rows else rows[name]
