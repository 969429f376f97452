"""Reduce steps that score each item: a query's list, a question's samples or a row's labels."""

from dataclasses import dataclass, replace

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Remark
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS, Classes
from fastevals.binding.inputs import Inputs, to_average
from fastevals.binding.outputs import OutputInputs
from fastevals.binding.ranking_models import ListInputs
from fastevals.kernels.ranking.lists import NO_CUT_OFF, Gain
from fastevals.summaries.base import Items, Reduce


def _ratio_or_zero(numerator: Array, denominator: Array | int) -> Array:
    return np.divide(numerator, denominator, np.zeros(len(numerator)), where=denominator != 0)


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
            scores = _ratio_or_zero(scores, placed.ideal_gains(self.cut_off))
        elif self.gain in (Gain.HITS, Gain.PRECISIONS):
            scores = _ratio_or_zero(scores, self.cut_off if self.per_rank else relevant)
        flags = {Remark.NOTHING_RELEVANT: relevant[lists] == 0}
        return Items(replace(to_average(np.minimum(scores[lists], 1)), flags=flags), rows.design)


class QueryArea(Reduce):
    """Each query's AUC, and whether it has one."""

    key = "query_auc"

    def __call__(self, rows: Items) -> Items:
        assert isinstance(rows.inputs, ListInputs)
        placed, (lists,) = rows.inputs.placed, rows.inputs.columns
        relevant = np.diff(placed.offsets)
        pairs = (relevant * (placed.sizes - relevant))[lists]
        areas = _ratio_or_zero(placed.gains(Gain.OUTRANKED)[lists], pairs)
        inputs = Inputs.of(areas, (pairs > 0).astype(float))
        return Items(replace(inputs, flags={Remark.ONE_CLASS_QUERIES: pairs == 0}), rows.design)


@dataclass(frozen=True)
class AnyPassAmong(Reduce):
    """The chance that some k of an item's samples hold a pass (Chen et al., 2021)."""

    k: int
    takes_any_number = False

    @property
    def key(self) -> str:
        return f"pass at {self.k}"

    def __call__(self, rows: Items) -> Items:
        samples, passes = rows.inputs.columns
        if short := np.count_nonzero(samples < self.k):
            raise InputError(
                f"pass_at({self.k}) needs {self.k} or more samples of every item, but {short:,} of "
                f"{len(samples):,} items have fewer, and one has {samples.min()}. Lower k, or "
                "name the column whose rows are samples of one item as item."
            )
        none_passes = np.ones(len(samples))
        for drawn in range(self.k):
            none_passes *= np.maximum(samples - passes - drawn, 0) / (samples - drawn)
        return Items(to_average(1 - none_passes), rows.design)


def _overlaps(rows: Items) -> tuple[Array, Array]:
    """For each row, how many labels are both true and predicted, and how many are either."""
    inputs = rows.inputs
    assert isinstance(inputs, OutputInputs)
    sets = inputs.whole.true, inputs.whole.predicted, inputs.whole.hits
    true, predicted, both = (inputs.at_rows(marks).sizes for marks in sets)
    return both, true + predicted - both


class AllLabelsRight(Reduce):
    key = "all labels"

    def __call__(self, rows: Items) -> Items:
        hit = np.equal(*_overlaps(rows)).view(np.uint8)
        return Items(Inputs.of(np.ones_like(hit), hit, classes=HIT_OR_MISS), rows.design)

    def classes(self, of_rows: Classes) -> Classes:
        return HIT_OR_MISS


class OverlapOfLabels(Reduce):
    key = "overlap"

    def __call__(self, rows: Items) -> Items:
        both, either = _overlaps(rows)
        overlaps = to_average(_ratio_or_zero(both, either))
        return Items(replace(overlaps, flags={Remark.NO_LABELS: either == 0}), rows.design)
