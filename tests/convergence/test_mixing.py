import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from irt_stan.estimation.convergence.mixing import ebfmi, mixing


def ar1(rho, chains=4, draws=300, members=6):
    noise = np.random.default_rng(1).normal(size=(chains, draws, members))
    return lfilter([1], [1, -rho], noise, axis=1)


CHAINS = {
    "independent": ar1(0),
    "sticky": ar1(0.9),
    "nearly a random walk": ar1(0.999),
    "antithetic": ar1(-0.8),
    "odd length": ar1(0.5, draws=301),
    "short": ar1(0.5, chains=2, draws=21),
    "tied": ar1(0.5).round(),
    "tied at the top": np.minimum(ar1(0.5), 1),
    "one chain shifted": ar1(0.3) + np.array([0, 0, 0, 2])[:, None, None],
    "one chain wider": ar1(0.3) * np.array([1, 1, 1, 4])[:, None, None],
    "many members": ar1(0.5, draws=40, members=300),
}


@pytest.mark.parametrize("draws", CHAINS.values(), ids=CHAINS)
def test_rhat_and_ess_equal_those_of_arviz(draws):
    found, by_member = mixing(draws), draws.transpose(2, 0, 1)
    tail = array_stats.ess(by_member, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(found.rhat, array_stats.rhat(by_member), rtol=1e-9)
    np.testing.assert_allclose(found.ess_bulk, array_stats.ess(by_member, method="bulk"), rtol=1e-9)
    np.testing.assert_allclose(found.ess_tail, tail, rtol=1e-9)


def test_one_draw_that_is_no_number_leaves_its_member_unjudged():
    draws = ar1(0)
    draws[1, 7, 2] = np.nan
    for values in vars(mixing(draws)).values():
        assert np.flatnonzero(np.isnan(values)).tolist() == [2]


@pytest.mark.parametrize("draws", CHAINS.values(), ids=CHAINS)
def test_ebfmi_equals_that_of_arviz(draws):
    energy = draws[:, :, 0]
    np.testing.assert_allclose(ebfmi(energy), array_stats.bfmi(energy), rtol=1e-9)
