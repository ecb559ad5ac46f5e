"""The unconstrained coordinates in which the likelihood of correlated factors is maximised.

The items' are first, then the covariances', the testlets' and the means'. Correlations come from
a triangular matrix whose rows are scaled to length 1, so that a singular matrix is ordinary.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.linalg import null_space

from irt_stan.arrays import Floats, Ints, starts
from irt_stan.estimation.item_coordinates import LEAST_SLOPE, ItemCoordinates
from irt_stan.estimation.spreads import Spread
from irt_stan.model.blocks import Draws
from irt_stan.model.correlations import LEAST_SD, with_implied, with_zeros
from irt_stan.model.parameters import ItemValues
from irt_stan.model.problem import Parameters, Problem, Sample

DELTA = 1e-6  # for derivatives by finite differences
_LEAST_EIGENVALUE = 1e-5
_LARGEST_LOG = 6
_START_SHRINKAGE = 0.03  # a singular start would be a stationary point


class FactorCoordinates:
    def __init__(self, problem: Problem) -> None:
        self._items, self._latent = problem.items, problem.latent
        self._of_items = ItemCoordinates.plain(problem.items)
        self._triangle = np.tril_indices(len(problem.latent.traits))
        self._free = np.isnan(problem.latent.fixed_sd)
        latent, count = problem.latent, len(problem.latent.traits)
        self._free_testlets = np.flatnonzero(np.isnan(latent.fixed_testlet_sd))
        self._sizes = [self._free.sum(), len(self._triangle[0]), (latent.n_group_sds - 1) * count]
        # Each column of the means' design has a mean square of 1.
        self._spread = np.append(problem.sample.covariates.std(axis=0), [1] * problem.is_anchored)
        sizes = len(self._of_items.free), sum(self._sizes), len(self._free_testlets)
        ends = starts([*sizes, len(self._spread) * count]).tolist()
        self.of_items, self.of_covariance, self.of_testlets, self.of_means = map(
            slice, ends, ends[1:]
        )

    def raw(self, parameters: Parameters) -> Floats:
        latent = self._latent
        matrix = latent.matrix(parameters.correlation)
        matrix += _START_SHRINKAGE * (np.eye(len(matrix)) - matrix)
        testlet_sd = np.zeros(len(latent.fixed_testlet_sd))
        testlet_sd[latent.sd_of_testlet] = np.maximum(parameters.testlet_sd, 2 * LEAST_SD)
        means = np.append(parameters.coefficient, -parameters.trait_shift).reshape(-1, len(matrix))
        return np.concatenate(
            [
                self._of_items.raw(self._of_items.linked(parameters.items)),
                np.maximum(parameters.factor_sd, 2 * LEAST_SD)[self._free],
                np.linalg.cholesky(matrix)[self._triangle],
                np.log(
                    parameters.group_sds[np.unique(latent.sd_of_group, return_index=True)[1][1:]]
                ).ravel(),
                testlet_sd[self._free_testlets],
                (means[: len(self._spread)] * self._spread[:, None]).ravel(),
            ]
        )

    def spreads(self, raw: Floats, scale: Floats) -> list[Spread]:
        """For offsets of which one unit moves each coordinate by its `scale`."""
        count = len(self._latent.traits)
        signed = [
            (
                n,
                {
                    "factor_sd": [f],
                    "group_sd": [g * count + f for g in self._latent.groups_with_sd(0)],
                },
            )
            for n, f in enumerate(np.flatnonzero(self._free).tolist(), self.of_items.stop)
        ]
        for n, sd in enumerate(self._free_testlets, self.of_testlets.start):
            signed.append(
                (n, {"testlet_sd": list(np.flatnonzero(self._latent.sd_of_testlet == sd))})
            )
        spreads = [
            Spread(n, abs(raw[n]), np.copysign(scale[n], raw[n]), False, members)
            for n, members in signed
        ]
        of_groups = range(self.of_covariance.stop - self._sizes[2], self.of_covariance.stop)
        for number, n in enumerate(of_groups, count):
            groups = self._latent.groups_with_sd(number // count)
            members = [group * count + number % count for group in groups]
            spreads.append(Spread(n, np.exp(raw[n]), scale[n], True, {"group_sd": members}))
        return spreads

    def testlet_sd(self, raw: Floats) -> Floats:
        """With their signs."""
        distinct = np.tile(self._latent.fixed_testlet_sd, (*raw.shape[:-1], 1))
        distinct[..., self._free_testlets] = raw[..., self.of_testlets]
        return distinct[..., self._latent.sd_of_testlet]

    def by_free_testlet(self, raw: Floats, by_sd: Floats) -> Floats:
        """From derivatives by each testlet's SD, along the last axis, to those by coordinates."""
        shares = self._latent.sd_of_testlet[:, None] == self._free_testlets
        return (by_sd * np.sign(self.testlet_sd(raw))) @ shares

    def mean_design(self, sample: Sample) -> Floats:
        """What the means' coordinates, as rows by factors, are multiplied by."""
        with_origin = np.c_[sample.covariates, np.ones(len(sample.group))]
        return with_origin[:, : len(self._spread)] / self._spread

    def _values(self, raw: Floats) -> Floats:
        return self._of_items.values(raw[None, self.of_items])[0]

    def below_least_slope(self, raw: Floats) -> Floats:
        """By coordinate: how far short it is, if it is a log slope."""
        least = LEAST_SLOPE / np.nan_to_num(self._latent.fixed_sd, nan=1).max()
        is_slope = np.isin(self._of_items.free, self._of_items.places["slope"])
        return np.pad(is_slope, (0, len(raw) - len(is_slope))) * np.maximum(np.log(least) - raw, 0)

    def item_values(self, raw: Floats) -> ItemValues:
        return self._items.values(self._of_items.blocks(self._values(raw)))

    def blocks(self, raw: Floats) -> Draws:
        """For a row each, and before any change of origin."""
        by_group, latent = self.covariances(raw), self._latent
        sds, covariance = np.sqrt(np.einsum("...ff->...f", by_group)), by_group[:, 0]
        sd, (first, second) = sds[:, 0], latent.pairs
        means = raw[:, self.of_means] / np.repeat(self._spread, len(latent.traits))
        coefficient, origin = np.hsplit(means, [len(latent.covariates) * len(latent.traits)])
        blocks = self._of_items.blocks(self._of_items.values(raw[:, self.of_items]))
        if origin.size:  # a fit's difficulties are from the population's mean until it is located
            blocks["difficulty"] = blocks["difficulty"] - origin[:, latent.trait_of_item]
        return blocks | {
            "theta_sd": np.sqrt(covariance.mean(axis=(-1, -2)))[..., None],
            "factor_sd": sd,
            "correlation": covariance[..., first, second] / sd[..., first] / sd[..., second],
            "testlet_sd": np.abs(self.testlet_sd(raw)),
            "sd_ratio": (sds / sd[:, None])[:, : len(latent.groups)].reshape(len(raw), -1),
            "coefficient": coefficient,
            "origin": origin,
        }

    def covariances(self, raw: Floats) -> Floats:
        """One for each group."""
        latent, count, leading = self._latent, len(self._latent.traits), raw.shape[:-1]
        sds, triangle, logs = np.split(raw[..., self.of_covariance], np.cumsum(self._sizes[:2]), -1)
        sd = np.tile(latent.fixed_sd, (*leading, 1))
        sd[..., self._free] = np.hypot(sds, LEAST_SD)
        others = np.exp(np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG))
        sd = np.concatenate([sd, others], axis=-1).reshape(*leading, -1, count)
        sd = sd[..., latent.sd_of_group, :]
        root: Floats = np.zeros((*leading, count, count))
        root[..., self._triangle[0], self._triangle[1]] = triangle
        root = with_zeros(root, latent.linked | (not latent.zeroed))
        matrix: Floats = root @ np.swapaxes(root, -1, -2)
        matrix += _LEAST_EIGENVALUE * (np.eye(count) - matrix)
        if not latent.zeroed:
            matrix = with_implied(matrix, latent.linked)
        return sd[..., :, None] * matrix[..., None, :, :] * sd[..., None, :]

    def covariances_with_derivatives(self, raw: Floats) -> tuple[Floats, Floats]:
        """The derivatives have a row for each of the covariance's coordinates."""
        count = len(raw[self.of_covariance])
        moved = np.tile(raw, (count + 1, 1))
        moved[1:, self.of_covariance] += DELTA * np.eye(count)
        found = self.covariances(moved)
        return found[0], (found[1:] - found[0]).reshape(count, -1) / DELTA

    def idle_directions(self, raw: Floats) -> Floats:
        """A column for each that changes nothing: the triangle has more entries than it needs."""
        own = null_space(self.covariances_with_derivatives(raw)[1].T, rcond=100 * DELTA)
        return np.pad(own, ((self.of_covariance.start, len(raw) - self.of_covariance.stop), (0, 0)))

    def derivatives(self, raw: Floats) -> sparse.csr_array:
        """Of the items' values by their coordinates."""
        values = self._values(raw)
        each = sparse.eye_array(len(values), format="csr")
        return sparse.csr_array(self._of_items.by_coordinates(each, values))

    def nudges(self, items: Ints, own: ItemValues) -> Iterator[tuple[sparse.csr_array, ItemValues]]:
        """For each column of entries: its rows of the design, and the items with it moved."""
        for name, column, moved in self._items.nudged(own, DELTA):
            width = self._items.parameters[name].fixed[0].size
            if (design := self._of_items.designs[name][items * width + column]).nnz:
                yield design, moved
