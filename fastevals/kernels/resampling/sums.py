"""Sums under every replicate's weights: the bootstrap of Moments and Counts."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from fastevals._types import Array
from fastevals.kernels.resampling.draws import NO_IDS, TILE_UNITS, Draws, fill_tile
from fastevals.kernels.resampling.subset_sums import SubsetSums
from fastevals.runtime.blocks import BLOCK_ROWS, Blocks
from fastevals.runtime.intrinsics import WIDTH, add_scaled, load, store
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import aligned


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
    values: Array, units: Array, draws: Draws, hashes: Out, tile: Out, in_place: bool, out: Out,
    bounds: Array, segments: Array,
) -> None:  # fmt: skip
    """`in_place` means that the table's rows are already the weights of the columns, in order."""
    for block in range(len(segments)):
        for start in range(bounds[block], bounds[block + 1], TILE_UNITS):
            size = min(TILE_UNITS, bounds[block + 1] - start)
            if not in_place:
                fill_tile(units[start : start + size], draws, hashes, tile)
            for k in range(0, len(values), 2):
                weights = draws.table[start:] if in_place else tile
                _add_tile(weights, values, k, start, size, out[segments[block]])


def resampled_sums(values: Array, units: Array, offsets: Array, draws: Draws) -> Array:
    """Sum each row of `values` by segment, weighted by the draw of each column's unit.

    Returns rows of `values` by segments by lanes.
    """
    out = aligned((len(offsets) - 1, len(values), draws.lanes))
    task = partial(_resampled_sums, values, units, *draws.tile_arguments(), False, out)
    Blocks(offsets).run_in_order(task, draws.lanes * (len(values) + 1) // 2)
    return out.swapaxes(0, 1)


class _WeightedSums:
    """As `SubsetSums`, for any draws."""

    def __init__(self, rows: int, segments: int, draws: Draws) -> None:
        self._draws, hashes, tile = draws.tile_arguments()
        self._scratch = hashes, tile
        self._out = aligned((segments, rows, draws.lanes))

    def add(self, values: Array, first: int, bounds: Array, segments: Array) -> None:
        draws, units = self._draws, NO_IDS
        if in_place := _in_order_of_units(draws):
            draws = draws._replace(table=draws.table[first:])
        else:
            units = np.arange(first, first + values.shape[1], dtype=np.uint32)
        _resampled_sums(values, units, draws, *self._scratch, in_place, self._out, bounds, segments)

    def totals(self) -> Array:
        return self._out.swapaxes(0, 1)


def _in_order_of_units(draws: Draws) -> bool:
    return len(draws.table) > 0 and not len(draws.ids)


def resampled_unit_sums(
    values_of: Callable[[slice], Array], rows: int, offsets: Array, draws: Draws
) -> Array:
    """As `resampled_sums`, with a column for each unit in turn.

    `values_of` gives the `rows` rows for a block of units, so that they need never exist whole.
    """
    segment_count, blocks = len(offsets) - 1, Blocks(offsets)
    sums: SubsetSums | _WeightedSums
    if draws.packed and _in_order_of_units(draws):
        sums = SubsetSums(rows, segment_count, draws.table)
    else:
        sums = _WeightedSums(rows, segment_count, draws)
    cuts = blocks.bounds.searchsorted(np.arange(0, offsets[-1], BLOCK_ROWS)).tolist()
    for first, last in pairwise([*cuts, len(blocks.segments)]):
        bounds = blocks.bounds[first : last + 1]
        units = slice(int(bounds[0]), int(bounds[-1]))
        sums.add(values_of(units), units.start, bounds - units.start, blocks.segments[first:last])
    return sums.totals()
