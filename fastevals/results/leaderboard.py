"""The result of ranking many models."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fastevals._arrow import numbers_in
from fastevals.results.plots.estimates import plot_ranked
from fastevals.results.plots.style import text, with_bars
from fastevals.results.report import Report
from fastevals.results.result import Row
from fastevals.results.rounding import UNDEFINED, Rounded
from fastevals.results.selection import rows_of_metric

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Leaderboard(Report):
    """What `leaderboard` and `ratings` return: a `Report`, best first.

    The added columns are rank, rank_lower, rank_upper and tied_for_best. Paired tests of every two
    models bound each true rank, and a model is tied for best if none clearly beats it.

    >>> import fastevals as fe
    >>> y, guesses = [0, 1] * 50, {"old": [0, 0, 1, 1] * 25, "new": [0, 1, 1, 1] * 25}
    >>> board = fe.leaderboard(y_true=y, y_pred=guesses)
    >>> board.get("accuracy", model="new").rank
    1
    >>> axes = board.plot()
    """

    _KEYS = ("metric", "label", "model")
    _ESTIMATED = "the true values of all the models at once"
    _SCOPE = "They are widened to hold for all the models at once."
    _footer = (
        "Possible ranks follow paired tests of every two models, after Holm's adjustment, so "
        "they can part models whose intervals overlap. None beats a model tied for best.",
    )

    def plot(
        self, metric: Any = None, *, bars: Literal["interval", "se"] = "interval", ax: Any = None
    ) -> "Axes":
        """Draw `metric`, or the first, by rank. `bars` and `ax` are as for `Report.plot`."""
        table = rows_of_metric(self._table, self._full_name(metric))
        kinds = {"tied for best": numbers_in(table["tied_for_best"])}
        kinds["beaten"] = ~kinds["tied for best"]
        keys = [*self._context.by, "label", "model"]
        name = text(table["metric"][0].as_py(), 40)
        table, xlabel = with_bars(table, bars, name, "joint intervals")
        return plot_ranked(table, keys, kinds, xlabel, None, ax)

    def _best(self, rows: list[Row], numbers: list[Rounded], digits: int | None) -> list[bool]:
        if not self._is_tested:
            return super()._best(rows, numbers, digits)
        return [row["tied_for_best"] for row in rows]

    @property
    def _is_tested(self) -> bool:
        """Without intervals nothing beats anything, and so all are tied."""
        return not np.isnan(numbers_in(self._table["lower"])).all()

    def _bold_meaning(self) -> str:
        if not self._is_tested:
            return super()._bold_meaning()
        return (
            "Bold marks the models tied for best: no other beats them in paired tests of every two "
            "models, after Holm's adjustment."
        )

    def _cells(self, row: Row) -> dict[str, str]:
        lower, upper = row["rank_lower"], row["rank_upper"]
        return super()._cells(row) | {
            "rank": UNDEFINED if row["rank"] is None else str(row["rank"]),
            "possible": str(lower) if lower == upper else f"{lower}–{upper}",
            "tied for best": "yes" * row["tied_for_best"],
        }
