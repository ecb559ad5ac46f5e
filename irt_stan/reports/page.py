"""report.html and figures/, from a run's summary and tables."""

import base64
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import jinja2
import pandas as pd
import plotnine as p9

from irt_stan.errors import InputError
from irt_stan.reports.contents import Page
from irt_stan.reports.labels import number, p_value
from irt_stan.reports.plots.style import Figures, svg
from irt_stan.reports.prose import nouns_of, reworded, with_contents
from irt_stan.spec.file import KINDS
from irt_stan.spec.section import ReportSpec
from irt_stan.store.folder import write_pages
from irt_stan.store.guard import REPORT
from irt_stan.store.outputs import Outputs
from irt_stan.words import counted, listed


class _Pictures:
    """A figure is drawn only if the page shows it."""

    def __init__(self, figures: Figures, out: Path) -> None:
        self._figures, self._out = figures, out
        self.files: dict[str, str] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._figures

    def __call__(self, name: str) -> str:
        if Path(name).name != name:
            raise InputError(
                f"{self._out} has been changed: {name!r} is no figure. Run it with --force."
            )
        self.files[f"figures/{name}.svg"] = text = svg(self._figures[name]())
        # As an image, a picture shares no ids or styles with the page and can run nothing.
        return "data:image/svg+xml;base64," + base64.b64encode(text.encode()).decode()


def page_for(outputs: Outputs, settings: ReportSpec) -> Page:
    """Each kind of run has a module here, with a function `page`."""
    if (kind := outputs.summary["kind"]) not in KINDS:
        raise InputError(f"These are the results of a {kind!r} run. Upgrade irt_stan to draw them.")
    page: Page = import_module(f"irt_stan.reports.{kind}").page(outputs, settings.person_ids)
    nouns = nouns_of(settings, outputs.summary)

    def worded(name: str) -> p9.ggplot:
        plot = page.figures[name]()
        plot += p9.labs(
            **{a: reworded(plot.labels.get(a, ""), nouns) for a in "xy" if plot.labels.get(a, "")}
        )
        return plot

    context = {"run": outputs.summary, "data": outputs.tables} | page.context
    return Page(page.template, {name: partial(worded, name) for name in page.figures}, context)


def write_report(out: Path, outputs: Outputs, settings: ReportSpec) -> None:
    page = page_for(outputs, settings)
    pictures = _Pictures(page.figures, out)
    html = _templates().get_template(page.template).render(page.context, pictures=pictures)
    html = with_contents(reworded(html, nouns_of(settings, outputs.summary)))
    write_pages(out, pictures.files | {REPORT: html})


def opening_of(outputs: Outputs, settings: ReportSpec) -> str:
    """The page's block `opening`, which has no picture, under its title."""
    page, templates = page_for(outputs, settings), _templates()
    template = templates.get_template(page.template)
    opening = "".join(template.blocks["opening"](template.new_context(page.context)))
    title = templates.from_string("<h3><bdi>{{ run.label }}</bdi></h3>").render(page.context)
    return reworded(title + opening, nouns_of(settings, outputs.summary))


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("irt_stan.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": number,
        "p_value": p_value,
        "listed": listed,
        "counted": counted,
    }
    environment.tests["numeric"] = pd.api.types.is_numeric_dtype
    return environment
