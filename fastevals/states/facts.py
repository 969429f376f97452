"""The facts that a state keeps of its columns, so that no one batch settles the problem."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastevals._errors import InputError, listing
from fastevals.binding.classes import MOST_CLASSES, require_few_classes
from fastevals.binding.codings import Pairs
from fastevals.binding.facts import Facts
from fastevals.binding.models import Models
from fastevals.binding.problem import Problem
from fastevals.columns.column import Column
from fastevals.columns.matrix import Matrix
from fastevals.columns.slots import MATRIX_KEYWORDS, MODEL_KEYWORDS, TARGETS, Slot, of_each_model
from fastevals.inference.plan import Wanted, plan
from fastevals.states.settings import Settings
from fastevals.summaries.counts.tallied import TalliedCounts
from fastevals.summaries.merging import require

_OF_CLASSES = ("y_true", "y_pred")
_DESCRIBED = (*_OF_CLASSES, "y_score", "outcome")
# All that matters of numbers is whether the targets are only 0 and 1.
_BINARY, _NOT_BINARY = [0.0], [0.5]


def _described_slots(settings: Settings) -> list[Slot]:
    slots = (slot._replace(label=None) for slot in settings.slots if slot.keyword in _DESCRIBED)
    return list(dict.fromkeys(slots))


def _has_class_axis(settings: Settings) -> bool:
    return settings.dense and any(slot.keyword in MATRIX_KEYWORDS for slot in settings.slots)


@dataclass(frozen=True)
class StoredFacts(Facts):
    """`values` has each column's sorted labels, or its examples.

    `gathered_rows` counts the rows behind the items, where several make one. `counts` are each
    model's, for judging its classes when the state is reported.
    """

    values: dict[Slot, list[Any]]
    column_names: dict[Slot, str]
    declared_order: Sequence[str] = ()
    outputs: Sequence[Any] = ()
    models: Sequence[str] = ()
    in_order_of_names: bool = False
    gathered_rows: int = 0
    class_axis: int = 0
    counts: Mapping[str, TalliedCounts] = field(default_factory=dict)

    @classmethod
    def in_rows(cls, models: Models, task: str, settings: Settings) -> "StoredFacts":
        facts, binding = models.facts, models.binding

        def values_of(slot: Slot) -> list[Any]:
            if slot.keyword not in _OF_CLASSES:
                return list(facts.examples(slot))
            if task == "regression":
                return _BINARY if facts.has_binary_targets() else _NOT_BINARY
            return sorted(facts.labels()[slot])

        columns = (s for s, bound in binding.bound.items() if isinstance(bound, Column | Matrix))
        matrices = (bound for bound in binding.bound.values() if isinstance(bound, Matrix))
        return cls(
            {slot: values_of(slot) for slot in columns if slot.keyword in _DESCRIBED},
            settings.slots,
            facts.order() if task == "classification" else (),
            facts.outputs,
            models.problem.models if settings.under("model") else (),
            facts.in_order_of_names,
            binding.gathered.rows - binding.dropped if binding.gathered else 0,
            len(next(matrices).labels) if _has_class_axis(settings) else 0,
        )

    @classmethod
    def assumed(cls, settings: Settings) -> "StoredFacts":
        """Facts that agree with the settings, for checking those before there are rows."""
        options, slots = settings.options, _described_slots(settings)
        named = [*(options["labels"] or ()), *(slot.label for slot in settings.slots)]
        label = next((label for label in [*named, options["positive"]] if label is not None), 0)
        example = {"y_score": 0.5, "outcome": 0.0}
        targets = (slot for slot in settings.slots if slot.keyword == "y_true")
        return cls(
            {slot: [example.get(slot.keyword, label)] for slot in slots},
            settings.slots,
            outputs=[slot.label for slot in targets if slot.label is not None],
            class_axis=2 * _has_class_axis(settings),
        )

    @classmethod
    def union(cls, parts: Sequence["StoredFacts"]) -> "StoredFacts":
        """Of rows that have the same models."""
        first = parts[0]
        for part in parts:
            if set(part.outputs) != set(first.outputs):
                these, those = (listing(facts.outputs) or "one" for facts in (first, part))
                raise InputError(
                    f"The labels of y_true are {these} in some rows, and {those} in others. "
                    "Give every batch the same labels."
                )
            if part.class_axis != first.class_axis:
                raise InputError(
                    f"The class axis has {first.class_axis:,} classes in some rows, and "
                    f"{part.class_axis:,} in others. Give every batch the same classes."
                )
        return replace(
            first,
            values={s: _union(s, [part.values[s] for part in parts]) for s in first.values},
            declared_order=next(filter(None, (part.declared_order for part in parts)), ()),
            gathered_rows=sum(part.gathered_rows for part in parts),
        )

    def record(self) -> dict[str, Any]:
        """As plain data."""
        record: dict[str, Any] = {
            "values": [[*slot[:2], values] for slot, values in self.values.items()],
            "order": list(self.declared_order),
            "outputs": list(self.outputs),
            "models": list(self.models),
            "in_order_of_names": self.in_order_of_names,
            "gathered_rows": self.gathered_rows,
            "class_axis": self.class_axis,
        }
        return {name: fact for name, fact in record.items() if fact}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], settings: Settings) -> "StoredFacts":
        """Whatever does not fit the settings raises ValueError."""
        facts = cls(
            {Slot(keyword, model): values for keyword, model, values in record.get("values", ())},
            settings.slots,
            list(map(str, record.get("order", ()))),
            list(dict.fromkeys(record.get("outputs", ()))),
            list(map(str, record.get("models", ()))),
            bool(record.get("in_order_of_names")),
            int(record.get("gathered_rows", 0)),
            int(record.get("class_axis", 0)),
        )
        require(_has_class_axis(settings) == (0 < facts.class_axis <= MOST_CLASSES), "its classes")
        described = set(of_each_model(_described_slots(settings), facts.models))
        require(facts.values.keys() == described or settings.under("query"), "its columns")
        for values in facts.values.values():
            are_labels = isinstance(values[0], str | int | float) and values == sorted(values)
            require(are_labels, "its labels")
        return facts

    def name(self, slot: Slot) -> str:
        names = self.column_names
        if self.models:
            return f"{slot.keyword} {next(names[s] for s in names if s[0] == slot.keyword)!r}"
        return f"{slot.keyword} {names[slot]!r}" if slot in names else slot.keyword

    def examples(self, slot: Slot) -> list[Any]:
        return self.values[slot]

    def order(self) -> list[Any]:
        return list(self.declared_order)

    def holds_floats(self, slot: Slot) -> bool:
        return any(isinstance(value, float) for value in self.values[slot])

    def has_binary_targets(self) -> bool:
        return set(self.values[TARGETS]) <= {0, 1}

    @property
    def example_label(self) -> Any:
        return self.values.get(TARGETS, [0])[0]

    def pairs(self, slot: Slot) -> Pairs:
        counts = self.counts[slot.name]
        labels, rows = np.array(counts.classes.labels), counts.design.count
        assert rows is not None
        return Pairs(labels[counts.inputs.truth], labels[counts.inputs.prediction], rows)

    def labels(self) -> dict[Slot, list[Any]]:
        values = sorted(self.values.items(), key=lambda described: described[0] != TARGETS)
        return {slot: labels for slot, labels in values if slot.keyword in _OF_CLASSES}


def planned_before_rows(settings: Settings) -> tuple[Problem, list[Wanted]]:
    """What the settings alone imply. Only the rows can show that y_true is a column of lists."""

    def planned(facts: StoredFacts) -> tuple[Problem, list[Wanted]]:
        problem = Problem(settings.slots, settings.keywords, facts, partial=True)
        return problem, plan(problem, settings.metrics).wanted if settings.has_targets else []

    try:
        return planned(facts := StoredFacts.assumed(settings))
    except InputError:
        with suppress(InputError):
            return planned(replace(facts, outputs=[0, 1]))
        raise


def problem_without_targets(slots: Iterable[Slot], is_numeric: bool, settings: Settings) -> Problem:
    """All that follows from the columns of predictions, and whether they hold quantities."""
    slots = [slot for slot in slots if slot.keyword in MODEL_KEYWORDS]
    examples: dict[Slot, Any] = {s._replace(label=None): [0.5 if is_numeric else 0] for s in slots}
    return Problem(slots, settings.keywords, StoredFacts(examples, settings.slots), partial=True)


def _union(slot: Slot, parts: list[list[Any]]) -> list[Any]:
    examples = {isinstance(values[0], str): values[0] for values in parts}
    if len(examples) > 1:
        first, second = examples.values()
        raise InputError(
            f"Text cannot match numbers: {slot.keyword} holds values like {first!r} in "
            f"some rows, and like {second!r} in others. Give every batch one type."
        )
    union = sorted(set().union(*parts))
    require_few_classes(slot.keyword, len(union))
    if len({isinstance(values[0], bool) for values in parts}) > 1:
        union = [int(label) if isinstance(label, bool) else label for label in union]
    return [union[0], union[-1]] if slot.keyword == "y_score" else union
