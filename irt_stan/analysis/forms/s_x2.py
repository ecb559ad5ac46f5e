"""Orlando and Thissen's S-X2: an item's scores against those expected at each sum score."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from irt_stan.analysis.forms.form import Form, by_item, population, score_chances, with_items_added
from irt_stan.arrays import Floats
from irt_stan.model.problem import Parameters, Problem

_LEAST_EXPECTED = 1.0


def s_x2(problem: Problem, best: Parameters, forms: list[Form]) -> pd.DataFrame:
    """A row for each item, summed over its forms."""
    items, values = problem.items, problem.items.values(best.items)
    total = np.zeros((len(items.names), 2))
    for form in forms:
        ability, share = population(best, problem.sample.take(form.persons))
        chances = by_item(items, form.items, score_chances(items, values, form.items, ability))
        others, sums = _without_each(share[:, None], chances), form.scores.sum(axis=1)
        for item, own, rest, scores in zip(form.items, chances, others, form.scores.T, strict=True):
            count = own.shape[1]
            joint = np.zeros((rest.shape[1] + count - 1, count))
            for score, chance in enumerate(own.T):
                joint[score : score + rest.shape[1], score] = chance @ rest
            observed = np.bincount(sums * count + scores, None, joint.size).reshape(joint.shape)
            expected = joint * (observed.sum(axis=1) / (joint.sum(axis=1) + 1e-300))[:, None]
            total[item] += _pearson(
                np.stack([observed, expected], axis=1)[..., own.any(axis=0)], count
            )
    statistic, df = total[:, 0], total[:, 1] - _own_parameters(problem)
    statistic, df = (np.where(df > 0, each, np.nan) for each in (statistic, df))
    return pd.DataFrame(
        {
            "s_x2": statistic,
            "s_x2_df": pd.Series(df).astype("Int64"),
            "s_x2_p": chdtrc(df, statistic),
        }
    )


def _without_each(sums: Floats, chances: list[Floats]) -> Iterator[Floats]:
    """The chances of the others' sum, for each item in turn. Halving shares most of the work."""
    if len(chances) == 1:
        yield sums
        return
    first, second = chances[: len(chances) // 2], chances[len(chances) // 2 :]
    yield from _without_each(with_items_added(sums, second), first)
    yield from _without_each(with_items_added(sums, first), second)


def _own_parameters(problem: Problem) -> Floats:
    """By item. A shared value counts for each in part."""
    count = np.zeros(len(problem.items.names))
    for own in problem.items.parameters.values():
        users = np.maximum(own.total(np.ones(own.fixed.shape)), 1)
        count += own.spread(np.isnan(own.given) / users).reshape(len(count), -1).sum(axis=1)
    return np.round(count * ~problem.items.is_tied)


def _pearson(cells: Floats, categories: int) -> tuple[float, int]:
    """With its degrees of freedom. `cells` is by sum score, observed and expected, and score.

    Thin cells are merged as Kang and Chen do: first within a sum score, and then across them.
    """
    # At the ends some scores cannot occur, and at the very ends only one can.
    ends = np.arange(len(cells)).clip(categories - 1, len(cells) - categories)[1:-1]
    merged = np.zeros_like(cells)
    np.add.at(merged, ends, cells[1:-1])
    merged = merged[merged[:, 0].any(axis=1)]
    # A sum score that one person has joins the next, or at the top the one before.
    sizes, first = merged[:, 0].sum(axis=1).tolist(), [0]
    for at in range(1, len(sizes)):
        if sum(sizes[first[-1] : at]) > 1 and (at < len(sizes) - 1 or sizes[at] > 1):
            first.append(at)
    if not sizes:
        return 0, 0
    rows = [*map(_with_scores_merged, np.add.reduceat(merged, first))]
    sizes, at = np.add.reduceat(sizes, first).tolist(), 0
    while at < len(rows) > 1:
        if any(0 < each < _LEAST_EXPECTED for each in rows[at][1].tolist()):
            at = min(at, _smaller_neighbour(sizes, at))
            rows[at], sizes[at] = rows[at] + rows.pop(at + 1), sizes[at] + sizes.pop(at + 1)
        else:
            at += 1
    observed, expected = np.swapaxes(rows, 0, 1)
    used = expected > 0
    return np.sum((observed - expected)[used] ** 2 / expected[used]), used.sum() - len(rows)


def _with_scores_merged(row: Floats) -> Floats:
    if (width := row.shape[1]) <= 2:
        return row
    observed, expected = row.tolist()
    while len(expected) > 2 and (least := min(expected)) < _LEAST_EXPECTED:
        into = _smaller_neighbour(expected, at := expected.index(least))
        for own in (observed, expected):
            own[into] += own[at]
            del own[at]
    return np.array([own + [0] * (width - len(own)) for own in (observed, expected)])


def _smaller_neighbour(sizes: list[float], at: int) -> int:
    return min((n for n in (at - 1, at + 1) if 0 <= n < len(sizes)), key=sizes.__getitem__)
