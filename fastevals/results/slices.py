"""The results of looking for weak slices."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._estimates import Verdict
from fastevals.results.comparison import ESTIMATE_COLUMNS
from fastevals.results.plots.estimates import plot_ranked
from fastevals.results.plots.style import text, with_bars
from fastevals.results.report import Report
from fastevals.results.result import Result, Row
from fastevals.results.rounding import Rounded
from fastevals.results.selection import rows_of_metric
from fastevals.results.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DRAWN = 25
_NO_GAP = "No column has two slices with a value."
DISPARITY_COLUMNS = pa.schema(
    dict.fromkeys(("column", "model"), pa.string())
    | ESTIMATE_COLUMNS
    | dict.fromkeys(("highest", "lowest"), pa.string())
)


class Disparities(Report):
    """For each column that was sliced, the gap from its lowest slice to its highest.

    It is a `Report` with the added columns column, highest and lowest. The interval allows for
    having picked those two out of all the column's slices.

    >>> import fastevals as fe
    >>> rows = {"right": [1] * 150 + [0] * 50, "site": ["a"] * 100 + ["b"] * 100}
    >>> gaps = fe.slices(rows, outcome="right", direction="higher", by="site").disparity
    >>> gaps["mean"].value
    0.5
    >>> axes = gaps.plot()
    """

    _KEYS = ("column", "model", "metric", "label")
    _VALUE = "largest gap"
    _ESTIMATED = "the largest true gap between two of a column's slices"
    _NO_EFFECT = 0
    _CAPTION = "Each number is the largest gap between two of the column's slices."
    _SCOPE = "They allow for having picked those two."

    def plot(
        self, metric: Any = None, *, bars: Literal["interval", "se"] = "interval", ax: Any = None
    ) -> "Axes":
        """Draw each column's gap. `metric`, `bars` and `ax` are as for `Report.plot`."""
        if not len(self):
            raise InputError(f"{_NO_GAP} Lower min_rows, or slice by other columns.")
        return super().plot(metric, bars=bars, ax=ax)

    def _axis(self, metric: str | None) -> str:
        return f"Largest gap{f' in {metric}' if metric else ''} between two slices"

    def _best(self, rows: list[Row], numbers: list[Rounded], digits: int | None) -> list[bool]:
        """The metric's direction says nothing of its gaps."""
        return [False] * len(rows)

    def _cells(self, row: Row) -> dict[str, str]:
        return super()._cells(row) | {"highest": row["highest"], "lowest": row["lowest"]}

    def _view(self, most: int) -> View:
        if len(self):
            return super()._view(most)
        return Result(self._table, _NO_GAP)._view(most)


class Slices(Report):
    """What `slices` returns: a `Report` per slice, worst first, with its gap from the rest.

    The added columns are slice, gap, gap_lower, gap_upper, p_value, p_adjusted and verdict.
    p_adjusted is Holm's, over all the slices of a model and metric.

    Attributes:
        too_small: The number of slices that were left out.
        disparity: Each column's largest gap, as `Disparities`.

    >>> import fastevals as fe
    >>> rows = {"right": [1] * 150 + [0] * 50, "site": ["a"] * 100 + ["b"] * 100}
    >>> axes = fe.slices(rows, outcome="right", direction="higher", by="site").plot()
    """

    _KEYS = ("slice", "model", "metric", "label")
    _CONTRAST = "gap"
    _CAPTION = "Each number is the metric on the slice's own rows, not its gap from the others."
    _IS_TESTED = True

    def __init__(
        self, *report: Any, looked_at: int, too_small: int, disparity: Disparities
    ) -> None:
        super().__init__(*report)
        self.too_small, self.disparity = too_small, disparity
        self._footer = [
            "A gap is the slice less all the other rows. Verdicts allow for having looked at "
            f"{looked_at:,} slices, by Holm's adjustment.",
            *[f"Slices that were too small, and are left out: {too_small:,}."] * bool(too_small),
        ]

    def plot(
        self, metric: Any = None, *, bars: Literal["interval", "se"] = "interval", ax: Any = None
    ) -> "Axes":
        """Draw the gaps of `metric`, or of the first. `bars` and `ax` are as for `Report.plot`."""
        if bars == "se":
            raise InputError(
                "A gap's interval is built from those of its two sides, and has no one standard "
                'error. Use bars="interval".'
            )
        table = self._as_contrast(rows_of_metric(self._table, self._full_name(metric)))
        verdicts = np.array(table["verdict"].to_pylist(), object)
        kinds = {str(v): verdicts == v for v in (Verdict.UNCLEAR, Verdict.WORSE, Verdict.BETTER)}
        name = text(table["metric"][0].as_py(), 40)
        table, xlabel = with_bars(table, bars, f"Gap in {name} from all the other rows")
        return plot_ranked(table, ["slice", "model", "label"], kinds, xlabel, 0, ax, _MOST_DRAWN)
