"""The subject of a verb, where it has more rows than fit."""

from typing import Any

from fastevals.columns.keywords import Columns
from fastevals.evidence.base import Subject, TooLong
from fastevals.inference.options import Request
from fastevals.metrics._lookup import as_metrics
from fastevals.metrics._metric import Definition
from fastevals.passes.evidence import StreamedEvidence
from fastevals.passes.file_source import FileSource
from fastevals.passes.source import Rereadable
from fastevals.reading.paths import paths_of
from fastevals.states.accumulator import MOST_SCORES, Accumulator
from fastevals.states.intake import require_servable
from fastevals.states.settings import NeedsRows, Settings, settings_of
from fastevals.states.stored import StoredEvidence
from fastevals.studies._stored import stored_subject

_ROOM_FOR_GROUPS = 4


def subject_in_batches(
    data: Any,
    columns: Columns,
    metrics: list[Definition] | None,
    by: Any,
    request: Request,
    too_long: TooLong,
) -> Subject | None:
    """None if the call needs the rows whole, however many they are."""
    if isinstance(data, Rereadable):
        evidence = StreamedEvidence(data, batch_settings(columns, metrics, by, request))
        return Subject(evidence, metrics, request)
    if not (settings := _settings_unless_rows(columns, metrics, by, request)):
        return None
    if TooLong.IN_PASSES in too_long and (paths := paths_of(data)):
        return Subject(StreamedEvidence(FileSource(paths, columns, by), settings), metrics, request)
    if TooLong.AS_STATE not in too_long:
        return None
    total = Accumulator(**_keywords(columns, metrics, by, request))
    total.update(data, key="")
    return stored_subject(StoredEvidence(total._state), metrics, request)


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
