"""The models of each shape of data, and the inputs that they give."""

import numpy as np

from fastevals.binding.binding import Binding
from fastevals.binding.inputs import SAMPLED_PASSES, Inputs, Reads
from fastevals.binding.models import Models
from fastevals.binding.outcomes import PASSES, SAMPLES, checked_outcomes
from fastevals.columns.keywords import Columns, named_columns
from fastevals.columns.matrix import Matrix
from fastevals.columns.slots import Slot


def together_by(keywords: Columns) -> list[str]:
    """The names of the columns whose equal values must share a batch. Plain rows have none."""
    keyword = "item" if keywords.get("query") is None else "query"
    return list(named_columns(keyword, keywords.get(keyword), keyword, has_data=True).values())


class OutcomeModels(Models):
    def inputs(self, model: str, reads: Reads) -> Inputs:
        columns = self._binding.lone_columns
        if reads == SAMPLED_PASSES and self._binding.gathered:
            return Inputs.of(*(columns[Slot(each, model)].numbers for each in (SAMPLES, PASSES)))
        outcomes = checked_outcomes(columns[Slot("outcome", model)])
        if reads == SAMPLED_PASSES:
            return Inputs.of(np.ones(len(outcomes), np.int64), outcomes)
        return Inputs(lambda: (np.zeros(len(outcomes)), outcomes), has_targets=False)


def models_of(binding: Binding, keywords: Columns, partial: bool) -> Models:
    kind = Models
    if keywords.get("outcome") is not None:
        kind = OutcomeModels
    elif keywords.get("query") is not None:
        from fastevals.binding.ranking_models import RankingModels

        kind = RankingModels
    elif isinstance(binding.given.get(Slot("y_true")), Matrix):
        from fastevals.binding.outputs import OutputModels

        kind = OutputModels
    return kind(binding, keywords, partial)
