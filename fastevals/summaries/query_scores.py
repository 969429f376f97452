"""Reduce steps that score each query's list."""

from dataclasses import dataclass, replace

import numpy as np

from fastevals._estimates import Remark
from fastevals.binding.inputs import Inputs, to_average
from fastevals.binding.queries import ListInputs, Placings
from fastevals.kernels.ranking.lists import NO_CUT_OFF, Gain, Relevant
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
        placed, (lists,) = self._counted(rows.inputs.placed), rows.inputs.columns
        scores, relevant = placed.gains(self.gain, self.cut_off), np.diff(placed.offsets)
        if self.gain is Gain.DISCOUNTED:
            scores = ratio_or_zero(scores, placed.ideal_gains(self.cut_off))
        elif self.gain in (Gain.HITS, Gain.PRECISIONS):
            scores = ratio_or_zero(scores, self.cut_off if self.per_rank else relevant)
        flags = {Remark.NOTHING_RELEVANT: relevant[lists] == 0}
        return Items(replace(to_average(np.minimum(scores[lists], 1)), flags=flags), rows.design)

    def _counted(self, placed: Placings) -> Relevant:
        return placed.gaining if self.gain is Gain.DISCOUNTED else placed.relevant


class ExponentialScore(QueryScore):
    """With a gain of 2^grade - 1."""

    def _counted(self, placed: Placings) -> Relevant:
        return placed.gaining.with_exponential_gains()


def share_judged(cut_off: int, inputs: ListInputs) -> Inputs:
    """Of the rows that each query retrieved down to the cut-off, or 0 if there are none."""
    placed, (lists,) = inputs.placed, inputs.columns
    shown = np.minimum(placed.retrieved, cut_off)
    graded = shown if placed.graded is None else placed.graded.gains(Gain.HITS, cut_off)
    return to_average(np.minimum(ratio_or_zero(graded, shown)[lists], 1))


def query_area(inputs: ListInputs) -> Inputs:
    """Each query's AUC, and whether it has one."""
    placed, (lists,) = inputs.placed.relevant, inputs.columns
    relevant = np.diff(placed.offsets)
    pairs = (relevant * (placed.sizes - relevant))[lists]
    areas = ratio_or_zero(placed.gains(Gain.OUTRANKED)[lists], pairs)
    parts = Inputs.of(areas, (pairs > 0).astype(float))
    return replace(parts, flags={Remark.ONE_CLASS_QUERIES: pairs == 0})
