"""The result of cross-validation."""

from dataclasses import dataclass
from typing import Any

from fastevals.results.context import Context
from fastevals.results.report import Report
from fastevals.results.result import Result
from fastevals.results.view import View


@dataclass(frozen=True, kw_only=True)
class PooledContext(Context):
    """`rows` counts the predictions, and `distinct` the rows that they are for."""

    distinct: int
    grouped: bool

    def title(self) -> str:
        pooled = f"{self.rows:,} held-out predictions for {self.distinct:,} rows, pooled"
        positive = "" if self.positive is None else f" Positive class: {self.positive}."
        return f"{self.task.capitalize()}: {pooled}.{positive}"

    def meaning(self, level: float, of: str = "") -> str:
        unit = "group" if self.grouped else "row"
        return (
            f"The intervals count each {unit} once, however often it was predicted. They take the "
            "fitted models as fixed, so they are too narrow for the procedure: another training "
            "set would give other models. To compare procedures, use compare_runs on the folds."
        )


def pooled(report: Report, distinct: int, grouped: bool) -> Report:
    """The report, in words that fit predictions from many fits."""
    context = PooledContext(**vars(report._context), distinct=distinct, grouped=grouped)
    return Report(report.to_arrow(), context, report._deviations, report._replicates)


class CrossValidation(Result):
    """The table of `folds`, which prints as its `report`.

    Attributes:
        folds: A row per model, run and fold, with a column per metric, for `compare_runs`.
        report: The metrics of all the held-out predictions together.
        predictions: Those predictions as a `Predictions`, for any verb.
        held_out: The same as a table, with their run, fold and row.
        point632: After a `BootstrapSplit`, the .632 estimates. Otherwise None.
    """

    def __init__(
        self,
        folds: Result,
        report: Report,
        predictions: Any,
        held_out: Result,
        point632: Result | None,
    ) -> None:
        super().__init__(folds.to_arrow())
        self.folds, self.report, self.point632 = folds, report, point632
        self.predictions, self.held_out = predictions, held_out

    def _view(self, most: int) -> View:
        return self.report._view(max(most, len(self.report)))
