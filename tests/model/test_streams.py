"""Each person's own random numbers."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri

from irt_stan.integrate.streams import quick_normals, uniforms


def splitmix64(state, steps):
    """Vigna's reference, in Python's own integers."""
    x = (state + steps * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def test_uniforms_are_the_halves_of_splitmix64():
    keys, draws = [0, 1234567, 2**64 - 1], [0, 1, 499]
    halves = [[divmod(splitmix64(key, n + 1), 2**32) for n in draws] for key in keys]
    found = uniforms(np.array(keys, dtype=np.uint64), np.array(draws))
    assert_array_equal(found, (np.moveaxis(halves, -1, 0) + 0.5) / 2**32)


def test_quick_normals_are_scipys_to_the_ends_of_the_tails():
    tail = np.geomspace(2.0**-33, 0.5, 20_000)
    uniform = np.array([tail, 1 - tail, np.random.default_rng(1).random(len(tail))]).T
    assert_allclose(quick_normals(uniform), ndtri(uniform), rtol=0, atol=4e-6)
