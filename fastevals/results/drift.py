"""The results of watching for drift."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from fastevals._lazy import lazy
from fastevals.results.comparison import verdict_cells
from fastevals.results.context import Context
from fastevals.results.plots.timeline import plot_timeline
from fastevals.results.report import Report, Row
from fastevals.results.result import Result
from fastevals.results.rounding import UNDEFINED, with_interval
from fastevals.results.selection import matching
from fastevals.results.view import View

_TYPES = dict.fromkeys(("model", "metric", "label", "method", "note", "verdict"), pa.string()) | {
    "n": pa.int64()
}
COLUMNS = pa.schema(
    (name, _TYPES.get(name, pa.float64()))
    for name in (
        *(
            "model",
            "metric",
            "label",
            "value",
            "std_error",
            "lower",
            "upper",
            "level",
            "method",
            "n",
        ),
        *("note", "change", "change_lower", "change_upper", "p_value", "p_adjusted", "verdict"),
    )
)


class Shift(Result):
    """The `by` columns, period, model, metric, label, value and n, against the reference.

    The metrics are psi, ks, predicted_share_change and true_share_change.
    """

    def __init__(self, table: pa.Table, context: Context) -> None:
        footer = [
            "These are effect sizes, not tests. Judge drift by the metrics, once targets arrive."
        ]
        super().__init__(table, "Shift from the reference.", footer)
        self._context = context

    def plot(self, metric: str = "psi", *, ax: Any = None) -> Any:
        """Draw one measure over time, and return the axes."""
        return plot_timeline(
            self._table.take(matching(self._table, {"metric": metric})), self._context.by, ax
        )


class Drift(Report):
    """A `Report` per period, with the change, its ends, p_value, p_adjusted and verdict."""

    _KEYS = ("period", "model", "metric", "label")

    def __init__(self, *report: Any, shift: Callable[[], Shift], tolerance: float) -> None:
        super().__init__(*report)
        self._shift = shift
        beyond = f" by more than {tolerance:g}" if tolerance else ""
        self._footer = [
            f"A verdict means a change from the reference{beyond}, "
            "after Holm's adjustment over periods."
        ]

    @lazy
    def shift(self) -> Shift:
        """How the predictions and the classes' shares have moved. It needs no targets."""
        return self._shift()

    def plot(self, metric: Any = None, *, ax: Any = None) -> Any:
        """Draw `metric`, or else the first, over time, and return the axes."""
        if not len(self):
            return self.shift.plot(metric or "psi", ax=ax)
        name = self._full_name(metric or self._table["metric"][0].as_py())
        return plot_timeline(
            self._table.take(matching(self._table, {"metric": name})), self._context.by, ax
        )

    def _extra_cells(self, row: Row) -> dict[str, str]:
        change, interval = with_interval(row["change"], row["change_lower"], row["change_upper"])
        return {
            "change": change if interval == UNDEFINED else f"{change} {interval}",
            **verdict_cells(row),
        }

    def _view(self, most: int) -> View:
        if len(self):
            return super()._view(most)
        return replace(self.shift._view(most), title="There are no targets, so this is .shift.")
