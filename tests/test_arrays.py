"""The quick array helpers against the plain NumPy that they stand for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from irt_stan import distinct
from irt_stan.analysis import bins
from irt_stan.integrate.packed import Packed, packed

COLUMNS = {
    "scores": lambda rng: 1.0 * rng.integers(3, size=400),
    "small codes": lambda rng: rng.integers(127, size=400).astype(np.int8),
    "far apart": lambda rng: rng.choice([0, 399, 10**9], 400),
    "negative": lambda rng: rng.integers(-2, 2, 400),
    "fractions": lambda rng: rng.choice([0.25, 0.5, 1, 300.5], 400),
    "constant": lambda rng: np.broadcast_to(7.0, 400),
}


@pytest.mark.parametrize("first", COLUMNS)
def test_distinct_cases_are_numpys_unique_rows(first, monkeypatch):
    monkeypatch.setattr(distinct, "_AT_ONCE", 7)
    rng = np.random.default_rng(1)
    for others in ([], *([name] for name in COLUMNS), list(COLUMNS)):
        columns = [COLUMNS[name](rng) for name in (first, *others)]
        expected = np.unique(np.column_stack(columns), True, True, axis=0)[1:]
        for found, own in zip(distinct.distinct_cases(*columns), expected, strict=True):
            assert_array_equal(found, own)


@pytest.mark.parametrize("offset", [0, -1e9])
def test_equal_bins_follow_a_stable_sort_within_each_group(offset, monkeypatch):
    monkeypatch.setattr(bins, "_AT_ONCE", 70)
    rng = np.random.default_rng(1)
    values, group = offset + rng.normal(size=999).round(1), rng.integers(40, size=999)
    n_bins, expected = rng.integers(1, 12, 40), np.empty(999)
    for number, count in enumerate(n_bins):
        rows = np.flatnonzero(group == number)
        rows = rows[np.argsort(values[rows], stable=True)]
        expected[rows] = n_bins[:number].sum() + np.arange(len(rows)) * count // len(rows)
    assert_array_equal(bins.equal_bins(values, n_bins, group), expected)
    assert_array_equal(bins.equal_bins(np.ones(6), np.array([3])), [0, 0, 1, 1, 2, 2])


@pytest.mark.parametrize(("top", "is_packed"), [(1, True), (4, True), (1.5, False), (5000, False)])
def test_a_packed_table_has_the_same_products(top, is_packed):
    rng = np.random.default_rng(1)
    table = np.minimum(rng.integers(np.ceil(top) + 1, size=(9000, 53)), float(top))
    found, right, left = packed(sparse.csr_array(table)), rng.normal(size=53), rng.normal(size=9000)
    assert isinstance(found, Packed) == is_packed
    assert_allclose(found @ right, table @ right, atol=1e-9)
    assert_allclose(left @ found, left @ table, atol=1e-9)
