"""The marginal likelihood over the coordinates of marginal.stan, in NumPy, for `mml`."""

import time
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from irt_stan.arrays import Floats, Ints
from irt_stan.errors import FitTimeoutError
from irt_stan.estimation.ascent import SMALL_GAIN, ascend
from irt_stan.estimation.coordinates import Point
from irt_stan.estimation.curvature import (
    Curvature,
    Layout,
    complete_information,
    inverse_root,
    root_unless_flat,
)
from irt_stan.estimation.marginal import Mode, OnGrid, flattened, unflattened
from irt_stan.estimation.rough_fit import rough_fit_of_some
from irt_stan.integrate.derivatives import Derivatives
from irt_stan.integrate.quadrature import Expected, Grid
from irt_stan.integrate.weighted_sums import has_weighted_sums
from irt_stan.model.blocks import Draws, parameters_of
from irt_stan.model.problem import Parameters, Problem
from irt_stan.model.scale import rescaled, unit_of
from irt_stan.spec.fit import FitSettings

# Rounds of iterations. The first only bring the rough fit near.
_NEARING, _NEARING_BY_TURNS, _ROUNDS = (6,), (4, 3), (40, 60, 100, 100)
_MOST_COLOURS_TO_WHITEN = 16
_MANY_NODES, _MOST_TO_WHITEN_WHOLE = 80, 800
_LEAST_STRENGTH, _FLAT = 0.02, 1e-5
_FEW_VALUES = 1e6


class LikelihoodSurface(OnGrid):
    _last: tuple[Floats, Expected] | None
    _root: sparse.csr_array | Floats | None = None

    def __init__(self, problem: Problem, settings: FitSettings, start: Parameters | None = None):
        self._timeout, self._started = settings.timeout, time.monotonic()
        super().__init__(problem, rough_fit_of_some(problem), settings.grid_tolerance, start)

    @cached_property
    def _derivatives(self) -> Derivatives:
        return Derivatives(self.problem, self.cells)

    @cached_property
    def _origin(self) -> Point:
        sizes = self.coordinates.sizes().items()
        return {f"{name}_raw": np.zeros(size) for name, size in sizes if size}

    @cached_property
    def places(self) -> dict[str, Ints]:
        """Of each kind of coordinate."""
        sizes = self.coordinates.sizes()
        ends = np.cumsum(list(sizes.values()))
        return dict(zip(sizes, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))

    @cached_property
    def _unit(self) -> Floats:
        """With no priors, an SD that sets the unit is not free."""
        return unit_of(self.problem, self.coordinates.data["trait_sd_rough"])

    def _load(self) -> None:
        grid, self._last = self.grid, None
        self._derivatives.use(Grid(grid.step * self._unit[0], grid.nodes, layers=grid.layers))

    def _values(self, raw: Floats) -> Draws:
        rows = self.coordinates.without_priors(unflattened(self._origin, raw[None]))
        return {name: own[0] for name, own in rows.items()} | {"unit": self._unit}

    def height(self, raw: Floats, held: Expected | None = None) -> tuple[float, Floats]:
        """With its gradient. With the posteriors `held`, that is of EM's objective."""
        if self._timeout and time.monotonic() > self._started + self._timeout:
            raise FitTimeoutError(
                f"The fit passed its timeout of {self._timeout:g} s while finding the maximum. "
                "Raise `timeout`, or try a simpler model."
            )
        data, of_items, values = self.coordinates.data, self.coordinates.of_items, self._values(raw)
        at = parameters_of(self.coordinates.blocks(values))
        value, natural = self._derivatives.gradient(at, held or self._expected(raw, at))
        # Both penalties are 0 at the maximum, unless an item runs against the others.
        slopes, severities = of_items.places["slope"], data["severity"] - 1
        below = np.minimum(values["value"][slopes] - np.log(data["least_slope"]), 0)
        value -= data["floor_stiffness"] * below @ below
        natural[slopes] -= 2 * data["floor_stiffness"] * below
        gradient = self._by_coordinates(natural, values)
        if len(severities):
            own, information = self._of_value[severities], of_items.information[severities]
            by_raw = data["severity_weight"] / np.sqrt(information)
            excess = data["severity_weight"] @ of_items.rough[severities] - data["severity_mean"]
            excess += by_raw @ raw[own]
            value -= excess**2 * information.sum() / 2
            gradient[own] -= excess * information.sum() * by_raw
        return value, gradient

    @cached_property
    def _of_value(self) -> Ints:
        """The coordinate of each of the items' values that is free."""
        found = np.full(self._derivatives.n_values, -1)
        found[self.coordinates.of_items.free] = [*self.places["difficulty"], *self.places["other"]]
        return found

    def _expected(self, raw: Floats, at: Parameters) -> Expected:
        """A round of the search, the curvature and the verdict each start where the last ended."""
        if self._last is None or not np.array_equal(raw, self._last[0]):
            self._last = raw, self._derivatives.expected(at)
        return self._last[1]

    def _by_coordinates(self, by_natural: Floats, values: Draws) -> Floats:
        """As times `_jacobian`, which takes longer to build than a small model's gradient."""
        of_items, count = self.coordinates.of_items, len(values["value"])
        by_values = by_natural[:count] @ of_items.constraint
        by_others = by_values @ self._by_origin + by_natural[count:] @ self._of_population(values)
        return np.append(by_others, of_items.by_coordinates(by_values, values["value"]))

    def _jacobian(self, values: Draws) -> sparse.csr_array:
        """Of the natural parameters by the coordinates."""
        of_items = self.coordinates.of_items
        by_items = of_items.by_coordinates(of_items.constraint, values["value"])
        blocks = [
            [of_items.constraint @ self._by_origin, by_items],
            [sparse.csr_array(self._of_population(values)), None],
        ]
        return sparse.block_array(blocks, format="csr")

    @cached_property
    def _by_origin(self) -> sparse.csr_array:
        """The items' values, by the coordinates that are not the items'."""
        data, at = self.coordinates.data, self.places
        first = sum(len(own) for name, own in at.items() if name not in ("difficulty", "other"))
        anchors = data["anchored_difficulty"] - 1
        moved = (
            np.full(len(anchors), -data["origin_scale"][0]),
            (anchors, at["origin"].repeat(len(anchors))),
        )
        return sparse.csr_array(moved, (self._derivatives.n_values, first))

    def _of_population(self, values: Draws) -> Floats:
        """The other natural parameters, by the same."""
        data, latent, at = self.coordinates.data, self.problem.latent, self.places
        testlet, coefficient, group = np.split(
            np.zeros((self._derivatives.size - len(values["value"]), self._by_origin.shape[1])),
            np.cumsum([len(latent.testlets), len(latent.covariates)]),
        )
        is_own = latent.sd_of_testlet[:, None] == data["free_testlet_sd"] - 1
        scale = 2 * np.outer(values["testlet_sd"], data["testlet_sd_scale"])
        testlet[:, at["testlet_sd"]] = is_own * scale
        coefficient[:, at["coefficient"]] = data["coefficient_scale"]
        group[:, at["trait_sd"]] = data["trait_sd_scale"]
        is_own = latent.sd_of_group[:, None] == np.arange(1, latent.n_group_sds)
        group[:, at["sd_ratio"]] = is_own * data["sd_ratio_scale"]
        return np.vstack([testlet, coefficient, group])

    @cached_property
    def layout(self) -> Layout:
        """Given theta, a testlet's parameters, or a lone item's, meet no others in any response."""
        items, latent, of_items = self.problem.items, self.problem.latent, self.coordinates.of_items
        count, testlets = len(items.names), len(latent.testlets)
        block = np.where(
            latent.testlet_of_item, latent.testlet_of_item - 1, testlets + np.arange(count)
        )
        users = sum(
            sparse.csr_array(
                (np.ones(own.shape[0]), (block.repeat(own.shape[0] // count), range(own.shape[0]))),
                (testlets + count, own.shape[0]),
            )
            @ own
            for own in of_items.designs.values()
        )
        of_variances = sparse.eye_array(
            testlets + count, self._derivatives.size - len(self._of_value)
        )
        of_variances = of_variances.multiply(np.arange(of_variances.shape[1]) < testlets)
        jacobian = self._jacobian(self._values(np.full(len(flattened(self._origin)), 0.1)))
        touched = sparse.csc_array(sparse.hstack([users, of_variances]) @ abs(jacobian))
        touched.eliminate_zeros()
        alone = np.diff(touched.indptr) == 1
        return Layout.of(np.where(alone, np.append(touched.indices, 0)[touched.indptr[:-1]], -1))

    def _complete_information(self, raw: Floats) -> tuple[Parameters, sparse.csr_array]:
        at = parameters_of(self.coordinates.blocks(self._values(raw)))
        held = self._expected(raw, at)
        return at, complete_information(lambda move: self.height(raw + move, held)[1], self.layout)

    def curvature(self, mode: Mode) -> Curvature:
        at, complete = self._complete_information(flattened(mode.point))
        # Long tests have narrow posteriors, on which a score vector is all but a parabola.
        length = len(self.problem.item) / len(self.problem.persons)
        nodes, size = self.grid.nodes[0], complete.shape[0]
        is_small = len(self.cells.weight) * nodes * max(size, max(self.grid.nodes)) < _FEW_VALUES
        order = None if is_small else 2 if length >= 80 else 3 if length >= 25 else 6
        jacobian = self._jacobian(mode.values)

        def hidden() -> Iterator[Floats]:
            return self._derivatives.hidden(at, order)

        return Curvature(complete, hidden, jacobian, self.layout)

    @cached_property
    def _can_standardise(self) -> bool:
        """And has persons enough to gain by it."""
        is_plain = not (self.problem.is_anchored or self.problem.latent.covariates)
        return is_plain and has_weighted_sums(self.cells)

    def _standardised(self, raw: Floats) -> Floats:
        """With the posteriors' mean and SD made the population's, if that is higher.

        On a long test, origin and unit are the directions in which a search is slowest.
        """
        problem = self.problem
        before, values = self.height(raw)[0], self._values(raw)
        mass = self._expected(raw, parameters_of(self.coordinates.blocks(values))).by_population[0]
        mean = np.average(theta := self.grid.points(), weights=mass)
        sd = np.sqrt(np.average((theta - mean) ** 2, weights=mass))
        at = parameters_of(self.blocks(values))
        blocks = at.with_items(difficulty=at.difficulty - mean).blocks()
        if problem.is_standardised[0]:
            blocks = rescaled(problem, blocks, np.array([sd / at.theta_sd]))
        with np.errstate(all="ignore"):
            moved = flattened(self.coordinates.point(parameters_of(blocks)))
            return moved if self.height(moved)[0] > before else raw

    def _whitening(self, raw: Floats, is_near: bool) -> sparse.csr_array | Floats:
        """By EM's curvature, or near the top by the observed one, where that repays its cost."""
        is_sharp = self.grid.nodes[0] >= _MANY_NODES  # and so EM's is far above the true one
        if is_near and is_sharp and self._can_standardise and len(raw) <= _MOST_TO_WHITEN_WHOLE:
            at = Mode(unflattened(self._origin, raw), self._values(raw), np.nan)
            if (root := root_unless_flat(self.curvature(at).whole(), _FLAT)) is not None:
                return root
        return inverse_root(self._complete_information(raw)[1], self.layout, _LEAST_STRENGTH)[0]

    def _climb(self, start: Point | None) -> Mode:
        """By L-BFGS. Where it is cheap, the curvature whitens the coordinates between rounds."""
        raw, value = flattened(start or self._origin), -np.inf
        whitens = self.layout.colour.max() < _MOST_COLOURS_TO_WHITEN
        root, of_items = sparse.eye_array(len(raw), format="csr"), self.coordinates.of_items
        reach = np.full(len(raw), np.sqrt(len(self.problem.persons)))  # about a logit
        reach[self._of_value[of_items.free]] = np.sqrt(of_items.information[of_items.free])
        near = _NEARING_BY_TURNS if self._can_standardise else _NEARING
        rounds = (*(() if start else near), *_ROUNDS)
        for number, most in enumerate(rounds if whitens else [2 * sum(_NEARING + _ROUNDS), 20]):
            if start and not number and isinstance(self._root, np.ndarray):
                root = self._root  # the observed curvature, which a new grid hardly changes
            elif whitens and (number or start):
                raw = self._standardised(raw) if self._can_standardise else raw
                root = self._root = self._whitening(raw, is_near=most in _ROUNDS)
            before, (raw, value, is_level) = value, ascend(self.height, raw, root, reach, most)
            if is_level or not value - before > SMALL_GAIN:
                break
        return Mode(unflattened(self._origin, raw), self._values(raw), value)
