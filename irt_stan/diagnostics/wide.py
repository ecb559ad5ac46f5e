"""Values of responses as a wide matrix, a few thousand rows at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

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
        self._places = row.astype(np.int32), column.astype(np.int32)
        self._repeats = sparse.csr_array((np.ones(len(row), dtype=np.float32), self._places))
        eligible = np.flatnonzero(np.bincount(self._repeats.indices) >= least)
        self.n_eligible = len(eligible)
        self.columns = eligible[:: max(1, -(-len(eligible) // MOST_COLUMNS))]

    def blocks(self, values: Floats) -> Iterator[NDArray[np.float32]]:
        cells = sparse.csr_array((values.astype(np.float32), self._places))
        cells.data /= self._repeats.data
        height = _CELLS_PER_BLOCK // len(self.columns)
        for first in range(0, cells.shape[0], height):
            yield cells[first : first + height][:, self.columns].toarray()

    def gram(self, values: Floats) -> Floats:
        """The sum over rows of the product of every two columns."""
        return sum((block.T @ block for block in self.blocks(values)), np.zeros(()))
