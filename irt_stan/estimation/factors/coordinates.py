"""The unconstrained coordinates in which the likelihood of correlated factors is maximised.

Items have intercepts, log slopes, bends, log dispersions and boundaries. Correlations come from a
triangular matrix whose rows are scaled to length 1, so that a singular matrix is an ordinary point.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import null_space

from irt_stan.arrays import Floats, Ints, starts
from irt_stan.families.likelihood import ItemValues
from irt_stan.model.factors.gating import with_implied, with_zeros
from irt_stan.model.factors.tables import LEAST_SD
from irt_stan.model.fit import Draws, parameters_of
from irt_stan.model.problem import Parameters, Problem

DELTA = 1e-6  # for derivatives by finite differences
_LEAST_EIGENVALUE = 1e-5
_START_SHRINKAGE = 0.03  # a singular start would be a stationary point
_LARGEST_LOG = 12


class Coordinates:
    def __init__(self, problem: Problem) -> None:
        self._items, self._factors = items, factors = problem.items, problem.factors
        self._triangle = np.tril_indices(len(factors.names))
        sizes = {
            "intercept": len(items.names),
            "slope": int((items.slope >= 0).sum()),
            "bend": int((items.bend >= 0).sum()),
            "dispersion": len(items.dispersions.names),
            "boundary": len(items.boundaries.names),
            "sd": int(np.isnan(factors.fixed_sd).sum()),
            "root": len(self._triangle[0]),
        }
        ends = starts(list(sizes.values()))
        self._span = {name: slice(*ends[n : n + 2]) for n, name in enumerate(sizes)}
        self.size, self.of_covariance = int(ends[-1]), slice(self._span["sd"].start, None)

    def raw(self, parameters: Parameters) -> Floats:
        matrix = self._factors.matrix(parameters.correlation)
        matrix += _START_SHRINKAGE * (np.eye(len(matrix)) - matrix)
        return np.concatenate(
            [
                self._items.values(parameters).slope * parameters.difficulty,
                np.log(parameters.slope),
                parameters.bend,
                np.log(parameters.dispersion),
                parameters.boundary,
                np.maximum(parameters.factor_sd, 2 * LEAST_SD)[np.isnan(self._factors.fixed_sd)],
                np.linalg.cholesky(matrix)[self._triangle],
            ]
        )

    def item_blocks(self, raw: Floats) -> Draws:
        """`raw` may have leading axes, here and below."""
        own = {name: raw[..., span] for name, span in self._span.items()}
        slope, dispersion = (
            np.exp(np.clip(own[name], -_LARGEST_LOG, _LARGEST_LOG))
            for name in ("slope", "dispersion")
        )
        each = np.insert(slope, slope.shape[-1], 1, axis=-1)[..., self._items.slope]
        return {
            "difficulty": own["intercept"] / each,
            "slope": slope,
            "bend": own["bend"],
            "dispersion": dispersion,
            "boundary": own["boundary"],
            "testlet_sd": raw[..., :0],
        }

    def item_values(self, raw: Floats) -> ItemValues:
        return self._items.values(parameters_of(self.item_blocks(raw) | {"theta_sd": np.ones(1)}))

    def blocks(self, raw: Floats) -> Draws:
        covariance = self.covariance(raw)
        sd = np.sqrt(np.einsum("...ff->...f", covariance))
        first, second = self._factors.pairs
        return self.item_blocks(raw) | {
            "theta_sd": np.sqrt(covariance.mean(axis=(-1, -2)))[..., None],
            "factor_sd": sd,
            "correlation": covariance[..., first, second] / sd[..., first] / sd[..., second],
        }

    def covariance(self, raw: Floats) -> Floats:
        factors, count = self._factors, len(self._factors.names)
        sd = np.tile(factors.fixed_sd, (*raw.shape[:-1], 1))
        sd[..., np.isnan(factors.fixed_sd)] = np.hypot(raw[..., self._span["sd"]], LEAST_SD)
        root: Floats = np.zeros((*raw.shape[:-1], count, count))
        root[..., self._triangle[0], self._triangle[1]] = raw[..., self._span["root"]]
        root = with_zeros(root, factors.linked | (not factors.zeroed))
        matrix: Floats = root @ np.swapaxes(root, -1, -2)
        matrix += _LEAST_EIGENVALUE * (np.eye(count) - matrix)
        if not factors.zeroed:
            matrix = with_implied(matrix, factors.linked)
        return sd[..., :, None] * matrix * sd[..., None, :]

    def covariance_with_derivatives(self, raw: Floats) -> tuple[Floats, Floats]:
        """The derivatives have a row for each of the covariance's coordinates."""
        count = len(raw[self.of_covariance])
        moved = np.tile(raw, (count + 1, 1))
        moved[1:, self.of_covariance] += DELTA * np.eye(count)
        found = self.covariance(moved)
        return found[0], (found[1:] - found[0]).reshape(count, -1) / DELTA

    def idle_directions(self, raw: Floats) -> Floats:
        """A column for each that changes nothing: the triangle has more entries than it needs."""
        own = null_space(self.covariance_with_derivatives(raw)[1].T, rcond=100 * DELTA)
        return np.pad(own, ((self.of_covariance.start, 0), (0, 0)))

    def nudges(self, items: Ints, own: ItemValues) -> Iterator[tuple[Ints, ItemValues]]:
        """For each kind of coordinate: which each item has, or -1, and all moved by DELTA."""
        of, grown = self._items, np.exp(DELTA)
        kinds = [
            ("intercept", items, own._replace(difficulty=own.difficulty + DELTA / own.slope)),
            (
                "slope",
                of.slope[items],
                own._replace(slope=own.slope * grown, difficulty=own.difficulty / grown),
            ),
            (
                "dispersion",
                of.dispersions.of_item[items],
                own._replace(dispersion=own.dispersion * grown),
            ),
        ]
        for name, index in (("bend", of.bend[items]), ("boundary", of.boundaries.of_item[items])):
            for column, step in enumerate(DELTA * np.eye(index.shape[1])):
                kinds.append(
                    (name, index[:, column], own._replace(**{name: getattr(own, name) + step}))
                )
        for name, index, moved in kinds:
            if (index >= 0).any():
                yield np.where(index >= 0, index + self._span[name].start, -1), moved
