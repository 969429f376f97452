"""Class probabilities that were given as logits. Most metrics need no matrix of the softmax."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.probabilities import Probabilities
from fastevals.columns.arrays import native
from fastevals.columns.column import Column
from fastevals.columns.matrix import Matrix
from fastevals.kernels.classes.matrices import row_slices
from fastevals.kernels.classes.probabilities import Compared, Judged, compare_rows, judge_rows
from fastevals.runtime.pool import run

_BLOCK_CELLS = 1 << 17  # so that a block's float64 copy stays in the cache
# How far rounded probabilities may add up from 1. A few rows of logits may come as near by chance.
_TOLERANCE_OF_TOTAL, _TOLERANCE_OF_FEW_TOTALS, _FEW_ROWS = 0.05, 0.001, 4
# Between these margins, float64 probabilities tell the rows apart.
_LEAST_MARGIN, _GREATEST_MARGIN = -700.0, 24.0


class Logits(Probabilities):
    """Each row's largest logit is taken off first, so no exponential overflows.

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
        return replace(self.given, values=by_class.T, parts=None)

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
