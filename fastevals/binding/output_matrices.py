"""Binding targets and predictions that have several labels or outputs a row."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, listing
from fastevals._types import Array
from fastevals.binding.classes import declared_labels, plain
from fastevals.binding.ignored import MASK, ignored_numbers
from fastevals.columns.arrays import is_text
from fastevals.columns.column import Column
from fastevals.columns.keywords import UNNAMED_MODEL
from fastevals.columns.matrix import Matrix, SparseMatrix, native_matrix
from fastevals.columns.slots import TARGETS, Slot, is_matrix
from fastevals.columns.tensors import without_tensors
from fastevals.columns.vectors import matrix_of, vectors_in, width_of

OUTPUT_KEYWORDS = ("y_true", "y_pred", "y_score")
_SAME_SHAPE = "Give the targets and every model the same labels."


def output_matrices(
    tables: Mapping[Slot, Any], columns: Mapping[Slot, Column], labels: Any
) -> dict[Slot, Matrix]:
    """A matrix for the targets and for each model, all with the targets' labels in their order.

    `tables` were given whole, and `columns` one for each label. `labels` names a table's columns.
    """
    by_label: dict[Slot, dict[Any, Column]] = {}
    for slot, column in columns.items():
        by_label.setdefault(slot._replace(label=None), {})[plain(slot.label)] = column
    if TARGETS in by_label:
        if labels is not None:
            raise InputError("The columns of y_true already have labels. Leave labels out.")
        parts = by_label.pop(TARGETS)
        targets = _of_columns(TARGETS, parts, list(parts))
    else:
        declared = None if labels is None else declared_labels(labels)
        targets = _of_table(TARGETS, tables[TARGETS], declared)
    names = list(targets.labels)
    return {
        TARGETS: targets,
        **{s: _of_table(s, table, names) for s, table in tables.items() if s != TARGETS},
        **{slot: _of_columns(slot, parts, names) for slot, parts in by_label.items()},
    }


def _title(slot: Slot) -> str:
    return slot.keyword if slot.name in ("", UNNAMED_MODEL) else f"{slot.keyword} {slot.name!r}"


def _of_columns(slot: Slot, by_label: dict[Any, Column], labels: list[Any]) -> Matrix:
    if by_label.keys() != set(labels):
        raise InputError(
            f"{_title(slot)} has the labels {listing(by_label)}, but y_true has "
            f"{listing(labels)}. {_SAME_SHAPE}"
        )
    if len(set(map(len, by_label.values()))) > 1:
        raise InputError(f"The columns of {_title(slot)} differ in length. Rows pair by position.")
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
    title, is_sparse = _title(slot), hasattr(table, "tocsr")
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


def with_labels_masked(
    matrices: Mapping[Slot, Matrix], ignored: list[Any]
) -> tuple[dict[Slot, Matrix], Array | None]:
    """The matrices with their `MASK`, and the rows in which every label is ignored.

    A masked place keeps its row, so that all the labels have the same units, but weighs nothing.
    It is filled with a right answer that passes every check.
    """
    targets = _written_out(matrices[TARGETS])
    if not (mask := ignored_numbers(targets.values, ignored)).any():
        return {}, None
    heeded = targets.values[~mask]
    heeded = heeded[heeded == heeded]
    answer = 0 if np.isin(heeded, (0, 1)).all() else heeded[0]
    masked = {MASK: replace(targets, values=mask)}
    for slot, matrix in matrices.items():
        values = (matrix := _written_out(matrix)).values
        is_score = slot.keyword == "y_score" and not mask.all()
        filler = (
            np.fmin.reduce(values[~mask]) if is_score else np.array(answer).astype(values.dtype)
        )
        masked[slot] = replace(matrix, values=np.where(mask, filler, values))
    return masked, np.asarray(mask.all(axis=1))


def _written_out(matrix: Matrix) -> Matrix:
    if not isinstance(matrix, SparseMatrix):
        return matrix
    compressed: Any = matrix.values
    return Matrix(matrix.labels, matrix.name_of, compressed.toarray())
