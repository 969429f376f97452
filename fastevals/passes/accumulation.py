"""States, taken in during a pass."""

import uuid
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

from fastevals._errors import InputError
from fastevals.columns.keywords import Columns
from fastevals.columns.slots import Slot, column_names
from fastevals.evidence.clustering import Coarsening
from fastevals.inference.options import Interval
from fastevals.metrics._lookup import Metrics
from fastevals.metrics._metric import Definition, plain_metrics
from fastevals.passes.passes import BoundRows, JoinedSink, KnownGroups, Pass, RowsInGroups, Sink
from fastevals.passes.source import Rereadable
from fastevals.states.accumulator import Accumulator
from fastevals.states.intake import Batch, batch_of, bound_batch, state_of_predictions, summarised
from fastevals.states.item_keys import ItemKeys
from fastevals.states.pile import Pile
from fastevals.states.settings import Settings
from fastevals.states.state import State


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
    new_sink = partial(StateSink, settings, KnownGroups(), _as_accumulated, keeps_items=True)
    scanned = source.scan(Pass(settings, [new_sink]), column_names(settings.slots), "Accumulating")
    state, ids = scanned.sinks[0].state(), frozenset([uuid.uuid4().hex])
    draws = frozenset([scanned.checksum])  # the rows seeded them
    dropped = scanned.dropped + state.dropped  # a merge may drop items that a model lacks
    items = state.items and replace(state.items, was_sampled=False)  # the source keeps them whole
    return Accumulator._holding(replace(state, dropped=dropped, ids=ids, draws=draws, items=items))


class StateSink(Sink):
    """`planned` says what to summarise of the rows. A state for later updates `keeps_items`."""

    def __init__(
        self,
        settings: Settings,
        known: KnownGroups,
        planned: Callable[[Settings, RowsInGroups], Batch],
        by_unit: bool = True,
        keeps_items: bool = False,
    ) -> None:
        self._pile, self._known, self._planned = Pile(State(settings)), known, planned
        self._by_unit, self._keeps_items = by_unit, keeps_items

    def state(self) -> State:
        return self._pile.merged()

    def add(self, batch: BoundRows) -> None:
        settings = self._pile.first.settings
        if items := ItemKeys.of_rows(batch.data, settings, self._keeps_items):
            self._append(State(settings, items=items))
        if settings.every:
            self._append(state_of_predictions(batch.data, settings))
        if settings.has_targets and (rows := batch.in_groups(self._known)):
            planned = self._planned(settings, rows)
            state = summarised(planned, self._pile.first, batch.salt, self._by_unit)
            self._append(replace(state, dropped=0))  # the pass counts those

    def _append(self, state: State) -> None:
        """The first rows do not wait, since later ones are summarised as they were."""
        pile = self._pile
        self._pile = pile.adding(state) if pile.first.contents else Pile(pile.first.merge(state))

    def absorb(self, later: Self) -> None:
        self._append(later.state())

    def close(self) -> None:
        self._pile = Pile(self.state())
        del self._known, self._planned


def _as_accumulated(settings: Settings, rows: RowsInGroups) -> Batch:
    return bound_batch(rows.dataset.binding, settings)


def first_sink(settings: Settings, known: KnownGroups) -> StateSink:
    """Of the settings' own groups, the summaries that make no passes of their own."""
    return StateSink(settings, known, _merging_exactly, by_unit=False)


def group_sink(settings: Settings, known: KnownGroups) -> JoinedSink[State]:
    """The same for any other groups, of which only rows tell the names of the keys."""

    def state_of(batch: BoundRows) -> State | None:
        if not (rows := batch.in_groups(known)):
            return None
        grouped = _with_columns(settings, "by", rows.frame.keys)
        planned = _merging_exactly(grouped, rows)
        return summarised(planned, State(grouped), batch.salt, by_unit=False)

    return JoinedSink(state_of, State.merge)


def _merging_exactly(settings: Settings, rows: RowsInGroups) -> Batch:
    planned, asked = batch_of(rows.dataset, rows.frame, settings), settings.metrics or []
    names = {metric.name for metric in plain_metrics(asked)}

    def merges(metric: Definition) -> bool:
        return not metric.statistic.makes_passes and (not names or metric.name in names)

    sharing = planned.sharing.items()
    merging = {name: [part for part in parts if merges(part.metric)] for name, parts in sharing}
    return planned._replace(sharing={name: parts for name, parts in merging.items() if parts})


def unit_sink(settings: Settings, known: KnownGroups, coarsening: Coarsening | None) -> StateSink:
    """A grouping's whole state. A `coarsening` joins the units that a state would not hash."""
    if known.names_units:
        settings = replace(_with_columns(settings, "cluster", ["unit"]), clustering=None)

    def with_units(settings: Settings, rows: RowsInGroups) -> Batch:
        units = coarsening.keys(rows.units) if coarsening and settings.clustering else rows.units
        return batch_of(rows.dataset, rows.frame, settings)._replace(clusters=units)

    return StateSink(_with_columns(settings, "by", known.keys), known, with_units)


def _with_columns(settings: Settings, keyword: str, names: Iterable[str]) -> Settings:
    slots = {slot: name for slot, name in settings.slots.items() if slot.keyword != keyword}
    return replace(settings, slots=slots | {Slot(keyword, name): name for name in names})
