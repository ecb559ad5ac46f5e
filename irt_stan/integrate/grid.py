"""Choosing a grid from the data: the smallest that a finer or wider one agrees with."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from irt_stan.arrays import Floats
from irt_stan.errors import IrtStanError
from irt_stan.integrate.cells import Cells
from irt_stan.integrate.quadrature import STRIP, Grid, Quadrature
from irt_stan.integrate.weighted_sums import Knots, has_weighted_sums, weighted_sums
from irt_stan.model.items import Items
from irt_stan.model.problem import Parameters

_FIRST_REACH = 4.5  # prior SDs on each side
SMALLEST_SD = 0.05  # a grid for a narrower prior would only be needlessly fine
_FIRST_LAYERS = 15
_MOST_NODES = 2048
_MOST_VALUES = 1e8  # cells times nodes


class GridTooLargeError(IrtStanError):
    pass


def choose_grid(items: Items, cells: Cells, cases: Sequence[Parameters], tolerance: float) -> Grid:
    """A grid whose error in the log likelihood is within `tolerance` in each of the cases."""
    smallest = SMALLEST_SD * min(cases[0].logit(items), 1)
    spread = np.max([ability_sds(case, smallest) for case in cases], axis=0)
    step = max(min(float(case.group_sds.min()) for case in cases), smallest)
    reach, layers = _FIRST_REACH, _FIRST_LAYERS * bool(items.has_testlet_slope.any())
    margin = max(np.abs(case.prior_mean(cells.populations)).max() for case in cases) / 2
    grid = _grid(step, reach * spread + margin, layers, cells)
    for case in cases:
        on = lru_cache(3)(_log_lik_by_grid(items, cells, case))  # a wider reach may add no node
        while True:
            log_lik = on(grid)
            # Width comes first, since a finer grid also disagrees with one that is too narrow.
            if total_error(log_lik - on(_wider(grid))) > tolerance:
                reach *= 1.12
            elif (error := total_error(log_lik - on(grid.finer()))) > tolerance:
                step *= 0.6 if error > 1e3 * tolerance else 0.88
            elif layers and total_error(log_lik - on(_deeper(grid))) > tolerance:
                layers += 2 * (layers // 7)
            else:
                break
            grid = _grid(step, reach * spread + margin, layers, cells)
    return grid


def grid_error(items: Items, cells: Cells, grid: Grid, case: Parameters) -> float:
    """The change in log likelihood on a grid twice as fine and half as wide again."""
    on = _log_lik_by_grid(items, cells, case)
    return total_error(on(grid) - on(_deeper(_wider(grid)).finer()))


def for_persons(grid: Grid, case: Parameters) -> Grid:
    """A grid that the population has outgrown may hold its likelihood, yet cut posteriors short."""
    reach = grid.step * (grid.nodes[0] - 1) / 2
    return grid if reach >= _FIRST_REACH * ability_sds(case)[0] else _wider(grid)


def ability_sds(case: Parameters, smallest: float = SMALLEST_SD) -> Floats:
    return np.hypot(max(float(case.group_sds.max()), smallest), np.append(0, case.testlet_sd))


def _grid(step: float, half_widths: Floats, layers: int, cells: Cells) -> Grid:
    nodes = STRIP * np.ceil((2 * half_widths / step + 1) / STRIP).astype(int)
    nodes[[each.is_quadratic or each.is_bifactor for each in cells.sections]] = nodes[0]
    values = nodes @ [
        len(each.form) * (layers if each.is_bifactor else 1) for each in cells.sections
    ]
    if nodes.max() > _MOST_NODES or values > _MOST_VALUES:
        raise GridTooLargeError(
            f"Integrating persons out would take a grid of {nodes.max():,} nodes, because "
            "abilities are known very precisely or spread very widely. Use hmc with "
            'engine = "joint", which needs no grid.'
        )
    return Grid(float(step), tuple(int(n) for n in nodes), layers=layers)


def _wider(grid: Grid) -> Grid:
    return replace(grid, nodes=tuple(n + n // 2 for n in grid.nodes))


def _deeper(grid: Grid) -> Grid:
    return replace(grid, layers=grid.layers + 2 * (grid.layers // 4))


def _log_lik_by_grid(items: Items, cells: Cells, case: Parameters) -> Callable[[Grid], Floats]:
    """Of each person."""
    sums = weighted_sums(items, cells, case) if has_weighted_sums(cells) else None

    def on(grid: Grid) -> Floats:
        quadrature = Quadrature(items, cells, grid)
        found = quadrature.posterior(case) if sums is None else Knots(quadrature, case, sums)
        return found.log_lik[cells.pattern]

    return on


def total_error(by_person: Floats) -> float:
    """The total, or more if persons' errors happen to cancel or one person's stands out."""
    return float(max(abs(by_person.sum()), np.linalg.norm(by_person), 4 * abs(by_person).max()))
