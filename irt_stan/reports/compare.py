"""The report of a comparison."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from irt_stan.analysis.comparison.cohort import ALL
from irt_stan.analysis.comparison.criteria import CANNOT_TELL, NOT_COMPARED
from irt_stan.analysis.comparison.subgroups import HIDDEN
from irt_stan.reports.contents import Page
from irt_stan.reports.plots import comparison as plots
from irt_stan.reports.plots.style import Figures
from irt_stan.reports.redaction import redacted
from irt_stan.store.outputs import Outputs
from irt_stan.words import listed

_MOST_LEVELS_DRAWN = 40


def page(outputs: Outputs, person_ids: bool | None) -> Page:
    outputs = outputs if person_ids else redacted(outputs, {})
    tables, reference = dict(outputs.tables), outputs.summary["reference"]
    # Score files do not say how many items they rest on, so alone they may be of pupils.
    runs = tables.get("models")
    if not person_ids and (runs is None or (runs["n_items"] <= runs["n_persons"]).any()):
        tables.pop("ranks", None)
    if "ranks" in tables and person_ids is False:
        numbers = pd.factorize(tables["ranks"]["person"])[0] + 1
        tables["ranks"] = tables["ranks"].assign(person=[f"Person {n}" for n in numbers])
    if outputs.summary["groups_are_persons"] and not person_ids:
        order = tables["agreement"].query("group != @ALL").sort_values("pearson")["group"].unique()
        groups = {name: f"Group {n}" for n, name in enumerate(order, 1)}
        tables = {name: table.replace({"group": groups}) for name, table in tables.items()}
    context = {
        "run": outputs.summary,
        "data": tables,
        "opening": {
            name: [*_sentences(tables, name, reference)] for name in outputs.summary["variants"][1:]
        },
        "by_group": _by_group(tables["criteria_by_group"])
        if "criteria_by_group" in tables
        else None,
        "panel": _sideways(tables["models"]) if "models" in tables else None,
    }
    return Page("compare.html", _figures(tables, outputs), context)


def _figures(tables: dict[str, pd.DataFrame], outputs: Outputs) -> Figures:
    reference, criteria = outputs.summary["reference"], tables["criteria"]
    figures: Figures = {}
    if "scatter" in tables:
        figures["scatter"] = partial(plots.scatter, tables["scatter"], reference)
    bounded = criteria[criteria["n"].notna() & criteria["difference"].notna()]
    if len(bounded):
        title = "Difference from the reference"
        figures["criteria"] = partial(
            plots.differences, bounded, bounded["criterion"], "difference", title
        )
    if "roc" in tables:
        figures["roc"] = partial(plots.roc_curves, tables["roc"], outputs.summary["specificity"])
    if len(shown := _pooled_subgroups(tables)):
        labels = shown["subgroup"] + ": " + shown["level"]
        few = labels.isin(labels.unique()[:_MOST_LEVELS_DRAWN])
        title = "Mean movement, in SDs"
        figures["subgroups"] = partial(
            plots.differences, shown[few], labels[few], "movement", title
        )
    if "wright" in tables:
        figures["wright_maps"] = partial(plots.wright_maps, tables["wright"])
    if "ranks" in tables:
        figures["ranks"] = partial(plots.rank_intervals, tables["ranks"])
    return figures


def _pooled_subgroups(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    table = tables.get("subgroups", pd.DataFrame(columns=["group", "movement"]))
    return table[table["group"] == ALL].dropna(subset="movement")


def _sentences(tables: dict[str, pd.DataFrame], variant: str, reference: str) -> Iterator[str]:
    def own(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["variant"] == variant]

    criteria = own(tables["criteria"])
    for verdict, opening in (
        ("better", "It is better on"),
        ("worse", f"The reference, {reference}, is better on"),
        (CANNOT_TELL, "The data cannot tell them apart on"),
        (NOT_COMPARED, "They could not be compared on"),
    ):
        if names := list(criteria["criterion"][criteria["verdict"] == verdict]):
            yield f"{opening} {listed(names)}."
    moved, agreed = (own(tables[name]).iloc[-1] for name in ("movement", "agreement"))
    correlation = "" if pd.isna(agreed["pearson"]) else f"correlate {agreed['pearson']:.3f}, and "
    step = moved.get("shares_rounded_to", 0)
    nearest = f", to the nearest {step:.0%}" * bool(step > 0.01)
    yield (
        f"The scores {correlation}typically differ by about {moved['median_abs_z']:.2f} SD; "
        f"{1 - moved['same_band']:.0%} of persons change band{nearest}."
    )
    if len(shown := _pooled_subgroups(tables)):
        clear = own(shown).query("(lower >= 0 and upper > 1e-5) or (upper <= 0 and lower < -1e-5)")
        clear = clear.sort_values("movement", key=abs, ascending=False, kind="stable")
        moves = [
            f"{r['subgroup']} {r['level']} by {r['movement']:+.2f} SD"
            for _, r in clear[:3].iterrows()
        ]
        more = [f"{len(clear) - 3} more"] * (len(clear) > 3)
        yield f"It moves {listed(moves + more)}." if moves else "No subgroup shown clearly moves."
    if "subgroups" in tables:
        hidden = tables["subgroups"]["subgroup"][tables["subgroups"]["level"] == HIDDEN]
        if len(hidden):
            yield (
                f"Some levels of {listed(list(hidden.unique()))} are hidden, perhaps large ones, "
                "and may move. Fill in unknown values or merge small levels to see more."
            )


def _by_group(criteria: pd.DataFrame) -> pd.DataFrame:
    better = criteria.assign(better=criteria["better"].replace("", "\u2013"))
    wide = better.pivot_table(
        "better", ["group", "variant"], "criterion", aggfunc="first", sort=False
    )
    return wide.fillna("").reset_index()


def _sideways(models: pd.DataFrame) -> pd.DataFrame:
    """A column per run, since the runs are few and the facts many."""

    def text(value: object) -> str:
        if isinstance(value, float):
            return (
                "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.4g}"
            )
        return f"{value:,}" if isinstance(value, int) else "" if value is pd.NA else str(value)

    facts = models.drop(
        columns=["run", "engine", "seconds", "responses_by_family"], errors="ignore"
    )
    facts = facts.loc[
        :, (facts.nunique(dropna=False) > 1) | (len(facts) == 1) | (facts.columns == "concerns")
    ]
    columns = {"fact": [name.removeprefix("n_").replace("_", " ") for name in facts.columns]}
    for number, (run, row) in enumerate(zip(models["run"], facts.to_numpy(object), strict=True), 1):
        columns[f"{run} ({number})" if run in columns else run] = [*map(text, row)]
    return pd.DataFrame(columns)
