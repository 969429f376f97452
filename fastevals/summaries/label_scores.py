"""Reduce steps that score a row by all its labels."""

from dataclasses import replace

import numpy as np

from fastevals._estimates import Remark
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS, Classes
from fastevals.binding.inputs import Inputs, to_average
from fastevals.binding.outputs import OutputInputs
from fastevals.summaries.base import Items, Reduce
from fastevals.summaries.item_scores import ratio_or_zero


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
        overlaps = to_average(ratio_or_zero(both, either))
        return Items(replace(overlaps, flags={Remark.NO_LABELS: either == 0}), rows.design)
