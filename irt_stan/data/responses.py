"""The response table that every later step works from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irt_stan.data.attributes import Conflict, SideTable
from irt_stan.data.table import find_column
from irt_stan.data.values import absent
from irt_stan.errors import InputError, PersonsError, setting, suggestion
from irt_stan.spec.fit import DataSpec


@dataclass(frozen=True)
class Responses:
    """
    Attributes:
        rows: `person` and `item` (positions in the next two), `response`, and `row` in the file,
            sorted by person and item. Also any of `exposure`, `trials`, `censored`, `target` and
            `placement`, as numbers or NaN, and `is_percentage` if any response has a % sign.
            `rater` and `option` count from 1 in `raters` and `options`, and are 0 for none.
        persons: ids and attributes as text, indexed by label. Some may have no rows.
        items: the same for items, each of which has rows.
        scores_seen: every distinct `item` and `response` of the whole file, filters aside.
        all_items: the labels of the whole file's items.
        dropped: how many of the file's rows were left out, by reason.
        item_conflicts: for each column that is no item attribute, an example of why not.
        person_conflicts: the columns that are no person attribute, as they vary within somebody.
        across: in a wide table, whether the columns are each an `item` or a `person`.
    """

    source: str
    spec: DataSpec
    rows: pd.DataFrame
    persons: pd.DataFrame
    items: pd.DataFrame
    scores_seen: pd.DataFrame
    dropped: dict[str, int]
    item_conflicts: dict[str, str]
    notes: tuple[str, ...]
    all_items: tuple[str, ...] = ()
    person_conflicts: dict[str, Conflict] = field(default_factory=dict)
    person_table: SideTable | None = None
    across: str | None = None
    raters: tuple[str, ...] = ()
    options: tuple[str, ...] = ()

    @property
    def person(self) -> NDArray[np.intp]:
        # Not `to_numpy`, whose array is read-only, so that `bincount` and `take` would copy it.
        return np.asarray(self.rows["person"].array)

    @property
    def item(self) -> NDArray[np.intp]:
        return np.asarray(self.rows["item"].array)

    @property
    def response(self) -> NDArray[np.float64]:
        return np.asarray(self.rows["response"].array)

    def refusal(self, bad: NDArray[np.bool_], explain: Callable[[int], str]) -> PersonsError:
        """For these of the rows, with `explain` to say what is wrong with each, by position."""
        row = self.rows["row"].to_numpy()
        at = np.flatnonzero(bad)[np.argsort(row[bad], kind="stable")]
        return PersonsError(
            self.persons.index[self.person[at]],
            lambda n: f"{self.source}, row {row[at[n]]}{explain(at[n])}",
        )

    def place_of(self, person: str, column: str) -> str:
        """Where a person's value of an attribute stands, for a message."""
        if (side := self.person_table) and column in side.columns:
            row = side.row.get(person)
            return (
                f"{side.source}, which has no row for {person!r}"
                if pd.isna(row)
                else f"{side.source}, row {row:.0f}, column {column!r}"
            )
        rows = self.rows["row"][self.person == self.persons.index.get_loc(person)]
        return f"{self.source}, row {rows.min()}, column {column!r}"

    def conflict_in(self, name: str) -> Conflict | None:
        found = find_column(list(self.person_conflicts), name)
        return self.person_conflicts[found] if found else None

    def item_attribute(self, name: str, key: str) -> pd.Series:
        for column, conflict in self.item_conflicts.items():
            if column.casefold() == name.casefold():
                longer = setting("item", [*self.spec.item, column])
                remedy = f"Correct the rows, or if those are different items, set {longer}."
                if self.across == "item":
                    remedy = "Give the items' values in an `items` table, under another name."
                raise InputError(
                    f"{self.source}, column {column!r}: item {conflict}. `{key}` needs one value "
                    f"per item. {remedy}"
                )
        found = find_column(self.items, name)
        if found is None:
            others = self.items.columns[len(self.spec.item) :]
            hint = f"{suggestion(name, others)} Or give" if len(others) else "Give"
            raise InputError(
                f"`{key}` needs the column {name!r}, which neither {self.source} nor an item table "
                f"has. {hint} it beside {self.spec.item[0]!r} in a table, and name that in `items`."
            )
        return self.items[found]

    def testlets(self) -> pd.Series | None:
        """Each item's testlet or NaN, if the data say, whether or not a model is to use them."""
        found = find_column(self.items, self.spec.testlet)
        if found is None or absent(self.items[found]).all():
            return None
        return self.items[found].mask(absent(self.items[found]))

    def of_persons(self, chosen: NDArray[np.bool_]) -> Self:
        """These persons alone, and the items that they answered."""
        rows = self.rows[chosen[self.person]]
        return replace(self, rows=rows).narrowed(chosen)

    def narrowed(self, persons: NDArray[np.bool_]) -> Self:
        """Without the other persons, who must have no rows, and without items that have none."""
        items = np.bincount(self.item, minlength=len(self.items)) > 0
        item_number = np.cumsum(items) - 1
        seen = self.scores_seen[items[self.scores_seen["item"]]]
        if persons.all() and items.all():
            return replace(self, rows=self.rows.reset_index(drop=True))
        return replace(
            self,
            rows=self.rows.assign(
                person=(np.cumsum(persons) - 1)[self.person], item=item_number[self.item]
            ).reset_index(drop=True),
            persons=self.persons[persons],
            items=self.items[items],
            scores_seen=seen.assign(item=item_number[seen["item"]]),
        )
