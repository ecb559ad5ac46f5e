"""What the persons' columns say of how they were sampled: groups, weights and clusters."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.data.ids import natural_key
from irt_stan.data.responses import Responses
from irt_stan.data.table import find_column
from irt_stan.data.values import absent, unambiguous_numbers
from irt_stan.errors import InputError, setting, some_of, suggestion
from irt_stan.model.families.likelihood import at_one_extreme
from irt_stan.model.forms import BY_FORM, common_forms, nearest_form, shares_taking, taken_items
from irt_stan.model.items import Items
from irt_stan.model.latent import Covariate, Latent
from irt_stan.model.problem import Problem, Sample
from irt_stan.model.regression import build_regression, centred
from irt_stan.spec.fit import RunSpec
from irt_stan.words import counted

_MOST_GROUPS = 50
_FEWEST_IN_A_GROUP = 3


def build_sample(
    responses: Responses,
    spec: RunSpec,
    persons: Ints,
    latent: Latent,
    items: Items,
    cells: tuple[Ints, Ints],
) -> tuple[Latent, Sample, list[str]]:
    """`cells` has each response's person and item. Also returns what to tell the user."""
    weight, group = _weights(responses, persons), np.zeros(len(persons), dtype=int)
    covariates, values, notes = build_regression(responses, persons, spec.regression)
    if spec.model.group:
        taken = taken_items(*cells)
        column, forms = _groups(responses, spec, persons, taken)
        names = sorted(column.unique(), key=natural_key)
        latent = replace(latent, groups=names, forms=forms)
        group = pd.Index(names).get_indexer(pd.Index(column))
        _require_sizes(latent, group, weight, str(column.name))
        latent, of_small = _with_sds(
            latent, np.bincount(group, weight > 0), spec.grouping.min_persons
        )
        _require_links(latent, shares_taking(taken, group) > 0, items.is_anchor)
        indicators = [Covariate(str(column.name), name, names[0], 0.0) for name in names[1:]]
        covariates, values = indicators + covariates, np.c_[np.eye(len(names))[group, 1:], values]
        notes.append(f"Abilities are drawn towards the mean of their own group by {column.name!r}.")
        notes += of_small
    covariates, values = centred(covariates, values, weight)
    cluster, of_clusters = _clusters(responses, spec, persons, weight)
    if (weight != 1).any():
        notes.append(f"Persons are weighted by {spec.data.weight!r}, so BIC does not apply.")
    sample = Sample(values, group, weight, cluster)
    return replace(latent, covariates=covariates), sample, notes + of_clusters


def _column(responses: Responses, persons: Ints, name: str, key: str) -> pd.Series:
    table, spec = responses.persons, responses.spec
    if found := find_column(table, name):
        return table[found].iloc[persons]
    if conflict := responses.conflict_in(name):
        apart = f", or if it changes as a term does, set {setting('person', [*spec.person, name])}"
        raise InputError(
            f"{responses.source}, column {name!r}: person {conflict.example}, and `{key}` needs "
            f"one value a person. Correct the rows{apart * (key != 'weight')}."
        )
    others = table.columns[len(spec.person) :]
    raise InputError(
        f"`{key}` names {name!r}, which is no column of the persons. "
        + f"{suggestion(name, others)} " * bool(len(others))
        + "Add it to the responses, or name a table that has it with `persons`."
    )


def _refuse(responses: Responses, column: pd.Series, bad: Mask, fault: str, remedy: str) -> None:
    if bad.any():
        person, cell = column.index[bad][0], column[bad].iloc[0]
        drop = responses.spec.drop | {column.name: list(column[bad].unique()[:20])}
        raise InputError(
            f"{responses.place_of(person, str(column.name))}: "
            f"{fault.format(repr(cell) if cell else 'empty')} "
            f"({counted(int(bad.sum()), 'person')} in all). {remedy}, or leave those persons out "
            f"with {setting('drop', drop)}."
        )


def _weights(responses: Responses, persons: Ints) -> Floats:
    if not responses.spec.weight:
        return np.ones(len(persons))
    column = _column(responses, persons, responses.spec.weight, "weight")
    weight = unambiguous_numbers(column, responses.source)
    _refuse(responses, column, absent(column), "the weight is missing", "Fill it in")
    is_bad = ~np.isfinite(weight) | (weight < 0)
    fault = "the weight is {}, and must be a number that is not negative"
    _refuse(responses, column, is_bad, fault, "Correct it")
    if (weight > 0).sum() < 2:
        raise InputError(f"Under 2 persons have a {column.name!r} above 0. Check `weight`.")
    return weight / weight.mean() if np.ptp(weight) else np.ones(len(weight))


def _groups(
    responses: Responses, spec: RunSpec, persons: Ints, taken: sparse.csr_array
) -> tuple[pd.Series, Mask | None]:
    if spec.model.group != BY_FORM:
        column = _column(responses, persons, str(spec.model.group), "group")
        _refuse(responses, column, absent(column), "the group is missing", "Fill it in")
        return column, None
    if (forms := common_forms(taken, spec.grouping)) is None:
        raise InputError(
            f"The persons did not each take one of 2 to {spec.grouping.max_groups} sets of items. "
            "Name a column with `group`, or leave it out."
        )
    used, nearest = np.unique(nearest_form(taken, forms)[0], return_inverse=True)
    return pd.Series([f"form {number + 1}" for number in nearest], name=BY_FORM), forms[used]


def _require_sizes(latent: Latent, group: Ints, weight: Floats, column: str) -> None:
    names = np.array(latent.groups)
    if not 2 <= len(names) <= _MOST_GROUPS:
        raise InputError(
            f"`group` takes 2 to {_MOST_GROUPS} groups, and {column!r} has {len(names):,}: "
            f"{some_of(names, 3)}. Name another column"
            + ", or if these are schools, name it in `cluster`" * (len(names) > 1)
            + "."
        )
    if (few := np.bincount(group, weight > 0) < _FEWEST_IN_A_GROUP).any():
        raise InputError(
            f"The group {some_of(names[few])} has under {_FEWEST_IN_A_GROUP} persons, too few for "
            "a mean and an SD. Merge it with another, or leave it out with "
            f"{setting('drop', {column: list(names[few])})}."
        )


def _with_sds(latent: Latent, size: Floats, fewest: int) -> tuple[Latent, list[str]]:
    """A small group's own SD would often collapse, and its persons' errors with it."""
    largest, names = int(size.argmax()), np.array(latent.groups)
    owner = np.where(size < fewest, largest, np.arange(len(size)))
    note = (
        f"With under {fewest} persons, the group {some_of(names[owner != np.arange(len(size))])} "
    )
    note += f"takes the SD of the largest group, {latent.groups[largest]!r}."
    latent = replace(latent, sd_of_group=pd.factorize(owner)[0])
    return latent, [note] * (latent.n_group_sds < len(size))


def require_finite_means(problem: Problem) -> None:
    """For `mml`."""
    if not (latent := problem.latent).groups:
        return
    if (is_flat := at_one_extreme(problem.extremes(), problem.sample.group[problem.person])).any():
        raise InputError(
            f"Every response of the group {some_of(np.array(latent.groups)[is_flat])} is the best, "
            'or every one the worst, so its mean has no finite estimate. Use method = "hmc", or '
            "`drop` the group."
        )


def _require_links(latent: Latent, took: Mask, is_anchor: Mask) -> None:
    """In each trait, a chain of common items must lead from every group to the others."""
    names = np.array(latent.groups)
    for number, trait in enumerate(latent.traits):
        rows = np.vstack([took, is_anchor])[:, latent.trait_of_item == number]
        part = connected_components(1.0 * rows @ rows.T)[1]
        if (apart := part[:-1] != part[-1 if is_anchor.any() else 0]).any():
            raise InputError(
                f"The group {some_of(names[apart])} shares no item"
                + f" of the domain {trait!r}" * bool(trait)
                + " with the others, so its ability cannot be told from its items' difficulty. "
                "`drop` it, or set `group = false`."
            )


def _clusters(
    responses: Responses, spec: RunSpec, persons: Ints, weight: Floats
) -> tuple[Ints, list[str]]:
    name, alone, notes = spec.data.cluster_column, np.arange(len(persons)), []
    if not name:
        return alone, []
    is_default, conflict = spec.data.cluster is None, responses.conflict_in(name)
    if is_default and conflict:
        column = conflict.first.reindex(responses.persons.index).iloc[persons]
        notes.append(f"Those with several values of {name!r} count in their first.")
    elif is_default and not find_column(responses.persons, name):
        return alone, []
    else:
        column = _column(responses, persons, name, "cluster")
    if is_default and find_column([str(spec.model.group), *spec.regression.columns], name):
        return alone, [f"The values of {name!r} are compared as they are, and not as a sample."]
    lacking = absent(column)
    cluster = pd.factorize(np.where(lacking, -1 - alone, pd.factorize(column)[0]))[0]
    if not 1 < (count := len(np.unique(cluster[weight > 0]))) < (weight > 0).sum():
        return alone, [f"All have one {name!r}, so intervals hold for it alone."] * bool(count < 2)
    notes.append(f"Intervals about the population allow for {count:,} clusters by {column.name!r}.")
    if lacking.any():
        notes.append(f"Each of the {lacking.sum():,} persons with no {name!r} is a cluster alone.")
    return cluster, notes
