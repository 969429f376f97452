"""The values at given ranks of a column that is too long to sort, a few bits in each pass."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastevals._types import Array

_MOST_COUNTERS = 2**22
_SIGN = np.uint64(2**63)

KeyReader = Callable[[Callable[[Array], None]], None]
"""Makes a pass, and hands each batch's keys to a function."""


class OrderStatistics(NamedTuple):
    """The key at each rank, and the number of keys that are smaller."""

    keys: Array
    below: Array


def ordered_keys(values: Array) -> Array:
    """A uint64 for each number or time, in the same order. None may be missing."""
    if values.dtype.kind == "f":
        bits = (values.astype(float) + 0.0).view(np.uint64)  # -0.0 becomes 0.0
        return np.asarray(np.where(bits >= _SIGN, ~bits, bits | _SIGN))
    if values.dtype.kind in "ub":
        return values.astype(np.uint64)
    return np.asarray(values.astype(np.int64).view(np.uint64) ^ _SIGN)


def order_statistics(read: KeyReader, ranks: Array, extent: Array) -> OrderStatistics:
    """Radix selection. `ranks` ascend from 0, and `extent` is the least and the greatest key."""
    least, greatest = extent
    unknown_bits = int(greatest - least).bit_length()
    prefixes, below = np.zeros(len(ranks), np.uint64), np.zeros(len(ranks), np.int64)
    while unknown_bits:
        distinct, place = np.unique(prefixes, return_inverse=True)
        bits = min((_MOST_COUNTERS // len(distinct)).bit_length() - 1, unknown_bits)
        unknown_bits -= bits
        before = np.append(0, _digit_counts(read, least, distinct, bits, unknown_bits).cumsum())
        first = place << bits
        cell = before.searchsorted(before[first] + ranks - below, "right") - 1
        below += before[cell] - before[first]
        prefixes = prefixes << np.uint64(bits) | (cell - first).astype(np.uint64)
    return OrderStatistics(prefixes + least, below)


def _digit_counts(
    read: KeyReader, least: np.uint64, prefixes: Array, bits: int, lower_bits: int
) -> Array:
    """For each prefix in turn, how many keys go on with each value of the next `bits`."""
    counts = np.zeros(len(prefixes) << bits, np.int64)

    def count(keys: Array) -> None:
        prefix, digit = np.divmod((keys - least) >> np.uint64(lower_bits), np.uint64(2**bits))
        place = prefixes.searchsorted(prefix).clip(0, len(prefixes) - 1)
        cells = (place << bits) + digit.astype(np.int64)
        np.add.at(counts, cells[prefixes[place] == prefix], 1)

    read(count)
    return counts
