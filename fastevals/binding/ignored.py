"""Targets that stand for no target, such as padding."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.classes import as_typed, distinct
from fastevals.columns.column import Column
from fastevals.columns.slots import Slot

# Among several labels, the matrix that is true where a label of a row is ignored.
MASK = Slot("ignore")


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
