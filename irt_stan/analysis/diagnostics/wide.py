"""Values of responses as a wide matrix, a few thousand rows at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from irt_stan.arrays import Floats, Ints, starts
from irt_stan.model.places import Cycle, Places
from irt_stan.threads import in_threads

MOST_COLUMNS = 1000
_CELLS_PER_BLOCK = 300_000


class Block(NamedTuple):
    """Some rows, and those of the columns that they fill. `table` lays out their values."""

    rows: Ints
    columns: Ints
    table: Callable[[Floats], NDArray[np.float32]]


class Wide:
    """Cells with no response are 0, and repeated responses are averaged.

    Attributes:
        columns: those with at least `least` cells or, if they are too many, an even spread of them.
        n_eligible: how many have that many cells.
    """

    def __init__(self, row: Places, column: Places, least: int) -> None:
        self.is_complete, cells = isinstance(column, Cycle), column.count
        if not self.is_complete:
            places = row.index.astype(np.int32), column.index.astype(np.int32)
            repeats = sparse.csr_array((np.ones(len(row.index), dtype=np.float32), places))
            cells = np.bincount(repeats.indices, minlength=column.size)
        eligible = np.flatnonzero(cells >= least)
        self.n_eligible, every = len(eligible), max(1, -(-len(eligible) // MOST_COLUMNS))
        self.columns = eligible[::every]
        height = max(_CELLS_PER_BLOCK // max(len(self.columns), 1), len(self.columns))
        parts = [slice(at, at + height) for at in range(0, row.size, height)]
        if self.is_complete:
            self._blocks = [_of_table(row.size, column.size, own, every) for own in parts]
        else:
            position = np.full(column.size, -1, dtype=np.int32)
            position[self.columns] = np.arange(len(self.columns))
            self._blocks = _of_like_rows(row, position[column.index], 1 / repeats[places], parts)

    def total(self, of_block: Callable[[Block], Floats]) -> Floats:
        """Over the blocks, of arrays whose last two axes are a block's columns."""
        width, total = len(self.columns), np.zeros(0)
        for block, part in zip(self._blocks, in_threads(of_block, self._blocks), strict=True):
            total = total if total.size else np.zeros((*part.shape[:-2], width, width), part.dtype)
            if len(block.columns) == width:
                total += part
            else:
                total[..., block.columns[:, None], block.columns] += part
        return total

    def grams(self, values: Floats, count: int) -> Floats:
        """The `gram` of each of `count` sets of rows, which are dealt out in turn."""

        def of_block(block: Block) -> Floats:
            table = block.table(values)
            dealt = (table[block.rows % count == number] for number in range(count))
            return np.array([own.T @ own for own in dealt])

        return self.total(of_block)

    def gram(self, values: Floats) -> Floats:
        """The sum over rows of the product of every two columns."""
        return self.total(lambda block: ((own := block.table(values)).T @ own).astype(float))


def _of_table(height: int, width: int, rows: slice, every: int) -> Block:
    def table(values: Floats) -> NDArray[np.float32]:
        return np.ascontiguousarray(values.reshape(height, -1)[rows, ::every], dtype=np.float32)

    return Block(np.arange(*rows.indices(height)), np.arange(-(-width // every)), table)


def _of_like_rows(row: Places, position: Ints, share: Floats, parts: list[slice]) -> list[Block]:
    """Those who took one booklet go together, so that a block has few of the columns.

    `position` is each response's column, or -1.
    """
    order = np.argsort(row.mean(1.0 * position), kind="stable")
    rank = np.argsort(order).astype(np.int32)[row.index]
    used = np.argsort(rank, kind="stable").astype(np.int32)
    used = used[position[used] >= 0]
    first = starts(np.bincount(rank[used], minlength=row.size))

    def block(rows: slice) -> Block:
        ends = first[rows.start : rows.stop + 1]
        own = used[ends[0] : ends[-1]]
        is_filled = np.bincount(position[own]) > 0
        place, shares = (is_filled.cumsum(dtype=np.int32) - 1)[position[own]], share[own]
        shape = len(ends) - 1, int(is_filled.sum())

        def table(values: Floats) -> NDArray[np.float32]:
            cells = values[own].astype(np.float32, copy=False) * shares
            return sparse.csr_array((cells, place, ends - ends[0]), shape).toarray()

        return Block(order[rows], np.flatnonzero(is_filled), table)

    return [*map(block, parts)]
