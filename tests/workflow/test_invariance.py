"""How a table is written down changes no estimate."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.problems import MIXED, QUICK, simulate

ESTIMATES = {"persons": ["person", "theta", "sd"], "items": ["item", "difficulty", "sd", "slope"]}


def estimates(run, names=None):
    tables = (run.tables[name][columns] for name, columns in ESTIMATES.items())
    return [t.set_index(t.columns[0]).rename(index=names or {}).sort_index() for t in tables]


@pytest.fixture(scope="module", params=[1, 2, 3])
def case(request, tmp_path_factory):
    data = simulate(MIXED, persons=150, testlet_sd=(0.8,), seed=request.param)
    table = data.table().drop(columns=["exposure", "censored"])
    run = data.run(tmp_path_factory.mktemp("plain"), table, **QUICK)
    return data, table, estimates(run), np.random.default_rng(request.param)


@pytest.mark.slow(but=["1"])
def test_a_shuffled_wide_table_gives_the_same_figures(case, tmp_path):
    data, table, expected, rng = case
    wide = table.pivot(index="person", columns="item", values="response")
    wide = wide.sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
    items = table[["item", "kind", "testlet"]].drop_duplicates()
    for found, same in zip(
        estimates(data.run(tmp_path, wide, items=items, **QUICK)), expected, strict=True
    ):
        pd.testing.assert_frame_equal(found, same, check_exact=True)


@pytest.mark.slow(but=["1"])
def test_renamed_ids_give_the_same_maximum(case, tmp_path):
    data, table, expected, rng = case
    old = [*table["person"].unique(), *table["item"].unique()]
    new = [f"é {number}" for number in rng.permutation(len(old))]
    renamed = table.replace(dict(zip(old, new, strict=True)))
    found = estimates(data.run(tmp_path, renamed, **QUICK), dict(zip(new, old, strict=True)))
    for own, same in zip(found, expected, strict=True):
        assert_allclose(own, same, atol=1e-3)


def test_shuffled_rows_give_the_same_draws(tmp_path):
    data = simulate(MIXED, testlet_sd=(0.8,))
    settings = {"method": "hmc", "chains": 2, "draws": 50, "max_draws": 50} | QUICK
    plain = data.run(tmp_path / "a", **settings)
    shuffled = data.run(tmp_path / "b", data.table().sample(frac=1, random_state=1), **settings)
    assert plain.posterior["posterior"].equals(shuffled.posterior["posterior"])
