"""Spacing testlets' nodes out. Theta's step is set by all of a person's responses, and the
likelihood of one testlet is much smoother than that.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

import numpy as np

from irt_stan.arrays import Floats
from irt_stan.integrate.cells import Cells
from irt_stan.integrate.grid import total_error
from irt_stan.integrate.quadrature import NARROWEST, STRIP, Grid, Quadrature
from irt_stan.integrate.tables import Cases
from irt_stan.model.items import Items
from irt_stan.model.problem import Parameters


def with_strides(
    items: Items, cells: Cells, grid: Grid, cases: Sequence[Parameters], tolerance: float
) -> Grid:
    """With as few nodes, over the same widths, as change no log likelihood by over `tolerance`.

    The cases have each testlet's SD at both ends of its likely range.
    """
    testlets = [
        number
        for number, own in enumerate(cells.sections)
        if number and own.tables and not (own.is_quadratic or own.is_bifactor)
    ]
    if not testlets:
        return grid
    quadrature, each = Quadrature(items, cells, grid), Cases.of(items, cases)
    masses = np.array([*quadrature.masses(cases)])
    change: Floats = np.zeros((len(cases), len(cells.pattern)))
    for done, number in enumerate(testlets, 1):
        allowed = tolerance * done / len(testlets)
        if found := _fewest_nodes(quadrature, number, each, masses, change, allowed):
            count, stride, change = found
            grid = grid.with_nodes(number, count, stride)
    return grid


def _fewest_nodes(
    quadrature: Quadrature,
    number: int,
    cases: Cases,
    masses: Floats,
    so_far: Floats,
    allowed: float,
) -> tuple[int, float, Floats] | None:
    """With their stride, and the change in log likelihood so far, by case and person."""
    grid, section = quadrature.grid, quadrature.cells.sections[number]
    mass = masses[:, quadrature.cells.pattern[section.persons]]
    before, sds = quadrature.log_curves(number, cases, grid), cases.testlet_sd[:, number - 1]
    # The effect must not fall between the nodes, even twice as far out as its likely range.
    longest = (sds.min() - np.ptp(sds) / 2) / NARROWEST / grid.step

    @cache
    def tried(count: int) -> tuple[int, float, Floats] | None:
        if (stride := grid.nodes[number] / count) > longest:
            return None
        after = quadrature.log_curves(number, cases, grid.with_nodes(number, count, stride))
        ratio, change = np.exp(after - before)[:, section.cell], so_far.copy()
        change[:, section.persons] += np.log(np.vecdot(mass, ratio))
        holds = all(total_error(own) <= allowed for own in change)
        return (count, stride, change) if holds else None

    counts = range(STRIP, grid.nodes[number], STRIP)
    place = bisect_left(counts, True, key=lambda count: tried(count) is not None)
    return tried(counts[place]) if place < len(counts) else None
