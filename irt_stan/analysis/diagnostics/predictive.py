"""The tables behind the predictive plots: expected against observed, residuals, and PIT."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from irt_stan.analysis.bins import equal_bins
from irt_stan.analysis.diagnostics.evidence import Case, Evidence, Expectation, Panel
from irt_stan.analysis.diagnostics.findings import Diagnosis
from irt_stan.analysis.diagnostics.shapes import read_shapes
from irt_stan.arrays import Floats, sum_by
from irt_stan.threads import in_threads

_MOST_BINS = 12
_FEWEST_PER_BIN = 40
_PIT_BINS = 20
_CELLS_PER_SIDE = 20
_AT_ONCE = 150_000

type Table = Callable[[Floats, Expectation], pd.DataFrame]


def predictive(evidence: Evidence) -> Diagnosis:
    """Scores of 0 to K are given as shares of K."""
    panels, scale = evidence.panels, np.nan_to_num(evidence.top, nan=1)
    binary = [panel.name for panel in panels if panel.likelihood.categories == 2]

    def by_panel(make: Table, at: str, chosen: list[Panel]) -> pd.DataFrame:
        def at_case(panel: Panel, case: Case) -> pd.DataFrame:
            mean, variance, pit = (values[panel.rows] for values in case.expected)
            if (scale[panel.items] == 1).all():
                return make(case.value[panel.rows], Expectation(mean, variance, pit))
            top = scale[evidence.problem.item[panel.rows]]
            mean, variance = mean / top, variance / top**2
            return make(case.value[panel.rows] / top, Expectation(mean, variance, pit))

        def of(panel: Panel) -> pd.DataFrame:
            own = partial(at_case, panel)
            table = evidence.mean(own) if at == "draw" else own(evidence.estimates)
            table["n"] = table["n"].round().astype(int)
            table.insert(0, "at", at)
            table.insert(0, "items", panel.name)
            return table

        return pd.concat(map(of, chosen), ignore_index=True)

    def at_both(make: Table, chosen: list[Panel]) -> pd.DataFrame:
        each = in_threads(lambda at: by_panel(make, at, chosen), ("estimates", "draw"))
        return pd.concat(each, ignore_index=True) if chosen else pd.DataFrame()

    binned = at_both(binned_residuals, panels)
    tables = {
        "expected_observed": by_panel(expected_against_observed, "estimates", panels),
        "binned_residuals": binned,
        "reliability_diagram": binned[binned["items"].isin(binary)].iloc[:, :6],
        "pit": at_both(pit_histogram, [panel for panel in panels if panel.name not in binary]),
    }
    at_draw = binned[binned["at"] == "draw"]
    findings = [
        finding
        for panel in panels
        for finding in read_shapes(evidence, panel, at_draw[at_draw["items"] == panel.name])
    ]
    return Diagnosis({name: table for name, table in tables.items() if len(table)}, findings)


def binned_residuals(value: Floats, expected: Expectation) -> pd.DataFrame:
    """In bins of equal count by expected value. `se` is that of the mean residual, by the model."""
    count = int(np.clip(len(value) // _FEWEST_PER_BIN, 1, _MOST_BINS))
    of_bin = equal_bins(expected.mean, np.array([count]))

    def sums(rows: slice) -> Floats:
        own, x, mean = of_bin[rows].astype(np.intp), value[rows], expected.mean[rows]
        each = np.ones(len(x)), mean, x, (x - mean) ** 2, expected.variance[rows]
        return np.array([sum_by(own, values, count) for values in each])

    totals = _in_parts(sums, len(value))
    n, (mean, observed, square, variance) = totals[0].astype(int), totals[1:] / totals[0]
    return pd.DataFrame(
        {
            "n": n,
            "expected": mean,
            "observed": observed,
            "se": np.sqrt(variance / n),
            "residual": observed - mean,
            "spread": np.sqrt(square),
            "expected_spread": np.sqrt(variance),
        }
    )


def _in_parts(sums: Callable[[slice], Floats], size: int) -> Floats:
    parts = [slice(first, first + _AT_ONCE) for first in range(0, size, _AT_ONCE)]
    return sum(in_threads(sums, parts), np.zeros(()))


def pit_histogram(value: Floats, expected: Expectation) -> pd.DataFrame:
    n, edges = np.histogram(np.clip(expected.pit, 0, 1), _PIT_BINS, (0, 1))
    return pd.DataFrame({"from": edges[:-1], "to": edges[1:], "n": n, "density": n / n.mean()})


def expected_against_observed(value: Floats, expected: Expectation) -> pd.DataFrame:
    """Counts in the cells of a square grid. The rarest extremes join its outer cells."""
    ends = np.array([*in_threads(partial(np.quantile, q=[0.001, 0.999]), (value, expected.mean))])
    low, high = ends.min(), ends.max()
    width = max(high - low, 1e-6) / (_CELLS_PER_SIDE - 1)

    def counts(rows: slice) -> Floats:
        column, row = (
            np.round((np.clip(values[rows], low, high) - low) / width)
            for values in (expected.mean, value)
        )
        cell = (column * _CELLS_PER_SIDE + row).astype(int)
        return 1.0 * np.bincount(cell, minlength=_CELLS_PER_SIDE**2)

    cell = np.flatnonzero(every := _in_parts(counts, len(value)))
    n = every[cell].astype(int)
    at_expected, at_observed = low + width * np.array(np.divmod(cell, _CELLS_PER_SIDE))
    return pd.DataFrame({"expected": at_expected, "observed": at_observed, "n": n, "width": width})
