"""What each kind of report hands over to be rendered."""

from typing import Any, NamedTuple

import plotnine as p9


class Page(NamedTuple):
    """The template gets `context`, the summary as `run`, the tables as `data`, and `pictures`."""

    template: str
    figures: dict[str, p9.ggplot]
    context: dict[str, Any]
