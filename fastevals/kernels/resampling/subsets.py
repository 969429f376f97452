"""Draws of an exact size from each segment of units, without replacement.

As in `sized_draws`, but from Bernoulli weights. A byte holds eight units of one lane, the first
in its lowest bit, so that wide batches of long columns stay small.
"""

from functools import partial
from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.kernels.resampling.draws import GOLDEN, LANES_PER_KEY, mix
from fastevals.kernels.resampling.sized_draws import limit_of, one_of, stream_of
from fastevals.runtime.blocks import Blocks
from fastevals.runtime.intrinsics import (
    HALVES,
    both,
    load_words,
    plus,
    plus_where_above,
    repeated,
    shifted_right,
    store_low_bytes,
    store_words,
    times,
    xor,
)
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import aligned

_TILE_ROWS = 32
_TILE_UNITS = 8 * _TILE_ROWS
_BOTH_HALVES = 0x10001
# Where each of a unit's three words lies in the flat array of salts.
_OFFSET, _FACTOR, _STEP = 0, _TILE_UNITS, 2 * _TILE_UNITS


@helper
def _set_salts(first: int, units: int, start: int, stop: int, salts: Array) -> None:
    """A unit's step sets its bit in a half's low byte, and counts it in the high one.

    Units outside [start, stop) have none.
    """
    offsets, factors, steps = salts[_OFFSET:], salts[_FACTOR:], salts[_STEP:]
    for i in range(units):
        hashed = mix(np.uint64(first + i + 1) * GOLDEN)
        offsets[i], factors[i] = hashed, hashed >> np.uint64(32) | np.uint64(1)
    for i in range(units):
        step = (256 + (1 << (i & 7))) * _BOTH_HALVES
        steps[i] = step if (start <= first + i) & (first + i < stop) else 0


@helper
def _hashed(keys: Any, offset: Any, factor: Any) -> Any:
    """As `hash_unit`, for a vector of keys."""
    z = plus(keys, repeated(offset))
    z = times(xor(z, shifted_right(z, repeated(15))), repeated(factor))
    return xor(z, shifted_right(z, repeated(16)))


@helper
def _draw_tile(keys: Array, salts: Array, by_lane: Array, tile: Array) -> None:
    for lane in range(0, tile.shape[1], HALVES):
        lane_keys, limits = load_words(keys, lane // LANES_PER_KEY), load_words(by_lane[0], lane)
        flips, counts = load_words(by_lane[1], lane), load_words(by_lane[2], lane)
        for row in range(len(tile)):
            gathered, of_row = repeated(0), salts[8 * row :]
            for bit in range(8):
                uniform = _hashed(lane_keys, of_row[_OFFSET + bit], of_row[_FACTOR + bit])
                step = repeated(of_row[_STEP + bit])
                gathered = plus_where_above(gathered, step, uniform, limits)
            store_low_bytes(tile, row, lane, xor(gathered, flips))
            high_bytes = both(shifted_right(gathered, repeated(8)), repeated(255 * _BOTH_HALVES))
            counts = plus(counts, high_bytes)
        store_words(by_lane[2], lane, counts)


@helper
def _write_row(drawn: Array, mask: int, row: Array) -> None:
    """Only the bits in `mask`, since a row may be shared with another segment."""
    if mask == 255:  # apart, since the masks would make LLVM widen every byte
        for j in range(len(row)):
            row[j] = drawn[j]
    else:
        for j in range(len(row)):
            row[j] = row[j] & ~mask | drawn[j] & mask


@kernel
def _draw_independently(
    keys: Array, offsets: Array, sizes: Array, salts: Out, by_lane: Out, tile: Out, table: Out,
    totals: Out, bounds: Array, segments: Array,
) -> None:  # fmt: skip
    """Fill `table` with Bernoulli bits, and `totals`, segments by lanes, with their sums."""
    limits, flips, counts = by_lane[0], by_lane[1], by_lane[2].view(np.uint16)
    for block in range(len(segments)):
        segment, start, stop = segments[block], bounds[block], bounds[block + 1]
        units = offsets[segment + 1] - offsets[segment]
        for lane in range(table.shape[1]):
            size = sizes[segment, lane]
            limits[lane] = limit_of(1 - min(size, units - size) / units)
            flips[lane] = 255 * (2 * size > units)  # past half, draw the units left out
            counts[lane] = 0
        for first in range(start & ~7, stop, _TILE_UNITS):  # from the row that has `start`
            rows = table[first >> 3 : (min(first + _TILE_UNITS, stop) + 7) >> 3]
            in_place = start <= first <= stop - _TILE_UNITS and table.shape[1] == tile.shape[1]
            _set_salts(first, 8 * len(rows), start, stop, salts)
            _draw_tile(keys, salts, by_lane, rows if in_place else tile[: len(rows)])
            for row in range(0 if in_place else len(rows)):
                unit = first + 8 * row
                mask = (1 << min(stop - unit, 8)) - (1 << max(start - unit, 0))
                _write_row(tile[row], mask, rows[row])
        for lane in range(table.shape[1]):
            passed = np.int64(counts[lane])
            totals[segment, lane] += stop - start - passed if flips[lane] else passed


@kernel
def _reach_sizes(keys: Array, offsets: Array, sizes: Array, totals: Array, table: Out) -> None:
    """Pick units at random, and flip those that bring the lane's total nearer to its size."""
    for segment in range(len(sizes)):
        first, units = offsets[segment], offsets[segment + 1] - offsets[segment]
        for lane in range(table.shape[1]):
            state = stream_of(keys, segment, lane)
            missing = sizes[segment, lane] - totals[segment, lane]
            adding, remaining = missing > 0, abs(missing)
            while remaining:
                state += GOLDEN
                unit = first + one_of(units, state)
                row, bit = table[np.uint64(unit >> 3)], unit & 7
                flip = (row[lane] >> bit & 1) ^ adding
                row[lane] ^= flip << bit
                remaining -= flip


def draw_subsets(keys: Array, offsets: Array, sizes: Array, table: Array) -> Array:
    """Fill `table`, eights of units by lanes, so that its bits sum to `sizes`."""
    lanes, totals = sizes.shape[1], np.zeros(sizes.shape, np.int32)
    width = -(-lanes // HALVES) * HALVES
    salts, by_lane = aligned((3 * _TILE_UNITS,), np.uint32), aligned((3, width), np.int16)
    scratch = salts, by_lane, aligned((_TILE_ROWS, width), np.uint8)
    whole_vectors = np.resize(keys, width // LANES_PER_KEY)
    task = partial(_draw_independently, whole_vectors, offsets, sizes, *scratch, table, totals)
    Blocks(offsets).run_in_order(task, lanes)
    _reach_sizes(keys, offsets, sizes, totals, table)
    return table
