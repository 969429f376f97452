"""Sums under every replicate's weights: the bootstrap of Moments and Counts."""

import numpy as np

from fastevals._types import Array
from fastevals.kernels.blocks import Blocks, aligned
from fastevals.kernels.draws import TILE_UNITS, Draws, fill_tile
from fastevals.kernels.jit import Out, kernel, summing_helper


@summing_helper
def _add_tile(tile: Array, values: Array, first: Array, second: Array) -> None:
    """Two sums at once, so that each weight is widened once and the sums stay in registers."""
    for lane in range(len(first)):
        a, b = first[lane], second[lane]
        for i in range(TILE_UNITS):
            weight = np.float64(tile[i, lane])
            a += weight * values[0, i]
            b += weight * values[1, i]
        first[lane], second[lane] = a, b


@kernel
def _resampled_sums(
    values: Array, units: Array, keys: Array, ids: Array, table: Array, hashes: Out, tile: Out,
    staged: Out, out: Out, bounds: Array, segments: Array,
) -> None:  # fmt: skip
    for block in range(len(segments)):
        sums = out[segments[block]]
        for start in range(bounds[block], bounds[block + 1], TILE_UNITS):
            size = min(TILE_UNITS, bounds[block + 1] - start)
            fill_tile(units[start : start + size], keys, ids, table, hashes, tile)
            for k in range(len(values)):
                for i in range(TILE_UNITS):
                    staged[k, i] = values[k, np.uint64(start + i)] if i < size else 0.0
            for k in range(0, len(sums), 2):
                _add_tile(tile, staged[k:], sums[k], sums[k + 1])


def resampled_sums(values: Array, units: Array, offsets: Array, draws: Draws) -> Array:
    """Sum each row of `values` by segment, weighted by its unit's draw.

    Returns rows of `values` by segments by lanes.
    """
    even = len(values) + len(values) % 2
    out, staged = aligned((len(offsets) - 1, even, draws.lanes)), aligned((even, TILE_UNITS))
    workspace = draws.workspace()
    Blocks(offsets).run_in_order(
        lambda *blocks: _resampled_sums(values, units, *draws, *workspace, staged, out, *blocks),
        draws.lanes * even // 2,
    )
    return out[:, : len(values)].swapaxes(0, 1)
