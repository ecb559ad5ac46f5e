import numpy as np
import pytest

from irt_stan.analysis.diagnostics import wide
from irt_stan.model.places import Places


@pytest.mark.parametrize("seed", range(5))
def test_products_over_booklets_are_those_of_the_whole_table(seed, monkeypatch):
    monkeypatch.setattr(wide, "_CELLS_PER_BLOCK", 1)
    rng = np.random.default_rng(seed)
    item = (5 * rng.integers(4, size=(200, 1)) + rng.integers(10, size=(200, 8))).ravel()
    # Sixty more took only an item of their own, so some blocks have no column at all.
    person, item = np.r_[np.arange(200).repeat(8), 200:260], np.r_[item, 25:85]
    values, (sums, counts) = rng.normal(size=len(item)), np.zeros((2, 260, 85))
    np.add.at(sums, (person, item), values)
    np.add.at(counts, (person, item), 1)
    table = (sums / np.maximum(counts, 1))[:, :25]

    found = wide.Wide(Places(person, 260), Places(item, 85), least=2)

    assert found.columns.tolist() == [*range(25)]
    np.testing.assert_allclose(found.gram(values), table.T @ table, atol=1e-4)
    dealt = [table[number::3].T @ table[number::3] for number in range(3)]
    np.testing.assert_allclose(found.grams(values, 3), dealt, atol=1e-4)
