"""A tensor that has an axis of classes, as a matrix of its elements by those classes."""

import math
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastevals._errors import InputError, warn
from fastevals._types import Array
from fastevals.columns.matrix import Matrix


def with_classes_last(tensor: Array, name: str, targets: tuple[int, ...]) -> Array:
    """A view, given the shape of the `targets`."""
    shape = tensor.shape
    is_last, is_second = shape[:-1] == targets, len(shape) > 2 and shape[:1] + shape[2:] == targets
    if not is_last and not is_second:
        raise InputError(
            f"{name} has shape {shape}, and the targets {targets}. Give it their axes and one of "
            "classes, last or second. Pass one score an element as y_score."
        )
    if (classes := shape[-1 if is_last else 1]) < 2:
        raise InputError(f"{name} has {classes} class in {shape}. Pass one score as y_score.")
    if is_last and is_second:
        warn(
            f"{name} has shape {shape}, whose last axis is read as the classes, though its second "
            "fits too. If they are second, index it and the other tensors with [..., None]."
        )
    return tensor if is_last else np.moveaxis(tensor, 1, -1)


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some `rows` of a tensor whose classes are last. It is indexed as their matrix would be.

    Only the rows asked for are copied, so neither padding nor strides cost a second tensor.
    """

    tensor: Array
    rows: Array

    flags = SimpleNamespace(c_contiguous=True, f_contiguous=False)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.tensor.shape[-1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tensor.dtype

    def __getitem__(self, index: Any) -> Array:
        rows, *classes = index if isinstance(index, tuple) else (index,)
        elements = np.unravel_index(self.rows[rows], self.tensor.shape[:-1])
        return np.ascontiguousarray(self.tensor[(*elements, *classes)])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self[:], dtype)

    def take(self, rows: Array, axis: int) -> "_Rows":
        return replace(self, rows=self.rows[rows])


class LogitsInPlace(Matrix):
    """Logits are only ever read a block of rows at a time, so they stay in their tensor."""

    @staticmethod
    def rows_of(tensor: Array) -> Any:
        if tensor.flags.c_contiguous:
            return tensor.reshape(-1, tensor.shape[-1])
        return _Rows(tensor, np.arange(math.prod(tensor.shape[:-1])))

    def _taken(self, rows: Array) -> Any:
        values: Any = self.values
        return values.take(rows, 0) if isinstance(values, _Rows) else _Rows(values, rows)
