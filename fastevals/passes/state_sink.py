"""Summaries that merge, taken in during a pass."""

from dataclasses import replace
from typing import Any, Self

from fastevals.columns.slots import Slot
from fastevals.evidence.clustering import Coarsening
from fastevals.passes.passes import BoundRows, KnownGroups, Sink
from fastevals.states.intake import Batch, bound_batch, state_of_predictions, summarised
from fastevals.states.settings import Settings
from fastevals.states.state import State


class StateSink(Sink):
    """A whole state or, if `exact_only`, just the summaries of groups that need no further pass.

    It is grouped as the settings say, or else as `known` does. A `coarsening` joins its units.
    """

    def __init__(
        self,
        settings: Settings,
        exact_only: bool,
        known: KnownGroups | None = None,
        coarsening: Coarsening | None = None,
    ) -> None:
        self.state, self._exact_only = State(settings), exact_only
        self._known, self._coarsening = known, coarsening

    def add(self, batch: BoundRows) -> None:
        if not self.state.settings.has_targets or not (planned := self._planned(batch)):
            return
        if self._exact_only:
            asked = {metric.name for metric in self.state.settings.metrics or []}
            sharing = {
                role: exact
                for role, forms in planned.sharing.items()
                if (
                    exact := [
                        form for form in forms if not form.wanted.metric.statistic.makes_passes
                    ]
                )
                and (not asked or exact[0].wanted.metric.name in asked)
            }
            planned = planned._replace(sharing=sharing)
        added = summarised(planned, self.state, batch.salt, by_unit=not self._exact_only)
        self.state = self.state.merge(replace(added, dropped=0))  # the pass counts those

    def _planned(self, batch: BoundRows) -> Batch | None:
        if not self._known:
            return bound_batch(batch.dataset.binding, self.state.settings)
        if not (rows := batch.in_groups(self._known)):
            return None
        if not self.state.contents:
            self.state = State(_grouped_by(self.state.settings, list(rows.frame.keys)))
        planned = bound_batch(batch.dataset.binding, _grouped_by(self.state.settings, []))
        return planned._replace(dataset=batch.dataset, frame=rows.frame)

    def add_unbound(self, data: Any) -> None:
        if self.state.settings.every:
            self.state = self.state.merge(state_of_predictions(data, self.state.settings))

    def absorb(self, later: Self) -> None:
        if self._known and not (self.state.contents and later.state.contents):
            self.state = self.state if self.state.contents else later.state
        else:
            self.state = self.state.merge(later.state)


def _grouped_by(settings: Settings, names: list[str]) -> Settings:
    slots = {slot: name for slot, name in settings.slots.items() if slot.keyword != "by"}
    return replace(settings, slots=slots | {Slot("by", name): name for name in names})
