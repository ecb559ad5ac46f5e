"""Which items share a sigma."""

from collections.abc import Sequence

import numpy as np

from irt_stan.arrays import Ints
from irt_stan.families import family_named
from irt_stan.model.problem import FIXED, Dispersions
from irt_stan.responses.ids import natural_key
from irt_stan.responses.responses import Responses
from irt_stan.spec.fit import ItemRule, Prior


def build_dispersions(
    responses: Responses, rules: dict[str, ItemRule], rule: Ints, kept: Ints, pooled: bool
) -> Dispersions:
    """For the items `kept`, each with its `rule`. With no priors nothing is `pooled`."""
    names: list[str] = []
    of_item = np.full(len(kept), FIXED)
    level: list[int] = []
    level_priors: list[Prior] = []
    pool: list[int] = []
    pool_names: list[str] = []
    for number, (rule_name, spec) in enumerate(rules.items()):
        default_prior = family_named(spec.family).likelihood.dispersion_prior
        if default_prior is None:
            continue
        own = rule == number
        value = _grouping(responses, spec, kept[own])
        groups = sorted(set(value), key=natural_key)
        position = {group: len(names) + n for n, group in enumerate(groups)}
        of_item[own] = [position[group] for group in value]
        names += [f"{rule_name}: {group}" if group else rule_name for group in groups]
        prior = spec.dispersion_prior or default_prior
        if pooled and spec.dispersion_by == "item":
            level += [len(level_priors)] * len(groups)
            level_priors.append(prior)
            pool += [len(pool_names)] * len(groups)
            pool_names.append(rule_name)
        else:
            level += range(len(level_priors), len(level_priors) + len(groups))
            level_priors += [prior] * len(groups)
            pool += [FIXED] * len(groups)
    return Dispersions(
        names,
        of_item,
        np.array(level, dtype=int),
        level_priors,
        np.array(pool, dtype=int),
        pool_names,
    )


def _grouping(responses: Responses, rule: ItemRule, items: Ints) -> Sequence[str]:
    if rule.dispersion_by is None:
        return [""] * len(items)
    if rule.dispersion_by == "item":
        return list(responses.items.index[items])
    return list(responses.item_attribute(rule.dispersion_by, "dispersion_by").iloc[items])
