"""The models of ranked queries, and the inputs that they give."""

from dataclasses import dataclass

from fastevals.binding.inputs import Inputs, Reads
from fastevals.binding.models import Models
from fastevals.binding.queries import RankedLists
from fastevals.columns.slots import Slot
from fastevals.kernels.ranking.lists import Relevant


@dataclass(frozen=True, eq=False, kw_only=True)
class ListInputs(Inputs):
    """The one column has each query's list, as its number among those that are `placed`."""

    placed: Relevant


class RankingModels(Models):
    def inputs(self, model: str, reads: Reads) -> Inputs:
        ranked = self._binding.bound[Slot("y_score", model)]
        assert isinstance(ranked, RankedLists)
        return ListInputs(lambda: (ranked.lists,), placed=ranked.placed)
