"""Persons' posteriors on a grid, in NumPy: the twin of stan/functions/quadrature.stan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from irt_stan.arrays import Floats
from irt_stan.integrate.cells import Cells, Section
from irt_stan.integrate.tables import Cases
from irt_stan.model.items import Items
from irt_stan.model.problem import Parameters

STRIP = 8  # the kernel takes grids with a multiple of this many nodes
_NEAR = np.arange(1, 15) ** 2.0
_MOMENTS = np.stack([_NEAR, _NEAR**2, _NEAR**3])
_MOMENT_FIX = np.linalg.inv(_MOMENTS[:, :3])
_LAYERS_REACH = 2.5
_VALUES_AT_ONCE = 2_000_000
_COLUMN_IN_CELLS = 8  # for the memory that working it out takes
_LEAST_LOG = -200  # as in the kernel. It also keeps slow subnormal numbers out
TINY = 1e-300
NARROWEST = 0.6  # in steps: a narrower Normal would fall between the nodes


@dataclass(frozen=True)
class Grid:
    """Evenly spaced nodes: `nodes[0]` for theta, then each testlet's for ability.

    A bifactor testlet has theta's nodes in each of an odd number of `layers`, by its effect.
    Any other may have its nodes further apart than theta's, by its entry in `strides`.
    """

    step: float
    nodes: tuple[int, ...]
    centre: float = 0.0
    layers: int = 0
    strides: tuple[float, ...] = ()

    @property
    def all_strides(self) -> Floats:
        return np.array(self.strides or [1.0] * len(self.nodes))

    def finer(self) -> "Grid":
        return replace(self, step=self.step / 2, nodes=tuple(2 * n for n in self.nodes))

    def with_nodes(self, section: int, count: int, stride: float) -> "Grid":
        nodes, strides = list(self.nodes), self.all_strides.tolist()
        nodes[section], strides[section] = count, stride
        return replace(self, nodes=tuple(nodes), strides=tuple(strides))

    def effect_points(self) -> Floats:
        """Of a standard normal. More layers are both closer and reach further."""
        return _LAYERS_REACH * self.layers**0.25 * np.linspace(-1, 1, self.layers)

    def points(self, section: int = 0) -> Floats:
        return self.centre + self.step * self._in_steps(section)

    def _in_steps(self, section: int) -> Floats:
        count = self.nodes[section]
        return (np.arange(count) - count // 2) * float(self.all_strides[section])

    def offsets(self, section: int) -> Floats:
        """Of a testlet's nodes from theta's, in steps."""
        return self._in_steps(section)[:, None] - self._in_steps(0)

    def averaging(self, section: int, sds: Floats) -> Floats:
        """For each SD of a testlet's effect, the matrix from its nodes to theta's."""
        offsets, stride = self.offsets(section), self.all_strides[section]
        if stride == 1:
            weights = [effect_weights(sd / self.step, sum(offsets.shape) // 2) for sd in sds]
            return np.take(weights, np.abs(offsets).astype(int), axis=1)
        sd = np.maximum(sds / self.step, NARROWEST * stride)[:, None, None]
        density = np.exp(np.maximum(-0.5 * (offsets / sd) ** 2, _LEAST_LOG))
        return np.asarray(density * (stride / np.sqrt(2 * np.pi) / sd))


def effect_weights(sd: float, reach: int) -> Floats:
    """Weights that average over a Normal effect, at offsets 0 to `reach`; `sd` is in steps."""
    v = sd**2 + 1e-12
    if sd >= 1.5:
        return np.asarray(np.exp(np.arange(reach + 1) ** 2 * (-0.5 / v)) / np.sqrt(2 * np.pi * v))
    w = np.exp(_NEAR * (-0.5 / v))
    w /= 1 + 2 * w.sum()
    w[:3] += _MOMENT_FIX @ (np.array([v, 3 * v**2, 15 * v**3]) / 2 - _MOMENTS @ w)
    return np.concatenate([[1 - 2 * w.sum()], w, np.zeros(max(reach - len(w), 0))])


class Posterior(NamedTuple):
    """A row per pattern. `log_lik` lacks the offsets, which no grid changes."""

    mass: Floats
    log_lik: Floats


class Expected(NamedTuple):
    """What a gradient needs of all the posteriors.

    Attributes:
        by_section: their weight at each node, by column outside testlets and by cell inside.
    """

    log_lik: float
    by_section: dict[int, Floats]
    by_population: Floats


class Parabolas(NamedTuple):
    """Of each cell: height + slope * x - curvature * x^2 / 2, at x from the grid's centre."""

    height: Floats
    slope: Floats
    curvature: Floats

    @classmethod
    def through(cls, three_points: Floats, heights: Floats) -> "Parabolas":
        (low, middle, high), apart = np.moveaxis(heights, -1, 0), three_points[2] - three_points[1]
        return cls(middle, (high - low) / (2 * apart), (2 * middle - low - high) / apart**2)

    def averaged(self, variance: Floats) -> "Parabolas":
        kept = 1 / (1 + self.curvature * variance)
        height = self.height + (np.log(kept) + kept * variance * self.slope**2) / 2
        return Parabolas(height, kept * self.slope, kept * self.curvature)


class Quadrature:
    def __init__(self, items: Items, cells: Cells, grid: Grid) -> None:
        self.items, self.cells, self.grid = items, cells, grid
        self.theta = grid.points()
        self._sections = {n: section for n, section in enumerate(cells.sections) if section.tables}
        self._with_curves, self._with_parabolas = cells.by_kind
        self._powers = (self.theta - grid.centre) ** np.arange(3)[:, None]
        self.three_points = grid.centre + grid.step * len(self.theta) / 4 * np.arange(-1, 2)

    def posterior(self, parameters: Parameters) -> Posterior:
        """Each pattern's posterior over the theta grid."""
        (curves,), (parabolas,) = self._cells(Cases.of(self.items, [parameters]))
        return self._combined(parameters, curves, parabolas)

    def masses(self, each: Sequence[Parameters]) -> Iterator[Floats]:
        """Of each `posterior`. Several are worked out at once, which spares many small calls."""
        size = sum(
            (len(section.form) + _COLUMN_IN_CELLS * len(section.has_offset)) * self._width(number)
            for number, section in self._sections.items()
        )
        for some in batched(each, 1 + _VALUES_AT_ONCE // size):
            yield from self._masses(some)

    def _masses(self, each: Sequence[Parameters]) -> Iterator[Floats]:
        for own in zip(each, *self._cells(Cases.of(self.items, each)), strict=True):
            yield self._combined(*own).mass

    def _width(self, number: int) -> int:
        section, nodes = self._sections[number], self.grid.nodes[number]
        return 3 if section.is_quadratic else nodes * max(self.grid.layers * section.is_bifactor, 1)

    def _cells(self, cases: Cases) -> tuple[Floats, Floats]:
        """By case and cell: log likelihoods over theta, and the coefficients of parabolas."""
        count = len(cases.severities)
        curves = np.empty((count, self._with_curves.shape[1], len(self.theta)))
        parabolas = np.empty((count, self._with_parabolas.shape[1], 3))
        rest = {False: curves, True: parabolas}
        for number, section in self._sections.items():
            kind, size = section.is_quadratic, len(section.form)
            own, rest[kind] = rest[kind][:, :size], rest[kind][:, size:]
            if section.is_quadratic:
                variance = cases.testlet_sd[:, number - 1, None] ** 2
                height, slope, curvature = self._parabolas(section, cases).averaged(variance)
                np.stack([height, slope, curvature / -2], axis=-1, out=own)
            elif number == 0:
                own[:] = section.log_likelihoods(self.theta, cases)
            else:
                own[:] = self.log_curves(number, cases, self.grid)
        return curves, parabolas

    def log_curves(self, number: int, cases: Cases, grid: Grid) -> Floats:
        """Of a testlet, by case, cell and theta. `grid` may differ in that testlet's nodes."""
        (found,), peak = self._averaged(number, cases, grid, powers=[0])
        np.log(np.maximum(found, TINY, out=found), out=found)
        return np.add(found, peak, out=found)

    def _combined(self, parameters: Parameters, curves: Floats, parabolas: Floats) -> Posterior:
        mass = self._with_curves @ curves
        if len(parabolas):
            mass += (self._with_parabolas @ parabolas) @ self._powers
        log_prior = self.log_prior(parameters)
        mass += log_prior if len(log_prior) == 1 else log_prior[self.cells.population]
        peak = exponentiate(mass)
        total = mass @ self._powers[0]
        mass *= 1 / total[:, None]
        return Posterior(mass, peak[:, 0] + np.log(total))

    def log_lik_at_zero(self, parameters: Parameters) -> Floats:
        """Of each pattern at an ability of 0, lacking the same offsets as `posterior`."""
        case = Cases.of(self.items, [parameters])
        by_cell = [own.log_likelihoods(np.zeros(1), case) for own in self._sections.values()]
        return self.cells.patterns @ np.concatenate(by_cell, axis=None)

    def effect_moments(self, parameters: Parameters, mass: Floats) -> Floats:
        """E[u] and E[u^2] of each testlet effect, in the order of `Problem.effects`.

        `mass` is the posterior's.
        """
        moments: list[Floats] = [np.empty((2, 0))]
        case = Cases.of(self.items, [parameters])
        for number, section in self._sections.items():
            if number > 0:
                find = (
                    self._moments_in_closed_form if section.is_quadratic else self._moments_on_grid
                )
                moments.append(find(number, case, mass[self.cells.pattern[section.persons]]))
        return np.concatenate(moments, axis=1)

    def _averaged(
        self, number: int, cases: Cases, grid: Grid, powers: list[int]
    ) -> tuple[list[Floats], Floats]:
        """By case, cell and theta: the mean of the likelihood times powers of the effect.

        They are over a peak, whose log comes second. `grid` has theta's nodes, and perhaps more.
        """
        section, sd = self._sections[number], cases.testlet_sd[:, number - 1]
        if section.is_bifactor:
            weight = softmax(-((u := grid.effect_points()) ** 2) / 2)
            each = []
            for case, severities in enumerate(cases.severities):
                table = section.layered_table(self.theta, u, cases.values_in(case), severities)
                peak = exponentiate(found := section.weighted(table, None))
                found = found.reshape(len(found), len(u), -1)
                each.append([*((weight * (sd[case] * u) ** n) @ found for n in powers), peak])
            *means, peak = map(np.array, zip(*each, strict=True))
            return means, peak
        found = section.log_likelihoods(grid.points(number), cases)
        own = (..., slice(None, None, round(self.grid.step / grid.step)))
        peak, average = exponentiate(found), grid.averaging(number, sd)[own]
        u = grid.step * grid.offsets(number)[own]
        return [found @ (average * u**power) for power in powers], peak

    def _moments_on_grid(self, number: int, case: Cases, mass: Floats) -> Floats:
        # The moments of an effect that is small beside the step need closer nodes.
        (curve, *moments), _ = self._averaged(number, case, self.grid.finer(), [0, 1, 2])
        inverse, cell = 1 / np.where(curve > TINY, curve, np.inf), self._sections[number].cell
        return np.array([np.vecdot(mass, (own * inverse)[0, cell]) for own in moments])

    def _moments_in_closed_form(self, number: int, case: Cases, mass: Floats) -> Floats:
        section, variance = self._sections[number], case.testlet_sd[0, number - 1] ** 2
        _, slope, curvature = (own[0, section.cell] for own in self._parabolas(section, case))
        _, theta, square = self._powers @ mass.T
        unsure = variance / (1 + curvature * variance)
        mean = unsure * (slope - curvature * theta)
        return np.array([mean, mean**2 + unsure + (unsure * curvature) ** 2 * (square - theta**2)])

    def _parabolas(self, section: Section, cases: Cases) -> Parabolas:
        """By case and cell."""
        points = self.three_points
        return Parabolas.through(points, section.log_likelihoods(points, cases))

    def log_prior(self, parameters: Parameters) -> Floats:
        """By population and node."""
        distance = self.theta - parameters.prior_mean(self.cells.populations)
        sd = np.maximum(parameters.prior_sd(self.cells.populations), NARROWEST * self.grid.step)
        log_prior = -0.5 * (distance / sd) ** 2
        log_prior -= log_prior.max(axis=1, keepdims=True)
        return log_prior - np.log(np.exp(log_prior).sum(axis=1, keepdims=True))


def exponentiate(log_values: Floats) -> Floats:
    """In place, each row scaled to a peak of 1. Returns the logs of the peaks."""
    if log_values.strides[-1] == log_values.itemsize:
        # Along short rows, argmax is several times as fast as max.
        peak = np.take_along_axis(log_values, log_values.argmax(axis=-1, keepdims=True), axis=-1)
    else:
        peak = log_values.max(axis=-1, keepdims=True)
    log_values -= peak
    np.exp(np.maximum(log_values, _LEAST_LOG, out=log_values), out=log_values)
    return np.asarray(peak)
