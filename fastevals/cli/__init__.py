"""The `fastevals` command. Its flags are public; this package is not."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from fastevals._errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    from cyclopts import CycloptsError

    # Importing them registers their commands.
    from fastevals.cli import batch, comparisons, evaluation, report, runs, thresholds  # noqa: F401
    from fastevals.cli.app import app
    from fastevals.results.view import visible

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe's default may not hold users' labels

    def show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, UserWarning) and not issubclass(category, DeprecationWarning):
            print(f"fastevals: warning: {visible(str(message))}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except (InputError, CycloptsError, ImportError) as error:
        print(f"fastevals: error: {visible(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
