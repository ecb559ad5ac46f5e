"""The settings for items that shift: between groups, or away from their anchored values."""

from irt_stan.spec.section import Columns, NotNegative, Section, Value


class ShiftLimits(Section):
    """A shift is flagged if its interval excludes 0 and it is this many SDs of ability or more."""

    least_shift: NotNegative = 0.2


class DifSpec(ShiftLimits):
    by: Columns
    reference: dict[str, Value] = {}
