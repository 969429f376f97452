"""The subject of a verb, where that is a state."""

from typing import Any

from fastevals._errors import InputError
from fastevals.columns.keywords import Columns
from fastevals.evidence.base import Subject
from fastevals.inference.options import ANALYTIC, Request, request_of
from fastevals.metrics._metric import Definition
from fastevals.states.accumulator import Accumulator
from fastevals.states.stored import StoredEvidence


def subject_of_state(
    data: Any, columns: Columns, metrics: list[Definition] | None, request: Request
) -> Subject:
    return stored_subject(StoredEvidence(state_in(data, columns)._state), metrics, request)


def stored_subject(
    stored: StoredEvidence, metrics: list[Definition] | None, request: Request
) -> Subject:
    """What the call leaves unsaid is as the Accumulator was told."""
    if request.interval is ANALYTIC:
        request = request_of(stored.settings.interval, request.level)
    return Subject(stored, metrics or stored.settings.metrics, stored.stratified(request))


def state_in(data: Any, columns: Columns) -> Accumulator:
    """The Accumulator that `data` is, or whose files it names."""
    total = data if isinstance(data, Accumulator) else Accumulator.load(data)
    if columns:
        raise InputError(
            f"{', '.join(columns)} cannot be set here, since the rows are already accumulated. "
            "Pass it to fe.Accumulator."
        )
    return total
