"""Products with a large table of small whole numbers, a few of its columns at a time.

A row's entries in each strip of columns are the digits of one number, so a product takes one
look-up for each strip, in a small table of all that the strip can hold.
"""

import numpy as np
from scipy import sparse

from irt_stan.arrays import Floats

_MOST_IN_A_STRIP = 1024  # patterns
_FEWEST_ENTRIES, _MOST_STRIPS = 200_000, 40  # the cost of packing grows with the strips


def packed(table: sparse.csr_array) -> "Packed | sparse.csr_array":
    """The table as it is, where that would be no quicker."""
    if table.nnz < _FEWEST_ENTRIES or table.data.min() < 0:
        return table
    base = max(table.data.max() + 1, 2)
    width = int(np.log(_MOST_IN_A_STRIP) / np.log(base) + 1e-9)
    strips = -(-table.shape[1] // max(width, 1))
    is_quicker = 2 * table.shape[0] * strips < table.nnz and strips <= _MOST_STRIPS
    if not (is_quicker and width and np.array_equal(table.data, table.data.astype(np.int8))):
        return table
    return Packed(table, int(base), width)


class Packed:
    """It takes `@` with a vector on either side."""

    __array_ufunc__ = None  # so that NumPy leaves `vector @ self` to us

    def __init__(self, table: sparse.csr_array, base: int, width: int) -> None:
        self._columns, powers = table.shape[1], base ** np.arange(width)
        strip, digit = np.divmod(np.arange(self._columns), width)
        as_numbers = 1.0 * powers[digit, None] * (strip[:, None] == np.unique(strip))
        self._numbers = np.ascontiguousarray((table @ as_numbers).T, dtype=np.intp)
        self._digits = 1.0 * (np.arange(base**width) // powers[:, None] % base)

    def __matmul__(self, vector: Floats) -> Floats:
        by_strip = np.pad(vector, (0, -len(vector) % len(self._digits)))
        total = np.zeros(self._numbers.shape[1])
        for sums, numbers in zip(
            by_strip.reshape(len(self._numbers), -1) @ self._digits, self._numbers, strict=True
        ):
            total += sums.take(numbers)
        return total

    def __rmatmul__(self, vector: Floats) -> Floats:
        sums = [np.bincount(numbers, vector, self._digits.shape[1]) for numbers in self._numbers]
        return (sums @ self._digits.T).ravel()[: self._columns]
