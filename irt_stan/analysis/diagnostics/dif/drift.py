"""Anchor drift: which anchors have moved against the others, and are to be freed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from irt_stan.analysis.diagnostics.dif.contrast import (
    LEAST_ITEMS,
    LEAST_RESPONSES,
    NOT_CHECKED,
    Baseline,
    contrast,
)
from irt_stan.analysis.diagnostics.dif.recalibration import recalibrate
from irt_stan.analysis.diagnostics.dif.wording import flagged_of, largest, unsettled
from irt_stan.analysis.diagnostics.findings import Finding
from irt_stan.analysis.diagnostics.state import at_estimates
from irt_stan.arrays import Floats
from irt_stan.errors import InputError, some_of
from irt_stan.estimation.fit import Fit
from irt_stan.model.anchors import Anchors
from irt_stan.spec.fit import AnchorsSpec
from irt_stan.words import counted

_CHECK = "anchor drift"
_MOVED = ("harder", "easier")
_BEYOND_CHANCE = 0.001
_REMEDY = (
    "Name anchors that you trust in `items`, or hold all as they are with `fixed = true`, under "
    "[anchors] in run.toml. Or fit with no anchors."
)


@dataclass(frozen=True)
class Drift:
    """
    Attributes:
        table: a row for each anchor, whose `role` is anchor or freed.
        error: by trait, what the scatter of those that are left adds to the link's.
    """

    table: pd.DataFrame
    error: Floats
    settled: bool

    @property
    def freed(self) -> list[str]:
        return list(self.table["item"][self.table["role"] == "freed"])

    def findings(self) -> list[Finding]:
        skipped = self.table[self.table["flag"] == NOT_CHECKED]
        checked = self.table.drop(skipped.index)
        if checked.empty:
            text = f"It takes {LEAST_ITEMS} anchors with {LEAST_RESPONSES} responses each."
            return [Finding(_CHECK, "", "not checked", text)]
        text = f"{counted(len(self.freed), 'anchor')} drifted, and went free. " * bool(self.freed)
        held = checked[checked["role"] == "anchor"]
        if (moved := held[held["flag"] != ""]).empty:
            text += f"None of {counted(len(held), 'anchor')} has clearly moved against the others."
            findings = [Finding(_CHECK, "", "ok", text + unsettled(self.settled))]
        else:
            worst, size = largest(moved)
            text += (
                f"{flagged_of(moved, held, 'anchor')} out of line with the others, which bends the "
                f"link to the earlier run. The largest drift is that of {worst['item']!r}: {size} "
                "than it was."
            )
            advice = f"Take {some_of(moved['item'])} out of `fixed` in [anchors], and run again."
            findings = [Finding(_CHECK, "", "concern", text + unsettled(self.settled), advice)]
        if len(skipped):
            text = (
                f"An anchor takes {LEAST_RESPONSES} responses: not {some_of(skipped['item'], 5)}."
            )
            findings.append(Finding(_CHECK, counted(len(skipped), "anchor"), "not checked", text))
        return findings


def anchor_drift(
    fit: Fit, anchors: Anchors, spec: AnchorsSpec, interval: float, earlier: Drift | None = None
) -> Drift:
    """Frees the worst that is flagged, and judges the rest again without it, until none is."""
    problem, state = fit.problem, at_estimates(fit)
    given, given_sd = problem.items.parameters["difficulty"].given, anchors.difficulty_sd
    found = recalibrate(problem, state, np.zeros(len(problem.persons), np.intp), refit_slopes=False)
    about = {"item": problem.items.names, "n_responses": found.count[0], "anchored_at": given}
    items = pd.DataFrame(about | {"anchor_sd": given_sd})
    is_fixed = (
        spec.fixed if isinstance(spec.fixed, bool) else items["item"].isin(map(str, spec.fixed))
    )
    freed = [earlier.table[earlier.table["role"] == "freed"]] if earlier else []
    expected = given - state.parameters.difficulty
    while True:
        baseline = Baseline(expected, np.nan_to_num(given_sd) ** 2)
        table = items.join(contrast(found, 0, baseline, spec.drift.least_shift, interval).table)
        is_loose = table["flag"].isin(_MOVED) & np.logical_not(is_fixed)
        if not is_loose.any():
            break
        worst = int(np.argmax((table["raw_shift"] / table["se"]).abs().where(is_loose, 0)))
        freed.append(table.iloc[[worst]].assign(role="freed"))
        expected[worst] = np.nan
    held, trait = table[np.isfinite(expected)].assign(role="anchor"), found.traits.of_item
    scatter, chance, count = np.transpose(
        [_scatter(held[trait[held.index] == number]) for number in range(len(found.traits.sd))]
    )
    is_loose = (scatter > spec.drift.least_shift * found.traits.sd) & (chance < _BEYOND_CHANCE)
    drift = Drift(
        pd.concat([held, *freed], ignore_index=True), scatter / np.sqrt(count), found.settled
    )
    if spec.fixed is not True:
        left = int(np.bincount(trait[held.index], minlength=len(scatter)).min())
        _require_a_link(drift, left, spec, bool(is_loose.any() and not spec.fixed), scatter.max())
    return drift


def _scatter(anchors: pd.DataFrame) -> tuple[float, float, int]:
    """The shifts' SD beyond their errors (DerSimonian and Laird), its p value, and their number."""
    shift, se = anchors[["raw_shift", "se"]].dropna().to_numpy().T
    if len(shift) < LEAST_ITEMS:
        return 0, 1, 1
    weight, freedom = se**-2, len(shift) - 1
    square = weight @ (shift - np.average(shift, weights=weight)) ** 2
    variance = max(square - freedom, 0) / (weight.sum() - weight @ weight / weight.sum())
    return np.sqrt(variance), chdtrc(freedom, np.maximum(square, 0)), len(shift)


def _require_a_link(drift: Drift, left: int, spec: AnchorsSpec, is_loose: bool, sd: float) -> None:
    count, total = len(drift.freed), len(drift.table)
    drifted = f"{count} of the {total} anchors drifted ({some_of(drift.freed)})"
    if 2 * count >= total:
        raise InputError(f"{drifted}, so no majority holds the earlier scale. {_REMEDY}")
    if count and left < spec.min_anchors:
        raise InputError(
            f"{drifted}, which leaves {left}, and a link takes `min_anchors`, {spec.min_anchors}. "
            f"{_REMEDY}"
        )
    if is_loose:
        raise InputError(
            f"The anchors have drifted apart, with an SD of {sd:.2f}, and no majority of them "
            f"agrees on the earlier scale. {_REMEDY}"
        )
