"""Draws from the prior that stan/blocks/item_values.stan and item_model.stan define."""

import numpy as np

from irt_stan.arrays import Floats
from irt_stan.model.problem import FIXED, Boundaries, Dispersions, Items, Problem
from irt_stan.simulation.truth import Truth, standardised
from irt_stan.spec.fit import Prior, Priors

_TESTLET_SD_DF = 3


def draw_prior(problem: Problem, priors: Priors, rng: np.random.Generator) -> Truth:
    """Everything but the persons, on the scale that is reported, before centring."""
    items, structure = problem.items, problem.structure
    n_rules, n_slopes = len(items.rule_names), int((items.slope != FIXED).sum())
    theta_sd = np.exp(_normal(priors.theta_sd, 1, rng))
    if structure.theta_sd is not None and n_slopes < len(items.names):
        theta_sd[:] = structure.theta_sd
    free_sds = priors.testlet_sd_scale * np.abs(
        rng.standard_t(_TESTLET_SD_DF, structure.n_free_sds)
    )
    difficulty_mean = _normal(priors.difficulty_mean, n_rules, rng)
    difficulty_sd = np.exp(_normal(priors.difficulty_sd, n_rules, rng))
    slope_sd = np.exp(_normal(priors.slope_sd, min(n_slopes, 1), rng))
    on_logit_scale = {
        "theta_sd": theta_sd,
        "testlet_sd": np.append(free_sds, 0)[structure.sd_index],
        "difficulty_mean": difficulty_mean,
        "difficulty_sd": difficulty_sd,
        "difficulty": rng.normal(difficulty_mean[items.rule], difficulty_sd[items.rule]),
        "slope_sd": slope_sd,
        "slope": np.exp(slope_sd * rng.normal(size=n_slopes)),
        "bend": _bends(items, priors.step_scale, rng),
        "boundary": _boundaries(items.boundaries, priors.boundary, rng),
    }
    truth = standardised(problem, on_logit_scale | _dispersions(items.dispersions, priors, rng))
    # An SD that the model fixes is on the reported scale already.
    is_fixed = structure.sd_index == FIXED
    return truth | {"testlet_sd": np.where(is_fixed, structure.fixed_sd, truth["testlet_sd"])}


def _normal(prior: Prior, count: int, rng: np.random.Generator) -> Floats:
    return rng.normal(prior.location, prior.scale, count)


def _bends(items: Items, scale: float, rng: np.random.Generator) -> Floats:
    """Independent Normals less their mean are those Normals given that they sum to 0."""
    category = np.arange(items.bend.shape[1])
    is_step = (category > 0) & (category < items.categories[:, None])
    rise = is_step * rng.normal(0, scale, is_step.shape)
    rise -= is_step * (rise.sum(axis=1) / np.maximum(is_step.sum(axis=1), 1))[:, None]
    return np.cumsum(rise, axis=1)[items.bend >= 0]


def _boundaries(boundaries: Boundaries, prior: Prior, rng: np.random.Generator) -> Floats:
    value = _normal(prior, len(boundaries.names), rng)
    pairs = np.flatnonzero(boundaries.is_gap)[:, None] + np.arange(-1, 1)
    value[pairs] = np.sort(value[pairs], axis=1)
    return value


def _dispersions(dispersions: Dispersions, priors: Priors, rng: np.random.Generator) -> Truth:
    level = np.array(
        [rng.normal(prior.location, prior.scale) for prior in dispersions.level_priors]
    )
    sd = np.exp(_normal(priors.dispersion_sd, len(dispersions.pool_names), rng))
    deviation = rng.normal(0, np.append(sd, 0)[dispersions.pool])
    return {"dispersion_sd": sd, "dispersion": np.exp(level[dispersions.level] + deviation)}
