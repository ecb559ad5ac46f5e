"""New responses as a Problem over a bank's items."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from irt_stan.arrays import Ints
from irt_stan.errors import InputError, some_of
from irt_stan.families.likelihood import Observed
from irt_stan.model.bank import Bank
from irt_stan.model.notes import rule_notes
from irt_stan.model.problem import FIXED, Problem, Regression
from irt_stan.model.regression import covariate_values
from irt_stan.model.reversal import with_items_reversed
from irt_stan.model.rules import Coded, code_responses
from irt_stan.responses.responses import Responses

_MOST_SDS_OF_A_COVARIATE = 5  # by which it may move a person's prior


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
    bank.require_exposure(responses, place)
    likelihoods = [bank.items.likelihoods[number] for number in bank.items.likelihood[place]]
    coded = code_responses(responses, rules, bank.rule[place], likelihoods)
    if any(rule.reversed for rule in rules):
        # The run has already checked that `reversed` names items, which these data may lack.
        named = [
            str(name) for r in rules if not isinstance(r.reversed, bool) for name in r.reversed
        ]
        responses = replace(responses, all_items=tuple(named))
        responses, coded = with_items_reversed(responses, rules, coded)
    observed, of_ends = _inside_unseen_ends(coded, responses.item, bank, place)

    persons, person = np.unique(responses.person, return_inverse=True)
    regression = None
    if bank.covariates and use_covariates:
        try:
            values = covariate_values(responses.persons.iloc[persons], bank.covariates)
        except InputError as error:
            raise InputError(f"{error} Or score with --no-covariates.") from None
        regression = Regression(bank.covariates, values)
        _require_familiar(regression, bank, responses.persons.index[persons])
    problem = Problem(
        persons=list(responses.persons.index[persons]),
        items=bank.items,
        structure=bank.structure,
        priors=None,
        person=person,
        item=place[responses.item],
        observed=observed,
        regression=regression,
    )
    notes = [*responses.notes, *rule_notes(responses, rules, coded), *of_ends]
    return Newcomers(responses, problem, persons, unknown, notes)


def _inside_unseen_ends(
    coded: Coded, item: Ints, bank: Bank, place: Ints
) -> tuple[Observed, list[str]]:
    """An inflated rule that saw no exact 0, or no exact 1, gives it no chance."""
    inflated = np.array([likelihood.inflated for likelihood in coded.likelihoods])
    unseen = (bank.items.boundaries.of_item[place] == FIXED) & inflated[:, None]
    clip = np.array([rule.clip for rule in bank.spec.items])[coded.rule]
    value = coded.observed.value
    for end in (0, 1):
        value = np.where(unseen[item, end] & (value == end), clip[item, end], value)
    count = (value != coded.observed.value).sum()
    note = (
        f"{count:,} responses are at an end of the scale that the run never saw, and are clipped."
    )
    return coded.observed._replace(value=value), [note] if count else []


def _require_familiar(regression: Regression, bank: Bank, persons: pd.Index) -> None:
    pull = np.abs(regression.values * bank.estimate.coefficient)
    spread = np.hypot(bank.estimate.theta_sd, bank.draws["explained_sd"].mean())
    for person, covariate in np.argwhere(pull > _MOST_SDS_OF_A_COVARIATE * spread):
        raise InputError(
            f"The covariate {bank.covariates[covariate].name!r} of {persons[person]!r} is far "
            "outside what the run saw, as a missing code is. Correct it, or score with "
            "--no-covariates."
        )
