"""Right or wrong with a floor, the 3PL: P(1) = guessing + (1 - guessing) logistic(eta)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from irt_stan.arrays import Floats
from irt_stan.errors import InputError
from irt_stan.model.families.binary import Binary, logistic, softplus
from irt_stan.model.families.likelihood import Observed
from irt_stan.model.families.scored import Scored
from irt_stan.model.parameters import Entries, Free, Item, ItemValues, Link, Parameter
from irt_stan.spec.fit import ItemRule

LOGIT = Link("logit", logit, expit, lambda chance: 1 / (chance * (1 - chance)))


def _entries(item: Item) -> Entries:
    given = item.rule.guessing
    if given is not None:
        return [_in_column(item, given) if isinstance(given, str) else given]
    if item.has_priors:
        return [Free(f"{item.rule_name}: {item.name}", "guessing_mean", pool=item.rule_name)]
    return [Free(item.rule_name, "guessing_mean")]


def _in_column(item: Item, column: str) -> float:
    text = item.attribute(column, "guessing")
    try:
        if 0 <= (chance := float(text.replace(",", "."))) < 1:
            return chance
    except ValueError:
        pass
    raise InputError(
        f"`guessing`: item {item.name!r} has {text!r} in the column {column!r}. Write a chance "
        "from 0 to under 1 there, such as 0.25 for four options."
    )


GUESSING = Parameter(
    "guessing",
    "chances of guessing",
    "guessing_group",
    _entries,
    LOGIT,
    typical=0.2,
    is_shared=True,
    mml_note="The 3pl items of a rule share one chance of guessing, since mml can seldom tell an "
    "item's own from its difficulty. Set `guessing` to fix it, or use hmc for one an item.",
)


@dataclass(frozen=True)
class Guessing(Scored):
    code = 7
    parameters = (GUESSING,)
    options = Scored.options | {"guessing"}

    @classmethod
    def for_item(cls, rule: ItemRule, highest_score: int) -> Self:
        Binary.for_item(rule, highest_score)  # which refuses more than two categories
        return cls()

    def log_density(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        chance = item["guessing"]
        right = np.log(chance + (1 - chance) * logistic(eta) + 1e-300)
        return np.where(observed.value == 1, right, np.log1p(-chance) - softplus(eta))

    def least_information(self, observed: Observed, eta: Floats, item: ItemValues) -> Floats:
        return self.eta_information(eta, item, None)
