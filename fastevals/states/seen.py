"""The facts that a state keeps of its columns, so that no one batch settles the problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastevals._errors import InputError
from fastevals.binding.classes import require_few_classes
from fastevals.binding.codings import Pairs
from fastevals.binding.models import Models
from fastevals.binding.scores import are_probabilities
from fastevals.columns.slots import Slot
from fastevals.states.settings import Settings
from fastevals.summaries.counts.tallied import TalliedCounts

TARGETS = Slot("y_true")
# All that matters of numbers is whether the targets are only 0 and 1.
_BINARY, _NOT_BINARY = [0.0], [0.5]
_SHARES = [0.25]  # outcomes between 0 and 1, which older states marked as not binary


def described_slots(settings: Settings) -> list[Slot]:
    described = ("y_true", "y_pred", "y_score", "outcome")
    return [slot for slot in settings.slots if slot.keyword in described]


@dataclass(frozen=True)
class Seen:
    """The `Facts` of a state. `values` has each column's sorted labels, or its range of scores.

    `counts` are each model's, for judging its classes when the state is reported.
    """

    values: dict[Slot, list[Any]]
    column_names: dict[Slot, str]
    declared_order: Sequence[str] = ()
    counts: Mapping[str, TalliedCounts] = field(default_factory=dict)

    @classmethod
    def in_rows(cls, models: Models, task: str, settings: Settings) -> "Seen":
        if task == "outcome":
            kinds = {s: _kind_of_outcomes(models, s.name) for s in described_slots(settings)}
            return cls(kinds, settings.slots)
        if task == "regression":
            kind = _BINARY if models.facts.has_binary_targets() else _NOT_BINARY
            return cls(dict.fromkeys(described_slots(settings), kind), settings.slots)
        values = {slot: sorted(labels) for slot, labels in models.facts.labels().items()}
        for model, scores in models.scores.items():
            values[Slot("y_score", model)] = [float(scores.extent.low), float(scores.extent.high)]
        return cls(values, settings.slots, models.facts.order())

    @classmethod
    def assumed(cls, settings: Settings) -> "Seen":
        """Facts that agree with the settings, for checking those before there are rows."""
        options = settings.options
        named = [*(options["labels"] or ()), *(slot.label for slot in settings.slots)]
        label = next((label for label in [*named, options["positive"]] if label is not None), 0)
        slots = described_slots(settings)
        return cls({s: [0.5 if s.keyword == "y_score" else label] for s in slots}, settings.slots)

    @classmethod
    def union(cls, each: Sequence["Seen"]) -> "Seen":
        slots = each[0].values
        values = {slot: _union(slot, [seen.values[slot] for seen in each]) for slot in slots}
        orders = (seen.declared_order for seen in each)
        return cls(values, each[0].column_names, next(filter(None, orders), ()))

    def name(self, slot: Slot) -> str:
        return f"{slot.keyword} {self.column_names[slot]!r}"

    def order(self) -> list[Any]:
        return list(self.declared_order)

    def holds_floats(self, slot: Slot) -> bool:
        return any(isinstance(value, float) for value in self.values[slot])

    def holds_probabilities(self, slot: Slot) -> bool:
        return are_probabilities(self.values[slot][0], self.values[slot][-1])

    def has_binary_targets(self) -> bool:
        return set(self.values[TARGETS]) <= {0, 1}

    def passes_or_fails(self, model: str) -> bool:
        return set(self.values[Slot("outcome", model)]) <= {0, 1}

    def holds_shares(self, model: str) -> bool:
        return set(self.values[Slot("outcome", model)]) <= {0, *_SHARES, 1}

    def is_averaged(self, model: str) -> bool:
        return False

    @property
    def example_label(self) -> Any:
        return self.values.get(TARGETS, [0])[0]

    def distinct_numbers(self) -> dict[Slot, int]:
        labels = self.labels().items()
        return {slot: len(values) for slot, values in labels if not isinstance(values[0], str)}

    def pairs(self, slot: Slot) -> Pairs:
        counts = self.counts[slot.name]
        labels, rows = np.array(counts.classes.labels), counts.design.count
        assert rows is not None
        return Pairs(labels[counts.inputs.truth], labels[counts.inputs.prediction], rows)

    def labels(self) -> dict[Slot, list[Any]]:
        return {slot: values for slot, values in self.values.items() if slot.keyword != "y_score"}


def _kind_of_outcomes(models: Models, model: str) -> list[float]:
    if models.facts.passes_or_fails(model):
        return _BINARY
    return _SHARES if models.facts.holds_shares(model) else _NOT_BINARY


def _union(slot: Slot, each: list[list[Any]]) -> list[Any]:
    examples = {isinstance(values[0], str): values[0] for values in each}
    if len(examples) > 1:
        first, second = examples.values()
        raise InputError(
            f"Text cannot match numbers: {slot.keyword} holds values like {first!r} in "
            f"some rows, and like {second!r} in others. Give every batch one type."
        )
    union = sorted(set().union(*each))
    require_few_classes(slot.keyword, len(union))
    if len({isinstance(values[0], bool) for values in each}) > 1:
        union = [int(label) if isinstance(label, bool) else label for label in union]
    return [union[0], union[-1]] if slot.keyword == "y_score" else union
