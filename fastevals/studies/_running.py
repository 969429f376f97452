"""The setting that every verb runs in, with a progress bar that appears once work takes a while."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from fastevals.runtime.pool import using_threads
from fastevals.runtime.progress import quietly, reporting_to

_DELAY_SECONDS = 1.0


def _is_watched() -> bool:
    """Whether a person is at a terminal or a notebook."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or bool(sys.stderr and sys.stderr.isatty())


class _ProgressBar:
    """`forced` shows it from the start, and wherever standard error leads."""

    def __init__(self, forced: bool) -> None:
        self._forced = forced
        self._due = time.monotonic() + (0 if forced else _DELAY_SECONDS)
        self._lock = threading.Lock()
        self._display: Any = None
        self._closed = False

    def start_job(self, what: str, total: int) -> Callable[[int], None]:
        done = 0

        def advance(amount: int) -> None:
            nonlocal done
            with self._lock:
                done += amount
                if self._display is None and time.monotonic() >= self._due and not self._closed:
                    self._open()
                if self._display is not None and not self._closed:
                    task = self._display.task_ids[0]
                    self._display.update(task, description=what, total=total, completed=done)

        return advance

    def _open(self) -> None:
        if not (self._forced or _is_watched()):
            self._closed = True
            return
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        self._display = Progress(
            console=console,
            transient=console.is_terminal or console.is_jupyter,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._display.add_task("")
        self._display.start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._display is not None:
                self._display.stop()


@contextmanager
def running(threads: int | None, progress: bool | None = None) -> Iterator[None]:
    """0/0 is how a formula says "undefined", so NumPy's warnings are off."""
    with (
        using_threads(threads),
        np.errstate(all="ignore"),
        quietly(progress is False),
        closing(_ProgressBar(forced=bool(progress))) as bar,
        reporting_to(None if progress is False else bar.start_job),
    ):
        yield
