"""The ROC curve of a long source: sort one class, place the other among it, and walk down both.

The placed rows are sorted too and merged in, where they are only counted. Finding each by a guide
table took five times as long among 30 million scores, since each look-up missed the cache.
"""

from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.keys import exact_key, extent, score_of
from fastevals.kernels.ranking.curve import clipped_trapezoid, precision_gain
from fastevals.kernels.ranking.sorting import sort_buckets
from fastevals.runtime.blocks import offsets_of, over_segments
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run

# Placed rows lie above a sorted score or tie with it. The sorted class's own always tie.
ABOVE, TIED, OWN = range(3)
_WINDOW = 8
# More buckets would each be quicker to sort, but slower to deal into.
_BUCKET_BITS = 12
# What a walk keeps of each group. The areas up to each limit follow.
FP, TP, AREA, PRECISION_AREA, WIDEST_GAP, PARTIAL_AREAS = range(6)


@kernel
def _count(scores: Array, low: int, width: int, sizes: Out) -> None:
    for i in range(len(scores)):
        sizes[(np.uint64(exact_key(scores[i])) - np.uint64(low)) >> np.uint64(width)] += 1


@kernel
def _deal(scores: Array, low: int, width: int, places: Out, keys: Out) -> None:
    for i in range(len(scores)):
        key = exact_key(scores[i])
        bucket = (np.uint64(key) - np.uint64(low)) >> np.uint64(width)
        keys[np.uint64(places[bucket])] = key
        places[bucket] += 1


@kernel
def _keys_to_bits(keys: Out) -> None:
    for i in range(len(keys)):
        keys[i] = np.float64(score_of(keys[i])).view(np.int64)


def sort_scores(scores: Array, out: Array) -> None:
    """Fill `out` with float64 scores that no one else holds, in ascending order."""
    low, high, *_ = extent(scores)
    width = max((high - low).bit_length() - _BUCKET_BITS, 0)
    halves, keys = np.array_split(scores, 2), out.view(np.int64)
    sizes = np.zeros((2, 1 << _BUCKET_BITS), np.int64)
    run(lambda half: _count(halves[half], low, width, sizes[half]), range(2))
    bounds = offsets_of(sizes.sum(axis=0))
    places = [bounds[:-1].copy(), bounds[:-1] + sizes[0]]
    run(lambda half: _deal(halves[half], low, width, places[half], keys), range(2))

    def sort(first: int, last: int) -> None:
        sort_buckets(keys, bounds[first : last + 1])
        _keys_to_bits(keys[bounds[first] : bounds[last]])

    over_segments(sort, bounds, 4)


@kernel
def _rows_within(scores: Array, is_positive: Array, low: float, highs: Array, rows: Out) -> int:
    kept = np.uint64(0)
    for i in range(len(scores)):
        rows[kept] = i
        kept += np.uint64((scores[i] >= low) & (scores[i] <= highs[is_positive[i] & 1]))
    return int(kept)


def rows_within(scores: Array, is_positive: Array, low: float, highs: Array) -> Array:
    """Those from `low` up to their class's entry of `highs`, where NaN admits none."""
    rows = empty(len(scores), np.uint32)
    return rows[: _rows_within(scores, is_positive, low, highs, rows)]


@helper
def _last_at_most(scores: Array, at: Any, last: Any, score: float) -> Any:
    """From `at` on. Counting over a window has no branch to mispredict."""
    while at + np.uint64(_WINDOW) <= last:
        passed = 0
        for k in range(1, _WINDOW + 1):
            passed += scores[at + np.uint64(k)] <= score
        at += np.uint64(passed)
        if passed < _WINDOW:
            return at
    while at < last and scores[at + np.uint64(1)] <= score:
        at += np.uint64(1)
    return at


@kernel
def place(
    among: Array, among_offsets: Array, groups: Array, scores: Array, offsets: Array,
    is_own: Array | None, weight: Array | None, count: Array | None, placed: Out,
) -> None:  # fmt: skip
    """Add rows, ascending within each of `groups`, to the last sorted score that they reach.

    `placed` is (ABOVE, TIED, OWN) by sorted scores by powers of weight.
    """
    for segment in range(len(groups)):
        at = np.uint64(among_offsets[groups[segment]])
        last = np.uint64(among_offsets[groups[segment] + 1] - 1)
        for row in range(np.uint64(offsets[segment]), np.uint64(offsets[segment + 1])):
            at = _last_at_most(among, at, last, scores[row])
            kind = int(among[at] == scores[row]) + (0 if is_own is None else is_own[row])
            sums, term = placed[np.uint64(kind), at], 1 if count is None else count[row]
            sums[0] += term
            if weight is not None:
                for power in range(1, 4):
                    term *= weight[row]
                    sums[power] += term


class SortedScores(NamedTuple):
    """Ascending within each group. A group starts with the floor of the range, which is no row."""

    scores: Array
    offsets: Array


@helper
def _room(above: float, total: float, step: float, taper: float) -> float:
    """A cell holds at most `step` of a class, and `taper` of its distance from the nearer end."""
    return max(min(total * step, min(above, total - above) * taper), 0.0)


@helper
def _close(
    cell: int, edge: int, negatives: float, positives: float, edges: Array, sums: Array
) -> None:
    """Without weights, a cell's sums are just how far the curve has moved in it."""
    edges[cell] = score_of(edge)
    if sums.shape[2] == 1:
        sums[cell, 0, 0], sums[cell, 1, 0] = negatives, positives


@kernel
def walk(
    sorted_scores: Array, offsets: Array, side: int, are_rows: bool, placed: Array, totals: Array,
    max_fprs: Array, steps: Array, tapers: Array, readings: Out, cell_offsets: Out, edges: Out,
    sums: Out,
) -> None:  # fmt: skip
    """Go down one range of the curve: add to each group's `readings`, and write thinned cells.

    Each distinct sorted score makes two steps: the placed rows above it, then its tie. `side` is
    the sorted class. If its scores `are_rows`, only its rows at the floor were placed. `totals` is
    groups by classes. A cell has `sums` by class and power, and reaches down to its edge.
    """
    mass, groups, cell = int(sums.shape[2] > 1), len(offsets) - 1, 0
    sorted_share = float(side)  # as a factor, so that no step branches on the side
    for group in range(groups):
        reading, negatives, positives = readings[group], totals[group, 0], totals[group, 1]
        fp, tp, area, precision_area, widest = reading[FP], reading[TP], 0.0, 0.0, 0.0
        step, taper = steps[group], tapers[group]
        cell_fp, cell_tp, fp_limit, tp_limit, edge = fp, tp, fp, tp, exact_key(np.inf)
        at, floor = offsets[group + 1] - 1, offsets[group]
        while at >= floor:
            top, score = np.uint64(at), sorted_scores[np.uint64(at)]
            while at > floor and sorted_scores[np.uint64(at)] == score:
                at -= 1
            tied = float(np.int64(top) - at)
            if not are_rows or tied == 0:
                tied, at = float(placed[OWN, top, mass]), at - (np.int64(top) == floor)
            for kind in range(2):
                of_placed, of_sorted = float(placed[kind, top, mass]), tied * kind
                next_fp = fp + (of_placed * sorted_share + of_sorted * (1 - sorted_share))
                next_tp = tp + (of_sorted * sorted_share + of_placed * (1 - sorted_share))
                area += (next_fp - fp) * (tp + next_tp)
                if kind == TIED:  # right only where the positives are the sorted class
                    precision_area += precision_gain(tp, next_tp, next_fp)
                widest = max(widest, abs(next_tp * negatives - next_fp * positives))
                for k in range(len(max_fprs)):
                    limit = max_fprs[k] * negatives
                    reading[PARTIAL_AREAS + k] += clipped_trapezoid(tp, fp, next_tp, next_fp, limit)
                overflows = next_fp > fp_limit or next_tp > tp_limit
                if overflows and fp + tp > cell_fp + cell_tp and cell + groups - group < len(edges):
                    _close(cell, edge, fp - cell_fp, tp - cell_tp, edges, sums)
                    cell, cell_fp, cell_tp = cell + 1, fp, tp
                    fp_limit = fp + _room(fp, negatives, step, taper)
                    tp_limit = tp + _room(tp, positives, step, taper)
                if mass:
                    for power in range(sums.shape[2]):
                        sums[cell, 1 - side, power] += placed[kind, top, power]
                        sums[cell, side, power] += placed[OWN, top, power] * kind
                fp, tp, edge = next_fp, next_tp, exact_key(score) + (kind == ABOVE)
        _close(cell, edge, fp - cell_fp, tp - cell_tp, edges, sums)
        reading[FP], reading[TP], reading[WIDEST_GAP] = fp, tp, max(reading[WIDEST_GAP], widest)
        reading[AREA] += area / 2
        reading[PRECISION_AREA] += precision_area
        cell_offsets[group + 1] = cell = cell + 1


@kernel
def slopes_at(
    edges: Array, cell_offsets: Array, slopes: Array,
    groups: Array, scores: Array, is_positive: Array, offsets: Array, cells: Out, out: Out,
) -> None:  # fmt: skip
    """Each row's slope, from the first cell of its group whose edge it reaches.

    `slopes` is classes by points, and each group has a point more than cells. A tile of rows,
    as long as `cells`, is bisected in step, so that their reads from memory overlap.
    """
    for segment in range(len(groups)):
        group = groups[segment]
        for start in range(offsets[segment], offsets[segment + 1], len(cells)):
            tile = scores[start : min(start + len(cells), offsets[segment + 1])]
            cells[:], left = cell_offsets[group], cell_offsets[group + 1] - cell_offsets[group]
            while left > 1:
                half = left // 2
                for i in range(len(tile)):
                    cells[i] += half * (edges[np.uint64(cells[i] + half - 1)] > tile[i])
                left -= half
            for i in range(len(tile)):
                out[start + i] = slopes[is_positive[start + i], cells[i] + group + 1]
