"""The few facts about the columns' values that settle a problem, and those of bound rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes, checked_labels, distinct, is_binary, require_declared
from fastevals.binding.codings import Pairs
from fastevals.binding.probabilities import are_probabilities
from fastevals.binding.weights import checked_counts
from fastevals.columns.column import Column
from fastevals.columns.slots import COUNTS, TARGETS, Slot
from fastevals.kernels.classes.confusion import Crossed, cross_integers
from fastevals.runtime.blocks import LEAST_TASK_ROWS
from fastevals.runtime.pool import run

_PROBED_ROWS = 64
_MOST_PAIRED_ROWS = 1 << 14


class Facts(ABC):
    """What is known of the targets and the models' columns, from the rows or from a state.

    `outputs` are the labels of rows that have several, and `models` are those that a column of
    models names. They are `in_order_of_names` unless that column declares another. `class_axis`
    is the number of classes in tensors whose slots do not spell them out.
    """

    outputs: Sequence[Any] = ()
    models: Sequence[str] = ()
    in_order_of_names: bool = False
    class_axis: int = 0

    @abstractmethod
    def name(self, slot: Slot) -> str:
        """What messages call the column."""

    @abstractmethod
    def examples(self, slot: Slot) -> Sequence[Any]:
        """A few sorted values that stand for a column of numbers, as its least and greatest do."""

    @abstractmethod
    def holds_floats(self, slot: Slot) -> bool: ...

    def holds_probabilities(self, slot: Slot) -> bool:
        examples = self.examples(slot)
        return are_probabilities(examples[0], examples[-1])

    @abstractmethod
    def has_binary_targets(self) -> bool:
        """Whether the targets are all 0 or 1."""

    @abstractmethod
    def labels(self) -> Mapping[Slot, Sequence[Any]]:
        """The distinct values of the targets, and then of each column of predicted classes."""

    @abstractmethod
    def pairs(self, slot: Slot) -> Pairs:
        """The targets beside a column of predicted classes, in all the rows or an even sample."""

    @abstractmethod
    def order(self) -> Sequence[Any]:
        """The targets' categories, if they are ordered."""


class RowFacts(Facts):
    """Those of `bound` columns, each worked out when it is first needed."""

    # Whoever knows the rows' groups, clusters and weights has the classes counted by those.
    cross: Callable[[Any, Any], Crossed | None] = staticmethod(cross_integers)
    # The true values and their proxy share their classes, so each is told of the other.
    other_targets: Column | None = None

    def __init__(self, bound: Mapping[Slot, Any], declared: Any) -> None:
        self.bound, self._declared = bound, declared
        self.columns = {slot: given for slot, given in bound.items() if isinstance(given, Column)}
        self._predictions = [slot for slot in self.columns if slot.keyword == "y_pred"]

    @property
    def truth(self) -> Column:
        if TARGETS not in self.columns:
            raise InputError("y_true is needed: the targets, or the name of their column.")
        return self.columns[TARGETS]

    def name(self, slot: Slot) -> str:
        return self.columns[slot].name

    def examples(self, slot: Slot) -> Sequence[Any]:
        (column := self.columns[slot]).require_present()
        return [float(column.extent.low), float(column.extent.high)]

    def order(self) -> list[str]:
        return (self.truth.declared_order if TARGETS in self.columns else None) or []

    def holds_floats(self, slot: Slot) -> bool:
        return self.columns[slot].is_float

    def has_binary_targets(self) -> bool:
        if self.truth.dtype is None or not is_binary(self.truth.stored[:_PROBED_ROWS].tolist()):
            return False
        return len(self.truth.encoded.values) <= 2 and is_binary(distinct(self.truth))

    def labels(self) -> dict[Slot, list[Any]]:
        return self._labels

    def pairs(self, slot: Slot) -> Pairs:
        size, count = len(self.truth), self.columns.get(COUNTS)
        sample = None
        if size > _MOST_PAIRED_ROWS:  # at random, since the classes may come in a cycle
            sample = np.random.default_rng(0).integers(size, size=_MOST_PAIRED_ROWS)
        true, predicted = (_labels_by_row(self.columns[s].at(sample)) for s in (TARGETS, slot))
        rows = np.ones(len(true)) if count is None else checked_counts(count.at(sample))
        return Pairs(true, predicted, rows)

    def require_among(self, classes: Classes) -> None:
        for slot, labels in self._labels.items():
            require_declared(self.columns[slot], labels, classes)

    @lazy
    def _labels(self) -> dict[Slot, list[Any]]:
        slots, is_declared = [TARGETS, *self._predictions], self._declared is not None
        if counted := list(self.crossed.values()):
            sides = [counted[0].true, *(pairs.predicted for pairs in counted)]
            distinct_values = [np.unique(side) for side in sides]
        else:
            long = len(self.truth) >= LEAST_TASK_ROWS
            distinct_values = run(lambda s: self.columns[s].encoded.values, slots, in_parallel=long)
        labels = {
            slot: checked_labels(self.columns[slot], values, is_declared)
            for slot, values in zip(slots, distinct_values, strict=True)
        }
        if (other := self.other_targets) is not None:
            further = checked_labels(other, other.encoded.values, is_declared)
            labels[TARGETS] = list(dict.fromkeys(labels[TARGETS] + further))
        return labels

    @lazy
    def crossed(self) -> dict[Slot, Crossed]:
        """Long integer columns are counted as their labels are found, and never coded."""
        truth, columns = self.truth, self.columns
        compared = [truth, *(columns[slot] for slot in self._predictions)]
        signed = (column.dtype is not None and column.dtype.kind == "i" for column in compared)
        if len(truth) < LEAST_TASK_ROWS or not all(signed):
            return {}
        crossed = {}
        for slot in self._predictions:
            if (counts := self.cross(truth.stored, columns[slot].stored)) is None:
                return {}
            crossed[slot] = counts
        return crossed


def _labels_by_row(column: Column) -> Array:
    labels = np.array(distinct(column))
    return np.asarray(labels[column.encoded.recoded(np.arange(len(labels)), len(labels))])
