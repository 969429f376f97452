"""Keyed weights: how often each unit occurs in each replicate.

A weight follows from the seed, the replicate and the unit's id, so it is the same for every
model, in any order of rows, on any thread. It is Poisson, as in Hanley and MacGibbon (2006).

Replicates lie side by side in vector lanes, and their weights are copied, not worked out. A wheel
holds a distribution's 2^16 quantiles, so that every probability is right to within 2^-16. For each
window of 256 replicates, a hash of the unit spins the wheel, and the next 256 entries are its
weights. So a replicate's units are independent, and the wheel's order makes any two replicates so.
"""

from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np

from fastevals._types import Array
from fastevals.runtime.intrinsics import WIDTH, copy, prefetch
from fastevals.runtime.jit import Helper, Out, helper, kernel
from fastevals.runtime.memory import aligned

TILE_UNITS = 32
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: SplitMix64's step
NO_IDS, NO_COUNTS = np.empty(0, np.uint32), np.empty(0, np.uint8)
SPOKES, WINDOW = 2**16, 256

# A unit may stand for up to so many, whose Poisson weight then still fits a byte.
MOST_KEYED_COUNT = 128


@cache
def _wheel_order() -> Array:
    """Each 16-bit number once, and then the start again, for windows that run past the end.

    The high bytes are a recurrence of order 2 over GF(256) with the longest period. So at any one
    distance under 257, each pair of bytes occurs once, which makes the two independent. Cubing
    them hides the linear relation between any three.
    """
    older, newer = np.divmod(np.arange(SPOKES), 256)
    successor, states = newer << 8 | newer ^ older << 1 ^ (older >> 7) * 0x187, np.ones(1, int)
    while len(states) < SPOKES:
        states, successor = np.append(states, successor[states]), successor[successor]
    high = (states[:-1] & 255) ** 3 % 257
    return np.resize(np.append(high << 8 | np.roll(high, 1000), 0), SPOKES + 2 * WINDOW)


@cache
def wheel_of_bytes() -> Array:
    return (_wheel_order() >> 8).astype(np.uint8)


@cache
@np.errstate(under="ignore")
def poisson_wheels(steps: int, step: float = 1.0) -> Array:
    """For the mean 0, and for so many steps from there."""
    mean, weights = step * np.arange(steps + 1)[:, None], np.arange(256, dtype=np.uint8)
    cdf = np.hstack([np.exp(-mean), mean / weights[1:]]).cumprod(axis=1).cumsum(axis=1)
    spokes = np.diff(np.rint(cdf * SPOKES).astype(int), prepend=0)
    return np.array([weights.repeat(of_mean).take(_wheel_order()) for of_mean in spokes])


class Draws(NamedTuple):
    """A batch of replicates: `table`, units by lanes, and past its rows Poisson(1) by `keys`.

    `ids` gives each unit's row or key, where that is not the unit's number. `sizes`, groups
    by lanes, is the number of units drawn, where that is fixed. A `packed` table has a bit for
    each unit, eight to a row. `counts` are bytes, and give each unit's mean if it is not 1.
    Past the table's rows, the lanes start a window, or lie within one.
    """

    keys: Array
    ids: Array
    table: Array
    sizes: Array | None = None
    packed: bool = False
    counts: Array = NO_COUNTS

    @property
    def lanes(self) -> int:
        return int(self.table.shape[1])

    def tile_arguments(self) -> tuple["Draws", Array, Array]:
        """What `fill_tile` takes after the units: the draws, the wheels, and room for weights."""
        assert self.lanes % WIDTH == 0
        wheels = poisson_wheels(MOST_KEYED_COUNT if len(self.counts) else 1)
        tile = aligned((TILE_UNITS, self.lanes), self.table.dtype)
        return self._replace(sizes=None), wheels, tile  # one compilation, with `sizes` or without


def replicate_keys(seed: int, replicates: int) -> Array:
    """Each one's place in its window, under that window's random bits. Seeds share none."""
    of_windows = np.random.PCG64(seed).random_raw(-(-replicates // WINDOW)) * np.uint64(WINDOW)
    return np.ravel(of_windows[:, None] + np.arange(WINDOW, dtype=np.uint64))[:replicates]


def keys_by_size(seed: int, sizes: Array) -> Array:
    """Keys for draws of `sizes`, groups by replicates. Each size has windows of its own.

    A key follows from the size and the draw's number among those of that size, whatever others
    there are.
    """
    mixed = cast(Helper, mix).function
    size = mixed(np.random.PCG64(seed).random_raw(len(sizes)) @ sizes.astype(np.uint64))
    order, number = size.argsort(kind="stable"), np.empty_like(size)
    number[order] = np.arange(len(size)) - size[order].searchsorted(size[order])
    return np.asarray(mixed(size + number // WINDOW) * WINDOW + number % WINDOW)


def stretches_of(keys: Array, most: int) -> Array:
    """The offsets that cut the lanes where the window changes, and after `most` within one."""
    lanes, windows = np.arange(len(keys)), keys // WINDOW
    first_in_window = np.maximum.accumulate(lanes * (windows != windows[lanes - 1]))
    return np.append(np.flatnonzero((lanes - first_in_window) % most == 0), len(keys))


def poisson_draws(keys: Array, ids: Array = NO_IDS, counts: Array = NO_COUNTS) -> Draws:
    return Draws(keys, ids, np.empty((0, len(keys)), np.uint8), counts=counts)


@helper
def mix(z: Any) -> Any:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@helper
def spoke_of(unit: int, key: Any, wheel: int = 0) -> Any:
    """Where the key's entry lies. One hash spins up to four wheels."""
    spins = mix(np.uint64(unit) * GOLDEN + (key | np.uint64(WINDOW - 1)))
    return (np.int64(spins >> np.uint64(16 * wheel)) & SPOKES - 1) + (np.int64(key) & WINDOW - 1)


@helper
def fill_tile(units: Array, size: int, draws: Draws, wheels: Array, tile: Array) -> None:
    """The weights of the first `size` of the units, as units by lanes."""
    keys, ids, table, _, packed, counts = draws
    for i in range(size):
        unit, weights = ids[units[i]] if len(ids) else units[i], tile[i]
        if packed:
            row, bit = table[unit >> 3], np.uint8(1 << (unit & 7))
            for lane in range(len(weights)):
                weights[lane] = np.uint8(row[lane]) & bit != 0
        elif unit < len(table):
            ahead = units[min(i + TILE_UNITS, len(units) - 1)]  # sorted rows jump about the table
            for lane in range(0, 0 if len(ids) else len(weights), 64):
                prefetch(table, ahead * len(weights) + lane)
            for lane in range(0, len(weights), WIDTH):
                copy(table[unit], lane, weights, lane)
        else:
            wheel = wheels[counts[units[i]] if len(counts) else 1]
            for first in range(0, len(keys), WINDOW):
                spoke = spoke_of(unit, keys[first])
                for lane in range(0, min(len(keys) - first, WINDOW), WIDTH):
                    copy(wheel, spoke + lane, weights, first + lane)


@kernel
def _write_weights(units: Array, draws: Draws, wheels: Array, out: Out) -> None:
    fill_tile(units, len(units), draws, wheels, out)


def weights_of(draws: Draws, units: Array) -> Array:
    """The weights written out, as units by lanes."""
    out = np.empty((len(units), draws.lanes), draws.table.dtype)
    _write_weights(units, *draws.tile_arguments()[:2], out)
    return out
