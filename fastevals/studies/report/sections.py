"""The detail that folds beneath the verdict. Each section opens with its finding."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from fastevals._errors import InputError
from fastevals._estimates import Verdict
from fastevals.columns.slots import slots_of
from fastevals.evidence.dataset import Dataset
from fastevals.results.confusion import MOST_PRINTED_CLASSES
from fastevals.results.context import Context
from fastevals.results.drift import Drift, Shift
from fastevals.results.page import MOST_ROWS, Picture, Section
from fastevals.results.paper import Entry, grid
from fastevals.results.plots.style import figure_of, least_width
from fastevals.results.report import Report
from fastevals.results.result import Result
from fastevals.results.rounding import Rounded, fixed
from fastevals.results.view import View
from fastevals.studies._points import plot_errors
from fastevals.studies.calibration import calibration
from fastevals.studies.confusion import confusion
from fastevals.studies.drift.verb import drift
from fastevals.studies.evaluate import evaluate
from fastevals.studies.report import findings
from fastevals.studies.report.answer import standing
from fastevals.studies.report.inquiry import Inquiry, grouped, rows_of
from fastevals.studies.report.phrases import has_interval, meaning, names
from fastevals.studies.slices.verb import slices
from fastevals.studies.sweep.verb import sweep

_MOST_SLICES = 25
_MOST_NAMED = 12
_MOST_DRAWN_CLASSES = 40
_POINTS_SEARCHED = 500
# Drawn narrow and shown large, a picture's text is still legible on a phone.
_INCHES_WIDE = 5.2
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "fastevals"}


def _table(result: Result, most: int = MOST_ROWS) -> list[View]:
    return [result._view(most).condensed()]


def _section(heading: str, sentences: list[str], **parts: Any) -> Section:
    finding, *lines = sentences
    return Section(heading, finding, lines, **parts)


def _with_warnings(section: Section, warnings: list[str]) -> Section:
    """The first takes the place of the finding, and says that there are others."""
    if not warnings:
        return section
    first, *others = warnings
    more = f" {len(others):,} more like this inside." if others else ""
    return section._replace(finding=first + more, lines=[*others, *section.lines], tone="warning")


class Sections:
    """Pictures are left out unless `drawn`."""

    def __init__(self, inquiry: Inquiry, drawn: bool) -> None:
        self._inquiry, self._drawn = inquiry, drawn
        self._problem = inquiry.evidence.problem.of_models(inquiry.described)
        self._models = [model for model in inquiry.best_first if model in inquiry.described]
        self._ask = partial(inquiry.ask, models=inquiry.described)
        self._estimate = partial(inquiry.estimate, models=inquiry.described)

    def all(self) -> list[Section]:
        inquiry = self._inquiry
        over_time: dict[str, Any] = {"time": inquiry.time, "every": inquiry.every}
        if inquiry.is_of_shift_alone:
            periods = inquiry.ask(drift, **over_time)
            return [self._shift(periods), self._subject(periods._context)]
        sections = [*self._leaderboard(), self._metrics(), *self._comparison()]
        optional = {
            "Curves": self._curves,
            "Calibration": self._calibration,
            "Confusion": self._confusion,
            "Errors": self._errors,
            "Worst slices": self._worst_slices,
        }
        for heading, build in optional.items():
            with inquiry.if_allowed(heading):
                sections += build(heading)
        sections += map(self._groups, inquiry.by)
        if inquiry.every:
            periods = self._estimate(drift, inquiry.judgeable(inquiry.followed), **over_time)
            sections.append(self._drift(periods))
            with inquiry.if_allowed("Shift"):
                sections.append(self._shift(periods))
        return [*sections, self._subject(inquiry.overall._context)]

    def _leaderboard(self) -> Iterator[Section]:
        inquiry = self._inquiry
        if (board := inquiry.board) is None:
            return
        contests = grouped(rows_of(board), "metric", "label").values()
        sentences = []
        for ranked in contests:
            tied = [row["model"] for row in ranked if row["tied_for_best"]]
            metric = board._context.metric_title(ranked[0])
            untested = f"{ranked[0]['model']} comes first on {metric}, which is not tested"
            is_tested = any(map(has_interval, ranked))
            sentences.append(f"{standing(tied, len(ranked), metric) if is_tested else untested}.")
        pictures = self._per_metric(board, "of each model")
        yield _section("Leaderboard", sentences, pictures=pictures, tables=_table(board))

    def _metrics(self) -> Section:
        overall = self._inquiry.overall
        meanings = (meaning(*pair) for pair in overall._context.directions.items())
        finding = findings.of_metrics(overall, self._models[0], self._inquiry.leading["metric"])
        return Section("Metrics", finding, list(filter(None, meanings)), tables=_table(overall))

    def _comparison(self) -> Iterator[Section]:
        if (comparison := self._inquiry.comparison) is not None:
            sentences = findings.of_comparison(comparison, self._models)
            yield _section("Comparison", sentences, tables=_table(comparison))

    @property
    def _has_scores(self) -> bool:
        problem = self._problem
        return problem.has_one_target and bool(problem.scored or problem.probabilistic)

    def _curves(self, heading: str) -> Iterator[Section]:
        if not self._has_scores or self._problem.classes.positive is None:
            return
        curves = self._ask(sweep, **self._inquiry.options)
        points = curves.thinned(_POINTS_SEARCHED)
        sentences = findings.of_each_model(points, self._models, findings.at_few_false_alarms)
        sentences.append("A lower threshold finds more positive cases, and flags more by mistake.")
        pr = partial(curves.plot, "pr")
        pictures = self._pictures({"ROC": curves.plot, "Precision and recall": pr})
        yield _section(heading, sentences, pictures=pictures)

    def _calibration(self, heading: str) -> Iterator[Section]:
        if not self._has_scores:
            return
        with suppress(InputError):  # scores need not be probabilities
            bins = self._ask(calibration, **self._inquiry.options)
            sentences = findings.of_each_model(
                bins, self._models, findings.furthest_from_calibrated
            )
            sentences.append("Of cases that are given a chance of 30%, about 30% should come true.")
            pictures = self._pictures({"Chances given, and shares that came true": bins.plot})
            yield _section(heading, sentences, pictures=pictures)

    def _confusion(self, heading: str) -> Iterator[Section]:
        if self._inquiry.overall.task != "classification" or not self._problem.has_one_target:
            return
        cells = self._ask(confusion)
        sentences = [findings.of_mistakes(cells, model) for model in self._models]
        if cut := cells._context.threshold_text:
            sentences.append(f"Scores at or above the threshold count as positive: {cut}.")
        shown: Result = cells
        if len(cells.labels) > MOST_PRINTED_CLASSES:
            shown = cells.most_confused(20)
            sentences.append("The table has the most frequent mistakes.")
        mapped = self._models if 2 < len(cells.labels) <= _MOST_DRAWN_CLASSES else []
        pictures = self._pictures({model: cells.select(model).plot for model in mapped})
        yield _section(heading, sentences, pictures=pictures, tables=_table(shown))

    def _errors(self, heading: str) -> Iterator[Section]:
        inquiry = self._inquiry
        if (
            inquiry.overall.task != "regression"
            or not self._problem.has_one_target
            or inquiry.state
        ):
            return
        sizes = self._ask(evaluate, metrics=["mae", "bias"], interval=None)
        sentences = findings.of_each_model(sizes, self._models, findings.size_of_errors)
        sentences.append("An error, or residual, is the true value minus the prediction.")
        drawings: dict[str, Callable[[], Any]] = {}
        for model in self._models:
            plot = partial(plot_errors, inquiry.evidence, model)
            drawings[f"{model}: predicted against true"] = partial(plot, "predicted")
            drawings[f"{model}: residuals"] = partial(plot, "residuals")
        yield _section(heading, sentences, pictures=self._pictures(drawings))

    def _worst_slices(self, heading: str) -> Iterator[Section]:
        inquiry = self._inquiry
        if not inquiry.by:
            return
        gaps = self._estimate(slices, inquiry.judgeable(inquiry.followed), by=inquiry.by)
        even = f"No slice is clearly worse than the other rows, for {names(self._models)}."
        section = Section(
            heading,
            even,
            ["A slice is the rows that share a value of one column."],
            self._per_metric(gaps, "of the worst slices"),
            _table(gaps, _MOST_SLICES),
        )
        yield _with_warnings(section, findings.clear_findings(gaps, Verdict.WORSE, self._models))

    def _groups(self, column: str) -> Section:
        groups = self._estimate(evaluate, self._inquiry.followed, by=column)
        sentences = findings.of_groups(groups, self._models, self._inquiry.leading)
        pictures = self._per_metric(groups, f"by {column}")
        return _section(f"By {column}", sentences, pictures=pictures, tables=_table(groups))

    def _drift(self, periods: Drift) -> Section:
        worse, better = (
            findings.clear_findings(periods, verdict, self._models)
            for verdict in (Verdict.WORSE, Verdict.BETTER)
        )
        steady = f"No period is clearly {'worse' if better else 'better or worse'} than the first"
        pictures = self._per_metric(periods, "over time")
        finding = f"{steady}, for {names(self._models)}."
        return _with_warnings(Section("Drift", finding, better, pictures, _table(periods)), worse)

    def _shift(self, periods: Drift) -> Section:
        """A drift's shift is of all the models, and of the classes' shares too."""
        is_shown = [
            row["model"] in self._models and row["metric"] in ("psi", "ks")
            for row in rows_of(periods.shift)
        ]
        shift = Shift(periods.shift._table.filter(is_shown), periods._context)
        scale = (
            "PSI and KS measure how far a period's predictions lie from the first period's. By "
            f"custom, a PSI of {findings.LARGE_PSI} is large, though few rows can reach that by "
            "chance. A shift need not mean that a model has become worse."
        )
        rows = rows_of(shift)[: 2 * MOST_ROWS]
        keys = ["period", "model", *(["label"] if len(grouped(rows, "label")) > 1 else [])]
        entries = (
            Entry(tuple(map(row.get, keys)), row["metric"], Rounded(fixed(row["value"], 2), ""))
            for row in rows
        )
        footer = [*shift._cut_notice(len(rows)), *periods.shift._footer]
        section = Section(
            "Shift",
            f"No large shift shows in the predictions of {names(self._models)}.",
            [scale],
            self._pictures({"Shift of the predictions (PSI)": shift.plot}),
            [replace(grid(keys, entries, []), footer=footer)],
        )
        return _with_warnings(section, findings.large_shifts(shift, self._models))

    def _subject(self, context: Context) -> Section:
        inquiry, evidence = self._inquiry, self._inquiry.evidence
        if isinstance(evidence, Dataset):
            columns = [column.name.rstrip(",") for column in evidence.binding.bound.values()]
        else:
            columns = list(map(repr, slots_of(evidence.problem.keywords, has_data=True).values()))
        extent, *facts = context.facts()
        facts.append(f"Columns: {names(columns, _MOST_NAMED)}.")
        if inquiry.described != inquiry.models:
            facts.append(f"From the comparison on, the detail is of {names(self._models)} alone.")
        if inquiry.left_out:
            facts.append(f"Left out of this page: {'; '.join(inquiry.left_out)}.")
        return Section("What was evaluated", extent, facts)

    def _per_metric(self, report: Report, how: str) -> list[Picture]:
        metrics = [metric for metric in self._inquiry.followed if metric in report]
        return self._pictures({f"{name} {how}": partial(report.plot, name) for name in metrics})

    def _pictures(self, drawings: Mapping[str, Callable[[], Any]]) -> list[Picture]:
        pictures = []
        for caption, draw in drawings.items() if self._drawn else ():
            with self._inquiry.if_allowed(f'Picture "{caption}"'), figure_of(draw, _SVG) as figure:
                figure.set_figwidth(max(_INCHES_WIDE, least_width(figure.axes[0])))
                figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
                pictures.append(Picture(caption, svg.getvalue()))
        return pictures
