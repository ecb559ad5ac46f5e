"""A finished run, as Python users hold it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from irt_stan.errors import InputError
from irt_stan.store.folder import Json, one_fit, out_folder, read_json
from irt_stan.store.guard import REPORT
from irt_stan.store.manifest import report_settings

if TYPE_CHECKING:
    import pandas as pd
    import plotnine as p9
    import xarray as xr

    from irt_stan.arrays import Floats
    from irt_stan.store.outputs import Outputs


class Run:
    """The results in a run's folder. Each part is read when first asked for.

    If the folder has been run again by then, that is an `InputError`, so two fits never mix.

    Attributes:
        folder: the run's folder.
        summary: the content of summary.json.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.summary: Json = read_json(out_folder(self.folder), "summary.json")
        self._opened = deepcopy(self.summary), self.folder.absolute()

    def __repr__(self) -> str:
        return f"<Run {self.summary['label']!r} in {self.folder}: {self.status}>"

    def _repr_html_(self) -> str:
        """For a notebook: the verdict and the concerns, as the report opens."""
        from irt_stan.reports.page import opening_of

        return opening_of(self._outputs, report_settings(folder_of(self)))

    @property
    def converged(self) -> bool:
        return bool(self.summary["converged"])

    @property
    def status(self) -> str:
        """One of "converged", "not converged" or, for a recovery study, "not calibrated"."""
        if self.summary.get("calibrated") is False:
            return "not calibrated"
        return "converged" if self.converged else "not converged"

    @property
    def report_path(self) -> Path:
        return out_folder(folder_of(self)) / REPORT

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
        """The draws, as ArviZ takes them. Its `log_likelihood` reads the data when first used."""
        from irt_stan.analysis.results.pointwise import log_likelihood_group
        from irt_stan.store.posterior import opened_posterior

        with self._of_a_fit()._out() as out, opened_posterior(out) as tree:
            loaded = tree.load()
        if "posterior" in loaded and "factor" not in loaded["posterior"].dims:
            theta = loaded["posterior"].to_dataset()["theta"]
            loaded["log_likelihood"] = log_likelihood_group(theta, self._log_likelihoods)
        return loaded

    def _log_likelihoods(self) -> Floats:
        from irt_stan.integrate.marginal_likelihood import person_log_likelihoods
        from irt_stan.model.blocks import each_draw
        from irt_stan.workflow.reopen import reopen

        saved = reopen(folder_of(self))
        return person_log_likelihoods(saved.prepared.problem, list(each_draw(saved.draws)))

    @cached_property
    def plots(self) -> dict[str, p9.ggplot]:
        """The report's plots, by their names in figures/, and those that it leaves out."""
        from irt_stan.reports.page import page_for

        page = page_for(self._outputs, report_settings(folder_of(self)))
        return {name: make() for name, make in page.figures.items()}

    def item_curves(self, *items: str, information: bool = False) -> p9.ggplot:
        """These items' expected responses with the observed means, or else their information."""
        from irt_stan.reports.plots.information import item_information, response_curves
        from irt_stan.workflow.item_curves import curves_of

        curves = curves_of(folder_of(self), self._of_a_fit().tables, items)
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

        with self._out() as out:
            return read_outputs(out)

    def _out(self) -> AbstractContextManager[Path]:
        summary, folder = self._opened
        return one_fit(folder, summary)


def folder_of(run: Run | str | Path) -> Path:
    """A `Run` stands for its folder only while that holds the same results."""
    if not isinstance(run, Run):
        return Path(run)
    with run._out() as out:
        return run.folder if run.folder.absolute() == out.parent else out.parent
