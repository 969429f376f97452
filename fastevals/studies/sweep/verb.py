"""What happens at each threshold? The result can still ask the engine questions."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np
import pyarrow as pa

from fastevals._errors import require_between, require_choice, require_whole
from fastevals._lazy import lazy
from fastevals.binding.classes import label_array, plain
from fastevals.binding.problem import require_threshold
from fastevals.columns.keywords import Columns
from fastevals.inference.estimation import estimate
from fastevals.inference.measures import Measure
from fastevals.inference.options import ANALYTIC, Bootstrap, Interval, Request, request_of
from fastevals.inference.plan import plan
from fastevals.metrics._lookup import Metrics
from fastevals.metrics._metric import Metric
from fastevals.results.context import Context
from fastevals.results.plots.curves import grid_for_bands, plot_against_threshold, plot_curve
from fastevals.results.report import Report
from fastevals.results.result import Evaluation, Record, Refusal, Result
from fastevals.results.selection import group_keys, matching, require_one
from fastevals.results.view import View
from fastevals.results.wording import BINNED_THRESHOLDS, constraint_meaning, threshold_meaning
from fastevals.studies._running import running
from fastevals.studies._snapshot import Snapshot
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import EstimateRows, context_of, report_in, report_keys
from fastevals.studies.sweep.best import best_threshold
from fastevals.studies.sweep.curves import Curves, class_metrics, counts_at
from fastevals.summaries.recentred import resolutions

INHERITED: Any = "as for the sweep"
_NO_STRATA = "A pickled sweep has no columns to take new strata from. Give them to fe.sweep."
_FOR_A_THRESHOLD = Bootstrap(200)
_PLOTTED_POINTS = 1500
_PRINTED_POINTS = 20


def sweep(
    data: Any = None,
    *,
    by: Any = None,
    interval: Literal["analytic", "wald", "bootstrap"] | Bootstrap | None = ANALYTIC,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **columns: Unpack[Columns],
) -> "Sweep":
    """Exact counts and rates at every distinct score, from +inf down.

    `interval` and `level` are the defaults of the result's `at`, `best`, `bands` and `plot`.
    Other arguments as for `evaluate`.

    >>> import fastevals as fe
    >>> curve = fe.sweep(y_true=[0, 0, 1, 0, 1], y_score=[0.1, 0.3, 0.4, 0.6, 0.9])
    >>> len(curve), curve.best("f1").threshold, curve.at(0.4)["recall"].value
    (6, 0.4, 1.0)
    """
    with running(threads, progress):
        evidence, metrics, request = open_evidence(
            data, columns, "roc_auc", by, interval, level, every_score=True
        )
        evidence.problem.require_one_target("sweep")
        planned, groups = plan(evidence.problem, metrics), evidence.grouped(by)
        evidence.problem.require_positive()
        measures = groups.measures(planned.wanted)
        rankings, by_unit = {}, {}
        for measure in measures:
            rankings[measure.model], by_unit[measure.model] = resolutions(measure.summary)
        curves = Curves(groups.keys, rankings, by_unit, request, threads, progress)
        table = curves.points()
        context = context_of(evidence, groups, planned, table)
        return Sweep(table, context, curves, evidence.stratified)


class Sweep(Evaluation):
    """Rows of the `by` columns, model, threshold, tp, fp, fn, tn, tpr, fpr and precision.

    A row counts as positive when its score is at or above the threshold.
    """

    def __init__(
        self,
        table: pa.Table,
        context: Context,
        curves: Curves,
        stratified: Callable[[Request], Request],
    ) -> None:
        """`stratified` reads the columns that a later bootstrap names as its strata."""
        super().__init__(table, context.title())
        self._context, self._snapshot, self._stratified = context, Snapshot(curves), stratified

    @lazy
    def _curves(self) -> Curves:
        return self._snapshot.restored()

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_stratified": Refusal(_NO_STRATA)}
        state.pop("_curves", None)
        return state

    def _request(self, interval: Interval, level: float | None) -> Request:
        own = self._curves.request
        level = own.level if level is None else level
        if interval is INHERITED:
            return request_of(own.interval, level)._replace(strata=own.strata)
        request = request_of(interval, level)
        return request if request.bootstrap.strata is None else self._stratified(request)

    def _running(self) -> AbstractContextManager[object]:
        return running(self._curves.threads, self._curves.progress)

    def at(
        self,
        threshold: float,
        metrics: Metrics = None,
        *,
        interval: Interval = INHERITED,
        level: float | None = None,
    ) -> Report:
        """Class metrics at one threshold, with intervals."""
        require_threshold(threshold)
        curves, definitions = self._curves, class_metrics(metrics)
        request, measures = self._request(interval, level), []
        with self._running():
            for model, ranking in curves.rankings.items():
                counts = counts_at(ranking, curves.by_unit[model], threshold)
                measures += [Measure(model, metric, counts) for metric in definitions]
            rows = EstimateRows(measures, estimate(measures, request))
            for measured, estimates in zip(measures, rows.estimates, strict=True):
                estimates.note_all(curves.rankings[measured.model].caveats)
        context = replace(self._context, by=report_keys(curves.keys), threshold=threshold)
        return report_in(context, curves.keys, rows, request.shown_level)

    def best(
        self,
        metric: str | Metric,
        subject_to: str | Iterable[str] | None = None,
        model: str | None = None,
        group: Any = None,
        *,
        confidence: float | None = None,
        interval: Interval = INHERITED,
        level: float | None = None,
    ) -> Record:
        """The `.threshold` with the best `.value` of a class metric.

        That value is optimistic, since these rows chose the threshold. `.corrected_value` is what
        to expect on new rows. It comes from a bootstrap, as do `.optimism`, `.threshold_lower` and
        `.threshold_upper`, and `interval=None` leaves them out.

        `subject_to` is one or more rules like "precision >= 0.8". They hold on these rows, and on
        new ones only about half the time. With a `confidence` such as 0.95, each must hold for its
        metric's one-sided Wilson bound.

        Of equally good thresholds, it takes one that no other beats in both kinds of mistake, then
        the one with most room in the constraints, and then the highest.
        """
        keys, by = self._curve_keys(), self._context.by
        rows = matching(keys, group_keys(group, by) | ({} if model is None else {"model": model}))
        require_one(keys, rows, keys.column_names, by)
        request = self._request(interval, level)
        return self._best(rows.tolist(), metric, subject_to, confidence, request)

    def _curve_keys(self) -> pa.Table:
        """The `by` columns and the model of each curve, by model and then group."""
        groups = np.arange(self._curves.groups)
        # A table takes its length from its columns, so one stands in.
        table = self._curves.table(lambda _: (groups, {"threshold": groups}))
        return table.drop_columns("threshold")

    def _best(
        self,
        key_rows: Iterable[int],
        metric: Any,
        subject_to: Any,
        confidence: float | None,
        request: Request,
    ) -> Record:
        """The best threshold of the curve in each of these rows of `_curve_keys`."""
        curves, keys, tables = self._curves, self._curve_keys(), []
        (definition,) = class_metrics([metric])
        request = request._replace(default=_FOR_A_THRESHOLD)
        if confidence is not None:
            confidence = require_between("confidence", confidence, 0.5, 1)
        with self._running():
            for row in key_rows:
                model, group = keys["model"][row].as_py(), row % curves.groups
                answer = best_threshold(
                    curves, model, group, definition, subject_to, confidence, request
                )
                by = {name: keys[name][row : row + 1] for name in self._context.by}
                by = {f"by_{name}" if name in answer else name: key for name, key in by.items()}
                tables.append(pa.table(by | {name: _cell(value) for name, value in answer.items()}))
        table = pa.concat_tables(tables, promote_options="permissive")
        meaning = threshold_meaning(request.level, request.interval is not None)
        binned = any(ranking.binned for ranking in curves.rankings.values())
        advice = [constraint_meaning(confidence)] if subject_to else []
        return Record(table, self._title, [meaning, *advice, *[BINNED_THRESHOLDS] * binned])

    def thinned(self, points: int = 1000) -> Result:
        """At most `points` rows of each curve, which stays within about 7 / points of them."""
        with self._running():
            return Result(self._curves.points(require_whole("points", points, 10)), self._title)

    def bands(
        self,
        curve: Literal["roc", "pr"] = "roc",
        points: int = 101,
        *,
        interval: Interval = INHERITED,
        level: float | None = None,
    ) -> Result:
        """tpr on an even grid of fpr, or precision on one of recall, with `lower` and `upper`.

        Each is valid at its own point: the outer ends of the percentile bootstrap and of Wilson's.
        """
        require_choice("curve", curve, ("roc", "pr"))
        request = self._request(interval, level)
        points = require_whole("points", points, 2)
        with self._running():
            self._curves.require_room_for_bands(points, request)
            table = self._curves.bands(curve, np.arange(points) / (points - 1), request)
        meaning = self._context.meaning(request.level, "each point's true value")
        return Result(table, self._title, [meaning])

    def plot(
        self,
        kind: Literal["roc", "pr", "gain", "threshold"] = "roc",
        *,
        metrics: Metrics = None,
        bands: bool | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw a curve, or `metrics` against the threshold, and return the axes.

        "roc" and "pr" get `bands` by default if the sweep has a `Bootstrap`.
        """
        require_choice("kind", kind, ("roc", "pr", "gain", "threshold"))
        keys = [*self._context.by, "model"]
        if kind == "threshold":
            definitions = class_metrics(metrics or ["precision", "recall", "f1"])
            with self._running():
                values = self._curves.metrics(definitions, _PLOTTED_POINTS)
            return plot_against_threshold(values, keys, ax)
        banded = isinstance(self._curves.request.interval, Bootstrap) if bands is None else bands
        points, shading = self.thinned(_PLOTTED_POINTS).to_arrow(), None
        if banded and kind != "gain":
            with self._running():
                grid = grid_for_bands(kind, points)
                self._curves.require_room_for_bands(len(grid), self._curves.request)
                shading = self._curves.bands(kind, grid, self._curves.request)
        return plot_curve(kind, points, shading, keys, ax)

    def _view(self, most: int) -> View:
        if len(self) <= most:
            return super()._view(most)
        view = self.thinned(_PRINTED_POINTS)._view(most)
        return replace(view, footer=[f"A selection of {len(self):,} rows; an export has them all."])


def _cell(value: Any) -> pa.Array:
    return pa.nulls(1) if value is None else label_array([plain(value)])
