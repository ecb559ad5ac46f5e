"""Raters: each one's severity, and whether the work that they share can tell those apart."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from irt_stan.arrays import Ints, Rows
from irt_stan.data.responses import Responses
from irt_stan.errors import InputError, some_of
from irt_stan.model.bank import Bank
from irt_stan.model.families.likelihood import at_one_extreme
from irt_stan.model.items import Centre, ItemParameter
from irt_stan.model.parameters import SEVERITY, Free
from irt_stan.model.problem import Problem
from irt_stan.spec.fit import RunSpec

_WITHOUT = "`rater = false` leaves raters out of the model"


def with_raters(
    problem: Problem, responses: Responses, rows: Rows, spec: RunSpec, bank: Bank | None
) -> tuple[Problem, list[str]]:
    """`rows` are the problem's. Also returns what to tell the user."""
    if "rater" not in responses.rows:
        return problem, []
    used, rater = np.unique(np.append(0, responses.rows["rater"].iloc[rows]), return_inverse=True)
    names, rater = [responses.raters[number - 1] for number in used[1:]], rater[1:]
    if len(names) < 2:
        return problem, []
    if problem.latent.factors:
        raise InputError(
            "A rater's severity is on one scale, and each factor has its own. Fit each domain "
            f"apart with `keep`, or use another structure. {_WITHOUT}."
        )
    notes = _require_shared_work(problem, rater, np.array(names), spec)
    free = [Free(name, pool="") for name in names]
    centre, more = _centre(names, bank)
    severity = ItemParameter.of_no_item(SEVERITY, free, len(problem.items.names))
    items = problem.items.with_parameter(replace(severity, centre=centre))
    return replace(problem, items=items, rater=rater), notes + more


def _centre(names: list[str], bank: Bank | None) -> tuple[Centre, list[str]]:
    """In an anchored run, those who marked before are on average as severe as they were."""
    before = dict(zip(bank.items.raters, bank.estimate.severities[1:], strict=True)) if bank else {}
    again = np.array([name in before for name in names])
    if again.any():
        mean = np.mean([before[name] for name in names if name in before])
        note = (
            f"The link takes the {again.sum():,} raters of both runs to be, on average, as severe "
            "as they were."
        )
        return Centre(again / again.sum(), float(mean)), [note]
    note = (
        "No rater is in both runs, so the link takes these to be, on average, as severe as the "
        "earlier marking. If they are harsher, ability will seem to have fallen."
    )
    return Centre(np.full(len(names), 1 / len(names))), [note] * bool(bank)


def _panels(rater: Ints, shared: Ints) -> Ints:
    """Each rater's, where raters with a value of `shared` in common are in one. 0 is no rater."""
    count = rater.max() + 1
    size = count + shared.max() + 1
    graph = sparse.csr_array((np.ones(len(rater)), (rater, count + shared)), (size, size))
    return np.unique(connected_components(graph, directed=False)[1][1:count], return_inverse=True)[
        1
    ]


def _listed(names: np.ndarray, panel: Ints) -> str:
    largest = np.argsort(-np.bincount(panel), stable=True)[:3]
    return "; ".join(some_of(names[panel == each], 3) for each in largest)


def _require_shared_work(
    problem: Problem, rater: Ints, names: np.ndarray, spec: RunSpec
) -> list[str]:
    notes, panel = [], _panels(rater, problem.person)
    if panel.any():
        apart = f"The raters fall into {panel.max() + 1:,} groups that share no work"
        if spec.model.disconnected != "pool":
            raise InputError(
                f"{apart}: {_listed(names, panel)}. So a harsh group cannot be told from weak "
                'work. Have some work marked across the groups, or set `disconnected = "pool"` if '
                f"it was shared out at random. {_WITHOUT}."
            )
        notes.append(f"{apart}. They are compared by assuming that it was shared out at random.")
    panel = _panels(rater[rater > 0], problem.item[rater > 0])
    if panel.any():
        apart = f"The raters fall into {panel.max() + 1:,} groups that share no item"
        if problem.priors is None:
            raise InputError(
                f"{apart}: {_listed(names, panel)}. So a harsh group cannot be told from hard "
                f'items. Use method = "hmc", whose prior takes the groups to be alike. {_WITHOUT}.'
            )
        notes.append(f"{apart}, so only the prior tells a harsh group from hard items.")
    return notes


def require_finite_severities(problem: Problem) -> None:
    """For `mml`."""
    if problem.rater is None:
        return
    if (flat := at_one_extreme(problem.extremes(), problem.rater)[1:]).any():
        raise InputError(
            f"The rater {some_of(np.array(problem.items.raters)[flat])} gave only the highest mark "
            'or only the lowest, so mml has no finite severity. Use method = "hmc", or `drop` them.'
        )
