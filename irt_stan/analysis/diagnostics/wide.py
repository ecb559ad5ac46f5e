"""Values of responses as a wide matrix, a few thousand rows at a time."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from irt_stan.arrays import Floats, starts
from irt_stan.model.places import Cycle, Places
from irt_stan.threads import in_threads

MOST_COLUMNS = 1000
_CELLS_PER_BLOCK = 300_000


class Wide:
    """Cells with no response are 0, and repeated responses are averaged.

    Attributes:
        columns: those with at least `least` cells or, if they are too many, an even spread of them.
        n_eligible: how many have that many cells.
    """

    def __init__(self, row: Places, column: Places, least: int) -> None:
        self.is_complete, self._height = isinstance(column, Cycle), row.size
        cells = column.count
        if not self.is_complete:
            places = row.index.astype(np.int32), column.index.astype(np.int32)
            repeats = sparse.csr_array((np.ones(len(row.index), dtype=np.float32), places))
            cells = np.bincount(repeats.indices, minlength=column.size)
        eligible = np.flatnonzero(cells >= least)
        self.n_eligible, self._every = len(eligible), max(1, -(-len(eligible) // MOST_COLUMNS))
        self.columns = eligible[:: self._every]
        if not self.is_complete:
            position = np.full(column.size, -1, dtype=np.int32)
            position[self.columns] = np.arange(len(self.columns))
            order = np.argsort(row.index, kind="stable").astype(np.int32)
            self._used = order[position[column.index[order]] >= 0]
            self._share = 1 / repeats[places][self._used]
            self._position = position[column.index[self._used]]
            self._starts = starts(np.bincount(row.index[self._used], minlength=row.size))

    def total[Sum](self, of_block: Callable[[range], Sum]) -> Sum:
        """Over blocks of rows."""
        height = max(_CELLS_PER_BLOCK // len(self.columns), len(self.columns))
        blocks = [range(self._height)[at : at + height] for at in range(0, self._height, height)]
        return reduce(operator.iadd, in_threads(of_block, blocks))

    def block(self, values: Floats, rows: range) -> NDArray[np.float32]:
        if self.is_complete:
            table = values.reshape(self._height, -1)[rows.start : rows.stop, :: self._every]
            return np.ascontiguousarray(table, dtype=np.float32)
        ends = self._starts[rows.start : rows.stop + 1]
        own, shape = slice(ends[0], ends[-1]), (len(rows), len(self.columns))
        cells = values[self._used[own]].astype(np.float32, copy=False) * self._share[own]
        return sparse.csr_array((cells, self._position[own], ends - ends[0]), shape).toarray()

    def grams(self, values: Floats, count: int) -> NDArray[np.float32]:
        """The `gram` of each of `count` sets of rows, which are dealt out in turn."""

        def of_block(rows: range) -> NDArray[np.float32]:
            block = self.block(values, rows)
            dealt = (block[(number - rows.start) % count :: count] for number in range(count))
            return np.array([own.T @ own for own in dealt])

        return self.total(of_block)

    def gram(self, values: Floats) -> Floats:
        """The sum over rows of the product of every two columns."""
        return self.total(lambda rows: ((own := self.block(values, rows)).T @ own).astype(float))
