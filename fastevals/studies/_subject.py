"""What a verb that can work without the rows was handed: rows, a state, or more rows than fit."""

from enum import Flag, auto
from typing import Any, NamedTuple

from fastevals._errors import InputError
from fastevals.batch.accumulator import MOST_SCORES, Accumulator
from fastevals.batch.intake import require_servable
from fastevals.batch.settings import NeedsRows, Settings, further_columns, settings_of
from fastevals.batch.stored import StoredEvidence
from fastevals.batch.values import names_columns
from fastevals.columns.keywords import Columns, require_known
from fastevals.evidence.base import Evidence
from fastevals.inference.options import ANALYTIC, Interval, Request, request_of
from fastevals.metrics._catalogue import Metrics, as_metrics, definitions_of
from fastevals.metrics._metric import Definition
from fastevals.reading.batches import beyond
from fastevals.reading.paths import paths_of
from fastevals.streaming.evidence import StreamedEvidence
from fastevals.streaming.file_source import FileSource
from fastevals.streaming.source import Rereadable
from fastevals.studies.predictions import dataset_of

MOST_ROWS_READ_WHOLE = 20_000_000
_ROOM_FOR_GROUPS = 4


class TooLong(Flag):
    """How a verb can take data that is too long to read whole. Otherwise it is read whole."""

    IN_PASSES = auto()  # files, exactly
    AS_STATE = auto()


class Subject(NamedTuple):
    evidence: Evidence
    metrics: list[Definition] | None
    request: Request


def subject_of(
    data: Any,
    columns: Columns,
    metrics: Metrics,
    by: Any,
    interval: Interval = ANALYTIC,
    level: float = 0.95,
    too_long: TooLong = TooLong.AS_STATE,
) -> Subject:
    request, definitions = request_of(interval, level), definitions_of(metrics)
    require_known(columns)
    columns = with_further_columns(data, columns, definitions)
    if isinstance(data, Rereadable):
        settings = batch_settings(columns, definitions, by, request)
        return Subject(StreamedEvidence(data, settings), definitions, request)
    if total := state_in(data, columns):
        data = total
    elif columns and data is not None:
        data, long = beyond(data, columns, by, MOST_ROWS_READ_WHOLE)
        if long and (in_batches := _settings_unless_rows(columns, definitions, by, request)):
            if TooLong.IN_PASSES in too_long and (paths := paths_of(data)):
                evidence = StreamedEvidence(FileSource(paths, columns, by), in_batches)
                return Subject(evidence, definitions, request)
            if TooLong.AS_STATE in too_long:
                total = Accumulator(**_keywords(columns, definitions, by, request))
                total.update(data, key="")
                data, columns = total, {}
    if not isinstance(data, Accumulator):
        dataset = dataset_of(data, columns)
        return Subject(dataset, definitions, dataset.stratified(request))
    return stored_subject(StoredEvidence(data._state), definitions, request)


def stored_subject(
    stored: StoredEvidence, metrics: list[Definition] | None, request: Request
) -> Subject:
    """What the call leaves unsaid is as the Accumulator was told."""
    if request.interval is ANALYTIC:
        request = request_of(stored.settings.interval, request.level)
    return Subject(stored, metrics or stored.settings.metrics, stored.stratified(request))


def state_in(data: Any, columns: Columns) -> Accumulator | None:
    """Paths that come without the name of any column are state files."""
    if not isinstance(data, Accumulator):
        if not paths_of(data) or names_columns(columns):
            return None
        data = Accumulator.load(data)
    if columns:
        raise InputError(
            f"{', '.join(columns)} cannot be set here, since the rows are already accumulated. "
            "Pass it to fe.Accumulator."
        )
    total: Accumulator = data
    return total


def with_further_columns(data: Any, columns: Columns, metrics: list[Definition] | None) -> Columns:
    """Bound with the rest, the columns that users' metrics name are read in batches too."""
    return (
        columns | further_columns(columns, metrics)
        if names_columns(columns) and data is not None
        else columns
    )


def _keywords(
    columns: Columns, metrics: list[Definition] | None, by: Any, request: Request
) -> dict[str, Any]:
    return {
        "metrics": as_metrics(metrics),
        "by": by,
        "interval": request.interval,
        "max_scores": MOST_SCORES * (1 if by is None else _ROOM_FOR_GROUPS),
        **columns,
    }


def batch_settings(
    columns: Columns, metrics: list[Definition] | None, by: Any, request: Request
) -> Settings:
    """Those that answer the call a batch at a time. Raises NeedsRows if none can."""
    keywords = _keywords({}, metrics, by, request)
    require_servable(settings := settings_of(columns, **keywords))
    for metric in metrics or []:
        if not metric.statistic.exact_in_passes:
            raise NeedsRows(
                f"{metric.name!r} cannot be had exactly in passes. Evaluate the rows in memory, or "
                "accumulate them, which gives it with a bound on its error."
            )
    return settings


def _settings_unless_rows(
    columns: Columns, metrics: list[Definition] | None, by: Any, request: Request
) -> Settings | None:
    try:
        return batch_settings(columns, metrics, by, request)
    except NeedsRows:
        return None
