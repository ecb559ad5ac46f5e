"""The compiled kernel against its plain Stan definition and against brute force."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from irt_stan.estimation.coordinates import Coordinates
from irt_stan.estimation.kernel import CompiledQuadrature
from irt_stan.estimation.marginal import flattened, unflattened
from irt_stan.estimation.marginal_data import marginal_data
from irt_stan.estimation.rough_fit import rough_fit
from irt_stan.estimation.stan import running
from irt_stan.integrate.cells import build_cells
from irt_stan.integrate.quadrature import STRIP, Grid, Quadrature
from tests import oracle
from tests.problems import (
    EACH_AND_MIXED,
    MIXED,
    as_model,
    parameters_at,
    random_point,
    read_problem,
    simulate,
)

CASES = {
    **{f"{name} single": {"families": of} for name, of in EACH_AND_MIXED.items()},
    **{
        f"{name} testlet": {"families": of, "testlet_sd": (0.5, 1.0)}
        for name, of in EACH_AND_MIXED.items()
    },
    **{f"testlet SD {sd}": {"families": MIXED, "testlet_sd": (sd, 0.7)} for sd in (0.02, 2.5, 5)},
    "strides": {"families": MIXED, "testlet_sd": (0.6, 0.05, 1.5)},
    "strides, in every family": {
        "families": EACH_AND_MIXED["all"],
        "testlet_sd": (0.5, 0.8),
        "per_testlet": 14,
    },
    "only testlets": {"families": MIXED, "alone": 0, "testlet_sd": (0.3, 0.6, 0.9)},
    "sparse": {"families": MIXED, "testlet_sd": (0.5, 1.0), "per_testlet": 2, "missing": 0.6},
    "500 items": {"families": MIXED, "persons": 12, "alone": 500, "missing": 0},
    "500 items in testlets": {
        "families": ("rasch",),
        "persons": 30,
        "alone": 0,
        "testlet_sd": (0.4, 1.0),
        "per_testlet": 250,
        "missing": 0,
    },
    "60 testlets": {"families": MIXED, "persons": 20, "testlet_sd": (0.6,) * 60, "per_testlet": 2},
}
STEPS = dict.fromkeys(CASES, 0.2) | {
    "poisson single": 0.1,  # large counts give sharp posteriors
    "poisson testlet": 0.08,
    "negative_binomial single": 0.1,
    "negative_binomial testlet": 0.08,
    "500 items": 0.04,
    "500 items in testlets": 0.1,
    "60 testlets": 0.12,
    "strides": 0.1,
    "strides, in every family": 0.05,
}
STRIDES = {"strides": (1, 1.7, 1, 2.3), "strides, in every family": (1, 1.5, 2)}
DELTA = 1e-4


@cache
def case(name):
    """At a point near the rough fit, with each testlet SD at its true value."""
    simulated = simulate(**CASES[name])
    problem = simulated.problem("mml")
    coordinates = Coordinates(problem, rough_fit(problem))
    data, point = coordinates.data, random_point(coordinates, np.random.default_rng(1))
    if len(sd := simulated.truth.testlet_sd):
        unit = data["trait_sd_rough"] if data["standard_sd"] else 1
        point["testlet_sd_raw"] = (unit * sd - data["testlet_sd_rough"]) / data["testlet_sd_scale"]
    widths = 14 * np.hypot(parameters_at(coordinates, point).theta_sd, [0, *sd]) / STEPS[name]
    strides = STRIDES.get(name, ())
    nodes = tuple(STRIP * int(width / STRIP + 1) for width in widths / (strides or 1))
    grid = Grid(STEPS[name], nodes, strides=strides)
    return simulated, coordinates, data | marginal_data(problem, build_cells(problem), grid), point


@pytest.fixture(scope="module")
def in_stan():
    with running("marginal", seed=1) as program:

        def log_density(data, point):
            program.set_data(data)
            return program.log_density(point)

        yield log_density


def dense(name, row):
    simulated, coordinates, _, point = case(name)
    parameters = parameters_at(coordinates, unflattened(point, row))
    model = as_model(simulated.truth, coordinates.problem, parameters)
    posterior = oracle.Posterior(model, simulated.rows, 0.9 * STEPS[name])
    return posterior.log_lik.sum()


def assert_matches_dense(name, value, gradient):
    """The gradient is checked along one random direction in each block of parameters."""
    point = case(name)[3]
    row, rng = flattened(point), np.random.default_rng(2)
    assert_allclose(value, dense(name, row), rtol=0, atol=1e-4)
    for block, members in unflattened(point, np.arange(len(row))).items():
        direction = np.zeros(len(row))
        direction[members] = rng.normal(size=len(members))
        direction /= np.linalg.norm(direction)
        up, down = (dense(name, row + side * DELTA * direction) for side in (1, -1))
        expected = (up - down) / (2 * DELTA)
        assert_allclose(gradient @ direction, expected, rtol=0, atol=1e-4, err_msg=block)


@pytest.mark.parametrize("name", CASES)
def test_every_build_matches_plain_stan(name, in_stan, monkeypatch):
    *_, data, point = case(name)
    plain_value, plain_gradient = in_stan(data | {"use_kernel": 0}, point)
    for build in ("portable", "avx2", None):
        if build:
            monkeypatch.setenv("IRT_STAN_KERNEL", build)
        else:
            monkeypatch.delenv("IRT_STAN_KERNEL")
        value, gradient = in_stan(data, point)
        assert_allclose(value, plain_value, rtol=0, atol=1e-7, err_msg=str(build))
        assert_allclose(gradient, plain_gradient, rtol=0, atol=1e-7, err_msg=str(build))


@pytest.mark.parametrize("name", CASES)
def test_matches_dense_quadrature(name, in_stan):
    assert_matches_dense(name, *in_stan(*case(name)[2:]))


def assert_same_posteriors(problem, grid, each, monkeypatch):
    plain = Quadrature(problem.items, build_cells(problem), grid)
    expected = [plain.posterior(parameters).mass for parameters in each]
    assert np.abs(expected[0] - expected[1]).max() > 1e-3
    assert_allclose([*plain.masses(each)], expected, rtol=0, atol=1e-12)
    for build in ("portable", "avx2", "fastest"):
        monkeypatch.setenv("IRT_STAN_KERNEL", build)
        found = CompiledQuadrature(plain.items, plain.cells, grid).masses(each)
        assert_allclose([*found], expected, rtol=0, atol=1e-9, err_msg=build)


def two_cases(coordinates):
    rng = np.random.default_rng(4)
    return [parameters_at(coordinates, random_point(coordinates, rng, 0.3)) for _ in range(2)]


@pytest.mark.parametrize("name", CASES)
def test_the_kernel_without_stan_gives_the_posteriors_of_numpy(name, monkeypatch):
    _, coordinates, data, _ = case(name)
    nodes, _, kind, strides = data["sections"]
    nodes = np.where(np.equal(kind, 1), nodes[0], nodes)
    grid = Grid(STEPS[name], tuple(nodes), centre=0.3, strides=tuple(strides))
    assert_same_posteriors(coordinates.problem, grid, two_cases(coordinates), monkeypatch)


@pytest.mark.parametrize("structure", ["testlet", "bifactor"])
def test_and_so_it_does_with_raters_and_groups(structure, monkeypatch, tmp_path):
    simulated = simulate(MIXED, persons=80, testlet_sd=(0.5, 1.0))
    table = simulated.table()
    table["rater"] = np.random.default_rng(5).choice(list("abc"), len(table))
    table["school"] = np.where(simulated.rows["person"] % 2, "odd", "even")
    table.to_csv(tmp_path / "responses.csv", index=False)
    problem = read_problem(
        tmp_path,
        data={"path": "responses.csv"},
        items=simulated.rules,
        model={"structure": structure, "group": "school"},
        fit={"method": "mml"},
    )
    assert problem.n_versions > 1 and len(build_cells(problem).populations.group) == 2
    grid = Grid(0.25, (48, 48, 48), layers=15 * (structure == "bifactor"))
    cases = two_cases(Coordinates(problem, rough_fit(problem)))
    assert_same_posteriors(problem, grid, cases, monkeypatch)


def test_a_point_that_comes_again_has_the_same_gradient():
    *_, data, point = case("mixed testlet")
    order = [0, 1, 0, 0, 2, 1, *range(3, 14), 0, 13, 5] * 4  # for as many processes
    points = flattened(point) + np.random.default_rng(6).normal(0, 0.1, (14, len(flattened(point))))
    with running("marginal", seed=1) as program:
        program.set_data(data)
        alone = np.array([program.log_density(unflattened(point, row))[1] for row in points])
        assert_allclose(program.gradients(points[order]), alone[order], rtol=0, atol=1e-12)


def test_the_curvature_is_that_of_dense_quadrature():
    *_, data, point = case(name := "mixed testlet")
    with running("marginal", seed=1) as program:
        program.set_data(data)
        curvature = program.curvature(point)
    for direction in np.random.default_rng(7).normal(size=(3, len(curvature))):
        low, middle, high = (
            dense(name, flattened(point) + h * direction) for h in (-1e-2, 0, 1e-2)
        )
        assert_allclose(direction @ curvature @ direction, (2 * middle - low - high) / 1e-4, 1e-3)


def test_persons_with_the_same_responses_are_one_weighted_person():
    simulated, _, data, _ = case("rasch single")
    weight = data["persons"][3]
    assert weight.max() > 1
    assert weight.sum() == len(simulated.theta)


def test_any_person_weights_match_plain_stan(in_stan):
    *_, data, point = case("mixed testlet")
    weight = np.random.default_rng(3).choice([0, 0.3, 1, 7.5], data["n_persons"])
    weighted = data | {"persons": (*data["persons"][:3], weight)}
    value, gradient = in_stan(weighted, point)
    plain_value, plain_gradient = in_stan(weighted | {"use_kernel": 0}, point)
    assert abs(value - in_stan(data, point)[0]) > 1
    assert_allclose(value, plain_value, rtol=0, atol=1e-7)
    assert_allclose(gradient, plain_gradient, rtol=0, atol=1e-7)


def test_a_code_that_stan_does_not_know_is_rejected(in_stan):
    *_, data, point = case("poisson single")
    with pytest.raises(RuntimeError):
        in_stan(data | {"likelihood": [99]}, point)


@pytest.mark.parametrize("use_kernel", [0, 1])
def test_whitening_changes_only_the_gradients_coordinates(use_kernel):
    *_, data, point = case("only testlets")
    size = len(flattened(point))
    covariance = np.cov(np.random.default_rng(1).normal(size=(size, 3 * size)))
    with running("marginal", seed=1) as program:
        program.set_data(data)
        value, gradient = program.log_density(point)
        program.whiten(covariance)
        program.set_data(data | {"use_kernel": use_kernel})
        found = program.log_density(point)
    assert_allclose(found[0], value, atol=1e-7, rtol=0)
    assert_allclose(found[1], gradient @ np.linalg.cholesky(covariance), atol=1e-7)
