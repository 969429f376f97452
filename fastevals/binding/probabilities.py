"""Reading and checking probabilities: one score a row, a column for each class, or logits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from fastevals._errors import CHANGED, InputError, listing
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes, all_like
from fastevals.binding.inputs import Inputs
from fastevals.columns.arrays import as_values, is_ordered, native
from fastevals.columns.column import Column
from fastevals.columns.matrix import Matrix
from fastevals.kernels.classes.matrices import row_slices
from fastevals.kernels.classes.probabilities import (
    Compared,
    Judged,
    compare_rows,
    judge_rows,
    scan_rows,
)
from fastevals.kernels.coding.codes import take
from fastevals.runtime.pool import run

_BLOCK_CELLS = 1 << 17  # so that a block's float64 copy stays in the cache
# How far rounded probabilities may add up from 1. A few rows of logits may come as near by chance.
_TOLERANCE_OF_TOTAL, _TOLERANCE_OF_FEW_TOTALS, _FEW_ROWS = 0.05, 0.001, 4
# Between these margins, float64 probabilities tell the rows apart.
_LEAST_MARGIN, _GREATEST_MARGIN = -700.0, 24.0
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


@dataclass(eq=False, kw_only=True)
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


def in_order_of(classes: Classes, given: Matrix | dict[Any, Column], name: str) -> Matrix:
    """A model's columns in the order of the classes, copied unless they were given so."""
    labels = list(given.labels if isinstance(given, Matrix) else given)
    by_class = dict(zip(all_like(labels, classes.labels[0]), labels, strict=True))
    if by_class.keys() != classes.index.keys():
        raise InputError(
            f"{name} has columns for {listing(by_class)}, but the classes are "
            f"{listing(classes.labels)}. Give one column for each class, under its name."
        )
    in_order = [by_class[label] for label in classes.labels]
    if isinstance(given, Matrix) and in_order == labels:
        return given
    columns = given.columns if isinstance(given, Matrix) else given
    return Matrix.of_columns({label: columns[label] for label in in_order})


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


class Logits(Probabilities):
    """Most metrics need no softmax. A row's largest logit is taken off first, so none overflows.

    Rows rank by a class's margin, which is its log-odds against all the others. The class's score
    is its probability, which thresholds are set on, but is the margin itself where the probability
    would round to 0 or 1. That keeps the order.
    """

    def _over_blocks(self, use: Callable[[slice, Array], object]) -> None:
        """`use` gets each block of rows, with their logits less the largest."""
        logits = self.given.values

        def shift(rows: slice) -> None:
            block = logits[rows].astype(float, order="C")
            with np.errstate(all="ignore"):
                block -= block.max(axis=1, keepdims=True)
                use(rows, block)

        run(shift, row_slices(logits, _BLOCK_CELLS))

    @lazy
    def losses(self) -> Array:
        """−ln(probability of the true class), which needs no clipping."""
        losses = np.empty(len(self.truth))

        def fill(rows: slice, shifted: Array) -> None:
            of_truth = shifted[np.arange(len(shifted)), self.truth[rows]]
            losses[rows] = np.log(np.exp(shifted, out=shifted).sum(axis=1)) - of_truth

        self._over_blocks(fill)
        if (impossible := np.isinf(losses)).any():
            Column("The log loss of y_logits", losses, self.given.origins).refuse(
                impossible,
                "infinite values, where the true class has a logit of -inf,",
                "Give it a finite one, or ask for other metrics.",
            )
        return losses

    @lazy
    def compared(self) -> Compared:
        compared = Compared(np.empty(len(self.truth), np.uint32), np.empty(len(self.truth)))

        def fill(rows: slice, shifted: Array) -> None:
            of_block = compare_rows(_softmax(shifted), self.truth[rows])
            compared.likeliest[rows], compared.distance[rows] = of_block

        self._over_blocks(fill)
        return compared

    @lazy
    def matrix(self) -> Matrix:
        by_class = np.empty(self.given.values.shape[::-1])
        self._over_blocks(lambda rows, shifted: np.copyto(by_class.T[rows], _softmax(shifted)))
        return Matrix(self.given.labels, self.given.name_of, by_class.T, self.given.origins)

    def by_class(self) -> Array:
        return self._by_class

    @lazy
    def _by_class(self) -> Array:
        by_class = np.empty(self.given.values.shape[::-1])
        self._over_blocks(lambda rows, shifted: np.copyto(by_class.T[rows], _scores(shifted)))
        return by_class

    def scores_of(self, code: int) -> Column:
        scores = np.empty(len(self.truth))
        self._over_blocks(lambda rows, shifted: np.copyto(scores[rows], _scores(shifted)[:, code]))
        return Column(self.given.name_of(self.given.labels[code]), scores, self.given.origins)


def _scores(shifted: Array) -> Array:
    """The softmax, with margins where it is too near 0 or 1."""
    scores = np.exp(shifted)
    totals = scores.sum(axis=1)
    scores /= totals[:, None]
    if shifted.min() < _LEAST_MARGIN + np.log(totals.max()):
        margins = shifted - np.log(totals)[:, None]  # the others hold all of the total
        np.copyto(scores, margins, where=margins < _LEAST_MARGIN)
    if len(sure := np.flatnonzero(totals < 1 + np.exp(-_GREATEST_MARGIN))):
        others, top = shifted[sure], shifted[sure].argmax(axis=1)
        others[np.arange(len(sure)), top] = -np.inf
        second = np.maximum(others.max(axis=1), np.finfo(float).min)
        scores[sure, top] = -second - np.log(np.exp(others - second[:, None]).sum(axis=1))
    return scores


def _softmax(shifted: Array) -> Array:
    np.exp(shifted, out=shifted)
    shifted /= shifted.sum(axis=1, keepdims=True)
    return shifted


def checked_logits(matrix: Matrix, truth: Array, name: str) -> Logits:
    tolerance = _TOLERANCE_OF_TOTAL if len(truth) > _FEW_ROWS else _TOLERANCE_OF_FEW_TOTALS

    def scan(rows: slice) -> tuple[Array, Judged]:
        block = native(matrix.values[rows])
        return block.max(axis=1), judge_rows(block, truth[rows], tolerance)

    maxima, of_blocks = zip(*run(scan, row_slices(matrix.values, 8 * _BLOCK_CELLS)), strict=True)
    largest = np.concatenate(maxima)
    if (unusable := ~np.isfinite(largest)).any():
        matrix.require_present()
        fix = "A logit may be -inf, but each row needs a finite largest one."
        Column(name, largest, matrix.origins).refuse(unusable, "an infinite largest value", fix)
    *by_row, are_distributions = zip(*of_blocks, strict=True)
    chance, rank, rules_out = map(np.concatenate, by_row)
    judged = Judged(chance, rank, rules_out, all(are_distributions))
    if judged.are_distributions and (largest < 1).any():  # a few whole logits may add up to 1
        raise InputError(
            f"Every row of {name} lies in [0, 1] and adds up to 1, so these are probabilities "
            "already. Pass them as y_proba."
        )
    return Logits(matrix, truth, judged)
