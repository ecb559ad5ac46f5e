"""The joint engine: every person and testlet effect is a parameter."""

import numpy as np

from irt_stan.arrays import starts
from irt_stan.convergence.verdicts import JUDGES
from irt_stan.estimation.factors.joint import as_reported, factor_data
from irt_stan.estimation.hmc import sample_until_converged
from irt_stan.estimation.item_data import StanData, item_data
from irt_stan.estimation.sketch import Sketch
from irt_stan.estimation.stan import Chains, running
from irt_stan.estimation.vi import approximate
from irt_stan.model.anchors import on_anchored_scale
from irt_stan.model.estimate import summarise
from irt_stan.model.fit import Fit, with_derived, without_empty
from irt_stan.model.problem import FIXED, Problem
from irt_stan.spec.fit import FitSettings

_WARMUP = 300


def program_for(problem: Problem) -> str:
    if problem.structure.factors:
        return "factors"
    programs = {likelihood.program for likelihood in problem.items.likelihoods}
    return programs.pop() if len(programs) == 1 else "mixed"


def joint_data(problem: Problem, rough: Sketch) -> StanData:
    blocks = list(problem.by_likelihood())
    order = np.concatenate([rows for _, rows in blocks])
    effects, n_persons = problem.effects, len(problem.persons)
    ability = np.where(
        effects.of_response == FIXED, problem.person, n_persons + effects.of_response
    )
    information = rough.theta_information.mean()
    observed = problem.observed.take(order)
    shrinkage = (rough.theta - rough.parameters.theta_mean(problem.covariates)) / information
    return item_data(problem, rough) | {
        "P": n_persons,
        # Undoes the sketch's shrinkage, since pooling applies its own.
        "theta_guess": rough.theta + shrinkage / rough.parameters.theta_sd**2,
        "covariates": problem.covariates,
        "theta_information": information,
        "C": len(effects.person),
        "effect_person": effects.person + 1,
        "effect_testlet": effects.testlet + 1,
        "effect_ability_guess": rough.effect_ability,
        "effect_information": rough.effect_information,
        "N": len(order),
        "item": problem.item[order] + 1,
        "ability_index": ability[order] + 1,
        "score": np.minimum(observed.value, np.iinfo(np.int32).max).astype(int),
        "value": observed.value,
        "exposure": observed.exposure,
        "censored": observed.censored,
        "inflated": [int(likelihood.inflated) for likelihood, _ in blocks],
        "n_blocks": len(blocks),
        "likelihood": [likelihood.code for likelihood, _ in blocks],
        "block_start": starts([len(rows) for _, rows in blocks]),
    }


def sample_jointly(problem: Problem, rough: Sketch, settings: FitSettings) -> Fit:
    with running(program_for(problem), settings.seed, settings.timeout) as program:
        more = factor_data(problem, rough) if problem.structure.factors else {}
        program.set_data(joint_data(problem, rough) | more)
        if settings.method == "vi":
            return _conclude(problem, settings, program.name, approximate(program, settings))
        return sample_until_converged(
            program,
            settings,
            start={"inits": 1, "iter_warmup": settings.warmup or _WARMUP, "step_size": 0.1},
            conclude=lambda chains, _: _conclude(problem, settings, program.name, chains),
        )


def _conclude(problem: Problem, settings: FitSettings, program: str, chains: Chains) -> Fit:
    draws = as_reported(problem, chains.draws) if problem.structure.factors else chains.draws
    draws = with_derived(problem, on_anchored_scale(problem, draws))
    effects = summarise(draws.pop("testlet_effect"), settings.interval)
    draws = without_empty(draws | {"theta": draws["theta"].astype(np.float32)})
    return Fit(
        problem=problem,
        method=settings.method,
        engine="joint",
        program=program,
        draws=draws,
        estimates={name: summarise(values, settings.interval) for name, values in draws.items()},
        effects=(effects.mean, effects.sd),
        sample_stats=chains.stats,
        verdict=JUDGES[settings.method](problem, draws, chains.stats, settings),
        grid=None,
    )
