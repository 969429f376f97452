"""Does the earlier assessment still hold?"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
import pyarrow as pa

from fastevals._errors import require_between
from fastevals._types import Array
from fastevals.columns.keywords import Columns, require_known
from fastevals.evidence.base import Evidence, Groups
from fastevals.inference.options import ANALYTIC, Interval, Request, request_of
from fastevals.inference.plan import Plan, plan, require_per_row
from fastevals.inference.verdicts import require_directions
from fastevals.metrics._lookup import Metrics, definitions_of
from fastevals.metrics._metric import Definition
from fastevals.results.context import Context
from fastevals.results.drift import COLUMNS, Drift, Shift
from fastevals.results.joint import Uncertainty
from fastevals.results.report import no_replicates
from fastevals.states.state import State
from fastevals.states.stored import StoredEvidence
from fastevals.studies import _subject
from fastevals.studies._running import running
from fastevals.studies._snapshot import Snapshot
from fastevals.studies._stored import state_in, stored_subject
from fastevals.studies._tidy import context_of, with_keys
from fastevals.studies.drift.changes import Changes, Layout, changes_along
from fastevals.studies.drift.shift import Distributions, RowDistributions, shift_columns
from fastevals.studies.drift.state_timeline import StateDistributions, StateTimeline
from fastevals.studies.drift.timeline import RowTimeline, Timeline
from fastevals.studies.predictions import dataset_of


def drift(
    data: Any = None,
    *,
    time: Any = None,
    every: Literal["hour", "day", "week", "month", "year"] | int,
    reference: Any = None,
    tolerance: float = 0.0,
    monitor: bool = False,
    metrics: Metrics = None,
    by: Any = None,
    interval: Interval = ANALYTIC,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **columns: Unpack[Columns],
) -> Drift:
    """Metrics in each period, and their change from a reference.

    Args:
        data: As for `evaluate`. A state must have been given `time` and `every`.
        time: Dates, timestamps or ISO text, read as the local clock showed them. Without a
            `cluster`, intervals allow for rows of one day (in days, of one hour) being alike.
        every: A period of the calendar, or a number of rows in order of `time`, if any.
        reference: The first period by default; (start, end), both included; or a `Predictions`.
        tolerance: A change no larger than this, in the metric's units, is not drift.
        monitor: Make it safe to rerun as whole periods arrive. The k-th tested period gets
            1 / (k (k + 1)) of the chance of a false alarm, so later periods change no verdict.

    Without `y_true` there is only `.shift`. Other arguments as for `evaluate`.

    >>> import fastevals as fe
    >>> stream = fe.Predictions(y_true=[1] * 200, y_pred=[1] * 150 + [0] * 50)
    >>> changes = fe.drift(stream, every=100, metrics="accuracy")
    >>> [(row.period, row.change, row.verdict) for row in changes]
    [(0, 0.0, 'unclear'), (1, -0.5, 'worse')]
    """
    request, definitions = request_of(interval, level), definitions_of(metrics)
    tolerance = 0.0 if tolerance == 0 else require_between("tolerance", tolerance, 0, math.inf)
    with running(threads, progress):
        question = _Question(time, every, reference, by, definitions, request, tolerance, monitor)
        require_known(columns)
        columns = _subject.with_further_columns(data, columns, definitions)
        if isinstance(labels := columns.get("labels"), Iterator):
            columns["labels"] = list(labels)  # every batch reads them
        if _subject.is_state(data, columns):
            answer = _from_state(state_in(data, columns)._state, question)
        else:
            answer = _from_rows(data, columns, question)
    timeline, table, changes, context, undated, distributions, is_binned = answer
    context = replace(context, rows=context.rows - undated, dropped=context.dropped + undated)
    has_targets = changes is not None

    def shift() -> Shift:
        with running(threads):
            named = shift_columns(timeline, distributions, context.task, has_targets)
            return Shift(_table_of(timeline, *named), context, is_binned)

    details: Any = Uncertainty(*np.empty((4, 0))), no_replicates
    if changes:
        details = changes.uncertainty, changes.rows.replicates()
    return Drift(
        table,
        context,
        *details,
        is_reference=changes.is_reference if changes else np.empty(0, bool),
        shift=shift,
        tolerance=tolerance,
        monitor=monitor,
    )


class _Question(NamedTuple):
    time: Any
    every: Any
    reference: Any
    by: Any
    metrics: list[Definition] | None
    request: Request
    tolerance: float
    monitor: bool

    def plan(self, evidence: Evidence) -> Plan:
        require_per_row(planned := plan(evidence.problem, self.metrics), "drift")
        require_directions(planned)
        return planned

    def changes(
        self, timeline: Timeline, layout: Layout, evidence: Evidence, planned: Plan
    ) -> Changes:
        return changes_along(
            layout,
            timeline.size,
            timeline.period_count,
            self.monitor,
            evidence,
            timeline.outside,
            planned,
            self.request,
            self.tolerance,
        )


class _Answer(NamedTuple):
    """Without targets there are no `changes`. The `context` still counts `undated` rows as used."""

    timeline: Timeline
    table: pa.Table
    changes: Changes | None
    context: Context
    undated: int
    distributions: Callable[[bool], Distributions]
    has_binned_distributions: bool = False


def _from_rows(data: Any, columns: Columns, question: _Question) -> _Answer:
    dataset = dataset_of(data, columns)
    timeline = RowTimeline(dataset, question.time, question.every, question.reference, question.by)
    planned, changes = Plan(dataset.problem.task_without_targets(), []), None
    if dataset.problem.has_targets:
        planned = question.plan(dataset)
        layout = timeline.lay_out(dataset, timeline.outside)
        changes = question.changes(timeline, layout, dataset, planned)
    table = _table_of_changes(timeline, changes)
    context = _context(timeline, dataset, dataset.grouped(), planned, table)
    kept = Snapshot((timeline, dataset))

    def distributions(with_targets: bool) -> Distributions:
        return RowDistributions(*kept.restored(), with_targets)

    return _Answer(timeline, table, changes, context, timeline.undated(dataset), distributions)


def _from_state(state: State, question: _Question) -> _Answer:
    timeline = StateTimeline(state, question.time, question.every, question.reference, question.by)
    assert state.distributions is not None
    changes = None
    if state.contents:
        evidence = StoredEvidence(state)
        _, metrics, request = stored_subject(evidence, question.metrics, question.request)
        question = question._replace(metrics=metrics, request=request)
        table, changes, context = _tested(timeline, timeline.lay_out(evidence), evidence, question)
    else:
        table = _table_of_changes(timeline, None)
        context = Context(
            state.distributions.task, state.rows, state.dropped, _by_names(timeline, table)
        )
    is_binned = any(each.shift for each in state.distributions.by_slot.values())
    distributions = partial(StateDistributions, timeline, state)
    return _Answer(timeline, table, changes, context, 0, distributions, is_binned)


def _tested(
    timeline: Timeline, layout: Layout, evidence: Evidence, question: _Question
) -> tuple[pa.Table, Changes, Context]:
    planned = question.plan(evidence)
    changes = question.changes(timeline, layout, evidence, planned)
    table = _table_of_changes(timeline, changes)
    return table, changes, _context(timeline, evidence, layout.periods, planned, table)


def _context(
    timeline: Timeline, evidence: Evidence, groups: Groups, planned: Plan, table: pa.Table
) -> Context:
    return replace(context_of(evidence, groups, planned, table), by=_by_names(timeline, table))


def _by_names(timeline: Timeline, table: pa.Table) -> tuple[str, ...]:
    return tuple(table.column_names[: len(timeline.keys)])


def _table_of_changes(timeline: Timeline, changes: Changes | None) -> pa.Table:
    if changes:
        return _table_of(timeline, changes.rows.index(0).ravel(), changes.columns)
    no_rows = dict(zip(COLUMNS.names, COLUMNS.empty_table(), strict=True))
    return _table_of(timeline, np.empty(0, np.int64), no_rows)


def _table_of(timeline: Timeline, slots: Array, named: dict[str, Any]) -> pa.Table:
    named = {"period": timeline.starts.take(slots), **named}
    return with_keys(timeline.keys, slots, named, COLUMNS.names)
