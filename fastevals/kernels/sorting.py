"""Sorting integers by dealing them into slots, on all threads.

NumPy's SIMD sort is about as quick on some CPUs, but eight times slower on AMD's Zen 4, where its
compressing stores are microcoded. Here a first deal makes buckets that fit in cache. Each bucket is
dealt into a slot per value, crowded slots are dealt again, and neighbours are then put in order.
"""

from itertools import pairwise

import numpy as np

from fastevals._types import Array
from fastevals.kernels.blocks import over_segments, task_edges
from fastevals.kernels.jit import Out, helper, kernel
from fastevals.kernels.pool import run

_FEW_VALUES = 1 << 12
_BUCKET = 1 << 11
_MOST_SLOTS = 1 << 15
_CROWD = 24


def sort_segments(values: Array, offsets: Array, width: int) -> Array:
    """Sort values below 2**width, whose segments already lie in order. May overwrite `values`."""
    if len(values) <= _FEW_VALUES:
        values.sort()
        return values
    if np.diff(offsets).max() > _MOST_SLOTS:
        values, offsets = _in_buckets(values, width)

    def sort_buckets(first: int, last: int) -> None:
        bounds = offsets[first : last + 1]
        most = int(np.diff(bounds).max())
        _sort_buckets(
            bounds, values, np.empty(most, np.int64), np.empty(most, np.uint16),
            np.empty(_MOST_SLOTS, np.uint32), np.empty((most // _CROWD + 2, 2), np.int64),
        )  # fmt: skip

    over_segments(sort_buckets, offsets)
    return values


def _in_buckets(values: Array, width: int) -> tuple[Array, Array]:
    """A stable deal by leading bits, with sparse neighbours sharing a bucket."""
    bits = min(len(values).bit_length() - 5, 17, width)
    parts = [values[start:stop] for start, stop in pairwise(task_edges(len(values)))]
    counts, shift = np.zeros((len(parts), 1 << bits), np.uint32), width - bits
    run(lambda k: _count_leading(parts[k], shift, counts[k]), range(len(parts)))
    bucket_of, bounds = np.empty(1 << bits, np.uint32), np.zeros((1 << bits) + 1, np.int64)
    buckets = _plan_buckets(counts, bucket_of, bounds)
    dealt = np.empty_like(values)
    run(lambda k: _deal(parts[k], shift, bucket_of, counts[k], dealt), range(len(parts)))
    return dealt, bounds[: buckets + 1]


@kernel
def _count_leading(values: Array, shift: int, counts: Out) -> None:
    for i in range(len(values)):
        counts[np.uint64(values[i] >> shift)] += 1


@kernel
def _plan_buckets(counts: Out, bucket_of: Out, bounds: Out) -> int:
    """Turns `counts`, parts by leading bits, into where each part's share of a bucket starts."""
    buckets = first = size = 0
    for leading in range(len(bucket_of)):
        bucket_of[leading] = buckets
        for part in range(len(counts)):
            size += counts[part, leading]
        if size >= _BUCKET or leading == len(bucket_of) - 1:
            start = bounds[buckets]
            for part in range(len(counts)):
                share = 0
                for own in range(first, leading + 1):
                    share += counts[part, own]
                counts[part, buckets] = start
                start += share
            buckets, first, size = buckets + 1, leading + 1, 0
            bounds[buckets] = start
    return buckets


@kernel
def _deal(values: Array, shift: int, bucket_of: Array, places: Out, dealt: Out) -> None:
    for i in range(len(values)):
        bucket = bucket_of[np.uint64(values[i] >> shift)]
        place = places[bucket]
        dealt[place], places[bucket] = values[i], place + 1


@helper
def _order_pairs(values: Array) -> None:
    for i in range(len(values) // 2):
        left, right = values[2 * i], values[2 * i + 1]
        values[2 * i], values[2 * i + 1] = min(left, right), max(left, right)


@helper
def _order_neighbours(values: Array) -> None:
    """A few rounds without branches leave insertion so little that its branches are predicted."""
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
    bounds: Array, values: Out, spare: Out, slot_of: Out, places: Out, crowds: Out
) -> None:
    for bucket in range(len(bounds) - 1):
        crowds[0, 0], crowds[0, 1] = bounds[bucket], bounds[bucket + 1]
        waiting = int(bounds[bucket + 1] - bounds[bucket] > _CROWD)
        while waiting:
            waiting -= 1
            start = crowds[waiting, 0]
            own = values[start : crowds[waiting, 1]]
            low, high, falls = own[0], own[0], False
            for i in range(len(own) - 1):
                low, high = min(low, own[i + 1]), max(high, own[i + 1])
                falls |= own[i] > own[i + 1]
            if not falls:
                continue
            slots = min(len(own), _MOST_SLOTS)
            scale = (slots - 0.5) / (high - low)
            for i in range(len(own)):
                spare[i], slot_of[i] = own[i], np.int32((own[i] - low) * scale)
            for slot in range(slots):
                places[slot] = 0
            for i in range(len(own)):
                places[slot_of[i]] += 1
            before = 0
            for slot in range(slots):
                size, places[slot] = places[slot], before
                if size > _CROWD:
                    crowds[waiting, 0], crowds[waiting, 1] = start + before, start + before + size
                    waiting += 1
                before += size
            for i in range(len(own)):
                place = places[slot_of[i]]
                own[place], places[slot_of[i]] = spare[i], place + 1
        _order_neighbours(values[bounds[bucket] : bounds[bucket + 1]])
