"""Values of responses as a wide matrix, a few thousand rows at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from irt_stan.arrays import Floats, Ints

MOST_COLUMNS = 1000
_CELLS_PER_BLOCK = 2_000_000


class Wide:
    """Cells with no response are 0, and repeated responses are averaged.

    Attributes:
        columns: those with at least `least` cells or, if they are too many, an even spread of them.
        n_eligible: how many have that many cells.
    """

    def __init__(self, row: Ints, column: Ints, least: int) -> None:
        width = int(column.max()) + 1
        cells, cell, repeats = np.unique(
            row.astype(np.int64) * width + column, return_inverse=True, return_counts=True
        )
        eligible = np.flatnonzero(np.bincount(cells % width) >= least)
        self.n_eligible = len(eligible)
        self.columns = eligible[:: max(1, -(-len(eligible) // MOST_COLUMNS))]
        self._cell, self._repeats = cell, repeats
        self._kept = np.flatnonzero(np.isin(cells % width, self.columns))
        row, column = np.divmod(cells[self._kept], width)
        self._place = row * len(self.columns) + np.searchsorted(self.columns, column)
        self._n_rows = int(row.max(initial=0)) + 1

    def blocks(self, values: Floats) -> Iterator[NDArray[np.float32]]:
        by_cell = (np.bincount(self._cell, values) / self._repeats)[self._kept]
        width = len(self.columns)
        height = _CELLS_PER_BLOCK // width
        for first in range(0, self._n_rows, height):
            block = np.zeros(min(height, self._n_rows - first) * width, dtype=np.float32)
            own = slice(*np.searchsorted(self._place, [first * width, (first + height) * width]))
            block[self._place[own] - first * width] = by_cell[own]
            yield block.reshape(-1, width)

    def gram(self, values: Floats) -> Floats:
        """The sum over rows of the product of every two columns."""
        return sum((block.T @ block for block in self.blocks(values)), np.zeros(()))
