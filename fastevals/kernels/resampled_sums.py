"""Sums under every replicate's weights: the bootstrap of Moments and Counts."""

import numpy as np

from fastevals._types import Array
from fastevals.kernels.blocks import Blocks
from fastevals.kernels.draws import TILE_UNITS, Draws, fill_tile
from fastevals.kernels.jit import Out, helper, kernel
from fastevals.kernels.memory import aligned
from fastevals.kernels.vectors import WIDTH, add_scaled, load, store


@helper
def _add_tile(tile: Array, values: Array, k: int, start: int, size: int, sums: Array) -> None:
    """Up to four sums at once, so that each weight is widened once and they stay in registers."""
    last = len(values) - 1
    kb, kc, kd = min(k + 1, last), min(k + 2, last), min(k + 3, last)
    va, vb, vc, vd = values[k, start:], values[kb, start:], values[kc, start:], values[kd, start:]
    for lane in range(0, tile.shape[1], WIDTH):
        a, b, c, d = (
            load(sums, k, lane),
            load(sums, kb, lane),
            load(sums, kc, lane),
            load(sums, kd, lane),
        )
        if kc == kb:
            for i in range(size):
                w = load(tile, i, lane)
                a, b = add_scaled(a, w, va[i]), add_scaled(b, w, vb[i])
        elif kd == kc:
            for i in range(size):
                w = load(tile, i, lane)
                a, b, c = add_scaled(a, w, va[i]), add_scaled(b, w, vb[i]), add_scaled(c, w, vc[i])
        else:
            for i in range(size):
                w = load(tile, i, lane)
                a, b = add_scaled(a, w, va[i]), add_scaled(b, w, vb[i])
                c, d = add_scaled(c, w, vc[i]), add_scaled(d, w, vd[i])
        # Backwards, so that a row named twice ends with the sum that was computed for it.
        store(sums, kd, lane, d)
        store(sums, kc, lane, c)
        store(sums, kb, lane, b)
        store(sums, k, lane, a)


@kernel
def _resampled_sums(
    values: Array, units: Array, keys: Array, ids: Array, table: Array, hashes: Out, tile: Out,
    in_place: bool, out: Out, bounds: Array, segments: Array,
) -> None:  # fmt: skip
    for block in range(len(segments)):
        for start in range(bounds[block], bounds[block + 1], TILE_UNITS):
            size = min(TILE_UNITS, bounds[block + 1] - start)
            if not in_place:
                fill_tile(units[start : start + size], keys, ids, table, hashes, tile)
            for k in range(0, len(values), 4):
                weights = table[start:] if in_place else tile
                _add_tile(weights, values, k, start, size, out[segments[block]])


def resampled_sums(values: Array, units: Array | None, offsets: Array, draws: Draws) -> Array:
    """Sum each row of `values` by segment, weighted by its unit's draw.

    Returns rows of `values` by segments by lanes. No `units` means one for each column, in order.
    """
    in_place = units is None and len(draws.table) > 0 and not len(draws.ids)
    if units is None:
        units = np.arange(0 if in_place else values.shape[1], dtype=np.uint32)
    out, source = aligned((len(offsets) - 1, len(values), draws.lanes)), draws.source()
    Blocks(offsets).run_in_order(
        lambda *blocks: _resampled_sums(values, units, *source, in_place, out, *blocks),
        draws.lanes * (len(values) + 3) // 4,
    )
    return out.swapaxes(0, 1)
