"""What each kind of report hands over to be rendered."""

from typing import Any, NamedTuple

from irt_stan.reports.plots.style import Figures


class Page(NamedTuple):
    """The template gets `context`, the summary as `run`, the tables as `data`, and `pictures`."""

    template: str
    figures: Figures
    context: dict[str, Any]
