"""The ROC curves of some columns of a matrix of scores, from sorting only their positives."""

from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.classes.marks import ByLabel
from fastevals.kernels.coding.codes import take
from fastevals.kernels.ranking.curve import Curve
from fastevals.kernels.ranking.guide import CELLS_A_SCORE, TILE_ROWS, guide_to, tally
from fastevals.runtime.blocks import offsets_of
from fastevals.runtime.intrinsics import ROW_WIDTH, SQUARE, flattened, prefetch, transpose_square
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import empty

_ROWS_AHEAD = 32
_SLOTS_A_SCORE = 4


class LabelCurves(NamedTuple):
    """`curve` has a group for each label. `cells` is labels by rows: each row's cell in the guide.

    After the origin, a label's points take turns: the negatives above a positive's score, and the
    rows that tie with it. Points that are left over add nothing.
    """

    curve: Curve
    cells: Array


@kernel
def _copy_strip(matrix: Array, first: int, strip: Out) -> None:
    (size, width), flat, labels = matrix.shape, flattened(matrix), len(strip)
    in_squares = size - size % SQUARE if labels >= SQUARE else 0
    for row in range(0, in_squares, SQUARE):
        for ahead in range(row + _ROWS_AHEAD, row + _ROWS_AHEAD + SQUARE):
            prefetch(flat, ahead * width + first)
            prefetch(flat, ahead * width + first + labels - 1)
        for start in range(0, labels, SQUARE):
            k = min(start, labels - SQUARE)  # the last square may overlap the one before
            transpose_square(matrix, row, first + k, strip, k)
    for row in range(in_squares, size):
        for k in range(labels):
            strip[k, row] = matrix[row, first + k]


@kernel
def _trace_label(
    scores: Array, positives: Array, rising: Array, is_positive: Out, distinct: Out, starts: Out,
    tile: Out, counts: Out, cells: Out, tp: Out, fp: Out,
) -> None:  # fmt: skip
    """`rising` has the scores of the rows `positives`. `is_positive` comes and is left as zeros."""
    size, step = 0, len(rising) + 1
    for j in range(len(rising) - 1, -1, -1):
        distinct[size] = rising[j]
        size += j == 0 or rising[j - 1] != rising[j]
    guide = guide_to(distinct[: size + ROW_WIDTH], _SLOTS_A_SCORE, starts, tile)
    for cell in range(CELLS_A_SCORE * step):
        counts[cell] = 0
    for row in positives:
        is_positive[row] = 1
    for first in range(0, len(scores), TILE_ROWS):
        last = min(first + TILE_ROWS, len(scores))
        tally(scores, is_positive, 0, None, None, first, last, guide, tile, counts, np.uint64(step))
        placed = cells[first:last]
        for i in range(len(placed)):  # the tile now has each row's cell
            placed[i] = tile[i]
    for row in positives:
        is_positive[row] = 0
    above, tied_negatives, tied_positives = counts[:step], counts[step:], counts[2 * step :]
    tp[0] = fp[0] = hits = alarms = 0
    for j in range(step):
        alarms += above[j]
        tp[2 * j + 1], fp[2 * j + 1] = hits, alarms
        hits, alarms = hits + tied_positives[j], alarms + tied_negatives[j]
        tp[2 * j + 2], fp[2 * j + 2] = hits, alarms


def label_curves(scores: Array, positives: ByLabel, labels: range) -> LabelCurves:
    """`scores` are floats, as rows by labels."""
    size, strip = len(scores), scores.T[labels.start : labels.stop]
    if not scores.flags.f_contiguous:
        _copy_strip(scores, labels.start, strip := empty(strip.shape, scores.dtype))
    steps = np.diff(positives.offsets[labels.start : labels.stop + 1]) + 1
    offsets, most = offsets_of(2 * steps + 1), int(steps.max())
    tp, fp = empty((2, offsets[-1]))
    cells = empty(strip.shape, np.uint16 if CELLS_A_SCORE * most <= 2**16 else np.uint32)
    scratch: list[Array] = [
        np.zeros(size, np.uint8),
        np.empty(most + ROW_WIDTH),
        np.empty(most * _SLOTS_A_SCORE + 2, cells.dtype),
        np.empty(2 * TILE_ROWS, np.uint32),
        np.empty(CELLS_A_SCORE * most, np.uint32),
    ]
    for k, (place, column) in enumerate(zip(labels, strip, strict=True)):
        rows, points = positives.rows_of(place), slice(offsets[k], offsets[k + 1])
        (rising := take(column, rows)).sort()
        written = [*scratch, cells[k], tp[points], fp[points]]
        _trace_label(column, rows, rising, *written)
    return LabelCurves(Curve(tp, fp, offsets), cells)


@helper
def _slopes_by_cell(curve: Curve, slopes: Array, scales: Array, label: int, by_cell: Array) -> None:
    points = slice(curve.offsets[label] + 1, curve.offsets[label + 1])
    of_negatives, of_positives = slopes[0, points], slopes[1, points]
    step, counts = len(of_negatives) // 2, scales[0, label] != 0 or scales[1, label] != 0
    above, tied_negatives, tied_positives = by_cell[:step], by_cell[step:], by_cell[2 * step :]
    for j in range(step):
        above[j] = scales[0, label] * of_negatives[2 * j] if counts else 0.0
        tied_negatives[j] = scales[0, label] * of_negatives[2 * j + 1] if counts else 0.0
        tied_positives[j] = scales[1, label] * of_positives[2 * j + 1] if counts else 0.0


@kernel
def _add_slopes(
    curves: LabelCurves, slopes: Array, scales: Array, by_cell: Out, totals: Out
) -> None:
    """Two labels at a time, which halves the passes over the totals."""
    labels, of_one, of_other = len(curves.cells), by_cell[0], by_cell[1]
    for label in range(0, labels, 2):
        other = min(label + 1, labels - 1)
        _slopes_by_cell(curves.curve, slopes, scales, label, of_one)
        _slopes_by_cell(curves.curve, slopes, scales, other, of_other)
        if other == label:
            of_other[:] = 0.0
        cells, other_cells = curves.cells[label], curves.cells[other]
        for row in range(len(totals)):
            totals[row] += of_one[cells[row]] + of_other[other_cells[row]]


def add_slopes(curves: LabelCurves, slopes: Array, scales: Array, totals: Array) -> None:
    """Add to `totals` each row's `slopes` (classes by points) x `scales` (classes by labels)."""
    most_cells = CELLS_A_SCORE * int(np.diff(curves.curve.offsets).max()) // 2
    _add_slopes(curves, slopes, np.ascontiguousarray(scales), empty((2, most_cells)), totals)
