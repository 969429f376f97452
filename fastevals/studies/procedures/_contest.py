"""Every test that fits results over folds or runs, and the result that shows them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, require_choice
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.inference import run_tests
from fastevals.inference.run_tests import Finding
from fastevals.inference.verdicts import holm, merit, verdicts
from fastevals.results.comparison import ESTIMATE_COLUMNS, TEST_COLUMNS, Differences
from fastevals.results.context import Context
from fastevals.results.estimate import Estimate
from fastevals.results.joint import Uncertainty
from fastevals.results.paper import Layout
from fastevals.results.plots.estimates import plot_folds, plot_quantiles, plot_runs
from fastevals.results.result import Result, Row
from fastevals.results.rounding import percent
from fastevals.results.view import View
from fastevals.results.wording import remark_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_IQM_TRIM = 0.25  # the interquartile mean leaves out this share at each end
_NORMALITY_ALPHA = 0.05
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
    'Shapiro-Wilk rejects normal differences, so see also the test "wilcoxon", which asks about '
    "the typical difference and not the mean"
)
_OPTIMISTIC = 'folds share training rows, so this test raises false alarms; use "corrected_t"'
_NO_COMPARISON = "There is one model, and so nothing to compare."
_SEE_DISTRIBUTION = f"{_NO_COMPARISON} Ask for its distribution."


@dataclass(kw_only=True)
class RunContext(Context):
    """`counts` has each model's number of folds or runs."""

    task: str = ""
    rows: int = 0
    dropped: int = 0
    counts: tuple[int, ...]
    over_folds: bool
    test_to_train: float | None
    baseline: str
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
                'intervals and p-values are optimistic. The test "corrected_t" allows for that.'
            )
        return (
            f"Intervals built this way hold {of} in {percent(level)} of sets of runs. "
            "Seeds alone say nothing about other training or test sets."
        )


@dataclass(frozen=True)
class Contest:
    """One metric's results by model. If they are paired, they are in the same order for all."""

    metric: str
    direction: str | None
    results: dict[str, Array]
    context: RunContext

    @lazy
    def findings(self) -> dict[str, dict[str, Finding]]:
        """By model, the baseline aside, and then by test."""
        baseline = self.results[self.context.baseline]
        return {
            model: {
                test: run_tests.allowing_for_other_runs(finding, baseline, self.context.level)
                for test, finding in self._tests(values, baseline)
            }
            for model, values in self.results.items()
            if model != self.context.baseline
        }

    def _tests(self, model: Array, baseline: Array) -> Iterator[tuple[str, Finding]]:
        level, test_to_train = self.context.level, self.context.test_to_train
        if self.context.paired:
            gaps = run_tests.differences(model, baseline)
            if test_to_train is not None:
                yield "corrected_t", run_tests.paired_t(gaps, level, test_to_train)
            yield "t", run_tests.paired_t(gaps, level)
            yield "wilcoxon", run_tests.wilcoxon(gaps, level)
            yield "shapiro_wilk", run_tests.shapiro_wilk(gaps)
        else:
            merits = merit(model, self.direction), merit(baseline, self.direction)
            yield "welch", run_tests.welch(model, baseline, level)
            yield "iqm_difference", run_tests.welch(model, baseline, level, _IQM_TRIM)
            yield "probability_of_improvement", run_tests.probability_of_improvement(*merits, level)

    def comparisons(self) -> Iterator[Row]:
        """Each model against the baseline. `deviation` is that of a single difference."""
        context, baseline = self.context, self.results[self.context.baseline]
        chosen = [findings[context.test] for findings in self.findings.values()]
        means = baseline.mean() + np.array([finding.value for finding in chosen])
        p_adjusted = holm(np.array([finding.p_value for finding in chosen]))
        verdict = verdicts(self.direction, means, baseline.mean(), p_adjusted, context.level)
        caution = _OPTIMISTIC if context.over_folds and context.test != "corrected_t" else ""
        for index, (model, findings) in enumerate(self.findings.items()):
            row, values = self._row(chosen[index], model, context.baseline), self.results[model]
            assumes_normal = context.test in ("corrected_t", "t")
            if assumes_normal and findings["shapiro_wilk"].p_value < _NORMALITY_ALPHA:
                row["note"] = _NOT_NORMAL
            parts = [values - baseline] if context.paired else [values, baseline]
            yield row | {
                "level": context.level,
                "method": _METHODS[context.test],
                "n": len(values),
                "note": "; ".join(filter(None, [row["note"], caution])),
                "p_adjusted": p_adjusted[index],
                "verdict": verdict[index],
                "deviation": np.hypot.reduce([part.std(ddof=1) for part in parts]),
            }

    def diagnostics(self) -> Iterator[Row]:
        for model, findings in self.findings.items():
            for test, finding in findings.items():
                yield self._row(finding, model, self.context.baseline) | {"test": test}
        if not self.context.paired:
            for model, values in self.results.items():
                yield self._row(run_tests.shapiro_wilk(values), model) | {"test": "shapiro_wilk"}
        elif len(self.results) > 2:
            yield self._row(run_tests.friedman(list(self.results.values()))) | {"test": "friedman"}

    def _row(self, finding: Finding, model: str | None = None, baseline: str | None = None) -> Row:
        keys = {"metric": self.metric, "model": model, "baseline": baseline}
        return {**keys, **finding._asdict(), "note": remark_text(finding.remark)}


class RunComparison(Differences):
    """What `compare_runs` returns: each procedure minus the baseline.

    The columns are those of a `Comparison`, and n counts folds or runs. A single model gives no
    rows, and prints its distribution.

    Attributes:
        distribution: A description of all of each model's results.
        diagnostics: Every test that fits, side by side.

    >>> import fastevals as fe
    >>> runs = {"model": ["old"] * 3 + ["new"] * 3, "run": [1, 2, 3] * 2, "mae": [7, 8, 9, 1, 2, 3]}
    >>> comparison = fe.compare_runs(runs, metrics="mae")
    >>> comparison.get("mae", model="new").value
    -6.0
    >>> axes = comparison.plot("differences")
    """

    _context: RunContext

    def __init__(self, contests: list[Contest], results: dict[str, dict[str, Array]]) -> None:
        """`results` are by metric and then by model, before any are averaged for a test."""
        context = contests[0].context
        rows = [row for contest in contests for row in contest.comparisons()]
        deviations = np.array([row["deviation"] for row in rows])
        # Welch's degrees of freedom are at least these.
        uncertainty = Uncertainty(deviations, float(min(context.counts) - 1))
        super().__init__(pa.Table.from_pylist(rows, _COLUMNS), context, uncertainty)
        if len(context.counts) > 2:
            self._footer = ["The p-values have Holm's adjustment within each metric."]
        self._results = {contest.metric: contest.results for contest in contests}
        self.diagnostics = _diagnostics(contests, context)
        self.distribution = _distribution(results, context)

    def get(self, metric: Any, group: Any = None, **where: Any) -> Estimate:
        """One row, as an `Estimate`. `metric`, `group` and `where` are as for `Report.get`."""
        if not len(self):
            raise InputError(_SEE_DISTRIBUTION)
        return super().get(metric, group, **where)

    def plot(  # type: ignore[override]
        self,
        kind: Literal["runs", "folds", "qq", "differences"] = "runs",
        metric: Any = None,
        *,
        bars: Literal["interval", "se"] = "interval",
        ax: Any = None,
    ) -> "Axes":
        """Draw a metric, by default the first, and return the axes.

        Args:
            kind: "runs" shows every result, "folds" each model against the baseline fold by fold,
                and "qq" the paired differences, or else the results, against normal quantiles.
                "differences" shows each model minus the baseline, with `bars`.
            metric, bars, ax: As for `Report.plot`.
        """
        require_choice("kind", kind, ("runs", "folds", "qq", "differences"))
        name = next(iter(self._results)) if metric is None else getattr(metric, "name", metric)
        require_choice("metric", name, self._results)
        if kind == "differences":
            if not len(self):
                raise InputError(_SEE_DISTRIBUTION)
            return super().plot(name, bars=bars, ax=ax)
        if bars != "interval":
            raise InputError(f'The plot "{kind}" has no bars. Plot "differences".')
        results, unit, baseline = self._results[name], self._context.unit, self._context.baseline
        if kind == "runs":
            return plot_runs(results, name, unit, ax)
        paired = self._context.paired and len(self) > 0
        if kind == "qq":
            return plot_quantiles(results, name, baseline if paired else None, ax)
        if not paired:
            raise InputError('The plot "folds" needs two models with paired results. Plot "runs".')
        return plot_folds(results, name, baseline, unit, ax)

    def _paper(self, layout: Layout) -> View:
        if len(self):
            return super()._paper(layout)
        view = self.distribution._paper(replace(layout, uncertainty="interval"))  # it has the sd
        return replace(view, footer=[*view.footer, _NO_COMPARISON])

    def _legend(self, uncertainty: str, rows: list[Row]) -> str:
        unit = self._context.unit
        if uncertainty == "sd":
            return (
                f"± is one standard deviation of the difference in a single {unit}. "
                "It is not the uncertainty of the value."
            )
        if uncertainty == "se" and self._context.test == "wilcoxon":
            return "Values only: the signed-rank test has no standard error."
        return f"{self._context.legend(uncertainty, self._level)}: {_METHODS[self._context.test]}."

    def _view(self, most: int) -> View:
        if not len(self):
            view = self.distribution._view(len(self.distribution))
            return replace(view, footer=[*view.footer, _NO_COMPARISON])
        return super()._view(most)


def _diagnostics(contests: list[Contest], context: RunContext) -> Result:
    rows = [
        {column: value for column, value in row.items() if value == value}  # NaN becomes null
        for contest in contests
        for row in contest.diagnostics()
    ]
    footer = [f"Intervals are at {percent(context.level)}. The p-values are not adjusted."]
    if context.over_folds:
        footer.append(
            "Folds share training rows, so t, wilcoxon and friedman are optimistic: they raise "
            "too many false alarms. shapiro_wilk tests whether the differences are normal."
        )
    return Result(pa.Table.from_pylist(rows, _DIAGNOSTICS), "The tests side by side.", footer)


def _distribution(results: dict[str, dict[str, Array]], context: RunContext) -> Result:
    rows = []
    for metric, by_model in results.items():
        for model, values in by_model.items():
            iqm = run_tests.trimmed_mean(values, context.level, _IQM_TRIM)
            ends = (None, None) if context.over_folds else (iqm.lower, iqm.upper)
            moments = values.mean(), values.std(ddof=1) if len(values) > 1 else math.nan
            quartiles = np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
            row = metric, model, len(values), *moments, *quartiles, iqm.value, *ends
            rows.append(dict(zip(_DISTRIBUTION.names, row, strict=True)))
    interval = f"Its interval is at {percent(context.level)}, over seeds."
    if context.over_folds:
        interval = "Folds are not independent, so it has no interval."
    return Result(
        pa.Table.from_pylist(rows, _DISTRIBUTION),
        f"The results of all the {context.unit}s.",
        [f"iqm is the mean of the middle half. {interval}"],
        directions=context.directions,
    )
