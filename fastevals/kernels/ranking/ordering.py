"""The one sort: rows by group, then by descending value, with ties marked.

Plain integers sort about three times as fast as rows by a key, so each row is packed into one
integer. The few rows whose values differ only in the bits that did not fit are sorted again.

An integer holds, from the top: group, leading bits of the value's key, class, and row number. Its
prefix is its top few bits, and ranges of prefixes make buckets that fit in cache.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastevals._errors import CHANGED, InputError
from fastevals._types import Array
from fastevals.kernels.coding.keys import Extent, extent, key_bits, key_of
from fastevals.kernels.ranking.sorting import MOST_SLOTS, sort_buckets
from fastevals.runtime.blocks import Blocks, offsets_of, over_segments, segment_cuts
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run

_CLASH = 2  # in `ends_tie` for a time: the next row has the same kept bits, but another value
# Several, so that a bucket is unpacked while in cache, and a slow core holds up no other.
_TASKS_PER_THREAD = 4
_SHORT_RUN = 16
_LEAST_BUCKET_ROWS = 1 << 11
_TILE_ROWS = 1024
_WRITE, _COUNT, _DEAL = range(3)


class Ordering(NamedTuple):
    """Sorted rows. Within a tie, positives come first and then rows keep their order."""

    rows: Array
    positive: Array
    ends_tie: Array  # 1 at the last row of each distinct value in a group
    offsets: Array


class Packing(NamedTuple):
    bits: Array  # with `magnitude`, the values as `key_bits` gives them
    magnitude: int
    positive: Array
    high_key: int  # keys count down from it, so that the highest value sorts first
    dropped_width: int  # a key's low bits, which do not fit
    kept_width: int
    row_width: int


def order_descending(
    values: Array, offsets: Array, positive: Array | None = None, known: Extent | None = None
) -> Ordering:
    """Sort each segment of `values`. `known` is any extent that holds them all."""
    low_key, high_key, _, _ = known or extent(values)
    if positive is None:
        positive = np.ones(len(values), np.uint8)
    return _order(*key_bits(values), positive, offsets, high_key, (high_key - low_key).bit_length())


def _order(
    bits: Array, magnitude: int, positive: Array, offsets: Array, high_key: int, key_width: int
) -> Ordering:
    size = len(bits)
    row_width, group_width = (size - 1).bit_length(), (len(offsets) - 2).bit_length()
    kept_width = min(key_width, 62 - row_width - group_width)  # sign and class take a bit each
    dropped_width = key_width - kept_width

    packing = Packing(bits, magnitude, positive, high_key, dropped_width, kept_width, row_width)
    packed, buckets = _packed(packing, offsets, group_width)
    rows, classes, ends_tie = empty(size, np.uint32), empty(size, np.uint8), empty(size, np.uint8)
    clashes = []

    def sort(first: int, last: int) -> None:
        sort_buckets(packed, buckets[first : last + 1])
        part = slice(buckets[first], buckets[last])
        if part.start < part.stop:
            unpacked = rows[part], classes[part], ends_tie[part]
            clashes.append(_unpack(packed[part], packing, *unpacked))

    over_segments(sort, buckets, _TASKS_PER_THREAD)
    if any(clashes):
        places, runs = _clashing_runs(packed, ends_tie, row_width + 1)
        clashing = rows[places]
        again = _order(bits[clashing], magnitude, positive[clashing], runs, high_key, dropped_width)
        rows[places] = clashing[again.rows]
        classes[places], ends_tie[places] = again.positive, again.ends_tie
    return Ordering(rows, classes, ends_tie, offsets)


@helper
def _pack(packing: Packing, group: int, start: int, out: Array) -> None:
    bits, positive, width = packing.bits[start:], packing.positive[start:], packing.kept_width
    for i in range(len(out)):
        key = (packing.high_key - key_of(bits[i], packing.magnitude)) >> packing.dropped_width
        group_and_key = (group << width) | (key & ((1 << width) - 1))
        out[i] = ((group_and_key << 1 | (positive[i] == 0)) << packing.row_width) | (start + i)


@kernel
def _visit(
    packing: Packing, bounds: Array, groups: Array, step: int, prefix_shift: int, bucket_of: Array,
    places: Out, tile: Out, out: Out,
) -> None:  # fmt: skip
    """Pack rows, and write them in place, count their prefixes or deal them into buckets.

    Packing twice, a tile at a time, costs less than storing the integers in between.
    """
    for block in range(len(groups)):
        for start in range(bounds[block], bounds[block + 1], _TILE_ROWS):
            stop = min(start + _TILE_ROWS, bounds[block + 1])
            packed = out[start:stop] if step == _WRITE else tile[: stop - start]
            _pack(packing, groups[block], start, packed)
            if step == _COUNT:
                for i in range(len(packed)):
                    places[np.uint64(packed[i] >> prefix_shift)] += 1
            elif step == _DEAL:
                for i in range(len(packed)):
                    bucket = bucket_of[np.uint64(packed[i] >> prefix_shift)]
                    place = places[bucket]
                    # Only a column that is changed meanwhile could overfill its bucket.
                    out[min(place, np.uint32(len(out) - 1))], places[bucket] = packed[i], place + 1


def _packed(packing: Packing, offsets: Array, group_width: int) -> tuple[Array, Array]:
    """The integers, and the bounds of buckets that lie in order and never part a tie."""
    size, blocks, width = len(packing.bits), Blocks(offsets), group_width + packing.kept_width
    groups_are_buckets = size <= MOST_SLOTS or np.diff(offsets).max() <= MOST_SLOTS
    prefix_width = 0 if groups_are_buckets else min(size.bit_length() - 5, 17, width)
    prefixes, prefix_shift = 1 << prefix_width, width + 1 + packing.row_width - prefix_width
    parts, packed = list(pairwise(segment_cuts(blocks.bounds))), empty(size, np.int64)
    places, bucket_of = np.zeros((len(parts), prefixes), np.uint32), np.empty(prefixes, np.uint32)

    def visit(step: int) -> None:
        def task(part: int) -> None:
            first, last = parts[part]
            _visit(
                packing, blocks.bounds[first:], blocks.segments[first:last], step, prefix_shift,
                bucket_of, places[part], np.empty(_TILE_ROWS, np.int64), packed,
            )  # fmt: skip

        run(task, range(len(parts)))

    if groups_are_buckets:
        visit(_WRITE)
        return packed, offsets
    visit(_COUNT)
    bounds = np.zeros(prefixes + 1, np.int64)
    buckets = _plan_buckets(places, bucket_of, bounds)
    planned_ends = np.vstack([places[1:, :buckets], bounds[1 : buckets + 1]])
    visit(_DEAL)
    if (places[:, :buckets] != planned_ends).any():
        raise InputError(CHANGED)
    return packed, bounds[: buckets + 1]


@kernel
def _plan_buckets(counts: Out, bucket_of: Out, bounds: Out) -> int:
    """Turns `counts`, parts by prefixes, into where each part's share of a bucket starts."""
    buckets = first = size = 0
    for prefix in range(len(bucket_of)):
        bucket_of[prefix] = buckets
        for part in range(len(counts)):
            size += counts[part, prefix]
        if size >= _LEAST_BUCKET_ROWS or prefix == len(bucket_of) - 1:
            start = bounds[buckets]
            for part in range(len(counts)):
                share = 0
                for member in range(first, prefix + 1):
                    share += counts[part, member]
                counts[part, buckets] = start
                start += share
            buckets, first, size = buckets + 1, prefix + 1, 0
            bounds[buckets] = start
    return buckets


def _clashing_runs(packed: Array, ends_tie: Array, low_width: int) -> tuple[Array, Array]:
    """The positions of the runs that share leading bits but not a value, and their offsets."""
    leading = packed[np.flatnonzero(ends_tie == _CLASH)] >> low_width
    least = leading[np.append(True, leading[1:] != leading[:-1])] << low_width
    starts = packed.searchsorted(least)
    sizes = packed.searchsorted(least | ((1 << low_width) - 1), side="right") - starts
    runs = offsets_of(sizes)
    return np.arange(runs[-1]) + np.repeat(starts - runs[:-1], sizes), runs


@kernel
def _unpack(packed: Array, packing: Packing, rows: Out, positive: Out, ends_tie: Out) -> int:
    """Returns the number of clashes that are left, in runs too long to settle here."""
    bits, magnitude, row_width = packing.bits, packing.magnitude, packing.row_width
    row_mask, clashes, settled = (1 << row_width) - 1, 0, 0
    ends_tie[len(rows) - 1] = 1
    for i in range(len(rows)):
        rows[i] = packed[i] & row_mask
        positive[i] = ~(packed[i] >> row_width) & 1
    for i in range(len(rows) - 1):
        ends_tie[i] = (packed[i] ^ packed[i + 1]) >> (row_width + 1) != 0
    if not packing.dropped_width:
        return 0
    # Rows that seem tied may differ in their dropped bits. Most stretches have none.
    for start in range(0, len(rows), 256):
        stretch, all_apart = ends_tie[start : start + 256], np.uint8(1)
        for i in range(len(stretch)):
            all_apart = np.uint8(all_apart & stretch[i])
        if all_apart:
            continue
        for first in range(max(start, settled), start + len(stretch)):
            if first >= settled and not ends_tie[first]:
                settled = first + 1
                while not ends_tie[settled - 1]:
                    settled += 1
                run = slice(first, settled)
                clashes += _settle(bits, magnitude, rows[run], positive[run], ends_tie[run])
    return clashes


@helper
def _settle(bits: Array, magnitude: int, rows: Array, positive: Array, ends_tie: Array) -> int:
    """Sort a short run by its whole keys, by insertion, or mark where a long one's differ."""
    short, clashes = len(rows) <= _SHORT_RUN, 0
    for i in range(1, len(rows) if short else 0):
        key = key_of(bits[rows[i]], magnitude)
        while i and key_of(bits[rows[i - 1]], magnitude) < key:
            rows[i], rows[i - 1] = rows[i - 1], rows[i]
            positive[i], positive[i - 1] = positive[i - 1], positive[i]
            i -= 1
    for i in range(len(rows) - 1):
        if key_of(bits[rows[i]], magnitude) != key_of(bits[rows[i + 1]], magnitude):
            ends_tie[i] = 1 if short else _CLASH
            clashes += not short
    return clashes
