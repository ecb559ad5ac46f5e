"""What a fit gives beyond posterior means: other scores, conversion tables, and tests by form."""

import numpy as np
import pandas as pd

from irt_stan.analysis.forms import form, m2
from irt_stan.analysis.forms.conversion import conversion_table
from irt_stan.analysis.forms.s_x2 import s_x2
from irt_stan.analysis.scoring.reporting import classification_table, with_reported
from irt_stan.analysis.scoring.unshrunk import unshrunk_scores
from irt_stan.estimation.fit import Fit
from irt_stan.model.bank import ReportingScale
from irt_stan.model.blocks import point_estimate
from irt_stan.model.build import Prepared

type Tables = dict[str, pd.DataFrame]


def _priors(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The mean and SD of each person's theta, before their responses."""
    best, sample = point_estimate(fit.estimates), fit.problem.sample
    variance = best.group_covariances(fit.problem.latent).mean(axis=(1, 2))
    return best.prior_mean(sample).mean(axis=1), np.sqrt(variance)[sample.group] + 1e-12


def population_of(fit: Fit) -> tuple[float, float]:
    """The mean and SD of theta, over all groups."""
    (mean, sd), weight = _priors(fit), fit.problem.sample.weight
    centre = float(np.average(mean, weights=weight))
    variance = np.average(sd**2 + (mean - centre) ** 2, weights=weight)
    return centre, float(np.sqrt(variance))


def other_scores(prepared: Prepared, fit: Fit) -> tuple[pd.DataFrame, pd.DataFrame]:
    given = prepared.responses.response[prepared.rows]
    start = fit.estimates[fit.problem.latent.block("theta")].mean
    return unshrunk_scores(fit.problem, point_estimate(fit.estimates), start, given)


def score_tables(fit: Fit, scale: ReportingScale | None) -> Tables:
    problem, theta, tables = fit.problem, fit.estimates["theta"], {}
    if scale and scale.cut_scores:
        tables["classification"] = classification_table(
            scale, theta.mean, theta.sd, _priors(fit), problem.sample.weight
        )
    if forms := form.complete_forms(problem):
        table = conversion_table(problem, point_estimate(fit.estimates), forms)
        tables["conversion"] = with_reported(table, scale)
        each = [
            (n, problem.items.names[item]) for n, own in enumerate(forms, 1) for item in own.items
        ]
        tables["forms"] = pd.DataFrame(each, columns=["form", "item"])
    return tables


def tests_by_form(fit: Fit) -> tuple[pd.DataFrame, Tables, str]:
    """S-X2 by item, M2 by form, and a sentence on where they do not apply."""
    problem, best = fit.problem, point_estimate(fit.estimates)
    forms = form.complete_forms(problem)
    if problem.latent.testlets or problem.sample.is_weighted or problem.items.is_tied.any():
        forms = []
    table = m2.m2_table(problem, best, forms)
    enough = [own for own in forms if len(own.persons) >= form.FEWEST_PERSONS]
    why = ""
    if not enough:
        why = (
            "S-X2 and M2 do not apply. They take one ability with no testlets, raters or weights, "
            f"and a form of up to {form.MOST_ITEMS} items with categories that "
            f"{form.FEWEST_PERSONS} persons answered in full."
        )
    elif table.empty:
        why = (
            f"M2 does not apply. It takes a form of 4 to {m2.MOST_ITEMS} items that "
            f"{m2.FEWEST_PERSONS} persons answered in full."
        )
    return s_x2(problem, best, enough), {"m2": table} if len(table) else {}, why
