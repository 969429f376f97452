"""The one sort: rows by group, then by descending value, with ties marked.

Plain integers sort about three times as fast as rows by a key, so each row is packed into one
integer: group, leading bits of the value's key, class, row number. The few rows whose values
differ only in the bits that did not fit are sorted again on those bits.
"""

from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.blocks import Blocks, offsets_of, over_rows
from fastevals.kernels.jit import Out, kernel
from fastevals.kernels.keys import Extent, extent, key_bits, key_of
from fastevals.kernels.sorting import sort_segments

_CLASH = 2


class Ordering(NamedTuple):
    """Sorted rows. Within a tie, positives come first and then rows keep their order."""

    rows: Array
    positive: Array
    ends_tie: Array
    offsets: Array


def order_descending(
    values: Array, offsets: Array, positive: Array | None = None, known: Extent | None = None
) -> Ordering:
    """Sort each segment of `values`. `known` is any extent that holds them all."""
    low, high = (known or extent(values))[:2]
    if positive is None:
        positive = np.ones(len(values), np.uint8)
    return _order(*key_bits(values), positive, offsets, high, (high - low).bit_length())


def _order(
    bits: Array, magnitude: int, positive: Array, offsets: Array, high: int, key_width: int
) -> Ordering:
    size = len(bits)
    row_width, group_width = (size - 1).bit_length(), (len(offsets) - 2).bit_length()
    kept = min(key_width, 62 - row_width - group_width)
    dropped = key_width - kept

    packed = np.empty(size, np.int64)
    Blocks(offsets).run(
        lambda bounds, groups: _pack(
            bits, magnitude, positive, bounds, groups, high, dropped, kept, row_width, packed
        )
    )
    if not np.all(packed[:64][:-1] < packed[:64][1:]) or not np.all(packed[:-1] < packed[1:]):
        packed = sort_segments(packed, offsets, group_width + kept + 1 + row_width)

    found = Ordering(
        np.empty(size, np.uint32), np.empty(size, np.uint8), np.empty(size, np.uint8), offsets
    )
    clashes = over_rows(
        lambda part: _unpack(
            packed[part.start : part.stop + 1], bits, magnitude, row_width, dropped > 0,
            found.rows[part], found.positive[part], found.ends_tie[part],
        ),
        size,
    )  # fmt: skip
    if any(clashes):
        at, runs = _clashing_runs(packed, found.ends_tie, row_width + 1)
        rows = found.rows[at]
        again = _order(bits[rows], magnitude, positive[rows], runs, high, dropped)
        found.rows[at] = rows[again.rows]
        found.positive[at] = again.positive
        found.ends_tie[at] = again.ends_tie
    return found


def _clashing_runs(packed: Array, ends_tie: Array, low_width: int) -> tuple[Array, Array]:
    """The positions of the runs that share leading bits but not a value, and their offsets."""
    leading = packed[np.flatnonzero(ends_tie == _CLASH)] >> low_width
    least = leading[np.append(True, leading[1:] != leading[:-1])] << low_width
    starts = packed.searchsorted(least)
    sizes = packed.searchsorted(least | ((1 << low_width) - 1), side="right") - starts
    runs = offsets_of(sizes)
    return np.arange(runs[-1]) + np.repeat(starts - runs[:-1], sizes), runs


@kernel
def _pack(
    bits: Array, magnitude: int, positive: Array, bounds: Array, groups: Array,
    high: int, dropped: int, kept: int, row_width: int, packed: Out,
) -> None:  # fmt: skip
    for block in range(len(groups)):
        group = groups[block] << kept
        for row in range(np.uint64(bounds[block]), np.uint64(bounds[block + 1])):
            key = ((high - key_of(bits[row], magnitude)) >> dropped) & ((1 << kept) - 1)
            packed[row] = (((group | key) << 1 | (positive[row] == 0)) << row_width) | np.int64(row)


@kernel
def _unpack(
    packed: Array, bits: Array, magnitude: int, row_width: int, inexact: bool,
    rows: Out, positive: Out, ends_tie: Out,
) -> int:  # fmt: skip
    """Returns the number of clashes. `packed` has one entry of look-ahead, except at the end."""
    row_mask = (1 << row_width) - 1
    for i in range(len(rows)):
        rows[i] = packed[i] & row_mask
        positive[i] = ~(packed[i] >> row_width) & 1
    ends_tie[len(rows) - 1] = 1
    clashes = 0
    for start in range(0, len(packed) - 1, 512):
        entries, ends = packed[start : start + 513], ends_tie[start:]
        tied = 0
        for i in range(len(entries) - 1):
            same = (entries[i] ^ entries[i + 1]) >> (row_width + 1) == 0
            ends[i] = not same
            tied += same
        for i in range(len(entries) - 1 if inexact and tied else 0):
            if not ends[i]:
                here, after = bits[entries[i] & row_mask], bits[entries[i + 1] & row_mask]
                if key_of(here, magnitude) != key_of(after, magnitude):
                    ends[i] = _CLASH
                    clashes += 1
    return clashes
