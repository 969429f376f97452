"""The result of cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fastevals._lazy import lazy
from fastevals.results.context import Context
from fastevals.results.report import Report
from fastevals.results.result import Result
from fastevals.results.view import View


@dataclass(frozen=True, kw_only=True)
class PooledContext(Context):
    """`rows` counts the predictions, and `distinct_rows` those that they are for."""

    caution = "They take the fitted models as fixed, so they are too narrow for the procedure."

    distinct_rows: int
    grouped: bool

    def title(self) -> str:
        pooled = f"{self.rows:,} held-out predictions for {self.distinct_rows:,} rows, pooled"
        positive = "" if self.positive is None else f" Positive class: {self.positive}."
        return f"{self.task.capitalize()}: {pooled}.{positive}"

    def meaning(self, level: float, of: str = "") -> str:
        unit = "group" if self.grouped else "row"
        return (
            f"The intervals count each {unit} once, however often it was predicted. They take the "
            "fitted models as fixed, so they are too narrow for the procedure: another training "
            "set would give other models. To compare procedures, use compare_runs on the folds."
        )


class CrossValidation(Result):
    """The table of `folds`, which prints as its `report`.

    Attributes:
        folds: A row per model, run and fold, with a column per metric, for `compare_runs`.
        report: The metrics of all the held-out predictions together.
        held_out: Those predictions as a table, with their run, fold and row.
        point632: After a `BootstrapSplit`, the .632 estimates. Otherwise None.
    """

    def __init__(
        self,
        *,
        folds: pa.Table,
        report: Report,
        predictions: Callable[[], Any],
        held_out: pa.Table,
        point632: pa.Table | None,
        distinct_rows: int,
        grouped: bool,
        leave_one_out: bool,
    ) -> None:
        super().__init__(folds)
        pooling = ["A fold of one row has no AUC or R², so the folds are pooled."] * leave_one_out
        self.folds = Result(folds, "The results on each fold's test rows.", pooling)
        self.report, self._bind = report, predictions
        report._context = PooledContext(
            **vars(report._context), distinct_rows=distinct_rows, grouped=grouped
        )
        self.held_out = Result(held_out, "The predictions for the held-out rows.")
        self.point632 = None
        if point632 is not None:
            self.point632 = Result(
                point632,
                "The .632 estimates: 0.368 × apparent + 0.632 × out_of_bag.",
                ["They are optimistic for a model that memorises its training rows."],
            )

    @lazy
    def predictions(self) -> Any:
        """The held-out predictions as a `Predictions`, for any verb."""
        return self._bind()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "predictions"}

    def _view(self, most: int) -> View:
        return self.report._view(max(most, len(self.report)))
