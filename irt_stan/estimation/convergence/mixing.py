"""Rank-normalised R-hat and effective sample sizes (Vehtari et al., 2021).

These equal ArviZ's, which takes one parameter at a time: too slow for every pupil of a cohort.
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri

from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.estimation.fit import Mixing
from irt_stan.threads import in_threads

_CHUNK = 48  # members, whose arrays stay in the cache


def mixing(draws: Floats) -> Mixing:
    """`draws` has the shape (chain, draw, member)."""
    chunks = [draws[:, :, n : n + _CHUNK] for n in range(0, draws.shape[2], _CHUNK)]
    return Mixing(*np.concatenate([np.empty((3, 0)), *in_threads(_mixing, chunks)], axis=1))


def ebfmi(energy: Floats) -> Floats:
    """For each chain."""
    return np.asarray((np.diff(energy, axis=1) ** 2).mean(axis=1) / energy.var(axis=1, ddof=1))


def _mixing(draws: Floats) -> Floats:
    whole = np.array(draws.transpose(2, 0, 1), dtype=float, order="C")
    half = whole.shape[2] // 2
    split = np.concatenate([whole[:, :, :half], whole[:, :, -half:]], axis=1)
    flat = split.reshape(len(split), -1)
    place = np.argsort(flat, axis=1) + _row_starts(flat)
    ranked = flat.take(place)
    bulk = _normal_scores(ranked, place).reshape(split.shape)
    # These fall and then rise, so a stable sort has only to merge the two runs.
    distance = np.abs(ranked - _quantile(ranked, 0.5)[:, None])
    order = np.argsort(distance, axis=1, stable=True) + _row_starts(flat)
    folded = _normal_scores(distance.take(order), place.take(order)).reshape(split.shape)
    if whole.size > split.size:
        ranked = np.sort(whole.reshape(len(whole), -1))
    low, high = (_quantile(ranked, share)[:, None, None] for share in (0.05, 0.95))
    with np.errstate(divide="ignore", invalid="ignore"):
        rhat = np.maximum(_rhat(bulk), _rhat(folded))
        tail = np.minimum(_ess_of_share(split <= low), _ess_of_share(split <= high))
        return np.where(np.isnan(ranked[:, -1]), np.nan, [rhat, _ess(bulk), tail])


def _row_starts(table: Floats) -> Ints:
    return np.arange(0, table.size, table.shape[1])[:, None]


def _quantile(ranked: Floats, share: float) -> Floats:
    below, beyond = divmod(share * (ranked.shape[1] - 1), 1)
    low, high = ranked[:, int(below) : int(below) + 2].T
    # Rounded as NumPy's median is, which decides whether the two middle draws tie when folded.
    return (low + high) / 2 if beyond == 0.5 else low + beyond * (high - low)


def _normal_scores(ranked: Floats, place: Ints) -> Floats:
    """Each row of `ranked` is in order, and `place` says where each value came from."""
    n = ranked.shape[1]
    by_twice_position = ndtri((np.arange(2 * n - 1) / 2 + 1 - 3 / 8) / (n + 1 / 4))
    scores = np.empty(ranked.size)
    scores[place] = by_twice_position[::2]
    # Tied draws share the mean of their first and last positions.
    repeats = np.zeros(ranked.shape, dtype=bool)
    repeats[:, 1:] = ~(ranked[:, 1:] > ranked[:, :-1])
    tied = np.flatnonzero(repeats | np.roll(repeats, -1))
    first = np.flatnonzero(~repeats.take(tied))
    length = np.diff(first, append=len(tied))
    scores[place.take(tied)] = by_twice_position[2 * (tied[first] % n) + length - 1].repeat(length)
    return scores


def _rhat(x: Floats) -> Floats:
    n = x.shape[2]
    within = x.var(axis=2, ddof=1).mean(axis=1)
    return np.asarray(np.sqrt((n - 1) / n + x.mean(axis=2).var(axis=1, ddof=1) / within))


def _ess_of_share(below: Mask) -> Floats:
    """Ties can put every draw at or below a quantile, and that share then has no error."""
    return np.where(below.all(axis=(1, 2)), below[0].size, _ess(1.0 * below))


def _ess(x: Floats) -> Floats:
    _, chains, n = x.shape
    means = x.mean(axis=2, keepdims=True)
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(x - means, length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = fft.irfft(power, length)[:, :n] / n
    within = covariance[:, :1] * n / (n - 1)
    rho = 1 - (within - covariance) / (covariance[:, :1] + means.var(axis=1, ddof=1))
    rho[:, 0] = 1

    # Geyer's rule: sum pairs of lags while they are positive, and never let a pair rise.
    n_pairs = (n - 1) // 2
    even, odd = rho[:, 0 : 2 * n_pairs : 2], rho[:, 1 : 2 * n_pairs : 2]
    pairs = even + odd
    counted = np.logical_and.accumulate(pairs > 0, axis=1)
    counted[:, -1] = False
    last = np.arange(len(x)), counted.sum(axis=1)
    leftover = np.where(pairs[last] >= 0, even[last], np.maximum(even[last], 0))
    time = -1 + 2 * (np.minimum.accumulate(pairs, axis=1) * counted).sum(axis=1) + leftover
    return np.asarray(chains * n / np.maximum(time, 1 / np.log10(chains * n)))
