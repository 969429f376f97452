"""Tensors as rows: each element is one, and each entry of the first axis is a cluster.

This step comes before the shape, which sees only columns.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastevals._errors import InputError, NoRows
from fastevals._types import Array
from fastevals.binding.classes import declared_labels
from fastevals.binding.shape import ByRow
from fastevals.columns.class_axis import LogitsInPlace, with_classes_last
from fastevals.columns.column import Column
from fastevals.columns.keywords import Columns
from fastevals.columns.matrix import Matrix, native_matrix
from fastevals.columns.slots import COUNTS, MATRIX_KEYWORDS, MODEL_KEYWORDS, TARGETS, Slot
from fastevals.columns.tensors import without_tensors
from fastevals.kernels.classes.masks import combinations_in

_ALWAYS_BY_ELEMENT = ("y_true", *MODEL_KEYWORDS, "proxy")
_ENTRIES = Slot("cluster", "entry")

ColumnOf = Callable[[Slot, Any], Column]
"""Binds a slot's flat values."""


@dataclass(frozen=True, eq=False)
class Elements:
    """Those of tensors that have the `shape` of the one called `name`.

    Where an entry's like elements were `pooled` into one counted row, that has each row's entry.
    """

    name: str
    shape: tuple[int, ...]
    pooled: Array | None = None

    def flattened(self, slot: Slot, values: Any, name: str) -> Any:
        """One value an element or, where the slot allows it, one an entry."""
        shape = _shape_of(values := _as_tensor(values, name))
        may_be_of_entries = slot.keyword not in _ALWAYS_BY_ELEMENT
        is_of_entries = may_be_of_entries and _squeezed(shape) == self.shape[:1]
        if not is_of_entries and _squeezed(shape) != _squeezed(self.shape):
            fix = ", or one for each entry of the first axis" * may_be_of_entries
            if len(shape) > len(self.shape) and slot.keyword in ("y_pred", "y_score"):
                fix = ", or pass a tensor with an axis of classes as y_logits or y_proba"
            raise InputError(
                f"{name} has shape {shape}, but {self.name} has {self.shape}. With dense=True, "
                f"give it a value for each element{fix}."
            )
        return values if len(shape) == 1 else values.reshape(-1)

    def on_rows(self, column: Column) -> Column:
        """A column that was `flattened`. An error in one by entry names the entry as its row."""
        entries, size = self.shape[0], math.prod(self.shape[1:])
        if len(column) == entries and self.pooled is not None:
            return column.at(self.pooled)
        if self.pooled is not None:
            raise InputError(f"{column.name} varies within an entry. Name it in columns too.")
        if len(column) == entries * size:
            return column
        return column.at(np.arange(entries, dtype=np.int32).repeat(size))

    def matrix(self, slot: Slot, values: Any, name: str, labels: Any) -> Matrix:
        tensor = np.asanyarray(_as_tensor(values, name))
        if tensor.dtype.kind not in "biuf":
            raise InputError(f"{name} holds {tensor.dtype} values. Pass a tensor of numbers.")
        tensor = with_classes_last(tensor, name, self.shape)
        tensor = tensor if tensor.dtype.kind == "f" else tensor.astype(float)
        tensor = tensor.filled(np.nan) if hasattr(tensor, "filled") else tensor
        classes = tensor.shape[-1]
        labels = range(classes) if labels is None else declared_labels(labels)
        if len(labels) != classes:
            raise InputError(
                f"{name} has an axis of {classes:,} classes, but labels has {len(labels):,}. "
                "List the class of each place, or leave labels out to number them from 0."
            )
        name_of = partial("{}, class {!r},".format, name)
        if slot.keyword == "y_logits":
            return LogitsInPlace(labels, name_of, LogitsInPlace.rows_of(tensor))
        return Matrix(labels, name_of, native_matrix(tensor.reshape(-1, classes)))


def rows_of_tensors(
    values: Mapping[Slot, Any], names: Mapping[Slot, str], column_of: ColumnOf, keywords: Columns,
    pools: bool,
) -> tuple[ByRow, Elements]:  # fmt: skip
    """If it `pools`, masks are counted where that leaves fewer rows than they have elements."""
    first = next(slot for slot in values if slot.keyword in _ALWAYS_BY_ELEMENT)
    if first.keyword in MATRIX_KEYWORDS:
        raise InputError(f"y_true is needed, to tell which axis of {names[first]} has the classes.")
    values = {slot: _as_tensor(given, names[slot]) for slot, given in values.items()}
    elements = Elements(names[first], _shape_of(values[first]))
    if not math.prod(elements.shape):
        raise NoRows(f"There are no rows to evaluate: {elements.name} has shape {elements.shape}.")
    bound: ByRow = {
        slot: elements.matrix(slot, given, names[slot], keywords.get("labels"))
        if slot.keyword in MATRIX_KEYWORDS
        else column_of(slot, elements.flattened(slot, given, names[slot]))
        for slot, given in values.items()
    }
    if keywords.get("cluster") is None:
        bound[_ENTRIES] = Column("entries", np.arange(elements.shape[0], dtype=np.int32))
    by_entry = {s: c for s, c in bound.items() if len(c) < len(bound[first])}
    masks = {slot: given for slot, given in bound.items() if slot not in by_entry}
    if pools and TARGETS in masks and COUNTS not in bound:
        elements, counted = _pooled(elements, masks)
        bound |= counted
    return bound | {
        s: elements.on_rows(c) for s, c in by_entry.items() if isinstance(c, Column)
    }, elements


def _pooled(elements: Elements, by_element: ByRow) -> tuple[Elements, ByRow]:
    """Only whole numbers under y_true and y_pred are counted, and nothing else may vary."""
    masks = {
        slot: column
        for slot, column in by_element.items()
        if slot.keyword in ("y_true", "y_pred") and isinstance(column, Column)
        if column.dtype is not None and not column.is_float
    }
    arrays, entries = [mask.values for mask in masks.values()], elements.shape[0]
    if len(masks) < len(by_element) or not (found := combinations_in(arrays, entries)):
        return elements, {}
    counted: ByRow = {
        slot: Column(mask.name, values)
        for (slot, mask), values in zip(masks.items(), found.values, strict=True)
    }
    counted[COUNTS] = Column(elements.name, found.elements)
    return replace(elements, pooled=found.entry), counted


def _as_tensor(values: Any, name: str) -> Any:
    """An array if it has several axes. A column of any library stays as it is."""
    if not hasattr(values, "__len__") and not hasattr(values, "shape"):
        raise InputError(f"{name} must be a tensor or a column, not {type(values).__name__}.")
    values = without_tensors(values)
    is_listed = isinstance(values, list | tuple) and len(values) > 0
    is_nested = is_listed and isinstance(values[0], list | tuple | np.ndarray)
    if not is_nested and len(_shape_of(values)) == 1:
        return values
    try:
        tensor = np.asanyarray(values)
    except ValueError as error:
        raise InputError(
            f"The entries of {name} differ in size. Pad the targets with a value that is named in "
            "ignore, or give each size to an fe.Accumulator in an update of its own."
        ) from error
    return np.atleast_1d(tensor.view(np.ndarray) if isinstance(tensor, np.matrix) else tensor)


def _shape_of(values: Any) -> tuple[int, ...]:
    return tuple(values.shape) if hasattr(values, "shape") else (len(values),)


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """An axis of length 1, such as a lone channel, leaves the elements in the same order."""
    return shape[:1] + tuple(length for length in shape[1:] if length != 1)
