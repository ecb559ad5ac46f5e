"""From responses and settings to a Problem, with an account of what was done on the way."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from irt_stan.arrays import Floats, Ints, Mask, Rows
from irt_stan.data.responses import Responses
from irt_stan.distinct import numbered
from irt_stan.errors import InputError
from irt_stan.model.anchors import (
    Anchors,
    anchored,
    choose_anchors,
    coded_as_before,
    require_anchors_in_each_trait,
)
from irt_stan.model.bank import Bank
from irt_stan.model.bifactor import with_testlet_slopes
from irt_stan.model.boundary import with_boundaries
from irt_stan.model.domains import build_factors, item_domains, unused_merges
from irt_stan.model.explained import with_formulas
from irt_stan.model.families import has_free_slopes
from irt_stan.model.families.likelihood import Likelihood, at_one_extreme, extremes
from irt_stan.model.families.normal import Normal
from irt_stan.model.items import Items, build_parameters
from irt_stan.model.latent import Latent
from irt_stan.model.notes import data_notes
from irt_stan.model.parameters import Item
from irt_stan.model.problem import Problem
from irt_stan.model.raters import require_finite_severities, with_raters
from irt_stan.model.reversal import with_items_reversed
from irt_stan.model.rules import Coded, apply_rules, rule_names
from irt_stan.model.sample import build_sample, require_finite_means
from irt_stan.model.testlets import one_trait, with_testlets
from irt_stan.model.units import with_units
from irt_stan.spec.fit import ItemRule, Prior, RunSpec


@dataclass(frozen=True)
class Prepared:
    """
    Attributes:
        persons: the positions in `responses` of the problem's persons; the rest go unscored.
        items: likewise; the rest are set aside.
        rows: likewise for its responses.
        item_facts: `rule`, `family`, `categories`, `n_clipped` and `flag` for every item read.
    """

    responses: Responses
    coded: Coded
    problem: Problem
    persons: Ints
    items: Ints
    rows: Rows
    item_facts: pd.DataFrame
    notes: list[str]
    anchors: Anchors | None = None


def prepare(responses: Responses, spec: RunSpec, bank: Bank | None = None) -> Prepared:
    """`bank` is the run that [anchors] names."""
    spec = with_boundaries(spec, responses, bank)
    bayesian = spec.fit.method != "mml"
    coded = apply_rules(responses, spec.items)
    anchors, given = None, np.zeros(len(responses.items), dtype=bool)
    notes: list[str] = []
    if bank and spec.anchors:
        anchors, notes = choose_anchors(responses, spec.anchors, bank)
        coded, given = coded_as_before(responses, spec.items, coded, anchors), anchors.chosen
    if any(rule.reversed for rule in spec.items):
        responses, coded = with_items_reversed(responses, spec.items, coded)
    counts, tally = _category_counts(coded), coded.tally
    extreme = extremes(coded.likelihoods, tally.item, tally.observed)
    flat = _has_no_finite_estimate(coded, spec.items, counts, extreme) & ~given
    counts += given[:, None]  # an anchor's categories are known without being seen
    shares = np.array([likelihood.shares_categories for likelihood in coded.likelihoods])
    counts[shares] = (
        pd.DataFrame(counts * ~flat[:, None]).groupby(coded.rule).transform("sum")[shares]
    )
    rows: Rows = (
        slice(None) if bayesian or not flat.any() else np.flatnonzero(~flat[responses.item])
    )
    persons, person = numbered(responses.person[rows])
    kept, item = numbered(responses.item[rows])
    if len(persons) < 2 or len(kept) < 2:
        remedy = "Check the id columns and the filters."
        if min(len(np.unique(responses.person)), len(responses.items)) > 1:
            remedy = "mml sets aside items with no variation, so use hmc."
        elif len(responses.items) > 1:
            remedy += " To place one person on an earlier run's scale, use `irt-stan score`."
        raise InputError(
            f"A fit needs at least 2 persons and 2 items, and {responses.source} leaves "
            f"{len(persons)} and {len(kept)}. {remedy}"
        )

    anchors = anchors and anchors.among(kept)
    likelihoods = [coded.likelihoods[number] for number in kept]
    if not bayesian:
        likelihoods = [
            own.with_only(seen > 0) for own, seen in zip(likelihoods, counts[kept], strict=True)
        ]
    sloped = np.array([has_free_slopes(rule) for rule in spec.items])[coded.rule[kept]]
    observed = coded.observed.take(rows)
    likelihoods = with_units(likelihoods, coded.rule[kept], sloped, item, observed.value)
    has = np.column_stack([np.bincount(tally.item, extreme == side) > 0 for side in (-1, 1, 0)])
    reached, has_interior = has[kept, :2], has[kept, 2]
    items = _items(
        responses,
        spec,
        coded.rule[kept],
        kept,
        likelihoods,
        reached | anchors.ends if anchors else reached,
    )
    _require_interior(items, has_interior)
    free_slope = items.has_free_slope & ~given[kept]
    latent, more = _latent(responses, spec, kept, free_slope, person, item)
    if spec.model.structure == "bifactor":
        items, latent = with_testlet_slopes(items, latent)
    items = anchored(items, anchors) if anchors else items
    items = with_formulas(items, latent, responses, kept, spec)
    require_anchors_in_each_trait(latent, given[kept])
    latent, sample, of_sample = build_sample(
        responses, spec, persons, latent, items, (person, item)
    )
    problem = Problem(
        persons=responses.persons.index[persons].tolist(),
        items=items,
        latent=latent,
        priors=spec.priors if bayesian else None,
        person=person,
        item=item,
        observed=observed,
        sample=sample,
    )
    problem, of_raters = with_raters(problem, responses, rows, spec, bank if anchors else None)
    if not bayesian:
        require_finite_means(problem)
        require_finite_severities(problem)
    facts = _item_facts(responses, spec.items, coded, counts, flat, bayesian)
    facts.loc[given, "flag"] = "anchor"
    notes = [
        *responses.notes,
        *notes,
        *more,
        *of_sample,
        *of_raters,
        *data_notes(responses, spec.items, coded, facts["flag"]),
    ]
    estimated = [own.kind for own in items.parameters.values() if np.isnan(own.given).any()]
    notes += [kind.mml_note for kind in estimated if kind.mml_note and not bayesian]
    return Prepared(responses, coded, problem, persons, kept, rows, facts, notes, anchors)


def _latent(
    responses: Responses, spec: RunSpec, kept: Ints, free_slope: Mask, person: Ints, item: Ints
) -> tuple[Latent, list[str]]:
    latent, notes, testlet = one_trait(spec.model, free_slope), list[str](), None
    if spec.model.structure == "factors":
        domains = item_domains(responses, spec)
        domain = domains["domain"].iloc[kept]
        latent, notes = build_factors(spec.model, domain, free_slope, person, item)
        notes += unused_merges(domains, spec)
    if spec.model.has_testlets:
        testlet = responses.item_attribute(spec.data.testlet, "testlet").iloc[kept]
    elif latent.factors:
        return latent, notes
    latent, more = with_testlets(latent, spec.model, testlet, free_slope, person, item)
    return latent, notes + more


def _category_counts(coded: Coded) -> Ints:
    categories = np.array([likelihood.categories for likelihood in coded.likelihoods])
    counts = np.zeros((len(categories), categories.max()), dtype=int)
    item, observed, _, count = coded.tally
    scored = categories[item] > 0
    np.add.at(counts, (item[scored], observed.value[scored].astype(int)), count[scored])
    return counts


def _has_no_finite_estimate(
    coded: Coded, rules: tuple[ItemRule, ...], counts: Ints, extreme: Floats
) -> Mask:
    """`extreme` has an entry for each of the tally's."""
    value = pd.Series(coded.tally.observed.value).groupby(coded.tally.item)
    constant = (value.min() == value.max()).to_numpy()
    own_dispersion = np.array([rule.dispersion_by == "item" for rule in rules])[coded.rule]
    all_best_or_worst = at_one_extreme(extreme, coded.tally.item)
    return all_best_or_worst | (constant & (counts.any(axis=1) | own_dispersion))


def _items(
    responses: Responses,
    spec: RunSpec,
    rule_of_item: Ints,
    kept: Ints,
    likelihoods: list[Likelihood],
    reached: Mask,
) -> Items:
    """`reached` says for each item whether it has a response at either extreme."""
    in_use, rule = np.unique(rule_of_item, return_inverse=True)
    names, all_names = list(responses.items.index[kept]), rule_names(spec.items)
    of_rule = [tuple(reached[rule == number].any(axis=0).tolist()) for number in range(len(in_use))]
    column = cache(lambda name, key: responses.item_attribute(name, key).to_numpy()[kept])

    def described(at: int) -> Item:
        own = spec.items[rule_of_item[at]]
        return Item(
            name=names[at],
            rule=own,
            rule_name=all_names[rule_of_item[at]],
            has_free_slope=has_free_slopes(own),
            has_priors=spec.fit.method != "mml",
            mean_prior=_mean_prior(likelihoods[at], spec),
            categories=likelihoods[at].categories,
            scores=likelihoods[at].scores,
            extremes=of_rule[rule[at]],
            attribute=lambda name, key: column(name, key)[at],
        )

    parameters = build_parameters(list(map(described, range(len(kept)))), likelihoods, rule)
    return Items.of(names, [all_names[number] for number in in_use], rule, likelihoods, parameters)


def _mean_prior(likelihood: Likelihood, spec: RunSpec) -> Prior | str:
    if not isinstance(likelihood, Normal):
        return likelihood.mean_prior
    prior, at_mean = spec.priors.difficulty_mean, -likelihood.origin / likelihood.unit
    return Prior(location=prior.location + likelihood.direction * at_mean, scale=prior.scale)


def _require_interior(items: Items, has_interior: Mask) -> None:
    inside = np.bincount(items.rule, has_interior)
    for likelihood, own in items.by_likelihood():
        for rule in items.rule[own][likelihood.is_share & (inside[items.rule[own]] == 0)]:
            raise InputError(
                f"{items.rule_names[rule]}: every response is 0 or 1, which leaves nothing between "
                "to fit. Use rasch or 2pl for these items, with no `boundary` or dispersion."
            )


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
    tally = coded.tally
    no_variation = "no variation" if bayesian else "no variation: set aside"
    return pd.DataFrame(
        {
            "rule": np.array(rule_names(rules))[coded.rule],
            "family": np.array([rule.family for rule in rules])[coded.rule],
            "categories": pd.Series(categories, dtype="Int64").mask(categories == 0).array,
            "n_clipped": np.bincount(tally.item, tally.times * tally.is_clipped).astype(int),
            "flag": np.select([flat, empty], [no_variation, "empty category"], ""),
        },
        index=responses.items.index,
    )
