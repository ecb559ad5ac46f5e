"""The way from unbounded coordinates to the items' values, with no priors, and back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from irt_stan.arrays import Floats, Ints, starts
from irt_stan.estimation.rough_fit import RoughFit
from irt_stan.model.blocks import Draws
from irt_stan.model.items import Items
from irt_stan.model.problem import Problem
from irt_stan.model.scale import anchors_unit, rescaled

# With no priors, the slope of an item that runs against the others would fall without end, and its
# difficulty run to millions. A penalty holds it here: this much a person, on its log's square.
LEAST_SLOPE, FLOOR_STIFFNESS = 0.05, 10.0
_LARGEST_LOG = 12


@dataclass(frozen=True)
class ItemCoordinates:
    """All items' values end to end, difficulties first, through their links.

    A value is `rough + coordinate / sqrt(information)`. For a difficulty that is minus eta at its
    `pivot`, and for an ordered value the log of its gap. `given` is NaN for a free value,
    and 0 for a difficulty that a formula ties to others.
    """

    items: Items
    rough: Floats
    information: Floats
    pivot: Floats
    given: Floats

    @classmethod
    def plain(cls, items: Items) -> "ItemCoordinates":
        """With no rough fit, so that a difficulty's coordinate is its intercept."""
        count = sum(len(own.free) for own in items.parameters.values())
        pivot = np.zeros(len(items.names))
        given = [own.kind.link.apply(own.given) for own in items.parameters.values()]
        given[0] = np.where(items.is_tied, 0, given[0])
        return cls(items, np.zeros(count), np.ones(count), pivot, np.concatenate(given))

    @cached_property
    def places(self) -> dict[str, Ints]:
        ends = starts([len(own.free) for own in self.items.parameters.values()])
        return {name: np.arange(*ends[n : n + 2]) for n, name in enumerate(self.items.parameters)}

    @cached_property
    def free(self) -> Ints:
        return np.flatnonzero(np.isnan(self.given))

    @cached_property
    def ordered(self) -> Ints:
        each = [value.is_ordered for own in self.items.parameters.values() for value in own.free]
        return np.flatnonzero(each & np.isnan(self.given))

    @cached_property
    def designs(self) -> dict[str, sparse.csr_array]:
        """Each parameter's, over all the values."""
        each = sparse.eye_array(len(self.given), format="csr")
        return {n: own.design @ each[self.places[n]] for n, own in self.items.parameters.items()}

    @cached_property
    def explained(self) -> sparse.csr_array:
        """By item and value: what a formula adds to a pool's mean, or a tied difficulty whole."""
        count, each = len(self.pivot), sparse.eye_array(len(self.given), format="csr")
        if not (own := self.items.explained):
            return sparse.csr_array((count, len(self.given)))
        terms, tied = own.terms, self.items.is_tied[:, None]
        terms = tied * (terms - terms[own.leader]) if tied.any() else terms
        of_leader = each[own.leader].multiply(tied)
        return sparse.csr_array(
            sparse.csr_array(terms) @ each[self.places["item_coefficient"]] + of_leader
        )

    def linked(self, blocks: Draws) -> Floats:
        own = self.items.parameters.items()
        return np.concatenate(
            [each.kind.link.apply(blocks.get(name, np.empty(0))) for name, each in own]
        )

    def blocks(self, values: Floats) -> Draws:
        """The inverse of `linked`, with any leading axes."""
        own = self.items.parameters.items()
        return {
            name: each.kind.link.invert(values.take(self.places[name], axis=-1))
            for name, each in own
        }

    def values(self, raw: Floats, origin: Floats | float = 0) -> Floats:
        """From coordinates, a row each."""
        values, count = (
            self.rough[self.free] + raw / np.sqrt(self.information[self.free]),
            len(self.pivot),
        )
        if len(self.free) < len(self.given):
            values, free = np.tile(self.given, (len(raw), 1)), values
            values[:, self.free] = free
        for at in self.ordered:
            values[:, at] = values[:, at - 1] + np.exp(values[:, at])
        slope = np.exp(np.clip(self.designs["slope"] @ values.T, -_LARGEST_LOG, _LARGEST_LOG)).T
        free, given = self.pivot + values[:, :count] / slope, self.given[:count] - origin
        values[:, :count] = np.where(np.isnan(given), free, given)
        tied = np.flatnonzero(self.items.is_tied)
        if len(tied):
            values[:, tied] = values @ self.explained[tied].T
        for name, own in self.items.parameters.items():
            if own.centre:
                places = self.places[name]
                mean = own.centre.mean * anchors_unit(self.items)
                values[:, places] += (mean - values[:, places] @ own.centre.weight)[:, None]
        return values

    def raw(self, values: Floats) -> Floats:
        """The inverse of `values`, for one row."""
        own, count = values.copy(), len(self.pivot)
        own[:count] = (values[:count] - self.pivot) * np.exp(self.designs["slope"] @ values)
        own[self.ordered] = np.log(values[self.ordered] - values[self.ordered - 1])
        return ((own - self.rough) * np.sqrt(self.information))[self.free]

    def by_coordinates[Rows: (Floats, sparse.csr_array)](
        self, by_values: Rows, values: Floats
    ) -> Rows:
        """The chain rule, for a gradient or for a sparse matrix of them."""
        count, slope = len(self.pivot), self.designs["slope"]
        own = self.information**-0.5
        own[:count] /= np.exp(slope @ values)
        own[self.ordered] *= values[self.ordered] - values[self.ordered - 1]
        by_values = (
            by_values
            + by_values @ self.designs["difficulty"].T * (self.pivot - values[:count]) @ slope
        )
        return by_values @ self._running_sums * own[self.free]

    @cached_property
    def _running_sums(self) -> sparse.csr_array:
        """Which coordinates each value takes: its own, and if ordered those of the one before."""
        total = sparse.eye_array(size := len(self.given), format="csr")
        for at in self.ordered:
            total += sparse.csr_array(([1.0], ([at], [at - 1])), (size, size)) @ total
        return total[:, self.free]

    @cached_property
    def constraint(self) -> sparse.csr_array:
        """What formulas and given means make of a change in the values."""
        derivatives = sparse.eye_array(len(self.given), format="csr")
        if self.items.is_tied.any():
            shape = len(self.given), len(self.pivot)
            tied = sparse.diags_array(1.0 * self.items.is_tied, shape=shape)
            derivatives = derivatives + tied @ self.explained @ derivatives
        for name, own in self.items.parameters.items():
            if own.centre:
                member = np.isin(np.arange(len(self.given)), self.places[name])[:, None]
                mean = sparse.csr_array(own.centre.weight[None]) @ derivatives[self.places[name]]
                derivatives = derivatives - sparse.csr_array(1.0 * member) @ mean
        return sparse.csr_array(derivatives)


def shaped_by(problem: Problem, rough: RoughFit) -> ItemCoordinates:
    items, plain = problem.items, ItemCoordinates.plain(problem.items)
    reported = {name: own.given for name, own in items.parameters.items()}
    to_logit_scale = np.full(len(problem.latent.traits), 1 / anchors_unit(problem.items))
    given = plain.linked(rescaled(problem, reported, to_logit_scale))
    given[np.flatnonzero(items.is_tied)] = 0
    values = plain.linked(rough.parameters.items)
    information = np.concatenate([rough.information[name] for name in items.parameters])
    ordered = plain.ordered[np.isnan(given[plain.ordered])]
    gap = values[ordered] - values[ordered - 1]
    values[ordered], information[ordered] = (
        np.log(gap),
        np.maximum(information[ordered] * gap**2, 1),
    )
    values[: len(items.names)] = -rough.pivot_eta
    return ItemCoordinates(items, values, information, rough.pivot, given)
