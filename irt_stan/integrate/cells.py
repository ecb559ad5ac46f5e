"""The responses as weights on likelihood tables, in the form that integration takes.

The terms are those of `integrate_persons_plainly` in stan/functions/quadrature.stan.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from irt_stan.arrays import Floats, Ints, Mask, incidence, starts
from irt_stan.distinct import (
    distinct_cases,
    distinct_rows,
    distinct_signatures,
    numbered,
    projections,
)
from irt_stan.integrate.packed import Packed, packed
from irt_stan.integrate.tables import Cases, Table, as_one, tabulate
from irt_stan.model.families.likelihood import Term
from irt_stan.model.parameters import ItemValues
from irt_stan.model.problem import Problem, Sample
from irt_stan.threads import in_threads

_DENSE_ABOVE = 0.05  # the share of weights that are not 0
_FEW_COLUMNS, _FEW_WEIGHTS = 64, 200_000
_RESPONSES_AT_ONCE = 300_000


@dataclass(frozen=True)
class Section:
    """The items outside testlets, or one testlet. Columns are those of its tables.

    Attributes:
        forms, cells: weights, a row per distinct form or cell.
        form: each distinct cell's form, in increasing order.
        persons, cell: who answered in the section, and each one's cell.
        cases, case_weight: each distinct response once, and the weight of all who gave it.
        is_quadratic: a testlet of parabolas, whose effect is averaged out in closed form.
        is_bifactor: a testlet whose items have testlet slopes, and so a table each.
    """

    tables: list[Table]
    forms: sparse.csr_array
    cells: sparse.csr_array
    form: Ints
    persons: Ints
    cell: Ints
    cases: Problem
    case_weight: Floats
    is_quadratic: bool
    is_bifactor: bool

    @cached_property
    def owners(self) -> Ints:
        """Two rows: each column's item, and its rater."""
        each = [
            np.array(np.broadcast_arrays(own.items, own.raters))[
                :, [*own.owner, *own.pointwise_item]
            ]
            for own in self.tables
        ]
        return np.hstack(each)

    @cached_property
    def has_offset(self) -> Mask:
        """By column. A pointwise one is the whole log density."""
        return np.concatenate([np.arange(own.n_columns) < len(own.owner) for own in self.tables])

    @cached_property
    def is_linear(self) -> Mask:
        """Which columns are a multiple of ability."""
        found = np.zeros(len(self.has_offset), dtype=bool)
        found[self.has_offset] = np.concatenate([own.is_linear for own in self.tables])
        return found

    @cached_property
    def _split(self) -> tuple[sparse.csr_array, Ints, sparse.csr_array | Floats]:
        """The cells' weights on linear columns, the other columns that they use, and those."""
        cells, count = self.cells, self.is_linear.sum()
        if self.is_linear[:count].all() and cells.indices.max(initial=0) < count:
            shape = cells.shape[0], count  # as they stand, since these are a fit's largest arrays
            linear = sparse.csr_array((cells.data, cells.indices, cells.indptr), shape)
            return linear, np.empty(0, dtype=np.intp), np.empty((shape[0], 0))
        used = np.bincount(cells.indices, minlength=len(self.is_linear)) > 0
        others = np.flatnonzero(used & ~self.is_linear)
        rest = self.cells[:, others]
        is_dense = _DENSE_ABOVE * np.prod(rest.shape) < rest.nnz
        return self.cells[:, self.is_linear], others, rest.toarray() if is_dense else rest

    @cached_property
    def _whole(self) -> Floats | None:
        """All the cells' weights, where one dense product is quicker than several sparse ones."""
        if self.cells.shape[1] > _FEW_COLUMNS or np.prod(self.cells.shape) > _FEW_WEIGHTS:
            return None
        return (self.forms[self.form] + self.cells).toarray()

    @property
    def linear(self) -> sparse.csr_array:
        return self._split[0]

    @cached_property
    def linear_for_vectors(self) -> Packed | sparse.csr_array:
        return packed(self.linear)

    @property
    def is_all_linear(self) -> bool:
        """Whether cells of one form differ only on linear columns."""
        return not len(self._split[1]) and self.linear.shape[1] > 0

    @cached_property
    def _in_form(self) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(self.form)), (self.form, np.arange(len(self.form)))))

    def table(
        self, ability: Floats, values: ItemValues, severities: Floats, moved: str = "difficulty"
    ) -> Floats:
        """For a difference in the parameter `moved`, columns that it does not touch are left 0."""
        parts = [
            own.at(ability, own.values(values, severities))
            if own.likelihood.depends_on(moved)
            else np.zeros((own.n_columns, len(ability)))
            for own in self.tables
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def layered_table(
        self, theta: Floats, u: Floats, values: ItemValues, severities: Floats
    ) -> Floats:
        """By column, and then by standardised effect and theta as one axis."""
        joined, order = self._joined
        parts = [own.in_layers(theta, u, own.values(values, severities)) for own in joined]
        return np.concatenate(parts)[order]

    @cached_property
    def _joined(self) -> tuple[list[Table], Ints]:
        """A bifactor testlet's tables as one for each likelihood, and each column's place there."""
        first, joined, columns = starts([own.n_columns for own in self.tables]), [], []
        for likelihood in dict.fromkeys(own.likelihood for own in self.tables):
            chosen = [n for n, own in enumerate(self.tables) if own.likelihood == likelihood]
            table, own = as_one([self.tables[n] for n in chosen], first[chosen])
            joined.append(table)
            columns.append(own)
        return joined, np.argsort(np.concatenate(columns))

    def weighted(self, table: Floats, ability: Floats | None) -> Floats:
        """Each cell's log likelihood, from a table over `ability` or in layers."""
        if self._whole is not None:
            return self._whole @ table
        linear, others, rest = self._split
        result = (self.forms @ table).take(self.form, axis=0)
        if len(others):
            result += rest @ table[others]
        if linear.shape[1] and ability is not None and ability.any():
            far = np.abs(ability).argmax()
            result += np.outer(linear @ (table[self.is_linear, far] / ability[far]), ability)
        elif linear.shape[1]:
            result += linear @ table[self.is_linear]
        return np.asarray(result)

    def summed(self, weight: Floats, ability: Floats | None = None) -> Floats:
        """The transpose of `weighted`: from a row for each cell to one for each column."""
        linear, others, rest = self._split
        result = self.forms.T @ (self._in_form @ weight)
        result[others] += rest.T @ weight
        if ability is None:
            result[self.is_linear] += linear.T @ weight
        else:
            far = np.abs(ability).argmax()
            result[self.is_linear, far] += (weight @ ability) @ linear / ability[far]
        return np.asarray(result)

    def tables_at(self, ability: Floats, cases: Cases) -> Floats:
        """By column, case and ability."""
        return np.concatenate([own.at_each(ability, cases) for own in self.tables])

    def log_likelihoods(self, ability: Floats, cases: Cases) -> Floats:
        """By case, cell and ability."""
        table = self.tables_at(ability, cases)
        if self._whole is not None:
            # With the cells along the rows in memory, since NumPy is slow on short rows.
            found = table.reshape(len(table), -1).T @ self._whole.T
            return found.reshape(*table.shape[1:], -1).mT
        each = [self.weighted(own, ability) for own in table.swapaxes(0, 1)]
        return each[0][None] if len(each) == 1 else np.stack(each)


@dataclass(frozen=True)
class Cells:
    """Persons with the same cells and prior have one pattern.

    Attributes:
        patterns, pattern: a row for each over all sections' cells, and each person's.
        populations, population: a person of each distinct prior, and which is each pattern's.
        weight: of each pattern's persons together.
    """

    sections: list[Section]
    patterns: sparse.csr_array
    pattern: Ints
    populations: Sample
    population: Ints
    weight: Floats

    @cached_property
    def strata(self) -> tuple[Ints, Ints]:
        """With no testlets: a pattern of each form and population, and each pattern's pair."""
        return distinct_cases(self.sections[0].form[self.patterns.indices], self.population)

    @cached_property
    def by_kind(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """`patterns` over the cells that are curves, and over those that are parabolas."""
        sizes = [len(section.form) for section in self.sections]
        quadratic = np.repeat([section.is_quadratic for section in self.sections], sizes)
        return self.patterns[:, ~quadratic], self.patterns[:, quadratic]


def build_cells(problem: Problem) -> Cells:
    sections = [_section(own, number > 0) for number, own in enumerate(_by_section(problem))]

    first_cell = starts([len(section.form) for section in sections])
    person = np.concatenate([section.persons for section in sections])
    cell = np.concatenate([section.cell + first_cell[n] for n, section in enumerate(sections)])
    shape = len(problem.persons), first_cell[-1]
    membership = sparse.csr_array((np.ones(len(cell)), (person, cell)), shape=shape)
    populations, population = problem.sample.populations()
    first, pattern = distinct_rows(sparse.hstack([membership, population[:, None]], format="csr"))
    patterns = membership[first]
    ranked = _cache_friendly_order(patterns, first_cell)
    return Cells(
        sections,
        patterns[ranked],
        np.argsort(ranked)[pattern],
        populations,
        population[first[ranked]],
        np.bincount(pattern, problem.sample.weight)[ranked],
    )


def _by_section(problem: Problem) -> list[Problem]:
    if not (count := len(problem.latent.testlets)):
        return [problem]
    section = problem.latent.testlet_of_item.astype(np.min_scalar_type(count))[problem.item]
    ends = np.cumsum(np.bincount(section, minlength=count + 1))[:-1]
    return [*map(problem.of_responses, np.split(np.argsort(section, kind="stable"), ends))]


def _cache_friendly_order(patterns: sparse.csr_array, first_cell: Ints) -> Ints:
    """Patterns with the same sections together, since they draw on the same few cells."""
    section = np.searchsorted(first_cell, patterns.indices, side="right") - 1
    shape = patterns.shape[0], len(first_cell) - 1
    booklet = distinct_rows(sparse.csr_array((patterns.data, section, patterns.indptr), shape))[1]
    return np.lexsort((patterns.indices[patterns.indptr[1:] - 1], booklet))


def _section(problem: Problem, is_testlet: bool) -> Section:
    """`problem` has only its responses."""
    (persons, person), items = numbered(problem.person), problem.items
    first, case = distinct_cases(problem.version, *problem.observed)
    given, cases = incidence(person, case, (len(persons), len(first))), problem.of_responses(first)
    is_bifactor = bool(items.has_testlet_slope[cases.item].any())
    kind = cases.item if is_bifactor else (2 * items.likelihood + items.has_free_slope)[cases.item]
    tables: list[Table] = []
    terms: list[tuple[Ints, Term]] = []
    n_columns = 0
    for own in (np.flatnonzero(kind == value) for value in np.unique(kind)):
        table, own_terms = _table(cases, own)
        terms += [(own, term._replace(column=term.column + n_columns)) for term in own_terms]
        tables.append(table)
        n_columns += table.n_columns

    shape = len(first), n_columns
    of_form = _weights([entry for entry in terms if entry[1].of_form], shape)
    of_cell = _weights([entry for entry in terms if not entry[1].of_form], shape)
    by_form, by_cell = np.split(projections(2 * n_columns), 2)
    signatures = given @ np.hstack([of_form @ by_form, of_cell @ by_cell])
    first_form, form = distinct_signatures(signatures[:, :2])
    first_cell, cell = distinct_signatures(signatures[:, :2] + signatures[:, 2:])
    order = np.argsort(form[first_cell], kind="stable")
    kept, is_plain = first_cell[order], is_testlet and bool(tables) and not is_bifactor
    return Section(
        tables,
        given[first_form] @ of_form,
        _product(given, kept, of_cell),
        form[kept],
        persons,
        np.argsort(order)[cell],
        cases,
        problem.sample.weight[persons] @ given,
        is_quadratic=is_plain and all(table.is_quadratic for table in tables),
        is_bifactor=is_bifactor,
    )


def _product(given: sparse.csr_array, rows: Ints, weights: sparse.csr_array) -> sparse.csr_array:
    parts = np.array_split(rows, 1 + given.nnz // _RESPONSES_AT_ONCE)
    return sparse.vstack([*in_threads(lambda own: given[own] @ weights, parts)], format="csr")


def _table(problem: Problem, rows: Ints) -> tuple[Table, list[Term]]:
    items, item = problem.items, problem.item[rows]
    likelihood = items.likelihood_of(item[0])
    equal_slopes = not (items.has_free_slope | items.has_testlet_slope)[item[0]]
    for own in items.declared_by(likelihood):
        if not own.kind.columns:  # a dispersion multiplies the linear term too
            equal_slopes &= np.ptp(own.numbers[item]) == 0
    observed = problem.observed.take(rows)
    table, terms = tabulate(likelihood, problem.version[rows], observed, bool(equal_slopes))
    item, rater = np.divmod(table.items, problem.n_versions)
    return replace(table, items=item, raters=rater), terms


def _weights(terms: list[tuple[Ints, Term]], shape: tuple[int, int]) -> sparse.csr_array:
    total = sparse.csr_array(shape)
    for cell, term in terms:
        own = sparse.csr_array((term.weight, (cell, term.column)), shape=shape)
        total = total + own if total.nnz else own
    total.eliminate_zeros()
    return total
