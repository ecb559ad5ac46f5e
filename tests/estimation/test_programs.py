"""The joint programs against the model's definition. tests/frozen has the priors' part too."""

import cmdstanpy
import numpy as np
import pytest
from numpy.testing import assert_allclose

from irt_stan.estimation.coordinates import Coordinates
from irt_stan.estimation.general_program import GeneralProgram
from irt_stan.estimation.marginal import flattened
from irt_stan.estimation.marginal_data import marginal_data
from irt_stan.estimation.rough_fit import rough_fit
from irt_stan.estimation.stan import running
from irt_stan.estimation.stan_output import outputs_of
from irt_stan.estimation.toolchain.build import executable
from irt_stan.integrate.cells import build_cells
from irt_stan.integrate.quadrature import Grid
from irt_stan.model.blocks import parameters_of
from irt_stan.model.families.ordinal import Ordinal
from irt_stan.model.families.poisson import Poisson
from tests import oracle
from tests.problems import EACH_AND_MIXED, MIXED, as_model, random_point, simulate


def log_densities(name, data, *points):
    with running(name, seed=1) as program:
        program.set_data(data)
        return [program.log_density(point) for point in points]


def transformed(name, data, point):
    """Stan's own transformed parameters."""
    model = cmdstanpy.CmdStanModel(exe_file=executable(name))
    fit = model.sample(
        data, chains=1, inits=point, fixed_param=True, iter_sampling=1, sig_figs=17, seed=1
    )
    return outputs_of(fit.column_names, fit.draws()[0, 0])


def added_by_responses(data, point):
    """To the log density of joint.stan."""
    # One count of 0 over next to no exposure has a likelihood of 1, whatever the parameters.
    bare = data | {"n_blocks": 1, "likelihood": [Poisson.code], "block_start": [0, 1]}
    bare |= {name: [0] for name in ("inflated", "pointwise", "categories", "sloped")}
    bare |= {"score": 0 * bare["score"], "exposure": np.full(bare["N"], 1e-300)}
    (whole,), (prior,) = (log_densities("joint", own, point) for own in (data, bare))
    return whole[0] - prior[0]


def log_likelihoods(simulated):
    """Stan's and the oracle's."""
    problem = simulated.problem()
    general, found, expected = GeneralProgram(problem, rough_fit(problem)), [], []
    for point in general.start(np.random.default_rng(1), 2)["inits"]:
        found.append(added_by_responses(general.data, point))
        values = general.blocks(transformed("joint", general.data, point))
        effect = np.zeros((len(problem.persons), len(problem.latent.testlets)))
        effect[problem.effects.person, problem.effects.testlet] = values["testlet_effect"]
        model = as_model(simulated.truth, problem, parameters_of(values))
        expected.append(oracle.joint_log_lik(model, simulated.rows, values["theta"], effect))
    return np.diff(found), np.diff(expected)


@pytest.mark.parametrize("testlet_sd", [(), (0.5, 1.0)], ids=["single", "testlet"])
@pytest.mark.parametrize("name", EACH_AND_MIXED)
def test_the_likelihood_changes_as_the_model_says(name, testlet_sd):
    simulated = simulate(EACH_AND_MIXED[name], persons=30, testlet_sd=testlet_sd)
    assert_allclose(*log_likelihoods(simulated), rtol=0, atol=1e-8)


@pytest.mark.parametrize("build", ["portable", "avx2", "fastest"])
@pytest.mark.parametrize("scale", [0.5, 40], ids=["near", "far out"])
def test_every_build_of_the_binary_kernel_matches_plain_stan(build, scale, monkeypatch):
    monkeypatch.setenv("IRT_STAN_KERNEL", build)
    problem = simulate(("2pl", "rasch"), persons=97, testlet_sd=(0.5,)).problem()
    general = GeneralProgram(problem, rough_fit(problem))
    (point,) = general.start(np.random.default_rng(1), 1)["inits"]
    point["theta_raw"] = scale * point["theta_raw"]
    # Partial credit with two categories is the same likelihood. Its bends of 0 need a column more.
    data, count = general.data, general.data["I"]
    weights, values, rows = data["design"]
    ordinal = data | {
        "likelihood": [Ordinal.code],
        "W": 4,
        "fixed": np.pad(data["fixed"], (0, count)),
    }
    ordinal |= {"design": (weights, values, np.pad(rows, (0, count), "edge"))}
    (kernel,), (plain,) = (log_densities("joint", own, point) for own in (data, ordinal))
    assert_allclose(np.append(*kernel), np.append(*plain), rtol=1e-9, atol=1e-6)


@pytest.mark.parametrize(
    ("families", "model"),
    [
        *((families, {}) for families in EACH_AND_MIXED.values()),
        (MIXED, {"theta_sd": 1.5, "testlet_sd": {"t00": 0.4}}),
        (("2pl",), {"theta_sd": 1.5, "testlet_sd": {"t01": 0.4}}),
    ],
    ids=[*EACH_AND_MIXED, "fixed SDs", "fixed SDs and free slopes"],
)
def test_values_without_priors_are_stans(families, model):
    problem = simulate(families, testlet_sd=(0.5, 1.0)).problem("mml", model)
    coordinates = Coordinates(problem, rough_fit(problem))
    data = coordinates.data | marginal_data(problem, build_cells(problem), Grid(0.5, (24, 24, 24)))
    point = random_point(coordinates, np.random.default_rng(1), scale=2)
    expected = transformed("marginal", data, {"whitened": flattened(point)})
    found = coordinates.without_priors({name: raw[None] for name, raw in point.items()})
    for name, rows in found.items():
        assert_allclose(rows[0], expected[name], rtol=0, atol=1e-12, err_msg=name)
