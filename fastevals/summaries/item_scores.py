"""Reduce steps that score each item: a question by its samples, or a row by all its labels."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Remark
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS
from fastevals.binding.inputs import Inputs, to_average

if TYPE_CHECKING:  # only rows that have several labels load it
    from fastevals.binding.outputs import OutputInputs


def to_count(is_hit: Array) -> Inputs:
    """Booleans as the hits and misses of rows that are all positives."""
    return Inputs.of(np.ones(len(is_hit), np.uint8), is_hit.view(np.uint8), classes=HIT_OR_MISS)


def ratio_or_zero(numerator: Array, denominator: Array | int) -> Array:
    return np.divide(numerator, denominator, np.zeros(len(numerator)), where=denominator != 0)


def any_pass_among(k: int, inputs: Inputs) -> Inputs:
    """The chance that some k of an item's samples hold a pass (Chen et al., 2021)."""
    samples, passes = inputs.columns
    if short := np.count_nonzero(samples < k):
        raise InputError(
            f"pass_at({k}) needs {k} or more samples of every item, but {short:,} of "
            f"{len(samples):,} items have fewer, and one has {samples.min()}. Lower k, or "
            "name the column whose rows are samples of one item as item."
        )
    none_passes = np.ones(len(samples))
    for drawn in range(k):
        none_passes *= np.maximum(samples - passes - drawn, 0) / (samples - drawn)
    return to_average(1 - none_passes)


def _overlaps(inputs: "OutputInputs") -> tuple[Array, Array]:
    """For each row, how many labels are both true and predicted, and how many are either."""
    sets = inputs.whole.true, inputs.whole.predicted, inputs.whole.hits
    true, predicted, both = (inputs.at_rows(marks).sizes for marks in sets)
    return both, true + predicted - both


def all_labels_right(inputs: "OutputInputs") -> Inputs:
    return to_count(np.equal(*_overlaps(inputs)))


def overlap_of_labels(inputs: "OutputInputs") -> Inputs:
    both, either = _overlaps(inputs)
    overlaps = to_average(ratio_or_zero(both, either))
    return replace(overlaps, flags={Remark.NO_LABELS: either == 0})
