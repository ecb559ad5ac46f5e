"""Array work spread over the cores that this process may use."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache

import psutil
from threadpoolctl import ThreadpoolController

_WORKER, _MOST_THREADS = "irt_stan worker", 8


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
    work: Callable[[Task], Result], tasks: Iterable[Task]
) -> Iterator[Result]:
    """As `map`. Tasks are made in this thread, in order, and only as threads come free."""
    most = min(len(tasks), _MOST_THREADS) if isinstance(tasks, Sized) else _MOST_THREADS
    count = min(cores(), most) if most > 1 else 1
    if count <= 1 or threading.current_thread().name.startswith(_WORKER):
        yield from map(work, tasks)
        return
    waiting: deque[Future[Result]] = deque()
    with _libraries().limit(limits=1), ThreadPoolExecutor(count, _WORKER) as pool:
        for task in tasks:
            # In the caller's context, where NumPy keeps which errors to ignore.
            waiting.append(pool.submit(copy_context().run, work, task))
            if len(waiting) > count:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


@contextmanager
def meanwhile[Result](work: Callable[[], Result]) -> Iterator[Future[Result]]:
    """Does `work` beside the block, which waits for it to end."""
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(copy_context().run, work)
