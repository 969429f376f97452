"""The result of a subsampling study."""

from dataclasses import replace
from typing import Any, Literal

import pyarrow as pa

from fastevals._errors import require_choice
from fastevals.results.context import Context
from fastevals.results.plots.estimates import plot_subsamples
from fastevals.results.result import Result
from fastevals.results.selection import matching
from fastevals.results.view import View


class Subsamples(Result):
    """A row per draw: a `Report`'s columns, with fraction, size and repeat. Prints its summary."""

    def __init__(self, table: pa.Table, summary: pa.Table, context: Context, overlap: bool) -> None:
        super().__init__(table)
        self._context = context
        footer = [
            f"size counts {'clusters' if context.clusters else 'rows'}. spread is the standard "
            "deviation between draws, and coverage how often their intervals held the full value."
        ]
        if overlap:
            footer.append(
                "Draws overlap, which flatters both. corrected_spread is that of fresh test sets."
            )
        self._summary = Result(summary, context.title(), footer)

    @property
    def summary(self) -> Result:
        """A row per size: full_value, mean, spread, corrected_spread, mean_std_error, coverage.

        `repeats` counts the draws in which the metric is defined.
        """
        return self._summary

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._context.dropped

    def plot(
        self, kind: Literal["all", "one"] = "all", *, metric: Any = None, ax: Any = None
    ) -> Any:
        """Draw "all" runs overlaid, or "one" with its intervals, for `metric` or else the first."""
        require_choice("kind", kind, ("all", "one"))
        where = {"metric": getattr(metric, "name", metric) or self._table["metric"][0].as_py()}
        draws, summary = (
            own.take(matching(own, where)) for own in (self._table, self._summary.to_arrow())
        )
        keys, unit = (
            [*self._context.by, "model", "label"],
            "clusters" if self._context.clusters else "rows",
        )
        return plot_subsamples(draws, summary, keys, kind == "all", unit, ax)

    def _view(self, most: int) -> View:
        view = self._summary._view(most)
        return replace(view, footer=[*view.footer, f"This is the summary of {len(self):,} rows."])
