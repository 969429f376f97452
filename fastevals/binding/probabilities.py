"""Class probabilities: binding their columns to classes by name, and checking their rows."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from fastevals._errors import CHANGED, InputError, listing
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes, all_like
from fastevals.binding.inputs import Inputs
from fastevals.binding.scores import are_probabilities
from fastevals.columns.column import Column
from fastevals.columns.matrix import Matrix
from fastevals.kernels.classes.probabilities import (
    Compared,
    Judged,
    compare_rows,
    judge_rows,
    scan_rows,
)
from fastevals.kernels.coding.codes import take

_BFLOAT16_EPSILON = 2.0**-7


@dataclass(frozen=True, eq=False)
class Probabilities:
    """One model's matrix in the order of the classes, and what checking it showed of each row."""

    given: Matrix
    truth: Array
    judged: Judged

    @lazy
    def matrix(self) -> Matrix:
        return self.given

    @lazy
    def compared(self) -> Compared:
        return compare_rows(self.matrix.values, self.truth)

    def by_class(self) -> Array:
        """The scores that rank the rows. Call it before threads share out the classes."""
        return self.matrix.by_column

    def scores_of(self, code: int) -> Column:
        """One class's, without the cost of `by_class`."""
        return self.matrix.column(code)


@dataclass(frozen=True, eq=False, kw_only=True)
class ProbabilityInputs(Inputs):
    """Some `rows` of the `whole`, or all. The matrix itself is gathered only if it is read."""

    whole: Probabilities
    rows: Array | None = None

    @classmethod
    def of_all_rows(cls, whole: Probabilities, classes: Classes) -> "ProbabilityInputs":
        return cls(lambda: (whole.truth, whole.matrix.values), classes, whole=whole)

    def at_rows(self, of_whole: Array) -> Array:
        return of_whole if self.rows is None else take(of_whole, self.rows)

    @lazy
    def truth(self) -> Array:
        return self.at_rows(self.whole.truth)

    def take(self, rows: Array) -> "ProbabilityInputs":
        whole, rows = self.whole, rows if self.rows is None else take(self.rows, rows)
        return replace(
            self, make=lambda: (take(whole.truth, rows), whole.matrix.at(rows).values), rows=rows
        )


def in_order_of(classes: Classes, labels: list[Any], name: str) -> list[Any]:
    """The labels of a model's columns, as they were given, in the order of the classes."""
    by_class = dict(zip(all_like(labels, classes.labels[0]), labels, strict=True))
    if by_class.keys() != classes.index.keys():
        raise InputError(
            f"{name} has columns for {listing(by_class)}, but the classes are "
            f"{listing(classes.labels)}. Give one column for each class, under its name."
        )
    return [by_class[label] for label in classes.labels]


def checked_probabilities(matrix: Matrix, truth: Array, name: str) -> Probabilities:
    # What rounding each probability to three decimals can add up to.
    tolerance = min(0.0005 * len(matrix.labels), 0.01) + 1e-6
    judged = judge_rows(matrix.values, truth, tolerance)
    if not judged.are_distributions:
        if _were_bfloat16(matrix.values):
            tolerance = max(tolerance, _BFLOAT16_EPSILON)
        low, high = matrix.values.min(), matrix.values.max()
        if (low < 0 or high > 1) and are_probabilities(low, high):
            matrix = replace(matrix, values=matrix.values.clip(0, 1), parts=None)
        judged = judge_rows(matrix.values, truth, tolerance)
    if not judged.are_distributions:
        _refuse(matrix, tolerance, name)
    return Probabilities(matrix, truth, judged)


def _were_bfloat16(values: Array) -> bool:
    """Those are the upper halves of float32 numbers."""
    singles = values.astype(np.float32)
    return bool((singles == values).all() and not (singles.view(np.uint32) & 0xFFFF).any())


def _refuse(matrix: Matrix, tolerance: float, name: str) -> NoReturn:
    """Look for the class and the row at fault."""
    columns = list(matrix.columns.values())
    for column in columns:
        column.require_probabilities()
    _, totals = scan_rows(np.ascontiguousarray(matrix.values))
    misses = np.abs(totals - 1)
    # The first pass added in another order, so a total on the very limit may now fall within it.
    wrong = misses > tolerance if misses.max() > tolerance else misses > tolerance - 1e-9
    if not wrong.any():
        raise InputError(CHANGED)
    fix = "Check that no class is left out, or divide each row by its total."
    if len(columns) > 1 and columns[0].values is columns[-1].values:
        fix = "One column must hold a vector in each row. Pass plain probabilities as y_score."
    Column(name, totals, matrix.origins).refuse(wrong, "a total other than 1", fix)
