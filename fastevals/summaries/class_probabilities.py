"""Reduce steps for class probabilities, which judge each row by one or two numbers."""

from dataclasses import dataclass

import numpy as np

from fastevals._types import Array
from fastevals.binding.inputs import Inputs, to_average
from fastevals.binding.probabilities import Logits, ProbabilityInputs
from fastevals.summaries.base import Items, Reduce
from fastevals.summaries.item_scores import Hits

# In place of 1, the outcome of a positive whose row gives some class a probability of 0.
RULES_OUT = 2


def _probabilities(rows: Items) -> ProbabilityInputs:
    assert isinstance(rows.inputs, ProbabilityInputs)
    return rows.inputs


class ChanceOfTruth(Reduce):
    """Each row as a positive whose probability is that of its true class."""

    key = "log_loss"

    def __call__(self, rows: Items) -> Items:
        inputs = _probabilities(rows)
        judged = inputs.whole.judged
        chance, rules_out = inputs.at_rows(judged.chance), inputs.at_rows(judged.rules_out)
        outcome = 1 + rules_out.view(np.uint8) * np.uint8(RULES_OUT - 1)
        return Items(Inputs.of(outcome, chance), rows.design)


class LossOfLogits(Reduce):
    key = "log_loss of logits"

    def __call__(self, rows: Items) -> Items:
        inputs = _probabilities(rows)
        assert isinstance(inputs.whole, Logits)
        return Items(to_average(inputs.at_rows(inputs.whole.losses)), rows.design)


class TopClass(Reduce):
    """Each row as the claim that its most probable class is right, with that probability."""

    key = "top class"

    def __call__(self, rows: Items) -> Items:
        inputs = _probabilities(rows)
        is_right = (inputs.at_rows(inputs.whole.compared.likeliest) == inputs.truth).view(np.uint8)
        confidence = inputs.at_rows(inputs.whole.matrix.values.max(axis=1))
        return Items(Inputs.of(is_right, confidence), rows.design)


class SquaredDistance(Reduce):
    """From the true class. Halved for two classes, which makes it the Brier score of either."""

    key = "brier"

    def __call__(self, rows: Items) -> Items:
        inputs = _probabilities(rows)
        distance = inputs.at_rows(inputs.whole.compared.distance)
        distance = distance / (2 if len(rows.inputs.classes) == 2 else 1)
        return Items(to_average(distance), rows.design)


@dataclass(frozen=True)
class AmongTop(Hits):
    """Each row as a hit or a miss of the claim that its class is among its k most probable."""

    k: int

    @property
    def key(self) -> str:
        return f"top {self.k}"

    def hits(self, rows: Items) -> tuple[Array, Array]:
        inputs = _probabilities(rows)
        rank = inputs.at_rows(inputs.whole.judged.rank)
        hit = (rank < min(self.k, len(inputs.classes))).view(np.uint8)
        return np.ones_like(hit), hit


@dataclass(frozen=True)
class OneClass(Reduce):
    """The scores of the class with this code, against the rest."""

    code: int

    @property
    def key(self) -> int:
        return self.code

    def __call__(self, rows: Items) -> Items:
        inputs = _probabilities(rows)
        is_positive = (inputs.truth == self.code).view(np.uint8)
        scores = inputs.at_rows(inputs.whole.by_class()[self.code])
        return Items(Inputs.of(is_positive, scores), rows.design)
