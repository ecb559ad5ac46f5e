"""New responses as a Problem over a bank's items."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from irt_stan.arrays import Ints, Mask
from irt_stan.errors import InputError, some_of
from irt_stan.model.bank import Bank
from irt_stan.model.notes import rule_notes
from irt_stan.model.problem import Problem, Regression
from irt_stan.model.regression import covariate_values
from irt_stan.model.reversal import with_items_reversed
from irt_stan.model.rules import code_responses
from irt_stan.responses.responses import Responses


@dataclass(frozen=True)
class Newcomers:
    """`responses` are to known items only. `persons` places the problem's among its persons."""

    responses: Responses
    problem: Problem
    persons: Ints
    unknown_items: list[str]
    notes: list[str]


def newcomers(responses: Responses, bank: Bank, use_covariates: bool) -> Newcomers:
    names, known = responses.items.index, pd.Index(bank.items.names)
    unknown = list(names[~names.isin(known)])
    if len(unknown) == len(names):
        raise InputError(
            f"{responses.source} has none of the run's items: it has {some_of(names, 3)}, and "
            f"{bank.source} has {some_of(known, 3)}. Write the ids the same way."
        )
    everybody = np.ones(len(responses.persons), dtype=bool)
    responses = replace(responses, rows=responses.rows[names.isin(known)[responses.item]])
    responses = responses.narrowed(everybody)
    place, rules = known.get_indexer(responses.items.index), bank.spec.items
    likelihoods = [bank.items.likelihoods[number] for number in bank.items.likelihood[place]]
    coded = code_responses(responses, rules, bank.rule[place], likelihoods)
    if any(rule.reversed for rule in rules):
        # The run has already checked that `reversed` names items, which these data may lack.
        named = [
            str(name) for r in rules if not isinstance(r.reversed, bool) for name in r.reversed
        ]
        responses = replace(responses, all_items=tuple(named))
        responses, coded = with_items_reversed(responses, rules, coded)

    persons, person = np.unique(responses.person, return_inverse=True)
    regression = None
    if bank.covariates and use_covariates:
        try:
            values = covariate_values(responses.persons.iloc[persons], bank.covariates)
        except InputError as error:
            raise InputError(f"{error} Or score with --no-covariates.") from None
        regression = Regression(bank.covariates, values)
    problem = Problem(
        persons=list(responses.persons.index[persons]),
        items=bank.items,
        structure=bank.structure,
        priors=None,
        person=person,
        item=place[responses.item],
        observed=coded.observed,
        regression=regression,
    )
    notes = [*responses.notes, *rule_notes(responses, rules, coded)]
    return Newcomers(responses, problem, persons, unknown, notes)


def of_persons(problem: Problem, chosen: Mask) -> Problem:
    rows, regression = chosen[problem.person], problem.regression
    return replace(
        problem,
        persons=[name for name, own in zip(problem.persons, chosen, strict=True) if own],
        person=(np.cumsum(chosen) - 1)[problem.person[rows]],
        item=problem.item[rows],
        observed=problem.observed.take(rows),
        regression=regression and regression._replace(values=regression.values[chosen]),
    )
