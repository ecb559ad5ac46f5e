"""The convergence gate of `hmc`: pass or fail, and on failure what is wrong and what to try."""

import numpy as np

from irt_stan.arrays import Floats, Mask
from irt_stan.errors import some_of
from irt_stan.estimation.convergence.mixing import ebfmi, mixing
from irt_stan.estimation.fit import Mixing, Verdict
from irt_stan.model.blocks import BLOCKS, Draws, is_estimated, member_names
from irt_stan.model.problem import Problem
from irt_stan.spec.fit import FitSettings, Gate

# Centring takes out the shifts, and other blocks show the rest.
_UNJUDGED = ("shift", "factor_shift", "bend", "sd_ratio", "explained_sd", "factor_explained_sd")
_REMEDIES = {
    "testlet_sd": "Raise `max_draws`, merge small testlets, or fix an SD near 0 with `testlet_sd`.",
    "slope": "Raise `max_draws`, or use a family without slopes.",
    "slope_sd": "Raise `max_draws`, or use a family without slopes.",
}


def judge(
    problem: Problem, draws: Draws, stats: dict[str, Floats], settings: FitSettings
) -> Verdict:
    gate = settings.gate
    estimated = {name: is_estimated(problem, name) for name in draws if name not in _UNJUDGED}
    blocks = {name: _mixing_of(draws[name], free) for name, free in estimated.items() if free.any()}
    numerous = [blocks[name].rhat for name in blocks if BLOCKS[name].numerous]
    rhats = np.concatenate([[], *numerous])
    # Those not yet drawn count too, so that a first look is no stricter than the last.
    undrawn = {"theta", "difficulty"} - draws.keys()
    n_numerous = len(rhats) + sum(len(member_names(problem, name)) for name in undrawn)
    by_chance = (rhats > gate.max_rhat).sum() <= gate.chance_share * n_numerous

    failures = []
    for name, block in blocks.items():
        limit = gate.chance_rhat if by_chance and BLOCKS[name].numerous else gate.max_rhat
        passes = (block.rhat <= limit) & (_least_ess(block) >= gate.min_ess)
        if (failing := estimated[name] & ~passes).any():
            failures.append(_block_failure(problem, name, block, failing, gate))

    divergences = int(stats["diverging"].sum())
    if divergences:
        failures.append(
            f"{divergences:,} transitions diverged, so part of the posterior may be unexplored. "
            "Raise `target_acceptance`, or simplify the model where the data are thin."
        )
    min_ebfmi = float(ebfmi(stats["energy"]).min())
    if not min_ebfmi >= gate.min_ebfmi:
        failures.append(
            f"E-BFMI is {min_ebfmi:.2f}, under {gate.min_ebfmi}: the chains explore the tails "
            "slowly. Try the other engine, or a simpler structure."
        )
    figures = {
        "max_rhat": _extreme(np.fmax, [block.rhat for block in blocks.values()]),
        "min_ess_bulk": _extreme(np.fmin, [block.ess_bulk for block in blocks.values()]),
        "min_ess_tail": _extreme(np.fmin, [block.ess_tail for block in blocks.values()]),
        "min_ebfmi": min_ebfmi,
        "divergences": divergences,
        "treedepth_hits": int((stats["tree_depth"] >= settings.max_treedepth).sum()),
        "chains": stats["energy"].shape[0],
        "draws": stats["energy"].shape[1],
        "leapfrogs_per_draw": float(stats["n_steps"].mean()),
    }
    return Verdict(failures, dict(figures), blocks)


def _mixing_of(draws: Floats, estimated: Mask) -> Mixing:
    found = mixing(draws)
    return Mixing(*(np.where(estimated, values, np.nan) for values in vars(found).values()))


def _least_ess(block: Mixing) -> Floats:
    return np.asarray(np.minimum(block.ess_bulk, block.ess_tail))


def _extreme(pick: np.ufunc, blocks: list[Floats]) -> float:
    return float(pick.reduce(np.concatenate(blocks)))


def _block_failure(problem: Problem, name: str, block: Mixing, failing: Mask, gate: Gate) -> str:
    worst = np.flatnonzero(failing)[np.argsort(_least_ess(block)[failing])]
    names = member_names(problem, name)
    who = ""
    if BLOCKS[name].dimension:
        who = f" for {len(worst):,} of {len(names):,}, worst {some_of(names[n] for n in worst[:3])}"
    return (
        f"The chains have not settled on {BLOCKS[name].title}{who}: R-hat up to "
        f"{block.rhat[worst].max():.3f} (limit {gate.max_rhat}) and ESS down to "
        f"{_least_ess(block)[worst].min():.0f} (need {gate.min_ess:g}). "
        + _REMEDIES.get(name, "Raise `max_draws` or `warmup`, or try the other engine.")
    )
