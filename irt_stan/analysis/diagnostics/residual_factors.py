"""What items' residuals have in common, for the intervals of a test that uses only some items.

A few chosen items measure what they share as well as ability, and the other items may not share it.
"""

from itertools import islice

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import svds

from irt_stan.analysis.diagnostics.evidence import Evidence
from irt_stan.analysis.diagnostics.findings import Diagnosis
from irt_stan.arrays import Floats, Ints, ratio, sum_by

_MOST_FACTORS, _MOST_RESPONSES = 10, 1_000_000
_BANDS, _LEAST_IN_BAND, _SIMULATIONS = 8, 20, 6
_MARGIN = 1.1  # over the largest eigenvalue that chance gives


def residual_factors(evidence: Evidence) -> Diagnosis:
    """Loadings of standardised residuals, which are positive where they raise ability."""
    problem, columns = evidence.problem, _components(evidence)
    if len(problem.persons) < len(problem.items.names):
        columns |= _bands(evidence)
    table = pd.DataFrame({"item": problem.items.names} | columns)
    return Diagnosis({"residual_factors": table} if columns else {}, [])


def _some_persons(evidence: Evidence) -> tuple[Ints, Ints]:
    """Their responses, and whose each is among them."""
    problem, least = evidence.problem, evidence.settings.min_shared
    every = max(1, min(round(len(problem.item) / _MOST_RESPONSES), len(problem.persons) // least))
    rows = np.flatnonzero(problem.by_person.spread(np.arange(len(problem.persons)) % every == 0))
    return rows, problem.person[rows] // every


def _components(evidence: Evidence) -> dict[str, Floats]:
    """The principal ones, less what chance gives."""
    problem, case, n_items = evidence.problem, evidence.draws[0], len(evidence.problem.items.names)
    (rows, person), least = _some_persons(evidence), evidence.settings.min_shared
    item = problem.item[rows]
    if person.max() + 1 < least or n_items <= _MOST_FACTORS:
        return {}
    residual = evidence.sign[item] * (case.value[rows] - case.expected.mean[rows])
    count = np.bincount(item, minlength=n_items)
    residual -= ratio(sum_by(item, residual, n_items), 1.0 * count)[item]
    size = np.sqrt(sum_by(item, residual**2, n_items))
    unit = np.nan_to_num(ratio(residual, size[item])).astype(np.float32)
    table = sparse.csr_array((unit, (person, item)), (person.max() + 1, n_items))
    rng, wanted = evidence.rng("residual factors"), min(_MOST_FACTORS, table.shape[0] - 1)
    by_chance = table.copy()
    by_chance.data *= rng.choice(np.array([-1, 1], dtype=np.float32), table.nnz)
    floor = _MARGIN * svds(by_chance, 1, tol=0.1, return_singular_vectors=False, rng=rng)[0] ** 2
    _, strength, directions = svds(table, wanted, tol=0.1, rng=rng)
    if not (kept := np.flatnonzero(strength**2 > floor)[::-1]).size:
        return {}
    usual_sd = sum_by(item, np.sqrt(case.expected.variance[rows]), n_items)
    scale = np.nan_to_num(ratio(size * np.sqrt(count), usual_sd))[:, None]
    loadings = scale * directions[kept].T * np.sqrt(strength[kept] ** 2 - floor)
    return {f"component_{number}": own for number, own in enumerate(loadings.T, 1)}


def _bands(evidence: Evidence) -> dict[str, Floats]:
    """Few persons show no components, but each may have a way of their own with hard items.

    So each gets an effect in each band of difficulty, whose SD is what they show beyond the model.
    """
    problem, case = evidence.problem, evidence.draws[0]
    if np.median(problem.by_person.count) < _BANDS * _LEAST_IN_BAND:
        return {}
    rows, person = _some_persons(evidence)
    item, size = problem.item[rows], (person.max() + 1) * _BANDS
    within = person * len(problem.items.rule_names) + problem.items.rule[item]
    n_others, sign = np.maximum(problem.by_item.count - 1, 1)[item], evidence.sign[item]
    ties = 1e-9 * evidence.rng("bands").random(len(rows))

    def by_band(value: Floats) -> tuple[Floats, Floats]:
        """Each person's mean response and its variance, in bands by how the others did."""
        others = sign * (problem.by_item.total(value)[item] - value[rows]) / n_others
        cell = person * _BANDS + _band(others + ties, within)
        n = 1.0 * np.bincount(cell, minlength=size)
        own = sign * value[rows], case.expected.variance[rows]
        return ratio(sum_by(cell, own[0], size), n), ratio(sum_by(cell, own[1], size), n)

    found, variance = by_band(case.value)
    made = np.array(
        [by_band(each.value)[0] for each in islice(evidence.simulations(), _SIMULATIONS)]
    )
    square = np.nansum((found - made.mean(axis=0)) ** 2) / np.nansum(variance)
    by_chance = np.nansum(made.var(axis=0, ddof=1)) * (1 + 1 / len(made)) / np.nansum(variance)
    if square < by_chance * (
        1 + evidence.settings.surprise * np.sqrt(2 / size * (1 + 1 / len(made)))
    ):
        return {}
    band = _band(evidence.estimates.state.parameters.difficulty, problem.items.rule)
    return {f"band_{n + 1}": np.sqrt(square - by_chance) * (band == n) for n in range(_BANDS)}


def _band(values: Floats, within: Ints) -> Ints:
    place = pd.Series(values).groupby(within).rank(pct=True).to_numpy()
    return np.ceil(_BANDS * place).astype(int) - 1
