"""The result of checking calibration."""

import math
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from fastevals._errors import InputError
from fastevals.results.context import Context
from fastevals.results.paper import Entry, Layout, grid
from fastevals.results.plots.curves import plot_reliability
from fastevals.results.result import Evaluation, Result
from fastevals.results.rounding import Rounded, cell
from fastevals.results.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLAIN_COLUMNS = {"from": "bin_lower", "to": "bin_upper", "n": "n", "mean score": "mean_score"}


class Calibration(Evaluation):
    """What `calibration` returns: a row per bin.

    The columns are the `by` columns, model, label, bin, bin_lower, bin_upper and mean_score, then
    the observed share as value, with a `Report`'s columns for its interval.

    >>> import fastevals as fe
    >>> curve = fe.calibration(y_true=[0, 0, 1, 1], y_score=[0.1, 0.4, 0.6, 0.9], bins=2)
    >>> axes = curve.plot()
    """

    def __init__(self, table: pa.Table, context: Context) -> None:
        level = table["level"][0].as_py()
        meaning = [] if math.isnan(level) else [context.meaning(level, "a bin's true share")]
        super().__init__(table, context, ["value is the observed share of the class.", *meaning])

    def plot(self, *, bars: Literal["interval", "se"] = "interval", ax: Any = None) -> "Axes":
        """Draw the reliability diagram. `bars` and `ax` are as for `Report.plot`."""
        return plot_reliability(self._table, [*self._context.by, "model", "label"], bars, ax)

    def _paper(self, layout: Layout) -> View:
        if layout.uncertainty == "sd":
            raise InputError('A bin has no standard deviation to show. Use "interval" or "se".')
        context, rows, entries = self._context, self._table.to_pylist(), []
        keys = [*context.by, "model", *(["label"] if context.positive is None else []), "bin"]
        for row in rows:
            line = tuple(map(row.get, keys))
            for heading, column in _PLAIN_COLUMNS.items():
                number = Rounded(cell(row[column], column, digits=layout.digits), "")
                entries.append(Entry(line, heading, number))
            entries.append(Entry(line, "observed share", layout.written(row), note=row["note"]))
        level = rows[0]["level"]
        legend = "" if math.isnan(level) else f"{context.legend(layout.uncertainty, level)}."
        return grid(keys, entries, [legend, *context.class_facts()])

    def _view(self, most: int) -> View:
        brief = self._table.drop_columns(["bin", "std_error", "level", "method"])
        return Result(brief, self._title, self._footer)._view(most)
