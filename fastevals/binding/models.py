"""The targets and the models' columns: the facts about them, and the inputs that they give."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.binding import Binding
from fastevals.binding.classes import Classes, checked_labels, distinct, is_binary, require_declared
from fastevals.binding.codings import Pairs
from fastevals.binding.inputs import CLASS_PROBABILITIES, CLASSES, Input, Inputs, Reads
from fastevals.binding.logits import checked_logits
from fastevals.binding.outcomes import PASSES, SAMPLES, checked_outcomes
from fastevals.binding.probabilities import (
    Probabilities,
    ProbabilityInputs,
    checked_probabilities,
    in_order_of,
)
from fastevals.binding.problem import Problem
from fastevals.binding.scores import as_probabilities, holds_probabilities
from fastevals.binding.weights import checked_counts
from fastevals.columns.column import Column
from fastevals.columns.keywords import Columns
from fastevals.columns.slots import MATRIX_KEYWORDS, Slot
from fastevals.kernels.classes.confusion import Crossed, cross_integers
from fastevals.runtime.blocks import LEAST_TASK_ROWS
from fastevals.runtime.pool import run

_TARGETS = Slot("y_true")
_PROBED_ROWS = 64
_MOST_PAIRED_ROWS = 1 << 14


class RowFacts:
    """The `Facts` of bound columns, each worked out when it is first needed."""

    def __init__(self, binding: Binding, declared: Any) -> None:
        self._columns, self._declared = binding.lone_columns, declared
        self._are_items = binding.gathered is not None
        self._predictions = [slot for slot in self._columns if slot.keyword == "y_pred"]

    @property
    def truth(self) -> Column:
        if _TARGETS not in self._columns:
            raise InputError("y_true is needed: the targets, or the name of their column.")
        return self._columns[_TARGETS]

    def name(self, slot: Slot) -> str:
        return self._columns[slot].name

    def order(self) -> list[str]:
        return self.truth.declared_order or []

    def holds_floats(self, slot: Slot) -> bool:
        return self._columns[slot].is_float

    def holds_probabilities(self, slot: Slot) -> bool:
        return holds_probabilities(self._columns[slot])

    def has_binary_targets(self) -> bool:
        values = self.truth.values
        if not isinstance(values, np.ndarray) or not is_binary(values[:_PROBED_ROWS].tolist()):
            return False
        return len(self.truth.encoded.values) <= 2 and is_binary(distinct(self.truth))

    def passes_or_fails(self, model: str) -> bool:
        if self._are_items:
            return Slot(PASSES, model) in self._columns
        checked_outcomes(outcomes := self._columns[Slot("outcome", model)])
        return outcomes.is_binary

    def holds_shares(self, model: str) -> bool:
        checked_outcomes(outcomes := self._columns[Slot("outcome", model)])
        return outcomes.holds_probabilities

    def is_averaged(self, model: str) -> bool:
        return self._are_items and self._columns[Slot(SAMPLES, model)].extent.high > 1

    def distinct_numbers(self) -> dict[Slot, int]:
        return {
            slot: len(values)
            for slot, values in self._distinct.items()
            if isinstance(self._columns[slot].values, np.ndarray)
        }

    def labels(self) -> dict[Slot, list[Any]]:
        return self._labels

    def pairs(self, slot: Slot) -> Pairs:
        size, count = len(self.truth), self._columns.get(Slot("count"))
        sample = None
        if size > _MOST_PAIRED_ROWS:  # at random, since the classes may come in a cycle
            sample = np.random.default_rng(0).integers(size, size=_MOST_PAIRED_ROWS)
        true, predicted = (_labels_by_row(self._columns[s].at(sample)) for s in (_TARGETS, slot))
        rows = np.ones(len(true)) if count is None else checked_counts(count.at(sample))
        return Pairs(true, predicted, rows)

    def require_among(self, classes: Classes) -> None:
        for slot, labels in self._labels.items():
            require_declared(self._columns[slot], labels, classes)

    @lazy
    def _labels(self) -> dict[Slot, list[Any]]:
        return {
            slot: checked_labels(self._columns[slot], values, self._declared is not None)
            for slot, values in self._distinct.items()
        }

    @lazy
    def crossed(self) -> dict[Slot, Crossed]:
        """Long integer columns are counted as their labels are found, and never coded."""
        truth, columns = self.truth.values, self._columns
        compared = [truth, *(columns[slot].values for slot in self._predictions)]
        signed = all(isinstance(c, np.ndarray) and c.dtype.kind == "i" for c in compared)
        plain = not any(slot.keyword in ("sample_weight", "count", "cluster") for slot in columns)
        if not signed or not plain or len(truth) < LEAST_TASK_ROWS:
            return {}
        crossed = {}
        for slot in self._predictions:
            if (counts := cross_integers(truth, columns[slot].values)) is None:
                return {}
            crossed[slot] = counts
        return crossed

    @lazy
    def _distinct(self) -> dict[Slot, Any]:
        if self.crossed:
            targets = np.unique(self.crossed[self._predictions[0]].true)
            predicted = {slot: np.unique(pairs.predicted) for slot, pairs in self.crossed.items()}
            return {_TARGETS: targets, **predicted}
        slots, long = [_TARGETS, *self._predictions], len(self.truth) >= LEAST_TASK_ROWS
        values = run(lambda slot: self._columns[slot].encoded.values, slots, in_parallel=long)
        return dict(zip(slots, values, strict=True))


def _labels_by_row(column: Column) -> Array:
    labels = np.array(distinct(column))
    return np.asarray(labels[column.encoded.recoded(np.arange(len(labels)), len(labels))])


class Models:
    """Of one target a row. `partial` rows are one batch of many."""

    facts_type = RowFacts

    def __init__(self, binding: Binding, keywords: Columns, partial: bool = False) -> None:
        self.facts = self.facts_type(binding, keywords.get("labels"))
        self.problem = Problem(binding.slots, keywords, self.facts, partial)
        self.predicted, self.scores = binding.under("y_pred"), binding.under("y_score")
        self._binding = binding

    @property
    def truth(self) -> Column:
        return self.facts.truth

    @lazy
    def class_columns(self) -> dict[str, list[Any]]:
        """The labels of each model's columns of probabilities."""
        models = self.problem.probabilistic
        return {model: self._binding.labels_of(self._matrix_slot(model)) for model in models}

    def _matrix_slot(self, model: str) -> Slot:
        return Slot("y_logits" if model in self.problem.of_logits else "y_proba", model)

    @lazy
    def probabilities(self) -> dict[str, Probabilities]:
        return {model: self._checked(model) for model in self.class_columns}

    def _checked(self, model: str) -> Probabilities:
        slot = self._matrix_slot(model)
        name = f"{slot.keyword} {model!r}" if len(self.problem.models) > 1 else slot.keyword
        labels = in_order_of(self.problem.classes, self.class_columns[model], name)
        checked = checked_logits if model in self.problem.of_logits else checked_probabilities
        return checked(self._binding.matrix(slot, labels), self._true_codes, name)

    def require_present(self) -> None:
        checked: dict[str, Probabilities] = {}
        with suppress(InputError):  # a missing value is reported first
            checked = self.probabilities
        for slot, bound in self._binding.bound.items():
            if slot.keyword not in MATRIX_KEYWORDS or slot.name not in checked:
                bound.require_present()

    def scores_of(self, model: str) -> Column:
        """Among class probabilities, the positive class's."""
        return self.scores[model] if model in self.scores else self._of_positive_class[model]

    @lazy
    def _of_positive_class(self) -> dict[str, Column]:
        return {
            model: probabilities.scores_of(self.problem.require_positive())
            for model, probabilities in self.probabilities.items()
        }

    def inputs(self, model: str, reads: Reads) -> Inputs:
        """Whatever can be checked without a pass over the rows is checked now."""
        if Input.TRUE_NUMBER in reads:
            return inputs_of_numbers(self.truth, self.predicted[model])
        against_rest = self.problem.reads_scores(model, reads)
        classes = self._classes_of_rows
        if reads == CLASS_PROBABILITIES:
            return ProbabilityInputs.of_all_rows(self.probabilities[model], classes)
        makers = [self._maker(model, name, against_rest) for name in reads]
        return Inputs(
            lambda: tuple(make() for make in makers),
            self.problem.classes_in(model, reads),
            self.scores_of(model).extent if Input.IS_POSITIVE in reads else None,
            crossed=self._crossed_codes(model) if reads == CLASSES else None,
        )

    def _maker(self, model: str, name: Input, against_rest: bool) -> Callable[[], Array]:
        if name in (Input.TRUE_CLASS, Input.IS_POSITIVE):
            return lambda: self._is_positive if against_rest else self._true_codes
        if name is Input.PREDICTED_CLASS and model in self.predicted:
            return lambda: self.problem.classes.codes_of(self.predicted[model])
        if not against_rest:
            probabilities = self.probabilities[model]
            return lambda: probabilities.compared.likeliest
        scores = self.scores_of(model)
        scores.require_present()
        if model in self.scores and scores.entry is not None:
            self._require_positive_second(scores)
        if name is Input.PREDICTED_CLASS:
            threshold = self.problem.threshold_for(model)
            return lambda: at_or_above(scores.numbers, threshold)
        if name is Input.PROBABILITY:
            scores = self._probabilities_of(model)
        return lambda: scores.numbers

    def gives_probabilities(self, model: str) -> bool:
        return model not in self.scores or holds_probabilities(self.scores[model])

    def _probabilities_of(self, model: str) -> Column:
        """Of the positive class."""
        scores = self.scores_of(model)
        if model in self.problem.of_logits and not scores.holds_probabilities:  # some are margins
            return self.probabilities[model].matrix.column(self.problem.require_positive())
        return as_probabilities(scores)

    def _require_positive_second(self, scores: Column) -> None:
        classes = self.problem.classes
        if len(classes) == 2 and classes.positive == 0:
            raise InputError(
                f"{scores.name} holds vectors, whose second entry is read, but the positive class "
                f"{classes.labels[0]!r} is the first. Pass them as y_proba, with labels in the "
                "order of the entries."
            )

    def _crossed_codes(self, model: str) -> Crossed | None:
        if (crossed := self.facts.crossed.get(Slot("y_pred", model))) is None:
            return None
        code_of = self.problem.classes.index
        true, predicted = (
            np.array([code_of[label] for label in labels.tolist()])
            for labels in (crossed.true, crossed.predicted)
        )
        return Crossed(true, predicted, crossed.rows)

    @lazy
    def _classes_of_rows(self) -> Classes:
        """The classes, once no row is found to have another."""
        if self.problem.classes.declared:
            self.facts.require_among(self.problem.classes)
        return self.problem.classes

    @lazy
    def _true_codes(self) -> Array:
        return self._classes_of_rows.codes_of(self.truth)

    @lazy
    def _is_positive(self) -> Array:
        positive = self.problem.classes.labels[self.problem.require_positive()]
        return self.truth.encoded.recoded([label == positive for label in distinct(self.truth)], 2)


def inputs_of_numbers(*numbers: Column) -> Inputs:
    for column in numbers:
        column.require_exact_as_float()
    return Inputs(
        lambda: tuple(column.numbers for column in numbers),
        verify=lambda: list(map(Column.require_finite, numbers)),
        sources=numbers,
    )


def at_or_above(scores: Array, threshold: float) -> Array:
    """Compared exactly: neither the threshold nor an integer score is rounded."""
    if scores.dtype.kind == "f" or math.isinf(threshold):
        return np.greater_equal(scores, np.float64(threshold)).view(np.uint8)
    least = int(threshold) if threshold == int(threshold) else math.ceil(threshold)
    return np.greater_equal(scores, least).view(np.uint8)
