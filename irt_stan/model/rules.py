"""Applying the [[items]] rules: each item's likelihood, and each response on its scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.data.responses import Responses
from irt_stan.data.values import matches
from irt_stan.distinct import distinct_cases
from irt_stan.errors import InputError, PersonsError, setting, some_of
from irt_stan.model.advice import HIGHEST_UNDECLARED_SCORE, MOST_UNUSED_SCORES, Misfits
from irt_stan.model.families import family_named, has_categories
from irt_stan.model.families.likelihood import Likelihood, Observed
from irt_stan.spec.fit import ItemRule

_OF_ANY_FAMILY = {"family", "where", "slope", "difficulty"}
_ON_A_CUT = 1e-9  # scaling may leave a score a rounding error short of its cut
_WITH_A_SIGN = (
    "a % sign makes the response a share of 1, while `scale` or `cuts` takes it as it stands. "
    "Remove the signs."
)
_COMPANIONS: dict[str, tuple[float, Callable[[Floats], Mask], str]] = {
    "exposure": (1.0, lambda x: (x > 0) & np.isfinite(x), "a number above 0"),
    "trials": (1.0, lambda x: (x >= 1) & (x < 2**31) & (x == np.round(x)), "a whole number from 1"),
    "censored": (0.0, lambda x: np.isin(x, (0, 1)), "1 or 0, or true or false"),
}


type Adviser = Callable[[Misfits, int], str]  # for the response at this position


class Tally(NamedTuple):
    """Each distinct response to each item, and how many `times` it was given."""

    item: Ints
    observed: Observed
    is_clipped: Mask
    times: Ints


@dataclass(frozen=True)
class Coded:
    """`rule` and `likelihoods` have an entry per item, and `observed` one per response."""

    rule: Ints
    likelihoods: list[Likelihood]
    observed: Observed
    tally: Tally


def apply_rules(responses: Responses, rules: Sequence[ItemRule]) -> Coded:
    rule_of_item = match_rules(responses, rules)
    highest = _highest_scores(responses, rules, rule_of_item)
    likelihoods = [
        family_named(rules[r].family).likelihood.for_item(rules[r], int(top))
        for r, top in zip(rule_of_item, highest, strict=True)
    ]
    return code_responses(responses, rules, rule_of_item, likelihoods)


def code_responses(
    responses: Responses,
    rules: Sequence[ItemRule],
    rule_of_item: Ints,
    likelihoods: list[Likelihood],
    advise: Adviser = Misfits.for_fit,
) -> Coded:
    companions = {name: _companion(responses, likelihoods, name) for name in _COMPANIONS}
    first, case = distinct_cases(responses.item, responses.response, *companions.values())
    item, raw = responses.item[first], responses.response[first]
    value, is_clipped = np.empty(len(raw)), np.zeros(len(raw), dtype=bool)
    kinds = list(dict.fromkeys(likelihoods))
    kind = np.array([kinds.index(likelihood) for likelihood in likelihoods])[item]
    for number in np.unique(rule_of_item):
        rule, own = rules[number], rule_of_item[item] == number
        takes_no_sign = (
            max(rule.scale or rule.cuts or [0]) > 1 and "is_percentage" in responses.rows
        )
        if takes_no_sign and (signed := own[case] & responses.rows["is_percentage"]).any():
            raise responses.refusal(signed.to_numpy(), lambda _: f": {_WITH_A_SIGN}")
        scaled = _scaled(raw, rule)
        outside = own & ((scaled < 0) | (scaled > 1)) & bool(rule.scale or rule.cuts_a_share)
        bad = outside.copy()
        for place in np.unique(kind[own]):
            rows = own & (kind == place)
            coded = _scored(scaled[rows], rule)
            bad[rows] |= ~kinds[place].supports(coded)
            value[rows] = kinds[place].clipped(coded)
            is_clipped[rows] = value[rows] != coded
        if bad.any():
            misfits = Misfits(responses, rule, own[case], bad[case])
            raise _refusal(misfits, likelihoods, outside[case], advise)
    trials = companions.pop("trials")
    if (has_trials := _takes(likelihoods, "trials")).any():
        _require_trials(responses, (has_trials[item] & (value > trials[first]))[case], trials)
        companions["exposure"] = companions["exposure"] * trials
    observed = Observed(
        responses.response if np.array_equal(value, raw) else value[case], **companions
    )
    tally = Tally(item, observed.take(first), is_clipped, np.bincount(case))
    return Coded(rule_of_item, likelihoods, observed, tally)


def _require_trials(responses: Responses, too_many: Mask, trials: Floats) -> None:
    if "trials" not in responses.rows:
        raise InputError(
            f"{responses.source} has no column {responses.spec.trials!r}, for how many trials "
            "each count of successes is out of. Add it, there or in a table of `items`, or name "
            "it with `trials`. For one trial each, use rasch."
        )
    if too_many.any():
        raw = responses.rows["response"].to_numpy()
        raise responses.refusal(
            too_many,
            lambda at: (
                f": {raw[at]:g} successes are more than its {trials[at]:g} trials. Correct either, "
                "or check that `response` and `trials` name the right columns."
            ),
        )


def _takes(likelihoods: list[Likelihood], column: str) -> Mask:
    return np.array([column in likelihood.columns for likelihood in likelihoods])


def rule_names(rules: Sequence[ItemRule]) -> list[str]:
    """The family, with the rule's number if that alone would not tell it from another."""
    families = [rule.family for rule in rules]
    return [
        family if families.count(family) == 1 else f"{family} (rule {number})"
        for number, family in enumerate(families, 1)
    ]


def rules_by_name(rules: Sequence[ItemRule]) -> dict[str, ItemRule]:
    return dict(zip(rule_names(rules), rules, strict=True))


def on_given_scale(value: Floats, rule: ItemRule) -> Floats:
    """Undoes `scale` and `lowest`. What has been cut stays a category."""
    if rule.cuts:
        return value
    low, high = rule.scale or (0, 1)
    return low + (high - low) * (value + (rule.lowest or 0))


def as_scored(raw: Floats, rule: ItemRule) -> Floats:
    return _scored(_scaled(raw, rule), rule)


def as_proportion(raw: Floats, rule: ItemRule) -> Floats:
    """Responses from 0 to 1 before any clipping or cuts, or NaN if they are of another kind."""
    return _scaled(raw, rule) if is_proportion(rule) else np.full(len(raw), np.nan)


def is_proportion(rule: ItemRule) -> bool:
    is_cut_share = bool(rule.cuts and (rule.scale or rule.cuts_a_share))
    return is_cut_share or family_named(rule.family).likelihood.is_share


def _companion(responses: Responses, likelihoods: list[Likelihood], name: str) -> Floats:
    """A column's values where the likelihood takes it, and its default elsewhere."""
    default, is_valid, need = _COMPANIONS[name]
    if name not in responses.rows:
        return np.broadcast_to(default, len(responses.rows))
    values = np.where(_takes(likelihoods, name)[responses.item], responses.rows[name], default)
    if (bad := ~is_valid(values)).any():
        fault = (
            f", column {getattr(responses.spec, name)!r}: it must be {need}, and is not in "
            f"{bad.sum():,} of the rows. Correct them, or leave their responses empty."
        )
        raise responses.refusal(bad, lambda _: fault)
    return values


def match_rules(responses: Responses, rules: Sequence[ItemRule]) -> Ints:
    rule_of_item = np.full(len(responses.items), -1)
    for number, rule in enumerate(rules):
        applicable = family_named(rule.family).likelihood.options | _OF_ANY_FAMILY
        applicable |= {"boundary"} if rule.boundary == "clip" else set()  # which changes nothing
        for key in rule.model_dump(exclude_defaults=True).keys() - applicable:
            raise InputError(f"Item rule {number + 1}: `{key}` does not apply to {rule.family}. "
                             "Remove it, or change the family.")  # fmt: skip
        if rule.scale and rule.cuts and not 0 < rule.cuts[0] <= rule.cuts[-1] <= 1:
            shares = _scaled(np.array(rule.cuts), rule).tolist()
            inside = 0 < shares[0] <= shares[-1] <= 1
            raise InputError(
                f"Item rule {number + 1}: `cuts` come after `scale`, so must be above 0 and at "
                f"most 1. {f'Set {setting("cuts", shares)}.' if inside else 'Correct either.'}"
            )
        chosen = rule_of_item < 0
        for name, wanted in rule.where.items():
            chosen &= matches(responses.item_attribute(name, "where"), wanted)
        rule_of_item[chosen] = number
    if (rule_of_item < 0).any():
        raise InputError(
            f"No [[items]] rule matches {some_of(responses.items.index[rule_of_item < 0])}. "
            "Add a last rule with no `where`, or leave these items out with `drop`."
        )
    return rule_of_item


def _scaled(raw: Floats, rule: ItemRule) -> Floats:
    return (raw - rule.scale[0]) / (rule.scale[1] - rule.scale[0]) if rule.scale else raw


def _scored(scaled: Floats, rule: ItemRule) -> Floats:
    if rule.cuts:
        return np.searchsorted(rule.cuts, scaled + _ON_A_CUT, side="right").astype(float)
    return scaled - (rule.lowest or 0)


def _highest_scores(responses: Responses, rules: Sequence[ItemRule], rule_of_item: Ints) -> Floats:
    """From the whole file, so that a filter cannot change an item's categories."""
    highest = np.zeros(len(rule_of_item))
    item, raw = (responses.scores_seen[name].to_numpy() for name in ("item", "response"))
    for number, rule in enumerate(rules):
        own = rule_of_item[item] == number
        if "lowest" not in family_named(rule.family).likelihood.options or not own.any():
            continue
        score = as_scored(raw[own], rule)
        plausible = np.isin(score, np.arange(HIGHEST_UNDECLARED_SCORE + 1))
        # A score beyond several that no item has, as 9 above 2, is a missing code too.
        seen = np.unique(score[plausible])
        plausible &= score <= seen[:-1][np.diff(seen) > MOST_UNUSED_SCORES + 1].min(initial=np.inf)
        np.maximum.at(highest, item[own][plausible], score[plausible])
        # An item with no such score is refused, and its message should not say that it is binary.
        lacking = np.setdiff1d(item[own], item[own][plausible])
        highest[lacking] = score[plausible].max(initial=0) or HIGHEST_UNDECLARED_SCORE
        if family_named(rule.family).likelihood.shares_categories:
            highest[rule_of_item == number] = highest[rule_of_item == number].max()
        # Where other values are many, or the family takes no such scores, `lowest` is not enough.
        is_enough = len(seen) > 1 and 2 * len(seen) > len(np.unique(score))
        is_enough &= has_categories(rule) or len(seen) == 2
        if rule.lowest is None and not rule.cuts and is_enough and score.min() >= 1:
            raise InputError(
                f"Item rule {number + 1} ({rule.family}): 0 never occurs in {responses.source}, "
                f"where scores start at {score.min():g}. Set `lowest` to the lowest possible "
                f"score, such as {setting('lowest', score.min())}."
            )
    return highest


def _refusal(
    misfits: Misfits, likelihoods: list[Likelihood], outside: Mask, advise: Adviser
) -> PersonsError:
    responses, rule, count = misfits.responses, misfits.rule, misfits.bad.sum()
    raw, item = responses.rows["response"].to_numpy(), responses.item
    others = f" ({count - 1:,} more rows are like it)" if count > 1 else ""
    column = "" if responses.across else f", column {responses.spec.response!r}"

    def explain(at: int) -> str:
        need = likelihoods[item[at]].describe_support(rule.lowest or 0)
        if rule.scale:
            need = (
                f"within {setting('scale', rule.scale)}" if outside[at] else f"{need} after `scale`"
            )
        elif outside[at]:
            need = "from 0 to 1, as the cuts are"
        whose = f" of {responses.persons.index[responses.person[at]]!r}" * (
            responses.across == "person"
        )
        return (
            f"{column}: item {responses.items.index[item[at]]!r}{whose} has {raw[at]:.15g}"
            f"{others}. Under {rule.family} it must be {need}. {advise(misfits, at)}"
        )

    return responses.refusal(misfits.bad, explain)
