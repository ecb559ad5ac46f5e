"""Each check fires on a planted fault, and none does on data that the model made."""

import numpy as np
import pytest
from scipy.special import expit

from irt_stan.analysis.diagnostics.predictive import predictive
from tests.diagnosed import SHORT_CHAINS, as_simulated, diagnosed, long
from tests.problems import EACH_AND_MIXED, simulate

SEEDS = range(3)


@pytest.fixture(params=SEEDS)
def seed(request):
    return request.param


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


def etas(rng, persons=300, items=8):
    return rng.normal(size=(persons, 1)) - np.linspace(-1, 1, items)


def coin(rng, eta):
    return 1.0 * (rng.random(eta.shape) < expit(eta))


@pytest.mark.slow(but=["all-single", "rasch-testlets"])
@pytest.mark.parametrize("testlet_sd", [(), (0.5, 0.9)], ids=["single", "testlets"])
@pytest.mark.parametrize("name", [name for name in EACH_AND_MIXED if name != "mixed"])
def test_clean_data_raise_no_concern(name, testlet_sd):
    seed = 2 * list(EACH_AND_MIXED).index(name) + bool(testlet_sd)
    families = EACH_AND_MIXED[name]
    alone = max(len(families), 2 if testlet_sd else 8)
    data = simulate(
        families, persons=200, alone=alone, testlet_sd=testlet_sd, per_testlet=3, seed=seed
    )
    result = as_simulated(data, fit={"seed": seed})
    assert result.concerns == {}
    assert result.status("local independence") == result.status("item direction") == "ok"
    first = result.tables["eigenvalues"].iloc[0]
    assert first["eigenvalue"] < 1.1 * first["simulated_floor"]


@pytest.mark.parametrize(("name", "testlet_sd"), [("rasch", ()), ("logit_normal", [0.6] * 6)])
def test_clean_data_with_few_persons_and_many_items_raise_no_concern(name, testlet_sd):
    alone = 0 if testlet_sd else 60
    data = simulate((name,), persons=12, alone=alone, testlet_sd=testlet_sd, per_testlet=10)
    result = as_simulated(data, fit=SHORT_CHAINS | {"engine": "joint"})
    assert result.concerns == {}
    assert set(result.tables["eigenvalues"]["of"]) == {"persons"}
    assert result.status("local independence") == result.status("item direction") == "not checked"


def test_a_person_with_reversed_responses_is_flagged(rng):
    eta = rng.normal(size=(200, 1)) - np.linspace(-2.5, 2.5, 30)
    x = coin(rng, eta)
    middling = np.abs(eta.mean(axis=1)).argmin()
    x[middling] = 1 - x[middling]
    result = diagnosed(long(x), "rasch")
    assert result.flagged("person") == {f"p{middling:04d}": "misfit"}
    assert "1 person of 200" in result.concerns["person fit"]
    for column in ("violations", "graded_violations", "infit", "outfit"):
        assert result.tables["person_fit"][column].argmax() == middling


@pytest.mark.parametrize("family", ["rasch", "2pl"])
def test_a_miskeyed_item_is_flagged(rng, family):
    x = coin(rng, 1.3 * etas(rng, 400, 10))
    x[:, 4] = 1 - x[:, 4]
    result = diagnosed(long(x), family)
    assert result.flagged("item") == {"i0004": "reversed"}
    assert "i0004" in result.concerns["item direction"]


def test_an_item_that_measures_nothing_is_flagged(rng):
    eta = 1.5 * etas(rng, 400, 12)
    eta[:, 4] = 0
    result = diagnosed(long(coin(rng, eta)), "rasch")
    assert result.flagged("item") == {"i0004": "weak"}
    assert "i0004" in result.concerns["slopes"]


def test_two_related_testlets_are_proposed_apart_beside_a_stronger_one(rng):
    related = rng.multivariate_normal([0, 0], [[3, 1.5], [1.5, 3]], 2000)
    effects = np.column_stack([related, rng.normal(0, 3, 2000)]).repeat([4, 4, 8], axis=1)
    eta = np.column_stack([effects, np.zeros((2000, 16))]) + rng.normal(size=(2000, 1))
    found = diagnosed(long(coin(rng, eta)), "rasch").tables["proposed_testlets"]["testlet"]
    assert list(found[:16]) == [f"testlet {n}" for n in [1] * 4 + [2] * 4 + [3] * 8]


@pytest.mark.parametrize("family", ["rasch", "2pl"])
def test_a_second_skill_is_found_with_its_items(rng, family):
    skills = rng.multivariate_normal([0, 0], [[2, 0.6], [0.6, 2]], 400)
    result = diagnosed(long(coin(rng, skills.repeat(6, axis=1))), family)
    sides = np.sign(result.tables["contrast"].sort_values("item")["loading"].to_numpy())
    assert "proposed_domains.csv" in result.concerns["dimensionality"]
    assert list(sides * sides[0]) == [1] * 6 + [-1] * 6
    assert sorted(
        [
            "".join(own)
            for own in np.split(result.tables["proposed_domains"]["domain"].to_numpy(), 2)
        ]
    ) == ["A" * 6, "B" * 6]


def test_a_second_skill_is_found_from_the_persons_side(rng):
    skills = rng.normal(size=(15, 2)).repeat(30, axis=1)
    result = diagnosed(long(rng.lognormal(skills + rng.normal(size=60))), "lognormal")
    assert result.status("dimensionality") == "remark"


def test_ignored_testlets_are_found(seed):
    data = simulate(
        ("rasch",), persons=400, alone=0, testlet_sd=[1.0] * 4, per_testlet=4, seed=seed
    )
    result = as_simulated(data, model={"structure": "single"})
    assert 'structure = "testlet"' in result.concerns["local independence"]


def test_a_repeated_item_is_found_and_named(rng):
    x = coin(rng, etas(rng, 300, 15))
    x[:, 7] = x[:, 6]
    assert "'i0006' and 'i0007'" in diagnosed(long(x), "rasch").concerns["local independence"]


def test_unequal_precision_is_found_and_the_advice_cures_it(rng):
    table = long(expit(rng.normal(etas(rng), [0.5, 1.0] * 4)))
    text = diagnosed(table, "logit_normal").concerns["precision"]
    assert "Items differ in precision" in text
    assert 'dispersion_by = "item"' in text
    cured = diagnosed(table, {"family": "logit_normal", "dispersion_by": "item"})
    assert cured.concerns == {}


def test_a_fan_is_found(rng):
    eta = etas(rng)
    result = diagnosed(long(rng.lognormal(eta, 0.5 * np.exp(0.3 * eta))), "lognormal")
    assert "fan out" in result.concerns["precision"]
    spread = result.tables["binned_residuals"].query("at == 'draw'")["spread"]
    assert spread.iloc[-1] > 1.5 * spread.iloc[0]


@pytest.mark.parametrize("end", [0, 1])
def test_an_unmodelled_point_mass_is_found(seed, end):
    data = simulate(("beta",), persons=200, alone=8, seed=seed)
    table = data.table()
    table.loc[np.random.default_rng(seed).random(len(table)) < 0.12, "response"] = end
    concerns = as_simulated(data, table).concerns
    assert ("at or below 0.001", "at or above 0.999")[end] in concerns["boundaries"]
    assert f"exactly {end} are more common" in concerns["distribution"]
    assert 'boundary = "inflate"' in concerns["boundaries"]


def test_unmodelled_zeros_among_counts_are_found(rng):
    eta = etas(rng)
    x = rng.poisson(np.exp(1.5 + eta / 2)) * (rng.random(eta.shape) > 0.15)
    assert "are at 0" in diagnosed(long(x), "poisson").concerns["boundaries"]


def test_overdispersed_counts_are_found_and_make_a_u_of_the_pit(rng):
    rate = np.exp(2.5 + etas(rng) / 2)
    result = diagnosed(long(rng.poisson(rng.gamma(8, rate / 8))), "poisson")
    assert "overdispersed" in result.concerns["count variance"]
    assert "too narrow" in result.concerns["distribution"]
    density = result.tables["pit"].query("at == 'draw'")["density"].to_numpy()
    assert density[[0, -1]].min() > 2 * density[5:15].mean()


def concerns_of_shape(table, family):
    findings = predictive(diagnosed(table, family).evidence).findings
    return {found.check: found.finding for found in findings if found.status == "concern"}


def test_underdispersed_counts_make_a_hump_of_the_pit(rng):
    x = rng.binomial(20, expit(0.5 + etas(rng) / 3))
    assert "too wide" in concerns_of_shape(long(x), "poisson")["distribution"]


def test_skewed_errors_make_the_pit_uneven(rng):
    eta = etas(rng, items=12)
    x = np.exp(eta + rng.exponential(size=eta.shape))
    assert "another shape" in concerns_of_shape(long(x), "lognormal")["distribution"]


def test_a_floor_bends_the_binned_residuals(rng):
    x = np.exp(rng.normal(np.maximum(1.5 * etas(rng), -0.5), 0.3))
    assert "wrong shape" in concerns_of_shape(long(x), "lognormal")["calibration"]
