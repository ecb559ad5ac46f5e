"""The summary and tables of a run, which are all that its report needs."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from irt_stan.store.folder import Json, read_json
from irt_stan.store.tables import read_table, write_table


@dataclass(frozen=True)
class Outputs:
    summary: Json
    tables: dict[str, pd.DataFrame]

    def parts(self) -> list["Outputs"]:
        """One for each fit: several if the components of disconnected data were fitted apart."""
        if "components" not in self.summary:
            return [self]
        return [
            Outputs(summary, self._tables_of(summary["component"]))
            for summary in self.summary["components"]
        ]

    def _tables_of(self, component: int) -> dict[str, pd.DataFrame]:
        own = {
            name: table[table["component"].isin([component])]
            for name, table in self.tables.items()
            if "component" in table.columns
        }
        return {name: table for name, table in own.items() if len(table)}


def write_tables(out: Path, tables: dict[str, pd.DataFrame]) -> dict[str, dict[str, str]]:
    """Returns what the manifest keeps under `tables`."""
    return {name: write_table(out / f"{name}.csv", table) for name, table in tables.items()}


def read_outputs(out: Path) -> Outputs:
    summary = read_json(out, "summary.json")
    types = read_json(out, "manifest.json")["tables"]
    return Outputs(summary, {name: read_table(out / f"{name}.csv", types[name]) for name in types})


def has_table(out: Path, name: str) -> bool:
    return name in read_json(out, "manifest.json")["tables"]


def saved_table(out: Path, name: str) -> pd.DataFrame:
    """One table alone, since the others may be large."""
    return read_table(out / f"{name}.csv", read_json(out, "manifest.json")["tables"][name])
