"""A page's gate: the result that each rule is about, and its verdict in words."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from fastevals._errors import ACCUMULATE_AGAIN, InputError
from fastevals._rules import Rule, Subject, is_spelled, parse_rule, parse_subject
from fastevals.metrics._lookup import definition_of
from fastevals.metrics._metric import Definition
from fastevals.results.gate import Check, Gate, Verdict, worst
from fastevals.results.page import MOST_ROWS, RESULTS, Section
from fastevals.results.report import Report
from fastevals.results.result import Row
from fastevals.results.rounding import UNNAMED_MODEL, key_text, with_interval
from fastevals.results.view import View
from fastevals.studies.compare import compare
from fastevals.studies.drift.verb import drift
from fastevals.studies.evaluate import evaluate
from fastevals.studies.report import phrases
from fastevals.studies.report.inquiry import Inquiry, rows_of
from fastevals.studies.slices.verb import slices

_KEYS_OF_RESULTS = ("model", "label", "baseline", "period", "slice")
_BOUNDS = {">=": "at least", ">": "above", "<=": "at most", "<": "below"}
_HOW_JUDGED = (
    "A requirement is met when the whole interval keeps to it. It is not met when the whole "
    "interval breaks it, even after widening for the number of estimates checked. Otherwise these "
    "data prove neither."
)


class _Question(NamedTuple):
    """Rules that ask the same one share a result."""

    verb: Any
    metric: str
    by: tuple[str, ...]
    baseline: str | None


class Requirements:
    """The rules are read before the data, since they may name columns that must be read too."""

    def __init__(self, require: Any, asked: list[Definition]) -> None:
        is_several = isinstance(require, Iterable) and not isinstance(require, str)
        texts = require if is_several else [] if require is None else [require]
        self._rules = list(map(parse_rule, texts))
        own = {definition.name for definition in asked}
        subjects = [parse_subject(rule.metric, own.__contains__) for rule in self._rules]
        self.columns = [column for subject in subjects for column in _picked_columns(subject)]
        self.further_metrics: list[Definition] = []
        for subject in subjects:
            if subject.metric not in own:
                with suppress(InputError):  # it may be the short name of a metric on the page
                    self.further_metrics.append(definition_of(subject.metric))

    def judged(self, inquiry: Inquiry) -> tuple[Verdict | None, list[Section]]:
        """The verdict on all the rules, and a section for each."""
        if not self._rules:
            return None, []
        if inquiry.is_of_shift_alone:
            raise InputError("A rule needs targets to judge by. Give y_true, or leave out require.")
        questions = [_question_of(rule, inquiry) for rule in self._rules]
        results = {question: _asked(question, inquiry) for question in dict.fromkeys(questions)}
        checks = [
            results[question]._check(rule, {})._replace(source=question)
            for rule, question in zip(self._rules, questions, strict=True)
        ]
        verdicts, sections = [], []
        for check, question in zip(checks, questions, strict=True):
            gate = Gate([check], results[question]._keys, among=checks)
            verdicts.append(gate.verdict)
            sections.append(_section(check, gate, results[question], question))
        return worst(verdicts), sections


def _picked_columns(subject: Subject) -> tuple[str, ...]:
    return tuple(name for name in subject.picks if name not in _KEYS_OF_RESULTS)


def _question_of(rule: Rule, inquiry: Inquiry) -> _Question:
    subject = parse_subject(rule.metric, inquiry.overall.__contains__)
    metric, by = inquiry.overall._full_name(subject.metric), _picked_columns(subject)
    again = ACCUMULATE_AGAIN if inquiry.state else ""
    if subject.contrast == "change" or "period" in subject.picks:
        if not inquiry.every:
            raise InputError(
                f"The rule {str(rule)!r} is about periods. Give time or every too.{again}"
            )
        return _Question(drift, metric, by, None)
    if subject.contrast == "gap" or "slice" in subject.picks:
        if not inquiry.by:
            raise InputError(
                f"The rule {str(rule)!r} is about slices. Name their columns in by.{again}"
            )
        return _Question(slices, metric, tuple(inquiry.by), None)
    if (picked := subject.picks.get("baseline")) is not None:
        spelled = (model for model in inquiry.models if is_spelled(model, picked))
        return _Question(compare, metric, by, next(spelled, picked))
    return _Question(evaluate, metric, by, None)


def _asked(question: _Question, inquiry: Inquiry) -> Report:
    """Of every model, even where the page's detail follows only a few."""
    keywords: dict[str, Any] = {"by": list(question.by)} if question.by else {}
    if question.verb is drift:
        keywords |= {"time": inquiry.time, "every": inquiry.every}
    if question.verb is compare:
        keywords["baseline"] = question.baseline
    result: Report = inquiry.estimate(question.verb, [question.metric], **keywords)
    return result


def _section(check: Check, gate: Gate, result: Report, question: _Question) -> Section:
    rule = check.rule
    rows = [
        row | {"verdict": judged["verdict"]}
        for row, judged in zip(check.table.to_pylist(), rows_of(gate), strict=True)
    ]
    # Those that decide the verdict come first, and of them the one with the least room.
    rows.sort(key=lambda row: (row["verdict"] != gate.verdict, _room(rule, row)))
    subject = {
        None: question.metric,
        "change": f"The change in {question.metric} since the first period",
        "gap": f"The gap in {question.metric} between a slice and the other rows",
    }[check.contrast]
    if question.baseline is not None:
        subject = f"The difference in {question.metric} from {question.baseline}"
    deciding = sum(row["verdict"] == gate.verdict for row in rows)
    which = ""
    if len(rows) > 1:
        which = f"{RESULTS[gate.verdict]} for {deciding:,} of {len(rows):,}, and at worst "
    finding = (
        f"{subject} must be {_BOUNDS[rule.operator]} {rule.limit:.12g}: "
        f"{which}{_whose(rows[0], result)} has {phrases.estimate(rows[0])}."
    )
    cells = [
        [
            _whose(row, result),
            str(with_interval(row["value"], row["lower"], row["upper"])),
            RESULTS[row["verdict"]],
            row["note"],
        ]
        for row in rows[:MOST_ROWS]
    ]
    footer = [*gate._cut_notice(MOST_ROWS), _HOW_JUDGED, f"As written: {rule}"]
    table = View(["of", "value and interval", "result", ""], cells, [1], footer=footer)
    return Section(RESULTS[gate.verdict].capitalize(), finding, tables=[table], tone=gate.verdict)


def _room(rule: Rule, row: Row) -> float:
    """How far the interval keeps inside the limit. One that is missing has no room at all."""
    room = row["lower"] - rule.limit if rule.operator in (">", ">=") else rule.limit - row["upper"]
    return -math.inf if math.isnan(room) else float(room)


def _whose(row: Row, result: Report) -> str:
    context = result._context
    places = [f"{column}={key_text(row[column])}" for column in context.by]
    if "slice" in result._KEYS:
        places.append(row["slice"])
    if "period" in result._KEYS:
        places.append(phrases.periods([row]))
    if row["label"] is not None and context.positive is None:
        places.append(f"class {row['label']}")
    model = "the model" if row["model"] == UNNAMED_MODEL else row["model"]
    return f"{model} in {', '.join(places)}" if places else model
