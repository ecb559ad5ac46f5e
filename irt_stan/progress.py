"""Progress messages for long work. They go to the `irt_stan` logger."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("irt_stan")


class Meter:
    """Says how far a long step has come, every few seconds. A quick step says nothing."""

    def __init__(self, what: str, total: int, every: float = 10.0) -> None:
        self._what, self._total, self._every = what, total, every
        self._started = self._last = time.monotonic()
        self._first: tuple[float, int] | None = None

    def update(self, done: int) -> None:
        now = time.monotonic()
        if now - self._last < self._every:
            return
        self._last = now
        if not 0 < done < self._total:
            log.info("  %s: %.0f s so far", self._what, now - self._started)
            return
        # The pace is taken from the first sign of progress, since warm-up shows none.
        self._first = self._first or (now, done)
        since, gained = now - self._first[0], done - self._first[1]
        outlook = f", about {since * (self._total - done) / gained:,.0f} s left" if gained else ""
        log.info("  %s: %d%%%s", self._what, 100 * done // self._total, outlook)


@contextmanager
def shown(show: bool = True) -> Iterator[None]:
    """Print progress to standard error, unless the logger already has a handler of its own."""
    if not show or log.handlers:
        yield
        return
    handler = logging.StreamHandler(sys.stderr)
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
