"""Standard output and error, which may be closed, full or short of characters."""

import io
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any, TextIO

from fastevals._errors import InputError
from fastevals.results.view import visible

ERROR = 2  # the exit status


def prepare_streams() -> None:
    """A terminal keeps its encoding. A pipe gets UTF-8, which holds any label."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def write_out(write: Callable[[], object]) -> None:
    """Let `write` print. A reader that has seen enough, such as `head`, is no error."""
    if sys.stdout is None:
        raise InputError("Standard output is closed. Write to a file with -o.")
    try:
        write()
        sys.stdout.flush()
    except SystemExit:  # Rich's answer to a closed pipe
        _discard(sys.stdout)
    except OSError as error:
        _discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write to standard output: {error.strerror}.") from error


def say(message: str) -> None:
    """To standard error, whose state must not change the exit status."""
    if sys.stderr is not None:
        try:
            print(message, file=sys.stderr, flush=True)
        except OSError:
            _discard(sys.stderr)


def explain(error: Exception) -> None:
    """A line for what the user can mend, after a traceback for anything else."""
    if not isinstance(error, InputError | ImportError | OSError | MemoryError):
        say("".join(traceback.format_exception(error)).rstrip())
    say(f"fastevals: error: {visible(str(error) or type(error).__name__)}")


def show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if issubclass(category, UserWarning) and not issubclass(category, DeprecationWarning):
        say(f"fastevals: warning: {visible(str(message))}")


def _discard(stream: TextIO) -> None:
    """Python flushes the stream again as it exits, and a failure there would change the status."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
