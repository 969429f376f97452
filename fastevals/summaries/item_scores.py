"""Reduce steps that score each item: by its samples, its labels or its class probabilities."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Remark
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS
from fastevals.binding.inputs import Inputs, to_average
from fastevals.binding.probabilities import Logits, ProbabilityInputs
from fastevals.summaries.base import Items, Reduce

if TYPE_CHECKING:  # only rows that have several labels load it
    from fastevals.binding.outputs import OutputInputs

# In place of 1, the outcome of a positive whose row gives some class a probability of 0.
RULES_OUT = 2


def to_count(is_hit: Array) -> Inputs:
    """Booleans as the hits and misses of rows that are all positives."""
    return Inputs.of(np.ones(len(is_hit), np.uint8), is_hit.view(np.uint8), classes=HIT_OR_MISS)


def ratio_or_zero(numerator: Array, denominator: Array | int) -> Array:
    return np.divide(numerator, denominator, np.zeros(len(numerator)), where=denominator != 0)


def passes_among(kind: str, k: int, inputs: Inputs) -> Inputs:
    """The chance that some k of an item's samples "all" pass, or else hold a pass."""
    samples, passes = inputs.columns
    if short := np.count_nonzero(samples < k):
        raise InputError(
            f"pass_{kind}({k}) needs {k} or more samples of every item, but {short:,} of "
            f"{len(samples):,} items have fewer, and one has {samples.min()}. Lower k, or "
            "add samples. In a table, item must name the column that an item's samples share."
        )
    alike, all_alike = passes if kind == "all" else samples - passes, np.ones(len(samples))
    for drawn in range(k):
        all_alike *= np.maximum(alike - drawn, 0) / (samples - drawn)
    return to_average(all_alike if kind == "all" else 1 - all_alike)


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


def chance_of_truth(inputs: ProbabilityInputs) -> Inputs:
    """Each row as a positive whose probability is that of its true class."""
    judged = inputs.whole.judged
    chance, rules_out = inputs.at_rows(judged.chance), inputs.at_rows(judged.rules_out)
    outcome = 1 + rules_out.view(np.uint8) * np.uint8(RULES_OUT - 1)
    return Inputs.of(outcome, chance)


def loss_of_logits(inputs: ProbabilityInputs) -> Inputs:
    assert isinstance(inputs.whole, Logits)
    return to_average(inputs.at_rows(inputs.whole.losses))


def top_class(inputs: ProbabilityInputs) -> Inputs:
    """Each row as the claim that its most probable class is right, with that probability."""
    is_right = (inputs.at_rows(inputs.whole.compared.likeliest) == inputs.truth).view(np.uint8)
    confidence = inputs.at_rows(inputs.whole.matrix.values.max(axis=1))
    return Inputs.of(is_right, confidence)


def squared_distance(inputs: ProbabilityInputs) -> Inputs:
    """From the true class. Halved for two classes, which makes it the Brier score of either."""
    distance = inputs.at_rows(inputs.whole.compared.distance)
    distance = distance / (2 if len(inputs.classes) == 2 else 1)
    return to_average(distance)


def among_top(k: int, inputs: ProbabilityInputs) -> Inputs:
    """Each row as a hit or a miss of the claim that its class is among its k most probable."""
    return to_count(inputs.at_rows(inputs.whole.judged.rank) < min(k, len(inputs.classes)))


@dataclass(frozen=True)
class OneClass(Reduce):
    """The scores of the class with this code, against the rest."""

    code: int

    @property
    def key(self) -> int:
        return self.code

    def __call__(self, rows: Items) -> Items:
        inputs = cast(ProbabilityInputs, rows.inputs)
        is_positive = (inputs.truth == self.code).view(np.uint8)
        scores = inputs.at_rows(inputs.whole.by_class()[self.code])
        return Items(Inputs.of(is_positive, scores), rows.design)
