"""Marginal maximum likelihood, with standard errors from the curvature at the maximum."""

import numpy as np
from scipy.special import ndtri

from irt_stan.arrays import Floats, Mask
from irt_stan.errors import InputError, some_of
from irt_stan.estimation.item_data import values_without_priors
from irt_stan.estimation.marginal import Marginal, flattened, unflattened
from irt_stan.estimation.stan import Mode, running
from irt_stan.model.condition import condition
from irt_stan.model.estimate import Estimate, tails
from irt_stan.model.fit import (
    BLOCKS,
    Draws,
    Fit,
    Verdict,
    member_names,
    parameters_of,
    with_derived,
    without_empty,
)
from irt_stan.model.problem import Problem
from irt_stan.progress import log
from irt_stan.spec.fit import FitSettings

_MOST_PARAMETERS = 5000
_MOST_GAIN_LEFT = 1e-3  # in the log likelihood, by one more Newton step
_FLAT = 1e-4  # curvature, in coordinates where a well-determined parameter has about 1
_POSITIVE = ("slope", "dispersion", "theta_sd")  # intervals are symmetric on the log
_WIDEST_LOG_INTERVAL = 10.0


def maximise_likelihood(problem: Problem, settings: FitSettings) -> Fit:
    items = problem.items
    if (count := len(items.names) + (items.slope >= 0).sum()) > _MOST_PARAMETERS:
        raise InputError(
            f"mml takes up to {_MOST_PARAMETERS:,} difficulties and slopes, and this model has "
            f'{count:,}. Use method = "hmc", which pools them.'
        )
    with running("marginal", settings.seed, settings.timeout) as program:
        engine = Marginal(problem, program, settings.grid_tolerance)
        mode = engine.find_mode()
        log.info("Computing standard errors")
        gradient, curvature = program.curvature(mode)
    strength, directions = np.linalg.eigh(np.nan_to_num(curvature))
    root = directions / np.sqrt(np.maximum(strength, _FLAT))

    def values_at(offsets: Floats) -> Draws:
        raw = unflattened(mode.point, flattened(mode.point) + offsets)
        return without_empty(with_derived(problem, values_without_priors(engine.item_data, raw)))

    delta = 1e-6
    best, moved = values_at(np.zeros((1, len(root)))), values_at(delta * root.T)
    changes: Draws = {name: (moved[name] - best[name]) / delta for name in best}
    estimates = {
        name: _estimate(name, best[name][0], np.linalg.norm(change, axis=0), settings.interval)
        for name, change in changes.items()
    }
    parameters = parameters_of(mode.values)
    persons = condition(
        engine.quadrature(),
        [parameters],
        problem.persons,
        seed=settings.seed,
        interval=settings.interval,
        centre=False,
        draws_each=settings.draws,
    )
    noise = np.random.default_rng(settings.seed).normal(size=(settings.draws, len(root)))
    with np.errstate(all="ignore"):  # along a flat direction, which the verdict reports
        draws = {"theta": persons.draws} | values_at(noise @ root.T)
    failures = _failures(problem, changes, strength < _FLAT, 0.5 * np.sum((gradient @ root) ** 2))
    verdict = Verdict(failures, _figures(problem, mode), {})
    return Fit(
        problem=problem,
        method="mml",
        engine="marginal",
        program=program.name,
        draws={name: values[None] for name, values in draws.items()},
        estimates={"theta": persons.theta} | estimates,
        effects=(persons.effect_mean, persons.effect_sd),
        sample_stats={},
        verdict=verdict.with_grid_error(engine.grid_error(parameters), settings.grid_tolerance),
        grid=engine.grid,
    )


def _estimate(block: str, value: Floats, error: Floats, interval: float) -> Estimate:
    reach = np.outer(ndtri(tails(interval)), error)
    if block in _POSITIVE:
        bounds = value * np.exp(np.clip(reach / value, -_WIDEST_LOG_INTERVAL, _WIDEST_LOG_INTERVAL))
    else:
        bounds = np.maximum(value + reach, 0 if block == "testlet_sd" else -np.inf)
    return Estimate(value, error, *bounds)


def _figures(problem: Problem, mode: Mode) -> dict[str, float | int | None]:
    n_parameters = len(flattened(mode.point))
    return {
        "log_lik": mode.log_density,
        "n_parameters": n_parameters,
        "bic": float(-2 * mode.log_density + n_parameters * np.log(len(problem.item))),
    }


def _failures(problem: Problem, changes: Draws, flat: Mask, gain_left: float) -> list[str]:
    """`changes` has each parameter's change along each direction, some of which may be `flat`."""
    if flat.any():
        moves = {name: np.abs(change[flat]).max(axis=0) for name, change in changes.items()}
        block = max(moves, key=lambda name: moves[name].max())
        names = np.array(member_names(problem, block))[moves[block] > moves[block].max() / 2]
        who = f" ({some_of(names)})" if BLOCKS[block].dimension else ""
        return [
            f"The likelihood has no clear maximum in {BLOCKS[block].title}{who}, so estimates "
            "there mean little. An item may be scored the wrong way round or answered by too few. "
            "Leave it out, or use hmc, whose priors keep estimates finite."
        ]
    if not gain_left <= _MOST_GAIN_LEFT:
        return [
            f"The optimiser stopped about {gain_left:.2g} short of the highest log likelihood. "
            "Use hmc, or a simpler model."
        ]
    return []
