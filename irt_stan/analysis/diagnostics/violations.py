"""Responses that go against an ordering of person and item of which the model is sure."""

import numpy as np
import pandas as pd

from irt_stan.analysis.diagnostics.evidence import Evidence
from irt_stan.arrays import Floats, Ints, Mask, ratio
from irt_stan.estimation.fit import Fit
from irt_stan.model.blocks import spaced_draws
from irt_stan.model.estimate import tails
from irt_stan.model.families.likelihood import Likelihood
from irt_stan.model.parameters import ItemValues
from irt_stan.model.places import Places

_MOST_DRAWS = 500
_DRAWS_FOR_MEDIAN = 100
_REACH = 200.0  # of the search, in eta
_HALVINGS = 23


def midpoint_intervals(fit: Fit, interval: float) -> Floats:
    """Lower and upper ends for the ability at which each item's expected score is half its top.

    That is its difficulty if its curve is symmetric, and NaN if there is no such ability.
    """
    items, difficulty = fit.problem.items, fit.estimates["difficulty"]
    ends = np.array([difficulty.lower, difficulty.upper])
    for likelihood, own in items.by_likelihood():
        if likelihood.top is None:
            ends[:, own] = np.nan
        elif not likelihood.is_symmetric:
            ends[:, own] = np.quantile(_midpoints(fit, likelihood, own), tails(interval), axis=0)
    return ends


def midpoints(fit: Fit) -> Floats:
    """Their medians, for items with no steps whose curves are not symmetric. Else NaN."""
    found = np.full(len(fit.problem.items.names), np.nan)
    for likelihood, own in fit.problem.items.by_likelihood():
        if likelihood.is_share and not likelihood.is_symmetric:
            found[own] = np.median(_midpoints(fit, likelihood, own, _DRAWS_FOR_MEDIAN), axis=0)
    return found


def _midpoints(fit: Fit, likelihood: Likelihood, own: Ints, most: int = _MOST_DRAWS) -> Floats:
    """Of shape (draw, item). Items with one shape of curve share a search."""
    items = fit.problem.items
    shape = np.column_stack(
        [part for each in items.declared_by(likelihood) for part in (each.fixed, each.numbers)]
    )
    _, first, kind = np.unique(shape[own], axis=0, return_index=True, return_inverse=True)
    distinct, slope, difficulty = [], [], []
    for case in spaced_draws(fit.draws, most):
        values = items.values(case.items)
        distinct.append(values.take(own[first]))
        slope.append(values.slope[own])
        difficulty.append(values.difficulty[own])
    stacked = ItemValues(
        {name: np.concatenate([each[name] for each in distinct]) for name in values}
    )
    eta, half = np.zeros(len(stacked.slope)), (likelihood.top or 1) / 2
    for halving in range(1, _HALVINGS + 1):
        eta -= np.sign(likelihood.mean(eta, stacked) - half) * _REACH / 2**halving
    eta[np.abs(eta) > 0.99 * _REACH] = np.nan
    return np.array(difficulty) + eta.reshape(len(slope), -1)[:, kind] / np.array(slope)


def violations(
    evidence: Evidence, theta_ends: Floats, midpoint_ends: Floats, *by: Places
) -> list[pd.DataFrame]:
    """Ends are rows of lower and upper."""
    problem, best, has_top = evidence.problem, evidence.estimates, ~np.isnan(evidence.top)
    of_items = np.where(has_top, evidence.top, np.inf), *np.where(has_top, midpoint_ends, np.nan)

    def amounts(rows: slice) -> tuple[Floats | Mask, ...]:
        least, most = (problem.by_trait.spread(end, rows) for end in theta_ends)
        top, lower, upper = (problem.by_item.spread(own, rows) for own in of_items)
        below, above, x = most < lower, least > upper, best.value[rows] / top
        excess = x - best.expected.mean[rows] / top
        against = (below & (x > 0.5)) | (above & (x < 0.5))
        return (
            top < np.inf,
            against,
            (below & (excess > 0)) * excess,
            (above & (excess < 0)) * -excess,
        )

    def table(cells: Floats, *sums: Floats) -> pd.DataFrame:
        count, over, under = np.where(cells > 0, np.abs(sums), np.nan)
        return pd.DataFrame(
            {
                "violations": pd.Series(count).astype("Int64"),
                "violation_rate": ratio(count, cells),
                "graded_violations": over + under,
                "overshoot": over,
                "undershoot": under,
            }
        )

    return [table(*sums) for sums in problem.totals(amounts, *by)]
