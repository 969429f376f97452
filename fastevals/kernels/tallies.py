"""Tallies: cells in order of owner and then of descending key, each with a row of sums."""

from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.blocks import over_rows
from fastevals.kernels.jit import Out, helper, kernel
from fastevals.kernels.keys import key_of
from fastevals.kernels.memory import empty
from fastevals.kernels.ordering import order_descending

_MAGNITUDE = (1 << 63) - 1
_INFINITY = int(np.float64(np.inf).view(np.int64))


class Tally(NamedTuple):
    """`sums` is cells by sides by powers: the rows and, if weighted, Σw, Σw² and Σw³."""

    offsets: Array
    keys: Array
    sums: Array


@kernel
def _score_keys(scores: Array, shift: int, keys: Out) -> None:
    for i in range(len(scores)):
        keys[i] = key_of(np.float64(scores[i]).view(np.int64), _MAGNITUDE) >> shift


def least_scores(keys: Array, shift: int) -> Array:
    """The lowest score that has each key."""
    edges = np.maximum(keys << shift, -_INFINITY)
    return np.asarray(np.copysign(np.abs(edges).view(np.float64), edges))


@kernel
def _sum_ties(
    rows: Array, positive: Array, ends_tie: Array, groups: Array, keys: Array,
    weight: Array | None, count: Array | None, offsets: Out, cell_keys: Out, sums: Out,
) -> None:  # fmt: skip
    cell = np.uint64(0)
    for group in range(len(groups) - 1):
        for i in range(np.uint64(groups[group]), np.uint64(groups[group + 1])):
            term = 1.0 if count is None else count[rows[i]]
            sums[cell, positive[i], 0] += term
            if weight is not None:
                for power in range(1, 4):
                    term *= weight[rows[i]]
                    sums[cell, positive[i], power] += term
            cell_keys[cell] = rows[i]
            cell += np.uint64(ends_tie[i])
        offsets[group + 1] = cell
    for k in range(len(cell_keys)):
        cell_keys[k] = keys[np.uint64(cell_keys[k])]


def tally_scores(
    scores: Array, positive: Array, shift: int, offsets: Array,
    weight: Array | None, count: Array | None,
) -> Tally:  # fmt: skip
    """A cell for each score's key less its `shift` low bits, with negatives and positives apart."""
    keys = empty(len(scores), np.int64)
    over_rows(lambda rows: _score_keys(scores[rows], shift, keys[rows]), len(scores))
    ordering = order_descending(keys, offsets, positive)
    cells = np.count_nonzero(ordering.ends_tie)
    found = Tally(
        np.zeros(len(offsets), np.int64),
        empty(cells, np.int64),
        np.zeros((cells, 2, 1 if weight is None else 4)),
    )
    _sum_ties(*ordering, keys, weight, count, *found)
    return found


@helper
def _add_cell(source: Array, target: Array, fresh: bool) -> None:
    for k in range(len(target)):
        target[k] = source[k] + (0.0 if fresh else target[k])


@kernel
def _merge(
    a_offsets: Array, a_keys: Array, a_sums: Array, a_shift: int,
    b_offsets: Array, b_keys: Array, b_sums: Array, b_shift: int,
    offsets: Out, keys: Out, sums: Out,
) -> None:  # fmt: skip
    cells = 0
    for owner in range(len(offsets) - 1):
        a, b, first = a_offsets[owner], b_offsets[owner], cells
        a_end, b_end = a_offsets[owner + 1], b_offsets[owner + 1]
        while a < a_end or b < b_end:
            from_a = b == b_end or (a < a_end and a_keys[a] >> a_shift >= b_keys[b] >> b_shift)
            key = a_keys[a] >> a_shift if from_a else b_keys[b] >> b_shift
            fresh = cells == first or key != keys[cells - 1]
            cells += fresh
            keys[cells - 1] = key
            _add_cell(a_sums[a] if from_a else b_sums[b], sums[cells - 1], fresh)
            a, b = a + from_a, b + (not from_a)
        offsets[owner + 1] = cells


def merge_tallies(a: Tally, a_shift: int, b: Tally, b_shift: int) -> Tally:
    """Two tallies of the same owners as one, after dropping low bits of their keys."""
    most, shape = len(a.keys) + len(b.keys), a.sums.shape[1:]
    offsets, keys = np.zeros(len(a.offsets), np.int64), empty(most, np.int64)
    sums = empty((most, shape[0] * shape[1]))
    a_sums, b_sums = (own.sums.reshape(-1, sums.shape[1]) for own in (a, b))
    _merge(*a[:2], a_sums, a_shift, *b[:2], b_sums, b_shift, offsets, keys, sums)
    return Tally(offsets, keys[: offsets[-1]], sums[: offsets[-1]].reshape(-1, *shape))


def coarsened(tally: Tally, shift: int) -> Tally:
    nothing = Tally(np.zeros_like(tally.offsets), tally.keys[:0], tally.sums[:0])
    return merge_tallies(tally, shift, nothing, 0)


def shift_to_fit(tally: Tally, most: int) -> int:
    """The fewest low bits to drop for at most `most` cells, or 64 if no number will do."""
    room = most - (len(tally.offsets) - 1)
    if len(tally.keys) <= most or room < 0:
        return 0 if room >= 0 else 64
    # Neighbours stay apart for as long as a bit in which they differ is kept.
    gaps = (tally.keys[1:] ^ tally.keys[:-1]).view(np.uint64)
    gaps[tally.offsets[1:-1] - 1] = 0
    gaps.partition(len(gaps) - room - 1)
    return int(gaps[-room - 1]).bit_length()
