"""Each person's log likelihood in each domain, as a curve over that domain's own grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from irt_stan.arrays import Floats, Ints
from irt_stan.distinct import distinct_rows
from irt_stan.integrate.factors.testlets import Averaged, average_over_effect
from irt_stan.integrate.tables import Table, tabulate
from irt_stan.model.families.likelihood import Observed
from irt_stan.model.latent import Latent
from irt_stan.model.parameters import ItemValues
from irt_stan.model.problem import Parameters, Problem, Sample

_DENSE_ABOVE = 0.1  # the share of weights that are not 0


class Pieces(NamedTuple):
    """A block's table less its value at ability 0, and the log density there of each response."""

    table: Floats
    at_zero: Floats


@dataclass(frozen=True)
class Block:
    """The items of one section and one likelihood. Rows are its section's.

    Attributes:
        weights, column_item: on the table's columns, and whose each is among its items.
        counts, responses, response_item: how often each distinct response was given, and to what.
    """

    table: Table
    weights: Floats | sparse.csr_array
    column_item: Ints
    counts: sparse.csr_array
    responses: Observed
    response_item: Ints

    def pieces(self, grid: Floats, own: ItemValues) -> Pieces:
        table = self.table.at(np.append(grid, 0), own)
        each = own.take(self.response_item)
        at_zero = self.table.likelihood.log_density(self.responses, each.eta(np.zeros(1)), each)
        return Pieces(table[:, :-1] - table[:, -1:], at_zero)


class Section(NamedTuple):
    """A domain's items outside testlets, or one testlet. `rows` are among the domain's patterns."""

    testlet: int | None
    rows: Ints
    blocks: list[Block]

    def log_likelihood(self, grid: Floats, values: ItemValues) -> Floats:
        """Given the ability behind its responses."""
        total = np.zeros((len(self.rows), len(grid)))
        for block in self.blocks:
            table, at_zero = block.pieces(grid, values.take(block.table.items))
            total += block.weights @ table
            total += (block.counts @ at_zero)[:, None]
        return total

    def averaged(self, grid: Floats, values: ItemValues, testlet_sd: Floats) -> Averaged:
        """Over its testlet's effect."""
        sd = float(testlet_sd[self.testlet])
        return average_over_effect(lambda at: self.log_likelihood(at, values), grid, sd)


class Domain(NamedTuple):
    patterns: Ints  # those that answered in it
    sections: list[Section]

    def log_likelihood(self, grid: Floats, values: ItemValues, testlet_sd: Floats) -> Floats:
        total = np.zeros((len(self.patterns), len(grid)))
        for section in self.sections:
            if section.testlet is None:
                total[section.rows] += section.log_likelihood(grid, values)
            else:
                total[section.rows] += section.averaged(grid, values, testlet_sd).log_curve
        return total


class Prior(NamedTuple):
    """Of the factors, with a row per pattern."""

    mean: Floats
    covariance: Floats


class Curves(NamedTuple):
    """Persons with the same responses and prior have one pattern.

    Attributes:
        persons: the weight of each pattern's persons together.
        sample: one person of each pattern.
    """

    pattern: Ints
    persons: Floats
    sample: Sample
    domains: list[Domain]

    def prior(self, latent: Latent, parameters: Parameters) -> Prior:
        covariance = parameters.group_covariances(latent)[self.sample.group]
        return Prior(parameters.prior_mean(self.sample), covariance)

    def log_likelihoods(
        self, grids: list[Floats], values: ItemValues, testlet_sd: Floats
    ) -> list[Floats]:
        pairs = zip(self.domains, grids, strict=True)
        return [domain.log_likelihood(grid, values, testlet_sd) for domain, grid in pairs]


def build_curves(problem: Problem) -> Curves:
    everything, latent = problem.observed.take(np.arange(len(problem.item))), problem.latent
    frame = pd.DataFrame({"item": problem.item, **everything._asdict()})
    kind = frame.groupby(list(frame.columns)).ngroup().to_numpy()
    given = sparse.csr_array((np.ones(len(kind)), (problem.person, kind)))
    population = problem.sample.populations()[1][:, None]
    first, pattern = distinct_rows(sparse.hstack([given, population], format="csr"))
    stands_for_pattern = np.isin(problem.person, first)
    factor, testlet = latent.trait_of_item[problem.item], latent.testlet_of_item[problem.item]
    domains = []
    for number in range(len(latent.traits)):
        rows = np.flatnonzero(stands_for_pattern & (factor == number))
        patterns, place = np.unique(pattern[problem.person[rows]], return_inverse=True)
        sections = []
        for section in np.unique(testlet[rows]).tolist():
            inside = testlet[rows] == section
            members, row = np.unique(place[inside], return_inverse=True)
            blocks = list(_blocks(problem, rows[inside], row, kind[rows[inside]]))
            sections.append(Section(section - 1 if section else None, members, blocks))
        domains.append(Domain(patterns, sections))
    weight = np.bincount(pattern, problem.sample.weight)
    return Curves(pattern, weight, problem.sample.take(first), domains)


def _blocks(problem: Problem, rows: Ints, place: Ints, kind: Ints) -> Iterator[Block]:
    height = place.max(initial=-1) + 1
    for likelihood, own in problem.items.by_likelihood(problem.item[rows]):
        observed = problem.observed.take(rows[own])
        table, terms = tabulate(likelihood, problem.item[rows[own]], observed, equal_slopes=False)
        item = np.searchsorted(table.items, problem.item[rows[own]])
        column = np.concatenate([term.column for term in terms])
        weight = np.concatenate([term.weight for term in terms])
        places = np.tile(place[own], len(terms)), column
        weights = sparse.csr_array((weight, places), (height, column.max() + 1))
        # A column that several items share depends on none of their parameters.
        column_item = np.zeros(weights.shape[1], dtype=int)
        column_item[column[weight != 0]] = np.tile(item, len(terms))[weight != 0]
        _, first, which = np.unique(kind[own], return_index=True, return_inverse=True)
        yield Block(
            table=table,
            weights=weights.toarray()
            if weights.nnz > _DENSE_ABOVE * np.prod(weights.shape)
            else weights,
            column_item=column_item,
            counts=sparse.csr_array(
                (np.ones(len(which)), (place[own], which)), (height, len(first))
            ),
            responses=observed.take(first),
            response_item=item[first],
        )
