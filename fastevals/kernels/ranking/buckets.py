"""Dealing rows into buckets, each of one group and one range of scores, that fit in cache.

The ranges are the quantiles of a sample, so a sample that misleads costs time and nothing else.
Each part of the rows is dealt by itself while it is in cache, so a bucket lies in pieces.
"""

from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.means.scattering import Layout
from fastevals.kernels.ranking.guide import TILE_ROWS, Guide, find_slots
from fastevals.runtime.blocks import offsets_of, over_segments
from fastevals.runtime.intrinsics import prefetch
from fastevals.runtime.jit import Out, Written, helper, kernel
from fastevals.runtime.memory import empty

_BUCKET_ROWS = 1 << 13
_SAMPLE_STRIDE = 509  # a prime, which seldom matches a period of the rows
_LEAST_PART_ROWS, _PIECE_ROWS, _FEW_PARTS = 1 << 16, 64, 4
_LINE = 8  # float64 to a line of the cache
_FRACTION_BITS = np.uint64(32)


class Buckets(NamedTuple):
    """A group's buckets start at its entry in `firsts`, and run from high scores to low.

    A piece is a part's rows of one class in one bucket, in their given order. `pieces` is parts by
    the bounds of those in `scores` and `mass`: each bucket's negatives, and then its positives.
    `places` says where each row went. It is empty unless asked for.
    """

    scores: Array
    mass: Array
    places: Array
    pieces: Array
    firsts: Array

    @property
    def sizes(self) -> Array:
        """Buckets by classes."""
        return np.asarray(np.diff(self.pieces.sum(axis=0, dtype=np.int64)).reshape(-1, 2))


class _Plan(NamedTuple):
    """A score with k of the `sample` above its slot lies k `strides` into its group's buckets."""

    sample: Guide
    firsts: Array
    strides: Array


@helper
def _find_pieces(
    scores: Array, positive: Array, groups: Array, plan: _Plan, start: int, out: Array
) -> None:
    """`out` has room for the rows from `start` on. With one group, `groups` is empty."""
    above, (_, firsts, strides) = plan.sample.starts, plan
    find_slots(scores[start : start + len(out)], plan.sample, out)
    classes, codes, stride = positive[start:], groups[start:], strides[0]
    if len(groups):
        for i in range(len(out)):
            bucket = firsts[codes[i]] + (above[out[i]] * strides[codes[i]] >> _FRACTION_BITS)
            out[i] = 2 * bucket + (classes[i] & 1)
    else:
        for i in range(len(out)):
            out[i] = 2 * (above[out[i]] * stride >> _FRACTION_BITS) + (classes[i] & 1)


@kernel
def _deal(
    scores: Array, positive: Array, groups: Array, mass: Array, plan: _Plan, edges: Array,
    piece_of: Out, dealt: Written[Buckets], first: int, last: int,
) -> None:  # fmt: skip
    for part in range(first, last):
        start, stop, bounds = edges[part], edges[part + 1], dealt.pieces[part]
        for piece in range(len(bounds)):
            bounds[piece] = 0
        filled = bounds[1:]  # a piece's size, then its next free place, and so at last its end
        for row in range(start, stop, TILE_ROWS):
            tile = piece_of[row - start : min(row + TILE_ROWS, stop) - start]
            _find_pieces(scores, positive, groups, plan, row, tile)
            for i in range(len(tile)):
                filled[tile[i]] += 1
            for place in range(row, row + TILE_ROWS, _LINE):
                prefetch(dealt.scores, place)  # the CPU could not follow so many streams itself
        bounds[0] = end = start
        for piece in range(len(filled)):
            filled[piece], end = end, end + filled[piece]
        rows, places = scores[start:stop], piece_of
        for i in range(len(rows)):
            piece = piece_of[i]
            place = filled[piece]
            dealt.scores[place], places[i], filled[piece] = rows[i], place, place + 1
        masses, kept_places = mass[start:stop], dealt.places[start:stop]
        for i in range(len(masses)):
            dealt.mass[places[i]] = masses[i]
        for i in range(len(kept_places)):
            kept_places[i] = places[i]


def _plan_for(scores: Array, groups: Array, group_count: int) -> _Plan:
    sampled = slice(None, None, _SAMPLE_STRIDE)
    sample = scores[sampled].astype(float)
    by_group = np.bincount(groups[sampled], minlength=group_count) if len(groups) else [len(sample)]
    buckets = np.maximum(np.multiply(by_group, _SAMPLE_STRIDE) // _BUCKET_ROWS, 1)
    strides = (buckets << int(_FRACTION_BITS)) // (len(sample) + 1)
    return _Plan(Guide.to(sample), offsets_of(buckets).view(np.uint64), strides.view(np.uint64))


def deal(scores: Array, positive: Array, layout: Layout, mass: Array, with_places: bool) -> Buckets:
    """`mass` is empty if every row's is 1."""
    groups, size = layout.codes_for_kernels, len(scores)
    plan = _plan_for(scores, groups, layout.size)
    pieces = 2 * int(plan.firsts[-1])
    parts = min(max(size // (pieces * _PIECE_ROWS), _FEW_PARTS), max(size // _LEAST_PART_ROWS, 1))
    parts = 1 << (parts - 1).bit_length()  # a power of two shares out evenly
    edges = np.arange(parts + 1) * size // parts
    places, bounds = empty(size * with_places, np.uint32), empty((parts, pieces + 1), np.uint32)
    dealt = Buckets(empty(size), empty(len(mass)), places, bounds, plan.firsts.view(np.int64))

    def deal_parts(first: int, last: int) -> None:
        piece_of = empty(size // parts + 1, np.uint32)
        _deal(scores, positive, groups, mass, plan, edges, piece_of, dealt, first, last)

    over_segments(deal_parts, edges, tasks_per_thread=2)
    return dealt
