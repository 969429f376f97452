"""Does the earlier assessment still hold?"""

import math
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np
import pyarrow as pa

from fastevals._errors import require_between
from fastevals._types import Array
from fastevals.columns.keywords import Columns
from fastevals.evidence.base import Evidence
from fastevals.inference.options import ANALYTIC, Interval
from fastevals.inference.plan import plan, require_per_row
from fastevals.inference.verdicts import require_directions
from fastevals.metrics._lookup import Metrics
from fastevals.results.call import recorded
from fastevals.results.context import Context
from fastevals.results.drift import COLUMNS, Drift, Shift
from fastevals.results.joint import Uncertainty
from fastevals.studies._running import running
from fastevals.studies._snapshot import Snapshot, for_later
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import binding_of, context_of, with_keys
from fastevals.studies.drift.changes import DriftTest
from fastevals.studies.drift.shift import shift_columns
from fastevals.studies.drift.timeline import Layout, Timeline
from fastevals.studies.predictions import Predictions


@recorded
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
    """Metrics in each period, and their change from a reference. Without `y_true`, only `.shift`.

    Args:
        data: As for `evaluate`. A state must have been given `time` and `every`.
        time: Dates, timestamps or ISO text, read as the local clock showed them. Without a
            `cluster`, intervals allow for rows of one day (in days, of one hour) being alike.
        every: A period of the calendar, or a number of rows in order of `time`, if any.
        reference: The first period by default; (start, end), both included; or a `Predictions`.
        tolerance: A change no larger than this, in the metric's units, is not drift.
        monitor: Make it safe to rerun as whole periods arrive. The k-th tested period gets
            1 / (k (k + 1)) of the chance of a false alarm, so later periods change no verdict.
        metrics, by, interval, level, threads, progress, columns: As for `evaluate`.

    >>> import fastevals as fe
    >>> stream = fe.Predictions(y_true=[1] * 200, y_pred=[1] * 150 + [0] * 50)
    >>> changes = fe.drift(stream, every=100, metrics="accuracy")
    >>> [(row.period, row.change, row.verdict) for row in changes]
    [(0, 0.0, 'unclear'), (1, -0.5, 'worse')]
    """
    tolerance = 0.0 if tolerance == 0 else require_between("tolerance", tolerance, 0, math.inf)
    is_outside = isinstance(reference, Predictions)
    with running(threads, progress):
        evidence, definitions, request = open_evidence(
            data, columns, metrics, None, interval, level, further=[by, time], needs_targets=False
        )
        problem = evidence.problem
        time, span = evidence.calendar(time, every, None if is_outside else reference)
        timeline = Timeline(time, every, span, by, problem.keywords.get("missing") == "drop")
        timeline = timeline.prepare(evidence.rows_with(None))
        outside = timeline.outside(reference._dataset) if is_outside else None
        layout = Layout(timeline, evidence, outside)
        replicates = None
        if problem.has_targets:
            require_per_row(planned := plan(problem, definitions), "drift")
            require_directions(planned, problem)
            test = DriftTest(evidence, layout, request, tolerance, monitor)
            periods, rows, named, uncertainty, is_reference = test.changes(planned.wanted)
            table, replicates = _table_of(timeline, rows.index(0), named), rows.replicates()
            context = context_of(evidence, periods, planned, table)
        else:
            no_rows = dict(zip(COLUMNS.names, COLUMNS.empty_table(), strict=True))
            table = _table_of(timeline, np.empty(0, np.int64), no_rows)
            uncertainty, is_reference = Uncertainty(np.empty(0)), np.empty(0, bool)
            context = _context_without_targets(evidence, layout)
        by_names = tuple(table.column_names[: len(timeline.survey.names)])
        context = replace(context, by=by_names, dropped=context.dropped + layout.undated)
        rows_later, outside_later = for_later(evidence), Snapshot(outside).restored

    def shift() -> Shift:
        with running(threads):
            evidence = rows_later()
            named = shift_columns(timeline, evidence, outside_later(), context.task)
            return Shift(_table_of(timeline, *named), context, evidence.has_binned_predictions)

    return Drift(
        table,
        context,
        uncertainty,
        replicates,
        is_reference=is_reference,
        shift=shift,
        tolerance=tolerance,
        monitor=monitor,
    )


def _context_without_targets(evidence: Evidence, layout: Layout) -> Context:
    problem = evidence.problem
    return Context(
        problem.task_without_targets(),
        int(layout.rows.sum()),
        evidence.dropped,
        weighted=problem.keywords.get("sample_weight") is not None,
        noun=problem.noun,
        **binding_of(evidence),
    )


def _table_of(timeline: Timeline, slots: Array, named: dict[str, Any]) -> pa.Table:
    groups, periods = np.divmod(slots, len(timeline.starts))
    keys = dict(zip(timeline.survey.names, timeline.survey.groups.keys, strict=True))
    return with_keys(
        keys, groups, {"period": timeline.starts.take(periods), **named}, COLUMNS.names
    )
