"""Tallies: cells in order of segment and then of descending key, each with a row of sums.

Scores are tallied by sorting them or, once they are binned, by counting them in a table.

An exact key is the float's sign and magnitude. Dropping its low bits would lump together all the
scores near 1, so a bin's key is mirrored first: between 0.5 and 1 it follows 1 - score, which is
exact there. That takes 52 more exponents and so a 65th bit, which is the first to be dropped.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.keys import exact_key
from fastevals.kernels.ranking.ordering import order_descending
from fastevals.runtime.blocks import over_rows
from fastevals.runtime.intrinsics import flattened, prefetch
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import empty

_INFINITY = int(np.float64(np.inf).view(np.int64))
_FRACTION_BITS = 52
_HALF, _ONE = (int(np.float64(score).view(np.int64)) for score in (0.5, 1))
_STRETCH = 52 << _FRACTION_BITS  # what mirroring adds to the keys from 1 up
_LEAST_GAP = 2.0**-54  # stands for 1 - 1, below any other distance from 1
_EXPONENTS = 2 * (2048 + 52)  # with their signs
_MOST_TABLE_BYTES = 1 << 26
_WEIGHT_POWERS = 4  # from 0 to 3


class Tally(NamedTuple):
    """`sums` is cells by classes by powers: the rows and, if weighted, Σw, Σw² and Σw³.

    A tally of scores has one more sum after those: the weight times the score, clipped to [0, 1].
    """

    offsets: Array
    keys: Array
    sums: Array


@kernel
def _merge(a: Tally, b: Tally, offsets: Out, keys: Out, sums: Out) -> None:
    """Which tally comes next cannot be predicted, so both are read and neither is branched on."""
    cell, unsigned = np.uint64(0), np.uint64
    for segment in range(len(offsets) - 1):
        i, a_end = unsigned(a.offsets[segment]), unsigned(a.offsets[segment + 1])
        j, b_end = unsigned(b.offsets[segment]), unsigned(b.offsets[segment + 1])
        while i < a_end and j < b_end:
            from_a, from_b = unsigned(a.keys[i] >= b.keys[j]), unsigned(b.keys[j] >= a.keys[i])
            keys[cell] = max(a.keys[i], b.keys[j])
            for k in range(sums.shape[1]):
                sums[cell, k] = a.sums[i, k] * from_a + b.sums[j, k] * from_b
            i, j, cell = i + from_a, j + from_b, cell + unsigned(1)
        for unfinished, start, end in ((a, i, a_end), (b, j, b_end)):
            for leftover in range(start, end):
                keys[cell] = unfinished.keys[leftover]
                for k in range(sums.shape[1]):
                    sums[cell, k] = unfinished.sums[leftover, k]
                cell += unsigned(1)
        offsets[segment + 1] = cell


@kernel
def _coarsen(fine: Tally, shift: int, offsets: Out, keys: Out, sums: Out) -> None:
    cell = -1
    for segment in range(len(offsets) - 1):
        for i in range(fine.offsets[segment], fine.offsets[segment + 1]):
            opens = i == fine.offsets[segment] or (fine.keys[i] ^ fine.keys[i - 1]) >> shift != 0
            cell += opens
            keys[cell] = fine.keys[i] >> shift
            for k in range(sums.shape[1]):
                sums[cell, k] = fine.sums[i, k] + (0.0 if opens else sums[cell, k])
        offsets[segment + 1] = cell + 1


def _filled(
    fill: Callable[..., object], segments: int, most_cells: int, shape: tuple[int, ...]
) -> Tally:
    """The tally that `fill(offsets, keys, sums)` writes, with each cell's sums in one row."""
    offsets, keys = np.zeros(segments + 1, np.int64), empty(most_cells, np.int64)
    sums = empty((most_cells, shape[0] * shape[1]))
    fill(offsets, keys, sums)
    return Tally(offsets, keys[: offsets[-1]], sums[: offsets[-1]].reshape(-1, *shape))


def _flat(tally: Tally) -> Tally:
    """With each cell's sums in one row, as the kernels take them."""
    cells, classes, powers = tally.sums.shape
    return tally._replace(sums=np.ascontiguousarray(tally.sums).reshape(cells, classes * powers))


def merge_tallies(a: Tally, b: Tally) -> Tally:
    """Two tallies of the same segments as one."""
    merge = partial(_merge, _flat(a), _flat(b))
    return _filled(merge, len(a.offsets) - 1, len(a.keys) + len(b.keys), a.sums.shape[1:])


def coarsened(tally: Tally, shift: int) -> Tally:
    """With the `shift` low bits of its keys dropped, and equal neighbours added up."""
    coarsen = partial(_coarsen, _flat(tally), shift)
    return _filled(coarsen, len(tally.offsets) - 1, len(tally.keys), tally.sums.shape[1:])


def shift_to_fit(tally: Tally, most: int) -> int:
    """The fewest low bits to drop for at most `most` cells, or 64 if no number will do."""
    spare_cells = most - (len(tally.offsets) - 1)  # beyond one for each segment
    if len(tally.keys) <= most or spare_cells < 0:
        return 0 if spare_cells >= 0 else 64
    # Neighbours stay apart for as long as a bit in which they differ is kept.
    differences = (tally.keys[1:] ^ tally.keys[:-1]).view(np.uint64)
    differences[tally.offsets[1:-1] - 1] = 0
    differences.partition(len(differences) - spare_cells - 1)
    return int(differences[-spare_cells - 1]).bit_length()


@helper
def _score_key(score: float, shift: int) -> Any:
    """The exact key at a shift of 0, and otherwise the mirrored key less so many low bits."""
    exact = exact_key(score)
    gap = np.float64(max(1.0 - score, _LEAST_GAP)).view(np.int64)
    halved = _HALF - (gap >> 1) if exact > _HALF else exact >> 1
    halved = (exact >> 1) + (_STRETCH >> 1) if exact >= _ONE else halved
    return halved >> (shift - 1) if shift else exact


@helper
def _as_probability(score: float) -> float:
    return min(max(np.float64(score), 0.0), 1.0)


@kernel
def _score_keys(scores: Array, shift: int, keys: Out) -> None:
    for i in range(len(scores)):
        keys[i] = _score_key(scores[i], shift)


def score_keys(scores: Array, shift: int) -> Array:
    keys = empty(len(scores), np.int64)
    over_rows(lambda rows: _score_keys(scores[rows], shift, keys[rows]), len(scores))
    return keys


def least_exact_scores(keys: Array, shift: int) -> Array:
    """The lowest score whose exact key, less `shift` low bits, is each of these."""
    edges = np.maximum(keys << shift, -_INFINITY)
    return np.asarray(np.copysign(np.abs(edges).view(np.float64), edges))


def least_scores(keys: Array, shift: int) -> Array:
    """The lowest score that has each key."""
    if not shift:
        return least_exact_scores(keys, 0)
    halved = np.maximum(keys << (shift - 1), -_INFINITY >> 1)
    above_one = halved >= (_ONE + _STRETCH) >> 1
    scores = least_exact_scores(halved - above_one * (_STRETCH >> 1), 1)
    mirrored = (halved > _HALF >> 1) & ~above_one
    gaps = ((_HALF - halved[mirrored]) << 1).view(np.float64)
    scores[mirrored] = 1 - np.floor(gaps * 2.0**53) / 2.0**53  # scores there are 2⁻⁵³ apart
    return scores


@kernel
def _sum_ties(
    rows: Array, positive: Array, ends_tie: Array, row_offsets: Array, keys: Array, scores: Array,
    weight: Array | None, count: Array | None, offsets: Out, cell_keys: Out, sums: Out,
) -> None:  # fmt: skip
    cell = np.uint64(0)
    for group in range(len(row_offsets) - 1):
        for i in range(np.uint64(row_offsets[group]), np.uint64(row_offsets[group + 1])):
            term = 1.0 if count is None else count[rows[i]]
            sums[cell, positive[i], 0] += term
            mass = term if weight is None else term * weight[rows[i]]
            sums[cell, positive[i], -1] += mass * _as_probability(scores[rows[i]])
            if weight is not None:
                for power in range(1, _WEIGHT_POWERS):
                    term *= weight[rows[i]]
                    sums[cell, positive[i], power] += term
            cell_keys[cell] = rows[i]  # a row for now, so that each cell reads just one key
            cell += np.uint64(ends_tie[i])
        offsets[group + 1] = cell
    for k in range(len(cell_keys)):
        cell_keys[k] = keys[np.uint64(cell_keys[k])]


@kernel
def _count_bins(
    scores: Array, positive: Array, row_offsets: Array, weight: Array | None, count: Array | None,
    shift: int, page_of: Out, places: Out, table: Out, offsets: Out, keys: Out, sums: Out,
) -> None:  # fmt: skip
    """Each exponent that occurs gets a page of `table`, which is bins by (class, sum).

    If the table fills, this stops and leaves the last offset at 0.
    """
    page_width, cell = max(_FRACTION_BITS - shift, 0), np.uint64(0)
    page_bins, entries = 1 << page_width, flattened(table)
    powers = 1 if weight is None else _WEIGHT_POWERS
    for group in range(len(row_offsets) - 1):
        used_bins = 0
        for exponent in range(_EXPONENTS):
            page_of[exponent] = -1
        for start in range(row_offsets[group], row_offsets[group + 1], len(places)):
            stop = min(start + len(places), row_offsets[group + 1])
            tile, classes = scores[start:stop], positive[start:]
            for i in range(len(tile)):
                key = _score_key(tile[i], shift)
                its_exponent = np.uint64((key >> page_width) + _EXPONENTS // 2)
                if page_of[its_exponent] < 0:
                    page_of[its_exponent] = used_bins
                    page = flattened(table[used_bins : used_bins + page_bins])
                    if (used_bins := used_bins + page_bins) > len(table):
                        return
                    for k in range(len(page)):
                        page[k] = 0
                its_bin = page_of[its_exponent] + (key & (page_bins - 1))
                places[i] = (2 * its_bin + (classes[i] & 1)) * (powers + 1)
                prefetch(entries, places[i])
            for i in range(len(tile)):
                term = 1.0 if count is None else count[start + i]
                mass = term if weight is None else term * weight[start + i]
                entries[places[i] + powers] += mass * _as_probability(tile[i])
                entries[places[i]] += term
                if weight is not None:
                    for power in range(1, powers):
                        term *= weight[start + i]
                        entries[places[i] + power] += term
        for exponent in range(_EXPONENTS - 1, -1, -1):
            if page_of[exponent] < 0:
                continue
            for fraction in range(page_bins - 1, -1, -1):
                entry = table[np.uint64(page_of[exponent] + fraction)]
                keys[cell] = ((exponent - _EXPONENTS // 2) << page_width) + fraction
                for k in range(len(entry)):
                    sums[cell, k] = entry[k]
                # The next bin overwrites this one if neither class has a row in it.
                cell += np.uint64(entry[0] + entry[len(entry) // 2] > 0)
        offsets[group + 1] = cell


def _sums_of_a_class(weight: Array | None) -> int:
    return (1 if weight is None else _WEIGHT_POWERS) + 1


def _binned(
    scores: Array, positive: Array, shift: int, offsets: Array,
    weight: Array | None, count: Array | None,
) -> Tally | None:  # fmt: skip
    """The tally without a sort, or None if the table would be too large to pay."""
    groups, width = len(offsets) - 1, _sums_of_a_class(weight)
    bins = min(2 * len(scores) // groups, _MOST_TABLE_BYTES // (2 * width * 8))
    if bins < max(_EXPONENTS, 1 << max(_FRACTION_BITS - shift, 0)):
        return None
    page_of, places = np.empty(_EXPONENTS, np.int32), np.empty(256, np.uint32)
    scratch = page_of, places, empty((bins, 2 * width))
    count_bins = partial(_count_bins, scores, positive, offsets, weight, count, shift, *scratch)
    tally = _filled(count_bins, groups, min(len(scores), groups * bins) + 1, (2, width))
    return tally if len(tally.keys) else None


def tally_scores(
    scores: Array, positive: Array, shift: int, offsets: Array,
    weight: Array | None, count: Array | None,
) -> Tally:  # fmt: skip
    """A cell for each score's key less its `shift` low bits, with negatives and positives apart."""
    if binned := _binned(scores, positive, shift, offsets, weight, count):
        return binned
    keys = score_keys(scores, shift)
    ordering = order_descending(keys, offsets, positive)
    cells = np.count_nonzero(ordering.ends_tie)
    sums = np.zeros((cells, 2, _sums_of_a_class(weight)))
    tally = Tally(np.zeros(len(offsets), np.int64), empty(cells, np.int64), sums)
    _sum_ties(*ordering, keys, scores, weight, count, *tally)
    return tally
