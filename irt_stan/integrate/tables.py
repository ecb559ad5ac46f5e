"""Responses of one likelihood as weights on the columns of a table over ability."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from irt_stan.arrays import Floats, Ints, Mask, starts
from irt_stan.distinct import distinct_cases, numbered
from irt_stan.model.families.likelihood import Likelihood, Observed, Term
from irt_stan.model.items import Items
from irt_stan.model.parameters import ItemValues
from irt_stan.model.problem import Parameters


class Cases(NamedTuple):
    """Several values of the parameters. `values` are by item and case, and the rest by case."""

    values: ItemValues
    severities: Floats
    testlet_sd: Floats

    @classmethod
    def of(cls, items: Items, each: Sequence[Parameters]) -> "Cases":
        blocks = {
            name: np.array([own.items.get(name, ()) for own in each]) for name in items.parameters
        }
        return cls(
            ItemValues({name: own.swapaxes(0, 1) for name, own in items.values(blocks).items()}),
            np.array([own.severities for own in each]),
            np.array([own.testlet_sd for own in each]),
        )

    def values_in(self, case: int) -> ItemValues:
        return ItemValues({name: own[:, case] for name, own in self.values.items()})


def _as_more_items(values: ItemValues) -> ItemValues:
    count = values.difficulty.size
    return ItemValues({name: own.reshape(count, *own.shape[2:]) for name, own in values.items()})


@dataclass(frozen=True)
class Table:
    """The likelihood's own columns, then one for each distinct item and `pointwise` response.

    An item is there once for each of its `raters`. `pointwise_item` counts among `items`, as
    does the `owner` of each of the likelihood's own columns.
    """

    likelihood: Likelihood
    items: Ints
    equal_slopes: bool
    pointwise: Observed
    pointwise_item: Ints
    n_columns: int
    owner: Ints
    is_linear: Mask
    raters: Ints | int = 0

    @property
    def is_quadratic(self) -> bool:
        is_plain = not (self.likelihood.inflated or len(self.pointwise_item))
        return self.likelihood.is_normal and is_plain

    def values(self, of_all: ItemValues, severities: Floats) -> ItemValues:
        own = of_all.take(self.items)
        own["difficulty"] += severities[self.raters]
        return own

    def at(self, ability: Floats, own: ItemValues) -> Floats:
        """A row per column, given the values of its items."""
        main = self.likelihood.table(ability, own, self.equal_slopes)
        if not len(self.pointwise_item):
            return main
        each = own.take(self.pointwise_item)
        columns = self.likelihood.log_density(self.pointwise, each.eta(ability[:, None]), each)
        return np.concatenate([main, columns.T])

    def at_each(self, ability: Floats, cases: Cases) -> Floats:
        """By column, case and ability. An item counts as a new one in each case."""
        own, count = cases.values.take(self.items), len(cases.severities)
        own["difficulty"] += cases.severities.T[self.raters]
        parts, shape = [], (-1, count, len(ability))
        if len(self.owner):
            # With equal slopes, the linear columns that come first are all one.
            main = self.likelihood.table(ability, _as_more_items(own), False)
            parts.append(main.reshape(shape)[-len(self.owner) :])
        if len(self.pointwise_item):
            each = _as_more_items(own.take(self.pointwise_item))
            observed = self.pointwise.take(np.arange(len(self.pointwise_item)).repeat(count))
            columns = self.likelihood.log_density(observed, each.eta(ability[:, None]), each)
            parts.append(columns.T.reshape(shape))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def in_layers(self, theta: Floats, u: Floats, own: ItemValues) -> Floats:
        """Over each standardised testlet effect and then theta, for slopes that are not equal."""
        lift, parts = np.outer(own["testlet_slope"] / own.slope, u), []
        if len(self.owner):
            moved = own.take(np.arange(len(lift)).repeat(len(u)))
            moved["difficulty"] -= lift.ravel()
            main = self.likelihood.table(theta, moved, False).reshape(-1, len(u), len(theta))
            # No difficulty moves a linear column.
            far, linear = np.abs(theta).argmax(), self.is_linear
            gain = main[linear, :, far] / (theta[far] or 1)
            main[linear] += (gain * lift[self.owner[linear]])[..., None]
            parts.append(main.reshape(len(main), -1))
        if len(self.pointwise_item):
            each = own.take(self.pointwise_item)
            ability = (lift.T[:, None, self.pointwise_item] + theta[:, None]).reshape(
                -1, len(each.slope)
            )
            parts.append(self.likelihood.log_density(self.pointwise, each.eta(ability), each).T)
        return np.concatenate(parts)


def as_one(tables: list[Table], first: Ints) -> tuple[Table, Ints]:
    """Those of one likelihood. Also the number of each column, given that of each table's first."""
    before, count = starts([len(own.items) for own in tables]), len(tables[0].items)
    main, pointwise = [], []
    for own, at in zip(tables, first, strict=True):
        main.append(at + np.arange(len(own.owner)).reshape(-1, len(own.items)))
        pointwise.append(at + np.arange(len(own.owner), own.n_columns))
    columns = np.concatenate([np.hstack(main).ravel(), *pointwise])
    owner = np.tile(np.arange(before[-1]), len(main[0]))
    joined = Table(
        likelihood=tables[0].likelihood,
        items=np.concatenate([own.items for own in tables]),
        equal_slopes=False,
        pointwise=Observed(*np.hstack([np.array(own.pointwise) for own in tables])),
        pointwise_item=np.concatenate(
            [o.pointwise_item + n for o, n in zip(tables, before, strict=False)]
        ),
        n_columns=len(columns),
        owner=owner,
        is_linear=tables[0].is_linear[::count].repeat(before[-1]),
        raters=np.concatenate([np.broadcast_to(own.raters, len(own.items)) for own in tables]),
    )
    return joined, columns


def tabulate(
    likelihood: Likelihood, item: Ints, observed: Observed, equal_slopes: bool
) -> tuple[Table, list[Term]]:
    """Also returns the responses' weights."""
    items, local = numbered(item)
    terms = likelihood.terms(observed, local, len(items), equal_slopes)
    n_columns = max((int(term.column.max()) + 1 for term in terms), default=0)
    owner, is_linear = np.zeros(n_columns, dtype=np.intp), np.zeros(n_columns, dtype=bool)
    for term in terms:
        owner[term.column], is_linear[term.column] = local, term.is_linear
    rows = np.flatnonzero(is_pointwise := likelihood.is_pointwise(observed))
    first, which = distinct_cases(local[rows], *observed.take(rows))
    if len(rows):
        column = np.full(len(item), n_columns)
        column[rows] += which
        terms.append(Term(column, 1.0 * is_pointwise, of_form=False))
    distinct = observed.take(rows[first]), local[rows[first]]
    return Table(
        likelihood, items, equal_slopes, *distinct, n_columns + len(first), owner, is_linear
    ), terms
