"""Every diagnostic of one fit."""

import numpy as np
import pandas as pd

from irt_stan.analysis.diagnostics.boundaries import boundary_audit
from irt_stan.analysis.diagnostics.classification import classification
from irt_stan.analysis.diagnostics.dif.fairness import fairness
from irt_stan.analysis.diagnostics.dimensionality import dimensionality
from irt_stan.analysis.diagnostics.distractors import distractors
from irt_stan.analysis.diagnostics.evidence import Evidence, gather
from irt_stan.analysis.diagnostics.findings import Diagnosis
from irt_stan.analysis.diagnostics.groups import audit_groups
from irt_stan.analysis.diagnostics.independence import local_independence
from irt_stan.analysis.diagnostics.misfit import (
    ERRATIC,
    erratic_finding,
    mean_squares,
    misfit,
    person_finding,
)
from irt_stan.analysis.diagnostics.predictive import predictive
from irt_stan.analysis.diagnostics.residual_factors import residual_factors
from irt_stan.analysis.diagnostics.signed_error import signed_error
from irt_stan.analysis.diagnostics.single_trait import ability_from_other_items
from irt_stan.analysis.diagnostics.slopes import slope_findings, with_slope_flags
from irt_stan.analysis.diagnostics.state import at_estimates
from irt_stan.analysis.diagnostics.violations import midpoint_intervals, violations
from irt_stan.arrays import Ints
from irt_stan.estimation.fit import Fit
from irt_stan.model.build import Prepared
from irt_stan.model.items import Items
from irt_stan.model.places import Sets
from irt_stan.model.rules import as_proportion, is_proportion, rules_by_name
from irt_stan.spec.fit import RunSpec


def diagnose(prepared: Prepared, fit: Fit, spec: RunSpec) -> Diagnosis:
    """`person_fit` and `item_fit` have a row for each of the problem's, and no ids yet."""
    evidence, problem = gather(fit, spec.diagnostics, spec.fit.seed), fit.problem
    of_persons, of_items, *of_raters = misfit(evidence)
    from_others = ability_from_other_items(problem, evidence.estimates)
    of_items = with_slope_flags(of_items, evidence, fit, from_others)
    of_options = [distractors(prepared, from_others)] if "option" in prepared.responses.rows else []
    del from_others  # as large as the responses
    testlet = testlet_numbers(prepared)
    parts = [
        _persons_and_items(evidence, fit, (of_persons, of_items), spec.fit.interval),
        *(_raters(evidence, table) for table in of_raters),
        predictive(evidence),
        _boundaries(evidence, prepared, spec),
        local_independence(evidence, testlet),
        dimensionality(evidence, testlet),
        residual_factors(evidence),
        *of_options,
    ]
    miskeyed = None
    if of_options:
        miskeyed = {*parts[-1].tables["distractors"].query("flag != ''")["item"]}
    parts.append(Diagnosis({}, slope_findings(of_items, problem.items, miskeyed)))
    if "placement" in prepared.responses.rows and "target" in prepared.responses.rows:
        rows = prepared.responses.rows.iloc[prepared.rows]
        groups = audit_groups(prepared, spec.diagnostics.by)
        parts.append(signed_error(rows, groups, spec.diagnostics, spec.fit.interval))
    if spec.dif:
        parts.append(fairness(prepared, at_estimates(fit), spec.dif, spec.fit.interval))
    return Diagnosis(
        {name: table for part in parts for name, table in part.tables.items()},
        [finding for part in parts for finding in part.findings],
    )


def testlet_numbers(prepared: Prepared) -> Ints:
    """Of the problem's items, from the data whatever the structure. -1 for none."""
    testlet = prepared.responses.testlets()
    if testlet is None or testlet.nunique() < 2:
        return np.full(len(prepared.items), -1)
    return pd.factorize(testlet.iloc[prepared.items])[0]


def _persons_and_items(
    evidence: Evidence, fit: Fit, misfits: tuple[pd.DataFrame, pd.DataFrame], interval: float
) -> Diagnosis:
    problem, theta = fit.problem, fit.estimates[fit.problem.latent.block("theta")]
    best = evidence.estimates
    ends = np.array([theta.lower, theta.upper]), midpoint_intervals(fit, interval)

    rule, count = problem.items.rule, len(problem.items.rule_names)
    # Every item counts in its rule and, if there are several, in a last set of them all.
    sets = np.vstack([rule == np.arange(count)[:, None], *[rule >= 0] * (count > 1)])
    sides = problem.by_person, problem.by_item, Sets(problem.by_item, sets)
    persons, items, overall = (
        pd.concat([pd.Series(places.count, name="n_responses"), *own], axis=1)
        for places, *own in zip(
            sides,
            violations(evidence, *ends, *sides),
            classification(evidence, *sides),
            [*misfits, *mean_squares(problem, best, sides[2])],
            strict=True,
        )
    )
    overall.insert(0, "items", [*problem.items.rule_names, "all"][: len(sets)])
    named = items.assign(name=problem.items.names)
    findings = [
        person_finding(persons, evidence.settings),
        erratic_finding("item", named, _for_erratic_items(problem.items, items["flag"] == ERRATIC)),
    ]
    tables = {"person_fit": persons.drop(columns="drawn"), "item_fit": items.drop(columns="drawn")}
    return Diagnosis({"overall_fit": overall} | tables, findings)


def _for_erratic_items(items: Items, erratic: pd.Series) -> str:
    if erratic.mean() > 0.5:
        return "When most items are, the family is at fault, so mend the other concerns first."
    if any(each.dispersion_name for each, _ in items.by_likelihood(np.flatnonzero(erratic))):
        return 'Check their scoring. Then `drop` them, or use dispersion_by = "item".'
    if items.has_free_slope[erratic].all():
        return "Check their scoring, or `drop` them."
    return 'Check their scoring. Then `drop` them, or use slope = "free".'


def _raters(evidence: Evidence, table: pd.DataFrame) -> Diagnosis:
    """`table` is `misfit`'s, whose first row is for no rater."""
    problem, table = evidence.problem, table.iloc[1:].reset_index(drop=True)
    counts = np.bincount(problem.version % problem.n_versions)[1:]
    found = erratic_finding(
        "rater",
        table.assign(name=problem.items.raters, n_responses=counts),
        "Severity cannot mend that. Have their work marked again, or `drop` them.",
    )
    return Diagnosis({"raters": table.drop(columns="drawn")}, [found])


def _boundaries(evidence: Evidence, prepared: Prepared, spec: RunSpec) -> Diagnosis:
    problem, named = prepared.problem, rules_by_name(spec.items)
    rules = [named[name] for name in problem.items.rule_names]
    if not any(map(is_proportion, rules)) and not any(
        own.ends for own in problem.items.likelihoods
    ):
        return Diagnosis({}, [])
    raw = prepared.responses.response[prepared.rows]
    share = np.empty(len(raw))
    for number, rule in enumerate(rules):
        own = problem.by_item.spread(problem.items.rule == number)
        share[own] = as_proportion(raw[own], rule)
    each_item = pd.Series(pd.Categorical.from_codes(problem.item, pd.Index(problem.items.names)))
    groups = audit_groups(prepared, spec.diagnostics.by) | {"item": each_item}
    return boundary_audit(evidence, share, groups)
