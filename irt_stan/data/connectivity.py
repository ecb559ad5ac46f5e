"""Whether the responses tie everyone to one scale, and how thinly.

Two items are linked by the number of persons who answered both, and two persons by the number of
items that they share. Neither graph is ever built whole.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from irt_stan.arrays import Ints, incidence
from irt_stan.data.responses import Responses
from irt_stan.distinct import distinct_rows

_BATCH = 64
_MOST_WORK = 2e9  # multiplications spent on looking for the lightest link


@dataclass(frozen=True)
class Links:
    """
    Attributes:
        lightest: the least weight of any link, or None if there is no link.
        lightest_is_exact: false if the search was cut short, so that a lighter link may exist.
        thinnest: the weight of the thinnest link that some component cannot do without.
        thinnest_between: the two nodes of such a link.
    """

    lightest: int | None
    lightest_is_exact: bool
    thinnest: int | None
    thinnest_between: tuple[int, int] | None


_NO_LINKS = Links(None, True, None, None)


@dataclass(frozen=True)
class Connectivity:
    """Components are numbered from 0, largest first. A person with no response has -1."""

    n_components: int
    person_component: Ints
    item_component: Ints
    items: Links
    persons: Links


def answered(responses: Responses) -> sparse.csr_array:
    """Persons by items, with 1 where there is a response."""
    shape = len(responses.persons), len(responses.items)
    ones = np.ones(len(responses.rows), dtype=np.float32)
    table = incidence(responses.person, responses.item, shape, ones)
    table.sum_duplicates()
    table.data[:] = 1
    return table


def connectivity(responses: Responses) -> Connectivity:
    table, count = answered(responses), len(responses.persons)
    if table.nnz == count * (width := table.shape[1]):
        sides = _all_linked(width, count), _all_linked(count, width)
        return Connectivity(1, np.zeros(count, np.intp), np.zeros(width, np.intp), *sides)
    size, ends = sum(table.shape), np.pad(table.indptr, (0, table.shape[1]), "edge")
    bipartite = sparse.csr_array((table.data, table.indices + count, ends), (size, size))
    found = connected_components(bipartite, directed=False)[1]
    sizes = np.bincount(found[:count], np.bincount(responses.person, None, count), found.max() + 1)
    number = np.where(sizes > 0, np.argsort(np.argsort(-sizes, kind="stable")), -1)[found]
    persons, items = np.split(number, [len(responses.persons)])
    return Connectivity(
        n_components=int(items.max()) + 1,
        person_component=persons,
        item_component=items,
        items=_links(sparse.csr_array(table.T), items),
        persons=_links(table, persons),
    )


def _all_linked(count: int, weight: int) -> Links:
    """The links among the persons, or among the items, of a complete table."""
    return Links(weight, True, weight, (0, count - 1)) if count > 1 else _NO_LINKS


def _links(table: sparse.csr_array, component: Ints) -> Links:
    # Two copies of each distinct row show every weight that more copies would.
    first, kind = distinct_rows(table)
    last = np.zeros_like(first)
    last[kind] = np.arange(len(kind))
    nodes = np.union1d(first, last)
    degree = np.diff(table.indptr)
    nodes = nodes[np.argsort(degree[nodes], kind="stable")]
    nodes = nodes[degree[nodes] > 0]

    by_component = nodes[np.argsort(component[nodes], kind="stable")]
    members = np.split(by_component, np.flatnonzero(np.diff(component[by_component])) + 1)
    bottlenecks = [_bottleneck(table, group) for group in members if len(group) > 1]
    if not bottlenecks:
        return _NO_LINKS
    thinnest, pair = min(bottlenecks)
    lightest, exact = _lightest(table[nodes])
    return Links(min(lightest, thinnest), exact, thinnest, pair)


def _shared(rows: sparse.csr_array, few: sparse.csr_array) -> NDArray[np.float32]:
    return np.asarray(rows @ few.toarray().T)


def _bottleneck(table: sparse.csr_array, nodes: Ints) -> tuple[int, tuple[int, int]]:
    """The thinnest link of a maximum spanning tree, by Prim's method in batches.

    Any link no thinner than the thinnest so far may join the tree, so most nodes join at once.
    """
    waiting, outside = nodes[:1], nodes[1:]
    best, partner = np.zeros(len(outside)), np.zeros_like(outside)
    thinnest, pair = np.inf, (0, 0)
    while len(outside):
        if len(waiting):
            spread = np.unique(np.linspace(0, len(waiting) - 1, _BATCH).astype(int))
            batch, waiting = waiting[spread], np.delete(waiting, spread)
            shared = _shared(table[outside], table[batch])
            partner = np.where(shared.max(axis=1) > best, batch[shared.argmax(axis=1)], partner)
            best = np.maximum(best, shared.max(axis=1))
        else:
            thinnest, pair = best.max(), (int(partner[best.argmax()]), int(outside[best.argmax()]))
        joins = best >= thinnest
        waiting = np.concatenate([waiting, outside[joins]])
        outside, best, partner = outside[~joins], best[~joins], partner[~joins]
    return int(thinnest), pair


def _lightest(rows: sparse.csr_array) -> tuple[int, bool]:
    """Rows come sparsest first, which is where a light link is likeliest."""
    degree = np.diff(rows.indptr)
    floor = max(1, degree[0] + degree[1] - rows.shape[1])
    lightest = int(degree.max())
    for start in range(0, len(degree), _BATCH):
        if lightest <= floor:
            break
        if start * rows.nnz > _MOST_WORK:
            return lightest, False
        shared = np.tril(_shared(rows[start:], rows[start : start + _BATCH]), -1)
        lightest = int(shared.min(initial=lightest, where=shared > 0))
    return lightest, True
