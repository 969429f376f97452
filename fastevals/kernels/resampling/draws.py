"""Keyed weights: how often each unit occurs in each replicate.

A weight is a hash of the seed, the replicate and the unit's id, so it is the same for every
model, in any order of rows, on any thread. It is Poisson(1), as in Hanley and MacGibbon (2006).
Replicates lie side by side in vector lanes, so a lane is a replicate, and one 32-bit hash feeds
two of them. With 16 bits each, every probability is right to within 2^-16.
"""

from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.runtime.intrinsics import WIDTH, copy, flattened
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import aligned

TILE_UNITS = 32
LANES_PER_KEY = 2
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: SplitMix64's step
NO_IDS = np.empty(0, np.uint32)

# A unit may stand for up to so many, whose Poisson weight then still fits a byte.
MOST_KEYED_COUNT = 128
_LIMITS_AT_ONCE = 8


@np.errstate(under="ignore")
def _poisson_limits() -> tuple[Array, Array, Array]:
    """By mean: the least weight drawn, the CDF from there on in 16 bits, and its number of eights.

    The bits are signed, since AVX2 has no unsigned comparison.
    """
    mean, weight = np.arange(MOST_KEYED_COUNT + 1.0)[:, None], np.arange(1, 256)
    cdf = np.hstack([np.exp(-mean), mean / weight]).cumprod(axis=1).cumsum(axis=1)
    steps = np.rint(cdf * 2**16)
    least, greatest = (steps == 0).sum(axis=1), (steps < 2**16).sum(axis=1)
    eights = -(-(greatest - least) // _LIMITS_AT_ONCE)
    from_least = least[:, None] + np.arange(eights.max() * _LIMITS_AT_ONCE)
    limits = np.take_along_axis(steps, from_least, axis=1) - 1 - 2**15
    return least.astype(np.uint8), limits.astype(np.int16), eights.astype(np.uint8)


_LEAST_WEIGHT, _LIMITS, _EIGHTS = _poisson_limits()
_LIMITS_OF_ONE = tuple(_LIMITS[1, :_LIMITS_AT_ONCE])


class Draws(NamedTuple):
    """A batch of replicates: `table`, units by lanes, and past its rows Poisson(1) by `keys`.

    `ids` gives each unit's row or key, where that is not the unit's number. `sizes`, groups
    by lanes, is the number of units drawn, where that is fixed. A `packed` table has a bit for
    each unit, eight to a row. `counts` are bytes, and give each unit's mean if it is not 1.
    """

    keys: Array
    ids: Array
    table: Array
    sizes: Array | None = None
    packed: bool = False
    counts: Array | None = None

    @property
    def lanes(self) -> int:
        return int(self.table.shape[1])

    def tile_arguments(self) -> tuple["Draws", Array, Array]:
        """What `fill_tile` takes after the units: the draws, and room for hashes and weights."""
        assert self.lanes % WIDTH == 0
        hashes = aligned((TILE_UNITS * len(self.keys),), np.uint32)
        tile = aligned((TILE_UNITS, self.lanes), self.table.dtype)
        return self._replace(sizes=None), hashes, tile  # one compilation, with `sizes` or without


def replicate_keys(seed: int, replicates: int) -> Array:
    """One key for every two replicates. The seed is hashed, so that seeds share none."""
    return np.random.PCG64(seed).random_raw(-(-replicates // LANES_PER_KEY)).astype(np.uint32)


def poisson_draws(keys: Array, ids: Array = NO_IDS, counts: Array | None = None) -> Draws:
    return Draws(keys, ids, np.empty((0, LANES_PER_KEY * len(keys)), np.uint8), counts=counts)


@helper
def mix(z: Any) -> Any:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@helper
def hash_unit(unit: int, keys: Array, out: Array) -> None:
    """A strong hash of the unit picks a bijection of the keys, which are random already.

    So one narrow multiplication a key is enough. Numba widens every result to 64 bits, and the
    casts let LLVM narrow it again.
    """
    word, hashed = np.uint32, mix(np.uint64(unit + 1) * GOLDEN)
    offset, factor = word(hashed), word(hashed >> np.uint64(32) | np.uint64(1))
    for k in range(len(keys)):
        z = word(keys[k] + offset)
        z = word(word(z ^ (z >> word(15))) * factor)
        out[k] = z ^ (z >> word(16))


@helper
def limits_passed(u: Any, limits: Any, zero: Any) -> Any:
    """How many of the eight `limits` lie below the uniform number `u`: the inverse of a CDF.

    `zero` is a 0 that LLVM cannot see, such as a length >> 48. Knowing that the sum fits a byte, it
    would narrow each comparison separately, which on AVX2 takes twice as long.
    """
    short, (a, b, c, d, e, f, g, h) = np.int16, limits
    passed = short(
        short(u > a) + short(u > b) + short(u > c) + short(u > d)
        + short(u > e) + short(u > f) + short(u > g) + short(u > h) + short(zero)
    )  # fmt: skip
    return np.int8(min(max(passed, short(-128)), short(127)))


@helper
def _fill_poisson(units: Array, counts: Array | None, uniform: Array, tile: Array) -> None:
    """A mean of k takes about 9 √k comparisons, where k units of their own would take 8 k."""
    lanes, zero = tile.shape[1], len(units) >> 48
    if counts is None:
        flat = flattened(tile)
        for j in range(len(units) * lanes):
            flat[j] = limits_passed(uniform[j], _LIMITS_OF_ONE, zero)
        return
    for i in range(len(units)):
        mean, weights, of_unit = counts[units[i]], tile[i], uniform[i * lanes :]
        for eight in range(_EIGHTS[mean]):
            at = _LIMITS[mean, _LIMITS_AT_ONCE * eight :]
            limits = at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]
            if eight:
                for lane in range(lanes):
                    weights[lane] += limits_passed(of_unit[lane], limits, zero)
            else:
                least = _LEAST_WEIGHT[mean]
                for lane in range(lanes):
                    weights[lane] = least + limits_passed(of_unit[lane], limits, zero)


@helper
def fill_tile(units: Array, draws: Draws, hashes: Array, tile: Array) -> None:
    """The weights of up to TILE_UNITS units, as units by lanes."""
    keys, ids, table, _, packed, counts = draws
    keyed = 0
    for i in range(0 if packed else len(units)):
        if (unit := ids[units[i]] if len(ids) else units[i]) >= len(table):
            hash_unit(unit, keys, hashes[i * len(keys) :])
            keyed += 1
    if keyed:
        _fill_poisson(units, counts, hashes.view(np.int16), tile)
    for i in range(len(units) if keyed < len(units) else 0):
        unit = ids[units[i]] if len(ids) else units[i]
        if packed:
            row, weights, bit = table[unit >> 3], tile[i], np.uint8(1 << (unit & 7))
            for lane in range(len(weights)):
                weights[lane] = np.uint8(row[lane]) & bit != 0
        elif unit < len(table):
            for lane in range(0, tile.shape[1], WIDTH):
                copy(table, unit, tile, i, lane)


@kernel
def _write_weights(units: Array, draws: Draws, hashes: Out, out: Out) -> None:
    for start in range(0, len(units), TILE_UNITS):
        fill_tile(units[start : start + TILE_UNITS], draws, hashes, out[start:])


def weights_of(draws: Draws, units: Array) -> Array:
    """The weights written out, as units by lanes."""
    out = np.empty((len(units), draws.lanes), draws.table.dtype)
    draws, hashes, _ = draws.tile_arguments()
    _write_weights(units, draws, hashes, out)
    return out
