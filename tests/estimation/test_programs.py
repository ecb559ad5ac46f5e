"""The joint programs against the model's definition and against one another."""

import cmdstanpy
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from irt_stan.estimation.item_data import item_data, values_without_priors
from irt_stan.estimation.joint import joint_data, program_for
from irt_stan.estimation.marginal_data import marginal_data
from irt_stan.estimation.sketch import sketch
from irt_stan.estimation.stan import running
from irt_stan.model.cells import build_cells
from irt_stan.model.fit import parameters_of
from irt_stan.model.quadrature import Grid
from irt_stan.toolchain.build import executable
from tests import oracle
from tests.problems import EACH_AND_MIXED, MIXED, as_model, random_point, rule_for, simulate

PROGRAMS = {
    "rasch": "rasch",
    "2pl": "rasch",
    "pcm": "gpcm_testlet",
    "gpcm": "gpcm_testlet",
    "logit_normal": "logit_normal",
    "beta": "beta",
    "inflated beta": "beta",
    "beta with ones": "beta",
    "inflated logit_normal": "logit_normal",
    "lognormal": "lognormal",
    "censored lognormal": "lognormal",
    "poisson": "poisson",
    "mixed": "mixed",
    "all": "mixed",
}
STRUCTURES = {"single": (), "testlet": (0.5, 1.0)}
# While the SDs and slopes stay put these enter linearly, so the Jacobian drops out of a difference.
LINEAR = ("theta", "effect", "shift", "difficulty", "difficulty_mean", "bend", "level")
MOVED = (*LINEAR, "deviation", "boundary")  # the gap from c0 to c1 has its Jacobian counted


def joint_case(name, structure, **rule):
    simulated = simulate(EACH_AND_MIXED[name], persons=30, testlet_sd=STRUCTURES[structure])
    problem = simulated.problem(**rule)
    return simulated, problem, joint_data(problem, sketch(problem))


def log_densities(name, data, *points):
    with running(name, seed=1) as program:
        program.set_data(data)
        return [program.log_density(point) for point in points]


def transformed(name, data, point):
    """Stan's own transformed parameters, under the product's names."""
    model = cmdstanpy.CmdStanModel(exe_file=executable(name))
    fit = model.sample(
        data, chains=1, inits=point, fixed_param=True, iter_sampling=1, sig_figs=17, seed=1
    )
    values = {key: np.atleast_1d(draws[0]) for key, draws in fit.stan_variables().items()}
    blocks = ("testlet_sd", "free_slope", "free_bend", "dispersion", "boundary", "testlet_effect")
    blocks += ("coefficient",)
    return values | {key.removeprefix("free_"): values.get(key, np.empty(0)) for key in blocks}


def dispersion_priors(model, values):
    items = [item for item in model.items if "dispersion" in oracle.FAMILIES[item.family].free]
    for n, name in enumerate(dict.fromkeys(item.family for item in items)):
        own = np.log([item.dispersion for item in items if item.family == name])
        level = own[0]
        if len(values.get("dispersion_sd", ())):
            level = values["level"][n]
            yield norm.logpdf(own, level, values["dispersion_sd"][n])
        yield norm.logpdf(level, 2 if rule_for(name)["family"] == "beta" else 0, 1.5)


def boundary_priors(model):
    for ends in {item.family: item.boundary for item in model.items}.values():
        free = ends[np.isfinite(ends)]
        yield norm.logpdf(free, 0, 5)
        yield np.log(np.diff(free))


def log_posterior(simulated, problem, values):
    """Leaves out the priors of the SDs and slopes."""
    model = as_model(simulated.truth, problem, parameters_of(values))
    effects, rule, priors = problem.effects, problem.items.rule, problem.priors
    effect = np.zeros((len(problem.persons), len(model.testlet_sd)))
    effect[effects.person, effects.testlet] = values["testlet_effect"]
    mean, sd = values["difficulty_mean"], values["difficulty_sd"]
    terms = [
        oracle.joint_log_lik(model, simulated.rows, values["theta"], effect),
        norm.logpdf(values["theta"] + values["shift"], 0, model.theta_sd),
        norm.logpdf(effect, 0, model.testlet_sd),
        norm.logpdf(values["difficulty"], mean[rule], sd[rule]),
        norm.logpdf((mean + values["shift"]) * values["unit"], 0, priors.difficulty_mean.scale),
        *dispersion_priors(model, values),
        *boundary_priors(model),
        *(norm.logpdf(item.slope * item.steps, 0, priors.step_scale) for item in model.items),
    ]
    return sum(np.sum(term) for term in terms)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("name", EACH_AND_MIXED)
def test_log_density_changes_as_the_model_says(name, structure):
    assert_changes_as_the_model_says(name, structure)


@pytest.mark.parametrize("name", ["inflated beta", "censored lognormal"])
def test_log_density_pools_each_items_own_dispersion(name):
    assert_changes_as_the_model_says(name, "testlet", dispersion_by="item")


def assert_changes_as_the_model_says(name, structure, **rule):
    simulated, problem, data = joint_case(name, structure, **rule)
    program, rng = program_for(problem), np.random.default_rng(1)
    assert program == PROGRAMS[name]
    first, other = random_point(data, rng), random_point(data, rng)
    second = first | {key: other[key] for key in other if key.removesuffix("_raw") in MOVED}
    (before, _), (after, _) = log_densities(program, data, first, second)
    expected = [
        log_posterior(simulated, problem, transformed(program, data, point))
        for point in (first, second)
    ]
    assert_allclose(after - before, expected[1] - expected[0], rtol=0, atol=1e-8)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("name", oracle.FAMILIES)
def test_named_program_matches_mixed(name, structure):
    _, problem, data = joint_case(name, structure)
    point = random_point(data, np.random.default_rng(1))
    (named,), (mixed,) = (log_densities(p, data, point) for p in (program_for(problem), "mixed"))
    assert_allclose(np.append(*named), np.append(*mixed), rtol=0, atol=1e-9)


@pytest.mark.parametrize("build", ["portable", "avx2", "fastest"])
@pytest.mark.parametrize("scale", [0.5, 40], ids=["near", "far out"])
def test_every_build_of_the_binary_kernel_matches_plain_stan(build, scale, monkeypatch):
    monkeypatch.setenv("IRT_STAN_KERNEL", build)
    problem = simulate(("2pl", "rasch"), persons=97, testlet_sd=(0.5,)).problem()
    data, rng = joint_data(problem, sketch(problem)), np.random.default_rng(1)
    point = random_point(data, rng)
    point["theta_raw"] = scale * point["theta_raw"]
    (kernel,), (plain,) = (log_densities(name, data, point) for name in ("rasch", "mixed"))
    # Beyond log odds of 20, Stan itself rounds the tails.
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
    data = item_data(problem, sketch(problem))
    data |= marginal_data(problem, build_cells(problem), Grid(0.5, (24, 24, 24)))
    point = random_point(data, np.random.default_rng(1), scale=2)
    expected = transformed("marginal", data, point)
    found = values_without_priors(data, {name: raw[None] for name, raw in point.items()})
    for name, rows in found.items():
        assert_allclose(rows[0], expected[name], rtol=0, atol=1e-12, err_msg=name)
