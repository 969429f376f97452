"""The `fastevals` command. Its flags are public; this package is not.

Until `main` runs, only the standard library is imported, so that a broken installation also ends
with the status of an error.
"""

import gc
import sys
import warnings
from collections.abc import Sequence

from fastevals._errors import InputError
from fastevals.cli.streams import ERROR, explain, prepare_streams, show_warning, write_out

INTERRUPTED = 130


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
        prepare_streams()
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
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
