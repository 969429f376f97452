"""Opening data whose rows are not held in memory. A job on rows in memory never imports this."""

import math
from dataclasses import replace
from typing import Any

import pyarrow as pa

from fastevals._errors import InputError
from fastevals.binding.shape import together_by
from fastevals.columns.keywords import Columns
from fastevals.columns.slots import column_names, named_slots
from fastevals.evidence.base import Subject
from fastevals.inference.options import ANALYTIC, Interval, Request, request_of
from fastevals.metrics._lookup import as_metrics
from fastevals.metrics._metric import Definition
from fastevals.passes.accumulation import accumulated
from fastevals.passes.dask_source import DaskSource
from fastevals.passes.evidence import StreamedEvidence
from fastevals.passes.file_source import FileSource, SpilledSource
from fastevals.passes.source import ARRIVAL, Rereadable
from fastevals.passes.spark_source import SparkSource
from fastevals.reading.paths import paths_of
from fastevals.reading.sources import engine_of
from fastevals.states.accumulator import MOST_SCORES, Accumulator
from fastevals.states.intake import require_servable
from fastevals.states.settings import NeedsRows, Settings, settings_of
from fastevals.states.stored import StoredEvidence

_ROOM_FOR_GROUPS = 4
_SOURCES = {"dask": DaskSource, "spark": SparkSource}


def state_in(data: Any, columns: Columns) -> Accumulator:
    """The Accumulator that `data` is, or whose files it names."""
    total = data if isinstance(data, Accumulator) else Accumulator.load(data)
    if columns:
        raise InputError(
            f"{', '.join(columns)} cannot be set here, since the rows are already accumulated. "
            "Leave it out, or accumulate them again with it."
        )
    return total


def in_batches(
    data: Any,
    columns: Columns,
    metrics: list[Definition] | None,
    by: Any,
    interval: Interval,
    further: list[Any],
) -> Any:
    """A Rereadable whose batches hold whole items, or else the data, if it must be read whole."""
    key = together_by(columns)
    if engine := engine_of(data):
        return _SOURCES[engine](data, key)
    try:
        batch_settings(columns, metrics, by, interval)
    except NeedsRows:
        return data
    if not (paths := paths_of(data)):
        return SpilledSource(map(pa.table, data), key)
    files = FileSource(paths, columns, further)
    return files.shuffled(key) if key else files


def subject_without_rows(
    data: Any,
    columns: Columns,
    metrics: list[Definition] | None,
    by: Any,
    further: list[Any],
    request: Request,
    every_score: bool,
    needs_targets: bool,
) -> Subject:
    if is_read := isinstance(data, Rereadable):
        settings = batch_settings(columns, metrics, by, request.interval)
        if needs_targets and not settings.has_targets:
            raise InputError("y_true is needed: the name of the column of targets.")
        if not every_score:
            names = column_names(named_slots(columns, further))
            if together_by(columns):
                names.append(ARRIVAL)
            return Subject(StreamedEvidence(data, settings, names), metrics, request)
        data = accumulated(data, settings)
    # What the call leaves unsaid is as the Accumulator was told.
    stored = StoredEvidence(data._state, needs_targets)
    stored.problem.held_by = "call" if is_read else "state"
    if request.interval is ANALYTIC:
        request = request_of(stored.settings.interval, request.level)
    return Subject(stored, metrics or stored.settings.metrics, stored.stratified(request))


def batch_settings(
    columns: Columns, metrics: list[Definition] | None, by: Any, interval: Interval
) -> Settings:
    """Those that answer the call a batch at a time. Raises NeedsRows if none can."""
    most_scores = MOST_SCORES * (1 if by is None else _ROOM_FOR_GROUPS)
    settings = settings_of(columns, as_metrics(metrics), by, interval, most_scores)
    if settings.has_targets:
        require_servable(settings)
    return replace(settings, most_units=math.inf)  # a limit on what is stored
