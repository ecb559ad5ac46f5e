"""The classical item table and Cronbach's alpha, which take no model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from irt_stan.arrays import Floats, ratio
from irt_stan.model.families.likelihood import of_rows
from irt_stan.model.problem import Problem


def classical_table(problem: Problem) -> tuple[pd.DataFrame, float | None]:
    """A row for each item, and alpha if everybody answered every item once.

    A total is the mean of a person's responses, each less its item's mean. On complete data that
    correlates just as the sum does, and otherwise it allows for who took the harder items.
    """
    by_item, by_person, items = problem.by_item, problem.by_person, problem.items
    sign = np.array([2.0 * each.higher_is_better - 1 for each in items.likelihoods])[
        items.likelihood
    ]
    top = np.array([each.top for each in items.likelihoods], dtype=float)[items.likelihood]

    def rate(rows: slice) -> Floats:
        return problem.observed.value[rows] / of_rows(problem.observed.exposure, rows)

    def centred(rows: slice) -> Floats:
        return (rate(rows) - by_item.spread(mean, rows)) * by_item.spread(sign, rows)

    def products(rows: slice) -> Iterator[Floats]:
        own, total = centred(rows), by_person.spread(totals, rows)
        taken, rest = by_person.spread(1.0 * by_person.count, rows), total - own
        for other in (own, total / taken, rest / np.maximum(taken - 1, 1)):
            yield from (other, other * other, other * own)

    mean = problem.totals(lambda rows: [rate(rows)], by_item)[0][0] / (count := by_item.count)
    totals = problem.totals(lambda rows: [centred(rows)], by_person)[0][0]
    moments = (problem.totals(products, by_item)[0] / count).reshape(3, 3, -1)
    parts, _, of_rest = variances = np.maximum(moments[:, 1] - moments[:, 0] ** 2, 0)
    spread = np.sqrt(parts * variances)
    correlations = ratio(moments[:, 2], spread * (spread > 1e-12) * (count > 2))
    table = pd.DataFrame(
        {
            "n_responses": count,
            "mean": mean,
            "sd": np.sqrt(ratio(parts * count, count - 1.0)),
            "facility": mean / top,
            "item_total": correlations[1],
            "item_rest": correlations[2],
        }
    )
    if (k := len(count)) < 3 or not problem.is_complete:
        return table, None
    without = (k - 1) / (k - 2) * (1 - ratio(parts.sum() - parts, (k - 1) ** 2 * of_rest))
    alpha = k / (k - 1) * (1 - ratio(parts.sum(keepdims=True), totals.var(keepdims=True))[0])
    return table.assign(alpha_without=without), float(alpha) if np.isfinite(alpha) else None
