"""`normal` responses may be of any size, so they are fitted in units of their own spread.

Ability takes that unit too if `normal` items fix its scale. Beside another family with fixed
slopes, the model itself says that the responses are in logits.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.model.blocks import BLOCKS, Draws
from irt_stan.model.families.likelihood import Likelihood
from irt_stan.model.families.normal import Normal
from irt_stan.model.problem import Problem

_ALSO_LENGTHS = ("step", "explained_sd", "factor_explained_sd", "shift", "factor_shift")


def with_units(
    likelihoods: Sequence[Likelihood], rule: Ints, free_slope: Mask, item: Ints, value: Floats
) -> list[Likelihood]:
    """The unit is the responses' SD within items: by rule, or for all that have fixed slopes."""
    is_normal, found = np.array([isinstance(own, Normal) for own in likelihoods]), list(likelihoods)
    if not is_normal.any():
        return found
    squares = (value - pd.Series(value).groupby(item).transform("mean").to_numpy()) ** 2
    for number in np.unique(rule[is_normal]):
        own = rule == number
        alike = own if free_slope[own].any() else ~free_slope
        unit = float(np.sqrt(squares[alike[item]].mean())) if is_normal[alike].all() else 1.0
        sized = {"unit": unit or 1.0, "origin": float(value[own[item]].mean())}
        for at in np.flatnonzero(own):
            found[at] = replace(found[at], **sized)  # type: ignore[arg-type]
    return found


class Units:
    """`of_item` is each one's unit of eta."""

    def __init__(self, problem: Problem) -> None:
        self._problem, items = problem, problem.items
        each = [own.unit if isinstance(own, Normal) else 1.0 for own in items.likelihoods]
        self.of_item = np.array(each)[items.likelihood]
        self.of_ability = float(np.append(self.of_item[~items.has_free_slope], 1)[0])
        self.are_standard = bool((self.of_item == 1).all())

    @property
    def log_jacobian(self) -> float:
        problem = self._problem
        if self.are_standard:
            return 0.0
        return -float(problem.sample.weight[problem.person] @ np.log(self.of_item)[problem.item])

    def of(self, block: str) -> Floats | float:
        items = self._problem.items
        own = items.parameters.get("slope" if block == "intercept" else block)
        if own and block in ("slope", "intercept", "dispersion", "testlet_slope"):
            return self.of_item[own.first_entry[0]] / self.of_ability ** (block == "slope")
        is_length = block in _ALSO_LENGTHS or (block in BLOCKS and BLOCKS[block].scale_power == 1)
        return self.of_ability if is_length else 1.0

    def restored(self, blocks: Draws, power: int = 1) -> Draws:
        """In the responses' own units, or with a power of -1 the other way."""
        return {
            name: (own * self.of(name) ** power).astype(own.dtype) for name, own in blocks.items()
        }

    def standardised(self) -> Problem:
        problem, latent = self._problem, self._problem.latent
        if self.are_standard:
            return problem
        given = {name: own.given for name, own in problem.items.parameters.items()}
        items = problem.items.with_given(self.restored(given, -1))
        if (severity := items.parameters.get("severity")) and severity.centre:
            centre = severity.centre._replace(mean=severity.centre.mean / self.of_ability)
            items = items.with_parameter(replace(severity, centre=centre))
        sds = {n: getattr(latent, n) / self.of_ability for n in ("fixed_sd", "fixed_testlet_sd")}
        value = problem.observed.value / self.of_item[problem.item]
        observed = problem.observed._replace(value=value)
        return replace(problem, items=items, latent=replace(latent, **sds), observed=observed)
