"""The settings of a short form."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from irt_stan.spec.section import Numbers, Positive, Section


class ShortFormSpec(Section):
    length: Annotated[int, Field(ge=1)] | None = None
    budget: Positive | None = None
    cost: str | None = None
    ability: Numbers | None = None

    @model_validator(mode="after")
    def _has_one_limit_and_a_range(self) -> Self:
        if (self.length is None) == (self.budget is None):
            raise ValueError("give either `length`, a number of items, or `budget`, a total cost")
        if self.cost is not None and self.budget is None:
            raise ValueError("`cost` needs a `budget` in its units. Give that in place of `length`")
        if self.ability and (len(self.ability) > 2 or self.ability[0] > self.ability[-1]):
            raise ValueError("`ability` is one value, or the low end of a range and then the high")
        return self
