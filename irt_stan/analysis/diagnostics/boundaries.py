"""The boundary audit: how many responses are exactly 0 or 1, and how many the model expects."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from irt_stan.analysis.diagnostics.evidence import Case, Evidence
from irt_stan.analysis.diagnostics.findings import Diagnosis, Finding
from irt_stan.analysis.diagnostics.shapes import inflation_advice
from irt_stan.arrays import Floats
from irt_stan.model.places import ALL

_CHECK = "boundaries"
_COLUMNS = ("at_0", "at_1", "clipped", "expected_at_0", "expected_at_1")


def boundary_audit(evidence: Evidence, share: Floats, groups: dict[str, pd.Series]) -> Diagnosis:
    """`share` is each response from 0 to 1 before clipping or cuts, or NaN if it is no proportion.

    A count has a share at 0 only. Under clipping, the expected share is all at or beyond a bound.
    """
    audited = _audited_responses(evidence, share)
    if audited.empty:
        return Diagnosis({}, [])
    findings = list(_findings(evidence, audited))
    parts, rows = [], audited.index.to_numpy()
    rule = groups["rule"].take(rows).rename("items")
    for by, level in groups.items():
        grouped = audited.groupby([rule, level.take(rows).rename("level")], observed=True)
        table = pd.concat([grouped.size().rename("n"), grouped.mean()], axis=1).reset_index()
        parts.append(table.astype({"items": "str", "level": "str"}).assign(by=by))
    table = pd.concat(parts, ignore_index=True)
    return Diagnosis({"boundaries": table[["items", "by", "level", "n", *_COLUMNS]]}, findings)


def _audited_responses(evidence: Evidence, share: Floats) -> pd.DataFrame:
    value = evidence.estimates.observed.value
    table_of_rows = np.full((len(_COLUMNS), len(value)), np.nan, dtype=np.float32)
    columns, is_share = dict(zip(_COLUMNS, table_of_rows, strict=True)), ~np.isnan(share)
    for end in (0, 1):
        columns[f"at_{end}"][is_share] = share[is_share] == end
        panels = [panel for panel in evidence.panels if end in panel.likelihood.ends]
        at_end = value.copy()
        for panel in panels:
            at_end[panel.rows] = panel.likelihood.ends[end]
        chance = evidence.mean(partial(_chance_of, at_end)) if panels else value
        for _, likelihood, rows, *_ in panels:
            columns[f"expected_at_{end}"][rows] = chance[rows]
            if likelihood.top is None:
                columns[f"at_{end}"][rows] = value[rows] == end
            elif not likelihood.inflated:
                columns["clipped"][rows] = value[rows] != share[rows]
        del at_end, chance  # the next end's arrays would otherwise stand beside them
    return pd.DataFrame(columns, copy=False).dropna(how="all")


def _chance_of(value: Floats, case: Case) -> Floats:
    below, up_to = case.predictor.cdf(value, case.ability(ALL))
    return up_to - below


def _findings(evidence: Evidence, audited: pd.DataFrame) -> Iterator[Finding]:
    settings, every = evidence.settings, pd.RangeIndex(len(evidence.problem.item))
    for panel in (panel for panel in evidence.panels if panel.likelihood.ends):
        texts = {}
        for end, at in panel.likelihood.ends.items():
            chance = audited[f"expected_at_{end}"].reindex(every[panel.rows]).to_numpy()
            seen = evidence.estimates.observed.value[panel.rows] == at
            z = (seen.sum() - chance.sum()) / np.sqrt(1 + chance @ (1 - chance))
            large = seen.mean() - chance.mean() >= settings.large_excess_share
            where = f"at {end}" if at == end else f"at or {('below', 'above')[end]} {at:g}"
            text = f"{seen.mean():.1%} are {where}, where the model expects {chance.mean():.1%}"
            texts[text] = z > settings.surprise and large
        if excess := [text for text in texts if texts[text]]:
            text = f"Responses pile up at a boundary: {'; '.join(excess)}."
            text += " The model takes those for very strong evidence, which distorts the scores."
            yield Finding(_CHECK, panel.name, "concern", text, inflation_advice(panel))
        else:
            yield Finding(_CHECK, panel.name, "ok", f"Of the responses, {'; '.join(texts)}.")
