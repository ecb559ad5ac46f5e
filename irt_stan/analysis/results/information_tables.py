"""The information of the test and of its items, and item curves with the observed means."""

import numpy as np
import pandas as pd

from irt_stan.analysis.diagnostics.slopes import URGENCY
from irt_stan.analysis.diagnostics.state import at_draws
from irt_stan.analysis.information.conditions import conditions_in, typical_limits
from irt_stan.analysis.information.curves import (
    ability_grid,
    curve_spans,
    information_table,
    item_curves,
    item_summaries,
)
from irt_stan.analysis.information.instrument import Instrument, traits_of
from irt_stan.analysis.information.observed import observed_means
from irt_stan.arrays import Ints
from irt_stan.estimation.fit import Fit
from irt_stan.model.blocks import point_estimate
from irt_stan.model.build import Prepared
from irt_stan.progress import log
from irt_stan.spec.fit import RunSpec

_MOST_CURVES = 100


def information_tables(
    prepared: Prepared, fit: Fit, spec: RunSpec, item_fit: pd.DataFrame | None
) -> dict[str, pd.DataFrame]:
    try:
        return _tables(prepared, fit, spec.fit.seed, _worst_first(fit, item_fit)[:_MOST_CURVES])
    except Exception:  # a fault here must not cost the user an hour's fit
        log.exception(
            "The information curves failed. The estimates are saved all the same. "
            "Please report this."
        )
        return {}


def _tables(prepared: Prepared, fit: Fit, seed: int, curved: Ints) -> dict[str, pd.DataFrame]:
    problem, estimate = fit.problem, point_estimate(fit.estimates)
    traits = traits_of(problem.latent, estimate, fit.draws)
    given = _as_given(prepared)
    conditions = conditions_in(given)
    instrument = Instrument(problem.items, problem.latent, estimate, conditions, traits)

    scores = fit.estimates[problem.latent.block("theta")]
    theta, sd = (each.reshape(len(problem.persons), -1) for each in (scores.mean, scores.sd))
    ability = ability_grid(traits, theta)
    by_item = instrument.item_information(ability)
    information = information_table(instrument, ability, by_item, theta, sd)
    summaries = item_summaries(traits, ability, by_item)
    summaries.insert(0, "item", problem.items.names)

    rng = np.random.default_rng([seed, 1])
    means = observed_means(problem, estimate, at_draws(fit, rng, 1)[0].ability(problem), rng)
    spans = curve_spans(information, means)
    return {
        "information": information,
        "item_information": summaries.join(given),
        "item_curves": item_curves(problem.items, estimate, conditions, curved, spans),
        "item_means": means,
    }


def _as_given(prepared: Prepared) -> pd.DataFrame:
    """Exposure is kept even for a family that has no use for it, since it can be a cost."""
    problem, rows = prepared.problem, prepared.responses.rows
    exposure, trials = (
        rows[name].groupby(rows["item"]).mean()
        if name in rows
        else pd.Series(np.nan, range(len(prepared.responses.items)))
        for name in ("exposure", "trials")
    )
    has_trials = ["trials" in likelihood.columns for likelihood in prepared.coded.likelihoods]
    exposure = exposure.mask(np.array(has_trials), trials)
    limit = typical_limits(problem.item, problem.observed, len(prepared.items))
    table = pd.DataFrame({"exposure": exposure[prepared.items].to_numpy(), "limit": limit})
    return table.dropna(axis="columns", how="all")


def _worst_first(fit: Fit, item_fit: pd.DataFrame | None) -> Ints:
    if item_fit is None:
        return np.arange(len(fit.problem.items.names))
    return np.lexsort(
        (
            -item_fit["misfit_z"],
            item_fit["s_x2_p"].fillna(1),
            item_fit["flag"].map(URGENCY).fillna(len(URGENCY)),
        )
    )
