"""Confusion counts."""

from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.blocks import LEAST_TASK_ROWS, MOST_TASK_ROWS, segment_of_each
from fastevals.kernels.codes import compact
from fastevals.kernels.jit import Out, kernel
from fastevals.kernels.pool import run

_PARTS = 8
_COPIES = 4
_SMALL_TABLE = 1 << 10


class Tally(NamedTuple):
    """The occupied cells in order of (owner, true, predicted), with sums of powers of weight."""

    keys: Array
    powers: Array


@kernel
def _tally_rows(
    true: Array, predicted: Array, classes: int, offsets: Array, start: int, stop: int, table: Out
) -> None:
    """Plain rows by group. Neighbours go to separate copies, so no add waits for the last one."""
    copies, width = np.uint64(table.shape[1]), np.uint64(classes)
    flat, last_copy = table.reshape(-1), np.uint64(table.shape[1] - 1)
    for group in range(len(offsets) - 1):
        first = np.uint64(group) * width * width
        for i in range(
            np.uint64(max(start, offsets[group])), np.uint64(min(stop, offsets[group + 1]))
        ):
            cell = first + np.uint64(true[i]) * width + np.uint64(predicted[i])
            flat[cell * copies + (i & last_copy)] += 1


@kernel
def _tally_keys(keys: Array, weight: Array | None, count: Array | None, table: Out) -> None:
    for i in range(len(keys)):
        cell = table[np.uint64(keys[i])]
        term = 1.0 if count is None else count[i]
        for power in range(len(cell)):
            if weight is not None:
                term *= weight[i]
            cell[power] += term


def cell_keys(true: Array, predicted: Array, classes: int, owners: Array | None) -> Array:
    keys = true.astype(np.int64) if owners is None else owners * np.int64(classes) + true
    keys *= classes
    keys += predicted
    return keys


def tally(
    true: Array, predicted: Array, classes: int, owners: Array, owner_count: int,
    weight: Array | None, count: Array | None, powers: int,
) -> Tally:  # fmt: skip
    """Cells of any rows. `owners` is each row's group or cluster."""
    keys, cells = compact(cell_keys(true, predicted, classes, owners), owner_count * classes**2)
    table = np.zeros((len(keys), powers))
    _tally_keys(cells, weight, count, table)
    return Tally(keys, table)


def tally_plain(true: Array, predicted: Array, classes: int, offsets: Array) -> Tally:
    """Cells of unweighted rows by group, in a dense table per thread when that is small enough."""
    rows, groups = len(true), len(offsets) - 1
    size = groups * classes**2
    if size > max(rows, _SMALL_TABLE):
        return tally(true, predicted, classes, segment_of_each(offsets), groups, None, None, 1)

    def count_part(part: int) -> Array:
        table = np.zeros((size, _COPIES if size <= _SMALL_TABLE else 1), np.uint32)
        start, stop = rows * part // parts, rows * (part + 1) // parts
        _tally_rows(true, predicted, classes, offsets, start, stop, table)
        return table.sum(axis=1, dtype=np.int64)

    parts = max(min(rows // max(2 * LEAST_TASK_ROWS, 4 * size), _PARTS + rows // MOST_TASK_ROWS), 1)
    counts = sum(run(count_part, range(parts)), np.zeros(size))
    keys = np.flatnonzero(counts)
    return Tally(keys, counts[keys, None])
