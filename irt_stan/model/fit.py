"""The result of fitting a Problem, by any method on either engine."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from irt_stan.arrays import Floats, Mask
from irt_stan.model.estimate import Estimate
from irt_stan.model.problem import FIXED, Parameters, Problem
from irt_stan.model.quadrature import Grid

type Draws = dict[str, Floats]  # each block has the shape (chain, draw, member)


@dataclass(frozen=True)
class Block:
    """A kind of parameter. `dimension` is None for a single number."""

    title: str
    dimension: str | None
    numerous: bool = False


BLOCKS = {
    "theta": Block("abilities", "person", numerous=True),
    "factor_theta": Block("abilities by factor", "person_factor", numerous=True),
    "difficulty": Block("difficulties", "item", numerous=True),
    "slope": Block("slopes", "sloped_item", numerous=True),
    "intercept": Block("intercepts", "sloped_item", numerous=True),
    "step": Block("steps", "item_step", numerous=True),
    "bend": Block("bends", "item_category", numerous=True),
    "dispersion": Block("dispersions", "dispersion_group", numerous=True),
    "boundary": Block("the thresholds for 0 and 1", "rule_end"),
    "theta_mean": Block("the mean of ability", None),
    "coefficient": Block("regression coefficients", "covariate"),
    "theta_sd": Block("the SD of ability", None),
    "explained_sd": Block("the SD that the covariates explain", None),
    "testlet_sd": Block("testlet SDs", "testlet"),
    "factor_sd": Block("the factors' SDs", "factor"),
    "correlation": Block("correlations", "factor_pair"),
    "factor_shift": Block("the centring shifts", "factor"),
    "difficulty_mean": Block("mean difficulties", "rule"),
    "difficulty_sd": Block("SDs of difficulty", "rule"),
    "slope_sd": Block("the SD of log slopes", None),
    "dispersion_sd": Block("SDs of log dispersions", "dispersion_pool"),
    "shift": Block("the centring shift", None),
}


def member_names(problem: Problem, block: str) -> list[str]:
    items = problem.items
    names = np.array(items.names, dtype=object)
    factors = problem.structure.factors.names if problem.structure.factors else []
    if block == "factor_theta":
        return [f"{person}: {factor}" for person in problem.persons for factor in factors]
    by_dimension = {
        "factor": factors,
        "factor_pair": [f"{a} and {b}" for a, b in itertools.combinations(factors, 2)],
        None: [""],
        "person": problem.persons,
        "item": items.names,
        "sloped_item": list(names[items.slope != FIXED]),
        "item_step": [f"{names[i]}: {k}" for i, k in zip(*items.steps, strict=True)],
        "item_category": [f"{names[i]}: {k}" for i, k in np.argwhere(items.bend >= 0)],
        "dispersion_group": items.dispersions.names,
        "dispersion_pool": items.dispersions.pool_names,
        "rule_end": items.boundaries.names,
        "testlet": problem.structure.testlets,
        "rule": items.rule_names,
        "covariate": [each.name for each in problem.regression.covariates]
        if problem.regression
        else [],
    }
    return by_dimension[BLOCKS[block].dimension]


def is_estimated(problem: Problem, block: str) -> Mask:
    """Which members of a block are not fixed."""
    if block == "theta_sd":
        return np.array([problem.structure.theta_sd is None])
    if block == "testlet_sd":
        return np.asarray(problem.structure.sd_index != FIXED)
    if block == "factor_sd":
        return np.isnan(problem.factors.fixed_sd)
    if block == "correlation":
        return problem.factors.linked[problem.factors.pairs]
    if block in problem.anchored:
        return np.isnan(problem.anchored[block])
    if problem.anchored and block in ("intercept", "step"):
        items = problem.items
        owner = items.steps[0] if block == "step" else np.flatnonzero(items.slope != FIXED)
        return np.isnan(problem.anchored["difficulty"][owner])
    return np.ones(len(member_names(problem, block)), dtype=bool)


def with_derived(problem: Problem, draws: Draws) -> Draws:
    """Adds intercepts, steps and the explained SD. The blocks may have any leading axes."""
    items = problem.items

    def free_or(fixed: float, block: str) -> Floats:
        return np.insert(draws[block], draws[block].shape[-1], fixed, axis=-1)

    item, upper = items.steps
    bend = free_or(0, "bend")
    rise = bend[..., items.bend[item, upper]] - bend[..., items.bend[item, upper - 1]]
    if problem.regression:
        root = np.linalg.qr(problem.covariates, mode="r") / np.sqrt(len(problem.persons))
        explained = np.linalg.norm(draws["coefficient"] @ root.T, axis=-1, keepdims=True)
        draws = draws | {"explained_sd": explained}
    return draws | {
        "intercept": draws["slope"] * draws["difficulty"][..., items.slope != FIXED],
        "step": rise / free_or(1, "slope")[..., items.slope[item]],
    }


def without_empty(draws: Draws) -> Draws:
    return {name: draws[name] for name in BLOCKS if name in draws and draws[name].shape[-1]}


def parameters_of(values: Draws) -> Parameters:
    """From blocks that hold one value per member."""
    blocks: list[Any] = [np.asarray(values.get(n, ()), dtype=float) for n in Parameters._fields]
    return Parameters(float(blocks[0][0]), *blocks[1:-1])._replace(shift=float(blocks[-1].sum()))


def point_estimate(estimates: dict[str, Estimate]) -> Parameters:
    """Posterior means, or the maximum of the likelihood."""
    return next(each_draw({name: each.mean[None, None] for name, each in estimates.items()}))


def each_draw(draws: Draws) -> Iterator[Parameters]:
    """Blocks with no members may be left out."""
    blocks = {name: draws.get(name, draws["difficulty"][..., :0]) for name in Parameters._fields}
    for position in np.ndindex(draws["difficulty"].shape[:2]):
        yield parameters_of({name: block[position] for name, block in blocks.items()})


def spaced_draws(draws: Draws, most: int) -> list[Parameters]:
    """Evenly through the chains."""
    cases = list(each_draw(draws))
    return cases[:: -(-len(cases) // most)]


@dataclass(frozen=True)
class Mixing:
    """How well the chains mixed, for each member of a block. NaN for a fixed one."""

    rhat: Floats
    ess_bulk: Floats
    ess_tail: Floats


@dataclass(frozen=True)
class Verdict:
    """`failures` are sentences for the user, and `figures` go into summary.json."""

    failures: list[str]
    figures: dict[str, float | int | None]
    mixing: dict[str, Mixing]

    @property
    def converged(self) -> bool:
        return not self.failures

    def with_grid_error(self, error: float, tolerance: float) -> "Verdict":
        failure = (
            f"A finer and wider grid changes the log likelihood by {error:.2g}, above the "
            f'tolerance of {tolerance:g}. Use hmc with engine = "joint", which has no grid.'
        )
        failures = self.failures if error <= tolerance else [*self.failures, failure]
        return Verdict(failures, self.figures | {"grid_error": error}, self.mixing)


@dataclass(frozen=True)
class Fit:
    """
    Attributes:
        draws, estimates: by name in BLOCKS, leaving out blocks with no members.
        effects: mean and SD of the testlet effects, in the order of `Problem.effects`.
        sample_stats: the sampler's own, of shape (chain, draw), under ArviZ's names.
    """

    problem: Problem
    method: str
    engine: str
    program: str
    draws: Draws
    estimates: dict[str, Estimate]
    effects: tuple[Floats, Floats]
    sample_stats: dict[str, Floats]
    verdict: Verdict
    grid: Grid | None
