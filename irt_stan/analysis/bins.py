"""Bins of equal count."""

import numpy as np

from irt_stan.arrays import Floats, Ints, starts

_AT_ONCE = 60_000


def equal_bins(values: Floats, n_bins: Ints, group: Ints | None = None) -> Ints:
    """Each value's bin, among equally full ones of its group. They are numbered group by group.

    Values that are tied, to about a ten-millionth of their range, go in their order.
    """
    # Sorting whole numbers that hold group, value and place is several times as fast as argsort.
    of_place, of_group = len(values).bit_length(), len(n_bins).bit_length()
    of_value, low = min(63 - of_place - of_group, 50), values.min()
    scale = (2**of_value - 2) / (values.max() - low or 1)
    key = np.empty(len(values), dtype=np.int64)
    for first in range(0, len(key), _AT_ONCE):
        own = key[rows := slice(first, first + _AT_ONCE)]
        own[:] = (values[rows] - low) * scale
        own += 0 if group is None else group[rows].astype(np.int64) << of_value
        own <<= of_place
        own += np.arange(first, first + len(own))
    key.sort()
    ends = np.searchsorted(key, np.arange(len(n_bins) + 1) << (of_value + of_place))
    owner = np.arange(len(n_bins)).repeat(n_bins)
    within = np.arange(len(owner)) - starts(n_bins)[owner]
    begins = ends[owner] + (within * np.diff(ends)[owner] + n_bins[owner] - 1) // n_bins[owner]
    filled = np.diff(begins, append=len(key))
    found = np.empty(len(key), np.min_scalar_type(n_bins.sum()))
    key &= 2**of_place - 1
    found[key] = np.arange(len(filled), dtype=found.dtype).repeat(filled)
    return found
