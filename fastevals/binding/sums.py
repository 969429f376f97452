"""What a formula's sum adds up: arithmetic on the user's columns."""

import numpy as np

from fastevals._rules import is_spelled
from fastevals._types import Array
from fastevals.binding.binding import Binding
from fastevals.columns.column import Column
from fastevals.expressions.parsing import Sum
from fastevals.runtime.memory import empty


def summands(binding: Binding, model: str, total: Sum) -> Array:
    """One for each item, which is 0 unless the picks choose it."""
    columns = [binding.by_row(name).rounded() for name in total.arithmetic.terms]
    for column in columns:
        column.require_finite()
    values = total.arithmetic.value([_as_floats(column.numbers) for column in columns])
    is_checked = bool(columns) and len(total.arithmetic.steps) == 1
    if not is_checked and not (is_finite := np.isfinite(np.atleast_1d(values))).all():
        fix = "Guard against a division by 0 or its logarithm, as with max(words, 1)."
        summed = Column(total.text, np.atleast_1d(values), columns[0].origins if columns else None)
        summed.refuse(~is_finite, "no finite value", fix)
    items = binding.size if binding.kept is None else len(binding.kept)
    values = binding.of_model(model, values) if columns else np.full(items, values)
    for name, text in total.picks:
        (column,) = binding.further("by", name).values()
        is_picked = [is_spelled(value, text) for value in column.encoded.values.tolist()]
        values = values * column.encoded.recoded(is_picked, 2)
    return np.asarray(values)


def _as_floats(numbers: Array) -> Array:
    return numbers if numbers.dtype == float else np.add(numbers, 0.0, out=empty(len(numbers)))
