"""Reduce steps that score each query's list."""

from dataclasses import dataclass, replace

import numpy as np

from fastevals._estimates import Remark
from fastevals.binding.inputs import Inputs, to_average
from fastevals.binding.queries import ListInputs
from fastevals.kernels.ranking.lists import NO_CUT_OFF, Gain
from fastevals.summaries.base import Items, Reduce
from fastevals.summaries.item_scores import ratio_or_zero


@dataclass(frozen=True)
class QueryScore(Reduce):
    """Each query's `gain` down to the `cut_off`, over the most that it could be.

    `per_rank` divides by the cut-off instead, as precision does.
    """

    gain: Gain
    cut_off: int = NO_CUT_OFF
    per_rank: bool = False

    @property
    def key(self) -> str:
        return repr(self)

    def __call__(self, rows: Items) -> Items:
        assert isinstance(rows.inputs, ListInputs)
        placed, (lists,) = rows.inputs.placed, rows.inputs.columns
        scores, relevant = placed.gains(self.gain, self.cut_off), np.diff(placed.offsets)
        if self.gain is Gain.DISCOUNTED:
            scores = ratio_or_zero(scores, placed.ideal_gains(self.cut_off))
        elif self.gain in (Gain.HITS, Gain.PRECISIONS):
            scores = ratio_or_zero(scores, self.cut_off if self.per_rank else relevant)
        flags = {Remark.NOTHING_RELEVANT: relevant[lists] == 0}
        return Items(replace(to_average(np.minimum(scores[lists], 1)), flags=flags), rows.design)


def query_area(inputs: ListInputs) -> Inputs:
    """Each query's AUC, and whether it has one."""
    placed, (lists,) = inputs.placed, inputs.columns
    relevant = np.diff(placed.offsets)
    pairs = (relevant * (placed.sizes - relevant))[lists]
    areas = ratio_or_zero(placed.gains(Gain.OUTRANKED)[lists], pairs)
    parts = Inputs.of(areas, (pairs > 0).astype(float))
    return replace(parts, flags={Remark.ONE_CLASS_QUERIES: pairs == 0})
