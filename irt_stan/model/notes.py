"""What a user should be told about the data before any fit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from irt_stan.arrays import Mask
from irt_stan.data.responses import Responses
from irt_stan.errors import some_of
from irt_stan.model.boundary import MOST_CLIPPED
from irt_stan.model.families import family_named
from irt_stan.model.rules import Coded, rule_names
from irt_stan.spec.fit import ItemRule

_CENSORED_SHARE_TO_WARN = 0.5
_FLAG_MEANINGS = {
    "no variation": "Items whose responses do not vary, so that their estimates lean on the prior:",
    "no variation: set aside": "With no variation there is no finite estimate, so these items are "
    "set aside:",
    "empty category": "A category never occurs in",
}


def data_notes(
    responses: Responses, rules: tuple[ItemRule, ...], coded: Coded, flags: pd.Series
) -> list[str]:
    notes = rule_notes(responses, rules, coded) + [
        f"Item rule {number + 1} ({rule.family}) matches no item."
        for number, rule in enumerate(rules)
        if number not in coded.rule
    ]
    for flag, meaning in _FLAG_MEANINGS.items():
        if len(flagged := flags.index[flags == flag]):
            notes.append(f"{meaning} {some_of(flagged)}.")
    return notes


def rule_notes(
    responses: Responses, rules: tuple[ItemRule, ...], coded: Coded, advise: bool = True
) -> list[str]:
    """The advice is on the model, so it is for those who are fitting one."""
    return [
        f"{rule_names(rules)[number]}: {note}"
        for number in np.unique(coded.rule)
        for note in _rule_notes(responses, rules[number], coded, coded.rule == number, advise)
    ]


def _rule_notes(
    responses: Responses, rule: ItemRule, coded: Coded, items: Mask, advise: bool
) -> Iterator[str]:
    tally = coded.tally
    total = int((count := tally.times * items[tally.item]).sum())
    if clipped := int(count @ tally.is_clipped):
        note = f"{_count(clipped, total)} were clipped to {list(rule.clip)}."
        if advise and clipped / total > MOST_CLIPPED:
            note += (
                " That is enough for the bounds to shape the result. "
                'With boundary = "inflate", exact 0 and 1 are modelled as such.'
            )
        yield note
    if censored := int(count @ (np.asarray(tally.observed.censored) > 0)):
        note = f"{_count(censored, total)} are censored."
        if advise and censored / total > _CENSORED_SHARE_TO_WARN:
            note += (
                " With over half censored the ranks can be used, but the expected values are "
                "extrapolated far beyond what was seen. Counts under poisson are the better model."
            )
        yield note
    has_trials = (
        "trials" in responses.rows and (responses.rows["trials"][items[responses.item]] > 1).any()
    )
    if advise and has_trials and "trials" not in family_named(rule.family).likelihood.columns:
        yield "the column `trials` is not used. For successes out of trials, use binomial."
    if advise and "exposure" in family_named(rule.family).likelihood.columns.difference(
        responses.rows
    ):
        yield (
            "the data have no column `exposure`, so every count is taken to have an exposure of "
            "1. If they differ in distance or time, name that column with `exposure`."
        )


def _count(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} responses ({part / whole:.1%})"
