"""A finished run, as Python users hold it."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from irt_stan.errors import InputError
from irt_stan.store.folder import Json, out_folder, read_json

if TYPE_CHECKING:
    import pandas as pd
    import plotnine as p9
    import xarray as xr

    from irt_stan.store.outputs import Outputs


class Run:
    """The results in a run's folder. Each part is read when first asked for.

    Attributes:
        folder: the run's folder.
        summary: the content of summary.json.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._out = out_folder(self.folder)
        self.summary: Json = read_json(self._out, "summary.json")

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        return f"<Run {self.summary['label']!r} in {self.folder}: {state}>"

    @property
    def converged(self) -> bool:
        return bool(self.summary["converged"])

    @property
    def report_path(self) -> Path:
        return self._out / "report.html"

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every CSV in out/, by its name without the ending."""
        return self._outputs.tables

    @property
    def persons(self) -> pd.DataFrame:
        return self._of_a_fit().tables["persons"]

    @property
    def items(self) -> pd.DataFrame:
        return self._of_a_fit().tables["items"]

    @cached_property
    def posterior(self) -> xr.DataTree:
        """The draws, as ArviZ takes them."""
        from irt_stan.store.posterior import opened_posterior

        with opened_posterior(self._of_a_fit()._out) as tree:
            return tree.load()

    @cached_property
    def plots(self) -> dict[str, p9.ggplot]:
        """The report's plots, by their names in figures/."""
        from irt_stan.reports.page import page_for

        return page_for(self._outputs).figures

    def item_curves(self, *items: str, information: bool = False) -> p9.ggplot:
        """These items' expected responses with the observed means, or else their information."""
        from irt_stan.plots.information import item_information, response_curves
        from irt_stan.workflow.item_curves import curves_of

        curves = curves_of(self.folder, self._of_a_fit().tables, items)
        if information:
            return item_information(curves)
        return response_curves(curves, self.tables["item_means"])

    def _of_a_fit(self) -> Run:
        if (kind := self.summary["kind"]) != "fit":
            raise InputError(f"{self.folder} is a {kind} run and not a fit. See its `tables`.")
        return self

    @cached_property
    def _outputs(self) -> Outputs:
        from irt_stan.store.outputs import read_outputs

        return read_outputs(self._out)
