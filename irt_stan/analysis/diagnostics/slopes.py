"""Items that tell next to nothing of ability, or run against the others."""

import numpy as np
import pandas as pd

from irt_stan.analysis.diagnostics.evidence import Evidence
from irt_stan.analysis.diagnostics.findings import Finding
from irt_stan.analysis.diagnostics.misfit import ERRATIC
from irt_stan.arrays import Floats, Mask, ratio
from irt_stan.errors import some_of
from irt_stan.estimation.fit import Fit
from irt_stan.model.items import Items
from irt_stan.words import counted

REVERSED, WEAK = "reversed", "weak"
URGENCY = {REVERSED: 0, WEAK: 1, ERRATIC: 2}  # of an item's flag
_WEAK, _AT_MOST = 0.25, 0.5  # of the usual slope: the estimate, and that plus two SDs


def with_slope_flags(
    table: pd.DataFrame, evidence: Evidence, fit: Fit, from_others: Floats
) -> pd.DataFrame:
    """`from_others` is the ability behind each response, as the other items show it."""
    problem, settings, best = evidence.problem, evidence.settings, evidence.estimates
    by_item, count = problem.by_item, problem.by_item.count
    merit = best.predictor.rough_eta(best.observed)
    means = by_item.mean(from_others), by_item.mean(merit)

    def products(rows: slice) -> tuple[Floats, ...]:
        x, y = (
            own[rows] - by_item.spread(mean, rows)
            for own, mean in zip((from_others, merit), means, strict=True)
        )
        mean, variance = best.predictor.of(rows).moments(from_others[rows])
        return x * x, x * y, y * y, x * mean, x * best.value[rows], x * x * variance

    (sums,) = problem.totals(products, by_item)
    xx, xy, yy, expected_rise, rise, scatter = np.where(count >= settings.min_shared, sums, np.nan)
    correlation = ratio(xy, np.sqrt(np.where(yy > 1e-12, yy, 0) * xx))
    # A slope that the model holds still shows in how far responses rise with ability.
    slope = np.array([rise * np.sign(expected_rise), np.sqrt(scatter)])
    slope = ratio(slope, np.abs(expected_rise) + 0 * slope)
    slope[:, problem.items.has_free_slope] = _of_usual(fit)
    is_weak: Mask = (slope[0] < _WEAK) & (slope[0] + 2 * slope[1] < _AT_MOST)
    is_reversed = correlation < -np.maximum(settings.surprise / np.sqrt(count), settings.large_bias)
    table = table.assign(flag=np.select([is_reversed, is_weak], [REVERSED, WEAK], table["flag"]))
    table.insert(2, "rest_correlation", correlation)
    return table


def _of_usual(fit: Fit) -> Floats:
    """The free slopes and their SDs, over the median of their rule."""
    items, slope = fit.problem.items, fit.estimates.get("slope")
    if slope is None:
        return np.empty((2, 0))
    usual = pd.Series(slope.mean).groupby(items.rule[items.has_free_slope]).transform("median")
    return np.array(slope[:2]) / usual.to_numpy()


def slope_findings(table: pd.DataFrame, items: Items, miskeyed: set[str] | None) -> list[Finding]:
    """`miskeyed` are named by another finding, and are None if the options are not known."""
    table = table.assign(item=items.names, is_binary=items.categories == 2)
    table = table[~table["item"].isin(miskeyed or ())].sort_values("rest_correlation")
    weak, backwards = (table[table["flag"] == flag] for flag in (WEAK, REVERSED))
    if table["rest_correlation"].isna().all():
        why = "Too few persons answered any item."
        return [Finding(check, "", "not checked", why) for check in ("item direction", "slopes")]
    other = " other" * bool(miskeyed)
    found = [
        Finding("item direction", "", "ok", f"No{other} item runs against the others."),
        Finding("slopes", "", "ok", f"No{other} item has a slope that is surely near 0."),
    ]
    if len(backwards):
        text = (
            f"Abler persons do worse on {counted(len(backwards), 'item')}: "
            f"{some_of(backwards['item'], 4)}. Such an item takes from a score what it should add."
        )
        advice = "Check for a wrong key or wording. Rescore the item, or name it in `reversed`."
        found[0] = Finding("item direction", "", "concern", text, advice)
    if len(weak):
        text = (
            f"Abler persons do hardly better on {counted(len(weak), 'item')}: "
            f"{some_of(weak['item'], 4)}. Such an item adds nothing but noise to a sum score."
        )
        advice = "Check the wording and scoring, or `drop` the item."
        if miskeyed is None and weak["is_binary"].any():
            text += " If it is multiple choice, its key is probably wrong."
            advice += " Given the options chosen and a `key`, a run shows which the abler chose."
        found[1] = Finding("slopes", "", "concern", text, advice)
    return found
