"""Draws of an exact size from each segment of units, with replacement or without.

Independent weights, given their total, are already a uniform draw of that total. So each lane
starts from vectorised Poisson weights and adds the few units by which it missed its size, at
random. That is exact, with a few √n random accesses, and under n / 128 more, instead of n.

Without replacement the weights are Bernoulli. A byte then holds eight units of one lane, the first
in its lowest bit, so that wide batches of long columns stay small.
"""

import math
from functools import partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.kernels.resampling.draws import (
    GOLDEN,
    WINDOW,
    mix,
    poisson_wheels,
    spoke_of,
    stretches_of,
    wheel_of_bytes,
)
from fastevals.runtime.blocks import Blocks
from fastevals.runtime.intrinsics import (
    BYTES,
    WIDTH,
    copy,
    count_ones,
    load_bytes,
    masked_xor,
    prefetch,
    store_bytes,
)
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import aligned

_RATES = 128  # of Poisson weights, evenly spaced up to 1
_TILE_UNITS = 31  # whose weights are at most 8, so that their total fits a byte
_AHEAD = np.uint64(16 * int(GOLDEN) % 2**64)
_DIGITS = 12  # binary ones, of a Bernoulli probability


@helper
def _carry(subtotals: Array, totals: Array) -> None:
    """Totals gather in bytes, which are four times as fast to add, until those could overflow."""
    for lane in range(len(totals)):
        totals[lane] += subtotals[lane]
        subtotals[lane] = 0


@kernel
def _draw_independently(
    keys: Array, stretches: Array, rates: Array, wheels: Array, spokes: Out, tile: Out,
    subtotals: Out, table: Out, totals: Out, bounds: Array, segments: Array,
) -> None:  # fmt: skip
    """Fill `table` with Poisson weights, and `totals`, segments by lanes, with their sums."""
    for block in range(len(segments)):
        rate, lanes = rates[segments[block]], len(keys)
        for start in range(bounds[block], bounds[block + 1], _TILE_UNITS):
            rows = table[start : min(start + _TILE_UNITS, bounds[block + 1])]
            for stretch in range(len(stretches) - 1):
                first = stretches[stretch]
                for i in range(len(rows)):
                    spokes[i] = spoke_of(start + i, keys[first]) - first
                for lane in range(first, stretches[stretch + 1], WIDTH):
                    for i in range(len(rows)):
                        copy(wheels[rate[lane]], spokes[i] + lane, tile[i], lane)
            for i in range(len(rows)):
                for lane in range(lanes):
                    rows[i, lane] = tile[i, lane]
                    subtotals[lane] += tile[i, lane]
            _carry(subtotals, totals[segments[block]])


@helper
def _stream_of(keys: Array, segment: int, lane: int) -> Any:
    """The first state of a lane's SplitMix64 stream in a segment. Adding GOLDEN gives the next."""
    return mix(mix(keys[lane]) + np.uint64(segment))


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
    """Fill `table`, bytes as units by lanes, so that it sums to `sizes`, segments by lanes.

    The lanes of one window of `keys` have the same sizes.
    """
    lanes, totals = sizes.shape[1], np.zeros(sizes.shape, np.int32)
    aims = np.maximum(sizes - 3 * np.sqrt(sizes), 0)  # so that a total rarely overshoots
    rates = (aims * (_RATES / np.diff(offsets)[:, None])).astype(np.uint8)
    scratch = aligned((_TILE_UNITS, lanes + WIDTH), np.uint8), aligned((lanes,), np.uint8)
    wheels, spokes = poisson_wheels(_RATES, 1 / _RATES), np.empty(_TILE_UNITS, np.int64)
    stretches = stretches_of(keys, WINDOW)
    task = partial(
        _draw_independently, keys, stretches, rates, wheels, spokes, *scratch, table, totals
    )
    Blocks(offsets).run_in_order(task, lanes)
    _reach_sizes(keys, offsets, sizes, totals, table)
    return table


@helper
def _set_digits(units: int, size: int, digits: Array) -> None:
    """The probability in a Gray code, from the last digit on, with a vector for each."""
    share = size / units
    # Aim where the kind of unit to flip will be the common one, and so is soon found.
    share -= (2 - 4 * share) * math.sqrt(share * (1 - share) / units)
    code = min(max(2 * int(share * 2**_DIGITS + share), 0), 2 * 2**_DIGITS - 1)
    gray = code ^ code >> 1
    for digit in range(_DIGITS + 1):
        for lane in range(BYTES):
            digits[digit * BYTES + lane] = 255 * (gray >> digit & 1)


@helper
def _bernoulli(wheel: Array, row: int, key: Any, digits: Array) -> Any:
    """A vector of lanes. For each digit in turn, a fair coin keeps a bit or sets it to that."""
    bits = load_bytes(digits, 0)
    for digit in range(_DIGITS):
        coins = load_bytes(wheel, spoke_of(_DIGITS * row + digit // 4, key, digit % 4))
        bits = masked_xor(bits, coins, load_bytes(digits, BYTES * (1 + digit)))
    return bits


@kernel
def _draw_bits(
    keys: Array, stretches: Array, offsets: Array, sizes: Array, wheel: Array, digits: Out,
    drawn: Out, counts: Out, table: Out, totals: Out, bounds: Array, segments: Array,
) -> None:  # fmt: skip
    """Fill `table` with Bernoulli bits, and `totals`, segments by lanes, with their sums."""
    byte = np.uint8
    for block in range(len(segments)):
        segment, start, stop = segments[block], bounds[block], bounds[block + 1]
        units = offsets[segment + 1] - offsets[segment]
        for stretch in range(len(digits)):
            _set_digits(units, sizes[segment, stretches[stretch]], digits[stretch])
        for row in range(start >> 3, (stop + 7) >> 3):
            for stretch in range(len(digits)):  # the next one overwrites what a vector overruns
                first = stretches[stretch]
                store_bytes(drawn, first, _bernoulli(wheel, row, keys[first], digits[stretch]))
            # A row may be shared with the segment before, and the one after will overwrite it.
            kept = byte((1 << max(start - 8 * row, 0)) - 1)
            own = byte((1 << min(stop - 8 * row, 8)) - 1 - kept)
            bits = table[row]
            for lane in range(len(bits)):
                counts[lane] += count_ones(byte(drawn[lane] & own))
                bits[lane] = byte(bits[lane] & kept) | byte(drawn[lane] & own)
            if row % 16 == 15 or 8 * row + 8 >= stop:
                _carry(counts, totals[segment])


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
                unit, later = first + _one_of(units, state), first + _one_of(units, state + _AHEAD)
                prefetch(table, (later >> 3) * table.shape[1] + lane)
                row, bit = table[np.uint64(unit >> 3)], unit & 7
                flip = (row[lane] >> bit & 1) ^ adding
                row[lane] ^= flip << bit
                remaining -= flip


def draw_subsets(keys: Array, offsets: Array, sizes: Array, table: Array) -> Array:
    """Fill `table`, eights of units by lanes, so that its bits sum to `sizes`, as above."""
    lanes, totals = sizes.shape[1], np.zeros(sizes.shape, np.int32)
    stretches, wheel = stretches_of(keys, BYTES), wheel_of_bytes()
    digits = aligned((len(stretches) - 1, (_DIGITS + 1) * BYTES), np.uint8)
    scratch = digits, aligned((lanes + BYTES,), np.uint8), aligned((lanes,), np.uint8)
    task = partial(_draw_bits, keys, stretches, offsets, sizes, wheel, *scratch, table, totals)
    Blocks(offsets).run_in_order(task, lanes)
    _flip_to_sizes(keys, offsets, sizes, totals, table)
    return table


def draw_counted(
    keys: Array, stretches: Array, counts: Array, offsets: Array, sizes: Array, replace: bool
) -> Array:
    """Draws of `sizes` where each unit stands for `counts` rows, at a cost that ignores the counts.

    Every segment is halved and its size split between the halves, until single units remain.
    Each of the `stretches` of lanes has a generator of its own.
    """
    spans = list(starmap(slice, pairwise(stretches.tolist())))
    generators = [np.random.default_rng(keys[span][:2]) for span in spans]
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
        from_left = np.empty_like(sizes)
        for span, generator in zip(spans, generators, strict=True) if len(low) else ():
            if replace:
                from_left[:, span] = generator.binomial(sizes[:, span], left / (left + right))
            else:
                from_left[:, span] = generator.hypergeometric(left, right, sizes[:, span])
        low, high = np.append(low, middle), np.append(middle, high)
        sizes = np.concatenate([from_left, sizes - from_left])
    return table
