"""Reporting work done, to whoever is listening."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

Advance = Callable[[int], None]
Listener = Callable[[str, int], Advance]
"""Told of a job and its size, it returns what to call as parts of the job are done."""

listening: ContextVar[Listener | None] = ContextVar("progress", default=None)
is_quiet: ContextVar[bool] = ContextVar("quiet", default=False)


@contextmanager
def reporting_to(listener: Listener | None) -> Iterator[None]:
    token = listening.set(listener)
    try:
        yield
    finally:
        listening.reset(token)


def start_job(what: str, total: int) -> Advance:
    listener = listening.get()
    return listener(what, total) if listener else lambda done: None


@contextmanager
def waiting_for(what: str) -> Iterator[None]:
    """A line on a terminal while it lasts. Any call can have to wait, so it needs no listener."""
    is_main = threading.current_thread() is threading.main_thread()

    def show(line: str) -> None:
        with suppress(AttributeError, OSError, ValueError):  # no standard error, or a closed one
            if is_main and not is_quiet.get() and sys.stderr.isatty():
                print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    show(what)
    try:
        yield
    finally:
        show("")
