"""The shape of numbers that were already scored, such as a judge's grades."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fastevals._types import Array
from fastevals.binding.facts import Facts, RowFacts
from fastevals.binding.inputs import OUTCOMES, PASS_OR_FAIL, SAMPLED_PASSES, SHARES, Inputs, Reads
from fastevals.binding.shape import ByItem, ByRow, Shape
from fastevals.columns.column import Column
from fastevals.columns.slots import MATRIX_KEYWORDS, Slot

if TYPE_CHECKING:  # outcomes that are not in a long table never load it
    from fastevals.binding.gathering import Gathering

# The keywords of the columns that averaging an item's samples adds.
_SAMPLES, _PASSES = "samples", "passes"
# One example stands for each kind of outcomes. Together, several are of the greatest one's kind.
_PASSED, _SAMPLED, _SHARE, _ANY = 0.0, 0.125, 0.25, 0.5
_OFFERS = {
    _PASSED: [OUTCOMES, SAMPLED_PASSES, PASS_OR_FAIL],
    _SAMPLED: [OUTCOMES, SAMPLED_PASSES],
    _SHARE: [OUTCOMES, SHARES],
    _ANY: [OUTCOMES],
}


class OutcomeFacts(RowFacts):
    def examples(self, slot: Slot) -> Sequence[Any]:
        _checked(outcomes := self.columns[slot])
        if (samples := self.columns.get(Slot(_SAMPLES, slot.name))) is None:
            is_binary = outcomes.is_binary
        elif is_binary := Slot(_PASSES, slot.name) in self.columns:
            return [_SAMPLED if samples.extent.high > 1 else _PASSED]
        return [_PASSED if is_binary else _SHARE if outcomes.holds_probabilities else _ANY]


class Outcomes(Shape):
    """Several of one model and item are samples, and are averaged."""

    chosen_by, name, task = "outcome", "outcomes", "outcome"
    excluded = (
        *("y_true", "y_pred", "y_score", *MATRIX_KEYWORDS),
        *("task", "positive", "labels", "threshold", "ignore"),
    )
    default_metrics = ("mean",)
    other_metrics = (
        " With outcome, ask for mean, median, quantile(q) or, if all are 0 or 1, pass_at(k)."
    )
    facts = OutcomeFacts

    def gathered(self, columns: ByRow, gathering: "Gathering", drops: bool) -> ByItem:
        """Each item's mean outcome, its number of samples and, for pass or fail, of passes."""
        items = gathering.shared_items(rows := gathering.rows_by_cell(), drops)
        averaged = {}
        for slot, column in columns.items():
            if slot.keyword != "outcome" or not isinstance(column, Column):
                continue
            totals = gathering.rows_by_cell(outcomes := _checked(column))
            is_binary = column.is_binary
            if not is_binary and len(items) < len(gathering):  # dropped items have no say
                is_binary = not gathering.rows_by_cell(outcomes * (outcomes - 1) != 0)[
                    :, items
                ].any()
            for place, model in enumerate(gathering.names_of(slot)):
                samples, total = rows[place, items], totals[place, items]
                averaged[Slot("outcome", model)] = means = Column(column.name, total / samples)
                averaged[Slot(_SAMPLES, model)] = replace(means, values=samples)
                if is_binary:
                    averaged[Slot(_PASSES, model)] = replace(means, values=total)
        return ByItem(averaged, rows, items)

    def offers(self, facts: Facts, models: list[str]) -> list[Reads]:
        """Alike for all the models, so that they get one kind of interval."""
        kind = max(facts.examples(Slot("outcome", model))[-1] for model in models)
        return _OFFERS.get(kind, _OFFERS[_ANY])

    def inputs(
        self, facts: RowFacts, model: str, reads: Reads, threshold: Callable[[], float | None]
    ) -> Inputs:
        columns = facts.columns
        if reads == SAMPLED_PASSES and Slot(_PASSES, model) in columns:
            return Inputs.of(*(columns[Slot(kind, model)].numbers for kind in (_SAMPLES, _PASSES)))
        outcomes = _checked(columns[Slot("outcome", model)])
        if reads == SAMPLED_PASSES:
            return Inputs.of(np.ones(len(outcomes), np.int64), outcomes)
        return Inputs(lambda: (np.zeros(len(outcomes)), outcomes), has_targets=False)


def _checked(column: Column) -> Array:
    column.require_finite()
    if not isinstance(column.values, np.ndarray):
        column.refuse(
            np.ones(len(column), bool),
            "values that are not numbers",
            "Give each a number. Write a pass as 1 or true, and a fail as 0 or false.",
        )
    column.require_exact_as_float()
    return np.asarray(column.numbers, float)
