"""New responses in the cells of a real data set, and the Problem that they make."""

from dataclasses import replace

import numpy as np
import scipy

from irt_stan.arrays import Floats, Mask
from irt_stan.model.blocks import parameters_of
from irt_stan.model.build import Prepared, prepare
from irt_stan.model.families import family_named
from irt_stan.model.families.likelihood import Observed, Unbounded
from irt_stan.model.prediction import Predictor
from irt_stan.model.problem import Problem
from irt_stan.model.rules import on_given_scale, rules_by_name
from irt_stan.model.simulation.truth import Truth, draw_ability
from irt_stan.spec.fit import ItemRule, RunSpec


def simulate_responses(design: Problem, truth: Truth, rng: np.random.Generator) -> Observed:
    predictor = Predictor(design, parameters_of(truth))
    value = predictor.simulate(rng, draw_ability(design, truth, rng)).value
    limit = censoring_limits(design, rng)
    return Observed(np.minimum(value, limit), design.observed.exposure, 1.0 * (value > limit))


def censoring_limits(design: Problem, rng: np.random.Generator) -> Floats:
    """Where each response would be cut off, or infinity.

    A censored response shows its limit. Any other shows only that its limit was higher, so that is
    drawn from the Kaplan-Meier estimate of the limits of its item rule.
    """
    value = design.observed.value
    censored = np.broadcast_to(design.observed.censored, value.shape) > 0
    limit, rule = np.where(censored, value, np.inf), design.items.rule[design.item]
    for number in np.unique(rule[censored]):
        own = rule == number
        beyond = scipy.stats.ecdf(
            scipy.stats.CensoredData.right_censored(value[own], ~censored[own])
        ).sf
        unknown = own & ~censored
        level = beyond.evaluate(value[unknown]) * rng.random(unknown.sum())
        position = np.searchsorted(-beyond.probabilities, -level)
        limit[unknown] = np.maximum(np.append(beyond.quantiles, np.inf)[position], value[unknown])
    return limit


def is_clipped(design: Problem, observed: Observed) -> Mask:
    clipped = np.zeros(len(observed.value), dtype=bool)
    for likelihood, rows in design.by_likelihood():
        bounds = likelihood.clipped(np.array([-np.inf, np.inf]))
        clipped[rows] = np.isin(observed.value[rows], bounds)
    return clipped


def problem_for(design: Prepared, observed: Observed, spec: RunSpec) -> Problem:
    """Under priors the model stays as it is. What mml sets aside depends on the responses."""
    problem = design.problem
    if problem.priors is not None and spec.fit.method != "mml":
        return replace(problem, observed=observed, priors=spec.priors)
    rules = rules_by_name(spec.items)
    response = np.empty(len(observed.value))
    for number, name in enumerate(problem.items.rule_names):
        own = problem.items.rule[problem.item] == number
        response[own] = _as_in_a_file(observed.value[own], rules[name])
    responses = design.responses
    rows = responses.rows.iloc[design.rows].assign(response=response, censored=observed.censored)
    everyone = np.ones(len(responses.persons), dtype=bool)
    forwards = tuple(map(_as_simulated, spec.items))
    spec = spec.model_copy(update={"items": forwards})
    return prepare(replace(responses, rows=rows).narrowed(everyone), spec).problem


def _as_simulated(rule: ItemRule) -> ItemRule:
    """Responses that would be mirrored already run the right way round."""
    is_mirrored = not issubclass(family_named(rule.family).likelihood, Unbounded)
    return rule.model_copy(update={"reversed": False}) if is_mirrored else rule


def _as_in_a_file(value: Floats, rule: ItemRule) -> Floats:
    """Responses that the rule turns into `value`."""
    if rule.cuts:
        below_all = 0 if rule.cuts[0] > 0 else rule.cuts[0] - 1
        value = np.array([below_all, *rule.cuts])[value.astype(int)]
    given = on_given_scale(value, rule.model_copy(update={"cuts": None}))
    return np.clip(given, *rule.scale) if rule.scale else given
