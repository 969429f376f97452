"""The `fastevals` command. Its flags are public; this package is not.

Until `main` runs, only the standard library is imported, so that a broken installation also ends
with the status of an error. Standard output and error may be closed, full or short of characters.
"""

import gc
import io
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TextIO

from fastevals._errors import InputError
from fastevals.cli.wording import with_flags
from fastevals.results.view import visible

ERROR, INTERRUPTED = 2, 130  # exit statuses


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status. Without `arguments`, the process is the command's own, and ends with it."""
    if arguments is not None:
        return _status_of(arguments)
    status = _status_of(sys.argv[1:])
    gc.freeze()  # or else Python searches all the modules for cycles as it exits
    return status


def _status_of(arguments: Sequence[str]) -> int:
    """Nothing may escape, or Python would exit with the 1 of a failed gate."""
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            encoding = None if sys.stdout.isatty() else "utf-8"  # which holds any label in a pipe
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return _run(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except SystemExit:  # a library's own status would be taken for a verdict
        return ERROR
    except Exception as error:
        explain(error)
        return ERROR


def _run(arguments: Sequence[str]) -> int:
    from cyclopts import CycloptsError

    from fastevals.cli.app import app
    from fastevals.cli.config import with_config
    from fastevals.cli.overwriting import protect_files

    arguments = with_config(arguments)
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        raise InputError(str(error)) from error
    name = command.__name__
    protect_files(bound.arguments, name in ("accumulate", "merge"), may_update=name == "merge")
    if command in (app.help_print, app.version_print):
        write_out(lambda: command(*bound.args, **bound.kwargs))
        return 0
    return int(command(*bound.args, **bound.kwargs) or 0)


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
    message = with_flags(str(error)) if isinstance(error, InputError) else str(error)
    say(f"fastevals: error: {visible(message or type(error).__name__)}")


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if issubclass(category, UserWarning) and not issubclass(category, DeprecationWarning):
        say(f"fastevals: warning: {visible(with_flags(str(message)))}")


def _discard(stream: TextIO) -> None:
    """Python flushes the stream again as it exits, and a failure there would change the status."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
