"""A fit's outputs with a number in place of each person's id."""

import re

import pandas as pd

from irt_stan.model.fit import BLOCKS
from irt_stan.responses.ids import id_labels
from irt_stan.store.folder import Json
from irt_stan.store.outputs import Outputs

_FIRST_AFTER_IDS = {"persons": "theta", "person_fit": "n_responses", "leaderboard": "rank"}
_ABILITIES = BLOCKS["theta"].title


def without_person_ids(outputs: Outputs) -> Outputs:
    """Persons are numbered from the ablest, since the order of ids could give them away."""
    tables = dict(outputs.tables)
    persons = tables["persons"].sort_values("theta", ascending=False, kind="stable")
    numbers = {label: f"Person {n}" for n, label in enumerate(_labels(persons, "theta"), 1)}
    tables["persons"] = persons
    for name in _FIRST_AFTER_IDS.keys() & tables.keys():
        table, first = tables[name], _FIRST_AFTER_IDS[name]
        rest = table.iloc[:, list(table.columns).index(first) :].drop(
            columns="person", errors="ignore"
        )
        tables[name] = pd.concat(
            [_labels(table, first).map(numbers).rename("person"), rest], axis=1
        )

    def rename(name: str, column: str, where: tuple[str, str] | None = None) -> None:
        if column in (table := tables.get(name, pd.DataFrame())):
            own = table[where[0]] == where[1] if where else True
            changed = table[column].map(numbers).where(own & table[column].isin(numbers))
            tables[name] = table.assign(**{column: changed.fillna(table[column]).astype("str")})

    rename("pairs", "higher")
    rename("pairs", "lower")
    rename("contrast", "person")
    rename("convergence", "slowest", ("block", _ABILITIES))
    rename("graph_nodes", "label", ("graph", "persons"))
    if "convergence" in tables:
        by_block = tables["convergence"]
        of_factors = by_block["block"] == BLOCKS["factor_theta"].title
        tables["convergence"] = by_block.assign(slowest=by_block["slowest"].mask(of_factors, ""))
    if "traces" in tables:
        traced = {f"theta[{label}]": f"theta[{number}]" for label, number in numbers.items()}
        parameter = tables["traces"]["parameter"].map(lambda name: traced.get(name, name))
        numbered = "factor_theta " + pd.Series(
            pd.factorize(parameter)[0] + 1, parameter.index
        ).astype("str")
        parameter = parameter.mask(parameter.str.startswith("factor_theta["), numbered)
        tables["traces"] = tables["traces"].assign(parameter=parameter)
    ids = [name.casefold() for name in persons.columns[: list(persons.columns).index("theta")]]
    for name in {"boundaries", "signed_error", "compression"} & tables.keys():
        tables[name] = tables[name][~tables[name]["by"].str.casefold().isin(ids)]
    links = tables["connectivity"]
    of_persons = links["graph"].str.startswith("persons")
    tables["connectivity"] = links.assign(between=links["between"].mask(of_persons, ""))
    return Outputs(_summary(outputs.summary), tables)


def _labels(table: pd.DataFrame, first_other: str) -> pd.Series:
    ids = table.iloc[:, : list(table.columns).index(first_other)]
    return pd.Series(id_labels(ids), index=table.index)


def _summary(summary: Json) -> Json:
    """A failure to converge names the worst members of its block."""
    named = re.compile(
        rf"(on {_ABILITIES}(?: by factor)? for [\d,]+ of [\d,]+), worst .*(: R-hat)", re.DOTALL
    )
    changed = summary | {"failures": [named.sub(r"\1\2", text) for text in summary["failures"]]}
    if "components" in summary:
        changed["components"] = [_summary(part) for part in summary["components"]]
    return changed
