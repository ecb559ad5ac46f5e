"""Marginal maximum likelihood, with standard errors from the curvature at the maximum."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from irt_stan.arrays import Floats
from irt_stan.errors import InputError
from irt_stan.estimation.convergence.maximum import (
    Maximum,
    flatness_failures,
    likelihood_figures,
    shortfall_failures,
)
from irt_stan.estimation.factors.mml import fit_factors
from irt_stan.estimation.fit import Fit, Verdict
from irt_stan.estimation.likelihood_surface import LikelihoodSurface
from irt_stan.estimation.marginal import Mode, flattened, unflattened
from irt_stan.estimation.spreads import Spread
from irt_stan.estimation.standard_errors import Surface, Wald, wald, wald_by_blocks
from irt_stan.integrate.condition import condition
from irt_stan.integrate.grid import for_persons
from irt_stan.integrate.integrators import fits_one_grid
from irt_stan.integrate.quadrature import Quadrature
from irt_stan.model.blocks import Draws, parameters_of, point_estimate, with_derived, without_empty
from irt_stan.model.problem import Problem
from irt_stan.model.scale import from_first_group
from irt_stan.progress import log
from irt_stan.spec.fit import FitSettings

_MOST_PARAMETERS, _MOST_HELD_WHOLE = 5000, 2000
_MOST_GAIN_LEFT = 1e-3  # in the log likelihood, by one more Newton step


def require_modest_size(problem: Problem) -> None:
    items = problem.items
    of_items = (~items.is_tied, items.has_free_slope, items.has_testlet_slope)
    count = np.sum(of_items) + len(items.raters)
    if count > _MOST_PARAMETERS and not _has_separate_blocks(problem):
        raise InputError(
            f"With factors, raters, a formula or a parameter that items share, mml takes up to "
            f"{_MOST_PARAMETERS:,} difficulties, slopes and severities, and this model has "
            f'{count:,}. Use method = "hmc", which pools them.'
        )


def _has_separate_blocks(problem: Problem) -> bool:
    """Whether, given ability, no parameter bears on two lone items or on two testlets."""
    items, latent = problem.items, problem.latent
    own = (each for name, each in items.parameters.items() if name != "testlet_slope")
    is_shared = any((each.total(np.ones(each.fixed.shape)) != 1).any() for each in own)
    joins_testlets = problem.is_anchored or len(latent.fixed_testlet_sd) < len(latent.testlets)
    return not (is_shared or latent.factors or (latent.testlets and joins_testlets))


def maximise_likelihood(
    problem: Problem, settings: FitSettings, standard_errors: bool = True
) -> Fit:
    require_modest_size(problem)
    if not fits_one_grid(problem):
        return fit_factors(problem, settings, standard_errors)
    return _with_persons(*estimate_items(problem, settings, standard_errors), settings)


def estimate_items(
    problem: Problem, settings: FitSettings, standard_errors: bool = True
) -> tuple[LikelihoodSurface, Wald, Maximum]:
    """And the population's parameters, for one trait."""

    def values_at(offsets: Floats) -> Draws:
        values = from_first_group(problem, _blocks_at(engine, mode, offsets @ apart.T))
        return without_empty(with_derived(problem, values))

    def height(offset: Floats) -> tuple[float, Floats]:
        offset = apart @ offset
        at = {name: rows[0] for name, rows in _blocks_at(engine, mode, offset[None]).items()}
        engine.cover(parameters_of(at))
        value, gradient = engine.height(flattened(mode.point) + offset)
        return value, gradient @ apart

    engine = LikelihoodSurface(problem, settings)
    mode = engine.find_mode()
    grid, size = engine.grid, len(flattened(mode.point))
    in_blocks = size > _MOST_HELD_WHOLE and _has_separate_blocks(problem)
    apart = sparse.eye_array(size, format="csr") if in_blocks else _sds_apart(engine, size)
    surface, gradient = (
        Surface(values_at, height, _spreads(engine, mode)),
        height(np.zeros(size))[1],
    )
    if not standard_errors:
        found = wald(surface, size, None, settings)
    elif in_blocks:
        log.info("Computing standard errors")
        found = wald_by_blocks(surface, engine.curvature(mode), settings)
    else:
        log.info("Computing standard errors")
        found = wald(surface, size, engine.curvature(mode).in_terms_of(apart).whole(), settings)
    engine.grid = grid  # following a spread may have widened it
    return engine, found, judge_mode(engine, mode, gradient @ found.root)


def _with_persons(
    engine: LikelihoodSurface, found: Wald, maximum: Maximum, settings: FitSettings
) -> Fit:
    problem, best = engine.problem, point_estimate(found.estimates)
    grid = for_persons(engine.grid, best)
    persons = condition(
        Quadrature(problem.items, engine.cells, replace(grid, centre=-best.shift)),
        [best],
        problem.persons,
        seed=settings.seed,
        interval=settings.interval,
        centre=False,
        draws_each=len(found.draws["difficulty"]),
    )
    failures = flatness_failures(problem, found.flat_changes) or maximum.failures
    figures = likelihood_figures(problem, maximum) | {"grid_error": maximum.error}
    return Fit(
        problem=problem,
        method="mml",
        engine="marginal",
        program="",
        draws={
            name: values[None] for name, values in ({"theta": persons.draws} | found.draws).items()
        },
        estimates={"theta": persons.theta} | found.estimates,
        effects=(persons.effect_mean, persons.effect_sd),
        sample_stats={},
        verdict=Verdict(failures, figures, {}),
        grid=engine.grid,
        deviations=found.deviations,
    )


def _blocks_at(engine: LikelihoodSurface, mode: Mode, offsets: Floats) -> Draws:
    raw = unflattened(mode.point, flattened(mode.point) + offsets)
    return engine.blocks(engine.coordinates.without_priors(raw))


def _sds_apart(engine: LikelihoodSurface, size: int) -> sparse.csr_array:
    """To the engine's offsets, from those in which the first group's SD moves alone."""
    data, at = engine.coordinates.data, engine.places
    matrix = sparse.eye_array(size, format="lil")
    for first in at["trait_sd"]:
        for other, scale in zip(at["sd_ratio"], data["sd_ratio_scale"], strict=True):
            matrix[other, first] = -data["trait_sd_scale"] / scale
    return matrix.tocsr()


def _spreads(engine: LikelihoodSurface, mode: Mode) -> list[Spread]:
    data, latent, best = engine.coordinates.data, engine.problem.latent, engine.parameters(mode)
    at, first = (
        {n: own.tolist() for n, own in engine.places.items()},
        {"theta_sd": [0], "group_sd": latent.groups_with_sd(0)},
    )
    spreads = [
        Spread(n, best.theta_sd, data["trait_sd_scale"], True, first) for n in at["trait_sd"]
    ]
    for number, n in enumerate(at["sd_ratio"], 1):
        scale, groups = data["sd_ratio_scale"][number - 1], latent.groups_with_sd(number)
        spreads.append(Spread(n, best.group_sds[groups[0], 0], scale, True, {"group_sd": groups}))
    for free, n in enumerate(at["testlet_sd"]):
        testlets = np.flatnonzero(latent.sd_of_testlet == data["free_testlet_sd"][free] - 1)
        signed, unit = mode.values["testlet_sd"][testlets[0]], mode.values["unit"][0]
        scale = np.copysign(data["testlet_sd_scale"][free], signed) / unit
        spreads.append(Spread(n, abs(signed) / unit, scale, False, {"testlet_sd": list(testlets)}))
    return spreads


def judge_mode(engine: LikelihoodSurface, mode: Mode, whitened_gradient: Floats | None) -> Maximum:
    """With no curvature to whiten it by, the gradient is taken in the rough fit's coordinates."""
    if whitened_gradient is None:
        whitened_gradient = engine.height(flattened(mode.point))[1]
    error = engine.grid_error(engine.parameters(mode))
    failures = shortfall_failures(float(np.sum(whitened_gradient**2) / 2), _MOST_GAIN_LEFT)
    failures = Verdict(failures, {}, {}).with_grid_error(error, engine.tolerance).failures
    return Maximum(mode.log_density, error, engine.problem.n_parameters, failures)
