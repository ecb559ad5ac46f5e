"""A fit's outputs with a number in place of each person's id."""

import re

import pandas as pd

from irt_stan.analysis.comparison.disclosure import personal_values
from irt_stan.data.ids import id_labels
from irt_stan.data.table import find_column
from irt_stan.model.blocks import BLOCKS
from irt_stan.reports.labels import id_columns
from irt_stan.reports.redaction import STRUCK, redacted
from irt_stan.store.outputs import Outputs

_FIRST_AFTER_IDS = {
    "persons": "theta",
    "person_fit": "n_responses",
    "leaderboard": "rank",
    "passes": "k",
}
_LEVELS = {
    **dict.fromkeys(("boundaries", "signed_error", "compression"), ("by", "level")),
    **dict.fromkeys(("dif", "dif_steps"), ("by", "group", "reference")),
    "groups": ("by", "group"),
    "dif_groups": ("by", "group"),
    "regression": ("column", "level", "reference"),
}
_FILTER = re.compile(r"(dropped: (.+?) is (?:not )?)(.*)", re.DOTALL)

type Tables = dict[str, pd.DataFrame]


def without_person_ids(outputs: Outputs) -> Outputs:
    """Persons are numbered from the ablest, since the order of ids could give them away."""
    tables = dict(outputs.tables)
    persons = tables["persons"].sort_values("theta", ascending=False, kind="stable")
    labels = _labels(persons, "theta")
    noun = "No." if labels.str.fullmatch(r"Person \d+").any() else "Person"
    numbers = {label: f"{noun} {n}" for n, label in enumerate(labels.tolist(), 1)}
    scale = outputs.summary.get("reporting_scale") or {}
    on_scale = ["scaled", "scaled_sd"] * bool(scale.get("sd")) + ["level"] * bool(
        scale.get("cut_scores")
    )
    tables["persons"] = persons.loc[:, :"raw_score"].join(persons.filter(["component", *on_scale]))
    for name in _FIRST_AFTER_IDS.keys() & tables.keys():
        table, first = tables[name], _FIRST_AFTER_IDS[name]
        person = _labels(table, first).map(numbers).rename("person")
        tables[name] = pd.concat([person, table.loc[:, first:]], axis=1)
    _rename(tables, "pairs", ["higher", "lower"], numbers)
    _rename(tables, "contrast", ["person"], numbers)
    _rename_parameters(tables, "theta", numbers)
    _rename_parameters(tables, "factor_theta", _by_factor(tables, numbers))
    _number_levels(tables, persons)
    _number_raters(tables, persons)
    if (nodes := tables.get("graph_nodes")) is not None:
        # No numbers here: the boxes are laid out in the order of the ids.
        label = nodes["label"].mask(nodes["graph"] == "persons", "persons")
        tables["graph_nodes"] = nodes.assign(label=label)
    links, rows = tables["connectivity"], tables["rows"]
    of_persons = links["graph"].str.startswith("persons")
    tables["connectivity"] = links.assign(between=links["between"].mask(of_persons, ""))
    outcomes = [_without_filter_values(text, persons, tables["items"]) for text in rows["outcome"]]
    tables["rows"] = rows.assign(outcome=outcomes)
    # In a transposed table, a column that was taken for the items' attribute may be a person.
    columns = {*persons.columns} - {*tables["items"].columns}
    return redacted(Outputs(outputs.summary, tables), numbers, columns)


def _by_factor(tables: Tables, new: dict[str, str]) -> dict[str, str]:
    factors = tables["factors"]["factor"].unique() if "factors" in tables else ()
    return {f"{a}: {f}": f"{b}: {f}" for a, b in new.items() for f in factors} or new


def _labels(table: pd.DataFrame, first_other: str) -> pd.Series:
    return pd.Series(id_labels(id_columns(table, first_other)), index=table.index)


def _rename(
    tables: Tables, name: str, columns: list[str], new: dict[str, str], **where: str
) -> None:
    if set(columns) <= set(table := tables.get(name, pd.DataFrame())):
        own = (table[list(where)] == list(where.values())).all(axis="columns")
        changed = {c: table[c].mask(own, table[c].map(lambda x: new.get(x, x))) for c in columns}
        tables[name] = table.assign(**changed)


def _rename_parameters(tables: Tables, block: str, new: dict[str, str]) -> None:
    _rename(tables, "convergence", ["slowest"], new, block=BLOCKS[block].title)
    _rename(tables, "parameters", ["of"], new, parameter=block)
    if "traces" in tables:
        traced = {f"{block}[{a}]": f"{block}[{b}]" for a, b in new.items()}
        _rename(tables, "traces", ["parameter"], traced)


def _column(persons: pd.DataFrame, name: str) -> tuple[pd.Series, set[str]]:
    """Its values, if it is the persons', and those of them that single a person out."""
    found = find_column(persons, f"{name}_given") or find_column(persons, name)
    column = persons[found].astype("str") if found else pd.Series(dtype="str")
    return column, personal_values(id_columns(persons, "theta"), column) if found else set()


def _number_levels(tables: Tables, persons: pd.DataFrame) -> None:
    """A name or an address that is used as a group is as good as an id."""
    for name in _LEVELS.keys() & tables.keys():
        key, *columns = _LEVELS[name]
        for by in tables[name][key].unique():
            column, personal = _column(persons, by)
            levels = [level for level in column.unique() if level in personal]
            new = {level: f"Group {n}" for n, level in enumerate(levels, 1)}
            _rename(tables, name, columns, new, **{key: by})
            if name in ("regression", "groups"):
                terms = {f"{by}: {a}": f"{by}: {b}" for a, b in new.items()}
                _rename(tables, name, ["covariate"], terms)
                _rename_parameters(tables, "coefficient", _by_factor(tables, terms))
                for block in ("group_mean", "group_sd"):
                    _rename_parameters(tables, block, _by_factor(tables, new))
            # Or the rows would still be in the order of the names.
            if new and name != "regression":
                own = tables[name][columns[0]].where(tables[name][key] == by, "")
                last = own.map({group: n for n, group in enumerate(new.values(), 1)}).fillna(0)
                tables[name] = tables[name].iloc[last.argsort(kind="stable")]


def _number_raters(tables: Tables, persons: pd.DataFrame) -> None:
    """Where persons mark each other, a rater's name is a person's."""
    if (raters := tables.get("raters")) is None:
        return
    of_persons = {*_labels(persons, "theta"), *id_columns(persons, "theta").stack()}
    if raters["rater"].isin(of_persons).any():
        tables["raters"] = raters = raters.sort_values("severity", ascending=False, kind="stable")
        new = {name: f"Rater {n}" for n, name in enumerate(raters["rater"], 1)}
        _rename(tables, "raters", ["rater"], new)
        _rename_parameters(tables, "severity", new)


def _without_filter_values(outcome: str, persons: pd.DataFrame, items: pd.DataFrame) -> str:
    """A filter's values are not quoted. Those of items are kept, and those that persons share."""
    if not (found := _FILTER.fullmatch(outcome)):
        return outcome
    column, personal = _column(persons, found[2])
    if column.empty and find_column(items, found[2]) is not None:
        return outcome
    shared = {*column, "true", "false"} - personal
    return outcome if shared.issuperset(found[3].split(" or ")) else found[1] + STRUCK
