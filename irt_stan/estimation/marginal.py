"""The marginal engine: stan/marginal.stan on a grid that suits the data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from irt_stan.arrays import Floats, Ints, starts, sum_by
from irt_stan.estimation.item_data import StanData, item_data, point_without_priors, unit_guess
from irt_stan.estimation.sketch import sketch
from irt_stan.estimation.stan import Mode, Point, Program
from irt_stan.model.cells import Cells, build_cells
from irt_stan.model.fit import parameters_of
from irt_stan.model.grid import choose_grid, grid_error
from irt_stan.model.problem import Parameters, Problem
from irt_stan.model.quadrature import Grid, Quadrature
from irt_stan.progress import log

_MOST_REGRIDS = 6
# A grid is chosen well within the tolerance, so that it still holds when the parameters move.
_HEADROOM = 10


class Marginal:
    """A problem loaded into the marginal program."""

    def __init__(
        self, problem: Problem, program: Program, tolerance: float, start: Parameters | None = None
    ) -> None:
        self.problem, self.program, self.tolerance = problem, program, tolerance
        self.cells = build_cells(problem)
        self.sketch = sketch(problem)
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


def marginal_data(problem: Problem, cells: Cells, grid: Grid) -> StanData:
    groups, patterns = cells.groups, cells.patterns
    blocks = [block for group in groups for block in group.blocks]
    block_nodes = np.repeat(grid.nodes, [len(group.blocks) for group in groups])
    column_nodes = np.repeat(block_nodes, [block.n_columns for block in blocks])
    position = starts(column_nodes)
    forms = _column_sums([group.forms for group in groups], position)
    sums = _column_sums([group.cells for group in groups], position)
    first_form = starts([group.forms.shape[0] for group in groups])
    totals = _item_totals(problem)
    return {
        "n_blocks": len(blocks),
        "likelihood": [block.likelihood.code for block in blocks],
        "alike": [int(block.alike) for block in blocks],
        "inflated": [int(block.likelihood.inflated) for block in blocks],
        "block_nodes": block_nodes,
        "block_start": starts([len(block.items) for block in blocks]),
        "table_start": position[starts([block.n_columns for block in blocks])],
        "block_item": np.concatenate([block.items for block in blocks]) + 1,
        "n_totals": totals.shape[1],
        "totals": totals,
        "n_bounds": sum(len(block.bounds.item) for block in blocks),
        "bound_start": starts([len(block.bounds.item) for block in blocks]),
        "bound_item": np.concatenate([block.items[block.bounds.item] for block in blocks]) + 1,
        "bound": np.concatenate([block.bounds.value for block in blocks]),
        "grid_step": grid.step,
        "n_forms": first_form[-1],
        "n_form_terms": len(forms[1]),
        "n_cells": patterns.shape[1],
        "n_cell_terms": len(sums[1]),
        "n_persons": patterns.shape[0],
        "n_person_cells": patterns.nnz,
        "groups": (
            list(grid.nodes),
            starts([len(group.form) for group in groups]),
            [int(group.is_quadratic) for group in groups],
        ),
        "forms": forms,
        "cells": sums,
        "form": np.concatenate([group.form + first_form[n] for n, group in enumerate(groups)]),
        "persons": (
            patterns.indptr,
            patterns.indices,
            cells.population,
            np.bincount(cells.pattern),
        ),
        "n_populations": len(cells.populations),
        "population": cells.populations,
        "use_kernel": 1,
    }


def _column_sums(by_group: list[sparse.csr_array], position: Ints) -> tuple[Ints, Ints, Floats]:
    first_column = starts([weights.shape[1] for weights in by_group])
    columns = [weights.indices + first_column[n] for n, weights in enumerate(by_group)]
    return (
        starts(np.concatenate([np.diff(weights.indptr) for weights in by_group])),
        position[np.concatenate(columns)],
        np.concatenate([weights.data for weights in by_group]),
    )


def _item_totals(problem: Problem) -> Floats:
    parts = [
        (problem.item[rows], likelihood.totals(problem.observed.take(rows)))
        for likelihood, rows in problem.by_likelihood()
    ]
    totals = np.zeros((len(problem.items.names), max(part.shape[1] for _, part in parts)))
    for item, part in parts:
        for column, values in enumerate(part.T):
            totals[:, column] += sum_by(item, values, len(totals))
    return totals
