"""The setting that every verb runs in, with a progress bar that appears once work takes a while."""

import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fastevals.runtime.pool import chosen_threads, requested_threads
from fastevals.runtime.progress import is_quiet, listening

_DELAY_SECONDS = 1.0


def _is_watched() -> bool:
    """Whether a person is at a terminal or a notebook."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or bool(sys.stderr and sys.stderr.isatty())


class running:
    """0/0 is how a formula says "undefined", so NumPy's warnings are off.

    With `progress`, the bar shows from the start, and wherever standard error leads.
    """

    _display: Any = None
    _closed = False

    def __init__(self, threads: int | None, progress: bool | None = None) -> None:
        self._threads, self._progress = chosen_threads(threads), progress
        self._due = time.monotonic() + (0 if progress else _DELAY_SECONDS)
        self._lock, self._float_errors = threading.Lock(), np.errstate(all="ignore")

    def __enter__(self) -> None:
        self._float_errors.__enter__()
        self._tokens: tuple[Any, ...] = (
            requested_threads.set(self._threads),
            is_quiet.set(self._progress is False or is_quiet.get()),
            listening.set(None if self._progress is False else self.start_job),
        )

    def __exit__(self, *error: Any) -> None:
        for token in self._tokens:
            token.var.reset(token)
        self._float_errors.__exit__(*error)
        with self._lock:
            self._closed = True
            if self._display is not None:
                self._display.stop()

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
        if not (self._progress or _is_watched()):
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
