"""The distribution of every response at one value of the item parameters, given ability."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from irt_stan.arrays import Floats, Rows
from irt_stan.model.families.likelihood import Conditions, Likelihood, Observed, of_rows
from irt_stan.model.parameters import ItemValues
from irt_stan.model.places import ALL
from irt_stan.model.problem import Parameters, Problem
from irt_stan.threads import in_threads

_MOST_KEPT = 2_000_000  # responses whose item values are worth their memory
_LEAST_INFORMATION = 0.01
_LARGEST_MOVE = 3.0
_LEAST_VARIANCE = 1e-10


class _Chunk(NamedTuple):
    """A batch's responses of one likelihood. `number` is the batch's, among a predictor's."""

    likelihood: Likelihood
    rows: Rows
    item: ItemValues
    exposure: Floats | float
    number: int = 0


class Predictor:
    """Every array that it takes or gives has an entry per response: of the problem, or a batch."""

    def __init__(self, problem: Problem, parameters: Parameters) -> None:
        self._problem, self._values = problem, problem.items.values(parameters.items)
        self._severity = problem.severity(parameters)
        self._batches, self._kept = problem.batches, dict[tuple[int, int], list[_Chunk]]()

    def of(self, batch: slice) -> "Predictor":
        own = copy(self)
        own._batches = [batch]
        return own

    def _chunks(self, batch: slice) -> list[_Chunk]:
        """Their rows count within the batch."""
        problem, exposure = self._problem, of_rows(self._problem.observed.exposure, batch)
        # The batches of a complete table are alike but for their length.
        are_alike = problem.is_complete and problem.rater is None and np.ndim(exposure) == 0
        key = (0, batch.stop - batch.start) if are_alike else (batch.start, batch.stop)
        if found := self._kept.get(key):
            return found
        item, found = problem.item[batch], []
        is_mixed = len(problem.items.likelihoods) > 1
        whole = [(problem.items.likelihoods[0], ALL)]
        for likelihood, rows in problem.items.by_likelihood(item) if is_mixed else whole:
            values = self._values.take(item[rows])
            values["difficulty"] += of_rows(of_rows(self._severity, batch), rows)
            found.append(_Chunk(likelihood, rows, values, of_rows(exposure, rows)))
        if are_alike or len(problem.item) <= _MOST_KEPT:
            self._kept[key] = found
        return found

    def _each(
        self,
        count: int,
        compute: Callable[[_Chunk], Floats | tuple[Floats, ...]],
        dtype: type = float,
    ) -> list[Floats]:
        """`compute` gives `count` arrays, or if that is 1 the array itself."""

        def computed(chunk: _Chunk) -> Sequence[Floats] | Floats:
            found = compute(chunk)
            return found if count > 1 else [np.asarray(found)]

        offset = self._batches[0].start
        size = self._batches[-1].stop - offset
        if len(self._batches) == 1 and len(chunks := self._chunks(self._batches[0])) == 1:
            each = computed(chunks[0])  # which is then all, and need not be copied
            return [own if own.shape == (size,) else np.full(size, own) for own in each]
        result: Floats = np.empty((count, size), dtype)

        def fill(number: int) -> None:
            batch = self._batches[number]
            start, stop = batch.start - offset, batch.stop - offset
            for chunk in self._chunks(batch):
                rows = slice(start, stop) if isinstance(chunk.rows, slice) else start + chunk.rows
                found = computed(chunk._replace(rows=rows, number=number))
                for own, values in zip(result, found, strict=True):
                    own[rows] = values

        list(in_threads(fill, range(len(self._batches))))
        return list(result)

    def _streams(self, rng: np.random.Generator) -> list[np.random.Generator]:
        """One for each batch, so that the order in which threads run changes nothing."""
        return rng.spawn(len(self._batches)) if len(self._batches) > 1 else [rng]

    def _as_given(self, chunk: _Chunk, ability: Floats) -> tuple[Floats, ItemValues]:
        eta = chunk.item.eta(ability[chunk.rows])
        return chunk.likelihood.at_exposure(eta, chunk.item, chunk.exposure)

    def log_density(self, observed: Observed, ability: Floats) -> Floats:
        return self._each(
            1,
            lambda c: c.likelihood.log_density(
                observed.take(c.rows), c.item.eta(ability[c.rows]), c.item
            ),
        )[0]

    def score(self, observed: Observed, ability: Floats) -> Floats:
        """The derivative of the log density by ability."""

        def of(c: _Chunk) -> Floats:
            own, eta = observed.take(c.rows), c.item.eta(ability[c.rows])
            return c.item.slope * c.likelihood.score(own, eta, c.item)

        return self._each(1, of)[0]

    def rough_eta(self, observed: Observed) -> Floats:
        return self._each(1, lambda c: c.likelihood.rough_eta(observed.take(c.rows)))[0]

    def on_residual_scale(self, value: Floats) -> Floats:
        likelihoods = self._problem.items.likelihoods
        if all(
            type(each).on_residual_scale is Likelihood.on_residual_scale for each in likelihoods
        ):
            return value
        return self._each(1, lambda c: c.likelihood.on_residual_scale(value[c.rows]))[0]

    def moments(self, ability: Floats) -> tuple[Floats, Floats]:
        """Mean and variance on the residual scale."""

        def floored(c: _Chunk) -> tuple[Floats, Floats]:
            mean, variance = c.likelihood.moments(*self._as_given(c, ability))
            return mean, np.maximum(variance, _LEAST_VARIANCE * c.likelihood.eta_unit(c.item) ** 2)

        mean, variance = self._each(2, floored)
        return mean, variance

    def information(self, observed: Observed, ability: Floats) -> Floats:
        """Fisher's, about ability. Only a censored response is taken to have had a limit."""
        is_censored = np.any(of_rows(observed.censored, ALL))

        def of(c: _Chunk) -> Floats:
            value, exposure, censored = observed.take(c.rows)
            limit = (
                np.where(censored, value, np.inf)
                if is_censored
                else np.broadcast_to(np.inf, value.shape)
            )
            given = Conditions(np.asarray(exposure), limit)
            return c.likelihood.information(ability[c.rows], c.item, given)

        return self._each(1, of)[0]

    def cdf(self, value: Floats, ability: Floats) -> tuple[Floats, Floats]:
        """P(X < value) and P(X <= value)."""
        below, up_to = self._each(
            2, lambda c: c.likelihood.cdf(value[c.rows], *self._as_given(c, ability))
        )
        return below, up_to

    def simulate(self, rng: np.random.Generator, ability: Floats) -> Observed:
        """At the problem's exposures, clipped as its responses are, and never censored."""
        streams, rows = self._streams(rng), slice(self._batches[0].start, self._batches[-1].stop)

        def draw(c: _Chunk) -> Floats:
            drawn = c.likelihood.simulate(streams[c.number], *self._as_given(c, ability))
            return c.likelihood.clipped(drawn.value)

        return Observed(self._each(1, draw)[0], of_rows(self._problem.observed.exposure, rows))

    def simulated_log_densities(
        self, rng: np.random.Generator, count: int, ability: Floats
    ) -> list[Floats]:
        """Of `count` sets of responses, in as little as single precision."""
        streams = self._streams(rng)

        def draw(c: _Chunk) -> Floats:
            eta = c.item.eta(ability[c.rows])
            return c.likelihood.simulated_log_densities(
                streams[c.number], count, eta, c.item, c.exposure
            )

        return self._each(count, draw, np.float32)

    def uncensored(self, rng: np.random.Generator, observed: Observed, ability: Floats) -> Observed:
        """With each censored response drawn from beyond its bound."""
        if not np.any(of_rows(observed.censored, ALL)):
            return observed
        streams = self._streams(rng)
        value = self._each(
            1,
            lambda c: c.likelihood.uncensored(
                streams[c.number], observed.take(c.rows), c.item.eta(ability[c.rows]), c.item
            ),
        )[0]
        return Observed(value, observed.exposure)

    def linearise(self, observed: Observed, ability: Floats) -> tuple[Floats, Floats]:
        """Each response as a Normal observation of ability: its offset, and its precision."""

        def newton(c: _Chunk) -> tuple[Floats, Floats]:
            own, eta = observed.take(c.rows), c.item.eta(ability[c.rows])
            score, curvature = c.likelihood.score_and_curvature(own, eta, c.item)
            weight = np.maximum(curvature, _LEAST_INFORMATION)
            if not max(score.max(initial=0), -score.min(initial=0)) <= _LARGEST_MOVE:
                # A large move is honest for a surprising response, so it is bounded only loosely.
                score = np.clip(score, -(bound := _LARGEST_MOVE * np.maximum(weight, 1)), bound)
            slope = c.item.slope / c.likelihood.eta_unit(c.item)
            weight *= slope
            return score / weight, weight * slope

        move, precision = self._each(2, newton)
        return move, precision
