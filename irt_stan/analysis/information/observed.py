"""Each item's observed means, in bins of ability.

An estimate of ability has been pulled towards the very response that is to be binned, and shrunk
towards the mean, so means binned by it are too steep. Given one posterior draw, responses follow
the model's curve if the model is right.
"""

import numpy as np
import pandas as pd

from irt_stan.analysis.bins import equal_bins
from irt_stan.arrays import Floats
from irt_stan.model.places import Places
from irt_stan.model.prediction import Predictor
from irt_stan.model.problem import Parameters, Problem

_MOST_BINS = 10


def observed_means(
    problem: Problem, estimate: Parameters, ability: Floats, rng: np.random.Generator
) -> pd.DataFrame:
    """`ability` is a draw of what is behind each response. Means are per unit of exposure.

    `expected` and `se` are the mean and SD that the model gives to `observed`.
    """
    predictor = Predictor(problem, estimate)
    value = predictor.on_residual_scale(predictor.uncensored(rng, problem.observed, ability).value)
    n_bins = np.minimum(np.sqrt(problem.by_item.count).astype(int), _MOST_BINS)
    by_bin = Places(equal_bins(ability, n_bins, problem.item), n_bins.sum())

    def parts(rows: slice) -> tuple[Floats, ...]:
        exposure = np.asarray(problem.observed.take(rows).exposure)
        moments = predictor.of(rows).moments(ability[rows])
        return exposure, ability[rows] * exposure, value[rows], *moments

    ((exposure, of_ability, observed, expected, variance),) = problem.totals(parts, by_bin)
    return pd.DataFrame(
        {
            "item": np.array(problem.items.names, dtype=object).repeat(n_bins),
            "ability": of_ability / exposure,
            "n_responses": by_bin.count,
            "observed": observed / exposure,
            "expected": expected / exposure,
            "se": np.sqrt(variance) / exposure,
        }
    )
