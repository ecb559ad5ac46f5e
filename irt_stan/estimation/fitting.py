"""Fit a Problem. It takes no paths and writes nothing that outlasts it."""

from irt_stan.estimation.joint import sample_jointly
from irt_stan.estimation.marginal_hmc import sample_marginally
from irt_stan.estimation.mml import maximise_likelihood
from irt_stan.model.fit import Fit
from irt_stan.model.problem import Problem
from irt_stan.spec import FitSettings

# The marginal engine's work per item is a grid's worth, and the joint engine's a response each.
_RESPONSES_PER_ITEM_FOR_MARGINAL = 100


def fit(problem: Problem, settings: FitSettings) -> Fit:
    if settings.method == "mml":
        return maximise_likelihood(problem, settings)
    if choose_engine(problem, settings) == "marginal":
        return sample_marginally(problem, settings)
    return sample_jointly(problem, settings)


def choose_engine(problem: Problem, settings: FitSettings) -> str:
    if settings.engine != "auto":
        return settings.engine
    many = len(problem.item) >= _RESPONSES_PER_ITEM_FOR_MARGINAL * len(problem.items.names)
    return "marginal" if many or settings.method == "mml" else "joint"
