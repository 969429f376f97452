"""What a verb that can work without the rows was handed: rows, a state, or more rows than fit."""

from typing import Any

from fastevals.columns.keywords import Columns, names_columns, require_known
from fastevals.evidence.base import Accumulated, Subject, TooLong
from fastevals.inference.options import ANALYTIC, Interval, request_of
from fastevals.metrics._lookup import Metrics, definitions_of, further_columns
from fastevals.metrics._metric import Definition
from fastevals.passes.source import Rereadable
from fastevals.reading.length import beyond
from fastevals.reading.paths import paths_of
from fastevals.studies.predictions import dataset_of

MOST_ROWS_READ_WHOLE = 20_000_000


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
    if is_state(data, columns):
        from fastevals.studies._stored import subject_of_state

        return subject_of_state(data, columns, definitions, request)
    long = isinstance(data, Rereadable)
    if not long and columns and data is not None:
        data, long = beyond(data, columns, by, MOST_ROWS_READ_WHOLE)
    if long:
        from fastevals.studies._in_batches import subject_in_batches

        if subject := subject_in_batches(data, columns, definitions, by, request, too_long):
            return subject
    dataset = dataset_of(data, columns)
    return Subject(dataset, definitions, dataset.stratified(request))


def is_state(data: Any, columns: Columns) -> bool:
    """Paths that come without the name of any column are state files."""
    return isinstance(data, Accumulated) or (bool(paths_of(data)) and not names_columns(columns))


def with_further_columns(data: Any, columns: Columns, metrics: list[Definition] | None) -> Columns:
    """Bound with the rest, the columns that users' metrics name are read in batches too."""
    return (
        columns | further_columns(columns, metrics)
        if names_columns(columns) and data is not None
        else columns
    )
