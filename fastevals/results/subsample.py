"""The result of a subsampling study."""

from dataclasses import replace
from typing import Any, Literal

import pyarrow as pa

from fastevals._errors import require_choice
from fastevals.results.context import Context
from fastevals.results.plots.estimates import plot_subsamples
from fastevals.results.result import Evaluation, Result
from fastevals.results.selection import rows_of_metric
from fastevals.results.view import View


class Subsamples(Evaluation):
    """A row per draw: a `Report`'s columns, with fraction, size and repeat. Prints its summary."""

    def __init__(self, table: pa.Table, summary: pa.Table, context: Context, overlap: bool) -> None:
        super().__init__(table, context)
        footer = [
            f"size counts {context.units}. spread is the standard deviation between draws.",
            "coverage is the share of all draws whose interval held the full value. Those counted "
            "in no_interval did not.",
        ]
        if overlap:
            footer.append(
                "Draws overlap, so they lie closer to the full value than fresh test sets would. "
                "corrected_spread and coverage allow for that."
            )
        self._summary = Result(summary, self._title, footer)

    @property
    def summary(self) -> Result:
        """A row per size: full_value, mean, spread, corrected_spread, mean_std_error, coverage.

        `repeats` counts the draws in which the metric is defined, and `no_interval` those that
        have no interval, which count against `coverage`.
        """
        return self._summary

    def plot(
        self, kind: Literal["all", "one"] = "all", *, metric: Any = None, ax: Any = None
    ) -> Any:
        """Draw "all" runs overlaid, or "one" with its intervals, for `metric` or else the first."""
        require_choice("kind", kind, ("all", "one"))
        name = getattr(metric, "name", metric)
        draws, summary = rows_of_metric(self._table, name), self._summary.to_arrow()
        keys, units = [*self._context.by, "model", "label"], self._context.units
        return plot_subsamples(draws, rows_of_metric(summary, name), keys, kind == "all", units, ax)

    def _view(self, most: int) -> View:
        view = self._summary._view(most)
        return replace(view, footer=[*view.footer, f"This is the summary of {len(self):,} rows."])
