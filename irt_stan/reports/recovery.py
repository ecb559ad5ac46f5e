"""The report of a recovery study."""

from functools import partial

import pandas as pd

from irt_stan.model.blocks import BLOCKS
from irt_stan.reports.contents import Page
from irt_stan.reports.plots.predictive import predictive_figures
from irt_stan.reports.plots.recovery import rank_histograms, true_against_estimated
from irt_stan.reports.redaction import STRUCK, redacted
from irt_stan.store.outputs import Outputs

_TITLES = {name: block.title.removeprefix("the ") for name, block in BLOCKS.items()}
_TITLES["log_lik"] = "log likelihood"


def page(outputs: Outputs, person_ids: bool | None) -> Page:
    if not person_ids:
        known = outputs.tables.get("estimates", pd.DataFrame(columns=["parameter", "name"]))
        of_persons = known["parameter"] == "theta"
        persons = dict.fromkeys(known["name"][of_persons], f"'{STRUCK}'")
        outputs = redacted(outputs, persons, set(known["name"][~of_persons]) - persons.keys())
    tables = outputs.tables
    own = ("estimates", "recovery", "calibration", "rank_histograms")
    titled = {name: _titled(tables[name]) for name in own if name in tables}
    figures = predictive_figures(tables)
    if "estimates" in titled:
        estimates = titled["estimates"]
        usable = estimates[estimates["status"] == "ok"]
        figures["true_against_estimated"] = partial(
            true_against_estimated, usable if len(usable) else estimates
        )
    if "rank_histograms" in titled:
        figures["rank_histograms"] = partial(rank_histograms, titled["rank_histograms"])
    context = {"run": outputs.summary, "tables": tables | titled, "part": {"suffix": ""}}
    return Page("recovery.html", figures, context)


def _titled(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(parameter=table["parameter"].map(_TITLES))
