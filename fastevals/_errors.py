"""The one error for bad input, and the wording that messages share."""

import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import islice
from numbers import Integral, Real
from typing import Any, NamedTuple

CHANGED = "A column changed while it was in use. Pass a copy of it, or make a new Predictions."
ACCUMULATE_AGAIN = " For a state, that means accumulating its rows again."


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the fix.

    >>> import fastevals as fe
    >>> try:
    ...     fe.evaluate(y_true=[0, 1], y_pred=[0, 1, 1])
    ... except fe.InputError as error:
    ...     print(error)
    y_pred has 3 rows but y_true has 2. Rows pair by position, so give columns of one length.
    """

    __module__ = "fastevals"
    _bad_rows: "BadRows | None" = None


class NoRows(InputError):
    """Nothing is left to evaluate, which is an error everywhere but in one batch of many."""

    def __init__(self, message: str, dropped: int = 0) -> None:
        super().__init__(message)
        self.dropped = dropped


class BadRows(NamedTuple):
    """A fault in some rows of a column, of which the first is `row` and holds `value`.

    `where` says how many rows have it or, if only some were looked at, where they lie.
    """

    column: str
    fault: str
    where: str
    value: str
    row: int
    fix: str

    def error(self) -> InputError:
        error = InputError(
            f"{self.column} has {self.fault} in {self.where}, first {self.value} "
            f"at row {self.row:,} (counting from 0). {self.fix}"
        )
        error._bad_rows = self
        return error


@contextmanager
def explained(problem: str, fix: str, *kinds: type[Exception]) -> Iterator[None]:
    """A library's error of these kinds becomes an `InputError` that has its words in the middle."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except kinds as error:
        raise InputError(f"{problem}: {str(error).rstrip('.')}. {fix}".rstrip()) from error


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called the library."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("fastevals.", "numpy.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(values: Collection[object], most: int = 8) -> str:
    shown = ", ".join(repr(value) for value in islice(values, most))
    return f"{shown} and {len(values) - most:,} more" if len(values) > most else shown


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, if one is near."""
    by_folded = {option.casefold(): option for option in known}
    import difflib

    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option}={value!r} is not known. Use one of {listing(choices)}.")


def require_whole(option: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def require_between(option: str, value: Any, low: float, high: float) -> float:
    """`value` as a float, if it lies strictly between `low` and `high`."""
    is_number = type(value) is float or (not isinstance(value, bool) and isinstance(value, Real))
    if not (is_number and low < value < high and abs(value) < 1e308):  # an int may overflow a float
        raise InputError(f"{option} must be a number between {low} and {high}, not {value!r}.")
    return float(value)


def optional_import(module: str, package: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the package {package}: pip install {package}"
        ) from error
