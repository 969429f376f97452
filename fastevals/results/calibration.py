"""The result of checking calibration."""

import math
from typing import Any

import pyarrow as pa

from fastevals.results.context import Context
from fastevals.results.plots.curves import plot_reliability
from fastevals.results.result import Evaluation, Result
from fastevals.results.view import View


class Calibration(Evaluation):
    """A row per bin: the `by` columns, model, label, bin, bin_lower, bin_upper and mean_score,
    then the observed share as `value`, with a `Report`'s columns for its interval."""

    def __init__(self, table: pa.Table, context: Context) -> None:
        level = table["level"][0].as_py()
        meaning = [] if math.isnan(level) else [context.meaning(level, "a bin's true share")]
        super().__init__(table, context, ["value is the observed share of the class.", *meaning])

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the reliability diagram, and return the axes."""
        return plot_reliability(self._table, [*self._context.by, "model", "label"], ax)

    def _view(self, most: int) -> View:
        brief = self._table.drop_columns(["bin", "std_error", "level", "method"])
        return Result(brief, self._title, self._footer)._view(most)
