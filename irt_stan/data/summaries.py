"""Persons and items that are only the mean, sum, SD or count of the others.

The values decide. A name only stands in for evidence where a table is too small to rule out chance,
or where a real person could well have the same values, as with the highest scores.
"""

import re
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from irt_stan.arrays import Floats, Ints, Mask

_NAMES = {
    kind: rf"(?i)(?:.*[^a-z])?(?:{words})(?:[^a-z].*)?"
    for kind, words in {
        "mean": "means?|average|avg|percent|%",
        "sum": "(?:sub)?totals?|sum",
        "sd": "sd|std|stdev|deviation",
    }.items()
} | {
    "count": r"(?i)n|count",
    "order": r"(?i)(?:max|min)(?:imum)?(?: (?:score|points|marks?))?\W?|median|.*possible|out of",
}
# The chance that a real person matches so well. Hundreds of matches are tried, so the bar is high.
_CHANCE, _CHANCE_IF_LAST, _CHANCE_BESIDE_ONE = 1e-8, 1e-5, 1e-3
_EDGE = 8  # the most summaries that open or close a table
_MOST_NAMED, _LONGEST_RUN = 500, 48


class Summaries(NamedTuple):
    """`doubtful` have the name of one, and values that are close to it."""

    found: list[int]
    doubtful: list[int]


def is_named_as_one(names: pd.Index) -> Mask:
    return names.str.fullmatch("|".join(f"(?:{each[4:]})" for each in _NAMES.values()), case=False)


def could_hold_one(names: pd.Index, value: Floats) -> bool:
    """Among 0s and 1s, only a name would give one away. NaN is no value."""
    is_binary = ((value == 0) | (value == 1) | np.isnan(value)).all()
    return len(names) > 2 and bool(not is_binary or is_named_as_one(names).any())


def summaries(line: Ints, across: Ints, value: Floats, names: pd.Index, is_long: bool) -> Summaries:
    """Among the lines, from their cells in the file's order. A sample of those is enough."""
    if not could_hold_one(names, value):
        return Summaries([], [])
    if not len(places := np.flatnonzero(np.bincount(across, minlength=1) > 1)):
        return Summaries([], [])
    places = places[:: 1 + len(places) // int(np.clip(10**6 // len(names), 10, 100))]
    x, own = np.full((len(names), len(places)), np.nan), np.isin(across, places)
    x[line[own], np.searchsorted(places, across[own])] = value[own]
    order = np.arange(len(names))
    if is_long:  # where an item first appears depends on who missed it
        later = pd.Series(line[own]).groupby(across[own]).cumcount(ascending=False)
        order = np.argsort(-later.groupby(line[own]).mean().reindex(order).to_numpy(), stable=True)
        order = order[np.isfinite(x[order]).any(axis=1)]
    named = np.flatnonzero(is_named_as_one(names[order])).tolist()
    with np.errstate(all="ignore"):
        found, doubtful = _judged(x[order], names[order], named)
    return Summaries(sorted(order[found]), sorted(order[doubtful]))


def _judged(x: Floats, names: pd.Index, named: list[int]) -> Summaries:
    named = named if len(named) < min(_MOST_NAMED, len(x) - 1) else []
    kinds = {at: {k for k, own in _NAMES.items() if re.fullmatch(own, names[at])} for at in named}
    found, ranked, doubtful = set[int](), set[int](), set[int]()
    for suspects, others in _guesses(x, named):
        at_edge = {at for at in suspects if min(at, len(x) - 1 - at) < _EDGE}
        by_name = kinds if suspects <= kinds.keys() else {}
        chance = {at: others.chance(x[at], by_name.get(at, set())) for at in suspects}
        bar = _CHANCE_IF_LAST if suspects == {len(x) - 1} else _CHANCE / (1 if at_edge else len(x))
        if min(chance.values()) < bar:
            found |= {at for at in suspects if chance[at] < _CHANCE_BESIDE_ONE}
            after = {at for at in at_edge - found if at > min(suspects & found)}
            # A latecomer with every item right equals the highest scores too.
            after = {at for at in after if at in kinds or len(np.unique(x[at])) > 2}
            ranked |= {at for at in after if others.is_ranked(x[at])}
        for at in suspects & kinds.keys() if others.are_all else ():
            counts = at in at_edge if kinds[at] == {"order"} else bool(by_name)
            doubtful |= {at} if counts and others.is_like(x[at], kinds[at]) else set()
    for at, start, end in _subtotals(x):
        others = _Others(x[start:end], _moments(x[start:end]), np.ones(end - start, bool), False)
        found |= {at} if others.chance(x[at], set()) < _CHANCE / len(x) / _LONGEST_RUN else set()
    # Max is a pupil, unless he heads a table of marks. Beside a summary, "Points possible" is one.
    doubtful -= {
        at for at in doubtful if names[at].lower() in ("max", "min") and (at or np.nanmax(x) <= 1)
    }
    ranked |= {at for at in doubtful if found and kinds[at] == {"order"}}
    return Summaries(list(found | ranked), list(doubtful - found - ranked))


def _guesses(x: Floats, named: list[int]) -> Iterator[tuple[frozenset[int], "_Others"]]:
    """Lines that may be summaries, with those that they would sum up."""
    count, filled = len(x), np.nan_to_num(x)
    moments = _moments(x)
    gap = ((filled - filled.sum(axis=0) / moments[0].sum(axis=0)) ** 2).sum(axis=1)
    odd = (np.argmin(gap), np.argmax(gap), np.argmax(np.abs(filled - filled.round()).sum(axis=1)))
    edges = [range(count - k, count) for k in range(_EDGE + 1)] + [range(k) for k in range(1, 5)]
    guesses = [*edges, *([int(at)] for at in odd)]
    for guess in dict.fromkeys(frozenset([*g, *more]) for g in guesses for more in ((), named)):
        if 0 < len(guess) < count - 1:
            yield guess, _Others(x, moments, ~np.isin(np.arange(count), list(guess)), True)
    for at in named:  # as a class's average is of the pupils since the last one
        start = max((n + 1 for n in named if n < at - 1 and n + 1 not in named), default=0)
        if (kept := ~np.isin(np.arange(start, at), named)).sum() > 1:
            yield frozenset([at]), _Others(x[start:at], moments[:, start:at], kept, False)


def _subtotals(x: Floats) -> Iterator[tuple[int, int, int]]:
    """Lines near the sum or mean of a run: of the lines before, or for the last few of any."""
    count, sums = np.cumsum(np.pad(_moments(x[:, :12])[:2], ((0, 0), (1, 0), (0, 0))), axis=1)
    within, hits = max(np.nanstd(x[:, :12], axis=0).mean() / 20, 0.02), 0
    for length in range(2, min(_LONGEST_RUN, len(x) - 1) if x.shape[1] > 4 else 0):
        start = np.arange(len(x) - length)
        last = np.arange(len(x))[-_EDGE * (len(x) < _MOST_NAMED) or len(x) :]
        at, start = np.r_[start + length, last.repeat(len(start))], np.tile(start, 1 + len(last))
        total, n = sums[start + length] - sums[start], count[start + length] - count[start]
        near = [~(np.abs(x[at, :12] - own) > within).any(axis=1) for own in (total, total / n)]
        for hit in np.flatnonzero(np.any(near, axis=0) & (at >= start + length)):
            if (hits := hits + 1) > _MOST_NAMED:
                return
            yield int(at[hit]), int(start[hit]), int(start[hit]) + length


def _moments(x: Floats) -> Floats:
    return np.stack([np.isfinite(x), filled := np.nan_to_num(x), filled**2])


class _Others:
    def __init__(self, x: Floats, moments: Floats, kept: Mask, are_all: bool) -> None:
        self._x, self._kept, self.are_all = x, kept, are_all
        self.n, total, squares = kept.astype(float) @ moments
        self.mean = total / self.n
        scatter = np.maximum(squares - total * self.mean, 0)
        self.sd, variance = np.sqrt(scatter / self.n), scatter / np.maximum(self.n - 1, 1)
        spreads = (self.sd, np.sqrt(variance), variance, np.sqrt(variance / self.n))
        self.figures = [("mean", self.mean), ("mean", total / kept.sum()), ("sum", total)]
        self.figures += [("count", self.n), *(("sd", each) for each in spreads)]
        self._sample = x[np.flatnonzero(kept)[:50]]
        self._step = _step(self._sample)

    def chance(self, line: Floats, named: set[str]) -> float:
        """That a real line is as near to one of the figures. 0 if it has that figure's name too."""
        used = np.isfinite(line) & (self.n > 0)
        if not (self.sd[used] > 1e-9).any():
            return 1
        value, spread, chances = line[used], self.sd[used].mean(), [1.0]
        step, blur = _step(value), self._step / 2 * (self._step <= 0.01)  # others may be rounded
        for kind, figure in ((kind, figure[used]) for kind, figure in self.figures):
            # A whole number is no rounded mean of ones and zeros, but a typical person's score.
            within = 1e-9 + step / 2 * (step <= spread / 2)
            within += blur * (2 * np.sqrt(self.n[used].max()) if kind == "sum" else 1)
            if kind == "mean":  # which may be from before a score was corrected
                within = max(within, min(np.abs(value - figure).max(), spread / 20))
            if (hit := np.abs(value - figure) <= within).all() and kind in named:
                return 0
            # One cell may miss, as where a row of means meets a column of totals.
            if (misses := (~hit).sum()) <= (len(hit) > 3):
                chances.append(self._of_match(line, used, hit, within) * (30 * len(hit)) ** misses)
            times = value @ figure / (figure @ figure)  # a percentage is a multiple of one
            if kind in ("mean", "sum") and times > 0:
                is_fine = step <= times * max(spread, figure.std()) / 4
                within = 1e-9 + step * is_fine + 2 * times * blur
                if (hit := np.abs(value - times * figure) <= within).all():
                    chances.append(self._of_match(line, used, hit, within) * 1e4)
        return min(chances)

    def _of_match(self, line: Floats, used: Mask, hit: Mask, within: float) -> float:
        value, others = line[used], self._x[self._kept][:, used]
        units = np.rint(np.nan_to_num(np.r_[value, self._sample.ravel()]) * 1e7).clip(-1e18, 1e18)
        grain = np.gcd.reduce(units.astype(np.int64)) / 1e7  # 25, where all are 0, 25, 50 and so on
        width, sd = max(2 * within, grain), self.sd[used] + max(self._step, grain) / 2
        usual = width / sd * np.exp(-0.5 * ((value - self.mean[used]) / sd) ** 2) / 2.5
        n, gaps = self.n[used], np.abs(others - value)
        share = np.maximum((gaps <= within).sum(axis=0) / n, np.clip(usual, 1e-3 + 1 / n**3, 1))
        return 1 if (gaps <= 2 * within).all(axis=1).any() else share[hit].prod()

    def is_ranked(self, line: Floats) -> bool:
        """Whether it is the others' lowest, median or highest."""
        ranks = np.nanquantile(
            self._x[self._kept][:, used := np.isfinite(line) & (self.n > 0)], [0, 0.5, 1], axis=0
        )
        return used.any() and any(np.allclose(line[used], each, 0, 0.006) for each in ranks)

    def is_like(self, line: Floats, named: set[str]) -> bool:
        if not (used := np.isfinite(line) & (self.n > 0)).any():
            return False
        value, spread = line[used], self.sd[used].mean()
        top = np.nanmax(self._x[self._kept][:, used], axis=0)
        if "order" in named:
            return (value >= top).all() or self.is_ranked(line)
        is_near = _step(value) <= spread / 2 and np.abs(value - self.mean[used]).mean() < spread / 4
        is_far = (
            value > np.nanmax(self._x[self._kept])
        ).mean() > 0.5 and value.sum() > 2 * top.sum()
        return ("mean" in named and is_near) or (is_far and bool(named - {"sd"}))


def _step(values: Floats) -> float:
    """The last decimal place that they use."""
    known = values[np.isfinite(values)]
    is_whole = ((np.abs(known.round(n) - known) <= 1e-9).all() for n in range(7))
    return 10.0 ** -next(compress(range(7), is_whole), 7)
