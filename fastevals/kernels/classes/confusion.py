"""Confusion counts."""

from typing import NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.kernels.coding.codes import compact, joined
from fastevals.runtime.blocks import (
    LEAST_TASK_ROWS,
    MOST_TASK_ROWS,
    over_rows,
    segment_of_each,
    summed_over_rows,
)
from fastevals.runtime.intrinsics import flattened
from fastevals.runtime.jit import Out, kernel
from fastevals.runtime.pool import run, thread_count

_WINDOW = 64  # how many consecutive integers `cross_integers` can count
_COPIES = 4
_SMALL_TABLE = 1 << 10


class Counted(NamedTuple):
    """The occupied cells, in order of their keys: (segment, true, predicted) in mixed radix.

    `powers` is cells by powers: the sums of count times weight, weight squared, and so on.
    """

    keys: Array
    powers: Array


@kernel
def _tally_rows(
    true: Array, predicted: Array, classes: int, offsets: Array, start: int, stop: int,
    places: Out, table: Out,
) -> None:  # fmt: skip
    """`table` is cells by copies. Neighbours go to separate copies, so that no add has to wait."""
    copies = table.shape[1]
    for group in range(len(offsets) - 1):
        counts, end = flattened(table[group * classes * classes :]), min(stop, offsets[group + 1])
        for first in range(max(start, offsets[group]), end, len(places)):
            y, p = true[first : min(first + len(places), end)], predicted[first:]
            for i in range(len(y)):
                places[i] = (y[i] * classes + p[i]) * copies + (i & (copies - 1))
            for i in range(len(y)):
                counts[places[i]] += 1


@kernel
def _tally_keys(keys: Array, weight: Array | None, count: Array | None, table: Out) -> None:
    """`table` is keys by 1 or 3 powers."""
    sums = flattened(table)
    if table.shape[1] == 1:
        for i in range(len(keys)):
            term = 1.0 if count is None else count[i]
            sums[np.uint64(keys[i])] += term if weight is None else term * weight[i]
        return
    for i in range(len(keys)):
        cell, w = sums[np.uint64(3) * np.uint64(keys[i]) :], 1.0 if weight is None else weight[i]
        term = w if count is None else count[i] * w
        cell[0] += term
        cell[1] += term * w
        cell[2] += term * w * w


def tally(
    true: Array, predicted: Array, classes: int, segments: Array | None, segment_count: int,
    weight: Array | None, count: Array | None, powers: int,
) -> Counted:  # fmt: skip
    """Cells of any rows. `segments` is each row's group or cluster."""
    if segment_count * classes**2 >= 2**63:
        raise InputError("There are too many clusters for this many classes. Use fewer of either.")
    keys, cells = compact(*joined((segments, segment_count), (true, classes), (predicted, classes)))
    return Counted(keys, weight_powers(cells, len(keys), weight, count, powers))


def weight_powers(
    codes: Array, size: int, weight: Array | None, count: Array | None, powers: int
) -> Array:
    """Codes by up to 3 powers: the sums of count times weight, weight squared, and so on."""

    def add(rows: slice, table: Array) -> None:
        weights, counts = (None if column is None else column[rows] for column in (weight, count))
        _tally_keys(codes[rows], weights, counts, table)

    return summed_over_rows(add, len(codes), (size, 1 if powers == 1 else 3))[:, :powers]


def tally_plain(true: Array, predicted: Array, classes: int, offsets: Array) -> Counted:
    """Cells of unweighted rows by group, in a dense table per thread when that is small enough."""
    rows, groups = len(true), len(offsets) - 1
    size = groups * classes**2
    if size > max(rows, _SMALL_TABLE):
        return tally(true, predicted, classes, segment_of_each(offsets), groups, None, None, 1)

    def count_part(part: int) -> Array:
        table = np.zeros((size, _COPIES if size <= _SMALL_TABLE else 1), np.uint32)
        start, stop = rows * part // parts, rows * (part + 1) // parts
        places = np.empty(1024, np.uint32)
        _tally_rows(true, predicted, classes, offsets, start, stop, places, table)
        return np.asarray(table.sum(axis=1, dtype=np.int64))

    most_parts = rows // max(2 * LEAST_TASK_ROWS, 4 * size)
    parts = min(most_parts, max(thread_count(), rows // MOST_TASK_ROWS)) if most_parts > 1 else 1
    counts = sum(run(count_part, range(parts)), np.zeros(size))
    keys = np.flatnonzero(counts)
    return Counted(keys, counts[keys, None])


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


def cross_integers(true: Array, predicted: Array) -> Crossed | None:
    """Find the labels and count them in one pass, if they lie near those of the first rows."""
    first = np.concatenate([true[:256], predicted[:256]])
    low, high = int(first.min()), int(first.max())
    if high - low >= _WINDOW or max(-low, high) > 1 << 62:
        return None
    low -= min((_WINDOW - 1 - high + low) // 2, 8)  # room for lower labels in later rows

    def count_part(rows: slice) -> Array | None:
        table = np.zeros(_WINDOW * _WINDOW, np.uint32)
        return table if _cross(true[rows], predicted[rows], low, table) else None

    tables = over_rows(count_part, len(true))
    if any(table is None for table in tables):
        return None
    counts = np.sum(np.array(tables), axis=0, dtype=float)
    keys = np.flatnonzero(counts)
    return Crossed(keys // _WINDOW + low, keys % _WINDOW + low, counts[keys])
