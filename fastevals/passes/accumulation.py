"""States, taken in during a pass."""

import uuid
from dataclasses import replace
from functools import partial
from typing import Any, Self

from fastevals._errors import InputError
from fastevals.columns.keywords import Columns
from fastevals.columns.slots import Slot, column_names
from fastevals.evidence.clustering import Coarsening
from fastevals.inference.options import Interval
from fastevals.metrics._lookup import Metrics
from fastevals.passes.passes import BoundRows, KnownGroups, Pass, Sink
from fastevals.passes.source import Rereadable
from fastevals.states.accumulator import Accumulator
from fastevals.states.intake import Batch, batch_of, bound_batch, state_of_predictions, summarised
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
    one_pass = Pass(settings, [partial(_AccumulatorSink, settings)])
    scanned = source.scan(one_pass, column_names(settings.slots), "Accumulating")
    state, ids = scanned.sinks[0].state(), frozenset([uuid.uuid4().hex])
    draws = frozenset([scanned.checksum])  # the rows seeded them
    dropped = scanned.dropped + state.dropped  # a merge may drop items that a model lacks
    return Accumulator._holding(replace(state, dropped=dropped, ids=ids, draws=draws))


class _StateSink(Sink):
    def __init__(self, settings: Settings) -> None:
        self._pile = Pile(State(settings))

    def state(self) -> State:
        return self._pile.merged()

    def _add(self, batch: Batch, salt: str, by_unit: bool = True) -> None:
        state = summarised(batch, self._pile.first, salt, by_unit)
        self._append(replace(state, dropped=0))  # the pass counts those

    def _append(self, state: State) -> None:
        """The first rows do not wait, since later ones are summarised as they were."""
        pile = self._pile
        self._pile = pile.adding(state) if pile.first.contents else Pile(pile.first.merge(state))

    def absorb(self, later: Self) -> None:
        self._append(later.state())

    def close(self) -> None:
        self._pile = Pile(self.state())


class _AccumulatorSink(_StateSink):
    def add(self, batch: BoundRows) -> None:
        if (settings := self._pile.first.settings).has_targets:
            self._add(bound_batch(batch.dataset.binding, settings), batch.salt)

    def add_unbound(self, data: Any) -> None:
        if (settings := self._pile.first.settings).every:
            self._append(state_of_predictions(data, settings))


class GroupSink(_StateSink):
    """The summaries of a grouping's groups that need no passes of their own."""

    def __init__(self, settings: Settings, known: KnownGroups) -> None:
        super().__init__(settings)
        self._known = known

    def _planned(self, batch: BoundRows) -> Batch | None:
        if not (rows := batch.in_groups(self._known)):
            return None
        if not (first := self._pile.first).contents:  # only rows tell the names of the keys
            settings = _with_columns(first.settings, "by", list(rows.frame.keys))
            self._pile = Pile(replace(first, settings=settings))
        return batch_of(batch.dataset, rows.frame, self._pile.first.settings)

    def add(self, batch: BoundRows) -> None:
        if not (planned := self._planned(batch)):
            return
        sharing = {
            role: merging
            for role, forms in planned.sharing.items()
            if (
                merging := [kept for kept in forms if not kept.wanted.metric.statistic.makes_passes]
            )
        }
        if asked := {metric.name for metric in self._pile.first.settings.metrics or []}:
            sharing = {
                r: forms for r, forms in sharing.items() if forms[0].wanted.metric.name in asked
            }
        self._add(planned._replace(sharing=sharing), batch.salt, by_unit=False)

    def absorb(self, later: Self) -> None:
        if not self._pile.first.contents:
            self._pile = later._pile
        elif later._pile.first.contents:
            super().absorb(later)


class UnitSink(GroupSink):
    """A grouping's whole state. A `coarsening` joins the units that a state would not hash."""

    def __init__(self, settings: Settings, known: KnownGroups, coarsening: Coarsening | None):
        if known.names_units:
            settings = replace(_with_columns(settings, "cluster", ["unit"]), clustering=None)
        super().__init__(settings, known)
        self._coarsening = coarsening if settings.clustering else None

    def add(self, batch: BoundRows) -> None:
        if planned := self._planned(batch):
            units = batch.clusters(self._known)
            units = self._coarsening.keys(units) if self._coarsening else units
            self._add(planned._replace(clusters=units), batch.salt)


def _with_columns(settings: Settings, keyword: str, names: list[str]) -> Settings:
    slots = {slot: name for slot, name in settings.slots.items() if slot.keyword != keyword}
    return replace(settings, slots=slots | {Slot(keyword, name): name for name in names})
