"""Ranking rows among a set of scores in about constant time each, with almost no sorting.

A guide table (Chen and Asau, 1974) cuts the range of the scores into equal slots, highest first.
The scores lie slot after slot, unsorted within each, and a row is compared with all those of its
slot at once, in vector lanes. Only a crowd, which is a slot of more scores than lanes, is sorted.

A row's step is twice the number of places above it, and one more if it ties with a score.
"""

from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.runtime.intrinsics import ROW_WIDTH, count_above, count_equal, load_row
from fastevals.runtime.jit import Written, helper, kernel
from fastevals.runtime.memory import empty

TILE_ROWS = 512
_HUGE = 1e300  # the difference of two smaller numbers is finite
_SLOTS_A_SCORE = 2
_LOW, _HIGH, _IN_LOG_ODDS, _TOP, _SLOTS_A_UNIT, _LAST_SLOT, _SIZE = range(7)
_ONE = np.uint64(1)


class Guide(NamedTuple):
    """A slot's scores lie in `scores` from its entry in `starts` on. The rest is scratch.

    NaN, which no row passes or ties with, follows the last score and stands in for a repeat.
    """

    scale: Array
    starts: Array
    scores: Array
    slots: Array
    crowds: Array

    @classmethod
    def with_room(cls, size: int) -> "Guide":
        starts, slots = empty(_SLOTS_A_SCORE * size + 2, np.uint32), empty(size, np.uint32)
        crowds = np.empty(size // ROW_WIDTH + 1, np.uint32)
        return cls(np.empty(_SIZE + 1), starts, empty(size + ROW_WIDTH), slots, crowds)

    @classmethod
    def to(cls, scores: Array) -> "Guide":
        """`scores` are float64."""
        _lay_out(scores, guide := cls.with_room(len(scores)))
        return guide


@helper
def _leading_bits(distance: float) -> Any:
    return np.int32(np.float64(distance if distance > 0 else 0.0).view(np.uint64) >> np.uint64(32))


@helper
def _log_odds(score: float, low: float, high: float) -> Any:
    """A float's bits rise about as its logarithm does, which parts scores that crowd at an end."""
    return np.float64(np.int32(_leading_bits(score - low) - _leading_bits(high - score)))


@helper
def _slot(position: float, top: float, slots_a_unit: float, last_slot: float) -> Any:
    slot = (top - position) * slots_a_unit
    slot = slot if slot > 0 else 0.0  # which also gives a slot to a NaN that is written meanwhile
    return np.int32(slot if slot < last_slot else last_slot)


@helper
def find_slots(scores: Array, guide: Guide, slots: Array) -> None:
    scale = guide.scale
    low, high, top = scale[_LOW], scale[_HIGH], scale[_TOP]
    slots_a_unit, last_slot = scale[_SLOTS_A_UNIT], scale[_LAST_SLOT]
    if scale[_IN_LOG_ODDS]:
        for i in range(len(scores)):
            slots[i] = _slot(_log_odds(scores[i], low, high), top, slots_a_unit, last_slot)
    else:
        for i in range(len(scores)):
            slots[i] = _slot(scores[i], top, slots_a_unit, last_slot)


@helper
def _range_inside(scores: Array, below: float, above: float) -> tuple[float, float]:
    """Of the scores strictly between two others. With none, its ends are the wrong way round."""
    low, high = above, below
    for i in range(len(scores)):
        score = scores[i]
        as_low, as_high = score if score > below else above, score if score < above else below
        low, high = as_low if as_low < low else low, as_high if as_high > high else high
    return low, high


@helper
def _count_slots(scores: Array, bottom: float, top: float, guide: Guide) -> tuple[int, int]:
    """Leaves each slot's end in `starts`. Returns the number of crowds, and of scores in them."""
    starts, last_slot = guide.starts, _SLOTS_A_SCORE * len(scores)
    guide.scale[_TOP], guide.scale[_LAST_SLOT] = top, last_slot
    guide.scale[_SLOTS_A_UNIT] = min(last_slot / (top - bottom), _HUGE) if top > bottom else 1.0
    find_slots(scores, guide, guide.slots)
    for slot in range(np.uint64(last_slot + 2)):
        starts[slot] = 0
    for i in range(len(scores)):
        starts[guide.slots[i]] += 1
    crowds = crowded = end = 0
    for slot in range(np.uint64(last_slot + 2)):
        size = starts[slot]
        starts[slot] = end = end + size
        if size > ROW_WIDTH:
            guide.crowds[crowds], crowds, crowded = slot, crowds + 1, crowded + size
    return crowds, crowded


@helper
def _drop_repeats(scores: Array) -> Any:
    """Keep the first of equal neighbours, and return how many are kept. NaN fills the rest."""
    kept, latest = np.uint64(0), np.nan
    for i in range(len(scores)):
        score, scores[i] = scores[i], np.nan
        if score != latest:
            scores[kept], kept, latest = score, kept + _ONE, score
    return kept


@helper
def _shell_sort(scores: Array) -> None:
    gap = len(scores)
    while gap > 1:
        gap = max(gap * 3 // 8, 1)
        for i in range(gap, len(scores)):
            score, place = scores[i], i
            while place >= gap and scores[place - gap] < score:
                scores[place], place = scores[place - gap], place - gap
            scores[place] = score


@helper
def lay_out(scores: Array, guide: Guide) -> None:
    """The slots are equal in the scores themselves or, if that crowds them, in their log odds."""
    starts, scale, size = guide.starts, guide.scale, len(scores)
    bottom, top = low, high = _range_inside(scores, -_HUGE, _HUGE)
    low, high = min(low, _HUGE), max(high, -_HUGE)
    scale[_LOW], scale[_HIGH], scale[_SIZE] = low, high, size
    for in_log_odds in range(2):
        scale[_IN_LOG_ODDS] = in_log_odds
        crowds, crowded = _count_slots(scores, bottom, top, guide)
        if in_log_odds or crowded <= size // 4 or low >= high:
            break
        bottom, top = _range_inside(scores, low, high)  # the ends' own log odds are infinite
        bottom, top = _log_odds(bottom, low, high), _log_odds(top, low, high)
    for i in range(size):
        slot = guide.slots[i]
        starts[slot] = place = starts[slot] - np.uint32(1)
        guide.scores[place] = scores[i]
    for place in range(size, size + ROW_WIDTH):
        guide.scores[place] = np.nan
    for slot in guide.crowds[:crowds]:
        crowd = guide.scores[starts[slot] : starts[slot + _ONE]]
        crowd = crowd[: _drop_repeats(crowd)]
        _shell_sort(crowd)
        _drop_repeats(crowd)


@kernel
def _lay_out(scores: Array, guide: Written[Guide]) -> None:
    lay_out(scores, guide)


@helper
def _galloped(scores: Array, first: Any, end: Any, score: float) -> Any:
    """The first place from `first` on that is not above `score`, by doubling and then halving."""
    stride = _ONE
    while scores[min(first + stride - _ONE, end)] > score:
        first, stride = first + stride, stride + stride
    while stride > _ONE:
        stride >>= _ONE
        first += stride * np.uint64(scores[min(first + stride - _ONE, end)] > score)
    return first


@helper
def find_steps(rows: Array, guide: Guide, steps: Array) -> None:
    """Of these rows' scores."""
    starts, scores, end = guide.starts, guide.scores, np.uint64(guide.scale[_SIZE])
    find_slots(rows, guide, steps)
    for i in range(len(rows)):
        score, place = np.float64(rows[i]), np.uint64(starts[steps[i]])
        lanes = load_row(scores, np.int64(place))
        above = count_above(lanes, score)
        place += above
        if above == ROW_WIDTH:
            place = _galloped(scores, place, end, score)
            lanes = load_row(scores, np.int64(place))
        steps[i] = place + place + np.uint64(count_equal(lanes, score) != 0)
