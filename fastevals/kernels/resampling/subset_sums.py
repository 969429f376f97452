"""Sums over subsamples, by looking up instead of multiplying.

Four units have 16 subsets. Their sums are tabulated once, and every replicate then adds the
one that it drew: the method of the four Russians (Arlazarov, Dinic, Kronrod and Faradzev, 1970).
"""

from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.runtime.intrinsics import ROW_WIDTH, add, load_row, store_row
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import aligned

_QUARTETS = 8
_TILE_UNITS = 4 * _QUARTETS
# Scratch arrays are flat with these strides, so that an address takes no multiplication.
_TABLE = 16 * ROW_WIDTH
_LANES = 256


@helper
def _place_of(unit: int, k: int) -> Any:
    return np.uint64(_TABLE * (unit >> 2) + (ROW_WIDTH << (unit & 3)) + k)


@helper
def _store_with(unit: Any, others: tuple[Any, Any, Any], subsets: Array, place: int) -> None:
    """After a unit's own row, its sum with each of the three subsets of a pair."""
    store_row(subsets, place + ROW_WIDTH, add(others[0], unit))
    store_row(subsets, place + 2 * ROW_WIDTH, add(others[1], unit))
    store_row(subsets, place + 3 * ROW_WIDTH, add(others[2], unit))


@helper
def _tabulate(values: Array, start: int, low: int, high: int, subsets: Array) -> None:
    """Fill `subsets`, flat quartets by 16 subsets by up to ROW_WIDTH rows of `values`.

    Single units come first, and those outside [low, high) count as 0.
    """
    for k in range(len(values)):
        row = values[k, start:]
        if low <= start <= high - _TILE_UNITS:  # apart, so that it unrolls with no tests
            for unit in range(_TILE_UNITS):
                subsets[_place_of(unit, k)] = row[unit]
        else:
            for unit in range(_TILE_UNITS):
                subsets[_place_of(unit, k)] = row[unit] if low <= start + unit < high else 0.0
    for table in range(0, _QUARTETS * _TABLE, _TABLE):
        a, b = load_row(subsets, table + ROW_WIDTH), load_row(subsets, table + 2 * ROW_WIDTH)
        c, d = load_row(subsets, table + 4 * ROW_WIDTH), load_row(subsets, table + 8 * ROW_WIDTH)
        ab, cd = add(a, b), add(c, d)
        store_row(subsets, table + 3 * ROW_WIDTH, ab)
        store_row(subsets, table + 12 * ROW_WIDTH, cd)
        _store_with(c, (a, b, ab), subsets, table + 4 * ROW_WIDTH)
        _store_with(d, (a, b, ab), subsets, table + 8 * ROW_WIDTH)
        _store_with(cd, (a, b, ab), subsets, table + 12 * ROW_WIDTH)


@helper
def _add_picks(drawn: Array, first: int, subsets: Array, picks: Array, sums: Array) -> None:
    """Add to `sums` the subsets that up to _LANES lanes from `first` drew, one for each quartet."""
    lanes = min(drawn.shape[1] - first, _LANES)
    for eight in range(len(drawn)):
        row = drawn[eight, first:]
        low, high = picks[2 * eight * _LANES :], picks[(2 * eight + 1) * _LANES :]
        for lane in range(lanes):
            low[lane], high[lane] = ROW_WIDTH * (row[lane] & 15), ROW_WIDTH * (row[lane] >> 4)
    for lane in range(lanes):
        total = load_row(sums, ROW_WIDTH * (first + lane))
        for quartet in range(_QUARTETS):
            pick = picks[np.uint64(quartet * _LANES + lane)]
            total = add(total, load_row(subsets, quartet * _TABLE + pick))
        store_row(sums, ROW_WIDTH * (first + lane), total)


@kernel
def _subset_sums(
    values: Array, table: Array, subsets: Out, picks: Out, out: Out, bounds: Array, segments: Array
) -> None:
    for block in range(len(segments)):
        low, high = bounds[block], bounds[block + 1]
        for start in range(low & ~7, high, _TILE_UNITS):
            drawn = table[start >> 3 :][: _QUARTETS // 2]
            for part in range(len(out)):
                _tabulate(values[part * ROW_WIDTH :][:ROW_WIDTH], start, low, high, subsets)
                for first in range(0, table.shape[1], _LANES):
                    _add_picks(drawn, first, subsets, picks, out[part, segments[block]])


class SubsetSums:
    """Running sums of `rows` rows of values, by segment, under a packed `table`."""

    def __init__(self, rows: int, segments: int, table: Array) -> None:
        self._rows, self._table = rows, table
        self._out = aligned((-(-rows // ROW_WIDTH), segments, table.shape[1] * ROW_WIDTH))
        self._scratch = aligned((_QUARTETS * _TABLE,)), aligned((_QUARTETS * _LANES,), np.uint8)

    def add(self, values: Array, first: int, bounds: Array, segments: Array) -> None:
        """`values` and `bounds` count from the unit `first`, which is a multiple of 8."""
        _subset_sums(values, self._table[first >> 3 :], *self._scratch, self._out, bounds, segments)

    def totals(self) -> Array:
        """Rows by segments by lanes."""
        parts, lanes = len(self._out), self._table.shape[1]
        by_row = np.moveaxis(self._out.reshape(parts, -1, lanes, ROW_WIDTH), 3, 1)
        return by_row.reshape(parts * ROW_WIDTH, -1, lanes)[: self._rows]
