"""Placing rows among distinct, falling scores, in about constant time each.

A guide table (Chen and Asau, 1974) cuts the range of the scores into equal slots, and says where
each starts. A row in a crowded slot gallops on. Each score has three kinds of cell, for the
rows above it and for each class's that tie with it. Cells lie flat, as kinds by scores by powers of
the weight, so that those for ties stay out of the cache until they are needed.
"""

from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.runtime.intrinsics import ROW_WIDTH, count_above, load_row
from fastevals.runtime.jit import helper

HUGE = 1e300  # the difference of two smaller numbers is finite
CELLS_A_SCORE = 3
ABOVE, TIED_NEGATIVES, TIED_POSITIVES = map(np.uint64, range(3))
WEIGHT_POWERS = 4  # from 0 to 3
TILE_ROWS = 1024
_ONE = np.uint64(1)


class Guide(NamedTuple):
    """`distinct` ends with ROW_WIDTH NaNs, which no row passes or ties with."""

    distinct: Array
    starts: Array
    top: float
    slots_a_unit: float
    last_slot: int


@helper
def add_powers(sums: Array, at: Any, weight: Array | None, count: Array | None, row: Any) -> None:
    """Add a row to the `sums` from `at` on, which under weights are of their powers 0 to 3."""
    term = 1 if count is None else count[row]
    sums[at] += term
    if weight is not None:
        for power in range(1, 4):
            term *= weight[row]
            sums[np.uint64(at) + np.uint64(power)] += term


@helper
def _find_slots(scores: Array, guide: Guide, slots: Array) -> None:
    for i in range(len(scores)):
        below_top = guide.top - min(max(scores[i], -HUGE), HUGE)
        slot = np.int32(min(max(below_top * guide.slots_a_unit, 0.0), np.float64(guide.last_slot)))
        # Unsigned, so that even a NaN that is written meanwhile has a slot.
        slots[i] = min(np.uint32(slot), np.uint32(guide.last_slot))


@helper
def guide_to(distinct: Array, slots_a_score: int, starts: Array, tile: Array) -> Guide:
    """`distinct` has room for the NaNs at its end."""
    size = len(distinct) - ROW_WIDTH
    last_slot = size * slots_a_score
    for place in range(size, len(distinct)):
        distinct[place] = np.nan
    top = min(max(distinct[0], -HUGE), HUGE) if size else 0.0
    span = top - max(distinct[size - 1], -HUGE) if size else 0.0
    guide = Guide(
        distinct, starts, top, min(last_slot / span, HUGE) if span > 0 else 0.0, last_slot
    )
    for slot in range(np.uint64(last_slot + 2)):
        starts[slot] = 0
    for first in range(0, size, TILE_ROWS):
        scores = distinct[first : min(first + TILE_ROWS, size)]
        _find_slots(scores, guide, tile)
        for j in range(len(scores)):
            starts[tile[j] + _ONE] = first + j + 1
    before = starts[0]
    for slot in range(np.uint64(last_slot + 2)):
        starts[slot] = before = max(before, starts[slot])
    return guide


@helper
def _galloped(distinct: Array, first: Any, score: float) -> Any:
    """The first place from `first` on that is not above `score`, by doubling and then halving."""
    end, step = np.uint64(len(distinct) - ROW_WIDTH), _ONE
    while distinct[min(first + step - _ONE, end)] > score:
        first, step = first + step, step + step
    while step > _ONE:
        step >>= _ONE
        first += step * np.uint64(distinct[min(first + step - _ONE, end)] > score)
    return first


@helper
def tally(
    scores: Array, positive: Array | None, side: int, weight: Array | None, count: Array | None,
    start: int, stop: int, guide: Guide, tile: Array, cells: Array, kind_step: Any,
) -> None:  # fmt: skip
    """Add these rows to their cells. Without `positive`, all are of the class `side`.

    `kind_step` is the number of cells of each kind, and `tile` has room for twice TILE_ROWS.
    """
    distinct, starts, waiting = guide.distinct, guide.starts, tile[TILE_ROWS:]
    powers = np.uint64(1 if weight is None else WEIGHT_POWERS)
    for first in range(start, stop, TILE_ROWS):
        placed = scores[first : min(first + TILE_ROWS, stop)]
        _find_slots(placed, guide, tile)
        undecided = np.uint64(0)
        for i in range(len(placed)):  # a row in an empty slot needs no comparison
            slot = np.uint64(tile[i])
            begin, end = starts[slot], starts[slot + _ONE]
            tile[i], waiting[undecided] = begin, i
            undecided += np.uint64(begin != end)
        for k in range(undecided):
            row = waiting[k]
            score, j = placed[row], np.uint64(tile[row])
            passed = count_above(load_row(distinct, np.int64(j)), score)
            j += passed
            if passed == ROW_WIDTH:
                j = _galloped(distinct, j, score)
            tie = _ONE + np.uint64(
                side if positive is None else positive[np.uint64(first + row)] & 1
            )
            tile[row] = j + tie * kind_step * np.uint64(distinct[j] == score)
        for i in range(len(placed)):
            add_powers(cells, tile[i] * powers, weight, count, np.uint64(first + i))
