"""The predictor against the oracle, on data with every family at once."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from irt_stan.model.prediction import Predictor
from tests import oracle
from tests.problems import EACH_AND_MIXED, as_parameters, simulate


@pytest.fixture(scope="module")
def data():
    return simulate(EACH_AND_MIXED["all"], persons=400)


@pytest.fixture(scope="module")
def problem(data):
    return data.problem()


@pytest.fixture
def predictor(data, problem):
    return Predictor(problem, as_parameters(data.truth, problem))


@pytest.fixture
def ability(data, problem):
    return data.theta[problem.person]


def responses_to(family, data, problem):
    """The one item of that family, and where its responses are."""
    number = EACH_AND_MIXED["all"].index(family)
    return data.truth.items[number], problem.item == number


@pytest.mark.parametrize("batch", [70, 30_000])
def test_every_response_has_the_density_of_its_own_item(data, problem, ability, batch, monkeypatch):
    monkeypatch.setattr("irt_stan.model.problem._BATCH", batch)
    problem = replace(problem)
    predictor = Predictor(problem, as_parameters(data.truth, problem))
    found = predictor.log_density(problem.observed, ability)
    for number, (item, person, seen) in enumerate(oracle.by_item(data.truth, data.rows)):
        expected = oracle.log_density(item, seen, data.theta[person])
        np.testing.assert_allclose(found[problem.item == number], expected, atol=1e-6)


def test_a_count_is_predicted_at_its_own_exposure(data, problem, predictor, ability):
    item, own = responses_to("poisson", data, problem)
    seen = problem.observed.take(own)
    textbook = stats.poisson(seen.exposure * np.exp(item.difficulty - ability[own]))
    moments = np.array(predictor.moments(ability))[:, own]
    cdf = np.array(predictor.cdf(problem.observed.value, ability))[:, own]
    np.testing.assert_allclose(moments, textbook.stats())
    np.testing.assert_allclose(cdf, textbook.cdf([seen.value - 1, seen.value]))


def test_simulated_responses_have_the_predicted_distribution(problem, predictor, ability):
    rng = np.random.default_rng(1)
    values = [predictor.simulate(rng, ability).value for _ in range(20)]
    below, up_to = np.moveaxis([predictor.cdf(value, ability) for value in values], 1, 0)
    pit = rng.uniform(below, up_to)
    mean, variance = predictor.moments(ability)
    z = (np.array([predictor.on_residual_scale(value) for value in values]) - mean) / variance**0.5
    for number in range(len(problem.items.names)):
        own = problem.item == number
        assert stats.kstest(pit[:, own].ravel(), "uniform").pvalue > 1e-4
        assert z[:, own].mean() == pytest.approx(0, abs=0.05)
        assert z[:, own].std() == pytest.approx(1, abs=0.07)


def test_simulated_proportions_are_clipped_like_the_data(data, problem, predictor, ability):
    _, own = responses_to("logit_normal", data, problem)
    value = predictor.simulate(np.random.default_rng(1), 20 * ability).value[own]
    assert (value.min(), value.max()) == (0.001, 0.999)


def test_only_censored_responses_are_replaced_and_by_larger_ones(problem, predictor, ability):
    before = problem.observed
    after = predictor.uncensored(np.random.default_rng(1), before, ability)
    assert before.censored.any()
    np.testing.assert_array_equal(np.sign(after.value - before.value), before.censored)
    assert not np.any(after.censored)


def test_a_lognormal_response_is_already_linear(data, problem, predictor, ability):
    item, own = responses_to("lognormal", data, problem)
    residual = np.log(problem.observed.value[own]) - item.eta(ability[own])
    move, precision = predictor.linearise(problem.observed, ability)
    np.testing.assert_allclose(move[own], residual, atol=1e-8)
    np.testing.assert_allclose(precision[own], item.dispersion**-2)


def test_the_score_is_the_slope_of_the_log_density(problem, predictor, ability):
    low, high = (predictor.log_density(problem.observed, ability + h) for h in (-1e-5, 1e-5))
    np.testing.assert_allclose(
        predictor.score(problem.observed, ability), (high - low) / 2e-5, atol=1e-4
    )


def test_a_binary_response_is_linearised_by_a_newton_step(data, problem, predictor, ability):
    item, own = responses_to("2pl", data, problem)
    ability = ability.clip(-1, 1)
    chance = expit(item.eta(ability[own]))
    move, precision = (values[own] for values in predictor.linearise(problem.observed, ability))
    score = item.slope * (problem.observed.value[own] - chance)
    np.testing.assert_allclose(precision, item.slope**2 * chance * (1 - chance), rtol=0.005)
    np.testing.assert_allclose(move * precision, score, rtol=0.005)


def test_simulated_log_densities_are_those_of_simulated_responses(problem, predictor, ability):
    rng = np.random.default_rng(1)
    found = predictor.simulated_log_densities(rng, 30, ability)
    made = [predictor.log_density(predictor.simulate(rng, ability), ability) for _ in range(30)]
    for item in range(len(problem.items.names)):
        # By person, so that a density under another person's ability would show.
        ours, theirs = (np.array(each)[:, problem.item == item] for each in (found, made))
        for weight in (1, ability[problem.item == item]):
            totals = (np.sum(each * weight, axis=1) for each in (ours, theirs))
            assert stats.ttest_ind(*totals).pvalue > 1e-4
