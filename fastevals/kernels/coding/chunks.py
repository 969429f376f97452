"""A column of numbers that lies in several arrays, and reading it without joining them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.runtime.blocks import MOST_TASK_ROWS, offsets_of, over_rows, over_segments
from fastevals.runtime.memory import empty

Result = TypeVar("Result")

# A multiple of every tile, so that a sum's bits do not depend on where the chunks end.
GRAIN_ROWS = 4096
_FEW_ROWS = 64  # one in so many are quicker to look up than the chunks are to join


def concatenated(parts: list[Array]) -> Array:
    """`np.concatenate` on all threads. A single part is not copied."""
    if len(parts) == 1:
        return parts[0]
    offsets = offsets_of(np.array([len(part) for part in parts]))
    whole = empty(offsets[-1], parts[0].dtype)

    def copy(first: int, last: int) -> None:
        np.concatenate(parts[first:last], out=whole[offsets[first] : offsets[last]])

    over_segments(copy, offsets)
    return whole


class Chunks:
    """Indexed like an array. Only a slice that crosses an edge is copied. A call joins them all."""

    def __init__(self, parts: list[Array]) -> None:
        self._parts, self.dtype = parts, parts[0].dtype
        self.edges: list[int] = offsets_of(np.array([len(part) for part in parts])).tolist()

    def __len__(self) -> int:
        return self.edges[-1]

    def __call__(self) -> Array:
        return self._whole

    @lazy
    def _whole(self) -> Array:
        return concatenated(self._parts)

    def __getitem__(self, rows: slice | Array) -> Array:
        if not isinstance(rows, slice):
            are_few = rows.size < len(self) // _FEW_ROWS
            return self._at(rows.ravel()).reshape(rows.shape) if are_few else self._whole[rows]
        (start, stop, _), edges = rows.indices(self.edges[-1]), self.edges
        first = bisect_right(edges, start) - 1
        piece = self._parts[first][start - edges[first] : stop - edges[first]]
        if stop <= edges[first + 1]:
            return piece
        later = range(first + 1, bisect_left(edges, stop))
        return np.concatenate([piece, *(self._parts[k][: stop - edges[k]] for k in later)])

    def _at(self, rows: Array) -> Array:
        order, values = rows.argsort(), np.empty(len(rows), self.dtype)
        cuts = rows[order].searchsorted(self.edges)
        for k in np.flatnonzero(np.diff(cuts)).tolist():
            places = order[cuts[k] : cuts[k + 1]]
            values[places] = self._parts[k][rows[places] - self.edges[k]]
        return values


def whole_of(column: Array | Chunks) -> Array:
    return column() if isinstance(column, Chunks) else column


def spans(rows: slice, *columns: Array | Chunks, grain: int = 1) -> list[slice]:
    """The rows in pieces that lie within a chunk of each column, but for a `grain` at each edge.

    They are also short enough for Ctrl-C to be heard between them.
    """
    start, stop = rows.start, rows.stop
    cuts = {*range(start, stop, MOST_TASK_ROWS), stop}
    for edges in (column.edges for column in columns if isinstance(column, Chunks)):
        for edge in edges[bisect_right(edges, start) : bisect_left(edges, stop)]:
            before = edge - (edge - start) % grain
            cuts |= {before, min(before + grain, stop)} if before < edge else {edge}
    return [slice(*ends) for ends in pairwise(sorted(cuts))]


def over_spans(task: Callable[[slice], Result], column: Array | Chunks) -> list[Result]:
    """As `over_rows`, on slices that suit the column's chunks."""
    if not isinstance(column, Chunks):
        return over_rows(task, len(column))
    by_task = over_rows(lambda rows: list(map(task, spans(rows, column))), len(column))
    return [result for results in by_task for result in results]
