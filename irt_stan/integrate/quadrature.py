"""Persons' posteriors on a grid, in NumPy: the twin of stan/functions/quadrature.stan."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from irt_stan.arrays import Floats
from irt_stan.integrate.cells import Cells, Section
from irt_stan.model.items import Items
from irt_stan.model.parameters import ItemValues
from irt_stan.model.problem import Parameters

STRIP = 8  # the kernel takes grids with a multiple of this many nodes
_NEAR = np.arange(1, 15) ** 2.0
_MOMENTS = np.stack([_NEAR, _NEAR**2, _NEAR**3])
_MOMENT_FIX = np.linalg.inv(_MOMENTS[:, :3])
_LAYERS_REACH = 2.5
TINY = 1e-300
NARROWEST = 0.6  # in steps: a narrower population would fall between the nodes


@dataclass(frozen=True)
class Grid:
    """Evenly spaced nodes: `nodes[0]` for theta, then each testlet's for ability.

    A bifactor testlet has theta's nodes in each of an odd number of `layers`, by its effect.
    """

    step: float
    nodes: tuple[int, ...]
    centre: float = 0.0
    layers: int = 0

    def finer(self) -> "Grid":
        return replace(self, step=self.step / 2, nodes=tuple(2 * n for n in self.nodes))

    def effect_points(self) -> Floats:
        """Of a standard normal. More layers are both closer and reach further."""
        return _LAYERS_REACH * self.layers**0.25 * np.linspace(-1, 1, self.layers)

    def points(self, section: int = 0) -> Floats:
        return self.centre + self.step * (np.arange(self.nodes[section]) - self.nodes[section] // 2)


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

    def averaged(self, variance: float) -> "Parabolas":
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
        theta_index = np.arange(grid.nodes[0]) - grid.nodes[0] // 2
        self._offsets = {n: (np.arange(n) - n // 2)[:, None] - theta_index for n in set(grid.nodes)}

    def posterior(self, parameters: Parameters) -> Posterior:
        """Each pattern's posterior over the theta grid."""
        values, first, parabolas = self.items.values(parameters.items), 0, []
        curves = np.empty((self._with_curves.shape[1], len(self.theta)))
        for number, section in self._sections.items():
            if section.is_quadratic:
                variance = parameters.testlet_sd[number - 1] ** 2
                parabolas.append(self.parabolas(section, values, parameters).averaged(variance))
                continue
            own = curves[first : (first := first + len(section.form))]
            if number == 0:
                own[:] = section.log_likelihood(self.theta, values, parameters.severities)
            else:
                (own[:],), peak = self._averaged(number, values, parameters, powers=[0])
                np.log(np.maximum(own, TINY, out=own), out=own)
                own += peak
        mass = self._with_curves @ curves
        if parabolas:
            mass += (self._with_parabolas @ np.hstack(parabolas).T * [1, 1, -0.5]) @ self._powers
        log_prior = self.log_prior(parameters)
        mass += log_prior if len(log_prior) == 1 else log_prior[self.cells.population]
        peak = exponentiate(mass)
        total = mass @ self._powers[0]
        mass *= 1 / total[:, None]
        return Posterior(mass, peak[:, 0] + np.log(total))

    def log_lik_at_zero(self, parameters: Parameters) -> Floats:
        """Of each pattern at an ability of 0, lacking the same offsets as `posterior`."""
        values = self.items.values(parameters.items)
        by_cell = [
            section.log_likelihood(np.zeros(1), values, parameters.severities)
            for section in self._sections.values()
        ]
        return self.cells.patterns @ np.concatenate(by_cell)[:, 0]

    def effect_moments(self, parameters: Parameters) -> Floats:
        """E[u] and E[u^2] of each testlet effect, in the order of `Problem.effects`."""
        if len(self.cells.sections) == 1:
            return np.empty((2, 0))
        mass, moments = self.posterior(parameters).mass, []
        for number, section in self._sections.items():
            if number > 0:
                find = (
                    self._moments_in_closed_form if section.is_quadratic else self._moments_on_grid
                )
                moments.append(find(number, parameters, mass[self.cells.pattern[section.persons]]))
        return np.concatenate(moments, axis=1)

    def _averaged(
        self, number: int, values: ItemValues, parameters: Parameters, powers: list[int]
    ) -> tuple[list[Floats], Floats]:
        """By cell and theta, the mean of the likelihood times powers of the effect. Over a peak."""
        section, sd = self._sections[number], parameters.testlet_sd[number - 1]
        if section.is_bifactor:
            weight = softmax(-((u := self.grid.effect_points()) ** 2) / 2)
            table = section.layered_table(self.theta, u, values, parameters.severities)
            peak = exponentiate(found := section.weighted(table, None))
            found = found.reshape(len(found), len(u), -1)
            return [(weight * (sd * u) ** power) @ found for power in powers], peak
        found = section.log_likelihood(self.grid.points(number), values, parameters.severities)
        peak, average = exponentiate(found), self.averaging(number, sd)
        u = self.grid.step * self._offsets[self.grid.nodes[number]]
        return [found @ (average * u**power if power else average) for power in powers], peak

    def averaging(self, number: int, sd: float) -> Floats:
        """From a testlet's nodes to theta's, over an effect with this SD."""
        offsets = self._offsets[self.grid.nodes[number]]
        return effect_weights(sd / self.grid.step, sum(offsets.shape) // 2)[np.abs(offsets)]

    def _moments_on_grid(self, number: int, parameters: Parameters, mass: Floats) -> Floats:
        values, cell = self.items.values(parameters.items), self._sections[number].cell
        (curve, *moments), _ = self._averaged(number, values, parameters, [0, 1, 2])
        inverse = 1 / np.where(curve > TINY, curve, np.inf)
        return np.array([np.vecdot(mass, (own * inverse)[cell]) for own in moments])

    def _moments_in_closed_form(self, number: int, parameters: Parameters, mass: Floats) -> Floats:
        section, variance = self._sections[number], parameters.testlet_sd[number - 1] ** 2
        values = self.items.values(parameters.items)
        _, slope, curvature = self.parabolas(section, values, parameters)
        slope, curvature = slope[section.cell], curvature[section.cell]
        _, theta, square = self._powers @ mass.T
        unsure = variance / (1 + curvature * variance)
        mean = unsure * (slope - curvature * theta)
        return np.array([mean, mean**2 + unsure + (unsure * curvature) ** 2 * (square - theta**2)])

    def parabolas(self, section: Section, values: ItemValues, parameters: Parameters) -> Parabolas:
        points = self.three_points
        apart = points[2] - points[1]
        low, middle, high = section.log_likelihood(points, values, parameters.severities).T
        return Parabolas(middle, (high - low) / (2 * apart), (2 * middle - low - high) / apart**2)

    def log_prior(self, parameters: Parameters) -> Floats:
        """By population and node."""
        distance = self.theta - parameters.prior_mean(self.cells.populations)
        sd = np.maximum(parameters.prior_sd(self.cells.populations), NARROWEST * self.grid.step)
        log_prior = -0.5 * (distance / sd) ** 2
        log_prior -= log_prior.max(axis=1, keepdims=True)
        return log_prior - np.log(np.exp(log_prior).sum(axis=1, keepdims=True))


def exponentiate(log_values: Floats) -> Floats:
    """In place, each row scaled to a peak of 1. Returns the logs of the peaks."""
    # Along short rows, argmax is several times as fast as max.
    peak = log_values[np.arange(len(log_values)), log_values.argmax(axis=1)][:, None]
    log_values -= peak
    # The floor is the kernel's. It also keeps slow subnormal numbers out.
    np.exp(np.maximum(log_values, -200, out=log_values), out=log_values)
    return np.asarray(peak)
