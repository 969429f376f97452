"""Targets that stand for no target, such as padding."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.classes import as_typed, distinct
from fastevals.columns.column import Column
from fastevals.columns.matrix import Matrix, SparseMatrix
from fastevals.columns.slots import Slot

# Among several labels, the matrix that is true where a label of a row is ignored.
MASK = Slot("ignore")
_TARGETS = Slot("y_true")


def ignored_values(ignore: Any) -> list[Any]:
    """The keyword as a list, in one order and spelling, so that states can compare theirs."""
    if ignore is None:
        return []
    ignore = ignore.tolist() if hasattr(ignore, "tolist") else ignore
    is_one = isinstance(ignore, str | bytes) or not isinstance(ignore, Iterable)
    values = [as_typed(value) for value in ([ignore] if is_one else ignore)]
    if not all(isinstance(value, str | int | float) and value == value for value in values):
        raise InputError(
            f"ignore takes a target's value, or a list of them, not {ignore!r}. "
            'For null and NaN, say missing="drop".'
        )
    return sorted(set(values), key=repr)


def ignored_rows(targets: Column, ignored: list[Any]) -> Array:
    if isinstance(targets.values, np.ndarray):
        return ignored_numbers(targets.values, ignored)
    is_ignored = [as_typed(value) in ignored for value in distinct(targets)]
    return targets.encoded.recoded(is_ignored, 2).astype(bool)


def ignored_numbers(targets: Array, ignored: list[Any]) -> Array:
    """A float is compared in the targets' own precision."""
    found = np.zeros(targets.shape, bool)
    for value in ignored:
        if not isinstance(value, str):
            found |= targets == value
    return found


def with_labels_masked(
    matrices: Mapping[Slot, Matrix], ignored: list[Any]
) -> tuple[dict[Slot, Matrix], Array | None]:
    """The matrices with their `MASK`, and the rows in which every label is ignored.

    A masked place keeps its row, so that all the labels have the same units, but weighs nothing.
    It is filled with a right answer that passes every check.
    """
    targets = _dense(matrices[_TARGETS])
    if not (mask := ignored_numbers(targets.values, ignored)).any():
        return {}, None
    heeded = targets.values[~mask]
    heeded = heeded[heeded == heeded]
    answer = 0 if np.isin(heeded, (0, 1)).all() else heeded[0]
    masked = {MASK: replace(targets, values=mask)}
    for slot, matrix in matrices.items():
        values = (matrix := _dense(matrix)).values
        is_score = slot.keyword == "y_score" and not mask.all()
        filler = (
            np.fmin.reduce(values[~mask]) if is_score else np.array(answer).astype(values.dtype)
        )
        masked[slot] = replace(matrix, values=np.where(mask, filler, values))
    return masked, np.asarray(mask.all(axis=1))


def _dense(matrix: Matrix) -> Matrix:
    if not isinstance(matrix, SparseMatrix):
        return matrix
    compressed: Any = matrix.values
    return Matrix(matrix.labels, matrix.name_of, compressed.toarray())
