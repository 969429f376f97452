"""Confusion counts."""

from typing import NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.kernels.coding.chunks import Chunks, spans
from fastevals.kernels.coding.codes import compact, joined
from fastevals.kernels.means.scattering import Layout, tally
from fastevals.runtime.blocks import over_rows, segment_of_each
from fastevals.runtime.jit import Out, kernel

_WINDOW = 64  # how many consecutive integers `cross_integers` can count
_SMALL_TABLE = 1 << 10


class Counted(NamedTuple):
    """The occupied cells, in order of their keys: (segment, true, predicted) in mixed radix.

    `powers` is cells by powers: the sums of count times weight, weight squared, and so on.
    """

    keys: Array
    powers: Array


def cells_of(layout: Layout, true: Array, predicted: Array, classes: int) -> tuple[Array, Array]:
    """The keys of the occupied cells, and each row's place among them."""
    if layout.size * classes**2 >= 2**63:
        raise InputError("There are too many clusters for this many classes. Use fewer of either.")
    segments = None
    if layout.size > 1:
        segments = layout.codes if len(layout.codes) else segment_of_each(layout.offsets)
    return compact(*joined((segments, layout.size), (true, classes), (predicted, classes)))


def count_cells(
    layout: Layout, true: Array, predicted: Array, classes: int, weight: Array | None,
    count: Array | None,
) -> Counted:  # fmt: skip
    """The powers are the rows and, with weights, Σw, Σw² and Σw³.

    A table of every cell is used only where it is no larger than a column.
    """
    entries = layout.size * classes**2 * (1 if weight is None else 4)
    if entries > max(layout.rows, _SMALL_TABLE):
        keys, cells = cells_of(layout, true, predicted, classes)
        return Counted(keys, tally(Layout.of_codes(cells, len(keys)), weight, count, powers=True))
    table = tally(layout, weight, count, powers=True, sides=(true, predicted), classes=classes)
    keys = np.flatnonzero(table[:, 0] > 0)
    return Counted(keys, table.take(keys, axis=0))


class Crossed(NamedTuple):
    """The pairs of values that occur in two columns, and how often."""

    true: Array
    predicted: Array
    rows: Array


@kernel
def _cross(true: Array, predicted: Array, low: int, table: Out) -> bool:
    """Returns whether every value lay in the window. Scalar, but it waits on memory anyway."""
    bits_seen, mask = np.uint64(0), np.uint64(_WINDOW - 1)
    for i in range(len(true)):
        row, column = np.uint64(true[i] - low), np.uint64(predicted[i] - low)
        bits_seen |= row | column
        table[((row & mask) * np.uint64(_WINDOW) + (column & mask))] += 1
    return bool(bits_seen <= mask)


def cross_integers(true: Array | Chunks, predicted: Array | Chunks) -> Crossed | None:
    """Find the labels and count them in one pass, if they lie near those of the first rows."""
    first = np.concatenate([true[:256], predicted[:256]])
    low, high = int(first.min()), int(first.max())
    if high - low >= _WINDOW or max(-low, high) > 1 << 62:
        return None
    low -= min((_WINDOW - 1 - high + low) // 2, 8)  # room for lower labels in later rows

    def count_part(rows: slice) -> Array | None:
        table = np.zeros(_WINDOW * _WINDOW, np.uint32)
        pieces = spans(rows, true, predicted)
        return table if all(_cross(true[s], predicted[s], low, table) for s in pieces) else None

    tables = over_rows(count_part, len(true))
    if any(table is None for table in tables):
        return None
    counts = np.sum(np.array(tables), axis=0, dtype=float)
    keys = np.flatnonzero(counts)
    return Crossed(keys // _WINDOW + low, keys % _WINDOW + low, counts[keys])
