"""Whose each response is, for sums by person or by item and for the way back.

Methods take the `rows` of one of `batches_of`, or all.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from irt_stan.arrays import Floats, Ints, Mask, Rows, is_sorted, ratio, starts, sum_by

ALL = slice(None)


class Places:
    """Each response's `index` among `size` members. The subclasses only save time."""

    def __init__(self, index: Ints, size: int) -> None:
        self.index, self.size = index, size

    @cached_property
    def count(self) -> Ints:
        return np.bincount(self.index, minlength=self.size)

    def spread[Values: (Floats, Mask)](self, of_members: Values, rows: slice = ALL) -> Values:
        return of_members.take(self.index[rows])

    def each(self, operation: np.ufunc, values: Floats, of_members: Floats) -> Floats:
        """`operation(value, its member's)` for every response, in the values' precision."""
        return np.asarray(operation(values, self.spread(of_members.astype(values.dtype))))

    def span(self, rows: slice) -> slice:
        """The members that `total` gives for these rows."""
        return ALL

    def total(self, values: Floats | Mask, rows: slice = ALL) -> Floats:
        return sum_by(self.index[rows], values, self.size)

    def mean(self, values: Floats) -> Floats:
        return ratio(self.total(values), 1.0 * self.count)

    def members(self) -> Iterator[Rows]:
        """The responses of each."""
        yield from np.split(np.argsort(self.index, kind="stable"), np.cumsum(self.count)[:-1])


class Runs(Places):
    """Members follow each other, and none is without a response."""

    @cached_property
    def _starts(self) -> Ints:
        return np.searchsorted(self.index, np.arange(self.size + 1))

    @cached_property
    def count(self) -> Ints:
        return np.diff(self._starts)

    def spread[Values: (Floats, Mask)](self, of_members: Values, rows: slice = ALL) -> Values:
        span = self.span(rows)
        return of_members[span].repeat(self.count[span])

    def span(self, rows: slice) -> slice:
        own = self.index[rows]
        return slice(own[0], own[-1] + 1)

    def total(self, values: Floats | Mask, rows: slice = ALL) -> Floats:
        first = self._starts[self.span(rows)]
        return np.add.reduceat(_as_floats(values), first - first[0]).astype(float, copy=False)


class EvenRuns(Runs):
    """Every member has as many responses."""

    def total(self, values: Floats | Mask, rows: slice = ALL) -> Floats:
        return _row_sums(values.reshape(-1, self.count[0]))


class Cycle(Places):
    """Every person has each member once, in order."""

    @cached_property
    def count(self) -> Ints:
        return np.full(self.size, len(self.index) // self.size)

    def spread[Values: (Floats, Mask)](self, of_members: Values, rows: slice = ALL) -> Values:
        return np.tile(of_members, len(self.index[rows]) // self.size)

    def each(self, operation: np.ufunc, values: Floats, of_members: Floats) -> Floats:
        return np.ravel(operation(values.reshape(-1, self.size), of_members.astype(values.dtype)))

    def total(self, values: Floats | Mask, rows: slice = ALL) -> Floats:
        return _row_sums(values.reshape(-1, self.size).T)

    def members(self) -> Iterator[Rows]:
        return (slice(first, None, self.size) for first in range(self.size))


class Sets(Places):
    """For sums over sets of the members of `places`. `has` is by set and member."""

    def __init__(self, places: Places, has: Mask) -> None:
        self.places, self.has, self.size = places, has, len(has)
        self.count = has @ places.count

    def total(self, values: Floats | Mask, rows: slice = ALL) -> Floats:
        return self.has[:, self.places.span(rows)] @ self.places.total(values, rows)


def _as_floats(values: Floats | Mask) -> Floats:
    return np.asarray(values, dtype=np.float32 if values.dtype == np.float32 else float)


def _row_sums(values: Floats | Mask) -> Floats:
    # `sum` is slow on short rows, and `@` keeps other threads waiting when its result is small.
    table = _as_floats(values)
    return np.asarray(np.dot(table, np.ones(table.shape[1], table.dtype)), dtype=float)


def in_runs(index: Ints, size: int) -> Places:
    runs = Runs(index, size)
    if not (len(index) and is_sorted(index) and runs.count.all()):
        return Places(index, size)
    return runs if np.ptp(runs.count) else EvenRuns(index, size)


def in_cycles(index: Ints, size: int, persons: Places) -> Places:
    is_even = isinstance(persons, EvenRuns) and persons.count[0] == size
    if is_even and (index.reshape(-1, size) == np.arange(size)).all():
        return Cycle(index, size)
    return Places(index, size)


def batches_of(persons: Places, size: int) -> list[slice]:
    """Of about `size` responses each. None divides a run."""
    count = len(persons.index)
    cuts = np.linspace(0, count, 2 + count // size).astype(int)
    if isinstance(persons, Runs):
        first = starts(persons.count)
        cuts = np.unique(first[np.searchsorted(first, cuts)])
    return [slice(*ends) for ends in pairwise(cuts.tolist())]
