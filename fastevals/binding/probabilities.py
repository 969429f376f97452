"""Reading and checking probabilities: one score a row, or a column for each class."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from fastevals._errors import CHANGED, InputError, listing
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes, all_like
from fastevals.binding.inputs import Inputs
from fastevals.columns.arrays import as_values, is_ordered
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
# What rounds to 1 at three decimals.
_HAIR = 0.0005
_SLACK_OF_TOTAL = 0.011


def are_probabilities(low: float, high: float) -> bool:
    """Arithmetic may leave them a hair outside [0, 1]. Tiny scores around 0 are not such."""
    return bool(high <= 1 + _HAIR and low >= -_HAIR * max(high, _HAIR))


def as_probabilities(scores: Column) -> Column:
    if scores.holds_probabilities:
        return scores
    if not are_probabilities(scores.extent.low, scores.extent.high):
        scores.require_probabilities()
    return replace(scores, values=scores.numbers.clip(0, 1))


def require_second_decides(pairs: Array, name: str) -> None:
    """The second of two scores ranks the rows only if it fixes the first, as a probability does."""
    with np.errstate(invalid="ignore"):
        totals = pairs.sum(axis=1, dtype=float)
    if not len(finite := totals[np.isfinite(totals)]):
        return
    if (strays := abs(totals - finite[0]) > 2 * _SLACK_OF_TOTAL * max(abs(finite[0]), 1)).any():
        Column(name, totals).refuse(
            strays & np.isfinite(totals),
            "pairs whose total is unlike the first row's",
            "The second of such a pair does not rank the rows. Pass logits as y_logits, with "
            "labels, or pass the second less the first as y_score.",
        )


def ranks_of_grades(scores: Column) -> Column:
    """An ordered categorical of words as each row's place in the order. Others stay as they are."""
    if not is_ordered(scores.values):
        return scores
    return replace(scores, values=as_values(scores.values.combine_chunks().indices, scores.name))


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

    @property
    def width(self) -> int:
        return len(self.classes.real)

    def pooled(self) -> tuple[Inputs, None]:
        codes = self.classes.real
        is_positive = (self.truth[:, None] == codes).view(np.uint8).ravel()
        scores = self.whole.by_class().T[slice(None) if self.rows is None else self.rows]
        return Inputs.of(is_positive, scores.take(codes, axis=1).ravel()), None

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
