"""The result of a subsampling study."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array, numbers_in
from fastevals._errors import InputError, require_choice
from fastevals.results.context import Context
from fastevals.results.paper import Contender, Entry, Layout, Spread, best_of, bold_meaning, grid
from fastevals.results.plots.sizes import plot_bars_by_size, plot_every_run
from fastevals.results.plots.style import text, with_bars
from fastevals.results.result import Evaluation, Result
from fastevals.results.rounding import percent
from fastevals.results.selection import distinct, rows_of_metric
from fastevals.results.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNDEFINED = "draws in which the metric is undefined are left out"


class Subsamples(Evaluation):
    """What `subsample` returns: a row per draw. It prints its `summary`.

    The columns are those of a `Report`, with fraction, size and repeat.

    >>> import fastevals as fe
    >>> study = fe.subsample(outcome=[0, 1] * 50, sizes=[20, 50], repeats=10)
    >>> len(study), len(study.summary)
    (20, 2)
    >>> axes = study.plot("mean", bars="sd")
    """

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
        self._summary = Result(summary, self._title, footer, directions=context.directions)
        self._overlap = overlap

    @property
    def summary(self) -> Result:
        """A row per size: full_value, mean, spread, corrected_spread, mean_std_error, coverage.

        `repeats` counts the draws in which the metric is defined, and `no_interval` those that
        have no interval, which count against `coverage`.
        """
        return self._summary

    @property
    def _repeats(self) -> int:
        return len(self) // len(self._summary)

    def _means(self) -> pa.Table:
        """A row per size: the mean draw, with a `Report`'s columns and the `spread` of draws."""
        summary = self._summary._table
        keys = [*self._context.by, "model", "metric", "label", "fraction", "size"]
        columns = {key: summary[key] for key in [*keys, "spread"]}
        columns |= {"value": summary["mean"], "std_error": summary["mean_std_error"]}
        for name in ("lower", "upper"):
            ends = numbers_in(self._table[name]).reshape(len(summary), self._repeats)
            with np.errstate(all="ignore"):  # where no draw has an interval
                columns[name] = numbers_array(np.nansum(ends, 1) / (~np.isnan(ends)).sum(1))
        return pa.table(columns | {"level": self._table["level"][: len(summary)]})

    def plot(
        self,
        kind: Literal["all", "one", "mean"] = "all",
        *,
        metric: Any = None,
        bars: Spread = "interval",
        ax: Any = None,
    ) -> "Axes":
        """Draw a metric, by default the first, against the size, and return the axes.

        Args:
            kind: "all" overlays the runs. "one" is the first run, and "mean" the mean of all.
            bars: For "one" and "mean", an "interval" or one standard error ("se"). For "mean", also
                one standard deviation between draws ("sd").
            metric, ax: As for `Report.plot`.
        """
        require_choice("kind", kind, ("all", "one", "mean"))
        name, keys = getattr(metric, "name", metric), [*self._context.by, "model", "label"]
        draws, summary = (rows_of_metric(part._table, name) for part in (self, self._summary))
        ylabel, units = text(draws["metric"][0].as_py(), 48), self._context.units
        if kind == "all":
            if bars != "interval":
                raise InputError('The plot "all" has no bars. Plot "mean" or "one".')
            return plot_every_run(draws, summary, keys, ylabel, units, ax)
        if kind == "one":
            shown, title = draws.filter(numbers_in(draws["repeat"]) == 0), "One run"
        else:
            shown, title = rows_of_metric(self._means(), name), f"Mean of {self._repeats:,} runs"
        shown, ylabel = with_bars(shown, bars, ylabel)
        return plot_bars_by_size(shown, summary, keys, ylabel, units, title, ax)

    def _paper(self, layout: Layout) -> View:
        means, context = self._means(), self._context
        rows = means.to_pylist()
        numbers = [layout.written(row, row["spread"]) for row in rows]
        # A fraction of each group is another size, and a size another fraction.
        by_size = len(distinct(means["size"])) <= len(distinct(means["fraction"]))
        columns = [f"{row['size']:,}" if by_size else percent(row["fraction"]) for row in rows]
        fields = [(*map(row.get, context.by), context.metric_title(row)) for row in rows]
        contenders = [
            Contender((field, column), context.directions.get(row["metric"]), row["value"], printed)
            for row, field, column, (printed, _) in zip(rows, fields, columns, numbers, strict=True)
        ]
        best = best_of(contenders, layout.digits) if layout.bold_best else [False] * len(rows)
        is_partial = numbers_in(self._summary._table["repeats"]) < self._repeats
        entries = (
            Entry((*field, row["model"]), column, number, is_best, _UNDEFINED if partial else "")
            for row, field, column, number, is_best, partial in zip(
                rows, fields, columns, numbers, best, is_partial, strict=True
            )
        )
        caption = [
            f"Columns are test set sizes, in {'' if by_size else 'shares of the '}{context.units}.",
            f"Each number is the mean of {self._repeats:,} draws,",
            "without replacement." if self._overlap else "with replacement.",
            self._legend(layout) if any(number.interval for number in numbers) else "",
            bold_meaning([*context.by, "metric", "size"]) if any(best) else "",
        ]
        return grid([*context.by, "metric", "model"], entries, caption + context.class_facts())

    def _legend(self, layout: Layout) -> str:
        if layout.uncertainty == "sd":
            caution = " Draws overlap, so fresh test sets would vary more." if self._overlap else ""
            return f"± is one standard deviation between draws.{caution}"
        legend = self._context.legend(layout.uncertainty, self._table["level"][0].as_py())
        return f"{legend}, for a single draw, averaged over the draws that have one."

    def _view(self, most: int) -> View:
        view = self._summary._view(most)
        return replace(view, footer=[*view.footer, f"This is the summary of {len(self):,} rows."])
