"""Sampling on a grid whose testlets have strides, and what happens when the draws outrun it."""

from functools import cache

import pytest
from numpy.testing import assert_allclose

from irt_stan.estimation import marginal
from tests.problems import fitted, simulate


@cache
def problem():
    design = {"persons": 500, "alone": 30, "testlet_sd": (1.2, 1.5), "per_testlet": 8}
    return simulate(("rasch",), **design).problem()


def fitted_with(monkeypatch, strides):
    monkeypatch.setattr(marginal, "with_strides", lambda items, cells, grid, *_: strides(grid))
    return fitted(problem())


def assert_agree(found, plain):
    assert found.verdict.converged
    for name, own in plain.estimates.items():
        assert_allclose((found.estimates[name].mean - own.mean) / own.sd, 0, atol=0.15)
    assert_allclose(found.effects, plain.effects, atol=0.02)


@pytest.mark.slow
def test_strides_change_no_estimate_and_those_that_fail_are_given_up(monkeypatch):
    strided, plain = fitted(problem()), fitted_with(monkeypatch, lambda grid: grid)
    assert min(strided.grid.strides[1:]) > 1
    assert_agree(strided, plain)
    again = fitted_with(monkeypatch, lambda grid: grid.with_nodes(1, 8, grid.nodes[1] / 8))
    assert not again.grid.strides
    assert_agree(again, plain)
