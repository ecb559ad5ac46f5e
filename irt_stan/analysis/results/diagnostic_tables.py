"""The diagnostics as users get them: with ids, and their findings in one table."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from irt_stan.analysis.diagnostics.diagnose import diagnose
from irt_stan.analysis.diagnostics.findings import Finding
from irt_stan.analysis.results.ids import person_ids, with_given
from irt_stan.analysis.results.score_tables import tests_by_form
from irt_stan.data.table import find_column
from irt_stan.estimation.fit import Fit
from irt_stan.model.build import Prepared
from irt_stan.progress import log
from irt_stan.spec.fit import RunSpec
from irt_stan.store.folder import Json


def diagnostic_tables(
    prepared: Prepared, fit: Fit, spec: RunSpec, earlier: list[Finding]
) -> tuple[dict[str, pd.DataFrame], Json]:
    """And what they add to the summary."""
    log.info("Checking how well the model fits")
    try:
        tables, findings = diagnose(prepared, fit, spec)
        s_x2, by_form, unsuited = tests_by_form(fit)
    except Exception as error:  # a fault here must not cost the user an hour's fit
        log.exception(
            "The checks failed. The estimates are saved all the same. Please report this."
        )
        failed = Finding("model fit", "", "not checked", f"It failed with {type(error).__name__}.")
        return {"checks": pd.DataFrame([*earlier, failed])}, {}
    ids = person_ids(prepared).iloc[prepared.persons]
    tables["item_fit"].insert(0, "item", fit.problem.items.names)
    tables["item_fit"] = tables["item_fit"].join(s_x2)
    for key in (key for key in ("testlet", "domain") if f"proposed_{key}s" in tables):
        name = f"proposed_{key}s"
        tables[name] = _as_items_table(prepared, spec, tables[name][key])
        if (column := tables[name].columns[-1]) != getattr(spec.data, key):
            also = f' There, set {key} = "{column}".'
            findings = [f._replace(advice=f.advice + also * (name in f.advice)) for f in findings]
    tables["person_fit"] = with_given(tables["person_fit"], ids, ids[[]])
    tables["checks"] = pd.DataFrame([*earlier, *findings])
    summary: Json = {"form_tests_note": unsuited}
    if (m2 := by_form.get("m2")) is not None:
        total, df = float(m2["m2"].sum()), int(m2["df"].sum())
        summary |= {"m2": total, "m2_df": df, "m2_p": float(chdtrc(df, total))}
        summary["rmsea"] = float(np.sqrt(np.average(m2["rmsea"] ** 2, weights=m2["n_persons"])))
    return tables | by_form, summary


def _as_items_table(prepared: Prepared, spec: RunSpec, proposed: pd.Series) -> pd.DataFrame:
    """With all that is known of the items, so that it can stand in for the user's own table."""
    key, given = str(proposed.name), prepared.responses.items
    column = proposed.set_axis(given.index[prepared.items]).reindex(given.index)
    if key == "domain":  # which an item that was set aside needs too
        column = column.fillna(proposed.mode()[0])
    elif spec.model.has_testlets:
        column = column.replace("", None).fillna(prepared.responses.testlets())
    # A column of the responses would overrule its namesake here.
    while find_column(given, key):
        key = f"proposed_{key}"
    return given.assign(**{key: column.fillna("")}).reset_index(drop=True)
