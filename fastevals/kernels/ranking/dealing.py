"""Each class's rows dealt into buckets that lie in order of falling score, and fit in cache.

A float's bits rise about as its logarithm does. So the bits of a score's distance from the top,
less those of its distance from the bottom, act as log odds, and tell apart the scores that crowd
at either end. A score's prefix is their leading part, and a bucket takes a range of prefixes.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.ranking.guide import HUGE
from fastevals.runtime.blocks import Blocks, segment_cuts
from fastevals.runtime.intrinsics import prefetch
from fastevals.runtime.jit import Out, kernel
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run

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

    def forget_rows(self) -> None:
        """Frees four bytes a row, after which no column can be dealt."""
        del self._cells


def _first_prefixes(counts: Array, in_group: int) -> Array:
    """That of each bucket, from counts as parts by prefixes by classes."""
    if in_group == 1:
        return np.arange(counts.shape[1])
    by_class = counts.sum(axis=0, dtype=np.uint32)
    filled = (by_class[:, 0] + by_class[:, 1]).cumsum(dtype=np.uint32) // _LEAST_BUCKET_ROWS
    opens_bucket = np.append(True, filled[1:] != filled[:-1])
    opens_bucket[::in_group] = True
    return np.flatnonzero(opens_bucket)
