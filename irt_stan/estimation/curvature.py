"""The observed information, as that of complete data less what the abilities hide.

The first is sparse, so it takes few gradients. The second is a sum of products, and with very many
items nearly all of it lies in a few directions, so neither has to be held whole.
"""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from irt_stan.arrays import Floats, Ints, Mask

_STEP = 2e-3
_RANK, _PASSES = 60, 3


class Layout(NamedTuple):
    """Coordinates of different blocks do not meet, so those of one `colour` can move together.

    A block of -1 meets any other, and each of its coordinates has a colour of its own.
    """

    block: Ints
    colour: Ints

    @classmethod
    def of(cls, block: Ints) -> "Layout":
        place = pd.Series(block).groupby(block).cumcount().to_numpy()
        return cls(block, np.where(block < 0, place + place[block >= 0].max(initial=-1) + 1, place))


class Covariance(NamedTuple):
    """It is `local @ local.T + shared @ shared.T`. The masks are of columns with no curvature."""

    local: sparse.csr_array
    shared: Floats
    colour: Ints
    is_flat: Mask
    is_shared_flat: Mask


def complete_information(
    gradient_at: Callable[[Floats], Floats], layout: Layout
) -> sparse.csr_array:
    """Minus the Hessian, by central differences of the gradient at offsets."""
    (block, colour), parts = layout, []
    for own in range(colour.max() + 1):
        step, moved = _STEP * (colour == own), np.flatnonzero(colour == own)
        change = (gradient_at(-step) - gradient_at(step)) / (2 * _STEP)
        if block[moved[0]] < 0:
            row = np.arange(len(block))
            # Its row is known only by symmetry, so it counts twice before that is averaged.
            parts.append((change * (1 + (block >= 0)), row, np.full(len(row), moved[0])))
        else:
            column = np.full(block.max() + 2, -1)
            column[block[moved]] = moved
            row = np.flatnonzero(column[block] >= 0)
            parts.append((change[row], row, column[block[row]]))
    values, row, column = map(np.concatenate, zip(*parts, strict=True))
    found = sparse.csr_array((values, (row, column)), (len(block), len(block)))
    return (found + found.T) / 2


def inverse_root(
    information: sparse.csr_array, layout: Layout, least: float
) -> tuple[sparse.csr_array, Mask]:
    """Of each block by itself, with strengths of at least `least`. And which were below that."""
    order = np.argsort(layout.block, kind="stable")
    _, first, size = np.unique(layout.block[order], return_index=True, return_counts=True)
    parts, is_flat = [], np.zeros(len(order), dtype=bool)
    for width in np.unique(size):
        members = order[first[size == width, None] + np.arange(width)]
        row, column = (
            own.ravel() for own in np.broadcast_arrays(members[..., None], members[:, None])
        )
        blocks = np.nan_to_num(information[row, column]).reshape(-1, width, width)
        strength, directions = np.linalg.eigh(blocks)
        is_flat[members] = strength < least
        root = directions / np.sqrt(np.maximum(np.abs(strength), least))[:, None]
        parts.append((root.ravel(), row, column))
    values, row, column = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((values, (row, column)), information.shape), is_flat


def root_unless_flat(curvature: Floats, flat: float) -> Floats | None:
    """Of its inverse, much sooner than by eigenvectors. None if a strength may be `flat`."""
    factor, has_failed = linalg.lapack.dpotrf(curvature)
    if has_failed:
        return None
    root = linalg.lapack.dtrtri(factor, overwrite_c=True)[0]
    # No direction's variance exceeds the sum of them all.
    return root if np.linalg.norm(root) < flat**-0.5 else None


class Curvature(NamedTuple):
    """`hidden` gives rows by the natural parameters, which `jacobian` takes to the coordinates."""

    complete: sparse.csr_array
    hidden: Callable[[], Iterator[Floats]]
    jacobian: sparse.csr_array
    layout: Layout

    def in_terms_of(self, columns: sparse.csr_array) -> "Curvature":
        return self._replace(
            complete=columns.T @ self.complete @ columns, jacobian=self.jacobian @ columns
        )

    def whole(self) -> Floats:
        hidden = reduce(operator.iadd, (rows.T @ rows for rows in self.hidden()))
        back = sparse.csr_array(self.jacobian.T)
        found = back @ (-back @ hidden).T  # which is symmetric
        return self.complete + found

    def covariance(self, flat: float) -> Covariance:
        """For blocks that meet no other. What is hidden has its strongest directions found by
        subspace iteration, and the rest of it counts only on the diagonal.
        """
        local, is_flat = inverse_root(self.complete, self.layout, flat)
        whitened, size = self.jacobian @ local, len(is_flat)
        rank = min(_RANK + int((self.layout.block < 0).sum()), size)
        image, diagonal = np.random.default_rng(0).normal(size=(size, rank)), np.zeros(size)
        for number in range(_PASSES):
            basis = linalg.qr(image, mode="economic")[0]
            probes, total = whitened @ basis, np.zeros((whitened.shape[0], rank))
            for rows in self.hidden():
                total += rows.T @ (rows @ probes)
                diagonal += 0 if number else np.sum((rows @ whitened) ** 2, axis=0)
            image = whitened.T @ total
        share, turn = np.linalg.eigh(basis.T @ image)
        directions, left = basis @ turn, 1 - share
        rest = np.clip(diagonal - directions**2 @ share, 0, 0.99)
        # Very long tests leave the origin and the unit little curvature, and that much is real.
        is_shared_flat = left < flat**2
        shared = local @ directions * np.sqrt(np.maximum(share, 0) / np.maximum(left, flat**2))
        local = sparse.csr_array(local.multiply((1 - rest) ** -0.5))
        return Covariance(local, shared, self.layout.colour, is_flat, is_shared_flat)
