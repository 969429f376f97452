"""Reduce steps that score each item: a question by its samples, or a row by all its labels."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Remark
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS, Classes
from fastevals.binding.inputs import Inputs, to_average
from fastevals.summaries.base import Items, Reduce

if TYPE_CHECKING:  # only rows that have several labels load it
    from fastevals.binding.outputs import OutputInputs


class Hits(Reduce):
    """Makes each row a hit or a miss."""

    @abstractmethod
    def hits(self, rows: Items) -> tuple[Array, Array]:
        """The true and the predicted side, as 0 or 1."""

    def __call__(self, rows: Items) -> Items:
        return Items(Inputs.of(*self.hits(rows), classes=HIT_OR_MISS), rows.design)

    def classes(self, of_rows: Classes) -> Classes:
        return HIT_OR_MISS


def ratio_or_zero(numerator: Array, denominator: Array | int) -> Array:
    return np.divide(numerator, denominator, np.zeros(len(numerator)), where=denominator != 0)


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


def _overlaps(inputs: "OutputInputs") -> tuple[Array, Array]:
    """For each row, how many labels are both true and predicted, and how many are either."""
    sets = inputs.whole.true, inputs.whole.predicted, inputs.whole.hits
    true, predicted, both = (inputs.at_rows(marks).sizes for marks in sets)
    return both, true + predicted - both


class AllLabelsRight(Hits):
    key = "all labels"

    def hits(self, rows: Items) -> tuple[Array, Array]:
        hit = np.equal(*_overlaps(cast("OutputInputs", rows.inputs))).view(np.uint8)
        return np.ones_like(hit), hit


def overlap_of_labels(inputs: "OutputInputs") -> Inputs:
    both, either = _overlaps(inputs)
    overlaps = to_average(ratio_or_zero(both, either))
    return replace(overlaps, flags={Remark.NO_LABELS: either == 0})
