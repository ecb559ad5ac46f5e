"""The tables of estimates: persons, items, steps, testlets and the rest."""

import numpy as np
import pandas as pd

from irt_stan.analysis.diagnostics.violations import midpoints
from irt_stan.analysis.results.design_tables import common_variance_by_testlet
from irt_stan.analysis.results.factor_tables import correlation_table, factor_table
from irt_stan.analysis.results.ids import person_ids, with_given
from irt_stan.analysis.results.score_tables import other_scores
from irt_stan.analysis.scoring.reporting import with_reported
from irt_stan.arrays import Ints, Mask
from irt_stan.data.responses import Responses
from irt_stan.estimation.fit import Fit
from irt_stan.model.bank import ReportingScale
from irt_stan.model.blocks import is_estimated, member_names, point_estimate
from irt_stan.model.build import Prepared
from irt_stan.model.estimate import Estimate
from irt_stan.model.families import PARAMETERS
from irt_stan.model.items import kinds_of
from irt_stan.model.parameters import OF_THE_DESIGN
from irt_stan.model.places import Places

_NEAR_ZERO_SD = 0.05
_SHARED = [name for name, kind in PARAMETERS.items() if kind.is_shared]
_POOLING = [f"{name}_{part}" for name in PARAMETERS for part in ("mean", "sd")]
_OTHER_BLOCKS = dict.fromkeys(
    [
        "theta_sd",
        "explained_sd",
        *(name + end for name in _SHARED for end in ("", "_sd")),
        *_POOLING,
        "explained_share",
    ]
)


def estimate_tables(
    prepared: Prepared, fit: Fit, is_bifactor: bool, scale: ReportingScale | None
) -> dict[str, pd.DataFrame]:
    by_person, by_trait = other_scores(prepared, fit)
    tables = {
        "persons": person_table(
            prepared.responses,
            prepared.persons,
            fit.problem.person,
            fit.estimates["theta"],
            by_person,
            scale,
        ),
        "items": _items(prepared, fit, is_bifactor),
        "rules": _rules(prepared),
        "parameters": _parameters(fit),
    }
    if "step" in fit.estimates:
        tables["steps"] = _steps(fit)
    if fit.problem.latent.testlets:
        tables |= {"testlets": _testlets(fit), "testlet_effects": _effects(prepared, fit)}
    if is_bifactor:
        tables["testlets"].insert(5, "explained_common_variance", common_variance_by_testlet(fit))
    if fit.problem.latent.factors:
        tables |= {"factors": factor_table(fit), "correlations": correlation_table(fit)}
        tables["factor_scores"] = _factor_scores(prepared, fit, by_trait, scale)
    return tables


def _factor_scores(
    prepared: Prepared, fit: Fit, more: pd.DataFrame, scale: ReportingScale | None
) -> pd.DataFrame:
    names, table = fit.problem.latent.factors, _columns(fit, "factor_theta", "theta")
    table.insert(0, "factor", np.tile(names, len(prepared.persons)))
    table["n_responses"] = np.bincount(fit.problem.trait, minlength=len(table))
    ids = person_ids(prepared).iloc[np.repeat(prepared.persons, len(names))]
    return with_given(with_reported(table.join(more), scale), ids, ids[[]])


def _columns(fit: Fit, block: str, name: str, prefix: str = "") -> pd.DataFrame:
    """A block's estimates as columns: `name`, then sd, lower and upper."""
    names = (name, f"{prefix}sd", f"{prefix}lower", f"{prefix}upper")
    return pd.DataFrame(dict(zip(names, fit.estimates[block], strict=True)))


def _placed(table: pd.DataFrame, positions: Ints, n_rows: int) -> pd.DataFrame:
    return table.set_axis(pd.Index(positions)).reindex(range(n_rows))


def person_table(
    responses: Responses,
    scored: Ints,
    person: Ints,
    theta: Estimate,
    more: pd.DataFrame,
    scale: ReportingScale | None,
) -> pd.DataFrame:
    """`scored` places the estimates among all persons, and `person` each response among those."""
    n_persons, ids = len(responses.persons), responses.persons.iloc[:, : len(responses.spec.person)]
    names = "theta", "sd", "lower", "upper"
    table = _placed(pd.DataFrame(dict(zip(names, theta, strict=True))), scored, n_persons)
    table["n_responses"] = np.bincount(scored[person], minlength=n_persons)
    table["raw_score"] = Places(responses.person, n_persons).mean(responses.response)
    table = with_reported(table.join(_placed(more, scored, n_persons)), scale)
    return with_given(table, ids, responses.persons.drop(columns=ids.columns))


def _items(prepared: Prepared, fit: Fit, is_bifactor: bool) -> pd.DataFrame:
    responses, facts, items = prepared.responses, prepared.item_facts, fit.problem.items
    fitted = _columns(fit, "difficulty", "difficulty").assign(slope=1.0)
    if "slope" in fit.estimates:
        sloped = np.flatnonzero(items.has_free_slope)
        free = [_columns(fit, name, name, f"{name}_") for name in ("slope", "intercept")]
        slopes = _placed(pd.concat(free, axis=1), sloped, len(fitted)).fillna({"slope": 1.0})
        fitted = pd.concat([fitted.drop(columns="slope"), slopes], axis=1)
    values = items.values(point_estimate(fit.estimates).items)
    for name, own in items.parameters.items():
        if not (own.kind.columns or own.kind.scale_power or own.kind in OF_THE_DESIGN):
            has = [name in kinds_of([likelihood]) for likelihood in items.likelihoods]
            fitted[name] = np.where(np.array(has)[items.likelihood], values[name], np.nan)
    if is_bifactor:
        fitted = fitted.join(_testlet_slopes(fit))
    if np.isfinite(midpoint := midpoints(fit)).any():
        fitted["midpoint"] = midpoint
    if factors := fit.problem.latent.factors:
        fitted["factor"] = np.array(factors)[fit.problem.latent.trait_of_item]

    table = _placed(fitted, prepared.items, len(facts))
    table.insert(0, "item", facts.index)
    table.insert(1, "family", facts["family"].array)
    by_item = Places(responses.item, len(facts))
    table = table.assign(n_responses=by_item.count, raw_score=by_item.mean(responses.response))
    for name in facts.columns.drop("family"):
        table[name] = facts[name].array
    add_flag(table, table.index.isin(prepared.items[_disordered(fit)]), "disordered steps")

    given = responses.items
    if list(given.columns[: len(responses.spec.item)]) == ["item"]:
        given = given.drop(columns="item")
    return with_given(table, given[[]], given)


def add_flag(items: pd.DataFrame, chosen: Mask | pd.Series, flag: str) -> None:
    items.loc[chosen, "flag"] = (items.loc[chosen, "flag"] + f"; {flag}").str.lstrip("; ")


def _testlet_slopes(fit: Fit) -> pd.DataFrame:
    """In a testlet with no free slope, it is the SD."""
    items, testlet = fit.problem.items, fit.problem.latent.testlet_of_item
    table = _columns(fit, "testlet_sd", "testlet_slope", "testlet_slope_").reindex(testlet - 1)
    if own := items.parameters.get("testlet_slope"):
        table.iloc[np.flatnonzero(own.is_free)] = np.transpose(fit.estimates["testlet_slope"])[
            own.numbers[own.is_free] - 1
        ]
    return table.reset_index(drop=True)


def _disordered(fit: Fit) -> Ints:
    if "step" not in fit.estimates:
        return np.empty(0, dtype=int)
    item = fit.problem.items.steps[0]
    return np.unique(item[1:][(np.diff(item) == 0) & (np.diff(fit.estimates["step"].mean) < 0)])


def _steps(fit: Fit) -> pd.DataFrame:
    item, category = fit.problem.items.steps
    table = _columns(fit, "step", "step")
    table.insert(0, "item", np.array(fit.problem.items.names)[item])
    table.insert(1, "category", category)
    return table.assign(threshold=fit.estimates["difficulty"].mean[item] + table["step"])


def _rules(prepared: Prepared) -> pd.DataFrame:
    facts = prepared.item_facts.assign(n=np.bincount(prepared.responses.item))
    by_rule = facts.iloc[prepared.items].groupby(["rule", "family"], sort=False)
    totals = by_rule.agg(items=("n", "size"), responses=("n", "sum"), clipped=("n_clipped", "sum"))
    turned = [likelihood.direction < 0 for likelihood in prepared.coded.likelihoods]
    if any(turned):
        totals["turned"] = totals.index.get_level_values("rule").isin(facts["rule"][turned])
    return totals.reset_index()


def _parameters(fit: Fit) -> pd.DataFrame:
    parts = []
    for block in (name for name in _OTHER_BLOCKS if name in fit.estimates):
        part = _columns(fit, block, "estimate")
        part.insert(0, "parameter", block)
        part.insert(1, "of", member_names(fit.problem, block))
        parts.append(part.assign(flag=_flags(fit, block)))
    return pd.concat(parts, ignore_index=True)


def _flags(fit: Fit, block: str) -> list[str]:
    is_latent_sd = block in ("theta_sd", "testlet_sd")
    small = _NEAR_ZERO_SD * point_estimate(fit.estimates).logit(fit.problem.items)
    near_zero = (fit.estimates[block].lower < small) & is_latent_sd
    at_zero = (fit.estimates[block].mean < small) & is_latent_sd
    fixed = ~is_estimated(fit.problem, block)
    return list(
        np.select([fixed, at_zero, near_zero], ["fixed", "on the boundary", "may be 0"], "")
    )


def _testlets(fit: Fit) -> pd.DataFrame:
    table = _columns(fit, "testlet_sd", "testlet_sd")
    table.insert(0, "testlet", fit.problem.latent.testlets)
    return table.assign(
        items=np.bincount(fit.problem.latent.testlet_of_item)[1:],
        persons=np.bincount(fit.problem.effects.testlet),
        flag=_flags(fit, "testlet_sd"),
    )


def _effects(prepared: Prepared, fit: Fit) -> pd.DataFrame:
    effects = fit.problem.effects
    order = np.lexsort((effects.testlet, effects.person))
    table = pd.DataFrame(
        {
            "testlet": np.array(fit.problem.latent.testlets)[effects.testlet],
            "effect": fit.effects[0],
            "sd": fit.effects[1],
            "n_responses": np.bincount(effects.cell)[fit.problem.n_traits :],
        }
    ).iloc[order]
    ids = person_ids(prepared).iloc[prepared.persons[effects.person[order]]]
    return with_given(table.reset_index(drop=True), ids, ids[[]])
