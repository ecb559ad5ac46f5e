"""The failures that a user can act on. Each message gives the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class IrtStanError(Exception):
    """Something outside the input went wrong: the toolchain, the sampler or the time limit."""


class InputError(IrtStanError, ValueError):
    """The data or the run's settings are at fault."""


class FitTimeoutError(IrtStanError, TimeoutError):
    """A fit passed its `timeout`."""


def some_of(names: Iterable[object], most: int = 8) -> str:
    """A list for a message, cut short if it is long."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    choices = list(known)
    folded = {choice.casefold(): choice for choice in choices}
    nearest = [folded[name] for name in get_close_matches(word.casefold(), folded, n=1)]
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {some_of(choices, 30)}."
