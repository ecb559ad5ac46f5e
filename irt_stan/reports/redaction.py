"""Sentences from anywhere in the product, with no name that could be a person's.

A list of ids to strike out would never be whole, since a row that was dropped is in no table. So
whatever a sentence quotes is struck out, unless it is known to be the name of something else.
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from irt_stan.model.families import FAMILIES
from irt_stan.spec.fit import RunSpec
from irt_stan.store.outputs import Outputs

STRUCK = "\u2026"
_QUOTED = r"""(?<!\w)(?P<mark>['"])(?:\\.|(?!(?P=mark))[^\\])*(?<! )(?P=mark)(?!\w)"""
_SUBJECT = re.compile(
    r"(?i)\b(?:(person|abilities(?: by factor)?|row|column|id)"
    r"|item|testlet|domain|factor|anchor|pair|group|rater|severitie|difficultie|slope)s?\b"
)
_SENTENCES = ("notes", "failures", "conclusion", "finding", "advice", "reason", "note", "outcome")
_OF_OTHER_THINGS = (
    *("item", "items", "testlet", "factor", "task", "domain", "unit", "covariate", "of"),
    *("by", "level", "group", "variant", "run", "outside", "rater"),
)


def redacted(
    outputs: Outputs,
    persons: Mapping[str, str],
    columns: Collection[str] = (),
    all_known: bool = True,
) -> Outputs:
    """The tables' own cells must name nobody already.

    Args:
        persons: the names known to be theirs, with what to write instead.
        columns: further names that are no person's.
        all_known: whether `persons` has all who were fitted.
    """
    others = {*columns, *_settings()}
    for table in outputs.tables.values():
        others.update(*(table[name].unique() for name in _OF_OTHER_THINGS if name in table))
    # Bare, an id such as 7, A or Max cannot be told from the sentence's own words.
    bare = {name for name in persons if len(name) > 3 and not name.isalpha()} - others
    bare = {*filter(re.compile(r"[^\W\d]").search, bare)}
    lengths = {*map(len, bare)}

    def shown(found: re.Match[str]) -> str:
        if not found["mark"]:
            return persons[found[0]]
        name = found[0][1:-1]
        with suppress(UnicodeError):  # as `repr` wrote it
            name = name.encode("ascii", "backslashreplace").decode("unicode_escape")
        # A step is "item: 2", and a pair of factors "a and b".
        parts = [name] if name in others else re.split(" and |: ", re.sub(r": \d+$", "", name))
        # Where persons and items are both numbered, the last noun says which is meant.
        of_persons = any(_SUBJECT.findall(found.string, 0, found.start())[-1:])
        in_doubt = of_persons and name not in columns and (parts[0] in persons or not all_known)
        if others.issuperset(parts) and not in_doubt:
            return found[0]
        return persons.get(name, f"'{STRUCK}'")

    @cache
    def sentence(text: str) -> str:
        pieces = (text[at : at + length] for length in lengths for at in range(len(text)))
        present = sorted(bare.intersection(pieces), key=len, reverse=True)
        pattern = "|".join([_QUOTED, *(rf"(?<!\w){re.escape(name)}(?!\w)" for name in present)])
        return re.sub(rf"('{STRUCK}', )+(?='{STRUCK}')", "", re.sub(pattern, shown, text))

    def within(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: within(own, name) for name, own in value.items()}
        if isinstance(value, list):
            return [within(own, key) for own in value]
        return sentence(value) if key in _SENTENCES and isinstance(value, str) else value

    tables = {
        name: table.assign(**{key: table[key].map(sentence) for key in _SENTENCES if key in table})
        for name, table in outputs.tables.items()
    }
    return Outputs(within(outputs.summary), tables)


@cache
def _settings() -> set[str]:
    """The words that advice quotes."""
    others = "CSV UTF-8", "proposed_testlet", "proposed_domain"
    return {*re.findall(r"'([a-z_]+)'", str(RunSpec.model_json_schema())), *FAMILIES, *others}
