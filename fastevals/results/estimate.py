"""One row of a report."""

import math
from typing import Any

from fastevals._types import Array
from fastevals.results.rounding import with_interval
from fastevals.results.view import printable


class Estimate:
    """A value with its interval. Each of its row's columns in the `Report` is an attribute.

    After a bootstrap, `replicates` holds the value in each resample, NaN where undefined.

    >>> import fastevals as fe
    >>> accuracy = fe.evaluate(y_true=[0, 1] * 50, y_pred=[0, 1, 1, 1] * 25)["accuracy"]
    >>> accuracy, accuracy.method, float(accuracy)
    (0.750 [0.657, 0.825], 'wilson', 0.75)
    """

    __module__ = "fastevals"

    model: str
    metric: str
    label: Any
    value: float
    std_error: float
    lower: float
    upper: float
    level: float
    method: str
    n: int
    note: str
    replicates: Array | None

    # Of a comparison. The tests of drift and of slices have the last three too.
    baseline: str
    p_value: float
    p_adjusted: float
    verdict: str

    # Of a leaderboard. A value that is undefined has no rank.
    rank: int | None
    rank_lower: int
    rank_upper: int
    tied_for_best: bool

    # Of slices, and of their disparity.
    slice: str
    gap: float
    gap_lower: float
    gap_upper: float
    column: str
    highest: str
    lowest: str

    # Of drift.
    period: Any
    change: float
    change_lower: float
    change_upper: float

    def __init__(self, row: dict[str, Any], replicates: Array | None) -> None:
        vars(self).update(row, replicates=replicates)

    def __getattr__(self, column: str) -> Any:
        raise AttributeError(f"This estimate has no column {column!r}.")

    def __setattr__(self, column: str, value: Any) -> None:
        raise AttributeError("An estimate cannot be changed.")

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __repr__(self) -> str:
        rounded = with_interval(self.value, self.lower, self.upper)
        shown = "nan" if math.isnan(self.value) else str(rounded)
        return printable(f"{shown} ({self.note})" if self.note else shown)
