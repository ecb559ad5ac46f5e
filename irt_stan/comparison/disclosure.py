"""Which cells of a group's subgroup tables to hide, so that none can be worked out.

A published cell gives the count and the mean of a set of persons, and so does the group's total.
Whatever can be worked out is a linear combination of those sets. So cells are hidden, smallest
first, until no combination gives a hidden cell or any few persons whom the columns single out.
"""

import itertools

import numpy as np
import pandas as pd

from irt_stan.arrays import Floats

_ROUNDING = 1e-7


def shown_cells(levels: pd.DataFrame, smallest: int) -> set[tuple[str, str]]:
    """As column and level. `levels` has a row per person of one group."""
    combinations = levels.value_counts().sort_index()
    size, kinds = combinations.to_numpy(), combinations.index.to_frame(index=False)
    cells = {
        (str(column), level): 1.0 * (kinds[column] == level).to_numpy()
        for column in kinds
        for level in sorted(kinds[column].unique())
    }
    shown = sorted((c for c in cells if cells[c] @ size >= smallest), key=lambda c: cells[c] @ size)
    differences = (a * (1 - b) for a, b in itertools.permutations(cells.values(), 2) if a @ b)
    few = [
        own
        for own in (*np.eye(len(size))[size < smallest], *differences)
        if 0 < own @ size < smallest
    ]
    while shown:
        hidden = {cell: members for cell, members in cells.items() if cell not in shown}
        rests = (sum((hidden[c] for c in hidden if c[0] == name), 0.0 * size) for name in kinds)
        secrets = [*hidden.values(), *few, *(own for own in rests if 0 < own @ size < smallest)]
        used = _cells_that_give_away(secrets, [cells[cell] for cell in shown])
        if not used:
            break
        del shown[used[0]]
    return set(shown)


def _cells_that_give_away(secrets: list[Floats], published: list[Floats]) -> list[int]:
    """The positions of those in the combination that gives the first secret to be had."""
    # Taking off the mean allows for the total, which is always known.
    known, wanted = (
        (sets - sets.mean(axis=1, keepdims=True)).T
        for sets in (np.array(published), np.reshape(secrets, (-1, len(published[0]))))
    )
    weights = np.linalg.pinv(known, _ROUNDING) @ wanted
    given_away = np.abs(known @ weights - wanted).max(axis=0) < _ROUNDING
    for own in weights.T[given_away]:
        if len(used := np.flatnonzero(np.abs(own) > _ROUNDING)):
            return used.tolist()
    return []
