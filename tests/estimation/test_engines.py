"""`hmc` on both engines: agreement, recovery, and how a run is carried out."""

import time
from functools import cache

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from irt_stan.errors import FitTimeoutError
from irt_stan.estimation.convergence.mixing import mixing
from irt_stan.model.blocks import is_estimated
from irt_stan.spec.fit import Gate
from tests.problems import METRICS, MIXED, PHI, as_parameters, fitted, simulate

ENGINES = ("marginal", "joint")
COMPARED = {
    "mixed": {"families": MIXED, "persons": 60, "testlet_sd": (0.6, 1.0)},
    "free slopes": {"families": ("2pl", "gpcm"), "persons": 60, "alone": 6, "testlet_sd": (0.9,)},
    "guessing": {"families": ("3pl",), "persons": 80, "alone": 10, "theta_sd": 1.5},
    "trials": {"families": ("binomial", "beta_binomial", "continuous_rasch"), "alone": 9},
    "metrics": {"families": METRICS, "persons": 50, "testlet_sd": (0.8,), "per_testlet": 7},
}
RECOVERED = {name: ((name,), {}) for name in (*MIXED, "poisson", "binomial")} | {
    "beta": (("beta",), {"clip": (1e-12, 1 - 1e-12)}),  # the truth is not clipped
    "inflated": (("inflated beta", "beta with ones", "inflated logit_normal"), {}),
    "lognormal": (("lognormal", "censored lognormal"), {}),
}
# Hundreds of quantities are compared, so one may well be 3.5 standard errors out.
MOST_ERRORS = 4.5
HALF_GATE = Gate(min_ess=150, max_rhat=1.03)  # for two chains
BRIEF = {"chains": 2, "warmup": 50, "draws": 40, "max_draws": 40}


@cache
def both_fits(name):
    """With fewer draws, chance alone moves the mean of the intervals' ends by up to 0.05 SD."""
    problem = simulate(**COMPARED[name]).problem()
    return [fitted(problem, engine=each, chains=2, draws=2000, gate=HALF_GATE) for each in ENGINES]


@cache
def small_problem():
    return simulate(("rasch",), persons=30, alone=6).problem()


def monte_carlo_variances(draws):
    """Of the mean and of the SD."""
    squares = (draws - draws.mean(axis=(0, 1))) ** 2
    variance = squares.mean(axis=(0, 1))
    of_variance = squares.var(axis=(0, 1)) / mixing(squares).ess_bulk
    return np.array([variance / mixing(draws).ess_bulk, of_variance / (4 * variance)])


@pytest.mark.slow(but=["mixed"])
@pytest.mark.parametrize("name", COMPARED)
def test_engines_agree_on_every_block(name):
    marginal, joint = fits = both_fits(name)
    assert [fit.engine for fit in fits] == list(ENGINES)
    # On a short 3pl test the joint engine's E-BFMI is 0.15 to 0.4, by the seed.
    slow = [text for text in joint.verdict.failures if name == "guessing" and "E-BFMI" in text]
    assert (marginal.verdict.failures, joint.verdict.failures) == ([], slow)
    assert marginal.estimates.keys() == joint.estimates.keys()
    for block in joint.estimates:
        free = is_estimated(joint.problem, block)
        difference = np.subtract(marginal.estimates[block][:2], joint.estimates[block][:2])
        assert_allclose(difference[:, ~free], 0, atol=1e-6, err_msg=block)
        if free.any():
            variance = sum(monte_carlo_variances(fit.draws[block][..., free]) for fit in fits)
            errors = difference[:, free] / np.sqrt(variance)
            assert_allclose(errors, 0, atol=MOST_ERRORS, err_msg=block)


@pytest.mark.slow(but=["mixed"])
@pytest.mark.parametrize("name", COMPARED)
def test_engines_agree_on_persons_as_a_whole(name):
    """Averaging over persons shows a shared bias that no one person would."""
    marginal, joint = (fit.estimates["theta"] for fit in both_fits(name))
    assert_allclose(marginal.mean.std() / joint.mean.std(), 1, atol=0.02)
    assert_allclose(np.mean(marginal.sd / joint.sd), 1, atol=0.02)
    for end in ("lower", "upper"):
        shift = (getattr(marginal, end) - getattr(joint, end)) / joint.sd
        assert_allclose(shift.mean(), 0, atol=0.05, err_msg=end)


@pytest.mark.slow(but=["mixed"])
@pytest.mark.parametrize("name", [name for name, own in COMPARED.items() if "testlet_sd" in own])
def test_engines_agree_on_testlet_effects(name):
    """Their draws are not kept, so the error is taken from the smallest ESS of any block."""
    fits = both_fits(name)
    (mean, sd), (joint_mean, joint_sd) = (fit.effects for fit in fits)
    error = joint_sd * np.sqrt(sum(1 / fit.verdict.figures["min_ess_bulk"] for fit in fits))
    assert_allclose((mean - joint_mean) / error, 0, atol=MOST_ERRORS)
    assert_allclose((sd - joint_sd) / error, 0, atol=MOST_ERRORS)


@pytest.mark.parametrize("name", RECOVERED)
def test_the_truth_is_recovered(name):
    families, rule = RECOVERED[name]
    simulated = simulate(families, persons=300, alone=4, testlet_sd=(0.7, 1.0), per_testlet=4)
    problem = simulated.problem(**rule)
    fit = fitted(
        problem, engine="marginal", chains=2, draws=200, gate=Gate(min_ess=80, max_rhat=1.05)
    )
    assert fit.verdict.failures == []

    shift, truth = simulated.theta.mean(), as_parameters(simulated.truth, problem)
    for block, true in truth.with_items(difficulty=truth.difficulty - shift).blocks().items():
        if block != "shift" and np.size(true) and is_estimated(problem, block).any():
            estimate = fit.estimates[block]
            # A Beta's phi is several times any other parameter, so its SD is taken relative to it.
            size = np.where(true == PHI, PHI / 2, 1)
            assert (estimate.sd / size).max() < 0.5, block
            assert_allclose((estimate.mean - true) / estimate.sd, 0, atol=3.5, err_msg=block)
    theta, true = fit.estimates["theta"], simulated.theta - shift
    assert_allclose(np.mean((theta.lower < true) & (true < theta.upper)), 0.95, atol=0.04)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_seed_decides_the_result(engine):
    first, again, other = (
        fitted(small_problem(), engine=engine, seed=seed, **BRIEF) for seed in (7, 7, 8)
    )
    for block, draws in first.draws.items():
        assert_array_equal(draws, again.draws[block])
        assert_array_equal(first.estimates[block], again.estimates[block])
        assert not np.array_equal(draws, other.draws[block])


@pytest.mark.parametrize("engine", ENGINES)
def test_chains_go_on_while_the_gate_is_not_met(engine):
    # With the SD fixed the draws cannot outrun the grid, which would start the chains afresh.
    problem = simulate(("rasch",), persons=30, alone=6).problem(model={"theta_sd": 1})
    settings = BRIEF | {"engine": engine, "target_acceptance": 0.95}
    lenient = Gate(min_ess=1, max_rhat=2, chance_rhat=2, min_ebfmi=0)
    short, long = (
        fitted(problem, **settings | {"max_draws": 100, "gate": gate})
        for gate in (lenient, Gate(min_ess=10_000))
    )
    assert short.verdict.converged
    assert not long.verdict.converged
    assert [fit.draws["theta"].shape[1] for fit in (short, long)] == [40, 100]
    assert_array_equal(long.draws["difficulty_sd"][:, :40], short.draws["difficulty_sd"])
    assert not np.array_equal(long.draws["difficulty_sd"][:, 40:80], short.draws["difficulty_sd"])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_timeout_stops_every_chain(engine):
    problem = small_problem()
    fitted(problem, engine=engine, **BRIEF)  # so that compiling is not timed
    before, start = set(psutil.Process().children(recursive=True)), time.monotonic()
    with pytest.raises(FitTimeoutError, match="timeout of 2 s"):
        fitted(problem, engine=engine, warmup=10**7, timeout=2)
    assert time.monotonic() - start < 10
    assert set(psutil.Process().children(recursive=True)) <= before
