"""The keys at given ranks among rows that may be too many to sort."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.evidence.grouping import Rows, Source

_BYTES_A_BIN = 128  # with the copies that a join makes
_SIGN = np.uint64(2**63)

KeysOf = Callable[[Rows], tuple[Array, Array | None]]
"""A batch's keys, which are uint64, and how many rows each stands for, unless that is one."""


def ordered_keys(values: Array) -> Array:
    """A uint64 for each number or time, in the same order. None may be missing."""
    if values.dtype.kind == "f":
        bits = (values.astype(float) + 0.0).view(np.uint64)  # -0.0 becomes 0.0
        return np.asarray(np.where(bits >= _SIGN, ~bits, bits | _SIGN))
    if values.dtype.kind in "ub":
        return values.astype(np.uint64)
    return np.asarray(values.astype(np.int64).view(np.uint64) ^ _SIGN)


class _Histogram(NamedTuple):
    """The rows in each of some ascending `bins`, which are keys less so many `lost_bits`."""

    bins: Array
    rows: Array
    lost_bits: int

    @classmethod
    def of(cls, bins: Array, rows: Array | None, lost_bits: int, most: float) -> "_Histogram":
        """From bins in any order. It loses more bits if there are over `most`."""
        if rows is None:
            bins, rows = np.unique(bins, return_counts=True)
        else:
            bins, place = np.unique(bins, return_inverse=True)
            rows = np.bincount(place, rows)
        while len(bins) > most:
            bins, lost_bits = bins >> 1, lost_bits + 1
            starts = np.flatnonzero(np.append(True, bins[1:] > bins[:-1]))
            bins, rows = bins[starts], np.add.reduceat(rows, starts)
        return cls(bins, rows, lost_bits)


class _Search(NamedTuple):
    """For the keys at `ranks` among the rows that were `found`, or among all before any are."""

    keys_of: KeysOf
    most: float
    found: _Histogram | None = None
    ranks: Array = np.empty(0, np.int64)

    def counted_in(self, batch: Rows) -> _Histogram:
        keys, rows = self.keys_of(batch)
        if self.found:
            chosen = np.isin(keys >> self.found.lost_bits, self.found.bins)
            keys, rows = keys[chosen], None if rows is None else rows[chosen]
        return _Histogram.of(keys, rows, 0, self.most)

    def join(self, *both: _Histogram) -> _Histogram:
        lost_bits = max(side.lost_bits for side in both)
        bins = np.concatenate([side.bins >> lost_bits - side.lost_bits for side in both])
        rows = np.concatenate([side.rows for side in both])
        return _Histogram.of(bins, rows, lost_bits, self.most)

    def narrowed(self, counted: _Histogram, ranks: Array) -> "_Search":
        """To the bins that hold the ranks."""
        through = counted.rows.cumsum()
        place = through.searchsorted(ranks, "right")
        kept, among_kept = np.unique(place, return_inverse=True)
        found = _Histogram(counted.bins[kept], counted.rows[kept], counted.lost_bits)
        ranks = ranks - through[place] + found.rows.cumsum()[among_kept]
        return _Search(self.keys_of, max(self.most, 4 * len(ranks)), found, ranks)


def order_statistics(
    source: Source, columns: Sequence[KeysOf], ranks_of: Callable[[int], Array], doing: str
) -> list[Array]:
    """For each column, its keys at the `ranks_of` its number of rows, which count from 0.

    One fold is enough if the distinct keys fit. If not, the next looks into the ranks' bins.
    """
    most = max(source.most_bytes / _BYTES_A_BIN / len(columns), 2)
    searches = {column: _Search(keys_of, most) for column, keys_of in enumerate(columns)}
    keys: dict[int, Array] = {}
    while searches:
        left = list(searches.values())
        counts = source.fold(partial(_count, left), partial(_join, left), doing)
        for column, search, counted in zip(list(searches), left, counts, strict=True):
            ranks = search.ranks if search.found else ranks_of(int(counted.rows.sum()))
            if counted.lost_bits:
                searches[column] = search.narrowed(counted, ranks)
            else:
                keys[column] = counted.bins[counted.rows.cumsum().searchsorted(ranks, "right")]
                del searches[column]
    return [keys[column] for column in range(len(columns))]


def _count(searches: list[_Search], batch: Rows) -> list[_Histogram]:
    return [search.counted_in(batch) for search in searches]


def _join(searches: list[_Search], *both: list[_Histogram]) -> list[_Histogram]:
    return list(map(_Search.join, searches, *both))
