"""Whether one score serves: the correlation of the abilities behind two parts of the items.

The first contrast of the residuals splits the items. Each tenth of the persons is then judged on
the split that the others chose, since any split looks real on the data that suggested it.

A residual, weighted as in the likelihood's score, is about its information times the ability that
the model misses. So products of residuals give the covariances of what is missed on each side.
Products within a testlet are left out: that dependence is another check's.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from irt_stan.analysis.diagnostics.eigenvalues import eigenvalue_tables
from irt_stan.analysis.diagnostics.evidence import Case, Evidence
from irt_stan.analysis.diagnostics.findings import Diagnosis, Finding
from irt_stan.analysis.diagnostics.wide import Wide
from irt_stan.arrays import Floats, Ints, Mask, ratio, sum_by
from irt_stan.errors import some_of

_CHECK = "dimensionality"
_FOLDS = 10
_FEWEST_ITEMS, _FEWEST_TESTLETS, _LEAST_SHARE = 3, 2, 0.1  # on each side
_CLEARLY = 0.05  # below `one_score_correlation`


class Split(NamedTuple):
    """`loading` is each of the `items`' on the contrast, and `upper` two standard errors up."""

    items: Ints
    loading: Floats
    correlation: float
    upper: float
    is_real: bool


def dimensionality(evidence: Evidence, testlet: Ints) -> Diagnosis:
    """`testlet` numbers each item's, or is negative, whether or not the model has testlets."""
    problem, settings, tables = evidence.problem, evidence.settings, eigenvalue_tables(evidence)
    wide = Wide(problem.by_person, problem.by_item, settings.min_shared)
    cell = np.where(testlet >= 0, testlet, testlet.max() + 1 + np.arange(len(testlet)))
    too_few_testlets = len(np.unique(cell)) < 2 * _FEWEST_TESTLETS and bool(testlet.max() >= 0)
    if blurred := too_few_testlets and not problem.latent.testlets:
        cell = np.arange(len(cell))
    splits = _splits(evidence, wide, cell) if len(wide.columns) >= 2 * _FEWEST_ITEMS else []
    if not splits:
        return Diagnosis(tables, [_from_eigenvalues(tables.get("eigenvalues"), evidence)])
    worst = min(splits, key=lambda split: (not split.is_real, np.isnan(split.upper), split.upper))
    figures = {"correlation": worst.correlation, "upper": worst.upper}
    tables["split"] = pd.DataFrame([figures | {"n_items": len(worst.items)}])
    if worst.is_real and worst.correlation < settings.one_score_correlation:
        tables["proposed_domains"] = _domains(evidence, worst, testlet)
    return Diagnosis(tables, [_finding(evidence, worst, blurred)])


def _relative_slopes(evidence: Evidence) -> Floats:
    """Over the upper quartile of their rule, and at most 1.

    One trait leaves the items of another with slopes near 0. They are weighed as if they had not.
    """
    items = evidence.problem.items
    slope = pd.Series(items.values(evidence.estimates.state.parameters.items).slope)
    usual = slope.groupby([items.rule, items.has_free_slope]).transform("quantile", 0.75)
    return np.minimum(np.asarray(slope / usual), 1)


def _scores(evidence: Evidence, case: Case, relative: Floats) -> tuple[Floats, Floats]:
    """Each response's weighted residual and information, less its item's own misfit.

    They are by ability in logits, which single precision can hold. Testlet effects are left out,
    since they would take up any skill that was missed.
    """
    problem, by_item, traits = evidence.problem, evidence.problem.by_item, case.state.traits
    score, information = np.empty((2, len(problem.item)), dtype=np.float32)
    logit = evidence.estimates.state.parameters.logit(problem.items)
    centred, weighting = (traits - traits.mean()) / logit, (logit / relative) ** 2

    def weighted(rows: slice) -> tuple[Floats, ...]:
        own, ability = case.predictor.of(rows), problem.by_trait.spread(traits, rows)
        mean, variance = own.moments(ability)
        weight = own.information(case.observed.take(rows), ability) * by_item.spread(
            weighting, rows
        )
        pull = (
            by_item.spread(evidence.sign, rows)
            * (case.value[rows] - mean)
            * np.sqrt(weight / variance)
        )
        score[rows], information[rows], x = pull, weight, problem.by_trait.spread(centred, rows)
        return weight, weight * x, weight * x * x, pull, pull * x

    ((total, of_x, of_square, pull, with_x),) = problem.totals(weighted, by_item)
    pivot = np.nan_to_num(ratio(of_x, total))
    spread = of_square - pivot * of_x
    steeper = np.nan_to_num(ratio(with_x - pivot * pull, spread * (spread > 1e-12 * of_square)))
    easier = np.nan_to_num(ratio(pull, total)) - steeper * pivot

    def adjusted(rows: slice) -> Floats:
        missed = by_item.spread(steeper, rows) * problem.by_trait.spread(centred, rows)
        return score[rows] - information[rows] * (missed + by_item.spread(easier, rows))

    return problem.joined(adjusted, np.float32), information


def _splits(evidence: Evidence, wide: Wide, cell: Ints) -> list[Split]:
    """One for each trait that has items enough."""
    latent, columns = evidence.problem.latent, wide.columns
    products = np.zeros((2, _FOLDS, len(columns), len(columns)), dtype=np.float32)
    relative = _relative_slopes(evidence)
    for case in evidence.draws:
        for sums, values in zip(products, _scores(evidence, case, relative), strict=True):
            sums += wide.grams(values, _FOLDS) / np.float32(len(evidence.draws))
    spread = evidence.mean(lambda case: case.state.traits.reshape(-1, len(latent.traits)).var(0))
    spread /= evidence.estimates.state.parameters.logit(evidence.problem.items) ** 2
    splits = []
    for trait, variance in enumerate(spread):
        own = np.flatnonzero(latent.trait_of_item[columns] == trait)
        if len(own) >= 2 * _FEWEST_ITEMS and len({*cell[columns[own]]}) >= 2 * _FEWEST_TESTLETS:
            part = products[..., own[:, None], own] if latent.factors else products
            splits.append(
                _split(columns[own], part, cell, relative, variance, evidence.settings.surprise)
            )
    return splits


def _split(
    items: Ints, products: Floats, cell: Ints, relative: Floats, variance: float, surprise: float
) -> Split:
    cell, (scores, weights) = cell[items], products
    apart, total = cell[:, None] != cell, scores.sum(axis=0, dtype=float)
    size = np.diag(total) + 1e-30

    def contrast(sums: Floats) -> Floats:
        last = [len(items) - 1] * 2
        vector = linalg.eigh(apart * sums / np.sqrt(np.outer(size, size)), subset_by_index=last)[1]
        return vector[:, 0] * np.sign(vector[np.abs(vector).argmax(), 0])

    def is_two_parts(side: Mask) -> bool:
        return all(
            own.sum() >= _FEWEST_ITEMS
            and len({*cell[own]}) >= _FEWEST_TESTLETS
            and size[own].sum() >= _LEAST_SHARE * size.sum()
            for own in (side, ~side)
        )

    found, loading = [], contrast(total)
    for score, weight in zip(scores, weights, strict=True):
        side = contrast(total - score) > 0
        sides = np.array([side, ~side], dtype=float)
        above, below = (sides @ (apart * each) @ sides.T for each in (score, weight))
        if is_two_parts(side) and (below > 0).all():
            found.append((np.sum(above / below * [[1, -1], [-1, 1]]), 1 / np.sum(2 / below)))
    if 2 * len(found) < _FOLDS or not is_two_parts(loading > 0):
        return Split(items, loading, np.nan, np.nan, False)
    each, precision = np.transpose(found)
    gap = np.average(each, weights=precision)  # the variance of the abilities' difference
    between = np.average((each - gap) ** 2, weights=precision) / (len(each) - 1)
    # Each fold is also in the others' choice, which doubles the variance.
    error = np.sqrt(2 * max(between, 1 / precision.sum()))
    # Each side's ability is so much of the fitted one, plus its share of the difference.
    pull = np.bincount(loading > 0, size * relative[items])
    follows, share = (
        pull / np.bincount(loading > 0, size),
        np.array([pull[1], -pull[0]]) / pull.sum(),
    )

    def correlation(of_gap: float) -> float:
        own = variance * np.outer(follows, follows) + max(of_gap, 0) * np.outer(share, share)
        return float(own[0, 1] / np.sqrt(own[0, 0] * own[1, 1] + 1e-300))

    is_real = bool(gap > surprise * error)
    return Split(items, loading, correlation(gap), correlation(gap - 2 * error), is_real)


def _domains(evidence: Evidence, split: Split, testlet: Ints) -> pd.DataFrame:
    """A modelled testlet stays whole. An item that was not judged joins the larger side."""
    latent, loading = evidence.problem.latent, np.zeros(len(testlet))
    loading[split.items] = split.loading
    if latent.testlets:
        loading = np.where(testlet >= 0, sum_by(testlet + 1, loading, 0)[testlet + 1], loading)
    side = np.where(np.where(loading, loading, np.median(split.loading)) > 0, "A", "B")
    factor = pd.Series(np.array(latent.traits)[latent.trait_of_item])
    is_split = latent.trait_of_item == latent.trait_of_item[split.items[0]]
    return factor.mask(is_split, (factor + " " + side).str.strip()).to_frame("domain")


def _finding(evidence: Evidence, split: Split, blurred: bool) -> Finding:
    latent, enough = evidence.problem.latent, evidence.settings.one_score_correlation
    of = latent.traits[latent.trait_of_item[split.items[0]]]
    serves = "One score for each factor serves" if of else "One score serves"
    if not split.is_real:
        return Finding(_CHECK, "", "ok", f"{serves}: no split of the items clearly holds up.")
    # The estimate is of the first order, which overstates a low correlation.
    correlation = f"correlate at about {split.correlation:.2f}" + " or less" * (
        split.correlation < 0.7
    )
    if split.correlation >= enough:
        text = f"{serves}: even the two most different parts of the items {correlation}."
        return Finding(_CHECK, "", "ok", text)
    names = np.array(evidence.problem.items.names)[split.items[np.argsort(split.loading)]]
    # Half of the squared difference of two standard scores is within one score.
    moves = np.sqrt((1 - split.correlation) / 2)
    text = (
        f"Items like {some_of(names[::-1][:3])} and items like {some_of(names[:3])} draw on two "
        f"abilities, which {correlation}. Each typically lies {moves:.1f} SD from the one score."
    )
    text += " This may be no more than the testlets." * blurred
    advice = "For a score on each, fit a new run with proposed_domains.csv as `items`"
    advice += "." if of else ', and structure = "factors".'
    if latent.testlets and not of:
        advice += " Keep the testlets with `testlet_effects = true`."
    is_clear = split.upper < enough and split.correlation < enough - _CLEARLY and not blurred
    return Finding(_CHECK, "", "concern" if is_clear else "remark", text, advice)


def _from_eigenvalues(table: pd.DataFrame | None, evidence: Evidence) -> Finding:
    """With few persons there is no correlation to estimate, but their residuals can still agree."""
    if table is None or table["of"].iloc[0] == "items":
        why = (
            f"It takes {2 * _FEWEST_ITEMS} items with {evidence.settings.min_shared} responses "
            f"each, and {2 * _FEWEST_TESTLETS} testlets if the model has any."
        )
        return Finding(_CHECK, "", "not checked", why)
    if table["eigenvalue"].iloc[0] < table["simulated_floor"].iloc[0]:
        return Finding(_CHECK, "", "ok", "No persons clearly share strengths that others lack.")
    text = (
        "Some persons share strengths and weaknesses that others lack, so the order holds for "
        "this mix of items."
    )
    return Finding(
        _CHECK, "", "remark", text, "Fit each kind of item apart, to see if it holds there."
    )
