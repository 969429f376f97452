"""Cells of scores, and the ways to make them fewer."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.kernels.ranking.score_tallies import (
    Tally,
    coarsened,
    least_scores,
    merge_tallies,
    score_keys,
    shift_to_fit,
)
from fastevals.runtime.blocks import segment_of_each

MOST_SHIFT = 64  # which leaves only the sign
_POWERS_OF_TWO = np.uint64(1) << np.arange(64, dtype=np.uint64)


@dataclass(frozen=True, eq=False)
class ScoreBins:
    """A tally whose keys lack `shift` low bits. At 0, each cell is one exact score."""

    tally: Tally
    shift: int = 0

    def _least_of(self, keys: Array) -> Array:
        return least_scores(keys, self.shift)

    @property
    def _last_key(self) -> Array:
        return score_keys(np.array([np.inf]), self.shift)

    @lazy
    def least(self) -> Array:
        """The lowest score that each cell can hold."""
        return self._least_of(self.tally.keys)

    @lazy
    def greatest(self) -> Array:
        keys, last = self.tally.keys, self._last_key
        below_next = np.nextafter(self._least_of(np.minimum(keys + 1, last)), -np.inf)
        return np.where(keys == last, np.inf, below_next)

    def at_shift(self, shift: int) -> Self:
        """These bins, if they are already as coarse."""
        if shift <= self.shift:
            return self
        bins = self._keyed_as_bins()
        return replace(bins, tally=coarsened(bins.tally, shift - bins.shift), shift=shift)

    def merged_with(self, other: Self) -> Self:
        """In the coarser bins of the two."""
        ours, theirs = self.at_shift(other.shift), other.at_shift(self.shift)
        return replace(ours, tally=merge_tallies(ours.tally, theirs.tally))

    def _keyed_as_bins(self) -> Self:
        """Exact cells with the finest keys of bins. Neighbours may share one."""
        if self.shift:
            return self
        return replace(self, tally=self.tally._replace(keys=score_keys(self.least, 1)), shift=1)

    def shift_for(self, most: int) -> int:
        """The least shift that leaves at most so many cells, or else the greatest."""
        if len(self.tally.keys) <= most:
            return self.shift
        bins = self._keyed_as_bins()
        more = shift_to_fit(bins.tally, most)
        return min(bins.shift + more, MOST_SHIFT)

    def shift_for_each(self, most: int) -> int:
        """The least shift that leaves at most so many cells in each segment."""
        if np.diff(self.tally.offsets).max() <= most:
            return self.shift
        bins = self._keyed_as_bins()
        keys, segment = bins.tally.keys, segment_of_each(bins.tally.offsets)
        inner = segment[1:] == segment[:-1]
        # Neighbours stay apart for as long as a bit in which they differ is kept.
        bits = _POWERS_OF_TWO.searchsorted((keys[1:] ^ keys[:-1]).view(np.uint64), "right")
        ordered = np.sort((segment[1:].astype(np.int64) * 128 + bits)[inner])
        its_segment, bits = np.divmod(ordered, 128)
        too_many = its_segment[: len(ordered) - most + 1] == its_segment[most - 1 :]
        return bins.shift + int(bits[: len(too_many)][too_many].max())
