"""The results of watching for drift."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa

from fastevals._arrow import taken
from fastevals._errors import InputError
from fastevals._estimates import Verdict
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.results.call import derived
from fastevals.results.comparison import ESTIMATE_COLUMNS, TEST_COLUMNS
from fastevals.results.context import Context
from fastevals.results.paper import Layout
from fastevals.results.plots.curves import plot_timeline
from fastevals.results.plots.style import text, with_bars
from fastevals.results.report import Report
from fastevals.results.result import Refusal, Result
from fastevals.results.selection import matching, rows_of_metric
from fastevals.results.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CHANGE_COLUMNS = dict.fromkeys(("change", "change_lower", "change_upper"), pa.float64())
COLUMNS = pa.schema({"model": pa.string()} | ESTIMATE_COLUMNS | _CHANGE_COLUMNS | TEST_COLUMNS)
_BINNED = "The state has binned the predictions, so psi and ks may differ a little from the rows'."


class Shift(Result):
    """How far each period's predictions lie from the reference's. It is a `Drift`'s `shift`.

    The columns are the `by` columns, period, model, metric, label, value and n. The metrics are
    psi, ks, predicted_share_change and true_share_change.

    >>> import fastevals as fe
    >>> shift = fe.drift(y_score=[0.1, 0.2] * 50 + [0.2, 0.9] * 50, every=100).shift
    >>> axes = shift.plot("ks")
    """

    _context: Context

    def __init__(self, table: pa.Table, context: Context, is_binned: bool = False) -> None:
        note = "These are effect sizes, not tests. Judge drift by the metrics, once targets arrive."
        super().__init__(table, "Shift from the reference.", [note, *[_BINNED] * is_binned])
        self._context = context

    def plot(self, metric: str = "psi", *, ax: Any = None) -> "Axes":
        """Draw one `metric` over time, on the axes `ax` or on new ones, and return them."""
        table = taken(self._table, matching(self._table, {"metric": metric}))
        return plot_timeline(table, self._context.by, None, f"{metric}, against the reference", ax)


def changed(periods: pa.Table) -> Array:
    """Which rows of a `Drift` are clearly better or worse than the reference."""
    return np.array([word != Verdict.UNCLEAR for word in periods["verdict"].to_pylist()], bool)


class Drift(Report):
    """What `drift` returns: a `Report` per period, with its change from the reference.

    The added columns are period, change, change_lower, change_upper, p_value, p_adjusted and
    verdict.

    >>> import fastevals as fe
    >>> periods = fe.drift(y_true=[1] * 200, y_pred=[1] * 150 + [0] * 50, every=100)
    >>> periods.get("accuracy", period=1).change
    -0.5
    >>> axes = periods.plot("accuracy")
    """

    _KEYS = ("period", "model", "metric", "label")
    _CONTRAST = "change"
    _CAPTION = "Each number is the metric in that period, not its change from the reference."
    _IS_TESTED = True

    def __init__(
        self,
        *report: Any,
        is_reference: Array,
        shift: Callable[[], Shift],
        tolerance: float,
        monitor: bool,
    ) -> None:
        super().__init__(*report)
        self._is_reference, self._shift = is_reference, shift
        beyond = f" by more than {tolerance:g}" if tolerance else ""
        adjustment = (
            "allowing for every period to come. It is final once its period is whole"
            if monitor
            else "after Holm's adjustment over periods"
        )
        self._footer = [f"A verdict means a change from the reference{beyond}, {adjustment}."]

    @lazy
    @derived
    def shift(self) -> Shift:
        """How the predictions and the classes' shares have moved. It needs no targets."""
        return self._shift()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the shift itself, since its rows may be in files or a state."""
        try:
            return vars(self) | {"shift": self.shift, "_shift": None}
        except InputError as error:
            return vars(self) | {"_shift": Refusal(str(error))}

    def plot(
        self, metric: Any = None, *, bars: Literal["interval", "se"] = "interval", ax: Any = None
    ) -> "Axes":
        """Draw `metric`, or the first, over time. `bars` and `ax` are as for `Report.plot`."""
        if not len(self):
            return self.shift.plot(metric or "psi", ax=ax)
        table = rows_of_metric(self._table, self._full_name(metric))
        table, ylabel = with_bars(table, bars, text(table["metric"][0].as_py(), 48))
        return plot_timeline(table, self._context.by, changed(table), ylabel, ax)

    def _paper(self, layout: Layout) -> View:
        return super()._paper(layout) if len(self) else self.shift._paper(layout)

    def _contrasted(self, rows: Array) -> Array:
        """The reference cannot change from itself. If it is all there is, nothing is shown yet."""
        later = rows[~self._is_reference[rows]]
        return later if len(later) else rows

    def _view(self, most: int) -> View:
        if len(self):
            return super()._view(most)
        return replace(self.shift._view(most), title="There are no targets, so this is .shift.")
