"""The one pass that turns a partitioned frame into a state."""

import uuid
from dataclasses import replace
from functools import partial
from typing import Any

from fastevals._errors import InputError
from fastevals.columns.keywords import Columns
from fastevals.columns.slots import column_names
from fastevals.inference.options import Interval
from fastevals.metrics._lookup import Metrics
from fastevals.passes.passes import Pass
from fastevals.passes.source import Rereadable
from fastevals.passes.state_sink import StateSink
from fastevals.states.accumulator import Accumulator
from fastevals.states.settings import Settings


class AccumulatorKeywords(Columns, total=False):
    """The keywords of `Accumulator`."""

    metrics: Metrics
    by: Any
    time: str | None
    every: Any
    interval: Interval
    max_scores: int


def accumulated(source: Rereadable, settings: Settings) -> Accumulator:
    if settings.takes_values:
        raise InputError("Name the frame's columns: y_true, and y_pred, y_score or y_proba.")
    one_pass = Pass(settings, [partial(StateSink, settings, exact_only=False)])
    scanned = source.scan(one_pass, column_names(settings.slots), "Accumulating")
    (sink,), ids = scanned.sinks, frozenset([uuid.uuid4().hex])
    draws = frozenset([scanned.checksum])  # the rows seeded them
    dropped = scanned.dropped + sink.state.dropped  # a merge may drop items that a model lacks
    return Accumulator._holding(replace(sink.state, dropped=dropped, ids=ids, draws=draws))
