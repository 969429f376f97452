"""The other verbs' answers on one page."""

import io
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any, Literal, Unpack

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, listing, warn
from fastevals._estimates import Verdict
from fastevals._types import Array
from fastevals._version import __version__
from fastevals.columns.keywords import Columns
from fastevals.columns.periods import clock_times, fitting_period, is_made_of
from fastevals.columns.slots import slots_of
from fastevals.evidence.base import Evidence
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.grouping import Rows
from fastevals.inference.options import ANALYTIC, Interval
from fastevals.inference.paired import model_pairs
from fastevals.metrics._lookup import Metrics, as_metrics, definitions_of, grouping_columns
from fastevals.passes.source import Rereadable
from fastevals.reading.paths import paths_of
from fastevals.reading.sources import engine_of
from fastevals.results.confusion import MOST_PRINTED_CLASSES
from fastevals.results.drift import Drift, changed
from fastevals.results.page import Page, Picture, Section
from fastevals.results.plots.style import figure_of
from fastevals.results.report import Report
from fastevals.results.result import Result
from fastevals.results.view import View
from fastevals.states.accumulator import Accumulator
from fastevals.studies._points import plot_errors
from fastevals.studies._running import running
from fastevals.studies._subject import (
    OfModels,
    loaded_if_a_state,
    open_evidence,
    opened,
    with_further_columns,
)
from fastevals.studies.calibration import calibration
from fastevals.studies.compare import compare
from fastevals.studies.confusion import confusion
from fastevals.studies.drift.verb import drift
from fastevals.studies.evaluate import evaluate
from fastevals.studies.leaderboard import leaderboard
from fastevals.studies.predictions import Predictions
from fastevals.studies.slices.verb import slices
from fastevals.studies.sweep.verb import sweep

_MOST_ROWS = 120
_MOST_PERIODS = 36
_MOST_SLICES = 25
_MOST_NAMED = 12
_LEAST_RANKED = 3
_MOST_DESCRIBED = 8
_MOST_DRAWN_CLASSES = 40
# Drawn small and shown large, a picture's text is still legible on a phone.
_SHRINK = 0.75
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "fastevals"}


def report(
    data: Any = None,
    *,
    metrics: Metrics = None,
    baseline: str | None = None,
    by: str | list[str] | None = None,
    time: str | None = None,
    every: Literal["hour", "day", "week", "month", "year"] | int | None = None,
    title: str = "Model evaluation",
    interval: Interval = ANALYTIC,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **columns: Unpack[Columns],
) -> Page:
    """One HTML page with all that the rows or the state allow. It shows in a notebook.

    Args:
        baseline: The model to compare with. By default, the first.
        by: The names of columns to look for weak slices in. Each also gets a section. By
            default a state's own, which `[]` pools.
        time: The name of a column of dates, for a section on drift.
        every: As for `drift`. By default, what gives up to 36 periods.
        title: The page's heading.

    Three or more models get a leaderboard. Other arguments as for `evaluate`.

    >>> import fastevals as fe
    >>> page = fe.report(outcome={"old": [0, 1, 0, 0], "new": [1, 1, 0, 1]}, direction="higher")
    >>> page.write("report.html")
    >>> page
    <Page: What was evaluated, Metrics, Comparison>
    """
    definitions = definitions_of(metrics)
    if not (drawn := find_spec("matplotlib") is not None):
        warn("The report has no pictures, which need matplotlib: pip install matplotlib")
    with running(threads, progress):
        names = [by] if isinstance(by, str) else list(by or [])
        data = loaded_if_a_state(data, columns, definitions)
        columns = with_further_columns(data, columns, definitions)
        source = opened(
            data, columns, definitions, None, interval, [names, time, grouping_columns(definitions)]
        )
        if isinstance(source, Accumulator):
            names = source._state.settings.groups if by is None else names
        elif not isinstance(source, Rereadable | Predictions):
            source, columns = Predictions(source, **columns), {}  # bound once for all sections
        options = {"interval": interval, "level": level}
        sections = _Sections(source, columns, as_metrics(definitions), options, drawn)
        return Page(title, sections.all(_origin_of(data), baseline, names, time, every))


def _origin_of(data: Any) -> str:
    if engine := engine_of(data):
        return f"a {engine.title()} frame"
    files = ["standard input" if path == "-" else PurePath(path).name for path in paths_of(data)]
    return listing(files) or "in memory"


def _table(result: Result) -> View:
    return result._view(_MOST_ROWS).condensed()


def _grouped(table: pa.Table, keys: list[str], column: str) -> dict[tuple[Any, ...], list[str]]:
    """For each combination of `keys`, the distinct values of `column`, in their order."""
    groups = table.group_by(keys, use_threads=False).aggregate([(column, "list")])
    return {
        tuple(group[key] for key in keys): list(dict.fromkeys(map(str, group[f"{column}_list"])))
        for group in groups.to_pylist()
    }


def _columns_of(evidence: Evidence) -> str:
    if isinstance(evidence, Dataset):
        names = [column.name.rstrip(",") for column in evidence.binding.bound.values()]
    else:
        names = list(map(repr, slots_of(evidence.problem.keywords, has_data=True).values()))
    names = list(dict.fromkeys(names))
    return ", ".join(names[:_MOST_NAMED]) + " and more" * (len(names) > _MOST_NAMED)


def _span_of_times(time: str | None, rows: Rows) -> tuple[Array, int]:
    """The first and last of a batch's times, if it has any, and their number."""
    (times,) = map(clock_times, rows.further("time", time).values())
    times = times[~np.isnan(times)]
    return np.array([times.min(), times.max()]) if len(times) else times, len(times)


def _joined_spans(earlier: tuple[Array, int], later: tuple[Array, int]) -> tuple[Array, int]:
    return np.append(earlier[0], later[0]), earlier[1] + later[1]


class _Sections:
    """`data` has been opened, and `options` are those of the intervals.

    Pictures are left out unless `drawn`.
    """

    def __init__(
        self, data: Any, columns: Columns, metrics: Any, options: dict[str, Any], drawn: bool
    ) -> None:
        self._data, self._columns, self._metrics = data, columns, metrics
        self._options, self._drawn = options, drawn
        self._state = data._state if isinstance(data, Accumulator) else None
        # Otherwise a state is evaluated in its own groups.
        self._whole: dict[str, Any] = {"by": []} if self._state else dict(columns)
        self._left_out: list[str] = []

    def all(
        self, origin: str, baseline: str | None, by: list[str], time: str | None, every: Any
    ) -> list[Section]:
        """A fault in what the user named is an error. What the rows do not allow gets a note."""
        self._evidence = open_evidence(
            self._data, self._columns, self._metrics, None, None, further=time, needs_targets=False
        ).evidence
        self._problem, options = self._evidence.problem, self._options
        if baseline is not None:
            model_pairs(self._problem.models, baseline, False)
        every = every or self._fitting_period(time)
        over_time = {"time": time, "every": every, **self._whole}
        if every and not self._problem.has_targets:
            shifts = drift(self._data, **over_time)
            return [self._subject(origin, shifts), self._drift(shifts)]
        ranking = self._if_allowed("Leaderboard", self._leaderboard, baseline)
        overall = evaluate(self._data, metrics=self._metrics, **options, **self._whole)
        # Unless some were asked for, each model's first metric keeps the longer tables short.
        by_model = _grouped(overall.to_arrow(), ["model"], "metric")
        leading = self._metrics or list(dict.fromkeys(first for first, *_ in by_model.values()))
        sections = [
            *ranking,
            Section("Metrics", tables=[_table(overall)]),
            *self._if_allowed("Comparison", self._comparison, baseline),
            *self._if_allowed("Curves", self._curves),
            *self._if_allowed("Confusion", self._confusion, overall.task),
            *self._if_allowed("Errors", self._errors, overall.task),
            *self._if_allowed("Worst slices", self._worst_slices, by),
            *(self._groups(column, leading) for column in by),
        ]
        if every:
            sections.append(self._drift(drift(self._data, metrics=leading, **options, **over_time)))
        return [self._subject(origin, overall), *sections]

    def _fitting_period(self, time: str | None) -> str | int | None:
        stored = self._state and self._state.settings.every
        if not (stored if self._state else time):
            return None
        rows = self._evidence.rows_with(None)
        ends, count = rows.fold(partial(_span_of_times, time), _joined_spans, "Finding the dates")
        fitting = fitting_period(ends, _MOST_PERIODS) or max(math.ceil(count / _MOST_PERIODS), 1)
        return stored if stored and not is_made_of(fitting, stored) else fitting

    def _if_allowed(self, heading: str, build: Callable[..., Section], *on: Any) -> list[Section]:
        try:
            section = build(*on)
        except InputError as error:
            self._left_out.append(f"Left out, {heading.lower()}: {error}")
            return []
        return [section._replace(heading=heading)] if section.tables or section.pictures else []

    def _pictures(self, drawings: Mapping[str, Callable[[], Any]]) -> list[Picture]:
        pictures = []
        for caption, draw in drawings.items() if self._drawn else ():
            try:
                with figure_of(draw, _SVG) as figure:
                    figure.set_size_inches(np.multiply(figure.get_size_inches(), _SHRINK))
                    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
            except InputError as error:
                self._left_out.append(f'Left out, the picture "{caption}": {error}')
            else:
                pictures.append(Picture(caption, svg.getvalue()))
        return pictures

    def _subject(self, origin: str, report: Report) -> Section:
        lines = [
            report._context.title(),
            f"Data: {origin}, evaluated by fastevals {__version__}.",
            f"Columns: {_columns_of(self._evidence)}.",
        ]
        return Section("What was evaluated", [*lines, *self._left_out])

    def _leaderboard(self, baseline: str | None) -> Section:
        """Of many models, the later sections then follow only the first few."""
        if len(self._problem.models) < _LEAST_RANKED:
            return Section()
        board = leaderboard(self._data, metrics=self._metrics, **self._options, **self._whole)
        tied = board.to_arrow().filter(board.to_arrow()["tied_for_best"])
        lines = [
            f"{'Tied for best' if len(models) > 1 else 'Best'} on {metric}: {listing(models)}."
            for (metric,), models in _grouped(tied, ["metric"], "model").items()
        ]
        if len(self._problem.models) > _MOST_DESCRIBED:
            leaders = list(dict.fromkeys(board.to_arrow()["model"].to_pylist()))[:_LEAST_RANKED]
            leaders += [] if baseline is None else [baseline]
            self._data = OfModels(self._data, leaders)
            self._problem = self._problem.of_models(leaders)
            lines.append(f"The sections below are of {listing(self._problem.models)} alone.")
        return Section("", lines, self._per_metric(board, "of each model"), [_table(board)])

    def _worst_slices(self, by: list[str]) -> Section:
        if not by:
            return Section()
        gaps = slices(self._data, by=by, metrics=self._metrics, **self._options, **self._columns)
        by_verdict = _grouped(gaps.to_arrow(), ["metric", "verdict"], "slice")
        lines = [
            f"Clearly worse than the other rows on {metric}: {listing(names)}."
            for (metric, verdict), names in by_verdict.items()
            if verdict == Verdict.WORSE
        ]
        pictures = self._per_metric(gaps, "of the worst slices")
        tables = [gaps._view(_MOST_SLICES).condensed()]
        return Section(
            "", lines or ["No slice is clearly worse than the other rows."], pictures, tables
        )

    def _comparison(self, baseline: str | None) -> Section:
        if len(self._problem.models) < 2:
            return Section()
        options = {"metrics": self._metrics, **self._options, **self._whole}
        gains = compare(self._data, baseline=baseline, **options)
        by_verdict = _grouped(gains.to_arrow(), ["model", "baseline", "verdict"], "metric")
        lines = [
            f"{model} against {baseline}: {verdict} on {', '.join(metrics)}."
            for (model, baseline, verdict), metrics in by_verdict.items()
        ]
        return Section(lines=lines, tables=[_table(gains)])

    def _curves(self) -> Section:
        if not self._problem.has_one_target or not (
            self._problem.scored or self._problem.probabilistic
        ):
            return Section()
        drawings: dict[str, Callable[[], Any]] = {}
        if self._problem.classes.positive is not None:
            curves = sweep(self._data, **self._options, **self._whole)
            drawings = {"ROC": curves.plot, "Precision and recall": partial(curves.plot, "pr")}
        with suppress(InputError):  # scores need not be probabilities
            drawings["Calibration"] = calibration(self._data, **self._options, **self._whole).plot
        return Section(pictures=self._pictures(drawings))

    def _confusion(self, task: str) -> Section:
        if task != "classification" or not self._problem.has_one_target:
            return Section()
        cells = confusion(self._data, **self._whole)
        cut = cells._context.threshold_text
        lines = [f"Scores at or above the threshold count as positive: {cut}."] if cut else []
        shown: Result = cells
        if len(cells.labels) > MOST_PRINTED_CLASSES:
            shown, lines = cells.most_confused(20), [*lines, "The most frequent mistakes."]
        mapped = self._problem.models if 2 < len(cells.labels) <= _MOST_DRAWN_CLASSES else []
        pictures = self._pictures({model: cells.select(model).plot for model in mapped})
        return Section("", lines, pictures, [_table(shown)])

    def _errors(self, task: str) -> Section:
        drawings: dict[str, Callable[[], Any]] = {}
        if task != "regression" or not self._problem.has_one_target or self._state:
            return Section()
        for model in self._problem.models:
            plot = partial(plot_errors, self._evidence, model)
            drawings[f"{model}: predicted against true"] = partial(plot, "predicted")
            drawings[f"{model}: residuals"] = partial(plot, "residuals")
        return Section(pictures=self._pictures(drawings))

    def _groups(self, column: str, metrics: Any) -> Section:
        groups = evaluate(self._data, metrics=metrics, by=column, **self._options, **self._columns)
        pictures = self._per_metric(groups, f"by {column}")
        return Section(f"By {column}", [], pictures, [_table(groups)])

    def _drift(self, periods: Drift) -> Section:
        pictures = self._per_metric(periods, "over time")
        pictures += self._pictures({"Shift of the predictions (PSI)": lambda: periods.shift.plot()})
        table = periods.to_arrow()
        by_verdict = _grouped(
            table.filter(changed(table)), ["model", "metric", "verdict"], "period"
        )
        changes = [
            f"{model} is {verdict} on {metric} in {listing(starts)}."
            for (model, metric, verdict), starts in by_verdict.items()
        ]
        steady = ["No period is clearly better or worse."] if len(periods) else []
        lines = ["The reference is the first period.", *(changes or steady)]
        return Section("Drift", lines, pictures, [_table(periods)])

    def _per_metric(self, report: Report, how: str) -> list[Picture]:
        drawings = {f"{name} {how}": partial(report.plot, name) for name in report._metric_names}
        return self._pictures(drawings)
