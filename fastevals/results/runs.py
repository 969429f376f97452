"""The result of comparing training procedures over folds or runs."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, require_choice
from fastevals._types import Array
from fastevals.results.comparison import ESTIMATE_COLUMNS, TEST_COLUMNS, Differences
from fastevals.results.context import Context
from fastevals.results.estimate import Estimate
from fastevals.results.joint import Uncertainty
from fastevals.results.plots.estimates import plot_folds, plot_quantiles, plot_runs
from fastevals.results.report import no_replicates
from fastevals.results.result import Result, Row
from fastevals.results.rounding import percent
from fastevals.results.view import View

_PAIR_COLUMNS = {"model": pa.string(), "baseline": pa.string()}
_COLUMNS = pa.schema(_PAIR_COLUMNS | ESTIMATE_COLUMNS | TEST_COLUMNS)
_DISTRIBUTION = pa.schema(
    {"metric": pa.string(), "model": pa.string(), "count": pa.int64()}
    | dict.fromkeys(("mean", "sd", "min", "q1", "median", "q3", "max"), pa.float64())
    | dict.fromkeys(("iqm", "iqm_lower", "iqm_upper"), pa.float64())
)
_DIAGNOSTICS = pa.schema(
    dict.fromkeys(("metric", "model", "baseline", "test"), pa.string())
    | dict.fromkeys(("value", "lower", "upper", "statistic", "p_value"), pa.float64())
    | {"note": pa.string()}
)
_METHODS = {
    "corrected_t": "corrected t (Nadeau and Bengio, approximate)",
    "t": "paired t",
    "wilcoxon": "Wilcoxon signed-rank, with the Hodges-Lehmann difference",
    "welch": "Welch's t",
}
_NOT_NORMAL = (
    'Shapiro-Wilk rejects normal differences, so see also test="wilcoxon", which asks about the '
    "typical difference and not the mean"
)
_OPTIMISTIC = 'folds share training rows, so this test raises false alarms; use "corrected_t"'
_NO_COMPARISON = "There is one model, and so nothing to compare."
_SEE_DISTRIBUTION = f"{_NO_COMPARISON} Its results are in .distribution."


@dataclass(frozen=True, kw_only=True)
class RunContext(Context):
    """`counts` has each model's number of folds or runs."""

    task: str = ""
    rows: int = 0
    dropped: int = 0
    counts: tuple[int, ...]
    over_folds: bool
    test: str
    level: float

    @property
    def unit(self) -> str:
        return "fold" if self.over_folds else "run"

    @property
    def paired(self) -> bool:
        return self.test != "welch"

    def title(self) -> str:
        sizes = " to ".join(f"{n:,}" for n in sorted({min(self.counts), max(self.counts)}))
        kind = "paired" if self.paired else "independent"
        return f"{len(self.counts)} models, over {sizes} {kind} {self.unit}s each."

    def meaning(self, level: float, of: str = "the true difference") -> str:
        if self.test == "corrected_t":
            return (
                f"Intervals built this way hold {of} in roughly {percent(level)} of data sets: "
                "they allow, approximately, for the training rows that the folds share."
            )
        if self.over_folds:
            return (
                "This test takes the folds as independent, but they share training rows, so its "
                'intervals and p-values are optimistic. test="corrected_t" allows for that.'
            )
        return (
            f"Intervals built this way hold {of} in {percent(level)} of sets of runs. "
            "Seeds alone say nothing about other training or test sets."
        )


class RunComparison(Differences):
    """Each procedure minus the baseline, where `n` counts folds or runs.

    `distribution` describes all of each model's results. `diagnostics` has every test that fits,
    side by side. A single model gives no rows, and prints its distribution.
    """

    _context: RunContext

    def __init__(
        self,
        context: RunContext,
        baseline: str,
        results: dict[str, dict[str, Array]],
        *,
        comparisons: list[Row],
        diagnostics: list[Row],
        distribution: list[Row],
    ) -> None:
        """`results` are by metric and then by model."""
        rows = [row | {"method": _METHODS[context.test]} for row in comparisons]
        optimistic = context.over_folds and context.test != "corrected_t"
        for row in rows:
            notes = [_NOT_NORMAL if row["not_normal"] else row["note"], _OPTIMISTIC * optimistic]
            row["note"] = "; ".join(filter(None, notes))
        deviations = np.array([_deviation(results[row["metric"]], row, context) for row in rows])
        table = pa.Table.from_pylist(rows, _COLUMNS)
        # Welch's degrees of freedom are at least these.
        degrees, unbounded = np.full(len(rows), min(context.counts) - 1), np.full(len(rows), np.inf)
        uncertainty = Uncertainty(deviations, degrees, -unbounded, unbounded)
        super().__init__(table, context, uncertainty, no_replicates)
        if len(context.counts) > 2:
            self._footer = ["The p-values have Holm's adjustment within each metric."]
        self._baseline, self._results = baseline, results
        self.diagnostics = _diagnostics(diagnostics, context)
        self.distribution = _distribution(distribution, context)

    def get(self, metric: Any, group: Any = None, **where: Any) -> Estimate:
        """The one row for `metric`, narrowed by `model`."""
        if not len(self):
            raise InputError(_SEE_DISTRIBUTION)
        return super().get(metric, group, **where)

    def plot(  # type: ignore[override]
        self, kind: Literal["runs", "folds", "qq"] = "runs", metric: Any = None, *, ax: Any = None
    ) -> Any:
        """Draw a metric, by default the first, and return the axes.

        "runs" shows every result, "folds" each model against the baseline fold by fold, and "qq"
        the paired differences, or else the results, against normal quantiles.
        """
        require_choice("kind", kind, ("runs", "folds", "qq"))
        name = next(iter(self._results)) if metric is None else getattr(metric, "name", metric)
        require_choice("metric", name, self._results)
        results, unit = self._results[name], self._context.unit
        if kind == "runs":
            return plot_runs(results, name, unit, ax)
        paired = self._context.paired and len(self) > 0
        if kind == "qq":
            return plot_quantiles(results, name, self._baseline if paired else None, ax)
        if not paired:
            raise InputError('The plot "folds" needs two models with paired results. Plot "runs".')
        return plot_folds(results, name, self._baseline, unit, ax)

    def _legend(self, uncertainty: str, rows: list[Row]) -> str:
        if not rows:
            return _SEE_DISTRIBUTION
        unit = self._context.unit
        if uncertainty == "sd":
            return (
                f"± is one standard deviation of the difference in a single {unit}. "
                "It is not the uncertainty of the value."
            )
        if uncertainty == "se" and self._context.test == "wilcoxon":
            return "Values only: the signed-rank test has no standard error."
        return f"{self._uncertainty_words(uncertainty)}: {_METHODS[self._context.test]}."

    def _view(self, most: int) -> View:
        if not len(self):
            view = self.distribution._view(len(self.distribution))
            return replace(view, footer=[*view.footer, _NO_COMPARISON])
        return super()._view(most)


def _diagnostics(rows: list[Row], context: RunContext) -> Result:
    footer = [f"Intervals are at {percent(context.level)}. The p-values are not adjusted."]
    if context.over_folds:
        footer.append(
            "Folds share training rows, so t, wilcoxon and friedman are optimistic: they raise "
            "too many false alarms. shapiro_wilk tests whether the differences are normal."
        )
    return Result(pa.Table.from_pylist(rows, _DIAGNOSTICS), "The tests side by side.", footer)


def _distribution(rows: list[Row], context: RunContext) -> Result:
    interval = f"Its interval is at {percent(context.level)}, over seeds."
    if context.over_folds:
        interval = "Folds are not independent, so it has no interval."
    return Result(
        pa.Table.from_pylist(rows, _DISTRIBUTION),
        f"The results of all the {context.unit}s.",
        [f"iqm is the mean of the middle half. {interval}"],
    )


def _deviation(results: dict[str, Array], row: Row, context: RunContext) -> float:
    """The standard deviation of the difference in a single fold or run."""
    model, baseline = results[row["model"]], results[row["baseline"]]
    if context.paired:
        return float((model - baseline).std(ddof=1))
    return float(np.hypot(model.std(ddof=1), baseline.std(ddof=1)))
