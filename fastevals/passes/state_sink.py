"""Summaries that merge, taken in during a pass."""

from typing import Any, Self

from fastevals.passes.passes import Located, Sink
from fastevals.states.intake import state_of_predictions, summarised
from fastevals.states.settings import Settings
from fastevals.states.state import State
from fastevals.summaries.rankings.tallied import TalliedRanking


class StateSink(Sink):
    """A whole state or, if `exact_only`, just its exact summaries of the groups."""

    def __init__(self, settings: Settings, exact_only: bool) -> None:
        self.state, self._exact_only = State(settings), exact_only

    def add(self, located: Located) -> None:
        batch = located.batch
        if self._exact_only:
            asked = {metric.name for metric in self.state.settings.metrics or []}
            sharing = {
                role: forms
                for role, forms in batch.sharing.items()
                if role.kind != TalliedRanking.kind
                and (not asked or forms[0].wanted.metric.name in asked)
            }
            batch = batch._replace(sharing=sharing)
        added = summarised(batch, self.state, located.salt, by_unit=not self._exact_only)
        self.state = self.state.merge(added)

    def add_unbound(self, data: Any) -> None:
        if self.state.settings.every:
            self.state = self.state.merge(state_of_predictions(data, self.state.settings))

    def absorb(self, later: Self) -> None:
        self.state = self.state.merge(later.state)
