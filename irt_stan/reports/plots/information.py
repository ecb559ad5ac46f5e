"""Information against ability, and item curves."""

from collections.abc import Mapping
from functools import partial

import pandas as pd
import plotnine as p9

from irt_stan.reports.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    Figures,
    as_text,
    colours,
    in_order,
    theme,
)

_IN_REPORT = 6
_MOST_ACROSS = 3
_LONGEST_TITLE = 30
_UNLIKE = 10
_PANELS = {"information": "Information", "sd": "Standard error"}


def information_figures(tables: Mapping[str, pd.DataFrame], urgent: pd.Series) -> Figures:
    """The curves are of the `urgent` items first, and then of those that fit worst."""
    if "information" not in tables:
        return {}
    curves = tables["item_curves"]
    names = pd.concat([urgent[urgent.isin(curves["item"])], curves["item"]]).unique()
    first = curves.set_index("item").loc[names[:_IN_REPORT]].reset_index()
    return {
        "information": partial(_precision, tables["information"]),
        "item_curves": partial(response_curves, first, tables["item_means"]),
        "item_information": partial(item_information, first),
    }


def _precision(table: pd.DataFrame) -> p9.ggplot:
    several = "factor" in table
    table = table.assign(factor=in_order(table["factor"]) if several else "")

    def panel(name: str, values: pd.Series) -> pd.DataFrame:
        title = pd.Categorical([_PANELS[name]] * len(table), list(_PANELS.values()))
        return table.assign(value=values, panel=title).dropna(subset="value")

    lines = pd.concat([panel(name, table[name]) for name in _PANELS], ignore_index=True)
    plot = p9.ggplot(lines, p9.aes("ability", "value", color="factor"))
    if not several:
        height = 0.4 * table["information"].max() * table["n_persons"] / table["n_persons"].max()
        plot += p9.geom_col(data=panel("information", height), fill="#d9d9d9", color="none")
    if "if_independent" in table:
        plot += p9.geom_line(data=panel("information", table["if_independent"]), linetype="dashed")
    persons = panel("sd", table["median_sd"])
    return (
        plot
        + p9.geom_line(size=0.9)
        + p9.geom_point(p9.aes(size="n_persons"), persons, alpha=0.45, stroke=0, show_legend=False)
        + p9.scale_size_continuous(range=(1.5, 4.5))
        + p9.scale_color_manual(colours(table["factor"].nunique()))
        + p9.expand_limits(y=0)
        + p9.facet_wrap("panel", scales="free_y")
        + p9.labs(x="Ability", y="")
        + theme(3.2)
        + p9.theme(legend_position="top" if several else "none")
    )


def response_curves(curves: pd.DataFrame, means: pd.DataFrame) -> p9.ggplot:
    titles = _titles(curves)
    means = _titled(means[means["item"].isin(titles)], titles)
    # Two SEs can reach far beyond any possible response, and would flatten the curve.
    drawn = pd.concat([curves, means.assign(expected=means["observed"]), means])
    seen = drawn.groupby("item")["expected"]
    means["low"] = (means["expected"] - 2 * means["se"]).clip(lower=means["item"].map(seen.min()))
    means["high"] = (means["expected"] + 2 * means["se"]).clip(upper=means["item"].map(seen.max()))
    # Only responses in very different units, as times and marks are, get axes of their own.
    are_alike = (seen.max() - seen.min()).max() > 0 and seen.max().abs().max() <= _UNLIKE * max(
        seen.max().abs().min(), 1
    )
    across = min(len(titles), _MOST_ACROSS)
    return (
        p9.ggplot(_titled(curves, titles), p9.aes("ability", "expected"))
        + p9.geom_linerange(p9.aes(ymin="low", ymax="high"), means, color=GREY, alpha=0.5)
        + p9.geom_line(color=BLUE, size=0.8)
        + p9.geom_point(p9.aes(y="observed"), means, color=ORANGE, size=1.6)
        + p9.facet_wrap("title", ncol=across, scales="fixed" if are_alike else "free_y")
        + p9.labs(x="Ability", y="Mean response")
        + theme(0.7 + 2.0 * -(-len(titles) // across))
    )


def item_information(curves: pd.DataFrame) -> p9.ggplot:
    titles = _titles(curves)
    return (
        p9.ggplot(_titled(curves, titles), p9.aes("ability", "information", color="title"))
        + p9.geom_line(size=0.8)
        + p9.scale_color_manual(colours(len(titles)))
        + p9.expand_limits(y=0)
        + p9.labs(x="Ability", y="Information")
        + theme(2.8)
        + p9.theme(legend_position="right")
    )


def _titles(curves: pd.DataFrame) -> dict[str, str]:
    """Numbered if shortening has made two alike, which would join their curves."""
    titles = {name: as_text(name, _LONGEST_TITLE) for name in curves["item"].unique()}
    if len(set(titles.values())) == len(titles):
        return titles
    return {name: f"{n}. {title}" for n, (name, title) in enumerate(titles.items(), 1)}


def _titled(table: pd.DataFrame, titles: dict[str, str]) -> pd.DataFrame:
    return table.assign(title=pd.Categorical(table["item"].map(titles), list(titles.values())))
