"""Draws of an exact size from each segment of units, with replacement or without.

Independent weights, given their total, are already a uniform draw of that total. So each lane
starts from vectorised Poisson weights and adds the few units by which it missed its size, at
random. That is exact, with about √n random accesses instead of n.

Without replacement the weights are Bernoulli. A byte then holds eight units of one lane, the first
in its lowest bit, so that wide batches of long columns stay small.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.kernels.resampling.draws import GOLDEN, LANES_PER_KEY, hash_unit, limits_passed, mix
from fastevals.runtime.blocks import Blocks
from fastevals.runtime.intrinsics import (
    HALVES,
    both,
    flattened,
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

_LEVELS = 8  # of the Poisson CDF, and so the largest weight
_TILE_WEIGHTS = 1024
_TILE_ROWS = 32
_TILE_UNITS = 8 * _TILE_ROWS
_BOTH_HALVES = 0x10001
# Where each of a unit's three words lies in the flat array of salts.
_OFFSET, _FACTOR, _STEP = 0, _TILE_UNITS, 2 * _TILE_UNITS


@helper
def _limit_of(probability: float) -> Any:
    """The 16-bit number that a uniform one stays at or under with this probability."""
    return np.int16(int(min(max(probability * 65536 - 0.5, 0.0), 65535.0)) - 32768)


@helper
def _set_limits(units: int, sizes: Array, limits: Array) -> None:
    """Fill `limits`, levels by lanes, with each lane's Poisson CDF."""
    for lane in range(len(sizes)):
        size = sizes[lane]
        rate = max(size - 3 * math.sqrt(size), 0.0) / units  # so that the total rarely overshoots
        pmf = cdf = math.exp(-rate)
        for level in range(_LEVELS):
            limits[level, lane] = _limit_of(cdf)
            pmf *= rate / (level + 1)
            cdf += pmf


@helper
def _fill_rows(uniform: Array, limits: Array, rows: Array) -> None:
    """All three arrays run over a tile's units and lanes as one, for the sake of long loops."""
    for j in range(len(rows)):
        cdf = (
            limits[0, j], limits[1, j], limits[2, j], limits[3, j],
            limits[4, j], limits[5, j], limits[6, j], limits[7, j],
        )  # fmt: skip
        rows[j] = limits_passed(uniform[j], cdf, len(rows) >> 48)


@helper
def _carry(subtotals: Array, totals: Array) -> None:
    """Totals gather in bytes, which are four times as fast to add, until those could overflow."""
    for first in range(0, len(subtotals), len(totals)):
        by_lane = subtotals[first:]
        for lane in range(len(totals)):
            totals[lane] += by_lane[lane]
            by_lane[lane] = 0


@kernel
def _draw_independently(
    keys: Array, offsets: Array, sizes: Array, hashes: Out, limits: Out,
    subtotals: Out, table: Out, totals: Out, bounds: Array, segments: Array,
) -> None:  # fmt: skip
    """Fill `table` with Poisson weights, and `totals`, segments by lanes, with their sums."""
    lanes = table.shape[1]
    tile_units, headroom = len(subtotals) // lanes, 255
    for block in range(len(segments)):
        segment = segments[block]
        _set_limits(offsets[segment + 1] - offsets[segment], sizes[segment], limits)
        for level in range(_LEVELS):
            for j in range(lanes, len(subtotals)):
                limits[level, j] = limits[level, j - lanes]
        for start in range(bounds[block], bounds[block + 1], tile_units):
            rows = table[start : min(start + tile_units, bounds[block + 1])]
            for i in range(len(rows)):
                hash_unit(start + i, keys, hashes[i * len(keys) :])
            flat = flattened(rows)
            _fill_rows(hashes.view(np.int16), limits, flat)
            for j in range(len(flat)):
                subtotals[j] = np.uint8(subtotals[j] + flat[j])
            headroom -= _LEVELS
            if headroom < _LEVELS or start + tile_units >= bounds[block + 1]:
                _carry(subtotals, totals[segment])
                headroom = 255


@helper
def _stream_of(keys: Array, segment: int, lane: int) -> Any:
    """The first state of a lane's SplitMix64 stream in a segment. Adding GOLDEN gives the next."""
    stream = np.uint64(segment * LANES_PER_KEY + lane % LANES_PER_KEY)
    return mix(np.uint64(keys[lane // LANES_PER_KEY]) + mix(stream * GOLDEN))


@helper
def _one_of(units: int, state: Any) -> int:
    """A uniform integer below `units`, from the top 53 bits of the state's hash."""
    return int(np.int64(mix(state) >> np.uint64(11)) * 2.0**-53 * units)


@kernel
def _reach_sizes(keys: Array, offsets: Array, sizes: Array, totals: Array, table: Out) -> None:
    for segment in range(len(sizes)):
        rows = table[offsets[segment] : offsets[segment + 1]]
        for lane in range(table.shape[1]):
            state = _stream_of(keys, segment, lane)
            missing = sizes[segment, lane] - totals[segment, lane]
            if missing < 0:  # the total overshot, so draw the whole lane one unit at a time
                for unit in range(len(rows)):
                    rows[unit, lane] = 0
                missing = sizes[segment, lane]
            for _ in range(missing):
                state += GOLDEN
                rows[np.uint64(_one_of(len(rows), state)), np.uint64(lane)] += 1


def draw_sizes(keys: Array, offsets: Array, sizes: Array, table: Array) -> Array:
    """Fill `table`, bytes as units by lanes, so that it sums to `sizes`, segments by lanes."""
    lanes = sizes.shape[1]
    tile_units = max(min(_TILE_WEIGHTS // lanes, int(offsets[-1]) // len(sizes) // 256), 1)
    width, totals = lanes * tile_units, np.zeros(sizes.shape, np.int32)
    hashes = aligned((width // LANES_PER_KEY,), np.uint32)
    scratch = hashes, aligned((_LEVELS, width), np.int16), aligned((width,), np.uint8)
    task = partial(_draw_independently, keys, offsets, sizes, *scratch, table, totals)
    Blocks(offsets).run_in_order(task, lanes)
    _reach_sizes(keys, offsets, sizes, totals, table)
    return table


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
def _draw_bits(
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
            limits[lane] = _limit_of(1 - min(size, units - size) / units)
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
def _flip_to_sizes(keys: Array, offsets: Array, sizes: Array, totals: Array, table: Out) -> None:
    """Pick units at random, and flip those that bring the lane's total nearer to its size."""
    for segment in range(len(sizes)):
        first, units = offsets[segment], offsets[segment + 1] - offsets[segment]
        for lane in range(table.shape[1]):
            state = _stream_of(keys, segment, lane)
            missing = sizes[segment, lane] - totals[segment, lane]
            adding, remaining = missing > 0, abs(missing)
            while remaining:
                state += GOLDEN
                unit = first + _one_of(units, state)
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
    task = partial(_draw_bits, whole_vectors, offsets, sizes, *scratch, table, totals)
    Blocks(offsets).run_in_order(task, lanes)
    _flip_to_sizes(keys, offsets, sizes, totals, table)
    return table


def draw_counted(
    generator: "np.random.Generator", counts: Array, offsets: Array, sizes: Array, replace: bool
) -> Array:
    """Draws of `sizes` where each unit stands for `counts` rows, at a cost that ignores the counts.

    Every segment is halved and its size split between the halves, until single units remain.
    """
    rows_before = np.append(0, np.cumsum(counts.astype(np.int64)))
    table = np.empty((len(counts), sizes.shape[1]))
    low, high = offsets[:-1], offsets[1:]
    while len(low):
        single = high - low == 1
        table[low[single]] = sizes[single]
        low, high, sizes = low[~single], high[~single], sizes[~single]
        middle = (low + high) // 2
        left = (rows_before[middle] - rows_before[low])[:, None]
        right = (rows_before[high] - rows_before[middle])[:, None]
        if replace:
            from_left = generator.binomial(sizes, left / (left + right))
        else:
            from_left = generator.hypergeometric(left, right, sizes)
        low, high = np.append(low, middle), np.append(middle, high)
        sizes = np.concatenate([from_left, sizes - from_left])
    return table
