"""Reduce steps for class probabilities, which judge each row by one or two numbers."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from fastevals.binding.inputs import Inputs, to_average
from fastevals.binding.probabilities import Logits, ProbabilityInputs
from fastevals.summaries.base import Items, Reduce
from fastevals.summaries.item_scores import to_count

# In place of 1, the outcome of a positive whose row gives some class a probability of 0.
RULES_OUT = 2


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
