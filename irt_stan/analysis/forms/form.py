"""The sets of items that many persons took whole, and the chances of their scores."""

from typing import NamedTuple

import numpy as np

from irt_stan.arrays import Floats, Ints, is_rising
from irt_stan.distinct import distinct_signatures, projections
from irt_stan.model.families.scored import Scored
from irt_stan.model.items import Items
from irt_stan.model.parameters import ItemValues
from irt_stan.model.places import ALL
from irt_stan.model.problem import Parameters, Problem, Sample

FEWEST_PERSONS, MOST_ITEMS = 30, 300
_MOST_FORMS = 30
_NODES, _REACH = 161, 6.0


class Form(NamedTuple):
    """`scores` has a row for each of its `persons`, and a column for each of its `items`."""

    items: Ints
    persons: Ints
    scores: Ints


class Population(NamedTuple):
    ability: Floats
    share: Floats


def complete_forms(problem: Problem) -> list[Form]:
    """The commonest first. Factors and raters give a set of items no one sum."""
    if problem.latent.factors or problem.rater is not None:
        return []
    count, item, value = problem.by_person.count, problem.item, problem.observed.value
    signs = projections(len(problem.items.names))
    by_sign = problem.totals(
        lambda rows: [problem.by_item.spread(own, rows) for own in signs.T], problem.by_person
    )
    first, kind = distinct_signatures(by_sign[0].T)
    sizes, forms = np.bincount(kind), []
    for number in np.argsort(-sizes, kind="stable")[:_MOST_FORMS]:
        if (
            sizes[number] < min(FEWEST_PERSONS, len(kind))
            or not 1 < count[first[number]] <= MOST_ITEMS
        ):
            continue
        rows = ALL if len(sizes) == 1 else problem.by_person.spread(kind == number)
        own, scores = (each[rows].reshape(sizes[number], -1) for each in (item, value))
        if is_rising(own[0]) and problem.items.categories[own[0]].all():
            forms.append(Form(own[0], np.flatnonzero(kind == number), scores.astype(np.int16)))
    return forms


def population(best: Parameters, sample: Sample) -> Population:
    """The mixture of these persons' priors, on a grid."""
    distinct, place = sample.populations()
    mean, sd = best.prior_mean(distinct), np.maximum(best.prior_sd(distinct), 1e-3 * best.theta_sd)
    ability = np.linspace((mean - _REACH * sd).min(), (mean + _REACH * sd).max(), _NODES)
    density = np.exp(-(((ability - mean) / (sd + 1e-12)) ** 2) / 2) / (sd + 1e-12)
    share = np.bincount(place, sample.weight) @ density
    return Population(ability, share / share.sum())


def score_chances(items: Items, values: ItemValues, chosen: Ints, ability: Floats) -> Floats:
    """By item, ability and score. `ability` has a row for each item, or is one row for all."""
    ability = np.broadcast_to(ability, (len(chosen), ability.shape[-1]))
    chances = np.zeros((*ability.shape, items.categories[chosen].max()))
    for likelihood, own in items.by_likelihood(chosen):
        assert isinstance(likelihood, Scored)
        each = values.take(chosen[own].repeat(ability.shape[1]))
        found = np.exp(likelihood.log_chances(each.eta(ability[own].ravel()), each))
        for score, row in zip(likelihood.scores, found, strict=True):
            chances[own, :, score] = row.reshape(len(own), -1)
    return chances


def with_items_added(sums: Floats, chances: list[Floats]) -> Floats:
    """Lord and Wingersky's recursion. Each array is by ability and score."""
    by_sum = sums.T  # so that each step adds whole rows
    for own in chances:
        before, by_sum = by_sum, np.zeros((len(by_sum) + own.shape[1] - 1, len(sums)))
        for score, chance in enumerate(own.T.copy()):
            by_sum[score : score + len(before)] += chance * before
    return by_sum.T


def by_item(items: Items, chosen: Ints, chances: Floats) -> list[Floats]:
    """Each with only its own scores."""
    return [own[:, :count] for own, count in zip(chances, items.categories[chosen], strict=True)]
