"""Reading the predictive plots for the user: bends, fans, and U shapes and spikes in the PIT."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import bdtrc, chdtr, chdtrc, fdtr, kolmogorov, ndtr, ndtri

from irt_stan.analysis.diagnostics.evidence import Case, Evidence, Panel
from irt_stan.analysis.diagnostics.findings import Finding, Status, surprise
from irt_stan.arrays import Floats
from irt_stan.model.families.likelihood import Likelihood

_FEWEST_RESPONSES = 100
_LARGEST_SCORE = 5.0  # so that no single response decides a check
_END_BIN = 0.05
_OTHER_STEPS = "Try graded in place of gpcm, or the reverse, or merge rare categories."
_CUT = "Cut the scores into a few categories with `cuts`, and fit graded, which assumes no shape."


def read_shapes(evidence: Evidence, panel: Panel, bins: pd.DataFrame) -> Iterator[Finding]:
    """`bins` are the panel's binned residuals at the draw."""
    if panel.size < _FEWEST_RESPONSES:
        why = f"The predictive checks take {_FEWEST_RESPONSES} responses."
        yield Finding("calibration", panel.name, "not checked", why)
        return
    yield _calibration(evidence, panel, bins)
    if panel.likelihood.categories == 2:
        return
    pit = np.array([case.expected.pit[panel.rows] for case in evidence.draws])
    score = np.clip(ndtri(np.clip(pit, 0, 1)), -_LARGEST_SCORE, _LARGEST_SCORE)
    yield _distribution(evidence, panel, pit, score)
    if panel.likelihood.dispersion_name:
        yield _equal_precision(evidence, panel, score)
    elif _has_no_dispersion(panel.likelihood):
        yield _overdispersion(evidence, panel)


def _is_rare(evidence: Evidence, p_value: float) -> bool:
    return bool(p_value < ndtr(-evidence.settings.surprise))


def _calibration(evidence: Evidence, panel: Panel, bins: pd.DataFrame) -> Finding:
    spread = bins["expected_spread"]
    if panel.likelihood.top:  # near an end the spread is so small that a harmless miss exceeds it
        spread = spread.clip(lower=(spread**2).mean() ** 0.5 / 2)
    z, bias = bins["residual"] / bins["se"], bins["residual"] / spread
    large = (bias.abs() >= evidence.settings.large_bias) & (z.abs() > 3)
    if not (large.any() and _is_rare(evidence, chdtrc(len(z), (z**2).sum()))):
        text = "Responses average about what is expected, from the lowest to the highest."
        return Finding("calibration", panel.name, "ok", text)
    worst = bins.iloc[int((bins["residual"].abs() * large).argmax())]
    is_large = bias[large].abs().max() >= 2 * evidence.settings.large_bias
    fixed = not evidence.problem.items.has_free_slope[panel.items[0]]
    return Finding(
        "calibration",
        panel.name,
        "concern" if is_large else "remark",
        f"The item curves have the wrong shape: where {worst['expected']:.2f} is expected, "
        f"responses average {worst['observed']:.2f}. That biases scores in that range"
        + ("." if is_large else " a little."),
        _for_curves(panel.likelihood, fixed),
    )


def _for_curves(likelihood: Likelihood, has_fixed_slopes: bool) -> str:
    if likelihood.categories and has_fixed_slopes:
        return 'Use slope = "free".'
    if likelihood.categories:
        return "Use 3pl, which allows for guessing." if likelihood.categories == 2 else _OTHER_STEPS
    if has_fixed_slopes and likelihood.top:
        return 'Mean scores and paired gaps do not rest on this. For curves, use slope = "free".'
    return "If responses level off at an end, put that end in one category with `cuts`; fit graded."


def _distribution(evidence: Evidence, panel: Panel, pit: Floats, score: Floats) -> Finding:
    """`pit` and its Normal `score` have a row for each draw."""
    settings, n, likelihood = evidence.settings, panel.size, panel.likelihood
    otherwise = _OTHER_STEPS if likelihood.categories else _CUT

    def concern(text: str, advice: str) -> Finding:
        return Finding("distribution", panel.name, "concern", text, advice)

    in_bin = pit < _END_BIN, pit > 1 - _END_BIN
    for end, at in likelihood.ends.items():
        height, other = (in_bin[side].mean() / _END_BIN for side in (end, 1 - end))
        at_end = evidence.estimates.observed.value[panel.rows] == at
        piled = (at_end & in_bin[end]).sum() > in_bin[end].sum() / 2
        rare = _is_rare(evidence, bdtrc(round(n * in_bin[end].mean()) - 1, n, _END_BIN))
        if piled and rare and height > settings.large_mean_square * max(other, 1):
            return concern(
                f"Responses of exactly {end} are more common than the model allows, so its "
                f"{('lowest', 'highest')[end]} predictions are met {height:.1f} times too often.",
                inflation_advice(panel),
            )
    square = float(np.mean(score**2))
    rare = _is_rare(evidence, min(chdtrc(n, n * square), chdtr(n, n * square)))
    if rare and square >= settings.large_mean_square:
        return concern(
            f"The model's predictions are too narrow: responses spread {square**0.5:.2f} times as "
            "widely. The scores' intervals are too narrow as well.",
            _for_counts(likelihood) if _has_no_dispersion(likelihood) else otherwise,
        )
    if rare and square <= 1 / settings.large_mean_square:
        return concern(
            f"The model's predictions are too wide: responses spread {square**0.5:.2f} times as "
            "widely. The scores' intervals are too wide as well.",
            f"`drop` any item that is there twice. Or else: {otherwise[0].lower()}{otherwise[1:]}",
        )
    distance = np.abs(np.sort(pit, axis=None) - (np.arange(pit.size) + 0.5) / pit.size).max()
    rare = _is_rare(evidence, kolmogorov(distance * np.sqrt(n)))
    if rare and distance > 2 * settings.large_excess_share:
        text = (
            f"Responses scatter in another shape than the family's, by up to {distance:.0%} of "
            "them, so odd ones pull on the scores more or less than they should."
        )
        # A tilt leaves means and variances as they are, and those decide the scores.
        is_large = distance > 4 * settings.large_excess_share
        return concern(text, otherwise)._replace(status="concern" if is_large else "remark")
    return Finding(
        "distribution", panel.name, "ok", "The spread of the responses matches the model."
    )


def _has_no_dispersion(likelihood: Likelihood) -> bool:
    return likelihood.top is None and not likelihood.dispersion_name


def _for_counts(likelihood: Likelihood) -> str:
    if "trials" in likelihood.columns:
        return "Use beta_binomial, for trials that go together."
    return "Use negative_binomial."


def inflation_advice(panel: Panel) -> str:
    if not panel.likelihood.is_share:
        advice = "If zeros have a cause of their own, fit whether there was any as a binary item."
        return f"{_for_counts(panel.likelihood)} " * _has_no_dispersion(panel.likelihood) + advice
    if panel.likelihood.inflated or "boundary" not in panel.likelihood.options:
        return "Give the items that differ a rule of their own."
    return 'Use boundary = "inflate".'


def _equal_precision(evidence: Evidence, panel: Panel, score: Floats) -> Finding:
    """Whether the squared normal scores differ between items, or along the expected value."""
    settings, rng = evidence.settings, evidence.rng("precision")
    item = np.unique(evidence.problem.item[panel.rows], return_inverse=True)[1]
    n = np.bincount(item)

    def unevenness(sums: Floats) -> Floats:
        share = sums / sums.sum(axis=-1, keepdims=True) * n.sum() / n
        return (n * (share - 1) ** 2).sum(axis=-1) / n.sum()

    found = float(np.mean([unevenness(np.bincount(item, own**2)) for own in score]))
    usual = unevenness(rng.chisquare(n, (settings.simulations, len(n))))
    variation = max(found - float(usual.mean()), 0) ** 0.5
    order = np.argsort([case.expected.mean[panel.rows] for case in evidence.draws], kind="stable")
    low, _, high = np.array_split(np.take_along_axis(score, order, axis=1) ** 2, 3, axis=1)
    fan = high.mean() / low.mean()
    chance = fdtr(high.shape[1], low.shape[1], fan)
    texts = []
    large = settings.large_mean_square
    if differ := surprise(found, usual) > settings.surprise and variation > large - 1:
        texts.append(f"Items differ in precision: their residual SDs vary by {variation / 2:.0%}.")
    if _is_rare(evidence, min(chance, 1 - chance)) and max(fan, 1 / fan) > large**2:
        wide, narrow = ("highest", "lowest")[:: 1 if fan > 1 else -1]
        texts.append(
            "The residuals fan out: against what the model expects, they spread "
            f"{max(fan, 1 / fan) ** 0.5:.2f} times as widely in the {wide} third as in the "
            f"{narrow}."
        )
    if not texts:
        return Finding("precision", panel.name, "ok", "The items are about as precise as modelled.")
    numbers = evidence.problem.items.parameters["dispersion"].numbers
    each_has_own = len(np.unique(numbers[panel.items])) == len(n)
    advice = 'Use dispersion_by = "item".'
    if each_has_own or not differ:
        advice = _CUT
    elif np.median(n) < settings.min_shared:
        advice = "Items have few responses each, so name a kind of item with `dispersion_by`."
    # Weighting items by their precision would shrink the error variance by about this much.
    wider = max((1 - min(variation**2, 0.75)) ** -0.5, max(fan, 1 / fan) ** 0.25) - 1
    texts.append(f"Some scores' errors are about {wider:.0%} larger than they could be, or seem.")
    is_large = wider >= settings.large_sd_error
    status: Status = "concern" if is_large else "remark"
    return Finding("precision", panel.name, status, " ".join(texts), advice)


def _overdispersion(evidence: Evidence, panel: Panel) -> Finding:
    """For counts, whose variance no parameter can adjust."""

    def dispersion(case: Case) -> float:
        mean, variance, _ = (values[panel.rows] for values in case.expected)
        # Plain Pearson residuals would be ruled by the odd event where next to none is expected.
        weight = 1 / (1 + variance)
        return float(weight @ (case.value[panel.rows] - mean) ** 2 / (weight @ variance))

    found, settings = evidence.mean(dispersion), evidence.settings
    usual = np.array([*map(dispersion, evidence.simulations())])
    text = f"Counts have {found:.2f} times the variance that the model allows."
    if surprise(found, usual) > settings.surprise and found >= settings.large_mean_square:
        text += f" They are overdispersed, so intervals should be {found**0.5:.1f} times as wide."
        return Finding("count variance", panel.name, "concern", text, _for_counts(panel.likelihood))
    return Finding("count variance", panel.name, "ok", f"{text} That is slight, or within chance.")
