"""The data of stan/blocks/item_data.stan, which every program takes."""

from typing import Any

import numpy as np

from irt_stan.arrays import Floats, sum_by
from irt_stan.estimation.anchoring import anchor_data, anchor_unit
from irt_stan.estimation.sketch import Sketch
from irt_stan.model.fit import Draws
from irt_stan.model.problem import CLOSED, FIXED, Parameters, Problem
from irt_stan.spec.fit import Prior, Priors

type StanData = dict[str, Any]


def item_data(problem: Problem, sketch: Sketch) -> StanData:
    data = (
        _priors(problem)
        | _latent_sds(problem, sketch)
        | _regression(problem, sketch)
        | _items(problem, sketch)
        | _dispersions(problem, sketch)
        | _boundaries(problem, sketch)
    )
    return data | anchor_data(problem, data)


def unit_guess(data: StanData) -> float:
    """What the logit scale is divided by to give the reported one, at the guesses."""
    standard = data["standard_theta_sd"]
    return data["theta_sd_guess"] / standard if standard else data["given_unit"]


def _priors(problem: Problem) -> StanData:
    priors = problem.priors or Priors()
    data: StanData = {
        f"{name}_prior": [prior.location, prior.scale]
        for name, prior in priors
        if isinstance(prior, Prior)
    }
    return data | {
        "use_priors": int(problem.priors is not None),
        "step_prior_scale": priors.step_scale,
        "testlet_sd_prior_scale": priors.testlet_sd_scale,
    }


def _latent_sds(problem: Problem, sketch: Sketch) -> StanData:
    structure = problem.structure
    standardised = bool((problem.items.slope != FIXED).all()) and not problem.anchored
    unit = anchor_unit(problem)
    # Under priors, the typical size of free slopes is learnt as theta's SD on the logit scale.
    free = structure.theta_sd is None or (standardised and problem.priors is not None)
    is_free = structure.sd_index != FIXED
    index, n_free = structure.sd_index[is_free], structure.n_free_sds
    effects = np.bincount(problem.effects.testlet, minlength=len(is_free))[is_free]
    return {
        "n_free_theta_sd": int(free),
        "theta_sd_guess": sketch.parameters.theta_sd
        if free or standardised
        else unit * (structure.theta_sd or 1),
        "given_unit": unit,
        "theta_sd_scale": len(problem.persons) ** -0.5,
        "standard_theta_sd": structure.theta_sd if standardised else 0,
        "T": len(is_free),
        "n_free_testlet_sd": n_free,
        "n_fixed_testlet_sd": (~is_free).sum(),
        "fixed_testlet_sd": structure.fixed_sd[~is_free],
        "testlet_sd_index": np.where(is_free, structure.sd_index + 1, n_free + np.cumsum(~is_free)),
        "testlet_sd_guess": sum_by(index, sketch.parameters.testlet_sd[is_free], n_free)
        / np.bincount(index),
        "testlet_sd_scale": 1.5 / np.sqrt(sum_by(index, 1.0 * effects, n_free) + 4),
    }


def _regression(problem: Problem, sketch: Sketch) -> StanData:
    covariates, rough = problem.covariates, sketch.parameters
    weight = 1 / (rough.theta_sd**2 + 1 / sketch.theta_information)
    root = np.linalg.qr(np.sqrt(weight)[:, None] * covariates, mode="r")
    return {
        "J": covariates.shape[1],
        "covariate_sd": covariates.std(axis=0),
        "coefficient_guess": rough.coefficient,
        "coefficient_scale": np.linalg.inv(root),
    }


def _items(problem: Problem, sketch: Sketch) -> StanData:
    items = problem.items
    return {
        "I": len(items.names),
        "R": len(items.rule_names),
        "rule": items.rule + 1,
        "difficulty_mean_guess": sketch.difficulty_mean,
        "difficulty_sd_guess": sketch.difficulty_sd,
        "rule_scale": np.bincount(items.rule) ** -0.5,
        "pivot": sketch.pivot,
        "pivot_eta_guess": sketch.pivot_eta,
        "pivot_eta_information": sketch.pivot_eta_information,
        "S": len(sketch.slope_information),
        "slope_index": items.slope + 2,
        "slope_guess": np.zeros(len(sketch.slope_information)),
        "slope_information": sketch.slope_information,
        "B": len(sketch.bend_scale),
        "max_categories": items.bend.shape[1],
        "categories": np.where(items.categories > 2, items.categories, 0),
        "bend_index": np.select(
            [items.bend == FIXED, items.bend == CLOSED], [1, 2], items.bend + 3
        ).ravel(order="F"),
        "bend_guess": sketch.parameters.bend,
        "bend_scale": sketch.bend_scale,
    }


def _dispersions(problem: Problem, sketch: Sketch) -> StanData:
    dispersions = problem.items.dispersions
    level, pooled = dispersions.level, dispersions.pool != FIXED
    n_responses = np.bincount(dispersions.of_item[problem.item] + 1, minlength=len(level) + 1)[1:]
    # Each item of a pool tells of the level only as much as the items are alike.
    level_information = sum_by(
        level, np.where(pooled, np.minimum(n_responses, 5.0), n_responses), 0
    )
    return {
        "L": len(dispersions.level_priors),
        "level_prior_location": [prior.location for prior in dispersions.level_priors],
        "level_prior_scale": [prior.scale for prior in dispersions.level_priors],
        "level_guess": sum_by(level, np.log(sketch.parameters.dispersion), 0) / np.bincount(level),
        "level_scale": level_information**-0.5,
        "n_varying_levels": len(dispersions.pool_names),
        "E": pooled.sum(),
        "deviation_pool": dispersions.pool[pooled] + 1,
        "deviation_guess": np.zeros(pooled.sum()),
        "deviation_base": np.ones(pooled.sum(), dtype=int),
        "deviation_information": 1.0 * n_responses[pooled],
        "D": len(level),
        "dispersion_level": level + 1,
        "dispersion_deviation": np.where(pooled, np.cumsum(pooled) + 1, 1),
        "dispersion_index": dispersions.of_item + 2,
    }


def _boundaries(problem: Problem, sketch: Sketch) -> StanData:
    boundaries, value = problem.items.boundaries, sketch.parameters.boundary
    gap = np.where(boundaries.is_gap, np.diff(value, prepend=0), 1)
    scale = (sketch.boundary_information + 1) ** -0.5
    return {
        "n_boundaries": len(value),
        "boundary_is_gap": boundaries.is_gap.astype(int),
        "boundary_guess": np.where(boundaries.is_gap, np.log(gap), value),
        "boundary_scale": np.minimum(scale / gap, 1),
        "boundary_index": np.where(
            boundaries.of_item == FIXED, [1, 2], boundaries.of_item + 3
        ).ravel(order="F"),
    }


def values_without_priors(data: StanData, raw: dict[str, Floats]) -> Draws:
    """What stan/blocks/item_values.stan makes of raw coordinates, a row each, under `mml`.

    Standard errors need this map's derivatives, which CmdStan does not give.
    """
    n_rows = len(raw["difficulty_raw"])

    def coordinates(name: str) -> Floats:
        return raw.get(f"{name}_raw", np.empty((n_rows, 0)))

    log_ratio = data["theta_sd_scale"] * coordinates("theta_sd").sum(axis=1, keepdims=True)
    logit_theta_sd = data["theta_sd_guess"] * np.exp(log_ratio)
    unit = unit_guess(data) * (np.exp(log_ratio) if data["standard_theta_sd"] else 1)
    origin = data["origin_guess"] + data["origin_scale"] * coordinates("origin").sum(
        axis=1, keepdims=True
    )
    coefficient = (
        data["coefficient_guess"] + coordinates("coefficient") @ data["coefficient_scale"].T
    )
    signed = data["testlet_sd_guess"] + data["testlet_sd_scale"] * coordinates("testlet_sd")
    testlet_sds = np.hstack([np.abs(signed) / unit, np.tile(data["fixed_testlet_sd"], (n_rows, 1))])
    slope = np.exp(data["slope_guess"] + coordinates("slope") / np.sqrt(data["slope_information"]))
    a = np.insert(slope, 0, 1, axis=1)[:, data["slope_index"] - 1]
    offset = coordinates("difficulty") / np.sqrt(data["pivot_eta_information"])
    difficulty = data["pivot"] + (offset - data["pivot_eta_guess"]) / a
    difficulty[:, np.array(data["anchor"], dtype=int) - 1] -= origin
    level = data["level_guess"] + data["level_scale"] * coordinates("level")
    boundary = data["boundary_guess"] + data["boundary_scale"] * coordinates("boundary")
    gaps = np.flatnonzero(data["boundary_is_gap"])
    boundary[:, gaps] = boundary[:, gaps - 1] + np.exp(boundary[:, gaps])
    return {
        "boundary": boundary,
        "theta_sd": logit_theta_sd / unit,
        "testlet_sd": testlet_sds[:, data["testlet_sd_index"] - 1],
        "difficulty": difficulty / unit,
        "coefficient": coefficient / unit,
        "origin": origin / unit,
        "slope": slope * unit,
        "bend": data["bend_guess"] + data["bend_scale"] * coordinates("bend"),
        "dispersion": np.exp(level)[:, data["dispersion_level"] - 1],
    }


def point_without_priors(data: StanData, values: Parameters) -> dict[str, Floats]:
    """The inverse of `values_without_priors`, with no anchors and no covariates.

    A testlet SD of 0 is raised, since it would stay there.
    """
    unit = unit_guess(data)
    slope = values.slope / unit
    a = np.append(1, slope)[data["slope_index"] - 1]
    offset = (values.difficulty * unit - data["pivot"]) * a + data["pivot_eta_guess"]
    testlet_sd = np.zeros(data["n_free_testlet_sd"] + data["n_fixed_testlet_sd"])
    testlet_sd[data["testlet_sd_index"] - 1] = np.maximum(values.testlet_sd * unit, 0.1)
    level = np.zeros(data["L"])
    level[data["dispersion_level"] - 1] = np.log(values.dispersion)
    boundary, gaps = values.boundary.copy(), np.flatnonzero(data["boundary_is_gap"])
    boundary[gaps] = np.log(boundary[gaps] - boundary[gaps - 1])
    log_ratio = np.log(values.theta_sd / data["theta_sd_guess"])
    point = {
        "theta_sd": np.full(data["n_free_theta_sd"], log_ratio / data["theta_sd_scale"]),
        "difficulty": offset * np.sqrt(data["pivot_eta_information"]),
        "slope": np.log(slope) * np.sqrt(data["slope_information"]),
    }
    linear = {"testlet_sd": testlet_sd[: data["n_free_testlet_sd"]], "bend": values.bend}
    for name, own in (linear | {"level": level, "boundary": boundary}).items():
        point[name] = (own - data[f"{name}_guess"]) / data[f"{name}_scale"]
    return {f"{name}_raw": own for name, own in point.items() if len(own)}
