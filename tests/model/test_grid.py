"""The grid is as fine and as wide as the posteriors need."""

from functools import cache

import pytest
from numpy.testing import assert_allclose

from irt_stan.integrate.cells import build_cells
from irt_stan.integrate.grid import GridTooLargeError, choose_grid, grid_error
from irt_stan.integrate.quadrature import Grid, Quadrature
from irt_stan.integrate.strides import with_strides
from tests import oracle
from tests.problems import METRICS, MIXED, as_parameters, simulate

TOLERANCE = 0.005
CASES = {  # the simulation, and a step that is fine enough for the oracle
    "ordinary": ({"families": MIXED}, 0.1),
    "many items": ({"families": MIXED, "alone": 200, "persons": 20}, 0.05),
    "small sigma": ({"families": ("logit_normal",), "sigma": 0.05}, 0.01),
    "narrow": ({"families": MIXED, "theta_sd": 0.1}, 0.02),
    "wide": ({"families": ("rasch",), "theta_sd": 5.0}, 0.1),
    "testlets": ({"families": MIXED, "testlet_sd": (0.02, 5.0)}, 0.1),
    "metrics": ({"families": METRICS, "persons": 30, "testlet_sd": (0.6,)}, 0.1),
}


def setting(**design):
    simulated = simulate(**design)
    problem = simulated.problem()
    return simulated, problem.items, build_cells(problem), as_parameters(simulated.truth, problem)


@cache
def chosen(name):
    _, items, cells, truth = setting(**CASES[name][0])
    return choose_grid(items, cells, [truth], TOLERANCE)


@pytest.mark.parametrize("name", CASES)
def test_the_chosen_grid_gives_the_true_likelihood(name):
    """The grid's figure lacks a term that no latent SD changes, so two SDs are compared."""
    design, step = CASES[name]
    simulated, items, cells, truth = setting(**design)
    cases = [
        truth,
        truth._replace(theta_sd=1.3 * truth.theta_sd, testlet_sd=0.7 * truth.testlet_sd),
    ]
    quadrature = Quadrature(items, cells, choose_grid(items, cells, cases, TOLERANCE))
    errors = [
        quadrature.posterior(case).log_lik[cells.pattern].sum()
        - oracle.log_lik(
            oracle.Model(case.theta_sd, case.testlet_sd, simulated.truth.items),
            simulated.rows,
            step,
        )
        for case in cases
    ]
    assert_allclose(errors[0] - errors[1], 0, atol=2 * TOLERANCE)


@pytest.mark.parametrize("name", ["many items", "small sigma", "narrow"])
def test_sharp_posteriors_get_a_finer_grid(name):
    assert chosen(name).step < chosen("ordinary").step / 2


@pytest.mark.parametrize("tolerance", [1e-3, 1e-4, 1e-5])
def test_a_grid_that_is_too_narrow_is_widened_and_not_refined(tolerance):
    """Under a prior narrower than the data the edges matter, however small the step."""
    _, items, cells, truth = setting(families=("pcm",), testlet_sd=(0.5, 1.0))
    case = truth._replace(theta_sd=0.5)
    assert grid_error(items, cells, Grid(0.2, (48, 56, 88)), case) < tolerance
    assert choose_grid(items, cells, [case], tolerance).step > 0.1


def test_wide_posteriors_get_a_wider_grid():
    assert chosen("wide").points().max() > 3 * chosen("ordinary").points().max()


def test_only_a_wide_testlet_pays_for_its_width():
    theta, narrow, wide = chosen("testlets").nodes
    assert narrow <= theta + 8
    assert wide > 3 * theta


@pytest.mark.parametrize("poor", [Grid(1.5, (16,)), Grid(0.1, (24,))], ids=["coarse", "narrow"])
def test_a_poor_grid_is_noticed(poor):
    _, items, cells, truth = setting(families=MIXED)
    assert grid_error(items, cells, chosen("ordinary"), truth) < 2 * TOLERANCE
    assert grid_error(items, cells, poor, truth) > 0.5


def test_a_grid_beyond_reach_points_to_the_joint_engine():
    _, items, cells, truth = setting(families=("logit_normal",), sigma=0.001)
    with pytest.raises(GridTooLargeError, match="joint"):
        choose_grid(items, cells, [truth], TOLERANCE)


def with_sds_at(truth, *factors):
    return [truth._replace(testlet_sd=factor * truth.testlet_sd) for factor in factors]


@pytest.mark.parametrize("families", [("rasch",), MIXED, METRICS], ids=len)
def test_strides_spare_nodes_and_keep_the_likelihood_and_the_effects(families):
    design = {"alone": 60, "testlet_sd": (0.05, 0.8, 1.5), "per_testlet": 4}
    simulated, items, cells, truth = setting(families=families, **design)
    cases = with_sds_at(truth, 1, 0.85, 1.15)
    whole = choose_grid(items, cells, cases, TOLERANCE)
    lean = with_strides(items, cells, whole, cases, TOLERANCE)
    assert lean.strides[:2] == (1, 1) and lean.nodes[3] <= 0.7 * whole.nodes[3]

    found, fine = (Quadrature(items, cells, own) for own in (lean, whole.finer().finer()))
    for case in cases:
        ours, right = found.posterior(case), fine.posterior(case)
        assert_allclose(cells.weight @ (ours.log_lik - right.log_lik), 0, atol=3 * TOLERANCE)
        assert_allclose(
            found.effect_moments(case, ours.mass), fine.effect_moments(case, right.mass), atol=5e-3
        )
    dense = oracle.Posterior(simulated.truth, simulated.rows, 0.04)
    with_them, without = (
        abs((own.posterior(truth).mass @ own.theta)[cells.pattern] - dense.mean)
        for own in (found, Quadrature(items, cells, whole))
    )
    assert (with_them <= without + 1e-3 * dense.sd).all()


def test_a_testlet_whose_sd_may_be_near_zero_gets_no_stride():
    _, items, cells, truth = setting(families=("rasch",), alone=60, testlet_sd=(1.0,))
    cases = with_sds_at(truth, 1, 0.5, 1.5)
    whole = choose_grid(items, cells, cases, TOLERANCE)
    assert with_strides(items, cells, whole, cases, TOLERANCE) == whole


def test_the_grid_error_shows_a_stride_that_an_sd_has_fallen_under():
    _, items, cells, truth = setting(families=("rasch",), alone=60, testlet_sd=(1.0,))
    grid = Grid(0.2, (56, 32), strides=(1, 2.5))
    suits, fallen = (grid_error(items, cells, grid, case) for case in with_sds_at(truth, 1, 0.1))
    assert suits < TOLERANCE < fallen / 10
