"""Which way placements miss their targets, which a score of accuracy hides."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from irt_stan.analysis.diagnostics.findings import Diagnosis, Finding
from irt_stan.spec.fit import DiagnosticsSpec

_MOST_TARGETS = 60


def signed_error(
    placed: pd.DataFrame,
    groups: dict[str, pd.Series],
    settings: DiagnosticsSpec,
    interval: float,
) -> Diagnosis:
    """`placed` has `person`, `target` and `placement`, and like `groups` a row per response."""
    placed = placed[["person", "target", "placement"]].reset_index(drop=True)
    placed = placed[np.isfinite(placed).all(axis=1)]
    if placed.empty:
        return Diagnosis({}, [Finding("compression", "", "not checked", "No row has a placement.")])
    errors, slopes = [], []
    for by, levels in groups.items():
        for level, own in placed.groupby(levels, observed=True):
            named = {"by": by, "level": str(level)}
            errors += [named | row for row in _errors_by_target(own, interval)]
            slopes.append(named | _slope(own, interval))
    tables = {"signed_error": pd.DataFrame(errors), "compression": pd.DataFrame(slopes)}
    # Lines of different lengths would make one pooled slope look like 1, so testlets come first.
    judged = tables["compression"].dropna()
    judged = judged[judged["by"] == ("testlet" if "testlet" in groups else next(iter(groups)))]
    return Diagnosis(tables, [_finding(judged, settings)])


def _errors_by_target(placed: pd.DataFrame, interval: float) -> list[dict[str, float]]:
    target = placed["target"]
    if target.nunique() > _MOST_TARGETS:
        target = target.groupby(pd.qcut(target, _MOST_TARGETS, duplicates="drop")).transform("mean")
    error = (placed["placement"] - placed["target"]).groupby(target)
    table = pd.DataFrame({"n": error.size(), "error": error.mean()})
    reach = stdtrit(table["n"] - 1, (1 + interval) / 2) * error.sem()
    table = table.assign(lower=table["error"] - reach, upper=table["error"] + reach)
    return [{str(k): v for k, v in row.items()} for row in table.reset_index().to_dict("records")]


def _slope(placed: pd.DataFrame, interval: float) -> dict[str, float]:
    """Least squares, with an interval that allows for each person's errors going together."""
    x, y = (placed[name] - placed[name].mean() for name in ("target", "placement"))
    persons = placed["person"].nunique()
    if placed["target"].nunique() < 2 or persons < 2:
        return {"n": len(placed)} | dict.fromkeys(("slope", "lower", "upper", "intercept"), np.nan)
    slope = (x @ y) / (x @ x)
    pulls = (x * (y - slope * x)).groupby(placed["person"]).sum()
    se = np.sqrt(persons / (persons - 1) * (pulls @ pulls)) / (x @ x)
    reach = stdtrit(persons - 1, (1 + interval) / 2) * se
    return {
        "n": len(placed),
        "slope": slope,
        "lower": slope - reach,
        "upper": slope + reach,
        "intercept": placed["placement"].mean() - slope * placed["target"].mean(),
    }


def _finding(slopes: pd.DataFrame, settings: DiagnosticsSpec) -> Finding:
    if slopes.empty:
        return Finding("compression", "", "not checked", "It takes two targets and two persons.")
    gap = np.maximum(slopes["lower"] - 1, 1 - slopes["upper"])
    worst = slopes.iloc[int(np.argmax(gap))]
    slope = f"{worst['slope']:.2f} ({worst['lower']:.2f} to {worst['upper']:.2f})"
    if gap.max() < settings.large_bias:
        return Finding(
            "compression", "", "ok", f"Placement follows target, with a slope of {slope}."
        )
    return Finding(
        "compression",
        "",
        "concern",
        f"Placements are {'compressed' if worst['slope'] < 1 else 'stretched'}: in "
        f"{worst['level']!r}, their slope on the target is {slope}.",
        "Accuracy then depends on where the targets lie, so compare only forms with like targets.",
    )
