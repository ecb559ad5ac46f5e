"""The marginal log likelihood with its gradient, and what the persons' posteriors hide of it.

Derivatives are by the *natural* parameters: the items' values through their links, then the
testlets' variances, the coefficients, and the log of each group's SD. A table is cheap beside the
responses, so its derivatives are finite differences, and no family has to supply any.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.special import softmax

from irt_stan.arrays import Floats, Ints, starts, sum_by
from irt_stan.distinct import numbered
from irt_stan.integrate.cells import Cells, Section
from irt_stan.integrate.quadrature import (
    NARROWEST,
    TINY,
    Expected,
    Grid,
    Parabolas,
    Quadrature,
    exponentiate,
)
from irt_stan.integrate.weighted_sums import Knots, has_weighted_sums
from irt_stan.model.families.likelihood import Likelihood, Observed
from irt_stan.model.parameters import ItemValues
from irt_stan.model.problem import Parameters, Problem

_DELTA = 3e-5
_VALUES_AT_ONCE = 2_000_000
_DENSE_ABOVE = 0.02  # the share of weights that are not 0

type Key = tuple[str, int]  # an item parameter, and a column of its entries
# From weights over theta, for these cells: those over the table's points, and on the variance.
type Pull = Callable[[Floats, Ints | slice], tuple[Floats, Floats]]


class _Cases(NamedTuple):
    """The distinct responses of one likelihood, for the offsets that its tables leave out."""

    likelihood: Likelihood
    observed: Observed
    item: Ints
    rater: Ints
    weight: Floats


class Derivatives:
    def __init__(self, problem: Problem, cells: Cells) -> None:
        self.problem, self.cells, items = problem, cells, problem.items
        self._sections = {n: section for n, section in enumerate(cells.sections) if section.tables}
        self._first_cell = starts([len(section.form) for section in cells.sections])
        ends = starts([len(own.free) for own in items.parameters.values()])
        self._first_value, self.n_values = dict(zip(items.parameters, ends, strict=False)), ends[-1]
        latent = problem.latent
        self.size = self.n_values + len(latent.testlets) + len(latent.covariates) + latent.n_groups
        self._of_cells = sparse.csr_array(cells.patterns.T.multiply(cells.weight))
        self._of_populations = sparse.csr_array(
            (cells.weight, (cells.population, np.arange(len(cells.weight))))
        )
        self._cases, count = list(self._distinct_cases()), self._of_cells.sum(axis=1)
        self._totals = {
            n: section.summed(count[self._cells_of(n), None])[:, 0] * section.has_offset
            for n, section in self._sections.items()
        }

    def _distinct_cases(self) -> Iterator[_Cases]:
        sections = self._sections.values()
        version = np.concatenate([own.cases.version for own in sections])
        observed = Observed(*np.hstack([np.array(own.cases.observed) for own in sections]))
        weight = np.concatenate([own.case_weight for own in sections])
        item, rater = np.divmod(version, self.problem.n_versions)
        for likelihood, rows in self.problem.items.by_likelihood(item):
            if len(rows := rows[~likelihood.is_pointwise(observed.take(rows))]):
                yield _Cases(likelihood, observed.take(rows), item[rows], rater[rows], weight[rows])

    def _cells_of(self, number: int) -> slice:
        return slice(*self._first_cell[number : number + 2])

    def use(self, grid: Grid) -> None:
        self.quadrature = Quadrature(self.problem.items, self.cells, grid)

    def expected(self, at: Parameters) -> Expected:
        if has_weighted_sums(self.cells):
            return Knots(self.quadrature, at).expected()
        mass, log_lik = self.quadrature.posterior(at)
        by_cell = self._of_cells @ mass
        found = {number: by_cell[self._cells_of(number)] for number in self._sections}
        if 0 in found:
            found[0] = self._sections[0].summed(found[0], self._points(0))
        return Expected(float(self.cells.weight @ log_lik), found, self._of_populations @ mass)

    def gradient(self, at: Parameters, expected: Expected) -> tuple[float, Floats]:
        """With what is `expected` elsewhere it is that of EM's objective, and the value no use."""
        values, gradient = self.problem.items.values(at.items), np.zeros(self.size)
        log_lik, by_section, by_population = expected
        counts = dict(by_section)
        for number in filter(None, self._sections):
            on_points, on_variance = self._pull(number, values, at)(counts[number], slice(None))
            counts[number] = self._sections[number].summed(on_points, self._points(number))
            gradient[self.n_values + number - 1] += on_variance.sum()

        def objective(given: ItemValues, moved: str, with_tables: bool = True) -> Floats:
            """What each column, and then each case, adds to the objective."""
            parts = [
                (np.vecdot(counts[n], self._table(n, given, at, moved)) if with_tables else 0)
                - self._totals[n] * section.table(np.zeros(1), given, at.severities, moved)[:, 0]
                for n, section in self._sections.items()
            ]
            for case in self._cases:
                if not case.likelihood.depends_on(moved):
                    parts.append(0 * case.weight)
                    continue
                own = given.take(case.item)
                eta = own.eta(-at.severities[case.rater])
                parts.append(case.weight * case.likelihood.log_density(case.observed, eta, own))
            return np.concatenate(parts)

        owners = [section.owners for section in self._sections.values()]
        item, rater = np.hstack([*owners, *((case.item, case.rater) for case in self._cases)])
        for (name, column), change in self._changes(values, objective):
            own, first = self.problem.items.parameters[name], self._first_value[name]
            entry = sum_by(item * own.fixed[0].size + column, change, own.fixed.size)
            gradient[first : first + len(own.free)] += own.total(entry)
            if name == "difficulty" and (raters := len(at.severities) - 1):
                first = self._first_value["severity"]
                gradient[first : first + raters] += sum_by(rater, change, raters + 1)[1:]
        of_prior = self._by_prior(at, by_population, np.arange(len(by_population))).sum(axis=0)
        gradient[-len(of_prior) :] += of_prior
        return log_lik + float(objective(values, "difficulty", False).sum()), gradient

    def hidden(self, at: Parameters, order: int | None) -> Iterator[Floats]:
        """Rows whose products add up to the information that is lost with the persons' abilities.

        That is the posterior variance of each person's score vector (Louis, 1982). The vector is
        smooth in ability, so a few polynomials that are orthonormal under the posterior span it.
        With no `order` of those, every node counts.
        """
        if has_weighted_sums(self.cells):
            yield from self._hidden_by_stratum(at)
            return
        values, mass = self.problem.items.values(at.items), self.quadrature.posterior(at).mass
        parts = {n: self._scorer(n, values, at) for n in self._sections}
        widest = max(self.size, *(own.cells.shape[1] for own in self._sections.values()))
        width = max(min(widest, 4 * self.size), mass.shape[1])
        height = max(_VALUES_AT_ONCE // width // (order or mass.shape[1]), 20)
        for first in range(0, len(mass), height):
            rows = slice(first, first + height)
            weights = _orthonormal(mass[rows], self.quadrature.theta, order)
            weights *= np.sqrt(self.cells.weight[rows, None])
            found, taken = np.zeros((*weights.shape[:2], self.size)), self.cells.patterns[rows]
            for number, add in parts.items():
                person, cell = taken[:, self._cells_of(number)].nonzero()
                add(found, weights, person, cell)
            for own, weight in zip(found, weights, strict=True):
                of_prior = self._by_prior(at, weight, self.cells.population[rows])
                own[:, -of_prior.shape[1] :] += of_prior
            yield found.reshape(-1, self.size)

    def _hidden_by_stratum(self, at: Parameters) -> Iterator[Floats]:
        """Exact. A score vector is the form's at theta, plus theta times a sum over responses."""
        section, theta, values = (
            self._sections[0],
            self.quadrature.theta,
            self.problem.items.values(at.items),
        )
        changes = dict(self._changes(values, lambda own, name: self._table(0, own, at, name)))
        spread = {key: self._spread(key, *section.owners) for key in changes}
        far, linear = np.abs(theta).argmax(), section.is_linear
        of_gains = sum(
            sparse.diags_array(own[linear, far] / theta[far]) @ spread[key][linear]
            for key, own in changes.items()
        )
        for form, population, covariance in Knots(self.quadrature, at).covariances():
            taken = section.forms[[form]].toarray()
            by_node = np.sum([own.T * taken @ spread[key] for key, own in changes.items()], axis=0)
            of_prior = self._by_prior(at, np.eye(len(theta)), np.full(len(theta), population))
            by_node[:, -of_prior.shape[1] :] += of_prior
            root, pivots, rank, _ = lapack.dpstrf(np.nan_to_num(covariance))  # as it is singular
            root = np.triu(root)[:rank].take(np.argsort(pivots), axis=1)
            yield root[:, : -len(theta)] @ of_gains + root[:, -len(theta) :] @ by_node

    def _scorer(
        self, number: int, values: ItemValues, at: Parameters
    ) -> Callable[[Floats, Floats, Ints, Ints], None]:
        """What adds a section's part to the score vectors of some persons, with their cells."""
        section, pull = self._sections[number], self._pull(number, values, at)
        changes = dict(self._changes(values, lambda own, name: self._table(number, own, at, name)))
        spread = {key: self._spread(key, *section.owners) for key in changes}
        used = np.unique(
            np.concatenate([[], *(own.indices for own in spread.values())]).astype(int)
        )
        spread = {key: own[:, used] for key, own in spread.items()}

        def add(found: Floats, weights: Floats, person: Ints, cell: Ints) -> None:
            taken = section.cells[cell] + section.forms[section.form[cell]]
            is_dense = taken.nnz > _DENSE_ABOVE * np.prod(taken.shape)
            dense, (row, column) = taken.toarray() if is_dense else None, _places(taken, is_dense)
            for own, weight in zip(found, weights, strict=True):
                on_points, on_variance = pull(weight[person], cell)
                total = np.zeros((len(person), len(used)))
                for key, change in changes.items():
                    if dense is not None:
                        total += (on_points @ change.T * dense) @ spread[key]
                    else:
                        each = taken.data * np.vecdot(on_points[row], change[column])
                        by_column = sparse.csr_array((each, column, taken.indptr), taken.shape)
                        total += (by_column @ spread[key]).toarray()
                own[np.ix_(person, used)] += total
                own[person, self.n_values + number - 1] += on_variance

        return add

    def _spread(self, key: Key, item: Ints, rater: Ints) -> sparse.csr_array:
        """From columns of these items and raters to the natural parameters."""
        own, each = self.problem.items.parameters[key[0]], sparse.eye_array(self.size, format="csr")
        first = self._first_value[key[0]]
        found = own.design[item * own.fixed[0].size + key[1]] @ each[first : first + len(own.free)]
        if key[0] == "difficulty" and rater.any():
            found += each[self._first_value["severity"] + rater - 1].multiply((rater > 0)[:, None])
        return sparse.csr_array(found)

    def _changes(
        self, values: ItemValues, measure: Callable[[ItemValues, str], Floats]
    ) -> Iterator[tuple[Key, Floats]]:
        nudged = (self.problem.items.nudged(values, delta) for delta in (_DELTA, -_DELTA))
        for (name, column, up), (*_, down) in zip(*nudged, strict=True):
            yield (name, column), (measure(up, name) - measure(down, name)) / (2 * _DELTA)

    def _points(self, number: int) -> Floats | None:
        """The abilities of a section's table, unless they differ by item."""
        section, quadrature = self._sections[number], self.quadrature
        if section.is_bifactor:
            return None
        return quadrature.three_points if section.is_quadratic else quadrature.grid.points(number)

    def _table(
        self, number: int, values: ItemValues, at: Parameters, moved: str = "difficulty"
    ) -> Floats:
        section, quadrature = self._sections[number], self.quadrature
        if (points := self._points(number)) is not None:
            return section.table(points, values, at.severities, moved)
        effects = quadrature.grid.effect_points()
        return section.layered_table(quadrature.theta, effects, values, at.severities)

    def _pull(self, number: int, values: ItemValues, at: Parameters) -> Pull:
        """The way back from a section's curves over theta, through its testlet effect."""
        section, quadrature = self._sections[number], self.quadrature
        if number == 0:
            return lambda weight, _: (weight, np.zeros(len(weight)))
        if section.is_quadratic:
            return self._pull_through_parabolas(section, values, at, at.testlet_sd[number - 1] ** 2)
        found = section.weighted(self._table(number, values, at), self._points(number))
        exponentiate(found)
        if section.is_bifactor:
            share = softmax(-(quadrature.grid.effect_points() ** 2) / 2)
            layers = found.reshape(len(found), len(share), -1) * share[:, None]
            layers /= layers.sum(axis=1, keepdims=True)
            return lambda weight, cell: (
                (layers[cell] * weight[:, None]).reshape(len(weight), found.shape[1]),
                np.zeros(len(weight)),
            )
        variance = at.testlet_sd[number - 1] ** 2
        delta = _DELTA * (variance + quadrature.grid.step**2)
        less = max(variance - delta, 0)
        average, low, high = quadrature.grid.averaging(
            number, np.sqrt([variance, less, less + 2 * delta])
        )
        curve, change = found @ average, found @ ((high - low) / (2 * delta))
        inverse = 1 / np.where(curve > TINY, curve, np.inf)

        def pull(weight: Floats, cell: Ints | slice) -> tuple[Floats, Floats]:
            ratio = weight * inverse[cell]
            return found[cell] * (ratio @ average.T), np.vecdot(change[cell], ratio)

        return pull

    def _pull_through_parabolas(
        self, section: Section, values: ItemValues, at: Parameters, variance: float
    ) -> Pull:
        points, theta = self.quadrature.three_points, self.quadrature.theta
        heights = section.weighted(section.table(points, values, at.severities), points)
        parabolas, apart = Parabolas.through(points, heights), points[2] - points[1]

        def pull(weight: Floats, cell: Ints | slice) -> tuple[Floats, Floats]:
            slope, curvature = parabolas.slope[cell], parabolas.curvature[cell]
            total, first, second = (theta - points[1]) ** np.arange(3)[:, None] @ weight.T
            kept = 1 / (1 + curvature * variance)
            by_slope = kept * (total * variance * slope + first)
            square = total * (variance * slope) ** 2 + 2 * first * variance * slope + second
            by_curvature = -(total * variance * kept + kept**2 * square) / 2
            steep = total * slope**2 - 2 * first * curvature * slope + second * curvature**2
            odd, even = by_slope / (2 * apart), by_curvature / apart**2
            on_points = np.column_stack([-odd - even, total + 2 * even, odd - even])
            return on_points, (kept**2 * steep - total * curvature * kept) / 2

        return pull

    def _by_prior(self, at: Parameters, weight: Floats, population: Ints) -> Floats:
        """For each row of weights over theta: by the coefficients, and by the groups' log SDs."""
        used, own = numbered(population)
        sample, least = self.cells.populations.take(used), NARROWEST * self.quadrature.grid.step
        sd = np.maximum(at.prior_sd(sample), least)
        z = (self.quadrature.theta - at.prior_mean(sample)) / sd
        prior = softmax(-(z**2) / 2, axis=1)
        scores = (x - np.vecdot(prior, x)[:, None] for x in (z / sd, z**2 * (sd > least)))
        by_mean, by_sd = (
            weight @ x[0] if len(x) == 1 else np.vecdot(weight, x[own]) for x in scores
        )
        in_group = np.eye(self.problem.latent.n_groups)[sample.group[own]]
        return np.hstack([sample.covariates[own] * by_mean[:, None], in_group * by_sd[:, None]])


def _places(matrix: sparse.csr_array, skip: bool) -> tuple[Ints, Ints]:
    row = np.repeat(np.arange(matrix.shape[0]), 0 if skip else np.diff(matrix.indptr))
    return row, matrix.indices


def _orthonormal(mass: Floats, theta: Floats, order: int | None) -> Floats:
    """The mass times each polynomial of degree 1 to `order`, by Stieltjes's recurrence."""
    if order is None:
        return np.sqrt(mass.T)[..., None] * (np.eye(len(theta))[:, None] - mass)
    found = np.empty((order, *mass.shape))
    before, now, size = 0 * mass, np.ones_like(mass), np.zeros((len(mass), 1))
    for own in found:
        raised = theta * now
        raised -= np.vecdot(mass * now, raised)[:, None] * now + size * before
        size = np.sqrt(np.vecdot(mass * raised, raised))[:, None]
        # A posterior on only a few nodes has no more polynomials.
        before, now = now, raised / np.where(size > 1e-4 * (theta[1] - theta[0]), size, np.inf)
        np.multiply(mass, now, out=own)
    return found
