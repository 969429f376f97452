"""The shape of several labels or outputs a row, and the inputs that they give."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from fastevals._errors import CHANGED, InputError
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.facts import Facts, RowFacts
from fastevals.binding.ignored import MASK
from fastevals.binding.inputs import (
    CLASSES,
    NUMBERS,
    PROBABILITIES,
    SEVERAL_LABELS,
    Input,
    Inputs,
    Reads,
    at_or_above,
    inputs_of_numbers,
)
from fastevals.binding.output_matrices import OUTPUT_KEYWORDS, output_matrices, with_labels_masked
from fastevals.binding.probabilities import as_probabilities
from fastevals.binding.shape import ByRow, Shape
from fastevals.columns.column import Column
from fastevals.columns.matrix import Matrix, SparseMatrix
from fastevals.columns.slots import MATRIX_KEYWORDS, TARGETS, Slot
from fastevals.kernels.classes.confusion import Crossed
from fastevals.kernels.classes.marks import ByLabel, Marks, by_label, marks_in, shared_marks
from fastevals.kernels.coding.codes import take
from fastevals.kernels.coding.keys import Extent, extent

ABSENT_OR_PRESENT = Classes((0, 1), 1, declared=True, by_place=True)


def _marks_of(matrix: Matrix) -> Marks | None:
    """None unless every value is 0 or 1."""
    if not isinstance(matrix, SparseMatrix):
        return marks_in(matrix.values)
    compressed: Any = matrix.values
    offsets = compressed.indptr.astype(np.int64)
    marks = Marks(offsets[:-1], offsets[1:], compressed.indices.astype(np.uint32))
    return marks if (compressed.data == 1).all() else None


def _marks(marked: Array) -> Marks:
    marks = marks_in(marked)
    assert marks is not None
    return marks


class OutputFacts(RowFacts):
    """Every label is one binary problem, or every output one regression."""

    def __init__(self, bound: Mapping[Slot, Any], declared: Any) -> None:
        super().__init__(bound, None)
        self.matrices = {slot: given for slot, given in bound.items() if isinstance(given, Matrix)}
        self.outputs = list(next(iter(self.matrices.values())).labels)
        self._marks: dict[Slot, Marks | None] = {}
        self._extents: dict[Slot, Extent] = {}

    def name(self, slot: Slot) -> str:
        return slot.keyword

    def holds_floats(self, slot: Slot) -> bool:
        return self.matrices[slot].values.dtype.kind == "f"

    def examples(self, slot: Slot) -> Sequence[Any]:
        """Of scores, which must all be present."""
        if slot not in self._extents:
            values = self.matrices[slot].values.ravel(order="K")
            self._extents[slot] = extent(Column(slot.keyword, values).numbers)
        if np.isnan(self._extents[slot].low):
            self.matrices[slot].require_present()
        return [float(self._extents[slot].low), float(self._extents[slot].high)]

    def _marks_if_binary(self, slot: Slot) -> Marks | None:
        if slot not in self._marks:
            self._marks[slot] = _marks_of(self.matrices[slot])
        return self._marks[slot]

    def marks(self, slot: Slot) -> Marks:
        return self._marks_if_binary(slot) or _refuse_as_labels(self.matrices[slot])

    def has_binary_targets(self) -> bool:
        return self._marks_if_binary(TARGETS) is not None

    def distinct_numbers(self) -> dict[Slot, int]:
        return {}

    def labels(self) -> dict[Slot, list[Any]]:
        return {slot: [0, 1] for slot in self.matrices if slot.keyword in ("y_true", "y_pred")}


def _refuse_as_labels(matrix: Matrix) -> NoReturn:
    matrix.require_present()
    for column in map(matrix.column, range(len(matrix.labels))):
        if not column.is_binary:
            column.refuse(
                (column.numbers != 0) & (column.numbers != 1),
                "values other than 0 and 1",
                "With several labels, a row has each or not. Name padding in ignore, pass scores "
                'as y_score and, for several numbers a row, say task="regression".',
            )
    raise InputError(CHANGED)


class _Indicators(Inputs):
    """One label's columns are written out for each use, or a sparse matrix would end up dense."""

    @classmethod
    def of_label(cls, sides: Sequence[ByLabel], place: int, rows: int) -> "_Indicators":
        return cls(lambda: tuple(side.indicator(place, rows) for side in sides), ABSENT_OR_PRESENT)

    @property
    def columns(self) -> tuple[Array, ...]:
        return self.make()


@dataclass(frozen=True, eq=False)
class Outputs:
    """One model's inputs for all the labels. `threshold` makes its classes, if it gave scores."""

    facts: OutputFacts
    slot: Slot
    reads: Reads
    threshold: float | None

    @property
    def labels(self) -> Sequence[Any]:
        return self.matrix.labels

    @property
    def matrix(self) -> Matrix:
        return self.facts.matrices[self.slot]

    @property
    def true(self) -> Marks:
        return self.facts.marks(TARGETS)

    @lazy
    def predicted(self) -> Marks:
        if (threshold := self.threshold) is None:
            return self.facts.marks(self.slot)
        marks = marks_in(self.matrix.values, lambda scores: at_or_above(scores, threshold))
        assert marks is not None
        if self.mask is None:
            return marks
        return shared_marks(marks, _marks(~self.mask), len(self.labels))

    @property
    def mask(self) -> Array | None:
        """Rows by labels, true where one is ignored."""
        return self.facts.matrices[MASK].values if MASK in self.facts.matrices else None

    @lazy
    def masked(self) -> Marks | None:
        return None if self.mask is None else _marks(self.mask)

    @lazy
    def hits(self) -> Marks:
        return shared_marks(self.true, self.predicted, len(self.labels))

    @lazy
    def true_rows(self) -> ByLabel:
        return by_label(self.true, len(self.labels))

    @lazy
    def _predicted_rows(self) -> ByLabel:
        return by_label(self.predicted, len(self.labels))

    @lazy
    def _hit_counts(self) -> Array:
        return np.diff(by_label(self.hits, len(self.labels)).offsets)

    @lazy
    def place_of(self) -> dict[Any, int]:
        return {label: place for place, label in enumerate(self.labels)}

    def of_label(self, place: int) -> Inputs:
        rows = len(self.matrix)
        if self.reads == NUMBERS:
            targets = self.facts.matrices[TARGETS]
            return inputs_of_numbers(targets.column(place), self.matrix.column(place))
        if self.reads == CLASSES:
            sides = self.true_rows, self._predicted_rows
            return replace(_Indicators.of_label(sides, place, rows), crossed=self._crossed(place))
        scores = self.matrix.columns[self.labels[place]]
        scores = as_probabilities(scores) if self.reads == PROBABILITIES else scores
        return Inputs(
            lambda: (self.true_rows.indicator(place, rows), scores.numbers),
            ABSENT_OR_PRESENT,
            scores.extent,
        )

    def _crossed(self, place: int) -> Crossed:
        """The label's counts, which spare most metrics from writing its columns out."""
        tp, sides = self._hit_counts[place], (self.true_rows, self._predicted_rows)
        fn, fp = (len(side.rows_of(place)) - tp for side in sides)
        counts = np.array([len(self.matrix) - tp - fn - fp, fp, fn, tp])
        cells = np.flatnonzero(counts)
        return Crossed(cells // 2, cells % 2, counts[cells])


@dataclass(frozen=True, eq=False, kw_only=True)
class OutputInputs(Inputs):
    """Some `rows` of the `whole`, or all. They have no columns but those of one label."""

    whole: Outputs
    rows: Array | None = None

    def take(self, rows: Array) -> "OutputInputs":
        return replace(self, rows=rows if self.rows is None else take(self.rows, rows))

    @lazy
    def _sides(self) -> list[ByLabel]:
        sides = self.whole.true, self.whole.predicted
        return [by_label(self.at_rows(marks), len(self.whole.labels)) for marks in sides]

    def at_label(self, label: Any) -> Inputs:
        return self.at_place(self.place_of(label))

    def at_place(self, place: int) -> Inputs:
        if self.rows is None:
            return self.whole.of_label(place)
        if self.whole.reads == CLASSES:
            return _Indicators.of_label(self._sides, place, len(self.rows))
        return self.whole.of_label(place).take(self.rows)

    @property
    def width(self) -> int:
        return len(self.whole.labels)

    def pooled(self) -> tuple[Inputs, Array | None]:
        by_label = list(map(self.at_place, range(self.width)))
        sides = zip(*(inputs.columns for inputs in by_label), strict=True)
        pairs = by_label[0].holding(*(np.stack(side, axis=1).ravel() for side in sides))
        heeded = self.heeded(slice(None))
        return replace(pairs, extent=None), None if heeded is None else heeded.ravel()

    def heeded(self, places: int | slice) -> Array | None:
        """Which of the rows count for these labels, unless all do for every label."""
        if (mask := self.whole.mask) is None:
            return None
        return ~(mask[:, places] if self.rows is None else mask[self.rows, places])

    def place_of(self, label: Any) -> int:
        if label not in self.whole.place_of:
            raise InputError(f"The reference has no label {label!r}. Give both the same labels.")
        return self.whole.place_of[label]

    def at_rows(self, marks: Marks) -> Marks:
        return marks if self.rows is None else marks.at(self.rows)


class SeveralOutputs(Shape):
    chosen_by, name = "y_true with several labels", "several labels or outputs"
    excluded, takes_tables = (*MATRIX_KEYWORDS, "positive"), OUTPUT_KEYWORDS
    classes, masks = ABSENT_OR_PRESENT, True
    default_metrics = (
        *("roc_auc_macro", "average_precision_macro", "f1_micro", "f1_macro"),
        *("mse_macro", "rmse_macro", "mae_macro", "r2_macro"),
    )
    other_keywords = " Each label's probabilities go in y_score."
    other_verbs = "Pass one label's columns."
    facts = OutputFacts

    def read(self, tables: Mapping[Slot, Any], columns: ByRow, labels: Any) -> ByRow:
        by_label: Any = {s: c for s, c in columns.items() if s.keyword in OUTPUT_KEYWORDS}
        others = {slot: column for slot, column in columns.items() if slot not in by_label}
        return {**output_matrices(tables, by_label, labels), **others}

    def ignoring(self, columns: ByRow, ignore: list[Any]) -> tuple[ByRow, Array | None]:
        matrices = {slot: given for slot, given in columns.items() if isinstance(given, Matrix)}
        masked, ignored = with_labels_masked(matrices, ignore)
        return {**columns, **masked}, ignored

    def offers(self, facts: Facts, models: list[str]) -> list[Reads]:
        return [SEVERAL_LABELS]

    def inputs(
        self, facts: OutputFacts, model: str, reads: Reads, threshold: Callable[[], float | None]
    ) -> Inputs:
        if reads != NUMBERS:
            facts.marks(TARGETS)
        least_positive = threshold()
        from_scores = Input.IS_POSITIVE in reads or least_positive is not None
        slot = Slot("y_score" if from_scores else "y_pred", model)
        if from_scores and not facts.holds_probabilities(slot) and reads == PROBABILITIES:
            for column in facts.matrices[slot].columns.values():
                as_probabilities(column)
        return OutputInputs(tuple, whole=Outputs(facts, slot, reads, least_positive))
