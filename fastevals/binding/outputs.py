"""The shape of several labels or outputs a row: binding their matrices, and their inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, cast

import numpy as np
import pyarrow as pa

from fastevals._errors import CHANGED, InputError, listing
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes, declared_labels, ignored_numbers, plain
from fastevals.binding.facts import Facts, RowFacts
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
from fastevals.binding.probabilities import as_probabilities
from fastevals.binding.shape import ByRow, Shape
from fastevals.columns.arrays import is_text
from fastevals.columns.column import Column
from fastevals.columns.keywords import OR_DENSE
from fastevals.columns.matrix import Matrix, SparseMatrix, native_matrix
from fastevals.columns.slots import MASK, MATRIX_KEYWORDS, OUTPUT_KEYWORDS, TARGETS, Slot, is_matrix
from fastevals.columns.tensors import without_tensors
from fastevals.columns.vectors import matrix_of, vectors_in, width_of
from fastevals.kernels.classes.confusion import Crossed
from fastevals.kernels.classes.marks import ByLabel, Marks, by_label, marks_in, shared_marks
from fastevals.kernels.coding.codes import take
from fastevals.kernels.coding.keys import Extent, extent

_SAME_SHAPE = "Give the targets and every model the same labels."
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
                f'as y_score and, for several numbers a row, say task="regression". {OR_DENSE}',
            )
    raise InputError(CHANGED)


class _Indicators(Inputs):
    """One label's columns are written out for each use, or a sparse matrix would end up dense."""

    @property
    def columns(self) -> tuple[Array, ...]:
        return cast(tuple[Array, ...], self.make())

    in_place = columns


class Outputs:
    """One model's inputs for all the labels. `threshold` makes its classes, if it gave scores.

    The `mask` is rows by labels, and true where one is ignored.
    """

    def __init__(self, facts: OutputFacts, slot: Slot, reads: Reads, threshold: float | None):
        self.facts, self.slot, self.reads, self.threshold = facts, slot, reads, threshold
        self.matrix, self.labels = facts.matrices[slot], facts.outputs
        self.mask = facts.matrices[MASK].values if MASK in facts.matrices else None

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
    def place_of(self) -> dict[Any, int]:
        return {label: place for place, label in enumerate(self.labels)}

    def of_label(self, place: int) -> Inputs:
        """Its numbers or its scores."""
        if self.reads == NUMBERS:
            targets = self.facts.matrices[TARGETS]
            return inputs_of_numbers(targets.column(place), self.matrix.column(place))
        scores = self.matrix.columns[self.labels[place]]
        scores = as_probabilities(scores) if self.reads == PROBABILITIES else scores
        return Inputs(
            lambda: (self.true_rows.indicator(place, len(scores)), scores.numbers),
            ABSENT_OR_PRESENT,
            scores.extent,
        )


@dataclass(eq=False, kw_only=True)
class OutputInputs(Inputs):
    """Some `rows` of the `whole`, or all. They have no columns but those of one label."""

    whole: Outputs
    rows: Array | None = None

    def take(self, rows: Array) -> "OutputInputs":
        return replace(self, rows=rows if self.rows is None else take(self.rows, rows))

    @lazy
    def _sides(self) -> list[ByLabel]:
        sides = self.whole.true, self.whole.predicted
        return [by_label(self.at_rows(marks), self.width) for marks in sides]

    @lazy
    def _hit_counts(self) -> Array:
        return np.diff(by_label(self.whole.hits, self.width).offsets)

    def at_label(self, label: Any) -> Inputs:
        return self.at_place(self.place_of(label))

    def heeded_at(self, label: Any) -> Array | None:
        return self.heeded(self.place_of(label))

    def at_place(self, place: int) -> Inputs:
        if self.whole.reads != CLASSES:
            inputs = self.whole.of_label(place)
            return inputs if self.rows is None else inputs.take(self.rows)
        sides, size = self._sides, len(self.whole.matrix if self.rows is None else self.rows)
        return _Indicators(
            lambda: tuple(side.indicator(place, size) for side in sides),
            ABSENT_OR_PRESENT,
            crossed=self._crossed(place) if self.rows is None else None,
        )

    def _crossed(self, place: int) -> Crossed:
        """The label's counts, which spare most metrics from writing its columns out."""
        tp = self._hit_counts[place]
        fn, fp = (len(side.rows_of(place)) - tp for side in self._sides)
        counts = np.array([len(self.whole.matrix) - tp - fn - fp, fp, fn, tp])
        cells = np.flatnonzero(counts)
        return Crossed(cells // 2, cells % 2, counts[cells])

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
        """A matrix for the targets and for each model, all with the targets' labels in their order.

        `tables` were given whole, and `columns` one a label. `labels` names a table's columns.
        """
        by_label: dict[Slot, dict[Any, Any]] = {}
        for slot, column in columns.items():
            if slot.keyword in OUTPUT_KEYWORDS:
                by_label.setdefault(slot._replace(label=None), {})[plain(slot.label)] = column
        if TARGETS not in by_label:
            targets = _of_table(TARGETS, tables[TARGETS], _labels_of_tables(tables, labels))
        elif labels is None:
            targets = _of_columns(TARGETS, parts := by_label.pop(TARGETS), list(parts))
        else:
            raise InputError("The columns of y_true already have labels. Leave labels out.")
        names = list(targets.labels)
        return {
            TARGETS: targets,
            **{s: _of_table(s, table, names) for s, table in tables.items() if s != TARGETS},
            **{slot: _of_columns(slot, parts, names) for slot, parts in by_label.items()},
            **{s: column for s, column in columns.items() if s.keyword not in OUTPUT_KEYWORDS},
        }

    def ignoring(self, columns: ByRow, ignore: list[Any]) -> tuple[ByRow, Array | None]:
        """The matrices get a `MASK`. Only a row in which every label is ignored is left out.

        A masked place keeps its row, so that all the labels have the same units, but weighs
        nothing. It is filled with a right answer that passes every check.
        """
        matrices = {slot: given for slot, given in columns.items() if isinstance(given, Matrix)}
        targets = _written_out(matrices[TARGETS])
        if not (mask := ignored_numbers(targets.values, ignore)).any():
            return columns, None
        heeded = targets.values[~mask]
        heeded = heeded[heeded == heeded]
        answer = np.array(0 if np.isin(heeded, (0, 1)).all() else heeded[0])
        masked = columns | {MASK: replace(targets, values=mask)}
        for slot, matrix in matrices.items():
            values = (matrix := _written_out(matrix)).values
            is_score = slot.keyword == "y_score" and not mask.all()
            filler = np.fmin.reduce(values[~mask]) if is_score else answer.astype(values.dtype)
            masked[slot] = replace(matrix, values=np.where(mask, filler, values))
        return masked, np.asarray(mask.all(axis=1))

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


def _labels_of_tables(tables: Mapping[Slot, Any], labels: Any) -> list[Any] | None:
    """The predictions tell, where the targets are lists and all missing, as in one batch."""
    if labels is not None:
        return declared_labels(labels)
    targets = vectors_in(tables[TARGETS], "y_true")
    if targets is None or targets.null_count < len(targets):
        return None
    lists = (vectors_in(table, slot.keyword) for slot, table in tables.items())
    width = next(filter(None, (width_of(vectors) for vectors in lists if vectors)), None)
    return None if width is None else list(range(width))


def _of_columns(slot: Slot, by_label: dict[Any, Column], labels: list[Any]) -> Matrix:
    if by_label.keys() != set(labels):
        raise InputError(
            f"{slot.title()} has the labels {listing(by_label)}, but y_true has "
            f"{listing(labels)}. {_SAME_SHAPE}"
        )
    if len(set(map(len, by_label.values()))) > 1:
        raise InputError(f"The columns of {slot.title()} differ in length. Rows pair by position.")
    matrix = Matrix.of_columns(
        {k: _with_nulls_as_nan(by_label[k]) for k in labels}, as_floats=False
    )
    return replace(matrix, parts=None)


def _with_nulls_as_nan(column: Column) -> Column:
    values = column.values
    if (
        isinstance(values, np.ndarray)
        or not values.null_count
        or not pa.types.is_primitive(values.type)
    ):
        return column
    return replace(column, values=values.cast(pa.float64(), safe=False).to_numpy())


def _of_table(slot: Slot, table: Any, labels: list[Any] | None) -> Matrix:
    title, is_sparse = slot.title(), hasattr(table, "tocsr")
    values = _compressed(table, slot) if is_sparse else _dense(table, title, labels)
    labels = list(range(values.shape[1])) if labels is None else labels
    if values.shape[1] != len(labels):
        against = "labels lists" if slot == TARGETS else "y_true has"
        raise InputError(
            f"{title} has {values.shape[1]:,} columns, but {against} {len(labels):,}. {_SAME_SHAPE}"
        )
    kind = SparseMatrix if is_sparse else Matrix
    return kind(labels, lambda label: f"{title}, label {label!r},", values)


def _compressed(table: Any, slot: Slot) -> Any:
    if slot.keyword == "y_score":
        raise InputError(
            "y_score is sparse, but every label of every row needs a score. If those left out "
            "are meant to be 0, pass y_score.toarray()."
        )
    values = table.tocsr()
    if not values.has_canonical_format or not values.data.all():
        values = values.copy()
        values.sum_duplicates()
        values.eliminate_zeros()
    return values


def _dense(table: Any, title: str, labels: list[Any] | None) -> Any:
    if (vectors := vectors_in(table, title)) is not None:
        width = (width_of(vectors) or 0) if labels is None else len(labels)
        fix = "Give each row one value for every label: 0 or 1, not the labels that it has."
        if width < 2 or is_text(getattr(vectors.type, "value_type", vectors.type)):
            raise InputError(f"{title} holds lists, which stand for several labels. {fix}")
        return matrix_of(vectors, title, width, fix, as_floats=False)
    if not is_matrix(table):
        raise InputError(
            f"y_true has several labels a row, but {title} is one column. Give it the same shape: "
            "a matrix of rows by labels, {label: column}, or {model: either of those}."
        )
    try:
        values = np.asanyarray(without_tensors(table))
        if values.dtype.kind not in "biuf" or np.ma.is_masked(values):
            values = np.ma.filled(values.astype(float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{title} must be a matrix of numbers, with one for every label in each row ({error})."
        ) from error
    return native_matrix(values)


def _written_out(matrix: Matrix) -> Matrix:
    if not isinstance(matrix, SparseMatrix):
        return matrix
    compressed: Any = matrix.values
    return Matrix(matrix.labels, matrix.name_of, compressed.toarray())
