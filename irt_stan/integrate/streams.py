"""Random numbers for each person, which depend on nothing but their id, the seed and the draw."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from irt_stan.arrays import Floats, Ints

type Keys = NDArray[np.uint64]

_CELLS, _TAIL = 2**14, 2.5
_QUANTILES = ndtri(np.arange(_CELLS + 1).clip(0.5, _CELLS - 0.5) / _CELLS)
_RISES = np.diff(_QUANTILES)


def person_keys(persons: Sequence[str], seed: int) -> Keys:
    digests = (hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=8) for name in persons)
    return np.frombuffer(b"".join(digest.digest() for digest in digests), dtype="<u8")


def uniforms(keys: Keys, draws: Ints) -> Floats:
    """Two for each person and draw, from a SplitMix64 stream of each person's own.

    NumPy's generators cannot step thousands of streams at once.
    """
    x = keys[:, None] + (draws + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x ^= x >> np.uint64(shift)
        x *= np.uint64(factor)
    x ^= x >> np.uint64(31)
    halves = np.array([x >> np.uint64(32), x], dtype=np.uint32) + 0.5
    halves *= 2.0**-32
    return halves


def normal_streams(persons: Sequence[str], seed: int, draws: Iterable[int]) -> Floats:
    """Standard normals of shape (draw, person)."""
    return ndtri(uniforms(person_keys(persons, seed), np.array(list(draws), dtype=int))[0].T)


def quick_normals(uniform: Floats) -> Floats:
    """`ndtri` to within 4e-6, in a third of its time: interpolated, except in the tails."""
    found = uniform * _CELLS
    cell = found.astype(np.intp)
    found -= cell
    found *= _RISES.take(cell)
    found += _QUANTILES.take(cell)
    tails = np.flatnonzero(np.abs(found) > _TAIL)
    found.put(tails, ndtri(uniform.take(tails)))
    return found
