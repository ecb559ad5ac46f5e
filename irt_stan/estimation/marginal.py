"""The marginal engine: stan/marginal.stan on a grid that suits the data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from irt_stan.arrays import Floats
from irt_stan.estimation.item_data import item_data, point_without_priors, unit_guess
from irt_stan.estimation.marginal_data import marginal_data
from irt_stan.estimation.sketch import Sketch
from irt_stan.estimation.stan import Mode, Program
from irt_stan.estimation.stan_output import Point
from irt_stan.model.cells import build_cells
from irt_stan.model.fit import parameters_of
from irt_stan.model.grid import choose_grid, grid_error
from irt_stan.model.problem import Parameters, Problem
from irt_stan.model.quadrature import Quadrature
from irt_stan.progress import log

_MOST_REGRIDS = 6
# A grid is chosen well within the tolerance, so that it still holds when the parameters move.
_HEADROOM = 10


class Marginal:
    """A problem loaded into the marginal program."""

    def __init__(
        self,
        problem: Problem,
        rough: Sketch,
        program: Program,
        tolerance: float,
        start: Parameters | None = None,
    ) -> None:
        self.problem, self.program, self.tolerance = problem, program, tolerance
        self.cells = build_cells(problem)
        self.sketch = rough
        self.item_data = item_data(problem, self.sketch)
        self._start = start and point_without_priors(self.item_data, start)
        # A resample's SDs are near the start's, and seldom a tenth above them.
        near = start and start._replace(
            theta_sd=1.1 * start.theta_sd, testlet_sd=1.1 * start.testlet_sd
        )
        self.fit_grid_to([near or self._first_guess()])

    def fit_grid_to(self, cases: Sequence[Parameters]) -> None:
        self.grid = choose_grid(self.problem.items, self.cells, cases, self.tolerance / _HEADROOM)
        self.program.set_data(self.item_data | marginal_data(self.problem, self.cells, self.grid))

    def grid_error(self, case: Parameters) -> float:
        return grid_error(self.problem.items, self.cells, self.grid, case)

    def quadrature(self, centre: float = 0) -> Quadrature:
        return Quadrature(self.problem.items, self.cells, replace(self.grid, centre=centre))

    def find_mode(self) -> Mode:
        """On a grid that holds at the mode, unless the mode keeps running away from it."""
        log.info("Finding the mode")
        start = self._start
        for _ in range(_MOST_REGRIDS):
            mode = self.program.find_mode(start)
            found = parameters_of(mode.values)
            if self.grid_error(found) <= 2 * self.tolerance / _HEADROOM:
                return mode
            self.fit_grid_to([found, found._replace(testlet_sd=1.15 * found.testlet_sd)])
            start = mode.point
        return self.program.find_mode(start)

    def _first_guess(self) -> Parameters:
        """The sketch on the reported scale. It understates SDs, so they get some room."""
        rough, unit = self.sketch.parameters, unit_guess(self.item_data)
        return rough._replace(
            theta_sd=self.problem.structure.theta_sd or 1.2 * rough.theta_sd / unit,
            coefficient=rough.coefficient / unit,
            testlet_sd=np.fmax(1.3 * rough.testlet_sd / unit, self.problem.structure.fixed_sd),
            difficulty=rough.difficulty / unit,
            slope=1.2 * rough.slope * unit,
        )


def flattened(point: Point) -> Floats:
    return np.concatenate(list(point.values()))


def unflattened(like: Point, rows: Floats) -> Point:
    """The inverse of `flattened`, along the last axis."""
    ends = np.cumsum([len(values) for values in like.values()])
    return dict(zip(like, np.split(rows, ends[:-1], axis=-1), strict=True))
