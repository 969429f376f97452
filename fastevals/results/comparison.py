"""The result of comparing models."""

import math
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.results.context import Context
from fastevals.results.plots.grids import plot_points
from fastevals.results.report import Report, Row
from fastevals.results.rounding import UNDEFINED
from fastevals.results.selection import matching


class Differences(Report):
    """A `Report` of model minus baseline, plus baseline, p_value, p_adjusted and verdict."""

    _KEYS = ("model", "baseline", "metric", "label")
    _VALUE = "difference"
    _ESTIMATED = "the true difference"

    def _extra_cells(self, row: Row) -> dict[str, str]:
        return verdict_cells(row)


def verdict_cells(row: Row) -> dict[str, str]:
    p = row["p_adjusted"]
    shown = UNDEFINED if math.isnan(p) else "< 0.0001" if p < 1e-4 else f"{p:#.2g}"
    return {"adjusted p": shown, "verdict": row["verdict"]}


class Agreement(Report):
    """How alike each model and its baseline behave, with intervals.

    overlap_misclassifications, overlap_false_positives and overlap_false_negatives are the share
    of either model's mistakes that both make. pearson_ and spearman_ predictions and errors are
    correlations. Models of scores count at their threshold.
    """

    _KEYS = Differences._KEYS

    def __init__(
        self,
        table: pa.Table,
        context: Context,
        deviations: Array,
        replicates: Callable[[int], Array | None],
        behaviour: Callable[[str], dict[str, Array]],
        mass: Array | None,
    ) -> None:
        super().__init__(table, context, deviations, replicates)
        self._behaviour, self._mass = behaviour, mass

    def plot(
        self,
        metric: Any = None,
        *,
        ax: Any = None,
        model: str | None = None,
        baseline: str | None = None,
    ) -> Any:
        """Draw a pair's "predictions" (default) or "errors" against each other, or a metric."""
        wanted = {
            key: name
            for key, name in (("model", model), ("baseline", baseline))
            if name is not None
        }
        (row,) = self._table.take(matching(self._table, wanted)[:1]).to_pylist()
        own, other, what = (
            self._behaviour(row["model"]),
            self._behaviour(row["baseline"]),
            metric or "predictions",
        )
        if what not in ("predictions", "errors") or what not in own.keys() & other.keys():
            return super().plot(metric, ax=ax)
        names = f"{row['baseline']}: {what}", f"{row['model']}: {what}"
        return plot_points(
            other[what].astype(float), own[what].astype(float), self._mass, names, 1, ax
        )


class Comparison(Differences):
    """Differences between models on the same rows."""

    def __init__(
        self,
        table: pa.Table,
        context: Context,
        deviations: Array,
        replicates: Callable[[int], Array | None],
        agreement: Callable[[], Agreement],
    ) -> None:
        super().__init__(table, context, deviations, replicates)
        self._agreement = agreement
        self._footer = ["Verdicts follow the p-values after Holm's adjustment within each metric."]

    @lazy
    def agreement(self) -> Agreement:
        """How alike the models' mistakes, predictions and errors are."""
        return self._agreement()
