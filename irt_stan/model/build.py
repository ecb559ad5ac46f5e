"""From responses and settings to a Problem, with an account of what was done on the way."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from irt_stan.arrays import Ints, Mask
from irt_stan.errors import InputError, some_of
from irt_stan.families import family_named
from irt_stan.model.dispersions import build_dispersions
from irt_stan.model.problem import CLOSED, FIXED, Items, Problem
from irt_stan.model.rules import Coded, apply_rules
from irt_stan.model.structure import build_structure
from irt_stan.responses.responses import Responses
from irt_stan.spec import ItemRule, RunSpec

_CLIPPED_SHARE_TO_WARN = 0.05


@dataclass(frozen=True)
class Prepared:
    """
    Attributes:
        persons: the positions in `responses` of the problem's persons; the rest go unscored.
        items: likewise; the rest are set aside.
        item_facts: `rule`, `family`, `categories`, `n_clipped` and `flag` for every item read.
    """

    responses: Responses
    problem: Problem
    persons: Ints
    items: Ints
    item_facts: pd.DataFrame
    notes: list[str]


def prepare(responses: Responses, spec: RunSpec) -> Prepared:
    bayesian = spec.fit.method != "mml"
    coded = apply_rules(responses, spec.items)
    counts = _category_counts(responses, coded)
    flat = _has_no_finite_estimate(responses, coded, spec.items, counts)
    used = np.ones(len(responses.rows), dtype=bool) if bayesian else ~flat[responses.item]
    persons, person = np.unique(responses.person[used], return_inverse=True)
    kept, item = np.unique(responses.item[used], return_inverse=True)
    if len(persons) < 2 or len(kept) < 2:
        raise InputError(
            f"A fit needs at least 2 persons and 2 items, and {responses.source} leaves "
            f"{len(persons)} and {len(kept)}. Check the id columns and the filters"
            + ("." if used.all() else ", or use hmc: mml sets aside items with no variation.")
        )

    items = _items(responses, spec.items, coded, kept, None if bayesian else counts[kept] > 0)
    testlet = None
    if spec.model.structure == "testlet":
        testlet = responses.item_attribute(spec.data.testlet, "testlet").iloc[kept]
    structure, notes = build_structure(spec.model, testlet, items.slope != FIXED, person, item)
    problem = Problem(
        persons=list(responses.persons.index[persons]),
        items=items,
        structure=structure,
        priors=spec.priors if bayesian else None,
        person=person,
        item=item,
        observed=coded.observed.take(used),
    )
    facts = _item_facts(responses, spec.items, coded, counts, flat, bayesian)
    notes = [*responses.notes, *notes, *_notes(responses, spec.items, coded, facts)]
    return Prepared(responses, problem, persons, kept, facts, notes)


def rule_names(rules: tuple[ItemRule, ...]) -> list[str]:
    """The family, with the rule's number if that alone would not tell it from another."""
    families = [rule.family for rule in rules]
    return [
        family if families.count(family) == 1 else f"{family} (rule {number})"
        for number, family in enumerate(families, 1)
    ]


def _category_counts(responses: Responses, coded: Coded) -> Ints:
    categories = np.array([likelihood.categories for likelihood in coded.likelihoods])
    counts = np.zeros((len(categories), categories.max()), dtype=int)
    scored = categories[responses.item] > 0
    np.add.at(counts, (responses.item[scored], coded.observed.value[scored].astype(int)), 1)
    return counts


def _has_no_finite_estimate(
    responses: Responses, coded: Coded, rules: tuple[ItemRule, ...], counts: Ints
) -> Mask:
    value = pd.Series(coded.observed.value).groupby(responses.item)
    constant = (value.min() == value.max()).to_numpy()
    own_dispersion = np.array([rule.dispersion_by == "item" for rule in rules])[coded.rule]
    return np.asarray(constant & (counts.any(axis=1) | own_dispersion))


def _items(
    responses: Responses,
    rules: tuple[ItemRule, ...],
    coded: Coded,
    kept: Ints,
    is_open: Mask | None,
) -> Items:
    """`is_open` marks the categories that occur, where the others are to have probability 0."""
    in_use, rule = np.unique(coded.rule[kept], return_inverse=True)
    named = {rule_names(rules)[number]: rules[number] for number in in_use}
    of_item = [coded.likelihoods[position] for position in kept]
    likelihoods = list(dict.fromkeys(of_item))
    free = np.array([family_named(spec.family).free_slope for spec in named.values()])[rule]
    return Items(
        names=list(responses.items.index[kept]),
        rule_names=list(named),
        rule=rule,
        likelihoods=likelihoods,
        likelihood=np.array([likelihoods.index(likelihood) for likelihood in of_item]),
        slope=np.where(free, np.cumsum(free) - 1, FIXED),
        bend=_bends(np.array([likelihood.categories for likelihood in of_item]), is_open),
        dispersions=build_dispersions(responses, named, rule, kept, pooled=is_open is None),
    )


def _bends(categories: Ints, is_open: Mask | None) -> Ints:
    """An item's first and last open categories have a bend of 0, and those between a free one."""
    width = int(categories.max()) if categories.max() > 2 else 0
    exists = np.arange(width) < categories[:, None]
    is_open = exists if is_open is None else is_open[:, :width]
    rank = np.cumsum(is_open, axis=1)
    free = is_open & (rank > 1) & (rank < is_open.sum(axis=1, keepdims=True))
    bend = np.where(exists & ~is_open, CLOSED, FIXED)
    bend[free] = np.arange(free.sum())
    return bend


def _item_facts(
    responses: Responses,
    rules: tuple[ItemRule, ...],
    coded: Coded,
    counts: Ints,
    flat: Mask,
    bayesian: bool,
) -> pd.DataFrame:
    categories = np.array([likelihood.categories for likelihood in coded.likelihoods])
    empty = ((counts == 0) & (np.arange(counts.shape[1]) < categories[:, None])).any(axis=1)
    no_variation = "no variation" if bayesian else "no variation: set aside"
    return pd.DataFrame(
        {
            "rule": np.array(rule_names(rules))[coded.rule],
            "family": np.array([rule.family for rule in rules])[coded.rule],
            "categories": pd.Series(categories, dtype="Int64").mask(categories == 0).array,
            "n_clipped": np.bincount(responses.item, coded.clipped).astype(int),
            "flag": np.select([flat, empty], [no_variation, "empty category"], ""),
        },
        index=responses.items.index,
    )


def _notes(
    responses: Responses, rules: tuple[ItemRule, ...], coded: Coded, facts: pd.DataFrame
) -> list[str]:
    notes = []
    for number, name in enumerate(rule_names(rules)):
        clipped = coded.clipped[coded.rule[responses.item] == number]
        if not len(clipped):
            notes.append(f"Item rule {number + 1} ({rules[number].family}) matches no item.")
        elif clipped.any():
            notes.append(
                f"{name}: {clipped.sum():,.0f} of {len(clipped):,} responses "
                f"({clipped.mean():.1%}) were clipped to {list(rules[number].clip)}."
                + " That is enough for the bounds to shape the result."
                * bool(clipped.mean() > _CLIPPED_SHARE_TO_WARN)
            )
    meanings = {
        "no variation": "Every response is the same, so the estimate leans on the prior, for",
        "no variation: set aside": "With every response the same there is no finite estimate, so "
        "these items are set aside:",
        "empty category": "A category never occurs in",
    }
    for flag, meaning in meanings.items():
        if len(flagged := facts.index[facts["flag"] == flag]):
            notes.append(f"{meaning} {some_of(flagged)}.")
    return notes
