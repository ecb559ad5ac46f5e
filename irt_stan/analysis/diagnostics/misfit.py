"""Persons, items and raters whose responses are far more or less likely than they should be."""

import operator
from collections.abc import Iterator
from functools import reduce

import numpy as np
import pandas as pd
from scipy.special import ndtri

from irt_stan.analysis.diagnostics.evidence import Case, Evidence
from irt_stan.analysis.diagnostics.findings import Finding, Status
from irt_stan.arrays import Floats, ratio
from irt_stan.errors import some_of
from irt_stan.model.places import Places
from irt_stan.model.problem import Problem
from irt_stan.spec.fit import DiagnosticsSpec
from irt_stan.words import counted

ERRATIC, PREDICTABLE = "misfit", "overfit"
_FALSE_ALARMS = 0.01
_DRAWS_PER_SET_OF_SIMULATIONS = 3
_LARGE_EXCESS = 0.03  # of the error variance of all responses
_LARGEST_LOSS = 1e10  # whose cube single precision still holds
_LEAST_SKEW = 1e-3
_FEWEST_RESPONSES = 5  # with fewer, finding no misfit says nothing


def mean_squares(problem: Problem, case: Case, *by: Places) -> list[pd.DataFrame]:
    """Infit weights each squared standardised residual by its variance, and outfit does not."""

    def squares(rows: slice) -> tuple[Floats, ...]:
        square, variance = (
            (case.value[rows] - case.expected.mean[rows]) ** 2,
            case.expected.variance[rows],
        )
        return square, variance, square / variance

    return [
        pd.DataFrame(
            {"infit": ratio(square, variance), "outfit": ratio(standard, 1.0 * places.count)}
        )
        for places, (square, variance, standard) in zip(
            by, problem.totals(squares, *by), strict=True
        )
    ]


def misfit(evidence: Evidence) -> list[pd.DataFrame]:
    """For persons, for items and for any raters: the mean squares, `misfit_z` and `flag`.

    A flag takes a z beyond what the worst of them all reaches by chance, and a mean square far
    from 1. `drawn` is the infit at the draws.
    """
    problem, settings, best = evidence.problem, evidence.settings, evidence.estimates
    groups = [problem.by_person, problem.by_item]
    groups += [] if problem.rater is None else [Places(problem.rater, problem.n_versions)]
    at_best, *drawn = (mean_squares(problem, case, *groups) for case in (best, *evidence.draws))
    # Each of these draws takes all the simulations, for the moments of every response.
    draws = evidence.draws[: -(-len(evidence.draws) // _DRAWS_PER_SET_OF_SIMULATIONS)]
    by_draw = [_unlikeliness(evidence, case, groups) for case in draws]
    tables = []
    for side, z in enumerate(map(np.array, zip(*by_draw, strict=True))):
        found = z[:, 0].mean(axis=0)
        size = reduce(operator.add, (own[side] for own in drawn)) / len(drawn)
        high, low = (sign * found > _reach(sign * z[:, 1:], settings.surprise) for sign in (1, -1))
        high &= size.max(axis=1).to_numpy() >= settings.large_mean_square
        low &= size.max(axis=1).to_numpy() <= 1 / settings.large_mean_square
        flag = np.select([high, low], [ERRATIC, PREDICTABLE], "")
        tables.append(at_best[side].assign(misfit_z=found, flag=flag, drawn=size["infit"]))
    return tables


def _reach(simulated: Floats, surprise: float) -> float:
    """A few simulations can understate how far the worst reaches, so Bonferroni's is the least."""
    worst = simulated.max(axis=-1)
    least = -ndtri(_FALSE_ALARMS / simulated.shape[-1])
    return float(max(worst.mean() + surprise * worst.std(ddof=1), least))


def _unlikeliness(evidence: Evidence, case: Case, groups: list[Places]) -> list[Floats]:
    """Minus the log likelihood as a normal score: a row for the data, then one per simulation.

    The data count among the simulations for the moments, which keeps them interchangeable.
    """
    problem, count = evidence.problem, 1 + evidence.settings.simulations
    firsts = [rows.start for rows in problem.batches]
    streams = dict(zip(firsts, evidence.rng("misfit").spawn(len(firsts)), strict=True))

    def losses(rows: slice) -> Iterator[Floats]:
        """Those of each set of responses less their mean, and their variance and third moment."""
        predictor, ability = case.predictor.of(rows), case.ability(rows)
        made = predictor.simulated_log_densities(streams[rows.start], count - 1, ability)
        seen = predictor.log_density(case.observed.take(rows), ability)
        each = [seen.clip(min=-_LARGEST_LOSS).astype(np.float32), *made]
        mean, powers = sum(each) / np.float32(count), np.zeros((2, len(seen)), dtype=np.float32)
        for log_density in each:
            yield (loss := mean - log_density)
            powers[0] += (square := loss * loss)
            powers[1] += square * loss
        yield from powers / count

    scores = []
    for totals in problem.totals(losses, *groups):
        own, (variance, skew) = totals[:count], totals[count:]
        sd = np.sqrt(np.maximum(variance, 1e-10))
        z, skew = own / sd, np.maximum(skew / sd**3, _LEAST_SKEW)
        # Wilson and Hilferty's cube root, so that short records do not look the worst.
        score = 6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6
        # That takes a sum for a gamma, whose lower end is too abrupt for it.
        scores.append(np.where(variance > 1e-10, np.where(z < 0, np.maximum(score, z), score), 0))
    return scores


def person_finding(persons: pd.DataFrame, settings: DiagnosticsSpec) -> Finding:
    if persons["n_responses"].max() < _FEWEST_RESPONSES:
        why = f"No person has {_FEWEST_RESPONSES} responses."
        return Finding("person fit", "", "not checked", why)
    erratic, predictable = (int((persons["flag"] == each).sum()) for each in (ERRATIC, PREDICTABLE))
    texts = [
        f"The responses of {counted(erratic, 'person')} of {len(persons):,} are far more erratic "
        "than the model expects, so such a score is less sure than stated." * bool(erratic),
        f"The responses of {counted(predictable, 'person')} are far more regular than the model "
        "expects, as when one answer is given throughout." * bool(predictable),
    ]
    if not (erratic or predictable):
        text = "No person's responses are both beyond chance and far from what is expected."
        return Finding("person fit", "", "ok", text)
    # Outfit rises with a few surprises that move no score.
    unsure = (persons["flag"] == ERRATIC) & (persons["drawn"] >= settings.large_mean_square)
    is_large = unsure.mean() >= settings.large_person_share
    advice = (
        "Look at the records flagged in person_fit.csv, and `drop` any that is corrupt. A person "
        "who is good at only some items looks erratic too."
    )
    status: Status = "concern" if is_large else "remark"
    return Finding("person fit", "", status, " ".join(texts).strip(), advice)


def erratic_finding(noun: str, table: pd.DataFrame, advice: str) -> Finding:
    """Of items or raters. `table` has their `name` and `n_responses` too.

    Outfit rises with a few surprises that move no score, so it is infit that makes a concern.
    """
    if table["n_responses"].max() < _FEWEST_RESPONSES:
        why = f"No {noun} has {_FEWEST_RESPONSES} responses."
        return Finding(f"{noun} fit", "", "not checked", why)
    erratic = table[table["flag"] == ERRATIC].sort_values(
        "misfit_z", ascending=False, kind="stable"
    )
    if erratic.empty:
        return Finding(f"{noun} fit", "", "ok", f"No {noun} is clearly more erratic than expected.")
    share = erratic["n_responses"] / table["n_responses"].sum()
    text = (
        f"{counted(len(erratic), noun)} {'are' if len(erratic) > 1 else 'is'} more erratic than "
        f"the model expects: {some_of(erratic['name'], 4)}. That gives {share.sum():.1%} of the "
        "responses more weight in the scores than they deserve."
    )
    is_large = share @ (erratic["drawn"] - 1) >= _LARGE_EXCESS
    return Finding(f"{noun} fit", "", "concern" if is_large else "remark", text, advice)
