"""The responses beside what the model expects of them, which every diagnostic starts from.

Estimates have been pulled towards the very responses that they are set against, so residuals at
the estimates are too small and correlate negatively. Residuals at a posterior draw are not: if
the model is right, they are distributed just as those of data simulated from that draw. A check
averages over several draws, so that the seed does not decide it.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from irt_stan.analysis.diagnostics.state import State, at_draws, at_estimates
from irt_stan.arrays import Floats, Ints, Rows
from irt_stan.estimation.fit import Fit
from irt_stan.model.families.likelihood import Likelihood, Observed
from irt_stan.model.places import ALL
from irt_stan.model.prediction import Predictor
from irt_stan.model.problem import Problem
from irt_stan.spec.fit import DiagnosticsSpec

# The more responses, the less one draw differs from the next. Testlet effects are dear to draw.
_MOST_DRAWS, _RESPONSES_IN_ALL, _COST_OF_EFFECTS = 20, 600_000, 4
_DEAR_ABOVE, _FEWEST_SIMULATIONS = 50_000, 3
FEW_SIMULATIONS = 5  # with fewer, an answer has to be clearer still


class Expectation(NamedTuple):
    """Of each response, on its residual scale.

    `pit` is its quantile, randomised where tied. It is NaN if all items are binary.
    """

    mean: Floats
    variance: Floats
    pit: Floats


class Panel(NamedTuple):
    """Responses that are judged together: an item rule's, with any binary items apart."""

    name: str
    likelihood: Likelihood
    rows: Rows
    items: Ints
    size: int


class Case(NamedTuple):
    """The responses at one value of everything in the model.

    Attributes:
        ability: behind the responses of a batch, or of all.
        observed: with each censored one drawn from beyond its bound.
        value: those on their residual scale.
    """

    state: State
    predictor: Predictor
    ability: Callable[[slice], Floats]
    observed: Observed
    value: Floats
    expected: Expectation


@dataclass(frozen=True)
class Evidence:
    problem: Problem
    settings: DiagnosticsSpec
    seed: int
    estimates: Case
    draws: list[Case]
    reliability: float

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose.encode()])

    def mean[Figure](self, figure: Callable[[Case], Figure]) -> Figure:
        """Over the draws."""
        return sum(map(figure, self.draws)) / len(self.draws)  # type: ignore

    def in_turn(self) -> Iterator[Case]:
        """A draw for each simulation."""
        return itertools.islice(itertools.cycle(self.draws), self.settings.simulations)

    def simulations(self) -> Iterator[Case]:
        """The draws with responses made from them: the same ones at every call."""
        rng = self.rng("simulations")
        for case in self.in_turn():
            made = case.predictor.simulate(rng, case.ability(ALL))
            yield case._replace(observed=made, value=case.predictor.on_residual_scale(made.value))

    def until_clear[Found](
        self,
        figures: Iterable[Found],
        is_clear: Callable[[list[Found]], bool],
    ) -> list[Found]:
        """Those of all the simulations or, where each is dear, of as many as it takes."""
        found: list[Found] = []
        for each in figures:
            found.append(each)
            is_dear = len(self.problem.item) >= _DEAR_ABOVE
            if is_dear and len(found) >= _FEWEST_SIMULATIONS and is_clear(found):
                break
        return found

    @cached_property
    def top(self) -> Floats:
        """The highest value that each item's responses could have, or NaN."""
        items = self.problem.items
        return np.array([each.top for each in items.likelihoods], dtype=float)[items.likelihood]

    @cached_property
    def sign(self) -> Floats:
        """Of each item: -1 where lower is better."""
        items = self.problem.items
        return np.array([2.0 * own.higher_is_better - 1 for own in items.likelihoods])[
            items.likelihood
        ]

    def standardised(self, residual: Floats, rows: slice) -> Floats:
        """In units of its item's typical SD, and so within the range of single precision."""
        return residual * self.problem.by_item.spread(self._per_sd, rows)

    @cached_property
    def _per_sd(self) -> Floats:
        return self.problem.by_item.mean(self.estimates.expected.variance) ** -0.5

    @cached_property
    def panels(self) -> list[Panel]:
        items = self.problem.items
        kind = 2 * items.rule + (items.categories == 2)
        panels = []
        for own in np.unique(kind):
            first = int(np.argmax(kind == own))
            name = items.rule_names[items.rule[first]]
            if own % 2 and own - 1 in kind:
                name += ", 0/1 items"
            chosen, by_item = kind == own, self.problem.by_item
            rows = ALL if chosen.all() else np.flatnonzero(by_item.spread(chosen))
            size = int(by_item.count[chosen].sum())
            panels.append(
                Panel(name, items.likelihood_of(first), rows, np.flatnonzero(chosen), size)
            )
        return panels


def gather(fit: Fit, settings: DiagnosticsSpec, seed: int) -> Evidence:
    cost = len(fit.problem.item) * (_COST_OF_EFFECTS if fit.problem.latent.testlets else 1)
    count = int(np.clip(_RESPONSES_IN_ALL // cost, 1, _MOST_DRAWS))
    draws = at_draws(fit, np.random.default_rng([seed, 1]), count)
    return evidence_at(fit.problem, at_estimates(fit), draws, settings, seed, fit.reliability)


def evidence_at(
    problem: Problem,
    estimates: State,
    draws: list[State],
    settings: DiagnosticsSpec,
    seed: int,
    reliability: float,
) -> Evidence:
    rng = np.random.default_rng([seed, 2])

    def case(state: State, observed: Observed) -> Case:
        predictor, ability = Predictor(problem, state.parameters), state.ability(problem)
        observed = predictor.uncensored(rng, observed, ability)
        pit = np.broadcast_to(np.nan, ability.shape)
        if (problem.items.categories != 2).any():
            below, up_to = predictor.cdf(observed.value, ability)
            pit = below + rng.random(len(ability)) * (up_to - below)
        value = predictor.on_residual_scale(observed.value)
        expected = Expectation(*predictor.moments(ability), pit)
        # Without effects it is quick to make again, and as large as the responses to keep.
        again = (
            ability.__getitem__
            if len(state.effects)
            else partial(problem.by_trait.spread, state.traits)
        )
        return Case(state, predictor, again, observed, value, expected)

    cases = [case(state, problem.observed) for state in draws]
    return Evidence(problem, settings, seed, case(estimates, cases[0].observed), cases, reliability)
