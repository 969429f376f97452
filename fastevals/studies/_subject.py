"""The one way to open what a verb was handed: rows, more rows than fit, or a state."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

from fastevals._errors import InputError
from fastevals.columns.keywords import Columns, names_columns, require_known
from fastevals.evidence.base import Accumulated, Evidence, Subject
from fastevals.evidence.grouping import require_present
from fastevals.inference.options import ANALYTIC, Interval, request_of
from fastevals.metrics._lookup import (
    Metrics,
    are_of_sums_alone,
    definitions_of,
    formulas_among,
    further_columns,
    grouping_columns,
)
from fastevals.metrics._metric import Definition
from fastevals.passes.source import Rereadable
from fastevals.reading.paths import paths_of
from fastevals.reading.sources import beyond, engine_of, is_stream
from fastevals.studies.predictions import Predictions, dataset_of, is_state

MOST_ROWS_READ_WHOLE = 20_000_000


@dataclass(frozen=True)
class OfModels:
    """Data of which a verb is to take only some models."""

    data: Any
    models: list[str]


def open_evidence(
    data: Any,
    columns: Columns,
    metrics: Metrics,
    by: Any,
    interval: Interval = ANALYTIC,
    level: float = 0.95,
    *,
    further: Any = None,
    every_score: bool = False,
    needs_targets: bool = True,
) -> Subject:
    """`further` are columns that the verb will ask for, besides `by`.

    A verb that shows `every_score` needs them in memory, so long data is accumulated for it.
    """
    if isinstance(data, OfModels):
        options = {"further": further, "every_score": every_score, "needs_targets": needs_targets}
        whole = open_evidence(data.data, columns, metrics, by, interval, level, **options)
        evidence = copy(whole.evidence)
        evidence.problem = evidence.problem.of_models(data.models)
        return whole._replace(evidence=evidence)
    request, definitions = request_of(interval, level), definitions_of(metrics)
    data = loaded_if_a_state(data, columns, definitions)
    columns = with_further_columns(data, columns, definitions)
    further = [further, grouping_columns(definitions)]
    # Only the rows themselves have each score's further columns, so a file is then read whole.
    if not (every_score and columns.get("columns") is not None and paths_of(data)):
        data = opened(data, columns, definitions, by, request.interval, further)
    if isinstance(data, Rereadable | Accumulated):
        from fastevals.studies._without_rows import subject_without_rows

        subject = subject_without_rows(
            data, columns, definitions, by, _listed(further), request, every_score, needs_targets
        )
    else:
        # The verbs that can do without targets follow the rows' order, which pooling would lose.
        strata = getattr(request.interval, "strata", None)
        dataset = dataset_of(data, columns, pools=needs_targets)
        binding, picked = dataset.binding, grouping_columns(definitions)
        if picked and binding.source is None and not binding.has_by_value(picked):
            raise InputError(
                f"A formula reads the column {picked[0]!r}, but no data was given. "
                "Put all the columns in a frame or a dict, and give their names."
            )
        dataset = dataset.serving(definitions, [by, *further, strata])
        if isinstance(data, Predictions) and data._is_users:
            dataset.problem.held_by = "Predictions"
        if by is not None:
            dataset.expect_groups()
        subject = Subject(dataset, definitions, dataset.stratified(request))
    require_picked(subject.evidence, subject.metrics)
    return subject


def require_picked(evidence: Evidence, metrics: list[Definition] | None) -> None:
    picks = [pick for formula in formulas_among(metrics) for pick in formula.picks]
    if picks and evidence.problem.has_targets:
        require_present(evidence, picks)


def loaded_if_a_state(data: Any, columns: Columns, metrics: list[Definition] | None) -> Any:
    """Formulas of sums need no keyword for their columns, so only a file shows that it has rows."""
    if not names_columns(columns) and are_of_sums_alone(columns, metrics) and paths_of(data):
        from fastevals.states.accumulator import Accumulator

        with suppress(InputError):
            return Accumulator.load(data)
    return data


def opened(
    data: Any,
    columns: Columns,
    metrics: list[Definition] | None,
    by: Any,
    interval: Interval,
    further: Any = None,
) -> Any:
    """An Accumulator, a Rereadable, or else rows that are to be read whole."""
    if data is None:
        return None
    if is_state(data, columns):
        from fastevals.studies._without_rows import state_in

        return state_in(data, columns)
    if not (engine_of(data) or paths_of(data) or is_stream(data)):
        return data
    named = _listed([by, further])
    if not engine_of(data):
        data, is_long = beyond(data, columns, named, MOST_ROWS_READ_WHOLE)
        if not is_long:
            return data
    from fastevals.studies._without_rows import in_batches

    return in_batches(data, columns, metrics, by, interval, named)


def _listed(columns: Any) -> list[Any]:
    if isinstance(columns, list | tuple | dict):
        entries = columns.values() if isinstance(columns, dict) else columns
        return [column for entry in entries for column in _listed(entry)]
    return [] if columns is None else [columns]


def with_further_columns(data: Any, columns: Columns, metrics: list[Definition] | None) -> Columns:
    """The keywords, fit to bind many batches, and with the columns that users' metrics name."""
    require_known(columns)
    is_bound = data is None or isinstance(data, Predictions | Accumulated)
    if is_bound or not (names_columns(columns) or are_of_sums_alone(columns, metrics)):
        return columns
    if isinstance(labels := columns.get("labels"), Iterator):
        columns = columns | {"labels": list(labels)}
    return columns | further_columns(columns, metrics)
