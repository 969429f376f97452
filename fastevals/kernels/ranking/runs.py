"""The ROC curve in runs of like rows, from sorting one class and placing the other among it.

A run is the rows that tie with a score of the sorted class, or lie between two such scores, and
it makes one step of the curve. Where those scores would not fit in cache, the rows are first dealt
into buckets.
"""

from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.keys import exact_key, score_of
from fastevals.kernels.ranking.curve import Curve
from fastevals.kernels.ranking.guide import (
    ABOVE,
    CELLS_A_SCORE,
    HUGE,
    TIED_NEGATIVES,
    TIED_POSITIVES,
    TILE_ROWS,
    WEIGHT_POWERS,
    guide_to,
    tally,
)
from fastevals.kernels.ranking.sorting import Buckets, sort_buckets
from fastevals.runtime.blocks import offsets_of, over_rows, summed_over_rows
from fastevals.runtime.intrinsics import ROW_WIDTH
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run

_TASK_ROWS = 1 << 17
# Rows are placed as they lie if they are few, or if the sorted class is rare, fits in cache and is
# so evenly spread that most of its scores share a slot with few others.
_FEW_ROWS, _RARE, _MOST_CACHED_SCORES, _MOST_CROWDING = 1 << 12, 1 / 16, 1 << 15, 8
_SLOTS_A_CACHED_SCORE, _SLOTS_A_DEALT_SCORE = 4, 2
_OTHER_POWERS = (2, 0), (4, 2), (6, 3)  # the first row of points for each power of the weight but 1


def runs_of(
    scores: Array, positive: Array, offsets: Array, side: int,
    weight: Array | None = None, count: Array | None = None,
) -> tuple[Curve, Array]:  # fmt: skip
    """Sorts the class `side` of scores that are floats.

    With the curve come, under weights, (rows, Σw², Σw³) by classes by the steps up to each point.
    """
    if len(offsets) == 2 and (distinct := _few_distinct(scores, positive, side)) is not None:
        points = _runs_in_place(scores, positive, side, weight, count, distinct)
        offsets = np.array([0, points.shape[1]])
    else:
        parts, bounds, offsets = _runs_by_buckets(scores, positive, offsets, side, weight, count)
        points = _joined(parts, bounds, offsets)
    return Curve(points[1], points[0], offsets), points[2:].reshape(-1, 2, points.shape[1])


@helper
def _trace_cells(
    cells: Array, kind_step: Any, scores: Any, side: int, weight: Array | None, point: Any,
    points: Array,
) -> Any:  # fmt: skip
    """Carry the curve on from `point`, and return its last point.

    The rows of `points` are fp and tp, and under weights the two classes' other sums.
    """
    powers, mass = np.uint64(1 if weight is None else WEIGHT_POWERS), np.uint64(weight is not None)
    fp, tp, one = points[0, point], points[1, point], np.uint64(1)
    negative_share, positive_share = np.float64(side), np.float64(1 - side)  # of the placed class
    for j in range(np.uint64(scores + 1)):
        above = (ABOVE * kind_step + j) * powers
        negatives = (TIED_NEGATIVES * kind_step + j) * powers
        positives = (TIED_POSITIVES * kind_step + j) * powers
        fp += cells[above + mass] * negative_share
        tp += cells[above + mass] * positive_share
        points[0, point + one], points[1, point + one] = fp, tp
        if weight is not None:
            for row, power in _OTHER_POWERS:
                of_run = cells[above + np.uint64(power)]
                points[row, point + one] = of_run * negative_share
                points[row + 1, point + one] = of_run * positive_share
        point += np.uint64(cells[above] != 0)  # an empty step is overwritten, with no branch
        fp, tp = fp + cells[negatives + mass], tp + cells[positives + mass]
        points[0, point + one], points[1, point + one] = fp, tp
        if weight is not None:
            for row, power in _OTHER_POWERS:
                points[row, point + one] = cells[negatives + np.uint64(power)]
                points[row + 1, point + one] = cells[positives + np.uint64(power)]
        point += np.uint64(j < np.uint64(scores))
    return point


def _room_for_points(steps: int, weight: Array | None) -> Array:
    """With an origin, and a point to be overwritten."""
    points = empty((2 * _powers(weight), steps + 2))
    points[:, 0] = 0
    return points


def _powers(weight: Array | None) -> int:
    return 1 if weight is None else WEIGHT_POWERS


def _few_distinct(scores: Array, positive: Array, side: int) -> Array | None:
    """The class's scores as they fall, if rows can be placed among them without dealing."""
    are_few, positives = len(scores) <= _FEW_ROWS, np.count_nonzero(positive)
    in_class = positives if side else len(scores) - positives
    if not are_few and not 0 < in_class <= min(_RARE * len(scores), _MOST_CACHED_SCORES):
        return None
    (rows,) = (positive.view(bool) if side else positive == 0).nonzero()
    rising = scores.take(rows).astype(float, copy=False)
    rising.sort()
    distinct = np.concatenate([rising[:1], rising[1:].compress(rising[1:] != rising[:-1])])
    if not are_few:
        finite = distinct.clip(-HUGE, HUGE)
        slot_width = (finite[-1] - finite[0]) / (_SLOTS_A_CACHED_SCORE * len(distinct))
        crowded = finite[_MOST_CROWDING:] - finite[:-_MOST_CROWDING] < slot_width
        if np.count_nonzero(crowded) > len(distinct) / 4:
            return None
    return distinct[::-1]


@kernel
def _tally_rows(
    scores: Array, positive: Array, weight: Array | None, count: Array | None, start: int,
    stop: int, distinct: Out, starts: Out, tile: Out, cells: Out,
) -> None:  # fmt: skip
    guide = guide_to(distinct, _SLOTS_A_CACHED_SCORE, starts, tile)
    kind_step = np.uint64(len(distinct) - ROW_WIDTH + 1)
    tally(scores, positive, 0, weight, count, start, stop, guide, tile, cells, kind_step)


@kernel
def _curve_of_cells(cells: Array, size: int, side: int, weight: Array | None, points: Out) -> int:
    return int(_trace_cells(cells, np.uint64(size + 1), size, side, weight, np.uint64(0), points))


def _runs_in_place(
    scores: Array, positive: Array, side: int, weight: Array | None, count: Array | None,
    distinct: Array,
) -> Array:  # fmt: skip
    size, cells = len(distinct), CELLS_A_SCORE * (len(distinct) + 1)

    def add(rows: slice, table: Array) -> None:
        with_room = np.concatenate([distinct, np.empty(ROW_WIDTH)])
        starts, tile = empty(_SLOTS_A_CACHED_SCORE * size + 2, np.uint16), _tile()
        rows_to_place = scores, positive, weight, count, rows.start, rows.stop
        _tally_rows(*rows_to_place, with_room, starts, tile, table)

    def counted(rows: slice) -> Array:
        add(rows, counts := np.zeros(cells, np.uint32))
        return counts

    if weight is None and count is None:  # whole numbers take half the cache, and any order
        table = reduce(np.add, over_rows(counted, len(scores)))
    else:
        table = summed_over_rows(add, len(scores), (cells * _powers(weight),), rows_an_entry=4)
    points = _room_for_points(2 * size + 1, weight)
    return points[:, : 1 + _curve_of_cells(table, size, side, weight, points)]


def _tile() -> Array:
    return np.empty(2 * TILE_ROWS, np.uint32)


@kernel
def _falling_keys(scores: Array, keys: Out) -> None:
    for i in range(len(scores)):
        keys[i] = -exact_key(scores[i])


@kernel
def _runs_of_buckets(
    scores: Array, weight: Array | None, count: Array | None, bounds: Array, opens_group: Array,
    side: int, keys: Array, distinct: Out, starts: Out, tile: Out, cells: Out, points: Out,
    added: Out,
) -> None:  # fmt: skip
    """`keys` are those of the class `side`, sorted. `added` gets each bucket's number of points."""
    one, point, powers = np.uint64(1), np.uint64(0), 1 if weight is None else WEIGHT_POWERS
    # Plain rows of the sorted class are counted as their keys are read, and others are placed.
    counts_keys, sorted_tie = weight is None and count is None, TIED_NEGATIVES + np.uint64(side)
    for bucket in range(len(added)):
        first = bounds[side, bucket] - bounds[side, 0]
        last = bounds[side, bucket + 1] - bounds[side, 0]
        step = np.uint64(last - first + 1)
        for i in range(step * np.uint64(CELLS_A_SCORE * powers)):
            cells[i] = 0
        size, ties = np.uint64(0), 0
        for i in range(np.uint64(first), np.uint64(last)):
            distinct[size], ties = score_of(-keys[i]), ties + 1
            if counts_keys:
                cells[sorted_tie * step + size] = ties
            if keys[i + one] != keys[i]:
                size, ties = size + one, 0
        known = np.int64(size) + (ties > 0)  # the key past the bucket may happen to be equal
        guide = guide_to(distinct[: known + ROW_WIDTH], _SLOTS_A_DEALT_SCORE, starts, tile)
        for of_class in range(2):
            if of_class != side or not counts_keys:
                start, stop = bounds[of_class, bucket], bounds[of_class, bucket + 1]
                tally(scores, None, of_class, weight, count, start, stop, guide, tile, cells, step)
        before = point
        if opens_group[bucket]:
            point += one
            for row in range(len(points)):
                points[row, point] = 0
        point = _trace_cells(cells, step, known, side, weight, point, points)
        added[bucket] = point - before


def _runs_by_buckets(
    scores: Array, positive: Array, offsets: Array, side: int, weight: Array | None,
    count: Array | None,
) -> tuple[list[Array], Array, Array]:  # fmt: skip
    """Each task's points, where those lie among all, and where each group's do."""
    buckets = Buckets(scores, positive, offsets)
    scores = buckets.dealt(scores)
    weight, count = (None if c is None else buckets.dealt(c) for c in (weight, count))
    all_bounds, opens_group = buckets.bounds, np.diff(buckets.group, prepend=-1) > 0
    del buckets  # which hold four bytes a row
    added = np.empty(len(opens_group), np.int64)

    def of_buckets(span: tuple[int, int]) -> Array:
        first, last = span
        bounds = np.ascontiguousarray(all_bounds[:, first : last + 1])
        start, stop = bounds[side, 0], bounds[side, -1]
        keys, key_bounds = empty(int(stop - start) + 1, np.int64), bounds[side] - start
        _falling_keys(scores[start:stop], keys)
        sort_buckets(keys, key_bounds)
        room = ROW_WIDTH + int(np.diff(key_bounds).max())
        cells = empty(CELLS_A_SCORE * room * _powers(weight))
        scratch = empty(room), empty(_SLOTS_A_DEALT_SCORE * room, np.uint32), _tile(), cells
        points = _room_for_points(2 * (len(keys) + last - first), weight)
        _runs_of_buckets(
            scores, weight, count, bounds, opens_group[first:last], side, keys, *scratch, points,
            added[first:last],
        )  # fmt: skip
        return points[:, 1 : 1 + added[first:last].sum()]

    # Tasks depend on the data alone, and so does the rounding of the running sums.
    rows_before = all_bounds[0] + all_bounds[1] - all_bounds[1, 0]
    firsts = rows_before.searchsorted(np.arange(0, len(scores), _TASK_ROWS))
    cuts = sorted({*firsts.tolist(), len(added)})
    parts, bucket_starts = run(of_buckets, list(pairwise(cuts))), offsets_of(added)
    offsets = np.append(bucket_starts[:-1][opens_group], bucket_starts[-1])
    return parts, bucket_starts[cuts], offsets


def _joined(parts: list[Array], bounds: Array, offsets: Array) -> Array:
    """Each part counts from 0, so points that carry on a group are raised by its total so far."""
    carried_on = np.minimum(offsets[offsets.searchsorted(bounds[:-1])], bounds[1:]) - bounds[:-1]
    totals = np.zeros((len(parts) + 1, 2, 1))
    for number, part in enumerate(parts):
        ends_in_same_group = carried_on[number] == part.shape[1]
        totals[number + 1] = part[:2, -1:] + totals[number] * ends_in_same_group
    points = empty((len(parts[0]), int(bounds[-1])))

    def copy(number: int) -> None:
        part, out = parts[number], points[:, bounds[number] : bounds[number + 1]]
        raised = carried_on[number]
        np.add(part[:2, :raised], totals[number], out=out[:2, :raised])
        out[:2, raised:], out[2:] = part[:2, raised:], part[2:]

    run(copy, range(len(parts)))
    return points
