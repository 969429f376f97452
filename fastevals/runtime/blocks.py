"""Cutting rows into blocks for the pool.

A segment is a run of rows that belong together, such as a group: segment k has the rows from
offsets[k] up to offsets[k + 1]. A block is a piece of one segment. Block boundaries depend on the
data alone, and blocks are added in order, so a sum has the same bits on any number of threads.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import numpy as np

from fastevals._types import Array
from fastevals.runtime.pool import run, thread_count

Result = TypeVar("Result")

BLOCK_ROWS = 1 << 15
# A task must be worth waking a thread for, and short enough for Ctrl-C to be heard.
LEAST_TASK_ROWS = 1 << 16
MOST_TASK_ROWS = 1 << 21
_MOST_LANE_OPERATIONS = 1 << 26


def _task_edges(rows: int, tasks_per_thread: int = 1) -> list[int]:
    if rows < 2 * LEAST_TASK_ROWS:
        return [0, rows]
    tasks = max(
        min(tasks_per_thread * thread_count(), rows // LEAST_TASK_ROWS), rows // MOST_TASK_ROWS, 1
    )
    return [rows * task // tasks for task in range(tasks + 1)]


def over_rows(task: Callable[[slice], Result], rows: int) -> list[Result]:
    """Run `task` on slices that cover `rows`, for work whose result ignores where they fall."""
    if rows < 2 * LEAST_TASK_ROWS:
        return [task(slice(0, rows))]
    return run(task, [slice(*edges) for edges in pairwise(_task_edges(rows))])


def segment_cuts(offsets: Array, tasks_per_thread: int = 1) -> list[int]:
    """Where to cut between segments, so that tasks get about equal numbers of rows."""
    edges = _task_edges(int(offsets[-1]), tasks_per_thread)
    if len(edges) == 2:
        return [0, len(offsets) - 1]
    return sorted({*offsets.searchsorted(edges[:-1]).tolist(), len(offsets) - 1})


def over_segments(
    task: Callable[[int, int], object], offsets: Array, tasks_per_thread: int = 1
) -> None:
    """Run `task(first, last)` on each range of segments between the `segment_cuts`."""
    run(lambda span: task(*span), list(pairwise(segment_cuts(offsets, tasks_per_thread))))


class Blocks:
    """Segments of rows, with the long ones cut into blocks.

    Block k has the rows from `bounds[k]` up to `bounds[k + 1]`, in the segment `segments[k]`.
    Rows that each hold several entries have a `row_cost`, so that fewer of them fill a thread.
    """

    def __init__(self, offsets: Array, row_cost: int = 1) -> None:
        self._row_cost = row_cost
        self._segment_count = len(offsets) - 1
        block_rows = BLOCK_ROWS // row_cost
        self.bounds, self.were_cut = offsets, offsets[-1] > block_rows
        if self.were_cut and self._segment_count == 1:
            self.bounds = np.array([*range(0, offsets[1], block_rows), offsets[1]], offsets.dtype)
        elif self.were_cut:
            cuts = np.sort(np.concatenate([offsets, np.arange(0, offsets[-1], block_rows)]))
            self.bounds = cuts[np.append(True, cuts[1:] != cuts[:-1])]
        self.segments = offsets.searchsorted(self.bounds[:-1], side="right") - 1

    def run(self, task: Callable[..., object], *by_block: Array) -> None:
        """Run `task(bounds, segments, *by_block)` on ranges of blocks, with each array's share."""

        if not self.were_cut:
            task(self.bounds, self.segments, *by_block)
            return

        def run_range(first: int, last: int) -> None:
            shares = [array[first:last] for array in by_block]
            task(self.bounds[first : last + 1], self.segments[first:last], *shares)

        over_segments(run_range, self.bounds * self._row_cost)

    def run_in_order(self, task: Callable[[Array, Array], object], operations_per_row: int) -> None:
        """As `run`, but one range after another, each short enough for Ctrl-C to be heard."""
        step = max(_MOST_LANE_OPERATIONS // operations_per_row, 1)
        cuts = self.bounds.searchsorted(np.arange(0, self.bounds[-1], step))
        for first, last in pairwise(sorted({*cuts.tolist(), len(self.segments)})):
            task(self.bounds[first : last + 1], self.segments[first:last])

    def reduce(
        self, task: Callable[..., object], width: int, *by_block: Array, how: np.ufunc = np.add
    ) -> Array:
        """As `run`, with a last argument to fill, blocks by `width`, which is combined by segment.

        No segment may be empty.
        """
        out = np.zeros((len(self.segments), width))
        self.run(task, *by_block, out)
        if not self.were_cut:
            return out
        first_blocks = self.segments.searchsorted(np.arange(self._segment_count))
        return np.asarray(how.reduceat(out, first_blocks))


def offsets_of(sizes: Array) -> Array:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=offsets[1:], dtype=np.int64)
    return offsets


def segment_of_each(offsets: Array) -> Array:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
