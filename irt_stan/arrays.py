"""Array types and helpers that several layers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Rows = Ints | slice  # a slice copies nothing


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
