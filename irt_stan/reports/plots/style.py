"""One look for all plots, legible in print and to colour-blind readers."""

import io
import warnings
from collections.abc import Callable, Iterable

import matplotlib as mpl
import pandas as pd
import plotnine as p9

# Okabe and Ito's palette.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#555555"
PALETTE = [BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", ORANGE, "#F0E442", "#000000"]
WIDTH = 8.0
_LONGEST_LABEL = 44

type Figures = dict[str, Callable[[], p9.ggplot]]  # each is made only if it is wanted


def theme(height: float) -> p9.theme:
    return p9.theme_minimal(base_size=10) + p9.theme(
        figure_size=(WIDTH, height),
        panel_grid_minor=p9.element_blank(),
        plot_background=p9.element_rect(fill="white", color="white"),
        legend_position="top",
        legend_title=p9.element_blank(),
        svg_usefonts=True,
    )


def colours(n: int) -> list[str]:
    return [PALETTE[k % len(PALETTE)] for k in range(n)]


def as_text(label: str, longest: int = _LONGEST_LABEL) -> str:
    """A user's label, shortened, in a form that Matplotlib does not read as mathematics."""
    if len(label) > longest:
        label = f"{label[: longest // 2]}…{label[1 - longest // 2 :]}"
    return label.replace("$", r"\$")


def in_order(labels: Iterable[str]) -> "pd.Categorical[str]":
    """Labels that keep their order of first appearance in a legend or among facets."""
    shown = [as_text(label) for label in labels]
    return pd.Categorical(shown, categories=list(dict.fromkeys(shown)))


def svg(plot: p9.ggplot) -> str:
    """The same text for the same plot."""
    buffer = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": "irt_stan"}), warnings.catch_warnings():
        # The viewer's fonts draw the text, so a glyph that Matplotlib's lack is no loss.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plot.save(buffer, format="svg", verbose=False, metadata={"Date": None}, limitsize=False)
    return buffer.getvalue().decode()
