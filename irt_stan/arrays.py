"""Array types and helpers that several layers share."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Rows = Ints | slice  # a slice copies nothing

_AT_ONCE = 60_000


def distinct_rows(matrix: sparse.csr_array) -> tuple[Ints, Ints]:
    """The first row of each kind, in order of appearance, and every row's kind."""
    return distinct_signatures(matrix @ projections(matrix.shape[1]))


def projections(width: int) -> Floats:
    """Two random ones, on which rows differ unless they agree to rounding.

    They are whole numbers, so that a sum of counts comes out the same in any order.
    """
    return np.random.default_rng(0).integers(-(2**36), 2**36, (width, 2)).astype(float)


def distinct_signatures(projected: Floats) -> tuple[Ints, Ints]:
    """As `distinct_rows`, from rows' `projections`."""
    kind = pd.factorize(np.ascontiguousarray(projected).view(np.complex128)[:, 0])[0]
    return first_of_each(kind), kind


def distinct_cases(*columns: NDArray[Any] | float) -> tuple[Ints, Ints]:
    """As `np.unique` by rows gives `index` and `inverse`, but many times as fast."""
    kind, count = None, 1
    for codes, more in filter(None, map(_coded, columns)):
        if kind is None:
            kind = codes
        else:
            kind = np.multiply(kind, more, dtype=np.intp)
            kind += codes
        if (count := count * more) > len(kind):
            used, kind = numbered(kind)
            count = len(used)
    kind = np.zeros(np.shape(columns[0]), dtype=np.intp) if kind is None else numbered(kind)[1]
    return first_of_each(kind), kind


def _coded(column: NDArray[Any] | float) -> tuple[Ints, int] | None:
    """Numbers from 0 that rise with the values, and a bound on them. None if all are one."""
    if not isinstance(column, np.ndarray) or not column.size or column.strides == (0,):
        return None
    if (low := column.min()) == (high := column.max()):
        return None
    if low >= 0 and high <= len(column):
        whole = column if column.dtype.kind == "i" else column.astype(np.min_scalar_type(int(high)))
        if whole is column or np.array_equal(whole, column):
            return whole, int(high) + 1
    codes, values = pd.factorize(column, sort=True)
    return codes, len(values)


def first_of_each(kind: Ints) -> Ints:
    """The place where each number first occurs. None up to the largest is missing."""
    first = np.full(kind.max(initial=-1) + 1, len(kind))
    step = max(_AT_ONCE, len(first))
    for start in range(0, len(kind), step):
        own = kind[start : start + step]
        np.minimum.at(first, own, np.arange(start, start + len(own)))
        if first.max() < len(kind):  # which is usually long before the end
            break
    return first


def numbered(values: Ints) -> tuple[Ints, Ints]:
    """As `np.unique` with its inverse, but with no sort, for numbers that are not negative."""
    if (bound := int(values.max(initial=0)) + 1) > 4 * len(values):
        return np.unique(values, return_inverse=True)
    occurs = np.zeros(bound, dtype=bool)
    occurs[values] = True
    places = values.astype(np.intp, copy=False) if occurs.all() else (np.cumsum(occurs) - 1)[values]
    return np.flatnonzero(occurs), places


def incidence(
    row: Ints, column: Ints, shape: tuple[int, int], values: Floats | None = None
) -> sparse.csr_array:
    """With `values`, or else ones, at these places. A place may be there twice."""
    values = np.ones(len(row)) if values is None else values
    if not is_sorted(row):
        return sparse.csr_array((values, (row, column)), shape)
    ends = np.searchsorted(row, np.arange(shape[0] + 1))
    return sparse.csr_array((values, column.astype(np.int32), ends.astype(np.int32)), shape)


def is_rising(values: Ints) -> bool:
    return bool((values[1:] > values[:-1]).all())


def is_sorted(values: Ints) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def sum_by(group: Ints, values: Floats | Mask, n_groups: int) -> Floats:
    return np.bincount(group, values, n_groups).astype(float, copy=False)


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
    size, within = (
        np.diff(ends).repeat(n_bins),
        np.arange(n_bins.sum()) - starts(n_bins)[:-1].repeat(n_bins),
    )
    filled = -within * size // n_bins.repeat(n_bins) - -(within + 1) * size // n_bins.repeat(n_bins)
    found = np.empty(len(key), np.min_scalar_type(n_bins.sum()))
    key &= 2**of_place - 1
    found[key] = np.arange(len(filled), dtype=found.dtype).repeat(filled)
    return found


def starts(lengths: Ints | list[int]) -> Ints:
    """Where each of some consecutive runs begins, and where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.intp)


def normal_nodes(count: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes and weights for the mean of a function of a standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def ratio(part: Floats, whole: Floats) -> Floats:
    """NaN where there is nothing to divide by."""
    return part / np.where(whole > 0, whole, np.nan)
