"""Ranked lists: where each relevant row stands in its query's, and what that is worth.

A short list needs no sort, since the rows above each relevant one can be counted. Tied rows give
the mean over their orders, by the formulas of McSherry and Najork (2008).
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.codes import group_rows, take
from fastevals.kernels.ranking.ordering import order_descending
from fastevals.runtime.blocks import offsets_of, over_rows, over_segments, segment_cuts
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run

# About what sorting a row costs, in comparisons.
_SORTING_COST = 128
_RELEVANT_ROW_COST = 8  # in rows that are only read, for sharing out the lists
_PROBED_ROWS = 1024
NO_CUT_OFF = 2**31


class Grouped(NamedTuple):
    """List k is `rows[offsets[k] : offsets[k + 1]]`, where None stands for the rows as they are.

    `list_of_code` and `sizes` are by code. A code that no row has is of size 0.
    """

    rows: Array | None
    offsets: Array
    list_of_code: Array
    sizes: Array


def run_offsets(*columns: Array) -> Array | None:
    """Those of the runs of rows that are equal in every column, if the runs are long."""

    def changes(rows: slice) -> Array:
        following = slice(rows.start + 1, rows.stop + 1)
        return np.asarray(reduce(np.logical_or, (c[following] != c[rows] for c in columns)))

    size = len(columns[0])
    if 2 * np.count_nonzero(changes(slice(0, min(size - 1, _PROBED_ROWS)))) > _PROBED_ROWS:
        return None
    starts = over_rows(lambda rows: np.flatnonzero(changes(rows)) + rows.start + 1, size - 1)
    return np.concatenate([[0], *starts, [size]])


def lists_in_place(codes_of_runs: Array, offsets: Array, size: int) -> Grouped | None:
    """A list for each run, unless some code has several."""
    sizes, list_of_code = np.zeros((2, size), np.int64)
    sizes[codes_of_runs] = np.diff(offsets)
    list_of_code[codes_of_runs] = np.arange(len(codes_of_runs))
    are_whole = np.count_nonzero(sizes) == len(codes_of_runs)
    return Grouped(None, offsets, list_of_code, sizes) if are_whole else None


def grouped_lists(codes: Array, size: int) -> Grouped:
    """A list for each code that occurs."""
    rows, offsets = group_rows(codes, size)
    sizes = np.diff(offsets)
    return Grouped(rows, offsets_of(sizes[sizes > 0]), np.cumsum(sizes > 0) - 1, sizes)


class Places(NamedTuple):
    """How many rows of its list are above a row, and how many tie with it, itself included."""

    above: Array
    tied: Array


@kernel
def _count_places(
    values: Array, offsets: Array, chosen: Array, chosen_offsets: Array, above: Out, tied: Out,
    first: int, last: int,
) -> None:  # fmt: skip
    for k in range(first, last):
        listed = values[offsets[k] : offsets[k + 1]]
        for j in range(chosen_offsets[k], chosen_offsets[k + 1]):
            value, higher, equal = chosen[j], 0, 0
            for i in range(len(listed)):
                higher += listed[i] > value
                equal += listed[i] == value
            above[j], tied[j] = higher, equal


@kernel
def _read_places(
    rows: Array, ends_tie: Array, offsets: Array, above: Out, tied: Out, first: int, last: int
) -> None:
    for k in range(first, last):
        start = offsets[k]
        for i in range(offsets[k], offsets[k + 1]):
            if ends_tie[i]:
                for row in rows[start : i + 1]:
                    above[row], tied[row] = start - offsets[k], i + 1 - start
                start = i + 1


def _places_by_sorting(values: Array, offsets: Array) -> Places:
    sizes, places = np.diff(offsets), Places(*empty((2, len(values)), np.int32))
    rows, _, ends_tie, offsets = order_descending(values, offsets_of(sizes[sizes > 0]))
    over_segments(partial(_read_places, rows, ends_tie, offsets, *places), offsets)
    return places


class Gain(IntEnum):
    """What is added up over the relevant rows of a list, down to a cut-off."""

    DISCOUNTED = 0
    HITS = 1
    PRECISIONS = 2
    RECIPROCAL_RANK = 3
    ANY_HIT = 4
    OUTRANKED = 5  # the rows below it that are not relevant, with no cut-off


@helper
def _worth_of(above: Any, ranks: Any, worths: Array, running: Array) -> Any:
    """Of so many ranks. A difference of sums loses digits, which one rank need not."""
    return worths[above] if ranks == 1 else running[above + ranks] - running[above]


@helper
def _of_first_hit(gain: int, above: Any, tied: Any, relevant: Any, shown: Any) -> float:
    """For the highest tie that has `relevant` rows, of which `shown` places make the cut."""
    total, none_yet = 0.0, 1.0
    for j in range(min(shown, tied - relevant + 1)):
        first_here = none_yet * relevant / (tied - j)
        total += first_here / (above + j + 1)
        none_yet *= (tied - j - relevant) / (tied - j)
    return total if gain == Gain.RECIPROCAL_RANK else 1 - none_yet


@kernel
def _add_gains(
    gain: int, cut_off: int, grades: Array, scores: Array, among_all: Places,
    among_relevant: Places, offsets: Array, sizes: Array, worths: Array, running: Array,
    totals: Out, first: int, last: int,
) -> None:  # fmt: skip
    """`worths` are the discounts or the reciprocal ranks, and `running` their sums so far."""
    for k in range(first, last):
        total = 0.0
        for j in range(offsets[k], offsets[k + 1]):
            above, tied = np.int64(among_all.above[j]), np.int64(among_all.tied[j])
            hits_above, hits_tied = among_relevant.above[j], among_relevant.tied[j]
            shown = min(cut_off - above, tied)
            if gain == Gain.OUTRANKED:
                others = sizes[k] - (offsets[k + 1] - offsets[k])
                total += others - (above - hits_above) - (tied - hits_tied) / 2
            elif shown <= 0 or scores[j] == -np.inf:
                continue
            elif gain == Gain.DISCOUNTED:
                total += grades[j] * _worth_of(above, shown, worths, running) / tied
            elif gain == Gain.HITS:
                total += shown / tied
            elif gain == Gain.PRECISIONS:
                density = (hits_tied - 1) / max(tied - 1, 1)
                reciprocals = _worth_of(above, shown, worths, running)
                excess = hits_above + 1 - density * (above + 1)
                total += (excess * reciprocals + density * shown) / tied
            elif hits_above == 0:
                total = _of_first_hit(gain, above, tied, hits_tied, shown)
                break
        totals[k] = total


@dataclass(frozen=True, eq=False)
class Relevant:
    """The relevant rows, list after list at `offsets`. `sizes` counts all the rows of each list."""

    grades: Array
    scores: Array
    offsets: Array
    sizes: Array
    among_all: Places
    among_relevant: Places
    by_grade: Places

    def gains(self, gain: Gain, cut_off: int = NO_CUT_OFF) -> Array:
        """By list."""
        return self._added(gain, cut_off, self.scores, self.among_all, self.among_relevant)

    def ideal_gains(self, cut_off: int = NO_CUT_OFF) -> Array:
        """The discounted gain of each list in the order of its grades."""
        return self._added(Gain.DISCOUNTED, cut_off, self.grades, self.by_grade, self.by_grade)

    def with_exponential_gains(self) -> "Relevant":
        """Each list's 2^grade - 1, over 2 to its greatest grade, so that none overflows."""
        counts = np.diff(self.offsets)
        greatest = np.maximum.reduceat(self.grades, self.offsets[:-1][counts > 0])
        scaled = np.exp2(self.grades - greatest.repeat(counts[counts > 0]))
        return replace(self, grades=scaled * -np.expm1(-np.log(2) * self.grades))

    def _added(
        self, gain: Gain, cut_off: int, scores: Array, among_all: Places, among_relevant: Places
    ) -> Array:
        ranks = np.arange(1.0, min(self.sizes.max(), cut_off) + 1)
        worths = 1 / np.log2(ranks + 1) if gain is Gain.DISCOUNTED else 1 / ranks
        running, totals = np.append(0.0, np.cumsum(worths)), np.empty(len(self.sizes))
        rows = self.grades, scores, among_all, among_relevant, self.offsets, self.sizes
        task = partial(_add_gains, int(gain), cut_off, *rows, worths, running, totals)
        over_segments(task, self.offsets * _RELEVANT_ROW_COST)
        return totals


@kernel
def _find_relevant(
    grades: Array, offsets: Array, counts: Out, rows: Out, first: int, last: int
) -> bool:
    """Whether the grades are all finite and not negative."""
    entry, are_valid = np.uint64(0), True
    for k in range(first, last):
        before = entry
        for row in range(np.uint64(offsets[k]), np.uint64(offsets[k + 1])):
            rows[entry], grade = row, grades[row]
            entry += np.uint64(grade > 0)
            are_valid &= (grade >= 0) & (grade - grade == 0)
        counts[k] = entry - before
    return are_valid


class RelevantRows(NamedTuple):
    """The relevant rows and their grades, list after list at `offsets`."""

    rows: Array
    grades: Array
    offsets: Array
    are_grades_valid: bool


def find_relevant(grades: Array, offsets: Array) -> RelevantRows:
    """The rows lie list after list, at `offsets`."""
    counts = np.empty(len(offsets) - 1, np.int64)

    def find(lists: tuple[int, int]) -> tuple[Array, Array, bool]:
        first, last = lists
        rows = empty(offsets[last] - offsets[first], np.uint32)
        are_valid = _find_relevant(grades, offsets, counts, rows, first, last)
        rows = rows[: counts[first:last].sum()]
        return rows, take(grades, rows), are_valid

    rows, of_rows, are_valid = zip(*run(find, list(pairwise(segment_cuts(offsets)))), strict=True)
    its_grades = np.concatenate(of_rows, dtype=float)
    return RelevantRows(np.concatenate(rows), its_grades, offsets_of(counts), all(are_valid))


def place_relevant(relevant: RelevantRows, scores: Array, offsets: Array) -> Relevant:
    """By score among all rows and among each other, and by grade. Long lists are sorted."""
    rows, grades, row_offsets, _ = relevant
    its_scores, sizes = take(scores, rows), np.diff(offsets)
    lists = [(scores, offsets), (its_scores, row_offsets), (grades, row_offsets)]

    def count(first: int, last: int) -> None:
        for listed, own, out in zip(lists, (its_scores, its_scores, grades), places, strict=True):
            _count_places(*listed, own, row_offsets, *out, first, last)

    if (sizes * np.diff(row_offsets).astype(float)).sum() > _SORTING_COST * len(scores):
        places = [_places_by_sorting(*listed) for listed in lists]
        places[0] = Places(*(take(of_all_rows, rows) for of_all_rows in places[0]))
    else:
        places = [Places(*empty((2, len(rows)), np.int32)) for _ in lists]
        over_segments(count, row_offsets * _RELEVANT_ROW_COST)
    return Relevant(grades, np.asarray(its_scores, float), row_offsets, sizes, *places)
