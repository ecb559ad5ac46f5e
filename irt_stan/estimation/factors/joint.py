"""`hmc` and `vi` for correlated factors, with every person's factors as parameters."""

import numpy as np

from irt_stan.arrays import sum_by
from irt_stan.estimation.item_data import StanData
from irt_stan.estimation.sketch import Sketch
from irt_stan.model.factors.gating import SWEEPS
from irt_stan.model.fit import Draws
from irt_stan.model.prediction import Predictor
from irt_stan.model.problem import Problem
from irt_stan.spec.fit import Priors

_LEAST_SD_GUESS = 0.5


def _is_standardised(problem: Problem) -> np.ndarray:
    """Factors whose slopes are all free. Stan learns their SDs on the logit scale."""
    return np.bincount(problem.factors.of_item, problem.items.slope < 0) == 0


def factor_data(problem: Problem, rough: Sketch) -> StanData:
    """What stan/factors.stan takes beside, or in place of, the other joint programs' data."""
    factors, cell = problem.factors, problem.factor_cell
    shape = len(problem.persons), len(factors.names)
    ability = rough.theta[problem.person]
    move, weight = Predictor(problem, rough.parameters).linearise(problem.observed, ability)
    information = sum_by(cell, weight, shape[0] * shape[1])
    guess = sum_by(cell, weight * (ability + move), len(information)) / np.maximum(
        information, 1e-9
    )
    free = np.isnan(factors.fixed_sd) | _is_standardised(problem)
    order = np.concatenate([rows for _, rows in problem.by_likelihood()])
    gated = not factors.linked[factors.pairs].all()
    return {
        "n_free_theta_sd": 0,
        "theta_sd_guess": 1,
        "standard_theta_sd": 0,
        "F": shape[1],
        "theta_guess": guess.reshape(shape),
        "theta_information": information.reshape(shape),
        "factor_sd_guess": np.where(
            free, max(rough.parameters.theta_sd, _LEAST_SD_GUESS), factors.fixed_sd
        ),
        "n_free_factor_sd": free.sum(),
        "free_factor_sd": np.flatnonzero(free) + 1,
        "correlation_prior_shape": (problem.priors or Priors()).correlation_shape,
        "linked": factors.linked.astype(int),
        "gated_to_zero": int(gated and factors.zeroed),
        "sweeps": SWEEPS * gated,
        "ability_index": (factors.of_item[problem.item] * shape[0] + problem.person)[order] + 1,
    }


def as_reported(problem: Problem, draws: Draws) -> Draws:
    """Stan's draws with each factor centred, and scaled to its SD if it is standardised."""
    factors, leading = problem.factors, draws["factor_sd"].shape[:2]
    count, (first, second) = len(factors.names), factors.pairs
    unit = np.where(_is_standardised(problem), draws["factor_sd"] / factors.fixed_sd, 1)
    theta = draws["factor_theta"].reshape(*leading, count, -1) / unit[..., None]
    shift = theta.mean(axis=-1)
    theta -= shift[..., None]
    sd, of_item = draws["factor_sd"] / unit, factors.of_item
    sd[..., ~np.isnan(factors.fixed_sd)] = factors.fixed_sd[~np.isnan(factors.fixed_sd)]
    matrix = draws["correlation"].reshape(*leading, count, count)
    if factors.zeroed:  # they are only 0 to rounding
        matrix = matrix * (factors.linked | np.eye(count, dtype=bool))
    covariance = sd[..., :, None] * matrix * sd[..., None, :]
    return draws | {
        "theta": theta.mean(axis=-2),
        "factor_theta": np.swapaxes(theta, -1, -2).reshape(*leading, -1).astype(np.float32),
        "difficulty": draws["difficulty"] / unit[..., of_item] - shift[..., of_item],
        "slope": draws["slope"] * unit[..., of_item[problem.items.slope >= 0]],
        "theta_sd": np.sqrt(covariance.mean(axis=(-1, -2)))[..., None],
        "factor_sd": sd,
        "correlation": matrix[..., first, second],
        "factor_shift": shift,
        # These pool over items of several factors, so they have no one scale to be reported on.
        "difficulty_mean": shift[..., :0],
        "difficulty_sd": shift[..., :0],
    }
