"""A distribution sort: rows are dealt into buckets that fit in cache, and each bucket into slots.

Buckets lie in order of falling score. A float's bits rise about as its logarithm does. So the bits
of a score's distance from the top, less those of its distance from the bottom, act as log odds, and
tell apart the scores that crowd at either end. A score's prefix is their leading part, and a bucket
takes a range of prefixes.

A bucket of integers is dealt into a slot per value, crowded slots are dealt again, and neighbours
are then put in order. NumPy's SIMD sort is about as quick on some CPUs, but eight times slower on
AMD's Zen 4, where its compressing stores are microcoded.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.ranking.guide import HUGE
from fastevals.runtime.blocks import Blocks, segment_cuts
from fastevals.runtime.intrinsics import prefetch
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run

MOST_SLOTS = 1 << 15
_FEW_VALUES = 1 << 12
_CROWD = 24  # a slot with more values is dealt again
_LEAST_BUCKET_ROWS = 1 << 13
_AHEAD = 16
_MOST_PREFIX_BITS = 14
_SAMPLED_ROWS = 1021  # a prime, so that the stride seldom matches a period of the rows


class _Prefixes(NamedTuple):
    """A prefix is the log odds between `low` and `high`, shifted right, less `first`."""

    low: float
    high: float
    shift: int
    first: int
    in_group: int


_ONE_PREFIX = _Prefixes(0.0, 0.0, 0, 0, 1)


def _prefixes_for(scores: Array, groups: int) -> _Prefixes:
    """From a sample, so that a far outlier costs no resolution."""
    if (rows_a_group := len(scores) // groups) < 4 * _LEAST_BUCKET_ROWS:
        return _ONE_PREFIX
    sample = scores[:: len(scores) // _SAMPLED_ROWS | 1].astype(float)
    # Without the counts, NumPy would import its masked arrays, which takes longer than an AUC.
    distinct, _ = np.unique(sample[np.abs(sample) < HUGE], return_counts=True)
    if len(distinct) < 3:
        return _ONE_PREFIX
    low, high, inner = distinct[0], distinct[-1], distinct[[-2, 1]]
    least, most = ((high - inner).view(np.int64) - (inner - low).view(np.int64)).tolist()
    width = min(rows_a_group.bit_length() - 6, _MOST_PREFIX_BITS)
    shift = max((most - least).bit_length() - width, 2)
    first = (least >> shift) - 1  # one more at each end takes what lies outside
    return _Prefixes(float(low), float(high), shift, first, (most >> shift) - first + 2)


@kernel
def _count(
    scores: Array, positive: Array, bounds: Array, groups: Array, prefixes: _Prefixes, cells: Out,
    counts: Out,
) -> None:  # fmt: skip
    """A row's cell is its group, prefix and class."""
    low, high, shift, first, in_group = prefixes
    for block in range(len(groups)):
        start, stop = np.uint64(bounds[block]), np.uint64(bounds[block + 1])
        of_group = groups[block] * in_group
        for i in range(start, stop):
            from_top = np.float64(max(high - scores[i], 0.0)).view(np.int64)
            from_bottom = np.float64(max(scores[i] - low, 0.0)).view(np.int64)
            prefix = min(max(((from_top - from_bottom) >> shift) - first, 0), in_group - 1)
            cells[i] = 2 * (of_group + prefix) + (positive[i] & 1)
        for i in range(start, stop):
            counts[cells[i]] += 1


@kernel
def _deal(cells: Array, bucket_of: Array, values: Array, places: Out, dealt: Out) -> None:
    for i in range(len(cells)):
        bucket = bucket_of[cells[i]]
        place = places[bucket]
        dealt[place], places[bucket] = values[i], place + 1
        prefetch(dealt, place + _AHEAD)  # the CPU cannot follow so many streams by itself


class Buckets:
    """`bounds` is classes by buckets and one more, negatives first. `group` is each bucket's."""

    def __init__(self, scores: Array, positive: Array, offsets: Array) -> None:
        groups, blocks = len(offsets) - 1, Blocks(offsets)
        prefixes, cuts = _prefixes_for(scores, groups), segment_cuts(blocks.bounds)
        self._parts = list(map(slice, *zip(*pairwise(blocks.bounds[cuts].tolist()), strict=True)))
        self._cells = empty(len(scores), np.uint32)
        counts = np.zeros((len(self._parts), groups * prefixes.in_group, 2), np.uint32)

        def count(part: int) -> None:
            first, last = cuts[part : part + 2]
            of_part = blocks.bounds[first:], blocks.segments[first:last]
            _count(scores, positive, *of_part, prefixes, self._cells, counts[part].ravel())

        run(count, range(len(counts)))
        firsts = _first_prefixes(counts, prefixes.in_group)
        sizes = np.add.reduceat(counts, firsts, axis=1, dtype=np.uint32).T  # by class, bucket, part
        places = np.append(np.uint32(0), sizes.cumsum(dtype=np.uint32))
        self._places = places[:-1].reshape(-1, len(counts)).T
        starts = places[:: len(counts)].astype(np.int64)
        self.bounds = np.array([starts[: len(firsts) + 1], starts[len(firsts) :]])
        self.group = firsts // prefixes.in_group
        of_classes = np.arange(2 * len(firsts), dtype=np.uint32).reshape(2, -1).T
        prefixes_in = np.append(firsts[1:], counts.shape[1]) - firsts
        self._bucket_of = of_classes.repeat(prefixes_in, axis=0).ravel()

    def dealt(self, column: Array) -> Array:
        """As float64. Rows keep their order within a bucket."""
        dealt = empty(len(column))

        def deal(part: int) -> None:
            rows, places = self._parts[part], self._places[part].copy()
            _deal(self._cells[rows], self._bucket_of, column[rows], places, dealt)

        run(deal, range(len(self._parts)))
        return dealt


def _first_prefixes(counts: Array, in_group: int) -> Array:
    """That of each bucket, from counts as parts by prefixes by classes."""
    if in_group == 1:
        return np.arange(counts.shape[1])
    by_class = counts.sum(axis=0, dtype=np.uint32)
    filled = (by_class[:, 0] + by_class[:, 1]).cumsum(dtype=np.uint32) // _LEAST_BUCKET_ROWS
    opens_bucket = np.append(True, filled[1:] != filled[:-1])
    opens_bucket[::in_group] = True
    return np.flatnonzero(opens_bucket)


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
