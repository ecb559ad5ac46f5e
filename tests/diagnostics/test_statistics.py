"""Each statistic on a small case, worked out here by other means."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, logit

from irt_stan.analysis.diagnostics import wide
from irt_stan.analysis.diagnostics.classification import classification
from irt_stan.analysis.diagnostics.eigenvalues import eigenvalue_tables, single_trait_residuals
from irt_stan.analysis.diagnostics.evidence import Expectation, evidence_at
from irt_stan.analysis.diagnostics.independence import local_independence
from irt_stan.analysis.diagnostics.misfit import mean_squares
from irt_stan.analysis.diagnostics.predictive import binned_residuals, predictive
from irt_stan.analysis.diagnostics.q3 import Pairs
from irt_stan.analysis.diagnostics.single_trait import refitted_ability
from irt_stan.analysis.diagnostics.state import State
from irt_stan.analysis.diagnostics.violations import midpoint_intervals, violations
from irt_stan.model.blocks import each_draw, parameters_of, point_estimate
from irt_stan.model.places import ALL, Places
from irt_stan.spec.fit import DiagnosticsSpec
from tests import oracle
from tests.diagnosed import as_simulated, diagnosed, long, read
from tests.problems import as_model, as_parameters, simulate

NAN = np.nan


def evidence_of(table, items, theta, difficulty, **more):
    """With the given values both as the estimates and as the draw."""
    spec, prepared = read(table, items, fit={"method": "hmc"})
    values = more | {"difficulty": difficulty, "theta_sd": [1]}
    state = State(parameters_of(values), np.array(theta, float), np.empty(0))
    return evidence_at(prepared.problem, state, [state], spec.diagnostics, 1, 0.8)


def rasch_case(persons, items, missing=0.0):
    """Responses as persons by items, their chances, and the evidence at the truth."""
    rng = np.random.default_rng(1)
    theta, difficulty = rng.normal(size=persons), rng.uniform(-1, 1, items)
    chance = expit(theta[:, None] - difficulty)
    x = np.where(rng.random(chance.shape) < missing, NAN, rng.random(chance.shape) < chance)
    return x, chance, evidence_of(long(x), "rasch", theta, difficulty)


def test_violations_by_hand():
    x = [[0.9, 0.4], [0.9, 0.0], [0.2, 0.5]]
    theta, difficulty = logit([0.25, 0.5, 0.75]), [0, 0]
    rule = {"family": "beta", "boundary": "clip"}
    evidence = evidence_of(long(x), rule, theta, difficulty, slope=[1, 2], dispersion=[5])
    # So m is 0.25 and 0.1 for the first person, and 0.75 and 0.9 for the last.
    ends = np.array([theta - 0.5, theta + 0.5]), np.array([[-0.5, -0.5], [0.5, 0.5]])
    persons, items = violations(
        evidence, *ends, evidence.problem.by_person, evidence.problem.by_item
    )
    assert list(persons) == [
        "violations",
        "violation_rate",
        "graded_violations",
        "overshoot",
        "undershoot",
    ]
    expected = [[1, 0.5, 0.95, 0.95, 0], [0, 0, 0, 0, 0], [1, 0.5, 0.95, 0, 0.95]]
    assert_allclose(persons.astype(float), expected)
    assert_allclose(items.astype(float), [[2, 2 / 3, 1.2, 0.65, 0.55], [0, 0, 0.7, 0.3, 0.4]])


def expected_share(item, ability):
    distribution = oracle.FAMILIES[item.family].distribution
    if item.family == "gpcm":
        chances = np.exp(distribution.log_probabilities(item, np.array(ability)))
        return chances @ np.linspace(0, 1, len(chances))
    if item.family == "2pl":
        return expit(item.eta(ability))
    _, one, rest = distribution.chances(item, ability)
    return one + rest * expit(item.eta(ability))


def midpoint(item):
    return optimize.brentq(lambda ability: expected_share(item, ability) - 0.5, -200, 200)


@pytest.fixture(scope="module")
def scored():
    """Data, their fit, and the oracle's model at its estimates."""
    data = simulate(("2pl", "gpcm", "beta with ones"), persons=300, alone=9)
    result = as_simulated(data)
    return (
        data,
        result,
        as_model(data.truth, result.fit.problem, point_estimate(result.fit.estimates)),
    )


def test_an_items_interval_is_of_the_ability_that_expects_half_its_top(scored):
    data, result, _ = scored
    fit = replace(result.fit, draws={k: draws[:1, :40] for k, draws in result.fit.draws.items()})
    models = [as_model(data.truth, fit.problem, draw) for draw in each_draw(fit.draws)]
    midpoints = [[midpoint(item) for item in model.items] for model in models]
    expected = np.quantile(midpoints, [0.025, 0.975], axis=0)
    difficulty = fit.estimates["difficulty"]
    expected[:, ::3] = difficulty.lower[::3], difficulty.upper[::3]
    assert_allclose(midpoint_intervals(fit, 0.95), expected, atol=1e-3)
    assert (expected[1, 2::3] < difficulty.mean[2::3]).all()  # a mass at 1 makes an item easier


def test_violations_of_a_fit_by_plain_loops(scored):
    data, result, model = scored
    theta, (lower, upper) = result.fit.estimates["theta"], midpoint_intervals(result.fit, 0.95)
    cells = []
    for p, i, response in data.rows[["person", "item", "response"]].itertuples(index=False):
        item = model.items[i]
        x, m = response / max(len(item.steps), 1), expected_share(item, theta.mean[p])
        below, above = theta.upper[p] < lower[i], theta.lower[p] > upper[i]
        confident = int((below and x > 0.5) or (above and x < 0.5))
        cells.append((p, i, confident, below * max(x - m, 0), above * max(m - x, 0)))
    columns = ["violations", "overshoot", "undershoot"]
    cells = pd.DataFrame(cells, columns=["person", "item", *columns])
    assert (cells.groupby(cells["item"] % 3)[columns].sum() > 0).all(axis=None)
    for side in ("person", "item"):
        table, expected = result.tables[f"{side}_fit"], cells.groupby(side)[columns]
        assert_allclose(table[columns].astype(float), expected.sum(), atol=1e-9)
        assert_allclose(table["violation_rate"], expected.mean()["violations"])
    overall = result.tables["overall_fit"].set_index("items").loc["all"]
    assert overall["violation_rate"] == pytest.approx(cells["violations"].mean())


def test_scores_with_no_top_have_no_violations():
    result = as_simulated(simulate(("poisson",)))
    assert result.tables["person_fit"][["violations", "accuracy"]].isna().all(axis=None)


def test_classification_by_hand_leaves_zero_over_zero_empty():
    x = [[0, 0, 0, 0], [1, 0, 1, 1], [0, 0, 0, NAN], [1, 0, 0, 0]]
    # Predictions are 0000, 1100, 111- and 0000.
    evidence = evidence_of(long(x), "rasch", [-3, 0, 3, -3], [-2, -1, 1, 2])
    everybody = Places(np.zeros(15, dtype=int), 1)
    persons, overall = classification(evidence, evidence.problem.by_person, everybody)
    assert list(persons) == ["accuracy", "precision", "recall", "f1"]
    expected = [
        [1, NAN, NAN, NAN],
        [1 / 4, 1 / 2, 1 / 3, 2 / 5],
        [0, 0, NAN, 0],
        [3 / 4, NAN, 0, 0],
    ]
    assert_allclose(persons, expected)
    assert_allclose(overall, [[8 / 15, 1 / 5, 1 / 4, 2 / 9]])


def test_mean_squares_by_hand():
    # The chances are 0.5 and 0.9 for the first person, and 0.1 and 0.5 for the second.
    evidence = evidence_of(long([[1, 0], [1, 1]]), "rasch", [0, logit(0.1)], [0, logit(0.1)])
    (table,) = mean_squares(evidence.problem, evidence.estimates, evidence.problem.by_person)
    assert_allclose(table["infit"], (0.25 + 0.81) / (0.25 + 0.09))
    assert_allclose(table["outfit"], (1 + 9) / 2)


def test_mean_squares_of_a_fit_are_at_its_estimates_testlet_effects_included():
    data = simulate(("rasch",), persons=150, testlet_sd=(1.0, 1.0), missing=0)
    result = as_simulated(data)
    fit = result.fit
    effects = np.c_[np.zeros(150), fit.effects[0].reshape(2, 150).T].repeat(5, axis=1)
    m = expit(fit.estimates["theta"].mean[:, None] + effects - fit.estimates["difficulty"].mean)
    square = (data.rows.pivot(index="person", columns="item", values="response") - m) ** 2
    for side, axis in (("person", 1), ("item", 0)):
        table = result.tables[f"{side}_fit"]
        assert_allclose(table["infit"], square.sum(axis=axis) / (m * (1 - m)).sum(axis=axis))
        assert_allclose(table["outfit"], (square / (m * (1 - m))).mean(axis=axis))


@pytest.mark.parametrize("cells_per_block", [50, 2_000_000])
def test_q3_is_the_correlation_over_those_who_answered_both(cells_per_block, monkeypatch):
    monkeypatch.setattr(wide, "_CELLS_PER_BLOCK", cells_per_block)
    x, chance, _ = rasch_case(100, 6)
    x[:50, 0] = x[50:, 1] = NAN  # nobody answered both
    x[29:, 2] = NAN  # one person too few for any pair
    x[30:, 3] = NAN  # just enough, but none of them answered the first
    theta = logit(chance[:, 0])
    evidence = evidence_of(long(x), "rasch", theta, theta[0] - logit(chance[0]))
    tables = local_independence(evidence, np.array([-1, -1, -1, 0, 0, 0])).tables
    residuals = pd.DataFrame(x - chance, columns=evidence.problem.items.names)
    expected = residuals.corr(min_periods=30).where(~np.tri(6, dtype=bool)).stack().dropna()
    found = tables["q3_pairs"].set_index(["item", "other_item"]).sort_index()
    assert list(found.index) == list(expected.index)
    assert_allclose(found["q3"], expected, atol=1e-5)
    assert list(found["persons"]) == [50, 50, 30, 50, 50, 30, 30, 100]
    summary, size = tables["q3"].set_index("at").loc["estimates"], expected.abs()
    assert summary.to_dict() == pytest.approx(
        {
            "mean": expected.mean(),
            "mean_size": size.mean(),
            "max_size": size.max(),
            "share_large": (size > 0.2).mean(),
            "mean_in_testlets": expected.iloc[-3:].mean(),
            "pairs": 8,
            "pairs_left_out": 7,
        },
        abs=1e-5,
    )


def test_q3_averages_repeated_responses_and_counts_a_person_once():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"person": rng.integers(50, size=400), "item": rng.integers(3, size=400)})
    rows["residual"] = rng.normal(100, 1, 400)
    means = rows.pivot_table("residual", "person", "item")
    pairs = Pairs(Places(rows["person"].to_numpy(), 50), Places(rows["item"].to_numpy(), 3), 30)
    at, answered = np.triu_indices(3, 1), means.notna().to_numpy(dtype=int)
    found = pairs.correlations(rows["residual"].to_numpy())[0]
    assert_allclose(found, means.corr().to_numpy()[at], atol=1e-5)
    assert_allclose(pairs.shared, (answered.T @ answered)[at])


def test_q3_is_empty_for_an_item_whose_residuals_do_not_vary():
    person, item = np.divmod(np.arange(120), 3)
    residual = np.where(item == 2, 0.3, np.random.default_rng(1).normal(size=120))
    assert list(
        np.isnan(Pairs(Places(person, 40), Places(item, 3), 30).correlations(residual)[0])
    ) == [False, True, True]


def test_classic_q3_is_biased_by_small_testlets_and_q3_at_a_draw_is_not():
    data = simulate(("lognormal",), persons=500, alone=0, testlet_sd=[1.0] * 3, per_testlet=3)
    within = as_simulated(data).tables["q3"].set_index("at")["mean_in_testlets"]
    assert within["estimates"] < -0.2
    assert_allclose(within[["draw", "simulated"]], 0, atol=0.05)


@pytest.mark.parametrize(("persons", "items", "side"), [(80, 6, "item"), (6, 80, "person")])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_eigenvalues_are_of_the_residual_correlations(persons, items, side, missing):
    rng = np.random.default_rng(1)
    theta, difficulty = rng.normal(size=persons), rng.normal(size=items)
    x = rng.lognormal(theta[:, None] - difficulty)
    x[rng.random(x.shape) < missing] = NAN
    evidence = evidence_of(long(x), "lognormal", theta, difficulty, dispersion=[1])
    residuals = np.log(x)
    residuals[~np.isnan(x)] -= refitted_ability(evidence.problem, evidence.estimates)(ALL)
    residuals = pd.DataFrame(residuals + difficulty)
    residuals = residuals if side == "item" else residuals.T
    values, vectors = np.linalg.eigh((residuals - residuals.mean()).fillna(0).corr())
    tables = eigenvalue_tables(evidence)
    assert set(tables["eigenvalues"]["of"]) == {f"{side}s"}
    assert_allclose(tables["eigenvalues"]["eigenvalue"], values[::-1], atol=1e-5)
    loading = tables["contrast"].sort_values(side)["loading"]
    assert_allclose(loading.abs(), np.abs(vectors[:, -1]) * values[-1] ** 0.5, atol=1e-4)


def test_the_permuted_floor_is_that_of_parallel_analysis():
    x, _, evidence = rasch_case(200, 8)
    evidence = replace(evidence, settings=evidence.settings.model_copy(update={"simulations": 199}))
    residuals = single_trait_residuals(evidence, evidence.estimates).reshape(x.shape)
    rng = np.random.default_rng(1)
    values = [
        np.linalg.eigvalsh(np.corrcoef(rng.permuted(residuals, axis=0).T)) for _ in range(999)
    ]
    table = eigenvalue_tables(evidence)["eigenvalues"]
    assert_allclose(table["permuted_floor"], np.percentile(values, 95, axis=0)[::-1], rtol=0.03)


def test_the_quick_refit_is_close_to_the_posterior_mode():
    x, _, evidence = rasch_case(60, 10)
    drawn = evidence.estimates.state.parameters.difficulty
    variance = (((drawn - drawn.mean()) ** 2).sum() + 1) / 10

    def loss(point):
        theta, difficulty = point[:60], point[60:]
        prior = theta @ theta + ((difficulty - drawn.mean()) ** 2).sum() / variance
        return prior / 2 - stats.bernoulli.logpmf(x, expit(theta[:, None] - difficulty)).sum()

    mode = optimize.minimize(loss, np.zeros(70), method="L-BFGS-B").x
    found = refitted_ability(evidence.problem, evidence.estimates)(ALL).reshape(x.shape) - drawn
    assert_allclose(found, mode[:60, None] - mode[60:], atol=0.01)


@pytest.mark.parametrize("name", ["gpcm", "poisson"])
def test_the_quick_refit_reaches_a_mode_that_testlet_effects_put_far_away(name):
    data = simulate((name,), persons=300, testlet_sd=(0.5, 2.0), per_testlet=3)
    problem = data.problem()
    truth = State(as_parameters(data.truth, problem), data.theta, problem.effects.person * 0.0)
    evidence = evidence_at(problem, truth, [truth], DiagnosticsSpec(), 1, 0.8)
    found = pd.DataFrame({"person": problem.person, "item": problem.item})
    found["ability"] = refitted_ability(evidence.problem, evidence.estimates)(ALL)
    ability = found.pivot(index="person", columns="item", values="ability")
    # Ability is theta plus a shift for the item, and the shifts average about 0.
    shifts = ability.sub(ability[0], axis=0).mean()
    shifts -= shifts.mean()
    grid = np.linspace(-8, 8, 801)
    log_posterior = np.tile(stats.norm.logpdf(grid), (300, 1))
    for shift, (item, person, seen) in zip(
        shifts, oracle.by_item(data.truth, data.rows), strict=True
    ):
        seen = oracle.Seen(*(values[:, None] for values in seen))
        log_posterior[person] += oracle.log_density(item, seen, grid + shift)
    # A count far above its mean has a bounded pull by design, so its person is not at the mode.
    mean, _ = evidence.estimates.predictor.moments(found["ability"].to_numpy())
    wild = problem.person[evidence.estimates.value - mean > 3 * np.maximum(mean, 1)]
    error = (ability[0] - shifts[0] - grid[log_posterior.argmax(axis=1)]).drop(wild)
    assert len(error) > 150
    assert error.abs().max() < 0.1


def test_binned_residuals_by_pandas():
    rng = np.random.default_rng(1)
    cells = pd.DataFrame(rng.random((200, 3)), columns=["x", "m", "variance"])
    cells["square"] = (cells["x"] - cells["m"]) ** 2
    means = cells.groupby(pd.qcut(cells["m"], 5, labels=False).to_numpy()).mean()
    expected = {
        "n": 40,
        "expected": means["m"],
        "observed": means["x"],
        "se": (means["variance"] / 40) ** 0.5,
        "residual": means["x"] - means["m"],
        "spread": means["square"] ** 0.5,
        "expected_spread": means["variance"] ** 0.5,
    }
    x, m, variance, _ = cells.to_numpy().T
    pd.testing.assert_frame_equal(
        binned_residuals(x, Expectation(m, variance, None)), pd.DataFrame(expected)
    )


def test_binary_items_get_a_reliability_diagram_and_no_pit():
    x, chance, evidence = rasch_case(40, 4)
    tables, order = predictive(evidence).tables, np.argsort(chance, axis=None)
    diagram = tables["reliability_diagram"].query("at == 'estimates'")
    assert_allclose(diagram["expected"], chance.ravel()[order].reshape(4, 40).mean(axis=1))
    assert_allclose(diagram["observed"], x.ravel()[order].reshape(4, 40).mean(axis=1))
    assert tables["expected_observed"]["n"].sum() == 160
    assert "pit" not in tables


def test_ordinal_scores_are_plotted_as_shares_of_their_top():
    evidence = evidence_of(long([[2, 2], [0, 2]]), "pcm", [0, 0], [0, 0], bend=[0, 0])
    row = predictive(evidence).tables["binned_residuals"].iloc[0]
    assert_allclose(list(row[["expected", "observed", "expected_spread"]]), [0.5, 0.75, 6**-0.5])


def test_the_pit_of_a_continuous_response_is_its_quantile():
    x = np.random.default_rng(1).lognormal(size=(50, 2))
    theta = np.linspace(-1, 1, 50)
    evidence = evidence_of(long(x), "lognormal", theta, [0, 1], dispersion=[0.8])
    pit = stats.lognorm.cdf(x, 0.8, scale=np.exp(theta[:, None] - [0, 1])).ravel()
    counts = np.bincount((20 * pit).astype(int), minlength=20)
    table = predictive(evidence).tables["pit"].query("at == 'estimates'")
    assert_allclose(evidence.estimates.expected.pit, pit)
    assert_allclose(table[["n", "density"]].T, [counts, counts / 5])


POISSON = stats.poisson(1)
INFLATED = {"family": "beta", "boundary": "inflate"}
TIES = {  # at eta = 0: the rule, its parameters, and responses with the quantiles they span
    "ordinal": ("pcm", {"bend": [0, 0]}, {0: (0, 1 / 3), 2: (2 / 3, 1)}),
    "count": ("poisson", {}, {0: POISSON.cdf([-1, 0]), 2: POISSON.cdf([1, 2])}),
    "clipped": (
        {"family": "beta", "clip": [0.1, 0.7]},
        {"slope": [1, 1], "dispersion": [2]},
        {0.05: (0, 0.1), 1: (0.7, 1)},
    ),
    "point masses": (
        INFLATED,
        {"slope": [1, 1], "dispersion": [2], "boundary": logit([0.2, 0.6])},
        {0: (0, 0.2), 0.5: (0.4, 0.4), 1: (0.6, 1)},
    ),
    "censored": ("lognormal", {"dispersion": [1]}, {1: (0.5, 1), np.e: (stats.norm.cdf(1), 1)}),
}


@pytest.mark.parametrize("name", TIES)
def test_the_pit_of_a_tied_response_is_spread_evenly_over_its_quantiles(name):
    rule, parameters, spans = TIES[name]
    x = np.resize([*spans, *reversed(spans)], (1000, 2))
    table = long(x).assign(censored=1) if name == "censored" else long(x)
    pit = evidence_of(table, rule, np.zeros(1000), [0, 0], **parameters).draws[0].expected.pit
    for value, (low, high) in spans.items():
        own = pit[x.ravel() == value]
        assert low - 1e-9 <= own.min() <= own.max() <= high + 1e-9
        assert low == high or stats.kstest(own, stats.uniform(low, high - low).cdf).pvalue > 1e-4


def test_the_boundary_audit_by_item_and_by_group():
    rng = np.random.default_rng(1)
    table = long(100 * rng.beta(2, 2, (40, 4)))
    table["response"] = table["response"].mask(
        rng.random(160) < 0.3, rng.choice([0, 0.5, 99.5, 100], 160)
    )
    table["testlet"] = np.where(table["item"] < "i0001", "first", "rest")
    table["school"] = np.where(table["person"] < "p0010", "north", "south")
    rule = {"family": "logit_normal", "scale": [0, 100], "clip": [0.01, 0.99]}
    result = diagnosed(table, rule, diagnostics={"by": "school"})
    states, x = [case.state for case in result.evidence.draws], table["response"]
    eta = [(each.theta - each.parameters.difficulty[:, None]).ravel() for each in states]
    logits = stats.norm(eta, states[0].parameters.items["dispersion"][0])
    expected = pd.DataFrame({"at_0": x == 0, "at_1": x == 100, "clipped": (x < 1) | (x > 99)})
    expected["expected_at_0"], expected["expected_at_1"] = (
        logits.cdf(-logit(0.99)).mean(axis=0),
        logits.sf(logit(0.99)).mean(axis=0),
    )
    for by in ("item", "testlet", "school"):
        found = result.tables["boundaries"].set_index(["by", "level"]).sort_index().loc[by]
        assert found["n"].to_dict() == table[by].value_counts().to_dict()
        assert_allclose(found[expected.columns], expected.groupby(table[by]).mean())


def test_the_boundary_audit_gives_each_family_what_applies_to_it():
    data = simulate(("poisson", "inflated beta", "lognormal", "rasch"), alone=4)
    audit = as_simulated(data).tables["boundaries"].query("by == 'item'").set_index("level")
    counts, shares = (data.rows["response"][data.rows["item"] == n] for n in (0, 1))
    expected = [[(counts == 0).mean(), NAN, NAN], [(shares == 0).mean(), (shares == 1).mean(), NAN]]
    assert list(audit.index) == ["i0000", "i0001"]
    assert_allclose(audit[["at_0", "at_1", "clipped"]], expected)
