"""Maydeu-Olivares and Joe's M2: the items' means and pairwise products against the model's.

With more than two categories this is Cai and Hansen's M2*. It holds at any consistent estimate,
since what a change of parameters could mend is projected out.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import chdtrc

from irt_stan.analysis.forms.form import Form, population, score_chances
from irt_stan.arrays import Floats
from irt_stan.model.parameters import ItemValues
from irt_stan.model.problem import Parameters, Problem

MOST_ITEMS, FEWEST_PERSONS = 60, 100
_STEP, _REDUNDANT = 1e-5, 1e-7


def m2_table(problem: Problem, best: Parameters, forms: list[Form]) -> pd.DataFrame:
    rows = []
    for number, form in enumerate(forms, 1):
        if len(form.items) <= MOST_ITEMS and (count := len(form.persons)) >= FEWEST_PERSONS:
            statistic, df = _m2(problem, best, form)
            rows += [(number, count, len(form.items), statistic, df)] * (df > 0)
    table = pd.DataFrame(rows, columns=["form", "n_persons", "n_items", "m2", "df"], dtype=float)
    excess = (table["m2"] / table["df"] - 1).clip(lower=0)
    return table.assign(
        p=chdtrc(table["df"], table["m2"]), rmsea=np.sqrt(excess / (table["n_persons"] - 1))
    ).astype(dict.fromkeys(["form", "n_persons", "n_items", "df"], int))


def _m2(problem: Problem, best: Parameters, form: Form) -> tuple[float, int]:
    items, values = problem.items, problem.items.values(best.items)
    ability, share = population(best, problem.sample.take(form.persons))
    # With a first item that is always 1, a mean is a product too.
    first, second = np.triu_indices(len(form.items) + 1, 1)

    def moment(power: int, own: ItemValues = values, at: Floats = ability) -> Floats:
        chances = score_chances(items, own, form.items, at)
        return np.vstack([1 + 0 * at, chances @ np.arange(chances.shape[-1]) ** power])

    mean = moment(1)
    variance, products = np.maximum(moment(2) - mean**2, 0), mean[first] * mean[second]
    apart = (products - (products @ share)[:, None]) * np.sqrt(share)
    covariance = apart @ apart.T + np.diag(variance[first] * variance[second] @ share)
    for item in range(1, len(mean)):
        own = np.flatnonzero((first == item) | (second == item))
        partners = mean[first[own] + second[own] - item]
        covariance[np.ix_(own, own)] += partners * variance[item] * share @ partners.T

    def changes() -> Iterator[Floats]:
        """In the items' means: with the population's mean and SD, and with each free value."""
        for move in (ability.std() * _STEP, ability * _STEP):
            yield moment(1, at=ability + move) - moment(1, at=ability - move)
        for (name, column, up), (*_, down) in zip(
            items.nudged(values, _STEP), items.nudged(values, -_STEP), strict=True
        ):
            change, own = moment(1, up) - moment(1, down), items.parameters[name]
            numbers = own.numbers.reshape(len(items.names), -1)[form.items, column]
            for number in np.unique(numbers[numbers > 0]):
                if np.isnan(own.given[number - 1]):
                    yield change * np.append(0, numbers == number)[:, None]

    crossed = ((change * share) @ mean.T for change in changes())
    jacobian = np.column_stack([(own + own.T)[first, second] for own in crossed])
    seen = np.column_stack([np.ones(len(form.persons)), form.scores])
    residual = (seen.T @ seen)[first, second] / len(seen) - products @ share
    root = linalg.cholesky(covariance + np.diag(1e-10 * np.diag(covariance) + 1e-30), lower=True)
    residual, jacobian = (
        linalg.solve_triangular(root, x, lower=True) for x in (residual, jacobian)
    )
    span = linalg.orth(jacobian / (np.linalg.norm(jacobian, axis=0) + 1e-300), _REDUNDANT)
    left = residual - span @ (span.T @ residual)
    return float(len(seen) * left @ left), len(left) - span.shape[1]
