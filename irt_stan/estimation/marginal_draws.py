"""`hmc` and `vi` on the marginal engine: from the mode to draws of the items, then of persons."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from irt_stan.arrays import Floats, sum_by
from irt_stan.estimation.convergence.criteria import judge
from irt_stan.estimation.convergence.verdicts import JUDGES
from irt_stan.estimation.coordinates import Point
from irt_stan.estimation.fit import Fit
from irt_stan.estimation.hmc import sample_until_converged
from irt_stan.estimation.kernel import CompiledQuadrature
from irt_stan.estimation.marginal import Mode, OnGrid, flattened, unflattened
from irt_stan.estimation.marginal_data import marginal_data
from irt_stan.estimation.rough_fit import RoughFit
from irt_stan.estimation.stan import Chains, MarginalProgram, Program, running
from irt_stan.estimation.step_size import try_normal_step
from irt_stan.estimation.vi import approximate_at_mode
from irt_stan.integrate.condition import condition
from irt_stan.integrate.grid import ability_sds
from irt_stan.integrate.quadrature import Grid, Quadrature
from irt_stan.model.blocks import Draws, each_draw, with_derived, without_empty
from irt_stan.model.estimate import summarise
from irt_stan.model.problem import Parameters, Problem
from irt_stan.model.scale import located
from irt_stan.progress import log
from irt_stan.spec.fit import FitSettings
from irt_stan.threads import in_threads

_STEP_SIZE_WARMUP = 50
_FULL_WARMUP = 200
# Beyond this, whitening by the whole covariance costs a gradient more than it saves.
_MOST_DENSE_PARAMETERS = 2500
_LEAST_CURVATURE = 0.02
_LEAST_SHARE = 1e-5
_SDS_COVERED = 2.5
# The grid is checked at the steepest of thousands of draws, which is about this far out.
_STEEPNESS_SDS_COVERED = 3.5
_DRAWS_CHECKED = 3
_DRAWS_FOR_NEW_GRID = 20
_ROOM_ON_NEW_GRID = 1.5


class Marginal(OnGrid):
    """A problem loaded into the marginal program."""

    def __init__(self, problem: Problem, rough: RoughFit, program: Program, tolerance: float):
        assert isinstance(program, MarginalProgram)
        self.program = program
        super().__init__(problem, rough, tolerance)

    def _load(self) -> None:
        of_grid = marginal_data(self.problem, self.cells, self.grid)
        self.program.set_data(self.coordinates.data | of_grid)

    def _climb(self, start: Point | None) -> Mode:
        return self.program.find_mode(start)

    def quadrature(self, centre: float = 0) -> Quadrature:
        return CompiledQuadrature(self.problem.items, self.cells, replace(self.grid, centre=centre))


# Makes the Fit. Unless the draws are the last, it may give None for those that have not converged.
type Conclude = Callable[[Marginal, FitSettings, Chains, bool], Fit | None]


def sample_marginally(
    problem: Problem, rough: RoughFit, settings: FitSettings, conclude: Conclude | None = None
) -> Fit:
    drawn: list[Parameters] = []

    def concluded(chains: Chains, last: bool) -> Fit | None:
        blocks = located(problem, engine.blocks(chains.draws), None)
        drawn[:] = (case.unshifted() for case in each_draw(blocks))
        return (conclude or _conclude_if_ready)(engine, settings, chains, last)

    with running("marginal", settings.seed, settings.timeout) as program:
        engine = Marginal(problem, rough, program, settings.grid_tolerance)
        mode = engine.find_mode()
        start, covariance = _start(engine, mode, settings)
        cases = _plausible_cases(engine, mode, np.sqrt(np.diag(covariance)))
        engine.fit_grid_to(cases, are_bounds=True)
        for last_grid in (False, True):
            if settings.method == "vi":
                fit = concluded(approximate_at_mode(program, settings, mode.point), True)
            else:
                untuned = try_normal_step(program, settings, start)
                fit = sample_until_converged(program, settings, start, concluded, untuned)
            error = max(
                in_threads(engine.grid_error, _demanding_draws(drawn, engine.grid, _DRAWS_CHECKED))
            )
            if error <= settings.grid_tolerance or last_grid:
                break
            log.info("The draws outran the grid: starting again on a better one")
            # The old grid held the draws back. This is the last try, so it risks no strides.
            furthest = np.max([case.testlet_sd for case in drawn], axis=0)
            beyond = cases[0]._replace(testlet_sd=_ROOM_ON_NEW_GRID * furthest)
            demanding = _demanding_draws(drawn, engine.grid, _DRAWS_FOR_NEW_GRID)
            engine.fit_grid_to([*cases, *demanding, beyond])
    assert fit
    return replace(fit, verdict=fit.verdict.with_grid_error(error, settings.grid_tolerance))


def _start(engine: Marginal, mode: Mode, settings: FitSettings) -> tuple[dict[str, Any], Floats]:
    """cmdstanpy's options, and the covariance that the raw parameters are expected to have."""
    centre = flattened(mode.point)
    noise = np.random.default_rng(settings.seed).normal(size=(settings.chains, len(centre)))
    if len(centre) > _MOST_DENSE_PARAMETERS or settings.method == "vi":
        covariance = root = np.eye(len(centre))
        options: dict[str, Any] = {"iter_warmup": settings.warmup or _FULL_WARMUP}
    else:
        curvature = engine.program.curvature(mode.point)
        names = np.repeat(list(mode.point), [len(values) for values in mode.point.values()])
        sds = np.flatnonzero(names == "testlet_sd_raw")
        curvature[sds, sds] = np.maximum(curvature[sds, sds], _wall_curvature(engine))
        strength, directions = np.linalg.eigh(curvature)
        # Precise items can all shift together with little curvature, and that much is real.
        of_items = np.isin(names, ["difficulty_raw", "other_raw", "pool_mean_raw"])
        elsewhere = np.sum(directions[~of_items] ** 2, axis=0)
        least = _LEAST_CURVATURE * np.maximum(elsewhere, _LEAST_SHARE)
        root = directions / np.sqrt(np.maximum(np.abs(strength), least))
        covariance = root @ root.T
        engine.program.whiten(covariance)
        warmup = settings.warmup or _STEP_SIZE_WARMUP
        options = {
            "iter_warmup": warmup,
            "inv_metric": np.ones(len(centre)),
            # With no window, warm-up tunes the step size and keeps the metric.
            "adapt_init_phase": 0,
            "adapt_metric_window": 0,
            "adapt_step_size": warmup,
        }
    inits = [unflattened(mode.point, row) for row in centre + noise @ root.T]
    return options | {"inits": inits, "step_size": 0.3}, covariance


def _wall_curvature(engine: Marginal) -> Floats:
    """The least curvature to assume for each testlet SD.

    The likelihood is near Normal in the variance, so for an SD near 0 it is flat at the mode
    between steep walls. How far off they are follows from the variance's standard error.
    """
    problem, rough, data = engine.problem, engine.rough, engine.coordinates.data
    effects = problem.effects
    noise = 1 / rough.effect_information + 1 / (1 + rough.theta_information[effects.person])
    noise += rough.parameters.testlet_sd[effects.testlet] ** 2
    place = problem.latent.sd_of_testlet[effects.testlet]
    information = sum_by(place, 0.5 / noise**2, 0)[data["free_testlet_sd"] - 1]
    return np.asarray(3 * np.sqrt(information) * data["testlet_sd_scale"] ** 2)


def _plausible_cases(engine: Marginal, mode: Mode, raw_sd: Floats) -> list[Parameters]:
    """The mode, with its latent SDs also at the low and high ends of their likely range."""
    centre, data = engine.parameters(mode), engine.coordinates.data
    spread = unflattened(mode.point, _SDS_COVERED * raw_sd)
    factor = np.exp(data["trait_sd_scale"] * np.sum(spread.get("trait_sd_raw", 0)))
    reach = np.zeros(data["U"])
    reach[data["free_testlet_sd"] - 1] = data["testlet_sd_scale"] * spread.get("testlet_sd_raw", 0)
    reach = reach[engine.problem.latent.sd_of_testlet]
    ratios = np.exp(np.r_[0, data["sd_ratio_scale"] * spread.get("sd_ratio_raw", 0)])
    ratios = ratios[engine.problem.latent.sd_of_group]
    theta_factor, slope_factor = (
        (1, factor ** (_STEEPNESS_SDS_COVERED / _SDS_COVERED))
        if data["standard_sd"][0]
        else (factor, 1)
    )
    return [
        centre.with_items(slope=centre.slope * slope_factor**side)._replace(
            theta_sd=centre.theta_sd * theta_factor**side,
            sd_ratio=centre.sd_ratio * np.minimum(ratios / factor, 2).clip(1) ** side,
            testlet_sd=np.maximum(centre.testlet_sd + side * reach, 0),
        )
        for side in (0, -1, 1)
    ]


def _demanding_draws(cases: list[Parameters], grid: Grid, count: int) -> list[Parameters]:
    """`count` each in order of width and of steepness, evenly spaced from extreme to extreme.

    With them is the one in which a testlet with a stride has its SD furthest down.
    """
    width = [ability_sds(case).max() for case in cases]
    steepness = [np.linalg.norm([*case.slope, 1]) / case.group_sds.min() for case in cases]
    ranks = np.linspace(0, len(cases) - 1, count).astype(int)
    chosen = {*np.argsort(width)[ranks], *np.argsort(steepness)[ranks]}
    if (is_strided := grid.all_strides[1:] > 1).any():
        sds = np.array([case.testlet_sd[is_strided] for case in cases])
        chosen.add((sds / sds.mean(axis=0)).min(axis=1).argmin())
    return [cases[n] for n in sorted(chosen)]


def _conclude_if_ready(
    engine: Marginal, settings: FitSettings, chains: Chains, last: bool
) -> Fit | None:
    # Centring on the persons will take out the common location, as centring on the items does now.
    blocks = engine.blocks(chains.draws)
    first_look = _centred(engine.problem, blocks, blocks["difficulty"].mean(2, keepdims=True))
    del first_look["difficulty_mean"]
    ready = last or judge(engine.problem, first_look, chains.stats, settings).converged
    return _conclude(engine, settings, chains) if ready else None


def _centred(problem: Problem, blocks: Draws, shift: Floats) -> Draws:
    return without_empty(with_derived(problem, located(problem, blocks, shift)))


def _conclude(engine: Marginal, settings: FitSettings, chains: Chains) -> Fit:
    problem, blocks = engine.problem, engine.blocks(chains.draws)
    log.info("Drawing %s persons", f"{len(problem.persons):,}")
    persons = condition(
        engine.quadrature(float(blocks["origin"].mean())),
        list(each_draw(located(problem, blocks, None))),
        problem.persons,
        seed=settings.seed,
        interval=settings.interval,
        centre=not problem.is_anchored,
    )
    shape = (*chains.stats["lp"].shape, -1)
    draws = _centred(problem, blocks, persons.shift.reshape(shape))
    estimates = {name: summarise(values, settings.interval) for name, values in draws.items()}
    draws = {"theta": persons.draws.reshape(shape)} | draws
    return Fit(
        problem=problem,
        method=settings.method,
        engine="marginal",
        program=engine.program.name,
        draws=draws,
        estimates={"theta": persons.theta} | estimates,
        effects=(persons.effect_mean, persons.effect_sd),
        sample_stats=chains.stats,
        verdict=JUDGES[settings.method](problem, draws, chains.stats, settings),
        grid=engine.grid,
    )
