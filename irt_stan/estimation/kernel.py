"""Persons' posteriors from the marginal program's kernel, which is called here without Stan."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from irt_stan.arrays import Floats
from irt_stan.estimation.marginal_data import kernel_design, kernel_nodes
from irt_stan.estimation.toolchain.build import kernel_library
from irt_stan.integrate.cells import Cells
from irt_stan.integrate.quadrature import NARROWEST, Grid, Quadrature, effect_weights
from irt_stan.integrate.tables import Cases
from irt_stan.model.items import Items
from irt_stan.model.problem import Parameters

_LEAST_REACH = 14  # of `effect_weights`


def _struct(*members: ArrayLike) -> ctypes.Structure:
    """Of ints, and of pointers to arrays of int or double, which it keeps alive."""
    fields: list[tuple[str, Any]] = []
    values: list[Any] = []
    for number, own in enumerate(map(np.asarray, members)):
        kind = ctypes.c_double if own.dtype.kind == "f" else ctypes.c_int
        pointer = ctypes.POINTER(kind)
        fields.append((f"member_{number}", pointer if own.ndim else kind))
        array = np.ascontiguousarray(own, kind)
        values.append(array.ctypes.data_as(pointer) if own.ndim else own.item())
    made = _struct_type(tuple(fields))(*values)
    made.kept = values
    return made


@cache
def _struct_type(fields: tuple[tuple[str, Any], ...]) -> type[ctypes.Structure]:
    return type("Struct", (ctypes.Structure,), {"_fields_": fields})


class CompiledQuadrature(Quadrature):
    """Its `masses` take half the time, and leave the interpreter to other threads."""

    def __init__(self, items: Items, cells: Cells, grid: Grid) -> None:
        super().__init__(items, cells, grid)
        self._posteriors = ctypes.CDLL(kernel_library()).irt_posteriors
        self._posteriors.restype = ctypes.c_bool
        self._tabulated = replace(grid, nodes=tuple(kernel_nodes(cells, grid)))
        self._reach = max(_LEAST_REACH, grid.layers, (max(grid.nodes) + grid.nodes[0]) // 2)
        design = kernel_design(cells, grid)
        # As `Design` in stan/kernel/marginal.hpp.
        self._design = _struct(
            len(cells.sections),
            *design["sections"],
            *design["forms"],
            *design["cells"],
            design["form"],
            design["n_persons"],
            *design["persons"],
            design["n_populations"],
            self._reach,
        )

    def _masses(self, each: Sequence[Parameters]) -> Iterator[Floats]:
        cases, (step, centre) = Cases.of(self.items, each), (self.grid.step, self.grid.centre)
        tables = np.hstack([self._tables(number, cases) for number in self._sections])
        populations, strides = self.cells.populations, self.grid.all_strides[1:]
        for parameters, table, sds in zip(each, tables, cases.testlet_sd / step, strict=True):
            # As `Arguments` there.
            arguments = _struct(
                table,
                [self._effect_weights(number, sd) for number, sd in enumerate(sds, 1)],
                np.maximum(sds, NARROWEST * strides * (strides != 1)) ** 2,
                (parameters.prior_mean(populations) - centre) / step,
                np.maximum(parameters.prior_sd(populations) / step, NARROWEST),
            )
            mass = np.empty((len(self.cells.weight), len(self.theta)))
            if not self._posteriors(*map(ctypes.byref, (self._design, arguments)), mass.ctypes):
                raise MemoryError
            yield mass

    def _tables(self, number: int, cases: Cases) -> Floats:
        """A row for each case, with a section's columns end to end."""
        section = self._sections[number]
        if section.is_bifactor:
            u, each = self.grid.effect_points(), enumerate(cases.severities)
            layered = (section.layered_table(self.theta, u, cases.values_in(n), s) for n, s in each)
            return np.array([own.ravel() for own in layered])
        points = self._tabulated.points(number)
        return section.tables_at(points, cases).swapaxes(0, 1).reshape(len(cases.severities), -1)

    def _effect_weights(self, number: int, sd: float) -> Floats:
        if self.cells.sections[number].is_bifactor:
            weights = softmax(-(self.grid.effect_points() ** 2) / 2)
            return np.pad(weights, (0, self._reach + 1 - len(weights)))
        return effect_weights(sd, self._reach)
