"""Sums under every replicate's weights: the bootstrap of Moments and Counts.

Sums over subsamples are looked up instead. Four units have 16 subsets, whose sums are tabulated
once, and every replicate then adds the one that it drew: the method of the four Russians
(Arlazarov, Dinic, Kronrod and Faradzev, 1970).
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastevals._types import Array
from fastevals.kernels.resampling.draws import (
    SPOKES,
    TILE_UNITS,
    WINDOW,
    Draws,
    fill_tile,
    poisson_wheels,
    spoke_of,
)
from fastevals.runtime.blocks import BLOCK_ROWS, Blocks
from fastevals.runtime.intrinsics import (
    ROW_WIDTH,
    WIDTH,
    add,
    add_scaled,
    load,
    load_row,
    store,
    store_row,
)
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import aligned, empty

_QUARTETS = 16
_TABULATED_UNITS = 4 * _QUARTETS
# The subsets are flat with this stride, so that an address takes no multiplication.
_TABLE = 16 * ROW_WIDTH


@helper
def _add_tile(tile: Array, values: Array, k: int, start: int, size: int, sums: Array) -> None:
    """Rows k and k + 1 of `values` at once, so that each weight is widened only once for both."""
    next_k = min(k + 1, len(values) - 1)
    first, second = values[k, start:], values[next_k, start:]
    for lane in range(0, tile.shape[1], WIDTH):
        first_sum, second_sum = load(sums, k, lane), load(sums, next_k, lane)
        for i in range(size):
            weights = load(tile, i, lane)
            first_sum = add_scaled(first_sum, weights, first[i])
            second_sum = add_scaled(second_sum, weights, second[i])
        store(sums, next_k, lane, second_sum)
        store(sums, k, lane, first_sum)


@kernel
def _resampled_sums(
    values: Array, units: Array, draws: Draws, wheels: Array, tile: Out, out: Out,
    bounds: Array, segments: Array,
) -> None:  # fmt: skip
    for block in range(len(segments)):
        for start in range(bounds[block], bounds[block + 1], TILE_UNITS):
            size = min(TILE_UNITS, bounds[block + 1] - start)
            fill_tile(units[start:], size, draws, wheels, tile)
            for k in range(0, len(values), 2):
                _add_tile(tile, values, k, start, size, out[segments[block]])


def resampled_sums(values: Array, units: Array, offsets: Array, draws: Draws) -> Array:
    """Sum each row of `values` by segment, weighted by the draw of each column's unit.

    Returns rows of `values` by segments by lanes.
    """
    out = aligned((len(offsets) - 1, len(values), draws.lanes))
    task = partial(_resampled_sums, values, units, *draws.tile_arguments(), out)
    Blocks(offsets).run_in_order(task, draws.lanes * (len(values) + 1) // 2)
    return out.swapaxes(0, 1)


@kernel
def _total_by_spoke(values: Array, first_unit: int, key: Any, totals: Out) -> None:
    """A row at a time, whose totals then stay in cache."""
    for k in range(len(values)):
        for i in range(values.shape[1]):
            totals[k, np.uint64(spoke_of(first_unit + i, key))] += values[k, i]


@kernel
def _sum_spokes(totals: Array, weights: Array, out: Out) -> None:
    for start in range(0, SPOKES, TILE_UNITS):
        for k in range(0, len(totals), 2):
            _add_tile(weights[start:], totals, k, start, TILE_UNITS, out)


def _sum_by_spokes(
    values_of: Callable[[slice], Array], units: range, draws: Draws, out: Array
) -> None:
    """Units that stop the wheel at one spoke have the same weights, so they are added up first."""
    (totals := empty((len(out), SPOKES))).fill(0)
    place = draws.keys[0] % np.uint64(WINDOW)
    for start in units[::BLOCK_ROWS]:
        values = values_of(slice(start, min(start + BLOCK_ROWS, units.stop)))
        _total_by_spoke(values, start, draws.keys[0] - place, totals)
    _sum_spokes(totals, sliding_window_view(poisson_wheels(1)[1, place:], draws.lanes), out)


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
        if low <= start <= high - _TABULATED_UNITS:  # apart, so that it unrolls with no tests
            for unit in range(_TABULATED_UNITS):
                subsets[_place_of(unit, k)] = row[unit]
        else:
            for unit in range(_TABULATED_UNITS):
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
def _add_picks(drawn: Array, subsets: Array, sums: Array) -> None:
    """Add to `sums` the subsets that each lane drew, one for each quartet."""
    for lane in range(drawn.shape[1]):
        total = load_row(sums, ROW_WIDTH * lane)
        for eight in range(_QUARTETS // 2):
            # Past the table's last row, every subset is 0.
            picks, table = np.int64(drawn[min(eight, len(drawn) - 1), lane]), 2 * eight * _TABLE
            low = load_row(subsets, table + ROW_WIDTH * (picks & 15))
            high = load_row(subsets, table + _TABLE + ROW_WIDTH * (picks >> 4))
            total = add(total, add(low, high))
        store_row(sums, ROW_WIDTH * lane, total)


@kernel
def _subset_sums(
    values: Array, table: Array, subsets: Out, out: Out, bounds: Array, segments: Array
) -> None:
    for block in range(len(segments)):
        low, high = bounds[block], bounds[block + 1]
        for start in range(low & ~7, high, _TABULATED_UNITS):
            for part in range(len(out)):
                _tabulate(values[part * ROW_WIDTH :][:ROW_WIDTH], start, low, high, subsets)
                _add_picks(table[start >> 3 :], subsets, out[part, segments[block]])


def resampled_unit_sums(
    values_of: Callable[[slice], Array], rows: int, offsets: Array, draws: Draws
) -> Array:
    """As `resampled_sums`, with a column for each unit in turn.

    `values_of` gives the `rows` rows for a block of units, so that they need never exist whole.
    """
    groups, lanes = len(offsets) - 1, draws.lanes
    if draws.packed and not len(draws.ids):
        parts = aligned((-(-rows // ROW_WIDTH), groups, lanes * ROW_WIDTH))
        subsets = aligned((_QUARTETS * _TABLE,))
        for units, *blocks in _spans(offsets):
            _subset_sums(values_of(units), draws.table[units.start // 8 :], subsets, parts, *blocks)
        by_row = np.moveaxis(parts.reshape(-1, groups, lanes, ROW_WIDTH), 3, 1)
        return by_row.reshape(-1, groups, lanes)[:rows]
    out, arguments = aligned((groups, rows, lanes)), draws.tile_arguments()
    is_plain = not any(map(len, (draws.table, draws.ids, draws.counts)))
    if is_plain and lanes <= WINDOW and offsets[-1] > 2 * SPOKES * groups:
        for of_group, ends in zip(out, pairwise(offsets), strict=True):
            _sum_by_spokes(values_of, range(*ends), draws, of_group)
    else:
        for units, *blocks in _spans(offsets):
            ids = np.arange(units.start, units.stop, dtype=np.uint32)
            _resampled_sums(values_of(units), ids, *arguments, out, *blocks)
    return out.swapaxes(0, 1)


def _spans(offsets: Array) -> Iterator[tuple[slice, Array, Array]]:
    """Units from a multiple of 8 on, with their blocks' bounds within them and their segments."""
    blocks = Blocks(offsets)
    cuts = blocks.bounds.searchsorted(np.arange(0, offsets[-1], BLOCK_ROWS)).tolist()
    for first, last in pairwise([*cuts, len(blocks.segments)]):
        bounds = blocks.bounds[first : last + 1]
        yield (
            slice(int(bounds[0]), int(bounds[-1])),
            bounds - bounds[0],
            blocks.segments[first:last],
        )
