"""What every likelihood provides. Each has a twin in Stan."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from irt_stan.arrays import Floats, Ints, Mask, Rows
from irt_stan.errors import InputError, setting
from irt_stan.model.parameters import DIFFICULTY, OF_THE_DESIGN, SLOPE, ItemValues, Parameter
from irt_stan.spec.fit import ItemRule

_DELTA, _FINE_DELTA = 0.1, 1e-3  # for derivatives by finite differences


class Observed(NamedTuple):
    """Responses on the likelihood's own scale: after any scaling, cutting and clipping.

    `exposure` is what a count is per, or how many trials it is out of.
    """

    value: Floats
    exposure: Floats | float = 1.0
    censored: Floats | float = 0.0

    def take(self, rows: Rows | Mask) -> "Observed":
        value = self.value[rows]
        others = (np.broadcast_to(of_rows(each, rows), value.shape) for each in self[1:])
        return Observed(value, *others)


def of_rows(values: Floats | float, rows: Rows | Mask) -> Floats | float:
    """A single number holds for all rows."""
    if not isinstance(values, np.ndarray):
        return values
    return values[rows] if values.strides != (0,) or not len(values) else values.item(0)


class Conditions(NamedTuple):
    """How each item is given: its exposure, and the limit beyond which a response is censored."""

    exposure: Floats
    limit: Floats

    def take(self, rows: Ints) -> "Conditions":
        return Conditions(self.exposure[rows], self.limit[rows])


class Term(NamedTuple):
    """Each response's weight on one column of the table.

    `of_form` marks a weight that tends to be the same for all who saw the item. It only saves work,
    as does `is_linear`, for a column that is a multiple of ability.
    """

    column: Ints
    weight: Floats
    of_form: bool
    is_linear: bool = False


@dataclass(frozen=True)
class Likelihood(ABC):
    """A response distribution with its options. Items with equal likelihoods are handled together.

    It declares its parameters and gives its log density. A `table` over ability, with each
    response's weights (`terms`) on it, is an optional fast path that leaves out an offset. Stan
    gets that from the items' sums of `totals`. A response with no table form is *pointwise*: it
    gets a column of its log density.
    """

    code: ClassVar[int]  # selects it in joint.stan and marginal.stan
    special_case: ClassVar[int | None] = None  # the code of one that is a limit of it
    program: ClassVar[str | None] = None  # the named program of its plain model
    parameters: ClassVar[tuple[Parameter, ...]] = ()  # beside difficulty and slope, in Stan's order
    options: ClassVar[frozenset[str]] = frozenset()  # the keys of an item rule that apply to it
    columns: ClassVar[frozenset[str]] = frozenset()  # what it takes beside the response
    compared_by_ratio: ClassVar[bool] = False  # two persons' means; otherwise by difference
    rises_with_eta: ClassVar[bool] = True
    shares_categories: ClassVar[bool] = False  # among the items of a rule
    is_share: ClassVar[bool] = False  # continuous, from 0 to 1
    is_normal: ClassVar[bool] = False  # its `table` has only parabolas in ability, unless inflated
    mean_prior: ClassVar[str] = "difficulty_mean"  # its difficulties' mean's key in [priors]
    dispersion_name: ClassVar[str | None] = None

    direction: int = field(default=1, kw_only=True)  # -1 turns eta round

    @classmethod
    def for_item(cls, rule: ItemRule, highest_score: int) -> "Likelihood":
        return cls()

    def depends_on(self, parameter: str) -> bool:
        own = (DIFFICULTY, SLOPE, *OF_THE_DESIGN, *self.parameters)
        return any(kind.name == parameter for kind in own)

    def with_only(self, scores: Mask) -> Self:
        """With no chance for any other of its categories, as a maximum likelihood gives them."""
        return self

    @property
    def higher_is_better(self) -> bool:
        return self.rises_with_eta == (self.direction > 0)

    @property
    def scores(self) -> tuple[int, ...]:
        """Those of its categories that are possible."""
        return tuple(range(self.categories))

    @property
    def categories(self) -> int:
        """How many ordered scores there are, or 0 for a response of another kind."""
        return 0

    @property
    def inflated(self) -> bool:
        return False

    @property
    def is_symmetric(self) -> bool:
        """Whether the mean is half its `top` where eta is 0."""
        return not self.parameters

    @property
    def top(self) -> float | None:
        """The highest response, if they run from 0 to a bound."""
        return None

    @property
    def ends(self) -> dict[int, float]:
        """Where responses of exactly 0 or 1 land, if more may pile up there than it allows for."""
        return {}

    @abstractmethod
    def supports(self, value: Floats) -> Mask: ...

    @abstractmethod
    def describe_support(self, lowest: int) -> str:
        """What a response must be, where scores start at `lowest`."""

    def clipped(self, value: Floats) -> Floats:
        return value

    def is_mass(self, observed: Observed) -> Mask:
        """Which responses have a probability, where the others have a density."""
        return np.ones(len(observed.value), dtype=bool)

    def at_extreme(self, observed: Observed) -> Ints:
        """-1 for the worst possible response, 1 for the best, and 0 for any other."""
        return np.zeros(len(observed.value), dtype=np.intp)

    @abstractmethod
    def rough_eta(self, observed: Observed) -> Floats:
        """A finite eta that would make each response unsurprising."""

    @abstractmethod
    def log_density(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats: ...

    def eta_unit(self, item: ItemValues) -> Floats | float:
        """A change in eta that matters about as much as a logit."""
        return 1.0

    def score(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        """The log density's derivative by eta itself. `score_and_curvature`'s is rougher."""
        step = _FINE_DELTA * self.eta_unit(item)
        low, high = (self.log_density(observed, eta + own, item) for own in (-step, step))
        return (high - low) / (2 * step)

    def score_and_curvature(
        self, observed: Observed, eta: Floats, item: ItemValues
    ) -> tuple[Floats, Floats]:
        """Of the log density, by eta in its `eta_unit`."""
        steps = _DELTA * np.arange(-1, 2)[:, None] * self.eta_unit(item)
        low, mid, high = self.log_density(observed, eta + steps, item)
        least = self.least_information(observed, eta, item)
        return (high - low) / (2 * _DELTA), np.maximum((2 * mid - low - high) / _DELTA**2, least)

    def least_information(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        """A floor under each response's curvature in eta, for a density that is not log-concave."""
        return np.zeros(len(eta))

    def at_exposure(
        self, eta: Floats, item: ItemValues, exposure: Floats | float
    ) -> tuple[Floats, ItemValues]:
        """With which `moments`, `cdf` and `simulate` are those of responses with this exposure."""
        return eta, item

    def mean(self, eta: Floats, item: ItemValues) -> Floats:
        """The expected response, uncensored and at an exposure of 1. Items are eta's last axis."""
        return self.moments(eta, item)[0]

    def information(self, ability: Floats, item: ItemValues, given: Conditions) -> Floats:
        """Fisher's, about ability, in a response as it is recorded: clipped or censored.

        Items are the last axis.
        """
        return item.slope**2 * self.eta_information(item.eta(ability), item, given)

    @abstractmethod
    def eta_information(
        self, eta: Floats, item: ItemValues, given: Conditions | None
    ) -> Floats: ...

    def on_residual_scale(self, value: Floats) -> Floats:
        return value

    @abstractmethod
    def moments(self, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        """Mean and variance on the residual scale, uncensored and at an exposure of 1."""

    @abstractmethod
    def cdf(self, value: Floats, eta: Floats, item: ItemValues) -> tuple[Floats, Floats]:
        """P(X < value) and P(X <= value), after clipping and at an exposure of 1."""

    def uncensored(
        self, rng: np.random.Generator, observed: Observed, eta: Floats, item: ItemValues
    ) -> Floats:
        """The responses, with each censored one drawn from beyond its bound."""
        return observed.value

    @abstractmethod
    def simulate(self, rng: np.random.Generator, eta: Floats, item: ItemValues) -> Observed: ...

    def simulated_log_densities(
        self,
        rng: np.random.Generator,
        count: int,
        eta: Floats,
        item: ItemValues,
        exposure: Floats | float,
    ) -> Floats:
        """A row for each of `count` sets of responses. They are clipped, and never censored."""
        made = (self.simulate(rng, *self.at_exposure(eta, item, exposure)) for _ in range(count))
        each = (Observed(self.clipped(own.value), exposure).take(slice(None)) for own in made)
        return np.array([self.log_density(own, eta, item) for own in each])

    def is_pointwise(self, observed: Observed) -> Mask:
        return np.ones(len(observed.value), dtype=bool)

    def as_stan_takes(self, observed: Observed) -> Observed:
        """Pointwise responses, for stan/functions/pointwise.stan."""
        return observed

    def step_logits(self, entries: Floats, upper: Ints) -> Floats:
        """The slope times each step, from its item's entries and the score that it leads to."""
        raise NotImplementedError

    def table(self, ability: Floats, items: ItemValues, equal_slopes: bool) -> Floats:
        """Stan's, transposed: a row per column. With `equal_slopes`, dispersions are equal too."""
        return np.empty((0, len(ability)))

    def terms(self, observed: Observed, item: Ints, n_items: int, equal_slopes: bool) -> list[Term]:
        """With a weight of 0 for a pointwise response."""
        return []

    def totals(self, observed: Observed) -> Floats:
        """A row per response."""
        return np.empty((len(observed.value), 0))


@dataclass(frozen=True)
class Unbounded(Likelihood):
    """With no highest response to mirror about, `reversed` turns eta round."""

    options = frozenset({"reversed"})

    @classmethod
    def for_item(cls, rule: ItemRule, highest_score: int) -> Self:
        if not isinstance(rule.reversed, bool):
            raise InputError(
                f"Under {rule.family}, `reversed` is for a whole rule. Give these items their own, "
                f"with {setting('where', {'item': rule.reversed})} and `reversed = true`."
            )
        return cls(direction=-1 if rule.reversed else 1)

    def _turned(self, items: ItemValues) -> ItemValues:
        return ItemValues(items, slope=self.direction * items.slope)


def extremes(likelihoods: Sequence[Likelihood], item: Ints, observed: Observed) -> Floats:
    """`at_extreme` of each response, given each item's likelihood."""
    extreme = np.empty(len(item))
    for likelihood in set(likelihoods):
        rows = np.array([other == likelihood for other in likelihoods])[item]
        extreme[rows] = likelihood.at_extreme(observed.take(rows))
    return extreme


def at_one_extreme(extreme: Floats, item: Ints) -> Mask:
    """Which items have only the best possible response, or only the worst."""
    return np.abs(np.bincount(item, extreme)) == np.bincount(item)


def eta_table(ability: Floats, items: ItemValues) -> Floats:
    return items.slope[:, None] * (ability - items.difficulty[:, None])


def linear_table(ability: Floats, gain: Floats, normaliser: Floats, equal_slopes: bool) -> Floats:
    """The table of a likelihood whose log is `score * gain * ability + weight * normaliser`."""
    return np.concatenate([np.outer(gain[:1] if equal_slopes else gain, ability), normaliser])


def linear_terms(
    score: Floats, weight: Floats | float, item: Ints, n_items: int, equal_slopes: bool
) -> list[Term]:
    return [
        Term(np.zeros_like(item) if equal_slopes else item, score, of_form=False, is_linear=True),
        Term(
            item + (1 if equal_slopes else n_items),
            np.broadcast_to(weight, item.shape),
            of_form=True,
        ),
    ]
