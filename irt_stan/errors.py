"""The failures that a user can act on. Each message gives the cause and the remedy."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches


class IrtStanError(Exception):
    """Something outside the input went wrong: the toolchain, the sampler or the time limit."""


class InputError(IrtStanError, ValueError):
    """The data or the run's settings are at fault."""


class FitTimeoutError(IrtStanError, TimeoutError):
    """A fit passed its `timeout`."""


def from_the_system(error: OSError | MemoryError) -> IrtStanError:
    if isinstance(error, MemoryError):
        cause = "Memory ran out. Close other programs, or ask for fewer `draws` or persons"
    elif error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        cause = (
            f"The disk is full ({error.filename or error.strerror}). Free some space for the run's "
            "folder and for the temporary folder, which TMPDIR names"
        )
    else:
        cause = f"{error}. Check the path, and that you may write there"
    return IrtStanError(f"{cause}, and try again. The last whole results are kept.")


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
