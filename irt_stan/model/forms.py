"""Forms: the few sets of items that persons took, and whether their responses chose them."""

from itertools import combinations

import numpy as np
from scipy import sparse

from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.distinct import distinct_rows
from irt_stan.spec.fit import GroupingSpec

BY_FORM = "set of items"  # as a `group`, in place of a column
_SAME_FORM = 0.7  # the items that two persons share, of those that either took
_MOST_STRAYS = 0.05  # the share of persons who are near no form
_MOST_TAKE = 0.8
_ALL_BUT_SURE = 0.99
_PERSONS_PER_WEIGHT = 10


def taken_items(person: Ints, item: Ints, n_items: int = 0) -> sparse.csr_array:
    shape = person.max() + 1, max(item.max() + 1, n_items)
    return 1.0 * (sparse.csr_array((np.ones(len(item)), (person, item)), shape) > 0)


def common_forms(taken: sparse.csr_array, settings: GroupingSpec) -> Mask | None:
    """A row for each, the earliest items first. None unless nearly all took one of a few."""
    kind, left, forms = distinct_rows(taken)[1], np.ones(taken.shape[0], bool), list[Mask]()
    size = taken.sum(axis=1)
    while left.mean() > _MOST_STRAYS / 10 and len(forms) < settings.max_groups:
        # Omissions make a set rarer and smaller than its form.
        usual = np.lexsort((size, np.bincount(kind)[kind], left))[-1]
        members = left & (_likeness(taken, taken[[usual]].toarray())[:, 0] >= _SAME_FORM)
        if members.sum() < settings.min_persons:
            break
        forms.append(members @ taken > members.sum() / 2)
        left &= ~members
    if len(forms) < 2 or left.mean() > _MOST_STRAYS:
        return None
    return np.unique(forms, axis=0)[::-1]


def nearest_form(taken: sparse.csr_array, forms: Mask) -> tuple[Ints, Mask]:
    """Each person's, and whether most of their items are in it."""
    nearest = _likeness(taken, 1.0 * forms).argmax(axis=1)
    inside = (taken @ forms.T)[np.arange(len(nearest)), nearest]
    return nearest, inside >= _MOST_TAKE * taken.sum(axis=1)


def _likeness(taken: sparse.csr_array, forms: Floats) -> Floats:
    shared = taken @ forms.T
    return shared / (taken.sum(axis=1)[:, None] + forms.sum(axis=1) - shared)


def shares_taking(taken: sparse.csr_array, level: Ints) -> Floats:
    """By level and item."""
    members = sparse.csr_array((np.ones(len(level)), (level, np.arange(len(level)))))
    return (members @ taken).toarray() / np.bincount(level)[:, None]


def how_far_apart(taken: sparse.csr_array, level: Ints) -> float:
    """The levels' variance in what they took, beyond chance, as a share of a person's items."""
    by_level, overall = shares_taking(taken, level), taken.mean(axis=0)
    between = np.bincount(level) @ (by_level - overall) ** 2
    by_chance = (len(by_level) - 1) * overall * (1 - overall)
    return float((between - by_chance).sum() / taken.sum())


def follows_from_responses(
    taken: sparse.csr_array, responses: sparse.csr_array, level: Ints, fewest: int
) -> bool:
    """Whether a score on the items that some two levels share all but fixes which is a person's."""
    most_take = shares_taking(taken, level) >= _MOST_TAKE
    for pair in combinations(np.flatnonzero(np.bincount(level) >= fewest), 2):
        if not (shared := most_take[list(pair)].all(axis=0)).any():
            continue
        rows = np.flatnonzero(np.isin(level, pair))
        given, is_first = responses[rows][:, shared].toarray(), level[rows] == pair[0]
        scores = [given.sum(axis=1)]
        if _PERSONS_PER_WEIGHT * shared.sum() <= min(is_first.sum(), (~is_first).sum()):
            scores.append(given @ np.linalg.lstsq(given - given.mean(axis=0), 1.0 * is_first)[0])
        if any(_best_accuracy(score, is_first) >= _ALL_BUT_SURE for score in scores):
            return True
    return False


def _best_accuracy(score: Floats, is_first: Mask) -> float:
    """Of any cut, averaged over the two sides."""
    rank = np.unique(score.round(9), return_inverse=True)[1]
    first, second = (
        np.bincount(rank, side).cumsum() / side.sum() for side in (is_first, ~is_first)
    )
    return float(1 + np.abs(first - second).max()) / 2
