"""Yen's Q3: the correlation of two items' residuals, over the persons who answered both."""

import numpy as np
import pandas as pd

from irt_stan.analysis.diagnostics.wide import Block, Wide
from irt_stan.arrays import Floats, Ints, Mask, ratio
from irt_stan.model.places import Places

_PAIRS_LISTED = 200


class Pairs:
    """The pairs of items that at least `least` persons share: `first`, `second` and `shared`."""

    def __init__(self, person: Places, item: Places, least: int) -> None:
        self._item, self.wide = item, Wide(person, item, least)
        width = len(self.wide.columns)
        self._ones = np.broadcast_to(np.float32(1), len(item.index))
        shared = np.full((width, width), float(person.size))
        if width and not self.wide.is_complete:
            shared = self.wide.gram(self._ones)
        self._at = np.nonzero(np.triu(shared >= least, 1))
        self.first, self.second = (self.wide.columns[side] for side in self._at)
        self.shared = shared[self._at]

    def within(self, sets: Ints) -> Mask:
        """`sets` numbers each item's, or is negative."""
        return (sets[self.first] == sets[self.second]) & (sets[self.first] >= 0)

    def correlations(self, residual: Floats) -> Floats:
        """Two rows: Q3, which is NaN where an item's residuals do not vary, and its z.

        The z is by the products' own scatter, or one rare success on both items would look sure.
        """
        item, wide = self._item, self.wide
        # Standardised first, so that single precision loses nothing.
        residual = item.each(np.subtract, residual, item.mean(residual))
        residual = item.each(np.divide, residual, np.sqrt(item.mean(residual**2) + 1e-60))

        def products(block: Block) -> Floats:
            table = block.table(residual)
            square = table * table
            if wide.is_complete:
                sums = [own.sum(axis=0)[:, None] for own in (table, square)]
            else:
                answered = block.table(self._ones)
                sums = [own.T @ answered for own in (table, square)]
            return np.array(np.broadcast_arrays(table.T @ table, *sums, square.T @ square), float)

        sums = wide.total(products)
        row, column = self._at
        (xy, x, xx, scatter), (_, y, yy, _) = sums[:, row, column], sums[:, column, row]
        spread = np.maximum([xx - x**2 / self.shared, yy - y**2 / self.shared], 0)
        varies = (spread > 1e-5 * self.shared).all(axis=0)
        product, size = xy - x * y / self.shared, spread.prod(axis=0)
        variances = np.array([size, np.maximum(scatter, size / self.shared)])
        return ratio(product, np.sqrt(variances) * varies)


def q3_tables(
    pairs: Pairs,
    names: list[str],
    estimated: Floats,
    drawn: Floats,
    figures: dict[str, dict[str, float]],
) -> dict[str, pd.DataFrame]:
    """From `correlations` at the estimates, and their mean over the draws."""
    summary = pd.DataFrame(figures).T[list(figures["estimates"])].rename_axis("at").reset_index()
    left_out = len(names) * (len(names) - 1) // 2 - len(pairs.shared)
    # By weight of evidence, since the largest correlations belong to the thinnest overlaps.
    first = np.argsort(-drawn[1], kind="stable")[:_PAIRS_LISTED]
    listed = {
        "item": np.array(names)[pairs.first[first]],
        "other_item": np.array(names)[pairs.second[first]],
        "persons": pairs.shared[first].astype(int),
        "q3": estimated[0, first],
        "q3_at_draw": drawn[0, first],
        "z": drawn[1, first],
    }
    return {
        "q3": summary.assign(pairs=len(pairs.shared), pairs_left_out=left_out),
        "q3_pairs": pd.DataFrame(listed),
    }


def q3_figures(correlation: Floats, together: Mask, large: float) -> dict[str, float]:
    def mean(values: Floats | Mask) -> float:
        return float(values.mean()) if len(values) else np.nan

    known = ~np.isnan(correlation)
    size = np.abs(correlation[known])
    return {
        "mean": mean(correlation[known]),
        "mean_size": mean(size),
        "max_size": size.max() if len(size) else np.nan,
        "share_large": mean(size > large),
        "mean_in_testlets": mean(correlation[known & together]),
    }
