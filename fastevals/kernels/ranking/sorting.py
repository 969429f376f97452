"""A distribution sort, for buckets that fit in cache.

A bucket of integers is dealt into a slot per value, crowded slots are dealt again, and neighbours
are then put in order. NumPy's SIMD sort is about as quick on some CPUs, but eight times slower on
AMD's Zen 4, where its compressing stores are microcoded.
"""

import numpy as np

from fastevals._types import Array
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import empty

MOST_SLOTS = 1 << 15
_FEW_VALUES = 1 << 12
_CROWD = 24  # a slot with more values is dealt again


def sort_buckets(values: Array, bounds: Array) -> None:
    """Sort in place each bucket of the values within these bounds."""
    if len(bounds) == 2 and bounds[1] - bounds[0] <= _FEW_VALUES:
        values[bounds[0] : bounds[1]].sort()
        return
    longest = int(np.diff(bounds).max())
    _sort_buckets(
        bounds, values, empty(longest, np.int64), empty(longest, np.uint16),
        np.empty(MOST_SLOTS, np.uint32), np.empty((longest // _CROWD + 2, 2), np.int64),
    )  # fmt: skip


@helper
def _order_pairs(values: Array) -> None:
    for i in range(len(values) // 2):
        left, right = values[2 * i], values[2 * i + 1]
        values[2 * i], values[2 * i + 1] = min(left, right), max(left, right)


@helper
def _order_neighbours(values: Array) -> None:
    """Odd-even rounds, which have no branches, leave little for the insertion sort to do."""
    for round in range(4):
        _order_pairs(values[round & 1 :])
    one = np.uint64(1)
    for i in range(one, np.uint64(len(values))):
        value, place = values[i], np.uint64(i)
        while place and values[place - one] > value:
            values[place], values[place - one] = values[place - one], value
            place -= one


@kernel
def _sort_buckets(
    bounds: Array, values: Out, undealt: Out, slot_of: Out, places: Out, crowds: Out
) -> None:
    """`crowds` is a stack of (start, stop): the `waiting` ranges that are still to be dealt."""
    for bucket in range(len(bounds) - 1):
        crowds[0, 0], crowds[0, 1] = bounds[bucket], bounds[bucket + 1]
        waiting = int(bounds[bucket + 1] - bounds[bucket] > _CROWD)
        while waiting:
            waiting -= 1
            start = crowds[waiting, 0]
            crowd = values[start : crowds[waiting, 1]]
            low, high, unsorted = crowd[0], crowd[0], False
            for i in range(len(crowd) - 1):
                low, high = min(low, crowd[i + 1]), max(high, crowd[i + 1])
                unsorted |= crowd[i] > crowd[i + 1]
            if not unsorted:
                continue
            slots = min(len(crowd), MOST_SLOTS)
            halving = int((high >> 1) - (low >> 1) >= 1 << 61)  # where the range may overflow
            low, scale = low >> halving, (slots - 0.5) / ((high >> halving) - (low >> halving))
            for i in range(len(crowd)):
                undealt[i], slot_of[i] = crowd[i], np.int32(((crowd[i] >> halving) - low) * scale)
            for slot in range(slots):
                places[slot] = 0
            for i in range(len(crowd)):
                places[slot_of[i]] += 1
            filled = 0
            for slot in range(slots):
                size, places[slot] = places[slot], filled
                if size > _CROWD:
                    crowds[waiting, 0], crowds[waiting, 1] = start + filled, start + filled + size
                    waiting += 1
                filled += size
            for i in range(len(crowd)):
                place = places[slot_of[i]]
                crowd[place], places[slot_of[i]] = undealt[i], place + 1
        _order_neighbours(values[bounds[bucket] : bounds[bucket + 1]])
