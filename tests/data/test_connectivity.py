import numpy as np
import pandas as pd
import pytest

from irt_stan.data.connectivity import connectivity
from tests.inputs import HEADER, loaded


def of_design(folder, answered):
    person, item = np.nonzero(answered)
    table = pd.DataFrame({"person": person, "item": item, "response": 1})
    return connectivity(loaded(folder, table))


def random_design(seed):
    """Sparse to nearly full, often with copied rows, in blocks that a few persons may bridge."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(4, 160, size=2)
    answered = rng.random(shape) < rng.choice([0.03, 0.2, 0.6, 0.95])
    blocks = rng.integers(1, 4)
    own = rng.integers(blocks, size=(shape[0], 1)) == rng.integers(blocks, size=shape[1])
    own[: rng.choice([0, 3])] = True
    answered &= own
    if seed % 2:
        answered = answered[rng.integers(shape[0], size=shape[0])]
    answered[0, 0] = True
    return answered[answered.any(axis=1)][:, answered.any(axis=0)]


def widest_paths(weights):
    """For each pair, the thinnest link on the best path between them (Floyd and Warshall)."""
    widest = weights.copy()
    for via in range(len(widest)):
        widest = np.maximum(widest, np.minimum(widest[:, [via]], widest[[via]]))
    return widest


def least_off_diagonal(matrix):
    return min(matrix[np.triu(matrix, 1) > 0], default=None)


@pytest.mark.parametrize(
    "design", [*map(random_design, range(40)), *map(np.ones, [(7, 3), (2, 5), (1, 4), (4, 1)])]
)
def test_components_and_links_equal_a_dense_calculation(tmp_path, design):
    answered = design.astype(int)
    found = of_design(tmp_path, answered)
    for weights, component, links in (
        (answered @ answered.T, found.person_component, found.persons),
        (answered.T @ answered, found.item_component, found.items),
    ):
        widest = widest_paths(weights)
        np.testing.assert_array_equal(component[:, None] == component, widest > 0)
        assert found.n_components == len(np.unique(widest > 0, axis=0))
        assert (links.lightest, links.lightest_is_exact) == (least_off_diagonal(weights), True)
        assert links.thinnest == least_off_diagonal(widest)
        if links.thinnest:
            pair = links.thinnest_between
            assert weights[pair] == widest[pair] == links.thinnest


def test_components_come_largest_first_and_repeats_count_once(tmp_path):
    text = HEADER + "a,q1,1\nb,q2,1\nb,q2,0\nb,q3,1\nc,q1,\n"
    found = connectivity(loaded(tmp_path, text, duplicates="all"))
    assert (list(found.person_component), list(found.item_component)) == ([1, 0, -1], [1, 0, 0])
    assert (found.items.lightest, found.persons.lightest) == (1, None)


@pytest.mark.parametrize("turned", [False, True], ids=["6 x 12,000", "12,000 x 6"])
def test_a_long_thin_design_needs_no_table_of_all_pairs(tmp_path, turned):
    answered = np.random.default_rng(0).random((6, 12_000)) < 0.8
    answered[0] = True
    answered[1:, 0] = False
    found = of_design(tmp_path, answered.T if turned else answered)
    few, many = (found.items, found.persons) if turned else (found.persons, found.items)
    weights = answered.astype(int) @ answered.T
    assert found.n_components == 1
    assert few.lightest == least_off_diagonal(weights)
    assert few.thinnest == least_off_diagonal(widest_paths(weights))
    assert (many.lightest, many.thinnest) == (1, 1)


def test_parts_are_numbered_by_their_responses_repeats_included(tmp_path):
    table = pd.DataFrame({"person": list("aaaaabbc"), "item": list("xxxxxyzy"), "response": 1})
    responses = loaded(tmp_path, table, duplicates="all")
    assert connectivity(responses).person_component.tolist() == [0, 1, 1]
