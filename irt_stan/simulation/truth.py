"""True parameters, the persons that go with them, and the scale on which a fit reports both."""

from collections.abc import Callable

import numpy as np

from irt_stan.arrays import Floats
from irt_stan.model.fit import with_derived
from irt_stan.model.problem import FIXED, Parameters, Problem

# One value per member of each block of `Parameters`, and of any other block that has a true value.
type Truth = dict[str, Floats]
type Source = Callable[[np.random.Generator], Truth]

_LOCATIONS = ("theta", "difficulty", "difficulty_mean")
_LENGTHS = (*_LOCATIONS, "theta_sd", "testlet_sd", "difficulty_sd")


def truth_of(parameters: Parameters) -> Truth:
    blocks = parameters._asdict()
    return {name: np.atleast_1d(blocks[name]) for name in blocks if name != "shift"}


def with_persons(problem: Problem, truth: Truth, rng: np.random.Generator) -> Truth:
    """Drawn from the population, unless given: a fit's own persons are shrunken towards 0."""
    if "theta" in truth:
        return truth
    return truth | {"theta": rng.normal(0, truth["theta_sd"], len(problem.persons))}


def draw_ability(problem: Problem, truth: Truth, rng: np.random.Generator) -> Floats:
    """Behind each response, with new testlet effects."""
    effects = rng.normal(0, truth["testlet_sd"][problem.effects.testlet])
    return problem.ability(truth["theta"], effects)


def centred(truth: Truth) -> Truth:
    shift = truth["theta"].mean()
    return truth | {name: truth[name] - shift for name in _LOCATIONS if name in truth}


def standardised(problem: Problem, truth: Truth) -> Truth:
    """Where every slope is free, rescaled to the model's SD of ability. No eta changes."""
    if (problem.items.slope == FIXED).any():
        return truth
    unit = truth["theta_sd"][0] / problem.structure.theta_sd
    lengths = {name: truth[name] / unit for name in _LENGTHS if name in truth}
    return truth | lengths | {"slope": truth["slope"] * unit}


def as_reported(problem: Problem, truth: Truth, method: str) -> Truth:
    return with_derived(problem, truth if method == "mml" else centred(truth))
