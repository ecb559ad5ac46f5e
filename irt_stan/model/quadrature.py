"""Persons' posteriors on a grid, in NumPy: the twin of stan/functions/quadrature.stan."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from irt_stan.arrays import Floats, starts
from irt_stan.model.cells import Cells
from irt_stan.model.problem import Items, Parameters

STRIP = 8  # the kernel takes grids with a multiple of this many nodes
_NEAR = np.arange(1, 15) ** 2.0
_MOMENTS = np.stack([_NEAR, _NEAR**2, _NEAR**3])
_MOMENT_FIX = np.linalg.inv(_MOMENTS[:, :3])
_TINY = 1e-300


@dataclass(frozen=True)
class Grid:
    """Evenly spaced nodes: `nodes[0]` for theta, then each testlet's for ability."""

    step: float
    nodes: tuple[int, ...]
    centre: float = 0.0

    def finer(self) -> "Grid":
        return Grid(self.step / 2, tuple(2 * n for n in self.nodes), self.centre)

    def points(self, group: int = 0) -> Floats:
        return self.centre + self.step * (np.arange(self.nodes[group]) - self.nodes[group] // 2)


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


class Quadrature:
    def __init__(self, items: Items, cells: Cells, grid: Grid) -> None:
        self.items, self.cells, self.grid = items, cells, grid
        self.theta = grid.points()
        self._first_cell = starts([len(group.form) for group in cells.groups])
        theta_index = np.arange(grid.nodes[0]) - grid.nodes[0] // 2
        self._offsets = {n: (np.arange(n) - n // 2)[:, None] - theta_index for n in set(grid.nodes)}

    def posterior(self, parameters: Parameters) -> Posterior:
        """Each pattern's posterior over the theta grid."""
        curves = np.empty((self._first_cell[-1], len(self.theta)))
        for number, (log_likelihood, average) in self._cell_likelihoods(parameters).items():
            own = curves[self._first_cell[number] : self._first_cell[number + 1]]
            if average is None:
                own[:] = log_likelihood
            else:
                peak = _exponentiate(log_likelihood)
                np.log(np.maximum(log_likelihood @ average, _TINY), out=own)
                own += peak
        distance = self.theta - parameters.theta_mean(self.cells.populations)[:, None]
        log_prior = -0.5 * (distance / parameters.theta_sd) ** 2
        log_prior -= log_prior.max(axis=1, keepdims=True)
        log_prior -= np.log(np.exp(log_prior).sum(axis=1, keepdims=True))
        mass = self.cells.patterns @ curves
        mass += log_prior if len(log_prior) == 1 else log_prior[self.cells.population]
        peak = _exponentiate(mass)
        total = mass.sum(axis=1, keepdims=True)
        mass /= total
        return Posterior(mass, (peak + np.log(total))[:, 0])

    def log_lik_at_zero(self, parameters: Parameters) -> Floats:
        """Of each pattern at an ability of 0, lacking the same offsets as `posterior`."""
        values, by_cell = self.items.values(parameters), []
        for group in (group for group in self.cells.groups if group.blocks):
            table = np.concatenate([block.table(np.zeros(1), values) for block in group.blocks])
            by_cell.append(group.cells @ table + (group.forms @ table)[group.form])
        return self.cells.patterns @ np.concatenate(by_cell)[:, 0]

    def effect_moments(self, parameters: Parameters) -> Floats:
        """E[u] and E[u^2] of each testlet effect, in the order of `Problem.effects`."""
        if len(self.cells.groups) == 1:
            return np.empty((2, 0))
        mass = self.posterior(parameters).mass
        moments = []
        for number, (likelihood, average) in self._cell_likelihoods(parameters).items():
            if average is None:
                continue
            group = self.cells.groups[number]
            _exponentiate(likelihood)
            u = self.grid.step * self._offsets[self.grid.nodes[number]]
            curve = (likelihood @ average)[group.cell]
            rest = mass[self.cells.pattern[group.persons]] / np.where(curve > _TINY, curve, np.inf)
            weighted = [(likelihood @ (average * u**power))[group.cell] for power in (1, 2)]
            moments.append(np.einsum("pg,mpg->mp", rest, weighted))
        return np.concatenate(moments, axis=1)

    def _cell_likelihoods(self, parameters: Parameters) -> dict[int, tuple[Floats, Floats | None]]:
        """By group: its cells' log likelihoods, and the matrix that averages out its effect."""
        values = self.items.values(parameters)
        result = {}
        for number, group in enumerate(self.cells.groups):
            if not group.blocks:
                continue
            ability = self.grid.points(number)
            table = np.concatenate([block.table(ability, values) for block in group.blocks])
            log_likelihood = group.cells @ table
            log_likelihood += (group.forms @ table)[group.form]
            average = None
            if number > 0:
                distance = np.abs(self._offsets[len(ability)])
                sd = parameters.testlet_sd[number - 1] / self.grid.step
                average = effect_weights(sd, (len(ability) + len(self.theta)) // 2)[distance]
            result[number] = log_likelihood, average
        return result


def _exponentiate(log_values: Floats) -> Floats:
    """In place, each row scaled to a peak of 1. Returns the logs of the peaks."""
    peak = log_values.max(axis=1, keepdims=True)
    log_values -= peak
    # The floor is the kernel's. It also keeps slow subnormal numbers out.
    np.exp(np.maximum(log_values, -200, out=log_values), out=log_values)
    return np.asarray(peak)
