"""A bank's items as curves over ability, averaged over the calibration's draws."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr

from irt_stan.analysis.information.instrument import traits_of
from irt_stan.arrays import Floats, Ints
from irt_stan.distinct import distinct_cases
from irt_stan.errors import InputError
from irt_stan.model.bank import Bank
from irt_stan.model.blocks import spaced_draws
from irt_stan.model.families.likelihood import Conditions, Likelihood, Observed
from irt_stan.model.parameters import ItemValues

_NODES, _COARSER = 257, 4
_REACH = 10  # in SDs of ability, or in logits if those are larger
_FEWEST_DRAWS, _MOST_DRAWS = 16, 100
_MOST_VALUES, _AT_ONCE = 1e7, 400_000  # items by draws by nodes
_LOADING_STEP = 0.05
_DELTA = 0.01  # in logits
_KEPT_CURVES = 20_000
_TINY = 1e-300

type _Figures = Callable[[Likelihood, ItemValues, Floats, Conditions], list[Floats]]


class Answer(NamedTuple):
    """`value` is on the likelihood's scale, and `given` on the user's."""

    item: int
    value: float
    exposure: float
    censored: float
    rater: int
    stranger: int
    given: float


class Bundles(NamedTuple):
    """Items that meet the same ability: a trait, plus `loading` times a standard testlet effect."""

    of_item: Ints
    trait: Ints
    testlet: Ints
    loading: Floats


class Pool:
    """`grid` has the abilities of a posterior, and `nodes` those of the tables by item.

    `residual_factors` has each item's loadings on what the model leaves out.
    """

    def __init__(self, bank: Bank, conditions: Conditions, residual_factors: Floats) -> None:
        self.bank, self.conditions, self.residual_factors = bank, conditions, residual_factors
        items, latent, best = bank.items, bank.latent, bank.estimate
        self.traits, self.logit = traits_of(latent, best, bank.draws), best.logit(items)
        unit = max(self.traits.sd.max(), self.logit)
        # Close together where most persons are, yet far enough out for any newcomer.
        stretched = np.sinh(np.arcsinh(_REACH) * np.linspace(-1, 1, _NODES))
        self.grid = self.traits.mean.mean() + unit * stretched
        self.nodes, self.widths = self.grid[::_COARSER], np.gradient(self.grid)
        self._midpoints = (self.nodes[1:] + self.nodes[:-1]) / 2
        self.trait_of_testlet = latent.trait_of_testlet
        loading = (
            best.loadings(items, latent) * np.append(0, best.testlet_sd)[latent.testlet_of_item]
        )
        kinds = (
            latent.trait_of_item,
            latent.testlet_of_item,
            np.round(loading / unit / _LOADING_STEP),
        )
        first, of_item = distinct_cases(*kinds)
        self.bundles = Bundles(of_item, kinds[0][first], kinds[1][first], loading[first])
        self.loading, self.cases = loading, spaced_draws(bank.finite_draws, _MOST_DRAWS)
        each = [items.values(case.items) for case in self.cases]
        self._values = ItemValues({name: np.stack([v[name] for v in each], 1) for name in each[0]})
        if bank.spec.fit.method == "mml":
            self._values["slope"] = _pooled(self._values.slope, items.rule)
        self._severities = np.array([case.severities for case in self.cases]).T
        self._every_draw = np.arange(len(self.cases))
        self._factors_at = lru_cache(len(self.nodes))(self._factors_at_nodes)
        self.log_likelihood = lru_cache(_KEPT_CURVES)(self._log_likelihood)

    @cached_property
    def prior_covariance(self) -> Floats:
        sd = self.traits.sd
        return np.outer(sd, sd) * self.bank.latent.matrix(self.bank.estimate.correlation)

    @cached_property
    def log_prior(self) -> Floats:
        """Of one trait. With few persons, the population's mean and SD are far from known."""
        mean, sd = np.array([(-case.shift, case.theta_sd) for case in self.cases]).T[..., None]
        sd = np.maximum(sd * self.traits.sd / sd.mean(), self.widths.min())
        return logsumexp(-(((self.grid - mean) / sd) ** 2) / 2 - np.log(sd), axis=0)

    @cached_property
    def shared_error(self) -> float:
        """The SD of all difficulties together, which no number of items averages away."""
        return float(self._values.difficulty.mean(axis=0).std())

    def _log_likelihood(self, answer: Answer) -> Floats:
        """Over the grid, with the item's parameters integrated out."""
        ability = np.broadcast_to(self.grid, (1, _NODES))
        likelihood, item, at = self._spread(
            np.array([answer.item]), ability, self._every_draw, answer.rater
        )
        observed = Observed(*(np.full(len(at), own) for own in answer[1:4]))
        each = likelihood.log_density(observed, item.eta(at), item).reshape(_NODES, -1)
        curve = logsumexp(np.nan_to_num(each, nan=-np.inf), axis=1)
        if not np.isfinite(curve.max()):
            name = self.bank.items.names[answer.item]
            raise InputError(
                f"The run gives {answer.given:g} no chance on {name!r}. "
                "Correct it, or leave it empty."
            )
        return np.maximum(curve - curve.max(), -1e12)

    @cached_property
    def information(self) -> Floats:
        """By item and node. It is less where the draws disagree on what the item does."""

        def figures(
            likelihood: Likelihood, item: ItemValues, at: Floats, given: Conditions
        ) -> list[Floats]:
            mean, slope, variance = self._moments(likelihood, item, at, given.exposure)
            return [
                likelihood.information(at, item, given),
                mean,
                mean**2 + variance,
                slope,
                slope**2 / variance,
            ]

        known, mean, square, slope, if_known = self._averaged(figures, _FEWEST_DRAWS, _MOST_VALUES)
        on_average = slope**2 / np.maximum(square - mean**2, 1e-12 * square + _TINY)
        kept = np.minimum(on_average / (if_known + _TINY), 1)
        return np.nan_to_num(np.minimum(known * kept, 1e12)).astype(np.float32)

    @cached_property
    def expected(self) -> tuple[Floats, Floats]:
        """By item and node: a response's mean and variance, per unit of exposure or trial."""
        rng = np.random.default_rng(0)

        def mean(
            likelihood: Likelihood, item: ItemValues, at: Floats, _: Conditions
        ) -> list[Floats]:
            return [likelihood.mean(item.eta(at), item)]

        def drawn(
            likelihood: Likelihood, item: ItemValues, at: Floats, given: Conditions
        ) -> list[Floats]:
            value = likelihood.simulate(
                rng, *likelihood.at_exposure(item.eta(at), item, given.exposure)
            ).value
            return [value / given.exposure, (value / given.exposure) ** 2]

        (means,) = self._averaged(mean, _FEWEST_DRAWS, _MOST_VALUES)
        # A family's own variance may be on another scale, such as the log. Only its sums over
        # items are used, so a large bank needs few simulations of each.
        first, second = self._averaged(drawn, 2, _MOST_VALUES / 5)
        return means, np.maximum(second - 2 * first * means + means**2, 0)

    def _averaged(self, figures: _Figures, fewest_draws: int, most_values: float) -> list[Floats]:
        """Each by item and node, over as many draws as are affordable."""
        count, width = len(self.loading), len(self.nodes)
        wanted = min(max(int(most_values / count / width), fewest_draws), len(self.cases))
        draws = np.arange(wanted) * len(self.cases) // wanted
        sums = defaultdict[int, Floats](lambda: np.zeros((count, width)))
        for own, part in self._chunks(draws):
            ability = np.broadcast_to(self.nodes, (len(own), width))
            given = self.conditions.take(own.repeat(width * len(part)))
            for number, each in enumerate(figures(*self._spread(own, ability, part), given)):
                sums[number][own] += each.reshape(*ability.shape, -1).sum(axis=2) / wanted
        return list(sums.values())

    def _chunks(self, draws: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Some items of one likelihood, with some of the draws."""
        width = len(self.nodes)
        for _, of_likelihood in self.bank.items.by_likelihood():
            for own in np.array_split(of_likelihood, 1 + len(of_likelihood) * width // _AT_ONCE):
                count = min(1 + 2 * len(own) * width * len(draws) // _AT_ONCE, len(draws))
                yield from ((own, part) for part in np.array_split(draws, count))

    def linearised(self, answers: Sequence[Answer], ability: Floats) -> tuple[Floats, Floats]:
        """Each answer as a Normal observation of its ability: its offset, and its precision."""
        offset, precision = np.empty((2, len(answers)))
        items, value, exposure, censored, rater = (
            np.array(own) for own in list(zip(*answers, strict=True))[:5]
        )
        for _, own in self.bank.items.by_likelihood(items):
            likelihood, item, at = self._spread(
                items[own], ability[own, None], self._every_draw, rater[own]
            )
            each = exposure[own].repeat(len(at) // len(own))
            mean, slope, variance = np.reshape(
                self._moments(likelihood, item, at, each), (3, len(own), -1)
            )
            rise = slope.mean(axis=1) + _TINY**0.25
            offset[own] = (likelihood.on_residual_scale(value[own]) - mean.mean(axis=1)) / rise
            precision[own] = rise**2 / (variance.mean(axis=1) + mean.var(axis=1))
        return offset, precision * (1 - censored)

    def factors_at(self, traits: Floats) -> tuple[Floats, Floats]:
        """By item: its information, and how each residual factor pulls on the ability through it.

        The pulls add up to 0 over a trait's items, since all of those define it.
        """
        return self._factors_at(tuple(self.node_near(traits).tolist()))

    def _factors_at_nodes(self, nodes: tuple[int, ...]) -> tuple[Floats, Floats]:
        trait = self.traits.of_item
        information = self.information[np.arange(len(trait)), np.array(nodes)[trait]].astype(float)
        pull, is_own = (
            np.sqrt(information)[:, None] * self.residual_factors,
            np.eye(len(nodes))[trait].T,
        )
        mean = is_own @ pull / (is_own @ information + _TINY)[:, None]
        return information, pull - information[:, None] * mean[trait]

    def quantiles(self, mass: Floats, probabilities: Floats) -> Floats:
        return np.interp(probabilities, np.cumsum(mass) - mass / 2, self.grid)

    def node_near(self, ability: Floats) -> Ints:
        return np.searchsorted(self._midpoints, ability)

    def node_weights(self, mean: Floats, sd: Floats) -> Floats:
        """A row for each Normal."""
        edges = np.r_[-np.inf, self._midpoints, np.inf]
        return np.diff(ndtr((edges - mean[:, None]) / sd[:, None])).astype(np.float32)

    def _spread(
        self, items: Ints, ability: Floats, draws: Ints, rater: Ints | int = 0
    ) -> tuple[Likelihood, ItemValues, Floats]:
        """For items of one likelihood: an entry for each item, ability and draw."""
        own = {name: values[np.ix_(items, draws)] for name, values in self._values.items()}
        own["difficulty"] = own["difficulty"] + self._severities[rater][..., draws]
        flat = {
            n: v.repeat(ability.shape[1], axis=0).reshape(-1, *v.shape[2:]) for n, v in own.items()
        }
        return self.bank.items.likelihood_of(items[0]), ItemValues(flat), ability.repeat(len(draws))

    def _moments(
        self,
        likelihood: Likelihood,
        item: ItemValues,
        at: Floats,
        exposure: Floats,
    ) -> tuple[Floats, Floats, Floats]:
        """The mean, its slope over ability, and the variance."""
        step = _DELTA * self.logit
        (mean, variance), (higher, _) = (
            likelihood.moments(*likelihood.at_exposure(item.eta(ability), item, exposure))
            for ability in (at, at + step)
        )
        variance = np.maximum(variance, 1e-12 * likelihood.eta_unit(item) ** 2)
        return mean, (higher - mean) / step, variance


def _pooled(slopes: Floats, rule: Ints) -> Floats:
    """Draws by item, as under a common Normal prior on the log, which `mml` does without."""
    logs = np.log(slopes.clip(1e-12, 1e12))
    for own in (np.flatnonzero(rule == number) for number in np.unique(rule)):
        mean, error = logs[own].mean(axis=1, keepdims=True), logs[own].var(axis=1, keepdims=True)
        spread = max(mean.var() - np.median(error), mean.var() / len(own), _TINY)
        kept = spread / (spread + error)
        centre = np.median(mean)
        logs[own] = centre + kept * (mean - centre) + np.sqrt(kept) * (logs[own] - mean)
    return np.exp(logs)
