"""The responses as weights on likelihood tables, in the form that integration takes.

The terms are those of `integrate_persons_plainly` in stan/functions/quadrature.stan.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from irt_stan.arrays import Floats, Ints, distinct_rows, starts
from irt_stan.families.likelihood import Bounds, ItemValues, Likelihood, Term
from irt_stan.model.problem import FIXED, Problem


@dataclass(frozen=True)
class Block:
    """Items of one group and one likelihood, which share a table."""

    likelihood: Likelihood
    items: Ints
    alike: bool
    bounds: Bounds
    n_columns: int

    @property
    def is_quadratic(self) -> bool:
        return self.likelihood.is_normal and not (self.likelihood.inflated or len(self.bounds.item))

    def table(self, ability: Floats, values: ItemValues) -> Floats:
        own = values.take(self.items)
        main = self.likelihood.table(ability, own, self.alike)
        return np.concatenate([main, self.likelihood.bounds_table(ability, own, self.bounds)])


@dataclass(frozen=True)
class Group:
    """The items outside testlets, or one testlet. Columns are those of its blocks' tables.

    Attributes:
        forms, cells: weights, a row per distinct form or cell.
        form: each distinct cell's form, in increasing order.
        persons, cell: who answered in the group, and each one's cell.
        is_quadratic: a testlet of parabolas, whose effect is averaged out in closed form.
    """

    blocks: list[Block]
    forms: sparse.csr_array
    cells: sparse.csr_array
    form: Ints
    persons: Ints
    cell: Ints
    is_quadratic: bool

    def log_likelihood(self, ability: Floats, values: ItemValues) -> Floats:
        """A row per cell."""
        table = np.concatenate([block.table(ability, values) for block in self.blocks])
        result = self.cells @ table
        result += (self.forms @ table).take(self.form, axis=0)
        return result


@dataclass(frozen=True)
class Cells:
    """Persons with the same cells and covariates have one pattern.

    Attributes:
        patterns, pattern: a row for each over all groups' cells, and each person's.
        populations, population: the distinct rows of covariates, and each pattern's.
    """

    groups: list[Group]
    patterns: sparse.csr_array
    pattern: Ints
    populations: Floats
    population: Ints


def build_cells(problem: Problem) -> Cells:
    group_of_response = problem.structure.of_item[problem.item] - FIXED
    order = np.argsort(group_of_response, kind="stable")
    sizes = np.bincount(group_of_response, minlength=len(problem.structure.testlets) + 1)
    groups = [
        _group(problem, rows, is_testlet=number > 0)
        for number, rows in enumerate(np.split(order, np.cumsum(sizes)[:-1]))
    ]

    first_cell = starts([len(group.form) for group in groups])
    person = np.concatenate([group.persons for group in groups])
    cell = np.concatenate([group.cell + first_cell[n] for n, group in enumerate(groups)])
    shape = len(problem.persons), first_cell[-1]
    membership = sparse.csr_array((np.ones(len(cell)), (person, cell)), shape=shape)
    populations, population = np.unique(problem.covariates, axis=0, return_inverse=True)
    first, pattern = distinct_rows(sparse.hstack([membership, population[:, None]], format="csr"))
    patterns = membership[first]
    ranked = _cache_friendly_order(patterns, first_cell)
    return Cells(
        groups,
        patterns[ranked],
        np.argsort(ranked)[pattern],
        populations,
        population[first[ranked]],
    )


def _cache_friendly_order(patterns: sparse.csr_array, first_cell: Ints) -> Ints:
    """Patterns with the same groups together, since they draw on the same few cells."""
    group = np.searchsorted(first_cell, patterns.indices, side="right") - 1
    shape = patterns.shape[0], len(first_cell) - 1
    booklet = distinct_rows(sparse.csr_array((patterns.data, group, patterns.indptr), shape))[1]
    return np.lexsort((patterns.indices[patterns.indptr[1:] - 1], booklet))


def _group(problem: Problem, rows: Ints, is_testlet: bool) -> Group:
    persons, cell_of_row = np.unique(problem.person[rows], return_inverse=True)
    items = problem.items
    kind = (2 * items.likelihood + (items.slope != FIXED))[problem.item[rows]]
    blocks: list[Block] = []
    terms: list[tuple[Ints, Term]] = []
    n_columns = 0
    for own in (kind == value for value in np.unique(kind)):
        block, block_terms = _block(problem, rows[own])
        terms += [(cell_of_row[own], t._replace(column=t.column + n_columns)) for t in block_terms]
        blocks.append(block)
        n_columns += block.n_columns

    shape = len(persons), n_columns
    forms = _weights([entry for entry in terms if entry[1].of_form], shape)
    cells = _weights([entry for entry in terms if not entry[1].of_form], shape)
    first_form, form = distinct_rows(forms)
    first_cell, cell = distinct_rows(sparse.hstack([forms, cells], format="csr"))
    order = np.argsort(form[first_cell], kind="stable")
    kept = first_cell[order]
    return Group(
        blocks,
        forms[first_form],
        cells[kept],
        form[kept],
        persons,
        np.argsort(order)[cell],
        is_quadratic=is_testlet and bool(blocks) and all(block.is_quadratic for block in blocks),
    )


def _block(problem: Problem, rows: Ints) -> tuple[Block, list[Term]]:
    items = problem.items
    members, local = np.unique(problem.item[rows], return_inverse=True)
    likelihood = items.likelihoods[items.likelihood[members[0]]]
    dispersion = items.dispersions.of_item[members]
    alike = bool((items.slope[members] == FIXED).all() and (dispersion == dispersion[0]).all())
    observed = problem.observed.take(rows)
    terms = likelihood.terms(observed, local, len(members), alike)
    n_columns = max(int(term.column.max()) for term in terms) + 1
    return Block(likelihood, members, alike, likelihood.bounds(observed, local), n_columns), terms


def _weights(terms: list[tuple[Ints, Term]], shape: tuple[int, int]) -> sparse.csr_array:
    total = sparse.csr_array(shape)
    for cell, term in terms:
        total += sparse.csr_array((term.weight, (cell, term.column)), shape=shape)
    total.eliminate_zeros()
    return total
