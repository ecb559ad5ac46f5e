"""A problem on a grid that suits its data, for stan/marginal.stan or for `mml`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from irt_stan.arrays import Floats
from irt_stan.estimation.coordinates import Coordinates, Point
from irt_stan.estimation.rough_fit import RoughFit
from irt_stan.integrate.cells import build_cells
from irt_stan.integrate.grid import (
    SMALLEST_SD,
    GridTooLargeError,
    ability_sds,
    choose_grid,
    grid_error,
)
from irt_stan.integrate.quadrature import Quadrature
from irt_stan.integrate.strides import with_strides
from irt_stan.model.blocks import Draws, parameters_of
from irt_stan.model.problem import Parameters, Problem
from irt_stan.model.scale import in_reported_unit
from irt_stan.progress import log

_MOST_REGRIDS = 6
_ROOM = 1.1
_RUNAWAY = 4  # times the nodes, from one mode to the next
_LOST = 10  # widths of the grid
# A grid is chosen well within the tolerance, so that it still holds when the parameters move.
HEADROOM = 10


class Mode(NamedTuple):
    """`values` are the marginal program's variables, with one value per member."""

    point: Point
    values: Draws
    log_density: float
    optimiser_output: Any = None  # CmdStan's, which its Laplace method takes


class OnGrid(ABC):
    def __init__(
        self,
        problem: Problem,
        rough: RoughFit,
        tolerance: float,
        start: Parameters | None = None,
    ) -> None:
        self.problem, self.tolerance = problem, tolerance
        self.cells = build_cells(problem)
        self.rough, self.coordinates = rough, Coordinates(problem, rough)
        self._start = start and self.coordinates.point(start)
        # A resample's SDs are near the start's, and seldom a tenth above them.
        near = start and start._replace(
            theta_sd=1.1 * start.theta_sd, testlet_sd=1.1 * start.testlet_sd
        )
        self.fit_grid_to([near or self._first_guess()])

    def fit_grid_to(self, cases: Sequence[Parameters], are_bounds: bool = False) -> None:
        """If the cases bound every SD from below too, the grid can be leaner."""
        self._cases, items, tolerance = list(cases), self.problem.items, self.tolerance / HEADROOM
        self.grid = choose_grid(items, self.cells, cases, tolerance)
        if are_bounds:
            self.grid = with_strides(items, self.cells, self.grid, cases, tolerance)
        self._load()

    @abstractmethod
    def _load(self) -> None:
        """Takes up a new grid."""

    @abstractmethod
    def _climb(self, start: Point | None) -> Mode: ...

    def cover(self, case: Parameters) -> None:
        """Makes the grid suit these SDs too, if they are beyond those that it was chosen for."""
        widest = np.max([ability_sds(each) for each in self._cases], axis=0)
        if self._is_narrower(case) or (ability_sds(case) > _ROOM * widest).any():
            roomy = np.full(len(case.testlet_sd), _ROOM**2 * case.testlet_sd.max(initial=0))
            self.fit_grid_to([*self._cases, case._replace(testlet_sd=roomy)])

    def _is_narrower(self, case: Parameters) -> bool:
        return _ROOM * max(float(case.group_sds.min()), SMALLEST_SD) < self.grid.step

    def blocks(self, stan: Draws) -> Draws:
        """In the reported unit, where the population's mean is 0."""
        return in_reported_unit(self.problem, self.coordinates.blocks(stan))

    def parameters(self, mode: Mode) -> Parameters:
        return parameters_of(self.blocks(mode.values))

    def grid_error(self, case: Parameters) -> float:
        return grid_error(self.problem.items, self.cells, self.grid, case)

    def quadrature(self, centre: float = 0) -> Quadrature:
        return Quadrature(self.problem.items, self.cells, replace(self.grid, centre=centre))

    def find_mode(self) -> Mode:
        """On a grid that holds at the mode, unless the mode keeps running away from it."""
        log.info("Finding the mode")
        start = self._start
        for number in range(_MOST_REGRIDS):
            mode = self._climb(start)
            found = self.parameters(mode)
            is_lost = found.theta_sd > (width := self.grid.step * self.grid.nodes[0]) * _LOST
            if is_lost and not (self.problem.priors or self.problem.is_anchored):
                start = self.coordinates.point(self._recentred(found._replace(theta_sd=width)))
                continue
            holds = self.grid_error(found) <= 2 * self.tolerance / HEADROOM
            if holds and (self.problem.priors or not self._is_narrower(found)):
                return mode
            before, may_be_lost = self.grid, number > 0 and not self.problem.priors
            with suppress(GridTooLargeError) if may_be_lost else nullcontext():
                self.fit_grid_to([found, found._replace(testlet_sd=1.15 * found.testlet_sd)])
            is_too_large = self.grid is before or self.grid.nodes[0] > _RUNAWAY * before.nodes[0]
            if may_be_lost and is_too_large:
                self.grid = before  # the likelihood has no maximum, as the verdict will say
                self._load()
                return mode
            start = mode.point
        return self._climb(start)

    def _recentred(self, lost: Parameters) -> Parameters:
        """A search from far off can make the prior level on the grid, and never come back."""
        quadrature = self.quadrature()
        mass = self.cells.weight @ quadrature.posterior(lost).mass / len(self.problem.persons)
        mean = mass @ quadrature.theta
        sd = float(np.sqrt(mass @ (quadrature.theta - mean) ** 2))
        return lost.with_items(difficulty=lost.difficulty - mean)._replace(theta_sd=sd)

    def _first_guess(self) -> Parameters:
        """The rough fit in the reported unit. It understates SDs, so they get some room."""
        problem, rough = self.problem, self.rough.parameters
        roomy = {
            "theta_sd": self.coordinates.data["trait_sd_rough"],
            "testlet_sd": 1.3 * rough.testlet_sd,
        }
        guess = parameters_of(in_reported_unit(problem, rough.blocks() | roomy))
        room = 1.2 if np.isnan(problem.latent.fixed_sd[0]) else 1
        return guess.with_items(slope=1.2 * guess.slope)._replace(theta_sd=room * guess.theta_sd)


def flattened(point: Point) -> Floats:
    return np.concatenate(list(point.values()))


def unflattened(like: Point, rows: Floats) -> Point:
    """The inverse of `flattened`, along the last axis."""
    ends = np.cumsum([len(values) for values in like.values()])
    return dict(zip(like, np.split(rows, ends[:-1], axis=-1), strict=True))
