"""Array work spread over the cores that this process may use."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import psutil
from threadpoolctl import ThreadpoolController

_WORKER, _MOST_THREADS = "irt_stan worker", 8
_MOST_VALUES_IN_HAND = 3_000_000


def cores() -> int:
    """On a cluster, those of the job and not of the machine."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


@cache
def _libraries() -> ThreadpoolController:
    """Those with threads of their own. Finding them takes longer than many a task."""
    import scipy.linalg  # noqa: F401 - which brings a BLAS of its own

    return ThreadpoolController()


def in_threads[Task, Result](
    work: Callable[[Task], Result], tasks: Iterable[Task], values_each: int = 1
) -> Iterator[Result]:
    """As `map`. Tasks are made in this thread, in order, and only as threads come free.

    `values_each` is the size of a task's arrays. Large ones get fewer threads, to spare memory.
    """
    most = len(tasks) if isinstance(tasks, Sized) else _MOST_THREADS
    count = min(cores(), most, _MOST_THREADS, _MOST_VALUES_IN_HAND // values_each)
    if count <= 1 or threading.current_thread().name.startswith(_WORKER):
        yield from map(work, tasks)
        return
    waiting: deque[Future[Result]] = deque()
    with _libraries().limit(limits=1), ThreadPoolExecutor(count, _WORKER) as pool:
        for task in tasks:
            waiting.append(pool.submit(work, task))
            if len(waiting) > count:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)
