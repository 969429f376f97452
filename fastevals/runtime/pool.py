"""The thread pool.

Numba's own parallel back ends abort when called from several threads or after a fork, so serial
kernels run on plain threads. The calling thread works too, and so sees Ctrl-C between tasks.
"""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fastevals._errors import require_whole

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 256
_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # versions 2 and 1
requested_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@lru_cache(maxsize=1)
def _executor(workers: int) -> ThreadPoolExecutor:
    """All callers share its threads, which end once another number of them is asked for."""
    return ThreadPoolExecutor(workers, thread_name_prefix="fastevals")


if hasattr(os, "register_at_fork"):
    # A child inherits the executor's records but none of its threads.
    os.register_at_fork(after_in_child=_executor.cache_clear)


def thread_count() -> int:
    return chosen_threads() or min(_usable_cpus(int(time.monotonic())), _MOST_THREADS)


@lru_cache(maxsize=1)
def _usable_cpus(second: int) -> int:
    """Within the affinity and a container's quota, which may change, so each `second` asks anew."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cpus = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    for files in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # there is no such quota, or it is "max"
            quota, period = map(int, " ".join((_CGROUP / f).read_text() for f in files).split())
            return min(cpus, math.ceil(quota / period)) if quota > 0 else cpus
    return cpus


def chosen_threads(threads: int | None = None) -> int | None:
    """As given, or by an enclosing call, or by the environment. None leaves it to the CPUs."""
    if threads is not None:
        return min(require_whole("threads", threads, 1), _MOST_THREADS)
    if requested := requested_threads.get():
        return requested
    if setting := os.environ.get("FASTEVALS_THREADS", "").strip():
        number = int(setting) if setting.isdecimal() else setting
        return min(require_whole("FASTEVALS_THREADS", number, 1), _MOST_THREADS)
    return None


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    token = requested_threads.set(chosen_threads(threads))
    try:
        yield
    finally:
        requested_threads.reset(token)


def run(
    task: Callable[[Item], Result], items: Sequence[Item], *, in_parallel: bool = True
) -> list[Result]:
    """`task` of each item, in order.

    Tasks that run in parallel share out the threads, so calls of `run` inside them are serial.
    Without `in_parallel` the tasks take turns on the calling thread, and each may use every thread.
    """
    threads = thread_count() if in_parallel and len(items) > 1 else 1
    if threads == 1:
        return [task(item) for item in items]

    results: list[Any] = [None] * len(items)
    waiting = list(reversed(range(len(items))))
    float_errors: dict[str, Any] = dict(np.geterr())

    def work() -> None:
        try:
            with using_threads(1), np.errstate(**float_errors):
                while (index := _next(waiting)) is not None:
                    results[index] = task(items[index])
        finally:
            waiting.clear()  # after an error or Ctrl-C, no thread starts another task

    futures: list[Future[None]] = []
    with suppress(RuntimeError):  # no new threads, as while Python exits: work alone
        executor = _executor(threads - 1)
        futures.extend(executor.submit(work) for _ in range(min(threads, len(items)) - 1))
    work()
    for future in futures:
        if not future.cancel():
            future.result()
    return results


def _next(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None
