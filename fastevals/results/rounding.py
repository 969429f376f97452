"""Writing numbers to the precision that their uncertainty warrants."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array

UNDEFINED = "–"
UNNAMED_MODEL = "model"
_COUNTS = {
    "n",
    "rows",
    "rows_lower",
    "rows_upper",
    "clusters",
    "size",
    "count",
    "tp",
    "fp",
    "fn",
    "tn",
}
_THRESHOLDS = {"threshold", "threshold_lower", "threshold_upper"}
_OF_OWN_DIGITS = {"margin", "level", "p_value", "p_adjusted"}
_ROUNDING = 1e-11  # numbers that differ by less, relative to their size, are taken as equal


class Rounded(NamedTuple):
    """A value and its interval or its ±, which is empty if there is none."""

    value: str
    interval: str

    def __str__(self) -> str:
        return f"{self.value} {self.interval}".strip()


def _written(numbers: list[float], uncertainty: float, digits: int) -> list[str]:
    """`numbers` down to the place of the `digits`-th significant digit of `uncertainty`."""
    if not 0 < uncertainty < math.inf:
        return [plain(number) for number in numbers]
    place = _place(uncertainty) - digits + 1
    largest = max((abs(number) for number in numbers if math.isfinite(number)), default=0)
    exponent = _place(largest) if largest else place
    place = max(place, exponent - 15)  # a float has no more digits
    if -5 <= exponent < 12:  # adding 0.0 turns -0.0 into 0.0
        return [f"{round(number, -place) + 0.0:,.{max(-place, 0)}f}" for number in numbers]
    decimals = max(exponent - place, 0)
    return [f"{number / 10.0**exponent:.{decimals}f}e{exponent}" for number in numbers]


def plain(number: float, gap: float = math.inf) -> str:
    """Four digits, or as many as tell it from a number that lies `gap` away."""
    if math.isnan(number):
        return UNDEFINED
    if 1000 <= abs(number) < 1e12:
        return f"{number:,.{max(-_place(gap), 0) if gap < 1 else 0}f}"
    digits = _place(abs(number)) - _place(gap) + 1 if gap < abs(number) < math.inf else 0
    return f"{number + 0.0:.{max(digits, 4)}g}"


def fixed(number: float, digits: int) -> str:
    """With so many decimal places."""
    return UNDEFINED if math.isnan(number) else f"{round(number, digits) + 0.0:,.{digits}f}"


def _place(number: float) -> int:
    """That of the first digit, as a power of ten."""
    return math.floor(math.log10(number))


def exact(number: float) -> str:
    """The shortest text that reads back as this number, so that a threshold can be copied."""
    return UNDEFINED if math.isnan(number) else str(number).removesuffix(".0")


def nearest_gaps(numbers: Array, landmarks: Sequence[float] = ()) -> Array:
    """How far each number of a table is from the nearest that it must not be mistaken for.

    Those are the others in its row and in its column, the `landmarks`, and 1, where shares end.
    """
    marks = np.broadcast_to([1.0, *landmarks], (len(numbers), len(landmarks) + 1))
    in_rows = _gaps_within_rows(np.hstack([numbers, marks]))[:, : numbers.shape[1]]
    return np.asarray(np.minimum(in_rows, _gaps_within_rows(numbers.T).T))


def _gaps_within_rows(numbers: Array) -> Array:
    order = numbers.argsort()
    ordered = np.take_along_axis(numbers, order, axis=1)
    with np.errstate(all="ignore"):
        is_step = np.diff(ordered) > _ROUNDING * np.abs(ordered[:, 1:])
        # Equal numbers share the neighbours of their run.
        below, above = np.full(numbers.shape, np.nan), np.full(numbers.shape, np.nan)
        below[:, 1:] = np.where(is_step, ordered[:, :-1], np.nan)
        above[:, :-1] = np.where(is_step, ordered[:, 1:], np.nan)
        below = np.fmax.accumulate(below, axis=1)
        above = np.fmin.accumulate(above[:, ::-1], axis=1)[:, ::-1]
        nearest = np.fmin(np.fmin(ordered - below, above - ordered), np.inf)
    return np.take_along_axis(nearest, order.argsort(), axis=1)


def _alone(value: float, gap: float, digits: int | None) -> str:
    return plain(value, gap) if digits is None else fixed(value, digits)


def with_interval(
    value: float, lower: float, upper: float, gap: float = math.inf, digits: int | None = None
) -> Rounded:
    """Without `digits` or an interval to set them, the value is written as by `plain`."""
    if math.isnan(value + lower + upper):
        return Rounded(_alone(value, gap, digits), "")
    if digits is not None:
        return Rounded(fixed(value, digits), f"[{fixed(lower, digits)}, {fixed(upper, digits)}]")
    shown, low, high = interval_parts(value, lower, upper)
    return Rounded(shown, f"[{low}, {high}]")


def interval_parts(value: float, lower: float, upper: float) -> list[str]:
    """The three numbers, with the digits that the interval warrants."""
    # Down to the standard error's first digit, or its second where that gives the value a third.
    error, third_digit = (upper - lower) / 4, max(abs(lower), abs(upper)) / 100
    step = max(min(error, third_digit), error / 10)
    # And far enough to tell the value from the near end of a lopsided interval.
    step = min([step, *(side for side in (value - lower, upper - value) if side > step * 1e-6)])
    return _written([value, lower, upper], step, 1)


def plus_minus(
    value: float, spread: float, std_error: float, gap: float = math.inf, digits: int | None = None
) -> Rounded:
    """The value has the digits that its standard error warrants, however wide the spread."""
    if math.isnan(value + spread):
        return Rounded(_alone(value, gap, digits), "")
    if digits is not None:
        shown, reach = fixed(value, digits), fixed(spread, digits)
    elif 0 < std_error != spread:
        shown, reach = *_written([value], std_error, 2), *_written([spread], spread, 2)
    else:
        shown, reach = _written([value, spread], spread, 2)
    return Rounded(shown, f"± {reach}")


def p_value(p: float, level: float) -> str:
    """Two digits, or as many as show on which side of 1 - `level` it lies."""
    if math.isnan(p):
        return UNDEFINED
    if p < 1e-4:
        return "< 0.0001"
    margin = abs(p - (1 - level))
    digits = _place(p) - _place(margin) + 1 if _ROUNDING * p < margin < p else 0
    return f"{p:#.{max(digits, 2)}g}"


def percent(level: float) -> str:
    return f"{level * 100:.10g}%"


def key_text(value: Any) -> str:
    """The name of a group, a model or a period."""
    return "(null)" if value is None else str(value)


def cell(value: Any, column: str = "", gap: float = math.inf, digits: int | None = None) -> str:
    """Any entry of a table. `digits` would turn a small p-value into 0, so they spare it."""
    if isinstance(value, float):
        if column in _THRESHOLDS and digits is None:
            return exact(value)
        return _alone(value, gap, None if column in _OF_OWN_DIGITS else digits)
    if type(value) is int and column in _COUNTS:
        return f"{value:,}"
    return "" if value is None else str(value)
