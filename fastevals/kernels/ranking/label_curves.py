"""The ROC curves of some columns of a matrix of scores, each ranked among its positives."""

from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.classes.marks import ByLabel
from fastevals.kernels.ranking.curve import Curve
from fastevals.kernels.ranking.guide import TILE_ROWS, Guide, find_steps, lay_out
from fastevals.kernels.ranking.runs import trace_steps
from fastevals.runtime.blocks import offsets_of
from fastevals.runtime.intrinsics import SQUARE, flattened, prefetch, transpose_square
from fastevals.runtime.jit import Out, Written, helper, kernel
from fastevals.runtime.memory import empty

_ROWS_AHEAD = 32


class LabelCurves(NamedTuple):
    """`curve` has a group for each label, in runs. `cells` is labels by rows.

    A row's cell is its step, where the positives' steps are numbered on from the negatives'.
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
def _trace_labels(
    strip: Array, positive_rows: Array, firsts: Array, curves: Written[LabelCurves], own: Out,
    guide: Written[Guide], tile: Out, sums: Out,
) -> None:  # fmt: skip
    """Every row is counted as a negative, and the positives are then moved."""
    (tp, fp, offsets), all_cells = curves
    for label in range(len(strip)):
        scores, cells = strip[label], all_cells[label]
        positives = positive_rows[firsts[label] : firsts[label + 1]]
        for i in range(len(positives)):
            own[i] = scores[positives[i]]
        lay_out(own[: len(positives)], guide)
        steps = 2 * len(positives) + 1
        for step in range(np.uint64(2 * steps)):
            sums[step] = 0
        for start in range(0, len(scores), TILE_ROWS):
            placed = cells[start : start + TILE_ROWS]
            find_steps(scores[start : start + TILE_ROWS], guide, tile)
            for i in range(len(placed)):
                placed[i] = tile[i]
            for i in range(len(placed)):
                sums[tile[i]] += 1
        for row in positives:
            sums[cells[row]] -= 1
            cells[row] += steps
            sums[cells[row]] += 1
        points = slice(offsets[label], offsets[label + 1])
        trace_steps(sums, sums[steps:], fp[points][1:], tp[points][1:])
        fp[points.start] = tp[points.start] = 0


def label_curves(scores: Array, positives: ByLabel, labels: range) -> LabelCurves:
    """`scores` are floats, as rows by labels."""
    strip = scores.T[labels.start : labels.stop]
    if not scores.flags.f_contiguous:
        _copy_strip(scores, labels.start, strip := empty(strip.shape, scores.dtype))
    firsts = positives.offsets[labels.start : labels.stop + 1]
    offsets, most = offsets_of(2 * np.diff(firsts) + 2), int(np.diff(firsts).max())
    (tp, fp), most_cells = empty((2, offsets[-1])), 4 * most + 2
    cells = empty(strip.shape, np.uint16 if most_cells <= 2**16 else np.uint32)
    curves, tile = LabelCurves(Curve(tp, fp, offsets), cells), np.empty(TILE_ROWS, np.uint32)
    scratch = empty(most), Guide.with_room(most), tile, empty(most_cells, np.uint32)
    _trace_labels(strip, positives.rows, firsts, curves, *scratch)
    return curves


@helper
def _slopes_by_cell(curve: Curve, slopes: Array, scales: Array, label: int, by_cell: Array) -> None:
    points = slice(curve.offsets[label] + 1, curve.offsets[label + 1])
    counts = scales[0, label] != 0 or scales[1, label] != 0
    for of_class in range(2):
        of_steps, scale = slopes[of_class, points], scales[of_class, label]
        of_cells = by_cell[of_class * len(of_steps) :]
        for step in range(len(of_steps)):
            of_cells[step] = scale * of_steps[step] if counts else 0.0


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
    most_cells = 2 * int(np.diff(curves.curve.offsets).max())
    _add_slopes(curves, slopes, np.ascontiguousarray(scales), empty((2, most_cells)), totals)
