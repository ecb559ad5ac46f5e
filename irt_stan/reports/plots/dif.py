"""Items' shifts between groups, and anchors' drift."""

from functools import partial

import numpy as np
import pandas as pd
import plotnine as p9

from irt_stan.reports.plots.style import BLUE, GREY, ORANGE, Figures, as_text, theme

_MOST_LABELLED = 40
_MOST_FAIR_DRAWN = 500  # in a panel
_COLOURS = {"not flagged": BLUE, "flagged": ORANGE}


def shift_figures(tables: dict[str, pd.DataFrame]) -> Figures:
    """`dif_1`, `dif_2` and so on in the order of the columns, and `anchor_drift`."""
    figures: Figures = {}
    by_column = tables["dif"].groupby("by", sort=False) if "dif" in tables else ()
    for number, (name, own) in enumerate(by_column, 1):
        if own["shift"].notna().any():
            against = f"{as_text(str(name), 24)} = {as_text(own['reference'].iloc[0], 24)}"
            panel = own["group"].map(lambda group, name=name: f"{name} = {group}")
            title = f"Shift in difficulty (above 0: harder than for {against})"
            figures[f"dif_{number}"] = partial(_shifts, own.assign(panel=panel), title)
    if "anchors" in tables and tables["anchors"]["shift"].notna().any():
        title = "Drift in difficulty (above 0: harder than it was)"
        figures["anchor_drift"] = partial(_shifts, tables["anchors"].assign(panel="Anchors"), title)
    return figures


def _shifts(table: pd.DataFrame, title: str) -> p9.ggplot:
    data = table.dropna(subset="shift").reset_index(drop=True)
    panels = list(data["panel"].unique())
    data["panel"] = pd.Categorical(data["panel"], panels)
    data["status"] = pd.Categorical(
        np.where(data["flag"] == "", "not flagged", "flagged"), list(_COLOURS)
    )
    # An item that tells next to nothing would otherwise squeeze all the others to dots.
    reach = 1.5 * max(data["shift"].abs().max(), (data["upper"] - data["lower"]).median())
    ends = ["raw_shift", "lower", "upper"]
    data[ends] = data[ends].clip(-reach, reach)
    few = data["item"].nunique() <= _MOST_LABELLED
    plot, across, height = (_named if few else _ranked)(data, title, len(panels))
    labels = p9.labeller(default=lambda name: as_text(name, 90 // across))
    plot += p9.scale_color_manual(_COLOURS)
    plot += p9.scale_shape_manual({"not flagged": "o", "flagged": "D"})
    plot += p9.facet_wrap("panel", ncol=across, labeller=labels)  # type: ignore[arg-type]
    return plot + theme(1.1 + height * -(-len(panels) // across))


def _named(data: pd.DataFrame, title: str, n_panels: int) -> tuple[p9.ggplot, int, float]:
    """The plot, how many panels go side by side, and the height of each."""
    items = data.groupby("item")["raw_shift"].mean().sort_values(kind="stable").index
    plot = (
        p9.ggplot(data.assign(row=items.get_indexer(pd.Index(data["item"]))), p9.aes(y="row"))
        + p9.geom_vline(xintercept=0, color=GREY, size=0.4)
        + p9.geom_segment(p9.aes(x="lower", xend="upper", yend="row", color="status"), size=0.7)
        + p9.geom_point(p9.aes(x="raw_shift"), shape="x", color=GREY, size=2)
        + p9.geom_point(p9.aes(x="shift", color="status", shape="status"), size=2)
        + p9.scale_y_continuous(
            breaks=list(range(len(items))),
            labels=[as_text(item) for item in items],
            expand=(0, 0.6),
        )
        + p9.labs(x=title, y="")
    )
    return plot, min(n_panels, 4), 0.3 + 0.21 * len(items)


def _ranked(data: pd.DataFrame, title: str, n_panels: int) -> tuple[p9.ggplot, int, float]:
    by_panel = data.groupby("panel")["shift"]
    rank = by_panel.rank(method="first")
    every = np.ceil(by_panel.transform("size") / _MOST_FAIR_DRAWN)
    data = data.assign(rank=rank)[(rank % every == 0) | (data["flag"] != "")].sort_values("status")
    some = " (all those flagged, and some of the rest)" if every.max() > 1 else ""
    plot = (
        p9.ggplot(data, p9.aes("rank", "shift", color="status"))
        + p9.geom_linerange(p9.aes(ymin="lower", ymax="upper", alpha="status"), size=0.4)
        + p9.scale_alpha_manual({"not flagged": 0.25, "flagged": 0.8})
        + p9.geom_hline(yintercept=0, color=GREY, size=0.4)
        + p9.geom_point(p9.aes(shape="status"), size=0.9)
        + p9.labs(x=f"Items in order{some}", y=title.replace(" (", "\n(", 1))
    )
    across = 1 if n_panels < 3 else 2
    return plot, across, 3.0 if n_panels == 1 else 2.0
