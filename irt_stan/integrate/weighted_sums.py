"""Many persons' posteriors at the cost of a few, where a weighted sum of responses is sufficient.

Under `2pl`, `gpcm` and their like, the log posterior is a form's curve plus that sum times theta.
So it is worked out only at evenly spaced sums, the knots. A person's is the nearest knot's times
exp(gap * theta), whose power series takes only the knot's moments. That is good to 1e-9.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from irt_stan.arrays import Floats, Ints, sum_by
from irt_stan.distinct import numbered
from irt_stan.integrate.cells import Cells
from irt_stan.integrate.quadrature import Expected, Quadrature, exponentiate
from irt_stan.model.items import Items
from irt_stan.model.problem import Parameters
from irt_stan.threads import in_threads

# The largest gap * theta, and the terms that its series then takes. A term costs by the pattern.
_NEAR, _APART = (1.0, 12), (3.0, 22)
_PATTERNS_PER_NODE = 100  # with more, knots are near
_FEWEST_PATTERNS = 500  # of a form and population on average, for knots to save work
_FARTHEST = 1e12  # knot, which only a search that has gone astray reaches
_VALUES_AT_ONCE = 200_000


def has_weighted_sums(cells: Cells) -> bool:
    """And patterns enough to gain by them."""
    section, *testlets = cells.sections
    if testlets or not section.is_all_linear or cells.patterns.nnz < len(cells.weight):
        return False
    strata = section.forms.shape[0] * len(cells.populations.group)
    return len(cells.weight) >= strata * max(_FEWEST_PATTERNS, 2 * section.linear.shape[1])


def weighted_sums(items: Items, cells: Cells, at: Parameters) -> Floats:
    """Of each pattern."""
    section = cells.sections[0]
    gains = section.table(np.ones(1), items.values(at.items), at.severities)[section.is_linear, 0]
    return (section.linear_for_vectors @ gains)[cells.patterns.indices]


class Knots:
    """The posteriors at these parameters. A stratum is a form and a population."""

    def __init__(self, quadrature: Quadrature, at: Parameters, sums: Floats | None = None) -> None:
        self._cells, self._theta = cells, theta = quadrature.cells, quadrature.theta
        self._section, self._cell = section, cell = cells.sections[0], cells.patterns.indices
        table = section.table(theta, quadrature.items.values(at.items), at.severities)
        self._far = far = np.abs(theta).argmax()
        self._sum = weighted_sums(quadrature.items, cells, at) if sums is None else sums
        first, self._stratum = cells.strata
        self._form, self._population = section.form[cell[first]], cells.population[first]
        self._curves = (section.forms @ table)[self._form]
        self._curves += quadrature.log_prior(at)[self._population]

        largest, terms = _NEAR if len(cell) > _PATTERNS_PER_NODE * len(theta) else _APART
        spacing = 2 * largest / abs(theta[far])
        nearest = np.rint(np.fmin(np.fmax(self._sum / spacing, -_FARTHEST), _FARTHEST))
        lowest, self._gap = nearest.min(), self._sum - spacing * nearest
        keys, self._knot = numbered((nearest - lowest).astype(np.intp) * len(first) + self._stratum)
        above, self._stratum_of_knot = np.divmod(keys, len(first))
        self._mass = self._curves[self._stratum_of_knot] + np.outer(
            spacing * (lowest + above), theta
        )
        self._peak = exponentiate(self._mass)[:, 0]
        self._series = np.cumprod([1 + 0 * theta, *(theta / n for n in range(1, terms))], axis=0)

    def _integral(self, of_theta: Floats | float) -> Floats:
        """For each pattern, over a density that `_peak` scales."""
        moments, total = (self._series * of_theta) @ self._mass.T, np.zeros(len(self._gap))
        for own in moments[::-1]:
            total *= self._gap
            total += own.take(self._knot, mode="clip")
        return total

    @cached_property
    def _total(self) -> Floats:
        return self._integral(1.0)

    @property
    def log_lik(self) -> Floats:
        """Of each pattern, as `Posterior` has it."""
        return self._peak[self._knot] + np.log(self._total)

    def expected(self) -> Expected:
        section, cells, theta = self._section, self._cells, self._theta
        share = cells.weight / self._total
        by_cell = sum_by(self._cell, share * self._integral(theta), len(section.form))
        powers = np.empty((len(self._series), len(self._mass)))
        for own in powers:
            own[:] = sum_by(self._knot, share, len(own))
            share *= self._gap
        mass = self._mass * (powers.T @ self._series)

        def by(of_stratum: Ints, count: int) -> Floats:
            return (of_stratum[self._stratum_of_knot] == np.arange(count)[:, None]) @ mass

        counts = section.forms.T @ by(self._form, section.forms.shape[0])
        counts[section.is_linear, self._far] += (
            by_cell @ section.linear_for_vectors / theta[self._far]
        )
        by_population = by(self._population, len(cells.populations.group))
        return Expected(float(cells.weight @ self.log_lik), {0: counts}, by_population)

    def covariances(self) -> Iterator[tuple[int, int, Floats]]:
        """For each stratum: its form, its population, and the sum of its posteriors' covariances.

        They are of theta times each linear column's weight, and then of being at each node.
        """
        width = self._section.linear.shape[1]
        height = max(_VALUES_AT_ONCE // (width + len(self._theta)), width)
        for number, (form, population) in enumerate(zip(self._form, self._population, strict=True)):
            patterns = np.flatnonzero(self._stratum == number)
            parts = np.array_split(patterns, 1 + len(patterns) // height)
            yield form, population, sum(in_threads(self._covariance, parts), np.zeros(()))

    def _covariance(self, patterns: Ints) -> Floats:
        theta, weight = self._theta, self._cells.weight[patterns]
        mass = self._curves[self._stratum[patterns[0]]] + np.outer(self._sum[patterns], theta)
        exponentiate(mass)
        mass /= mass.sum(axis=1, keepdims=True)
        given = self._section.linear[self._cell[patterns]].toarray()
        away = theta - (mass @ theta)[:, None]
        leaning = weight[:, None] * mass * away
        between, of_nodes = given.T @ leaning, np.diag(weight @ mass) - (weight * mass.T) @ mass
        given *= np.sqrt(np.vecdot(leaning, away))[:, None]
        return np.block([[given.T @ given, between], [between.T, of_nodes]])
