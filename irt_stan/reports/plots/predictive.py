"""The predictive plots. Each has a panel per item rule."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
import plotnine as p9

from irt_stan.reports.plots.style import BLUE, GREY, ORANGE, Figures, in_order, theme

_AT = {"draw": "over posterior draws", "estimates": "at the estimates"}
_MOST_ACROSS = 3


def predictive_figures(tables: Mapping[str, pd.DataFrame]) -> Figures:
    makers = {
        "expected_observed": _expected_observed,
        "binned_residuals": _binned_residuals,
        "reliability_diagram": _reliability_diagram,
        "pit": _pit,
    }
    return {
        name: partial(make, tables[name].assign(items=in_order(tables[name]["items"])))
        for name, make in makers.items()
        if name in tables
    }


def _panelled(
    plot: p9.ggplot, table: pd.DataFrame, scales: Literal["fixed", "free", "free_y"] = "free"
) -> p9.ggplot:
    count = table["items"].nunique()
    across = 2 if count == 4 else min(count, _MOST_ACROSS)
    plot += p9.facet_wrap("items", ncol=across, scales=scales)
    return plot + theme(0.8 + 2.3 * -(-count // across))


def _expected_observed(table: pd.DataFrame) -> p9.ggplot:
    """Shaded within each column, so that the rare expectations can be read too."""
    column = table.groupby(["items", "expected"], observed=True)["n"].transform("sum")
    data = table.assign(share=table["n"] / column)
    weighted = data.assign(observed=data["observed"] * data["share"])
    means = weighted.groupby(["items", "expected"], observed=True)["observed"].sum().reset_index()
    plot = (
        p9.ggplot(data, p9.aes("expected", "observed"))
        + p9.geom_tile(p9.aes(fill="share", width="width", height="width"), show_legend=False)
        + p9.geom_abline(color=GREY, linetype="dashed")
        + p9.geom_point(data=means, fill=ORANGE, color="white", size=2.4, stroke=0.4)
        + p9.scale_fill_gradient(low="#f3f8fb", high=BLUE, trans="sqrt", limits=(0, 1))
        + p9.labs(x="Expected", y="Observed")
    )
    return _panelled(plot, table)


def _binned_residuals(table: pd.DataFrame) -> p9.ggplot:
    data = table[table["at"] == "draw"]
    plot = (
        p9.ggplot(data, p9.aes("expected"))
        + p9.geom_hline(yintercept=0, color=GREY)
        + p9.geom_linerange(p9.aes(ymin="residual - 2 * se", ymax="residual + 2 * se"), color=BLUE)
        + p9.geom_point(p9.aes(y="residual"), color=BLUE, size=1.6)
        + p9.geom_blank(p9.aes(ymin="-expected_spread / 2", ymax="expected_spread / 2"))
        + p9.labs(x="Expected", y="Observed \u2212 expected")
    )
    return _panelled(plot, table)


def _reliability_diagram(table: pd.DataFrame) -> p9.ggplot:
    data = table.assign(at=pd.Categorical(table["at"].map(_AT), list(_AT.values())))
    error = p9.aes(ymin="observed - 2 * se", ymax="observed + 2 * se")
    plot = (
        p9.ggplot(data, p9.aes("expected", "observed", color="at"))
        + p9.geom_abline(color=GREY, linetype="dashed")
        + p9.geom_linerange(error, data[table["at"] == "draw"], show_legend=False)
        + p9.geom_point(p9.aes(shape="at"), size=2)
        + p9.scale_color_manual([BLUE, "#999999"])
        + p9.scale_shape_manual(["o", "x"])
        + p9.expand_limits(x=(0, 1), y=(0, 1))
        + p9.labs(x="Predicted chance of a 1", y="Share of 1s")
    )
    return _panelled(plot, table, "fixed")


def _pit(table: pd.DataFrame) -> p9.ggplot:
    data = table.assign(middle=(table["from"] + table["to"]) / 2)
    drawn = data[data["at"] == "draw"]
    reach = 2 / np.sqrt(drawn.groupby("items", observed=True)["n"].mean())
    band = pd.concat([1 - reach, 1 + reach]).clip(lower=0).reset_index()
    plot = (
        p9.ggplot(drawn, p9.aes("middle", "density"))
        + p9.geom_col(fill="#7fb8d8", color="white", width=0.05)
        + p9.geom_hline(p9.aes(yintercept="n"), band, color="black", linetype="dashed", size=0.4)
        + p9.labs(x="Quantile of the response in its predicted distribution", y="Density")
    )
    return _panelled(plot, table, "free_y")
