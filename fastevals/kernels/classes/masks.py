"""Counting the combinations of whole numbers in each entry of some masks, as they are stored."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.codes import joined
from fastevals.runtime.jit import Out, kernel
from fastevals.runtime.pool import run

_TILE, _TASK_ELEMENTS = 512, 1 << 20
# Neighbours are mostly alike, so they go to separate copies of a table, and no add has to wait.
_COPIES = 4
_LIMIT = 2**31


class Combinations(NamedTuple):
    """Each one's `entry`, its `values` in each mask, and how many `elements` have it."""

    entry: Array
    values: list[Array]
    elements: Array


@kernel
def _count_pairs(
    first: Array, second: Array, base: int, least: int, copies: int, places: Out, tables: Out
) -> None:
    """A pair's cell is first × base + second − least, modulo 2³². Each entry has a table."""
    word, size = np.uint32, len(first) // len(tables)
    last = word(tables.shape[1] // copies - 1)  # in case the masks are changed meanwhile
    for entry in range(len(tables)):
        for tile in range(entry * size, (entry + 1) * size, len(places)):
            start, length = np.uint64(tile), np.uint64(min(len(places), (entry + 1) * size - tile))
            for i in range(length):
                key = word(word(first[start + i]) * word(base) + word(second[start + i]))
                cell = min(word(key - word(least)), last)
                places[i] = word(cell * word(copies)) + (word(i) & word(copies - 1))
            for i in range(length):
                tables[np.uint64(entry), places[i]] += 1


def combinations_in(masks: Sequence[Array], entries: int) -> Combinations | None:
    """Of two or more flat masks. None if their values allow more than an entry has elements."""
    numbers = [mask.view(np.uint8) if mask.dtype == bool else mask for mask in masks]
    size, is_long = len(masks[0]) // entries, len(masks[0]) > _TASK_ELEMENTS
    ends = run(lambda mask: (int(mask.min()), int(mask.max())), numbers, in_parallel=is_long)
    lows, spans = [low for low, _ in ends], [high - low + 1 for low, high in ends]
    cells = math.prod(spans)
    if not cells <= size < _LIMIT or max(map(abs, lows)) > _LIMIT:
        return None
    least = sum(low * math.prod(spans[k + 1 :]) for k, low in enumerate(lows)) % 2**32
    copies, step = _COPIES if _COPIES * cells <= size else 1, max(_TASK_ELEMENTS // size, 1)

    def count(start: int) -> tuple[Array, Array]:
        first, *others = (mask[start * size : (start + step) * size] for mask in numbers)
        second = joined(*zip(others, spans[1:], strict=True))[0] if others[1:] else others[0]
        tables = np.zeros((len(first) // size, cells * copies), np.uint32)
        places = np.empty(_TILE, np.uint32)
        _count_pairs(first, second, cells // spans[0], least, copies, places, tables)
        counts = sum(tables.ravel()[copy::copies] for copy in range(copies))
        occupied = np.flatnonzero(np.asarray(counts) > 0)
        return occupied + start * cells, np.take(counts, occupied)

    keys, counts = map(np.concatenate, zip(*run(count, range(0, entries, step)), strict=True))
    entry, *digits = np.unravel_index(keys, (entries, *spans))
    values = [
        (d + low).astype(mask.dtype) for d, low, mask in zip(digits, lows, masks, strict=True)
    ]
    return Combinations(entry, values, counts.astype(np.int64))
