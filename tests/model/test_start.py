"""A resample's fit, started from the full one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from irt_stan.estimation.coordinates import Coordinates
from irt_stan.estimation.fitting import fit_without_errors
from irt_stan.estimation.maximum import maximise
from irt_stan.estimation.rough_fit import rough_fit
from irt_stan.model.blocks import point_estimate
from irt_stan.model.start import start_from, started
from irt_stan.spec.fit import FitSettings
from tests.factored import simulate_factors
from tests.oracle import FAMILIES
from tests.problems import MIXED, parameters_at, random_point, simulate

MML = FitSettings(method="mml")
DATA = {
    "single": lambda: simulate(MIXED, alone=10, persons=200),
    "testlet": lambda: simulate(MIXED, testlet_sd=(0.8, 0.6), persons=200),
    "free slopes": lambda: simulate(("2pl", "gpcm"), testlet_sd=(0.8,), persons=300),
    "factors": lambda: simulate_factors(MIXED, (5, 5, 5), persons=200),
}


@pytest.mark.slow(but=["testlet"])
@pytest.mark.parametrize("name", DATA)
def test_a_start_leads_to_the_same_maximum_though_an_item_or_category_is_lost(name):
    data = DATA[name]()
    problem, rows = data.problem("mml"), data.rows
    fit = fit_without_errors(problem, MML)
    start = start_from(problem, point_estimate(fit.estimates))
    at_zero = start | {"testlet_sd": dict.fromkeys(start.get("testlet_sd", ()), 0.0)}
    for own in (start, at_zero) if problem.latent.testlets else (start,):
        found = maximise(problem, MML, own)
        assert found.log_lik == pytest.approx(fit.verdict.figures["log_lik"], abs=0.02)
        assert found.failures == []
    lost = (rows["item"] == 4) | (rows["item"] == 3) & (rows["response"] == 0)
    resample = data.with_rows(rows[~lost & (rows["person"] > 30)]).problem("mml")
    assert started(resample, start) is not None
    cold, warm = maximise(resample, MML), maximise(resample, MML, start)
    assert warm.log_lik == pytest.approx(cold.log_lik, abs=0.02) and warm.failures == []


def test_a_start_that_lacks_a_parameter_is_not_used():
    problem = DATA["factors"]().problem()
    start = start_from(problem, point_estimate(fit_without_errors(problem, MML).estimates))
    del start["difficulty"]["i0000"]
    assert started(problem, start) is None
    assert maximise(problem, MML, start) == maximise(problem, MML)


@pytest.mark.parametrize("model", [{}, {"theta_sd": 2, "testlet_sd": {"t00": 0.5}}])
@pytest.mark.parametrize("families", [tuple(FAMILIES), ("2pl", "gpcm")], ids=["all", "free slopes"])
def test_values_lead_back_to_their_raw_coordinates(families, model):
    problem = simulate(families, testlet_sd=(0.8, 1.0), persons=200).problem("mml", model)
    coordinates = Coordinates(problem, rough_fit(problem))
    point = random_point(coordinates, np.random.default_rng(1))
    found = coordinates.point(parameters_at(coordinates, point))
    assert found.keys() == point.keys()
    for name, raw in point.items():
        assert_allclose(found[name], raw, atol=1e-9, err_msg=name)
