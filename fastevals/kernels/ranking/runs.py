"""The ROC curve in runs of like rows, from ranking every row among the scores of one class.

Each of that class's n rows has two steps of the curve: the rows above it, and those that tie with
it. One more step has the rest. So the place of every step is known beforehand, and many are empty.
Where that class would not fit in cache, the rows are first dealt into buckets.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.codes import take
from fastevals.kernels.means.scattering import Layout, summed_in_parts
from fastevals.kernels.ranking.buckets import Buckets, deal
from fastevals.kernels.ranking.curve import Curve, totals_before
from fastevals.kernels.ranking.guide import TILE_ROWS, Guide, find_steps, lay_out
from fastevals.runtime.blocks import offsets_of, over_segments
from fastevals.runtime.intrinsics import prefetch
from fastevals.runtime.jit import Out, Written, helper, kernel
from fastevals.runtime.memory import empty

_MOST_CACHED_SCORES = 1 << 15
_TASKS_PER_THREAD = 4
_LINE, _LINES_AHEAD = 8, 4
NO_MASS = np.empty(0)


class Runs(NamedTuple):
    """`point_of_row` is the end of each row's step. It is empty unless asked for."""

    curve: Curve
    point_of_row: Array


def runs_of(
    scores: Array, positive: Array, groups: Layout, side: int, mass: Array | None = None,
    with_rows: bool = False,
) -> Runs:  # fmt: skip
    """Among the class `side`, of scores that are floats."""
    mass = NO_MASS if mass is None else mass
    if groups.size == 1:
        in_class = positive.view(bool) if side else positive == 0
        if np.count_nonzero(in_class) <= _MOST_CACHED_SCORES:
            guide = Guide.to(scores.take(in_class.nonzero()[0]).astype(float, copy=False))
            return _runs_in_place(scores, positive, mass, guide, with_rows)
    return _runs_of_buckets(deal(scores, positive, groups, mass, with_rows), side)


def _kind_of_sums(mass: Array) -> type:
    """Whole numbers take half the cache."""
    return np.float64 if len(mass) else np.uint32


@helper
def _add(steps: Array, mass: Array, sums: Array) -> None:
    if len(mass):
        for i in range(len(steps)):
            sums[steps[i]] += mass[i]
    else:
        for i in range(len(steps)):
            sums[steps[i]] += 1


@helper
def _note_points(steps: Array, first_point: int, points: Array) -> None:
    for i in range(len(points)):
        points[i] = first_point + steps[i]


@helper
def trace_steps(negatives: Array, positives: Array, fp: Array, tp: Array) -> None:
    """The points after the first, from the classes' sums in each step."""
    above, hits = negatives[0] * 0, positives[0] * 0
    for step in range(len(fp)):
        above, hits = above + negatives[step], hits + positives[step]
        fp[step], tp[step] = above, hits


@kernel
def _tally_rows(
    scores: Array, positive: Array, mass: Array, guide: Guide, tile: Out, sums: Out, points: Out
) -> None:
    """`sums` has the negatives' steps and then the positives'."""
    for start in range(0, len(scores), TILE_ROWS):
        rows = slice(start, min(start + TILE_ROWS, len(scores)))
        steps, classes = tile[: rows.stop - start], positive[rows]
        find_steps(scores[rows], guide, steps)
        _note_points(steps, 1, points[rows])
        for i in range(len(steps)):
            steps[i] += (classes[i] & 1) * (len(sums) // 2)
        _add(steps, mass[rows], sums)


@kernel
def _trace(sums: Array, fp: Out, tp: Out) -> None:
    fp[0] = tp[0] = 0
    trace_steps(sums, sums[len(sums) // 2 :], fp[1:], tp[1:])


def _runs_in_place(
    scores: Array, positive: Array, mass: Array, guide: Guide, with_rows: bool
) -> Runs:
    steps, points = 2 * len(guide.slots) + 1, empty(len(scores) * with_rows, np.uint32)

    def add(rows: slice, sums: Array) -> None:
        tile = np.empty(TILE_ROWS, np.uint32)
        _tally_rows(scores[rows], positive[rows], mass[rows], guide, tile, sums, points[rows])

    sums = summed_in_parts(add, len(scores), steps, (2 * steps,), dtype=_kind_of_sums(mass))
    fp, tp = empty((2, steps + 1))
    _trace(sums, fp, tp)
    return Runs(Curve(tp, fp, np.array([0, steps + 1])), points)


@helper
def _piece(buckets: Buckets, part: int, bucket: int, of_class: int) -> slice:
    """It starts to fetch the next part's, which the CPU cannot foresee."""
    piece = 2 * bucket + of_class
    following = buckets.pieces[min(part + 1, len(buckets.pieces) - 1), piece]
    for line in range(_LINES_AHEAD):
        prefetch(buckets.scores, following + line * _LINE)
    return slice(buckets.pieces[part, piece], buckets.pieces[part, piece + 1])


@kernel
def _trace_buckets(
    buckets: Buckets, side: int, first_points: Array, before: Array, fp: Out, tp: Out, points: Out,
    own: Out, guide: Written[Guide], tile: Out, sums: Out, first: int, last: int,
) -> None:  # fmt: skip
    """A bucket's curve goes on from the totals `before` it, which are buckets by classes."""
    parts = len(buckets.pieces)
    for bucket in range(first, last):
        size, point = 0, first_points[bucket]
        for part in range(parts):
            scores, copies = buckets.scores[_piece(buckets, part, bucket, side)], own[size:]
            for i in range(len(scores)):
                copies[i] = scores[i]
            size += len(scores)
        lay_out(own[:size], guide)
        steps = 2 * size + 1
        for step in range(np.uint64(2 * steps)):
            sums[step] = 0
        for of_class in range(2):
            of_steps = sums[of_class * steps :]
            of_steps[0] = before[bucket, of_class]
            for part in range(parts):
                piece = _piece(buckets, part, bucket, of_class)
                for start in range(piece.start, piece.stop, TILE_ROWS):
                    rows = slice(start, min(start + TILE_ROWS, piece.stop))
                    found = tile[: rows.stop - start]
                    find_steps(buckets.scores[rows], guide, found)
                    _note_points(found, point, points[rows])
                    _add(found, buckets.mass[rows], of_steps)
        trace_steps(sums, sums[steps:], fp[point : point + steps], tp[point : point + steps])


@kernel
def _raise(bounds: Array, before: Array, fp: Out, tp: Out, first: int, last: int) -> None:
    for bucket in range(first, last):
        negatives, positives = before[bucket, 0], before[bucket, 1]
        for point in range(np.uint64(bounds[bucket]), np.uint64(bounds[bucket + 1])):
            fp[point] += negatives
            tp[point] += positives


def _runs_of_buckets(buckets: Buckets, side: int) -> Runs:
    sizes, firsts, is_weighed = buckets.sizes, buckets.firsts, len(buckets.mass) > 0
    steps, most = 2 * sizes[:, side] + 1, int(sizes[:, side].max())
    with_origins = steps.copy()
    with_origins[firsts[:-1]] += 1
    bounds, rows_before = offsets_of(with_origins), offsets_of(sizes[:, 0] + sizes[:, 1])
    first_points, offsets = bounds[1:] - steps, bounds[firsts]
    fp, tp = curve = empty((2, int(bounds[-1])))
    curve[:, offsets[:-1]] = 0
    # Rows are counted beforehand, but weights must be added in the order of the curve.
    before = np.zeros(sizes.shape) if is_weighed else totals_before(sizes, firsts)
    points = empty(len(buckets.places), np.uint32)

    def trace(first: int, last: int) -> None:
        sums = empty(4 * most + 2, _kind_of_sums(buckets.mass))
        scratch = empty(most), Guide.with_room(most), np.empty(TILE_ROWS, np.uint32), sums
        _trace_buckets(buckets, side, first_points, before, fp, tp, points, *scratch, first, last)

    over_segments(trace, rows_before, _TASKS_PER_THREAD)
    if is_weighed and len(sizes) >= len(firsts):
        before = totals_before(curve[:, bounds[1:] - 1].T, firsts)
        over_segments(partial(_raise, bounds, before, fp, tp), bounds)
    return Runs(Curve(tp, fp, offsets), take(points, buckets.places))
