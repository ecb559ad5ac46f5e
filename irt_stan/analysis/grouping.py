"""Choosing a `group` unasked, where persons who took different items differ in ability.

With one population for all, the items that only the abler took would seem easier than they are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from irt_stan.arrays import Floats, Ints
from irt_stan.data.connectivity import Connectivity
from irt_stan.data.responses import Responses
from irt_stan.data.table import find_column
from irt_stan.data.values import absent
from irt_stan.distinct import numbered
from irt_stan.errors import InputError, IrtStanError, setting
from irt_stan.estimation.convergence.maximum import Maximum
from irt_stan.estimation.maximum import maximise
from irt_stan.model import forms
from irt_stan.model.bank import Bank
from irt_stan.model.build import prepare
from irt_stan.progress import log
from irt_stan.spec.fit import GroupingSpec, ModelSpec, RunSpec

_MOST_COLUMNS_TRIED = 3
_SCORE_BANDS = 10
_NEARLY_ALL = 0.8


class _Candidate(NamedTuple):
    name: str
    level: Ints


def with_groups(
    spec: RunSpec, responses: Responses, links: Connectivity, bank: Bank | None
) -> tuple[RunSpec, list[str]]:
    """With `group` settled, and what to tell the user if one was chosen."""
    settings, (persons, person) = spec.grouping, numbered(responses.person)
    if spec.model.group is not None or links.n_components > 1:
        return spec, []
    if len(persons) < 2 * settings.min_persons or len(person) == len(persons) * len(
        responses.items
    ):
        return spec, []
    taken = forms.taken_items(person, responses.item)
    given = sparse.csr_array((responses.rows["response"].to_numpy(), (person, responses.item)))
    one = None
    for name, level in _candidates(responses, persons, taken, settings):
        if forms.follows_from_responses(taken, given, level, settings.min_persons):
            continue
        try:
            prepare(responses, grouped := spec.with_model(group=name), bank)
        except InputError:  # the model cannot take these groups
            continue
        log.info("Trying a population for each %s", name)
        try:
            one = one or _maximum(responses, spec.with_model(group=False), bank)
            each = _maximum(responses, grouped, bank)
        except IrtStanError:
            return spec, [
                f"Persons took different items by {name!r}, and mml could not test whether they "
                f"differ in ability. If they may, set {setting('group', name)}."
            ]
        added = (each.n_parameters - one.n_parameters) * np.log(len(persons))
        gain = 2 * (each.log_lik - one.log_lik) - added
        # Real groups differ on the common items too, so there the two gains are about equal.
        by_routing = _gain_by_routing(taken, given, level) - settings.clear_bic
        if gain > max(settings.clear_bic, _NEARLY_ALL * by_routing):
            note = (
                "Persons who took different items differ in ability, so there is a population for "
                f"each {name!r}, which lowers BIC by {gain:,.0f}. With one for all, the items "
                "would be biased. `group = false` keeps one."
            )
            log.info("Note: %s", note)
            return grouped, [note]
    return spec, []


def _candidates(
    responses: Responses, persons: Ints, taken: sparse.csr_array, settings: GroupingSpec
) -> Iterator[_Candidate]:
    """Attributes, those that tell most of the items first, and then the forms themselves."""
    found: dict[tuple[float, int, str], Ints] = {}
    for name, column in responses.persons.iloc[persons].items():
        level, names = pd.factorize(column)
        is_cluster = find_column([str(name)], responses.spec.cluster_column or "")
        if not 1 < len(names) <= settings.max_groups or is_cluster or absent(column).any():
            continue
        apart = forms.how_far_apart(taken, level)
        if np.bincount(level).min() >= settings.min_persons and apart >= settings.least_apart:
            found[-round(apart, 2), len(names), str(name)] = level
    tried = [_Candidate(key[-1], found[key]) for key in sorted(found)[:_MOST_COLUMNS_TRIED]]
    yield from tried
    if (common := forms.common_forms(taken, settings)) is not None:
        level = pd.factorize(forms.nearest_form(taken, common)[0])[0]
        is_new = not any(np.array_equal(level, each.level) for each in tried)
        if is_new and forms.how_far_apart(taken, level) >= settings.least_apart:
            yield _Candidate(forms.BY_FORM, level)


def _maximum(responses: Responses, spec: RunSpec, bank: Bank | None) -> Maximum:
    """Of one ability, with the persons unweighted."""
    fit = spec.fit.model_copy(update={"method": "mml"})
    plain = spec.model_copy(update={"model": ModelSpec(group=spec.model.group), "fit": fit})
    problem = prepare(responses, plain, bank).problem
    return maximise(problem.unweighted(), fit)


def _gain_by_routing(taken: sparse.csr_array, given: sparse.csr_array, level: Ints) -> float:
    """The fall in BIC if the score on the items that all took chose each person's level."""
    shared = (forms.shares_taking(taken, level) >= _NEARLY_ALL).all(axis=0)
    score: Floats = given @ (1.0 * shared)
    if len(np.unique(score)) > 2 * _SCORE_BANDS:
        score = np.ceil(pd.Series(score).rank(pct=True).to_numpy() * 2 * _SCORE_BANDS)
    counts = pd.crosstab(score, level).to_numpy()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(level)
    deviance = 2 * np.sum(counts * np.log(np.maximum(counts, 1) / expected))
    # Chance's share is taken off. As a curve, it would have a parameter for each further level.
    by_chance = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(deviance - by_chance - (counts.shape[1] - 1) * np.log(len(level)))
