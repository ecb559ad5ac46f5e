"""The likelihood that `mml` climbs against Stan's, and its curvature against plain differences."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_expit, log_softmax, logsumexp

from benchmarks.verdicts import coin, etas, long
from irt_stan.estimation import mml, rough_fit
from irt_stan.estimation.likelihood_surface import LikelihoodSurface
from irt_stan.estimation.marginal import flattened, unflattened
from irt_stan.estimation.marginal_data import marginal_data
from irt_stan.estimation.stan import running
from irt_stan.integrate import weighted_sums
from irt_stan.integrate.cells import build_cells
from irt_stan.integrate.quadrature import Grid, Quadrature
from irt_stan.model.problem import Parameters
from irt_stan.spec.fit import FitSettings
from tests.diagnosed import read
from tests.problems import EACH_AND_MIXED, simulate

SETTINGS = FitSettings(method="mml")


def of_families(name, testlet_sd):
    alone = max(len(EACH_AND_MIXED[name]), 6)
    data = simulate(
        EACH_AND_MIXED[name], persons=300, alone=alone, testlet_sd=testlet_sd, per_testlet=3
    )
    return data.problem("mml")


def of_design(rule, **settings):
    rng = np.random.default_rng(1)
    eta = etas(rng, 9, persons=600) + rng.normal(0, 0.8, (600, 3)).repeat(3, axis=1)
    table = long(coin(rng, eta) + coin(rng, eta), testlet=np.arange(9) // 3, words=np.arange(9) % 4)
    table = table.assign(
        marker=rng.integers(4, size=len(table)), age=table["person"] % 7, side=table["person"] % 2
    )
    return read(table.assign(w=1 + table["age"] / 3), rule, **settings)[1].problem


def of_many(family, persons=2400):
    """Two forms, two groups and weights, with patterns enough for weighted sums."""
    table = simulate((family,), persons=2 * persons, alone=24, missing=0).table()
    number = table["person"].str[1:].astype(int)
    table = table.assign(side=number % 2, w=1 + number % 3)
    table = table[(number % 4 < 2) | (table["item"] != table["item"].iloc[0])]
    problem = read(table, family, data={"weight": "w"}, model={"group": "side"})[1].problem
    assert weighted_sums.has_weighted_sums(build_cells(problem))
    return problem


PROBLEMS = {
    f"{name}, {len(sds)} testlets": lambda name=name, sds=sds: of_families(name, sds)
    for name in EACH_AND_MIXED
    for sds in ((), (0.7, 1.0))
    if name not in ("all", "mixed") or not sds
} | {
    "weighted sums": lambda: of_many("gpcm"),
    "raters": lambda: of_design("gpcm", data={"rater": "marker"}),
    "formula": lambda: of_design({"family": "pcm", "difficulty": "words"}),
    "bifactor": lambda: of_design("gpcm", model={"structure": "bifactor"}),
    "graded bifactor": lambda: of_design("graded", model={"structure": "bifactor"}),
    "populations": lambda: of_design(
        "graded", data={"weight": "w"}, model={"group": "side"}, regression={"covariates": "age"}
    ),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_surface_is_that_of_stan_and_has_its_curvature(name):
    engine, rng = LikelihoodSurface(PROBLEMS[name](), SETTINGS), np.random.default_rng(1)
    mode = engine.find_mode()
    top = flattened(mode.point)
    near = top + 0.3 * rng.normal(size=len(top))
    with running("marginal", 1) as program:
        program.set_data(
            engine.coordinates.data | marginal_data(engine.problem, engine.cells, engine.grid)
        )
        value, gradient = program.log_density(unflattened(mode.point, near))
    assert_allclose(engine.height(near)[0], value, atol=1e-6)
    assert_allclose(engine.height(near)[1], gradient, atol=1e-5)
    assert np.abs(engine.height(top)[1]).max() < 2e-3
    curvature = engine.curvature(mode).whole()
    for step in 1e-3 * rng.normal(size=(2, len(top))):
        change = (engine.height(top - step)[1] - engine.height(top + step)[1]) / 2
        assert_allclose(curvature @ step, change, atol=2e-6, rtol=2e-3)


@pytest.mark.parametrize("share", [1, 0.25])
def test_errors_by_blocks_are_those_of_the_whole_matrix(monkeypatch, share):
    rng = np.random.default_rng(1)
    table = long(coin(rng, etas(rng, 120, persons=1000) * rng.lognormal(0, 0.2, 120)))
    problem = read(table.sample(frac=share, random_state=1), "2pl")[1].problem
    whole = mml.maximise_likelihood(problem, SETTINGS)
    monkeypatch.setattr(mml, "_MOST_HELD_WHOLE", 100)
    parts = mml.maximise_likelihood(problem, SETTINGS)
    assert (parts.deviations, parts.verdict.failures) == (None, [])
    for name in ("difficulty", "slope", "intercept"):
        assert_allclose(parts.estimates[name].sd, whole.estimates[name].sd, rtol=0.03)
    assert_allclose(parts.draws["slope"][0].std(axis=0), whole.estimates["slope"].sd, rtol=0.2)


@pytest.mark.parametrize("patterns_per_node", [0, 10**6])
def test_knots_give_each_persons_likelihood_on_the_grid(monkeypatch, patterns_per_node):
    monkeypatch.setattr(weighted_sums, "_PATTERNS_PER_NODE", patterns_per_node)
    rng = np.random.default_rng(1)
    x = coin(rng, etas(rng, 40, sd=3, persons=1500))
    problem, grid = read(long(x), "2pl")[1].problem, Grid(0.15, (56,), centre=0.4)
    slope, difficulty = rng.lognormal(0, 1, 40), rng.normal(size=40)
    at = Parameters({"slope": slope, "difficulty": difficulty}, theta_sd=1.0)
    cells = build_cells(problem)
    found = weighted_sums.Knots(Quadrature(problem.items, cells, grid), at).log_lik[cells.pattern]
    eta, prior = (
        slope * (grid.points()[:, None] - difficulty),
        log_softmax(-(grid.points() ** 2) / 2),
    )
    expected = logsumexp(x @ eta.T + log_expit(-eta).sum(axis=1) + prior, axis=1)
    assert_allclose(found - x @ (slope * difficulty), expected, atol=1e-9, rtol=0)


def test_a_rough_fit_of_some_persons_leads_to_the_same_maximum(monkeypatch):
    rng = np.random.default_rng(1)
    table = long(coin(rng, etas(rng, 12, persons=3000)))
    problem = read(table, "2pl")[1].problem
    whole = mml.estimate_items(problem, SETTINGS)[1].estimates["difficulty"]
    monkeypatch.setattr(rough_fit, "_MANY_RESPONSES", 1000)
    engine, found, _ = mml.estimate_items(problem, SETTINGS)
    assert len(engine.rough.theta) < 500
    assert_allclose(found.estimates["difficulty"][:2], whole[:2], atol=2e-4)
    # An item that one person answered many times would be missing from most samples.
    again = pd.DataFrame({"person": 1, "item": "again", "response": np.arange(3000) % 2})
    problem = read(pd.concat([table, again]), "rasch", data={"duplicates": "all"})[1].problem
    assert len(rough_fit.rough_fit_of_some(problem).theta) == 3000


def test_graded_items_with_a_rare_end_category_start_near_the_maximum():
    rng = np.random.default_rng(1)
    x = np.digitize(rng.logistic(etas(rng, 10, persons=3000)), [-1, 0, 1])
    x[:, :2] = x[:, :2].clip([1, 0], [3, 2])
    x[:2, :2] = 0, 3
    problem = read(long(x), "graded")[1].problem
    best = mml.estimate_items(problem, SETTINGS, standard_errors=False)[1].estimates
    start = rough_fit.rough_fit(problem).parameters
    assert_allclose(start.difficulty, best["difficulty"].mean * best["slope"].mean, atol=1)


def test_a_long_test_has_the_same_estimates_and_errors_with_no_short_cut(monkeypatch):
    rng = np.random.default_rng(1)
    table = long(coin(rng, etas(rng, 160, sd=2.5, persons=800) * rng.lognormal(0, 0.2, 160)))
    problem = read(table, "2pl")[1].problem
    engine, found, maximum = mml.estimate_items(problem, SETTINGS)
    assert isinstance(engine._root, np.ndarray)  # the observed curvature has whitened the search
    monkeypatch.setattr(weighted_sums, "_FEWEST_PATTERNS", np.inf)
    monkeypatch.setattr("irt_stan.estimation.standard_errors._FEW_PARAMETERS", np.inf)
    monkeypatch.setattr("irt_stan.estimation.likelihood_surface._FEW_VALUES", np.inf)
    _, expected, plain = mml.estimate_items(problem, SETTINGS)
    assert_allclose(maximum.log_lik, plain.log_lik, atol=1e-3, rtol=0)
    for name in ("difficulty", "slope"):
        assert_allclose(found.estimates[name].mean, expected.estimates[name].mean, atol=1e-3)
        assert_allclose(found.estimates[name].sd, expected.estimates[name].sd, rtol=1e-3)
