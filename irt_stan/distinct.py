"""Numbering the distinct rows or values of large arrays, mostly with no sort."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from irt_stan.arrays import Floats, Ints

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
