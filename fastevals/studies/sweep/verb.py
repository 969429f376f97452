"""What happens at each threshold? The result can still ask the engine questions."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Unpack, cast

import numpy as np
import pyarrow as pa

from fastevals._arrow import repeated_text
from fastevals._errors import InputError, require_between, require_choice, require_whole
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import label_array, plain
from fastevals.binding.problem import (
    checked_threshold,
    is_by_model,
    one_threshold,
    require_each_model,
    threshold_of,
)
from fastevals.columns.keywords import Columns
from fastevals.design.batches import MOST_KEPT_VALUES
from fastevals.inference.bands import band
from fastevals.inference.estimation import estimate
from fastevals.inference.measures import Measure
from fastevals.inference.options import ANALYTIC, Bootstrap, Interval, Request, request_of
from fastevals.inference.plan import plan
from fastevals.kernels.ranking.curve import Curve, operating_points
from fastevals.metrics._lookup import Metrics, definition_of
from fastevals.metrics._metric import Definition, Metric
from fastevals.results.call import derived, recorded
from fastevals.results.context import Context
from fastevals.results.plots.curves import grid_for_bands, plot_against_threshold, plot_curve
from fastevals.results.report import Report
from fastevals.results.result import Evaluation, Record, Refusal, Result
from fastevals.results.selection import group_keys, matching, require_one
from fastevals.results.view import View
from fastevals.results.wording import BINNED_THRESHOLDS, constraint_meaning, threshold_meaning
from fastevals.runtime.blocks import segment_of_each
from fastevals.studies._running import running
from fastevals.studies._snapshot import Snapshot
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import EstimateRows, context_of, report_keys, with_keys
from fastevals.studies.sweep.best import best_threshold
from fastevals.studies.sweep.scores import Scores, class_metrics, values_along
from fastevals.summaries.rankings.thresholds import knots, scores_at
from fastevals.summaries.recentred import resolutions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INHERITED: Any = "as for the sweep"
_NO_STRATA = "A pickled sweep has no columns to take new strata from. Give them to fe.sweep."
_FOR_A_THRESHOLD = Bootstrap(200)
_PLOTTED_POINTS = 1500
_PRINTED_POINTS = 20
_AREAS = {"roc": "roc_auc", "pr": "average_precision"}
_COUNTS_AND_RATES = ("tp", "fp", "fn", "tn", "tpr", "fpr", "precision")
_RESERVED = (
    *(*_COUNTS_AND_RATES, "threshold", "recall", "metric", "value", "lower", "upper", "level"),
    *("note", "threshold_lower", "threshold_upper", "optimism", "corrected_value"),
)
_CurveRows = tuple[Array, dict[str, Any]]
"""One model's rows of a table: the group of each, and the columns."""


@recorded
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

    Args:
        interval, level: The defaults of the result's `at`, `best`, `bands` and `plot`.
        data, by, threads, progress: As for `evaluate`.
        **columns: As for `evaluate`. Among them, `columns` names the amounts that a `cost` or a
            `profit` by row will need.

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
        kept = evidence.kept_columns(groups.design)
        scores = {
            measure.model: Scores(*resolutions(measure.summary), kept)
            for measure in groups.measures(planned.wanted)
        }
        curves = _Curves(groups.keys, groups.design.groups, scores, request)
        table = curves.table(partial(_points, None))
        context = context_of(evidence, groups, planned, table)
        return Sweep(table, context, curves, evidence.stratified, threads, progress)


class _Curves(NamedTuple):
    keys: dict[str, pa.Array]
    groups: int
    scores: dict[str, Scores]
    request: Request

    def table(self, rows_of: Callable[[Scores], _CurveRows]) -> pa.Table:
        """The rows of each model, one model after another."""
        tables = []
        for model, scores in self.scores.items():
            groups, columns = rows_of(scores)
            names = repeated_text(model, len(groups))
            tables.append(with_keys(self.keys, groups, {"model": names, **columns}, _RESERVED))
        return pa.concat_tables(tables)


class Sweep(Evaluation):
    """What `sweep` returns: a row per threshold. Scores at or above it count as positive.

    The columns are the `by` columns, model, threshold, tp, fp, fn, tn, tpr, fpr and precision.

    >>> import fastevals as fe
    >>> curve = fe.sweep(y_true=[0, 0, 1, 0, 1] * 20, y_score=[0.1, 0.3, 0.4, 0.6, 0.9] * 20)
    >>> curve.best("recall", subject_to="precision >= 0.8").threshold, curve.at(0.9)["recall"].value
    (0.9, 0.5)
    >>> len(curve.thinned(100)), len(curve.bands("roc", points=11))
    (6, 11)
    >>> axes = curve.plot("threshold", metrics=["precision", "recall"])
    """

    def __init__(
        self,
        table: pa.Table,
        context: Context,
        curves: _Curves,
        stratified: Callable[[Request], Request],
        threads: int | None,
        progress: bool | None,
    ) -> None:
        """`stratified` reads the columns that a later bootstrap names as its strata."""
        super().__init__(table, context)
        self._snapshot, self._stratified = Snapshot(curves), stratified
        self._running = partial(running, threads, progress)

    @lazy
    def _curves(self) -> _Curves:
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

    def _rows(self, rows_of: Callable[..., _CurveRows], *arguments: Any) -> pa.Table:
        with self._running():
            return self._curves.table(partial(rows_of, *arguments))

    @derived
    def at(
        self,
        threshold: float | Mapping[str, float] | Iterable[float],
        metrics: Metrics = None,
        *,
        interval: Interval = INHERITED,
        level: float | None = None,
    ) -> Report:
        """Class metrics at a threshold, as a `Report`.

        Args:
            threshold: A number, or a dict of each model's own. A list adds a column, so that one is
                picked by `get("f1", threshold=0.3)`.
            metrics: By default, the usual class metrics.
            interval, level: As for `evaluate`. By default, the sweep's.
        """
        curves, definitions = self._curves, class_metrics(metrics)
        request, tried = self._request(interval, level), _tried(threshold, list(curves.scores))
        with self._running():
            measures = [
                measure
                for one in tried
                for model, scores in curves.scores.items()
                for measure in scores.at(threshold_of(one, model), model, definitions)
            ]
            rows = EstimateRows(measures, estimate(measures, request))
            for measured, estimates in zip(measures, rows.estimates, strict=True):
                estimates.note_all(curves.scores[measured.model].ranking.caveats)
        context = replace(self._context, directions={m.name: m.direction for m in definitions})
        if not _are_several(threshold):
            context = replace(context, by=report_keys(curves.keys), threshold=tried[0])
            return rows.report(context, curves.keys, request.shown_level)
        of_rows = label_array(np.repeat(tried, len(measures) // len(tried))[rows.index(1)].tolist())
        columns = {"threshold": of_rows} | rows.keys() | rows.columns(request.shown_level)
        table = rows.table(curves.keys, columns)
        context = replace(context, by=tuple(table.column_names[: len(curves.keys) + 1]))
        return Report(table, context, rows.uncertainty(), rows.replicates())

    @derived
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

        Of equally good thresholds, it takes one that no other beats in both kinds of mistake, then
        the one with most room in the constraints, and then the highest.

        Args:
            metric: The class metric, cost or profit to make best.
            subject_to: One or more rules like "flagged <= 0.01". Each adds its value and interval,
                as `.flagged`, `.flagged_lower` and `.flagged_upper`.
            model, group: Which curve, if there are several.
            confidence: Without it, the rules hold on these rows, and on new ones only about half
                the time. With one such as 0.95, each must hold for its one-sided Wilson bound.
            interval, level: As for `evaluate`. By default, the sweep's.
        """
        groups, by = np.arange(self._curves.groups), self._context.by
        keys = self._curves.table(lambda _: (groups, {}))
        rows = matching(keys, group_keys(group, by) | ({} if model is None else {"model": model}))
        require_one(keys, rows, keys.column_names, by)
        return self._best(metric, subject_to, confidence, self._request(interval, level), rows)

    def _best(
        self,
        metric: Any,
        subject_to: Any,
        confidence: float | None,
        request: Request,
        rows: Array | None = None,
    ) -> Record:
        """Of every curve, by model and then group, or of those in these `rows` of that order."""
        curves, models, tables = self._curves, list(self._curves.scores), []
        (definition,) = class_metrics([metric])
        if definition.direction is None:
            definition = replace(definition, direction=self._context.bound.get("direction"))
        request = request._replace(default=_FOR_A_THRESHOLD)
        if confidence is not None:
            confidence = require_between("confidence", confidence, 0.5, 1)
        with self._running():
            for row in range(len(models) * curves.groups) if rows is None else rows.tolist():
                model, group = models[row // curves.groups], row % curves.groups
                scores = curves.scores[model].of_group(group)
                best = best_threshold(scores, definition, subject_to, confidence, request)
                answer = {"model": model} | best
                cells = {name: _cell(value) for name, value in answer.items()}
                tables.append(with_keys(curves.keys, np.array([group]), cells, _RESERVED))
        table = pa.concat_tables(tables, promote_options="permissive")
        meaning = threshold_meaning(request.level, request.interval is not None)
        binned = any(scores.ranking.binned for scores in curves.scores.values())
        advice = [constraint_meaning(confidence)] if subject_to else []
        footer = [meaning, *advice, *[BINNED_THRESHOLDS] * binned]
        return Record(
            table, self._title, footer, directions={definition.name: definition.direction}
        )

    @derived
    def thinned(self, points: int = 1000) -> Result:
        """At most `points` rows of each curve, which stays within about 7 / points of them."""
        return Result(self._rows(_points, require_whole("points", points, 10)), self._title)

    @derived
    def bands(
        self,
        curve: Literal["roc", "pr"] = "roc",
        points: int = 101,
        *,
        interval: Interval = INHERITED,
        level: float | None = None,
    ) -> Result:
        """A curve on an even grid, with an interval from `lower` to `upper` at each point.

        Each is valid at its own point: the outer ends of the percentile bootstrap and of Wilson's.

        Args:
            curve: "roc" gives tpr on a grid of fpr, and "pr" precision on one of recall.
            points: The size of the grid.
            interval, level: As for `evaluate`. By default, the sweep's.
        """
        require_choice("curve", curve, ("roc", "pr"))
        request = self._request(interval, level)
        self._require_room_for_bands(points := require_whole("points", points, 2), request)
        table = self._rows(_bands, curve, np.arange(points) / (points - 1), request)
        meaning = self._context.meaning(request.level, "each point's true value")
        return Result(table, self._title, [meaning])

    def _require_room_for_bands(self, points: int, request: Request) -> None:
        if self._curves.groups * points * request.bootstrap.replicates > MOST_KEPT_VALUES:
            raise InputError(
                f"Groups x points x replicates is past the limit of {MOST_KEPT_VALUES:,}. "
                "Use fewer of one of them."
            )

    def plot(
        self,
        kind: Literal["roc", "pr", "gain", "threshold"] = "roc",
        *,
        metrics: Metrics = None,
        bands: bool | None = None,
        ax: Any = None,
    ) -> "Axes":
        """Draw a curve, and return the axes.

        Args:
            kind: "roc" or "pr", whose legend gives each area with its interval; "gain"; or
                "threshold", which draws `metrics` against the threshold.
            bands: Shade "roc" or "pr". By default, only if the sweep has a `Bootstrap`.
            ax: As for `Report.plot`.
        """
        require_choice("kind", kind, ("roc", "pr", "gain", "threshold"))
        keys, request = [*self._context.by, "model"], self._curves.request
        if kind == "threshold":
            definitions = class_metrics(metrics or ["precision", "recall", "f1"])
            return plot_against_threshold(self._rows(_values, definitions), keys, ax)
        banded = isinstance(request.interval, Bootstrap) if bands is None else bands
        points, shading = self._rows(_points, _PLOTTED_POINTS), None
        if banded and kind != "gain":
            self._require_room_for_bands(len(grid := grid_for_bands(kind, points)), request)
            shading = self._rows(_bands, kind, grid, request)
        areas = self._areas(_AREAS[kind]) if kind in _AREAS else None
        return plot_curve(kind, points, shading, keys, ax, areas)

    def _areas(self, name: str) -> pa.Table:
        curves, metric = self._curves, definition_of(name)
        with self._running():
            measures = [Measure(model, metric, s.summary) for model, s in curves.scores.items()]
            rows = EstimateRows(measures, estimate(measures, curves.request))
        return rows.table(curves.keys, rows.keys() | rows.columns(curves.request.shown_level))

    def _view(self, most: int) -> View:
        if len(self) <= most:
            return super()._view(most)
        view = self.thinned(_PRINTED_POINTS)._view(most)
        return replace(view, footer=[f"A selection of {len(self):,} rows; an export has them all."])


def _are_several(threshold: Any) -> bool:
    is_listed = isinstance(threshold, Iterable) and not isinstance(threshold, str)
    return is_listed and not is_by_model(threshold) and getattr(threshold, "ndim", 1) > 0


def _tried(threshold: Any, models: list[str]) -> list[Any]:
    """Each threshold that was asked for, once."""
    if is_by_model(threshold):
        require_each_model(by_model := cast(dict[str, float], checked_threshold(threshold)), models)
        return [by_model]
    several = threshold if _are_several(threshold) else [threshold]
    if not (tried := list(dict.fromkeys(map(one_threshold, several)))):
        raise InputError("at needs a threshold, but its list is empty.")
    return tried


def _points(most: int | None, scores: Scores) -> _CurveRows:
    """All of them, or at most `most` of each curve."""
    curve, design = (ranking := scores.ranking).curve, ranking.design
    kept = None if most is None else knots(curve, most)
    if kept is not None:
        curve = Curve(curve.tp[kept], curve.fp[kept], kept.searchsorted(curve.offsets))
    counts, rates = operating_points(curve, design.weight_scale if design.weighted else None)
    columns = dict(zip(_COUNTS_AND_RATES, [*counts, *rates], strict=True))
    groups = segment_of_each(curve.offsets) if design.groups > 1 else np.zeros(len(curve.tp), int)
    return groups, {"threshold": scores_at(ranking, kept), **columns}


def _values(metrics: list[Definition], scores: Scores) -> _CurveRows:
    """Each metric at the thresholds to plot."""
    curve = (ranking := scores.ranking).curve
    kept = knots(curve, _PLOTTED_POINTS)
    groups = segment_of_each(kept.searchsorted(curve.offsets))
    everywhere, rows = scores.flagged(scores.sorted_amounts(metrics)), ranking.design.rows_per_group
    flagged, totals = (
        {key: (tp[points], fp[points]) for key, (tp, fp) in everywhere.items()}
        for points in (kept, curve.offsets[1:][groups] - 1)
    )
    values = [values_along(m, flagged, totals, ranking.classes, rows[groups]) for m in metrics]
    return np.tile(groups, len(metrics)), {
        "threshold": np.tile(scores_at(ranking, kept), len(metrics)),
        "metric": np.repeat([metric.name for metric in metrics], len(kept)),
        "value": np.concatenate(values),
    }


def _bands(kind: str, grid: Array, request: Request, scores: Scores) -> _CurveRows:
    fine, by_unit = scores.ranking, scores.by_unit
    x, y = ("fpr", "tpr") if kind == "roc" else ("recall", "precision")
    grid = grid if kind == "roc" else grid[grid > 0]  # precision is undefined at a recall of 0
    value, lower, upper = band(fine, by_unit, kind, grid, request).reshape(3, -1)
    columns = {x: np.tile(grid, fine.design.groups), y: value, "lower": lower, "upper": upper}
    columns["level"] = np.full(len(value), request.level)
    return np.arange(fine.design.groups).repeat(len(grid)), columns


def _cell(value: Any) -> pa.Array:
    return pa.nulls(1) if value is None else label_array([plain(value)])
