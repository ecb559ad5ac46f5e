"""The account of every row of a file."""

import numpy as np
import pandas as pd

from irt_stan.arrays import Floats, Mask
from irt_stan.data import values
from irt_stan.data.sides import Side
from irt_stan.errors import InputError, PersonsError


class Ledger:
    """Which rows are still kept, and why each of the others is not."""

    def __init__(self, source: str, persons: Side) -> None:
        self.source, self.persons = source, persons
        self.kept: Mask = np.ones(len(persons.codes), dtype=bool)
        self.dropped: dict[str, int] = {}
        self.notes: list[str] = []

    def drop(self, rows: Mask, reason: str, unlisted: int = 0) -> int:
        count = int((self.kept & rows).sum()) + unlisted
        if count:
            self.dropped[reason] = self.dropped.get(reason, 0) + count
            self.kept = self.kept & ~rows
        return count

    def refusal(
        self, column: pd.Series, bad: Mask, fault: str, headers: pd.Series | None = None
    ) -> PersonsError:
        """For these cells. `headers` has each one's column, in a wide table."""
        rows, cells = column.index[bad], column[bad].to_numpy()
        names = (
            np.full(len(rows), column.name, object) if headers is None else headers[bad].to_numpy()
        )
        return PersonsError(
            self.persons.ids.index[self.persons.codes[bad]],
            lambda n: (
                f"{self.source}, row {rows[n]}, column {names[n]!r}: "
                + (f"{cells[n]!r} {fault}" if cells[n] else fault)
            ),
        )

    def numbers(self, column: pd.Series, among: Mask) -> Floats:
        """Of these rows, and NaN for the others."""
        self.require_unambiguous(column, among)
        return np.where(among, values.numbers(column), np.nan)

    def require_unambiguous(self, column: pd.Series, among: Mask) -> None:
        try:
            values.require_unambiguous(column[among], self.source)
        except InputError:
            fault = (
                'has a mark that could be for decimals or thousands. Set `decimal` to "," or ".", '
                "or save the numbers with a decimal point and no other mark."
            )
            raise self.refusal(column, among & column.str.contains(",").to_numpy(), fault) from None
