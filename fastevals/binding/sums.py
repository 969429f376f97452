"""What a formula's sum adds up: arithmetic on the user's columns."""

from dataclasses import replace

import numpy as np

from fastevals._types import Array
from fastevals.binding.binding import Binding
from fastevals.binding.inputs import Inputs, to_average
from fastevals.columns.column import Column
from fastevals.expressions.parsing import Sum
from fastevals.runtime.memory import empty


def summands(binding: Binding, model: str, total: Sum) -> Inputs:
    """For each item, the total of the model's rows that the picks choose."""
    columns = [binding.by_row(name).rounded() for name in total.arithmetic.terms]

    def verify() -> None:
        for name, column in zip(total.arithmetic.terms, columns, strict=True):
            column.require_present(binding.fix_for_missing(name))
            column.require_finite()

    is_one_column = bool(columns) and len(total.arithmetic.steps) == 1
    if is_one_column and columns[0].is_float and not (total.picks or binding.gathered):
        # A value that is not finite will show in the sum, which saves a pass to look for one.
        return replace(to_average(columns[0].numbers), verify=verify)
    verify()
    values = total.arithmetic.value([_as_floats(column.numbers) for column in columns])
    if not columns:
        values = np.full(_rows_in_use(binding), values)
    for name, text in total.picks:
        values = np.where(binding.by_row(name).rows_spelled(text), values, 0)
    if not is_one_column and not (is_finite := np.isfinite(values)).all():
        fix = "Guard against a division by 0 or its logarithm, as with max(words, 1)."
        summed = Column(total.text, values, columns[0].origins if columns else None)
        summed.refuse(~is_finite, "no finite value", fix)
    return to_average(totals_of(binding, model, values))


def totals_of(binding: Binding, model: str, by_row: Array) -> Array:
    """For each item in use, over the model's own rows."""
    if not binding.gathered:
        return by_row
    gathering, items = binding.gathered.gathering, binding.gathered.items
    place = gathering.models.index(model) if gathering.models else 0
    totals = gathering.rows_by_cell(by_row)[place]
    return np.asarray(totals[items if binding.kept is None else items[binding.kept]], float)


def _rows_in_use(binding: Binding) -> int:
    if binding.gathered:
        return len(binding.gathered.gathering.cell_of_row)
    return binding.size if binding.kept is None else len(binding.kept)


def _as_floats(numbers: Array) -> Array:
    return numbers if numbers.dtype == float else np.add(numbers, 0.0, out=empty(len(numbers)))
