"""The two connectivity graphs, brought down to a size that can be drawn.

A node stands for items that much the same persons answered, or for persons who answered much the
same items. A link's weight is the mean over its two nodes' members of what they share.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from irt_stan.analysis.diagnostics.findings import Finding
from irt_stan.arrays import Floats, Ints
from irt_stan.data.connectivity import Connectivity, answered
from irt_stan.data.responses import Responses

_MOST_NODES = 30
_ALIKE = 0.6  # the cosine of two rows of who answered what


def graph_tables(responses: Responses, links: Connectivity) -> dict[str, pd.DataFrame]:
    incidence, testlet = answered(responses), responses.testlets()
    sides = {
        "items": (sparse.csr_array(incidence.T), links.item_component, responses.items.index),
        "persons": (incidence, links.person_component, responses.persons.index),
    }
    nodes, edges = [], []
    for side, (rows, component, names) in sides.items():
        node, labels = _alike(rows, component), None
        if (
            side == "items"
            and testlet is not None
            and testlet.notna().all()
            and len(names) > _MOST_NODES
        ):
            by_testlet, kinds = pd.MultiIndex.from_arrays([component, testlet]).factorize()
            if 1 < len(kinds) <= _MOST_NODES:
                node, labels = by_testlet, [name for _, name in kinds]
        number, first, members = np.unique(node, return_index=True, return_counts=True)
        first, members = first[number >= 0], members[number >= 0]
        places, own = _drawn(_mean_links(rows, node, members))
        table = pd.DataFrame({"graph": side, "node": np.arange(len(first)) + 1, "members": members})
        table["label"] = labels or np.where(members > 1, f"{side[:-1]}s", names[first])
        table["part"] = component[first] + 1
        table[["x", "y"]] = places
        nodes.append(table)
        edges += [(side, *edge) for edge in own]
    columns = {"graph": "str", "from": "int", "to": "int", "weight": "float", "backbone": "int"}
    return {
        "graph_nodes": pd.concat(nodes, ignore_index=True),
        "graph_links": pd.DataFrame(edges, columns=list(columns)).astype(columns),
    }


def _alike(rows: sparse.csr_array, component: Ints) -> Ints:
    """Each row's node, or -1 for a row that is empty or in a part too small to be drawn."""
    degree = np.diff(rows.indptr).astype(float)
    if (degree > 0).sum() <= _MOST_NODES:
        return np.where(degree > 0, np.cumsum(degree > 0) - 1, -1)
    node, closest = np.full(len(degree), -1), np.where(degree > 0, -1.0, np.inf)
    for number in range(_MOST_NODES):
        if closest.min() >= _ALIKE:
            break
        # Parts first, then the fullest of the rows that are least like any node so far.
        waiting = np.flatnonzero(closest <= closest.min() + 0.1)
        centre = waiting[np.lexsort((-degree[waiting], component[waiting]))[0]]
        cosine = (
            rows @ rows[[centre]].toarray()[0] / np.sqrt(np.maximum(degree, 1) * degree[centre])
        )
        joins = (cosine > closest) & (component == component[centre])
        node[joins], closest[joins] = number, cosine[joins]
    return node


def _mean_links(rows: sparse.csr_array, node: Ints, members: Ints) -> Floats:
    drawn = np.flatnonzero(node >= 0)
    shape = len(members), len(node)
    means = sparse.csr_array((1 / members[node[drawn]], (node[drawn], drawn)), shape) @ rows
    weights = (means @ means.T).toarray()
    np.fill_diagonal(weights, 0)
    return weights


def _drawn(weights: Floats) -> tuple[Floats, list[tuple[int, int, float, int]]]:
    """The nodes' places, and each link's ends from 1, its weight and whether it is of the backbone.

    Each part is within a circle of its own, and strongly linked nodes are close together.
    """
    if len(weights) == 1:
        return np.zeros((1, 2)), []
    import networkx as nx  # only now, since it is slow to load and a complete table does without

    backbone = nx.maximum_spanning_tree(graph := nx.from_numpy_array(weights))
    edges = [
        (a + 1, b + 1, w, int(backbone.has_edge(a, b))) for a, b, w in graph.edges.data("weight")
    ]
    parts = sorted(map(sorted, nx.connected_components(graph)))
    across = int(np.ceil(np.sqrt(len(parts))))
    places = np.zeros((len(graph), 2))
    for number, members in enumerate(parts):
        part = graph.subgraph(members).copy()
        strongest = max((weight for *_, weight in part.edges.data("weight")), default=1)
        for *_, link in part.edges(data=True):
            link["length"] = 1 + 0.3 * np.log(strongest / link["weight"])
        for member, place in nx.kamada_kawai_layout(part, weight="length").items():
            places[member] = np.nan_to_num(place) + 2.8 * np.array(divmod(number, across)[::-1])
    return places, edges


def linkage_finding(links: Connectivity) -> Finding:
    if links.n_components == 1:
        return Finding("common scale", "", "ok", "Shared items link every person to every other.")
    return Finding(
        "common scale",
        "",
        "concern",
        f"The data are in {links.n_components:,} unlinked parts, so nothing in them shows how "
        "abilities in one part compare with those in another.",
        "Give the parts some items in common, or compare persons only within a part.",
    )
