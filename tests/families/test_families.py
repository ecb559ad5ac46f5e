"""Every family in the registry. A new one needs only an entry in REFERENCES."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

from irt_stan.families import FAMILIES, family_named
from irt_stan.families.likelihood import ItemValues, Observed
from irt_stan.spec import ItemRule
from tests.inputs import refused

STEPS = np.array([0.4, -0.9, 0.5])  # they sum to 0, and are out of order


class Reference(NamedTuple):
    """
    Attributes:
        log_density: the textbook form, of (x, ability, slope, difficulty, dispersion).
        support: every possible response, or a fine grid over them with the `width` of each cell.
        outside: responses that the family must not take.
    """

    log_density: Callable
    support: np.ndarray
    outside: list[float]
    width: np.ndarray | float = 1.0


def bernoulli(x, ability, a, b, _):
    return stats.bernoulli.logpmf(x, special.expit(a * (ability - b)))


def partial_credit(x, ability, a, b, _):
    sums = np.cumsum([0, *(a * (ability - b - STEPS))])
    return special.log_softmax(sums)[int(x)]


def logit_normal(x, ability, a, b, sigma):
    return stats.johnsonsb.logpdf(x, -a * (ability - b) / sigma, 1 / sigma)


EDGES = special.expit(np.linspace(-9, 9, 3001))
BINARY = Reference(bernoulli, np.arange(2.0), [-1, 0.5, 2])
ORDINAL = Reference(partial_credit, np.arange(4.0), [-1, 0.5, 4])
REFERENCES = {
    "rasch": BINARY,
    "2pl": BINARY,
    "pcm": ORDINAL,
    "gpcm": ORDINAL,
    "logit_normal": Reference(
        logit_normal, (EDGES[1:] + EDGES[:-1]) / 2, [-0.1, 85], np.diff(EDGES)
    ),
}


@pytest.fixture(params=FAMILIES)
def name(request):
    return request.param


@pytest.fixture
def likelihood(name):
    return FAMILIES[name].likelihood.for_item(ItemRule(family=name), len(STEPS))


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def random_items(rng, name, n, alike=False):
    slope, dispersion = np.broadcast_to(rng.uniform(0.5, 1.6, (2, 1 if alike else n)), (2, n))
    slope = slope if FAMILIES[name].free_slope else np.ones(n)
    bend = np.outer(slope, np.cumsum([0, *STEPS]))
    return ItemValues(slope, rng.normal(size=n), bend, dispersion)


def test_log_density_is_the_textbook_one(name, likelihood, rng):
    items, ability = random_items(rng, name, 50), rng.normal(size=50)
    x = rng.choice(REFERENCES[name].support, 50)
    cases = zip(x, ability, items.slope, items.difficulty, items.dispersion, strict=True)
    expected = [REFERENCES[name].log_density(*case) for case in cases]
    found = likelihood.log_density(Observed(x), items.eta(ability), items)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("ability", [-1000.0, 1000.0])
def test_log_density_is_finite_far_from_the_item(name, likelihood, rng, ability):
    x = REFERENCES[name].support
    items = random_items(rng, name, len(x))
    assert np.isfinite(likelihood.log_density(Observed(x), items.eta(ability), items)).all()


@pytest.mark.parametrize("alike", [False, True])
def test_terms_on_the_table_are_log_density_up_to_a_constant(name, likelihood, rng, alike):
    items, item = random_items(rng, name, 5, alike), rng.integers(5, size=40)
    observed = Observed(rng.choice(REFERENCES[name].support, 40))
    grid, own = np.linspace(-4, 4, 9), items.take(item)
    table = likelihood.table(grid, items, alike)
    terms = likelihood.terms(observed, item, 5, alike)
    tabled = sum(term.weight[:, None] * table[term.column] for term in terms)
    pointwise = np.column_stack([likelihood.log_density(observed, own.eta(t), own) for t in grid])
    np.testing.assert_allclose(np.diff(tabled), np.diff(pointwise), atol=1e-9)


@pytest.mark.parametrize("ability", [-0.7, 1.2])
def test_simulated_responses_follow_log_density(name, likelihood, rng, ability):
    x, n = REFERENCES[name].support, 50_000
    item = random_items(rng, name, 1)
    per_point, per_draw = (item.take(np.zeros(size, dtype=int)) for size in (len(x), n))
    density = np.exp(likelihood.log_density(Observed(x), per_point.eta(ability), per_point))
    cdf = np.cumsum(density * REFERENCES[name].width)
    draws = np.sort(likelihood.simulate(rng, per_draw.eta(ability), per_draw).value)
    assert likelihood.supports(draws).all()
    assert cdf[-1] == pytest.approx(1, abs=1e-4)
    assert np.abs(np.searchsorted(draws, x, side="right") / n - cdf).max() < 0.01


def test_only_possible_responses_are_supported(name, likelihood):
    assert likelihood.supports(REFERENCES[name].support).all()
    assert not likelihood.supports(np.array([*REFERENCES[name].outside, np.nan, np.inf])).any()


def test_an_unknown_family_is_refused_with_the_nearest():
    with refused("'Rash'", "Did you mean 'rasch'?"):
        family_named("Rash")
