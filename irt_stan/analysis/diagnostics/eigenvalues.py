"""The eigenvalues and first contrast of the residual correlations of a single-trait fit."""

from itertools import batched

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import stdtrit

from irt_stan.analysis.diagnostics.evidence import FEW_SIMULATIONS, Case, Evidence
from irt_stan.analysis.diagnostics.single_trait import refitted_ability
from irt_stan.analysis.diagnostics.wide import Wide
from irt_stan.arrays import Floats, Rows
from irt_stan.model.places import Places
from irt_stan.threads import in_threads

_MOST_EIGENVALUES = 10
_FEWEST_COLUMNS = 4
_AT_ONCE = 1_000_000  # responses
_SURE_TO = 0.01  # of a floor


class Correlations:
    """Between columns. A missing residual counts as 0, so that thin overlaps weigh little."""

    def __init__(self, row: Places, column: Places, least: int) -> None:
        self._column, self.wide = column, Wide(row, column, least)

    def matrix(self, residual: Floats) -> Floats:
        centred = self._column.each(np.subtract, residual, self._column.mean(residual))
        products = self.wide.gram(centred)
        scale = np.sqrt(np.maximum(np.diag(products), 1e-30))
        return products / np.outer(scale, scale)

    def eigenvalues(self, residual: Floats) -> Floats:
        return linalg.eigvalsh(self.matrix(residual))[::-1][:_MOST_EIGENVALUES]


def eigenvalue_tables(evidence: Evidence) -> dict[str, pd.DataFrame]:
    problem, settings = evidence.problem, evidence.settings
    of_items = len(problem.items.names) <= len(problem.persons)
    side, names = ("item", problem.items.names) if of_items else ("person", problem.persons)
    row, column = (problem.by_person, problem.by_item)[:: 1 if of_items else -1]
    correlations = Correlations(row, column, settings.min_shared)
    if len(correlations.wide.columns) < _FEWEST_COLUMNS:
        return {}

    residual = single_trait_residuals(evidence, evidence.draws[0])
    rng = evidence.rng("eigenvalues")
    members = list(problem.by_item.members())
    permuted = (_permuted(members, residual, rng) for _ in range(settings.simulations))
    simulated = (_simulated(evidence, case, rng) for case in evidence.in_turn())

    def refitted(case: Case) -> Floats:
        return correlations.eigenvalues(single_trait_residuals(evidence, case))

    def is_clear(found: list[Floats]) -> bool:
        first = np.array(found)[:, 0]
        # The SD of very few is itself unsure, so it must be smaller by Student's factor.
        own, usual = stdtrit(np.array([len(first), FEW_SIMULATIONS]) - 1, 0.975)
        error = first.std(ddof=1) / np.sqrt(len(first)) * max(own / usual, 1)
        return bool(error < _SURE_TO * first.mean())

    floors = {
        "permuted_floor": map(correlations.eigenvalues, permuted),
        "simulated_floor": map(refitted, simulated),
    }
    table = pd.DataFrame({"eigenvalue": correlations.eigenvalues(residual)})
    for name, each in floors.items():
        values = np.array(evidence.until_clear(each, is_clear))
        # A prediction bound is exceeded at just the stated rate, however few the simulations.
        reach = stdtrit(len(values) - 1, settings.floor_percentile / 100)
        spread = values.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(values))
        table[name] = values.mean(axis=0) + reach * spread
    table.insert(0, "number", np.arange(1, len(table) + 1))

    strength, directions = linalg.eigh(correlations.matrix(residual))
    loading = directions[:, -1] * np.sqrt(strength[-1])
    loading *= np.sign(loading[np.abs(loading).argmax()])
    contrast = pd.DataFrame({side: np.array(names)[correlations.wide.columns], "loading": loading})
    contrast = contrast.sort_values("loading", ascending=False, kind="stable")
    return {"eigenvalues": table.assign(of=f"{side}s"), "contrast": contrast}


def single_trait_residuals(evidence: Evidence, case: Case) -> Floats:
    """In units of each item's typical SD, so that no item rules the persons' correlations."""
    problem, residual = evidence.problem, np.empty(len(case.value), dtype=np.float32)
    ability = refitted_ability(problem, case)

    def variances(rows: slice) -> list[Floats]:
        mean, variance = case.predictor.of(rows).moments(ability(rows))
        residual[rows] = evidence.standardised(case.value[rows] - mean, rows)
        return [evidence.standardised(np.sqrt(variance), rows) ** 2]

    typical = np.sqrt(problem.totals(variances, problem.by_item)[0][0] / problem.by_item.count)
    return problem.by_item.each(np.divide, residual, typical)


def _simulated(evidence: Evidence, case: Case, rng: np.random.Generator) -> Case:
    """With new testlet effects, since those drawn have soaked up any skill that was missed."""
    problem, state = evidence.problem, case.state
    effects = rng.normal(0, state.parameters.testlet_sd[problem.effects.testlet])
    ability = state._replace(effects=effects).ability(problem)
    made = case.predictor.simulate(rng, ability)
    return case._replace(observed=made, value=case.predictor.on_residual_scale(made.value))


def _permuted(members: list[Rows], residual: Floats, rng: np.random.Generator) -> Floats:
    """Among the `members` of each item."""
    permuted = np.empty_like(residual)
    parts = [*batched(members, 1 + _AT_ONCE * len(members) // len(residual))]

    def permute(task: tuple[tuple[Rows, ...], np.random.Generator]) -> None:
        for rows in task[0]:
            permuted[rows] = task[1].permutation(residual[rows])

    list(in_threads(permute, zip(parts, rng.spawn(len(parts)), strict=True)))
    return permuted
