"""Keyed weights: how often each unit occurs in each replicate.

A weight is a hash of the seed, the replicate and the unit's id, so it is the same for every
model, in any order of rows, on any thread. Replicates lie side by side in vector lanes, and one
64-bit hash feeds four of them. With 16 bits each, every probability is right to within 2^-16.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.jit import Out, helper, kernel
from fastevals.kernels.memory import aligned
from fastevals.kernels.vectors import WIDTH, copy

TILE_UNITS = 32
LANES_PER_KEY = 4
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
NO_IDS = np.empty(0, np.uint32)

_POISSON_CDF = np.cumsum([math.exp(-1) / math.factorial(k) for k in range(8)])
_T0, _T1, _T2, _T3, _T4, _T5, _T6, _T7 = (np.rint(_POISSON_CDF * 2**16) - 1).astype(np.uint16)


class Draws(NamedTuple):
    """A batch of replicates: rows of `table` or, if that is empty, Poisson(1) by `keys`.

    `ids` gives each unit's row or key, where that is not the unit's own number. `sizes`, groups
    by lanes, is the number of units drawn, where that is fixed.
    """

    keys: Array
    ids: Array
    table: Array
    sizes: Array | None = None

    @property
    def lanes(self) -> int:
        return int(self.table.shape[1])

    def source(self) -> tuple[Array, Array, Array, Array, Array]:
        """What `fill_tile` takes after the units: these, and room for hashes and for weights."""
        assert self.lanes % WIDTH == 0
        hashes = aligned((TILE_UNITS * len(self.keys),), np.uint64)
        return (
            self.keys,
            self.ids,
            self.table,
            hashes,
            aligned((TILE_UNITS, self.lanes), self.table.dtype),
        )


def replicate_keys(seed: int, replicates: int) -> Array:
    """One key for every four replicates. The seed is hashed, so that seeds share none."""
    return np.random.PCG64(seed).random_raw(-(-replicates // LANES_PER_KEY))


def poisson_draws(keys: Array, ids: Array = NO_IDS) -> Draws:
    return Draws(keys, ids, np.empty((0, LANES_PER_KEY * len(keys)), np.uint8))


@helper
def mix(z: Any) -> Any:
    """The SplitMix64 finaliser."""
    return _stir(z ^ (z >> np.uint64(30)))


@helper
def _stir(z: Any) -> Any:
    """`mix` without its first step, which changes nothing for input that is already random."""
    z = z * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@helper
def hash_unit(unit: int, keys: Array, out: Array) -> None:
    hashed = mix(np.uint64(unit) * GOLDEN)
    for k in range(len(keys)):
        out[k] = _stir(hashed + keys[k])


@helper
def fill_tile(
    units: Array, keys: Array, ids: Array, table: Array, hashes: Array, tile: Array
) -> None:
    """The weights of up to TILE_UNITS units, as units by lanes."""
    for i in range(len(units)):
        unit = ids[units[i]] if len(ids) else units[i]
        if len(table):
            for lane in range(0, tile.shape[1], WIDTH):
                copy(table, unit, tile, i, lane)
        else:
            hash_unit(unit, keys, hashes[i * len(keys) :])
    if not len(table):
        uniform, flat, byte = hashes.view(np.uint16), tile.reshape(-1), np.uint8
        for j in range(len(units) * tile.shape[1]):
            u = uniform[j]
            # Numba widens every sum to 64 bits; the cast lets LLVM narrow it again.
            flat[j] = byte(
                byte(u > _T0) + byte(u > _T1) + byte(u > _T2) + byte(u > _T3)
                + byte(u > _T4) + byte(u > _T5) + byte(u > _T6) + byte(u > _T7)
            )  # fmt: skip


@kernel
def _write_weights(
    units: Array, keys: Array, ids: Array, table: Array, hashes: Out, out: Out
) -> None:
    for start in range(0, len(units), TILE_UNITS):
        fill_tile(units[start : start + TILE_UNITS], keys, ids, table, hashes, out[start:])


def weights_of(draws: Draws, units: Array) -> Array:
    """The weights written out, as units by lanes."""
    out = np.empty((len(units), draws.lanes), draws.table.dtype)
    _write_weights(units, *draws.source()[:-1], out)
    return out
