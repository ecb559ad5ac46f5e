"""How well binary responses are predicted by taking 1 wherever it is the likelier."""

import pandas as pd

from irt_stan.analysis.diagnostics.evidence import Evidence
from irt_stan.arrays import Mask, ratio
from irt_stan.model.places import Places


def classification(evidence: Evidence, *by: Places) -> list[pd.DataFrame]:
    problem, best = evidence.problem, evidence.estimates

    def outcomes(rows: slice) -> tuple[Mask, ...]:
        binary = problem.by_item.spread(problem.items.categories == 2, rows)
        predicted, actual = (
            binary & (best.expected.mean[rows] > 0.5),
            binary & (best.value[rows] == 1),
        )
        return binary, predicted, actual, predicted & actual

    return [
        pd.DataFrame(
            {
                "accuracy": ratio(count - predicted - actual + 2 * hits, count),
                "precision": ratio(hits, predicted),
                "recall": ratio(hits, actual),
                "f1": ratio(2 * hits, predicted + actual),
            }
        )
        for count, predicted, actual, hits in problem.totals(outcomes, *by)
    ]
