"""The two passes of one range of scores: collect and sort one class, then place the other."""

import math
from typing import NamedTuple, Self

import numpy as np

from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.inference.plan import Wanted
from fastevals.kernels.coding.codes import group_rows, joined, take
from fastevals.kernels.ranking.ordering import order_descending
from fastevals.kernels.ranking.placing import Within, copy_within, place, rows_within
from fastevals.kernels.ranking.score_sort import sort_scores
from fastevals.kernels.ranking.walking import SortedScores
from fastevals.passes.passes import Located, Sink
from fastevals.runtime.blocks import offsets_of, segment_of_each
from fastevals.runtime.pool import run

NEGATIVE, POSITIVE = range(2)
# A full collection keeps this share, so that it is seldom trimmed.
_KEPT_WHEN_FULL = 0.875


class Range(NamedTuple):
    """The scores of the class `side` up to `ceiling`, or the highest `most` of them."""

    wanted: Wanted
    side: int
    ceiling: float
    most: int
    groups: int


class Collection(Sink):
    """Holds the range's scores above a `floor`, which rises whenever there are too many.

    `totals` is groups by classes by (rows, weight), over all the scores. Weights are as given.
    """

    def __init__(self, score_range: Range) -> None:
        self.range, self.floor, self._size = score_range, -math.inf, 0
        self.totals = np.zeros((score_range.groups, 2, 2))
        self._columns: dict[str, Array] = {}

    def add(self, located: Located) -> None:
        inputs, design = located.items(self.range.wanted, weight_scale=1.0)
        is_positive, scores = inputs.truth, inputs.prediction.astype(float, copy=False)
        self.totals[located.groups] += _class_totals(is_positive, design)
        if self.floor == math.inf:
            return
        within = Within(self.range.side, math.nextafter(self.floor, math.inf), self.range.ceiling)
        if self.range.groups == 1 and design.mass is None:
            room = self._room_for("scores", scores)
            self._grow(copy_within(scores, is_positive, within, room))
            return
        rows = rows_within(scores, is_positive, within)
        columns = {"scores": scores, "weight": design.weight, "count": design.count}
        if self.range.groups > 1:
            columns["group"] = located.groups.astype(np.uint32)[segment_of_each(design.offsets)]
        self._append({name: take(c, rows) for name, c in columns.items() if c is not None})

    def absorb(self, later: Self) -> None:
        self.totals += later.totals
        self._raise_floor(later.floor)
        if later._columns:
            above = later._columns["scores"] > self.floor
            self._append({name: column[above] for name, column in later._columns.items()})

    def close(self) -> None:
        self._columns = {name: column[: self._size] for name, column in self._columns.items()}

    def _append(self, columns: dict[str, Array]) -> None:
        for name, column in columns.items():
            self._room_for(name, column)[:] = column
        self._grow(len(columns["scores"]))

    def _room_for(self, name: str, added: Array) -> Array:
        """Past the end of a column. Pages take no memory until they are written."""
        column, end = self._columns.get(name), self._size + len(added)
        if column is None or len(column) < end:
            longer = np.empty(self.range.most + 2 * len(added), added.dtype)
            longer[: self._size] = added[:0] if column is None else column[: self._size]
            self._columns[name] = column = longer
        return column[self._size : end]

    def _grow(self, added: int) -> None:
        self._size += added
        while self._size > self.range.most:
            scores = self._columns["scores"][: self._size]
            sample = np.sort(scores[:: max(len(scores) >> 16, 1)])
            dropped = 1 - _KEPT_WHEN_FULL * self.range.most / self._size
            self._raise_floor(float(sample[int(dropped * len(sample))]))

    def _raise_floor(self, floor: float) -> None:
        if floor <= self.floor:
            return
        self.floor, size, self._size = floor, self._size, 0
        for start in range(0, size, 1 << 20):  # in place, a block at a time
            block = slice(start, min(start + (1 << 20), size))
            above = self._columns["scores"][block] > floor
            kept = slice(self._size, self._size + int(np.count_nonzero(above)))
            for column in self._columns.values():
                column[kept] = column[block][above]
            self._size = kept.stop

    def sorted(self, weight_scale: float, weighted: bool, counted: bool) -> SortedScores:
        """This uses the collection up."""
        self.close()  # absorbing another left room at the end of each column
        columns, self._columns, groups = self._columns, {}, self.range.groups
        scores = columns.pop("scores", np.empty(0))
        if groups == 1 and not weighted and not counted and self._size:
            with_floor = np.empty(self._size + 1)
            with_floor[0] = self.floor
            sort_scores(scores, with_floor[1:])
            return SortedScores(with_floor, np.array([0, self._size + 1]), None, None)
        group = columns.get("group", np.zeros(self._size, np.uint32))
        rows, offsets = group_rows(group, groups)
        rows = take(rows, _ascending(take(scores, rows), offsets))

        def arranged(column: Array, at_floor: float) -> Array:
            return np.insert(take(column, rows), offsets[:-1], at_floor)

        return SortedScores(
            arranged(scores, self.floor),
            offsets_of(np.diff(offsets) + 1),
            arranged(columns["weight"], 0) / weight_scale if weighted else None,
            arranged(columns["count"], 0) if counted else None,
        )


def _ascending(scores: Array, offsets: Array) -> Array:
    return order_descending(-scores, offsets).rows if len(scores) else np.empty(0, np.uint32)


def _class_totals(is_positive: Array, design: Design) -> Array:
    if design.mass is None and design.groups == 1:
        positives = np.count_nonzero(is_positive)
        return np.array([[design.size - positives], [positives]], float)
    codes, size = joined((design.group_of_row, design.groups), (is_positive, 2))
    sums = [design.weight_sums(codes, size, power) for power in (0, 1)]
    return np.column_stack(sums).reshape(design.groups, 2, 2)


class Placement(NamedTuple):
    """`counter` is a type that holds any number of the rows."""

    range: Range
    among: SortedScores
    weight_scale: float
    counter: type[np.number]


class Placing(Sink):
    """`placed` and `at_floor` are as `walk` takes them."""

    def __init__(self, placement: Placement) -> None:
        self._placement: Placement | None = placement
        powers = 1 if placement.among.weight is None else 4
        # Few scores tie, and pages that are never written take no memory.
        self.placed = np.zeros((2, len(placement.among.scores), powers), placement.counter)
        self.at_floor = np.zeros((placement.range.groups, powers))
        # A merge reads all the sorted scores, so plain rows wait until they are many.
        self._waiting, self._sorted, self._size = np.empty(0), np.empty(0), 0

    def add(self, located: Located) -> None:
        assert self._placement
        (wanted, side, ceiling, most, groups), among, weight_scale, _ = self._placement
        inputs, design = located.items(wanted, weight_scale)
        is_positive, scores = inputs.truth, inputs.prediction.astype(float, copy=False)
        floor = float(among.scores[0])
        if not inputs.extent or inputs.extent.low <= floor:
            on_floor = rows_within(scores, is_positive, Within(side, floor, floor))
            self._add_at_floor(on_floor, design, located.groups)
        within = Within(1 - side, floor, ceiling)
        if groups == 1 and design.mass is None:
            if self._size + len(scores) > len(self._waiting):
                self._place_waiting()
            if len(scores) > len(self._waiting):
                self._waiting, self._sorted = np.empty((2, max(most // 4, 2 * len(scores))))
            self._size += copy_within(scores, is_positive, within, self._waiting[self._size :])
            return
        rows = rows_within(scores, is_positive, within)
        offsets = rows.searchsorted(design.offsets)
        rows = take(rows, _ascending(take(scores, rows), offsets))
        weight, count = (c if c is None else take(c, rows) for c in (design.weight, design.count))
        of_rows = take(scores, rows), offsets, weight, count
        place(among.scores, among.offsets, located.groups, *of_rows, self.placed)

    def _place_waiting(self) -> None:
        """In two halves that meet at a sorted score, so that no counter has two writers."""
        if not self._size:
            return
        assert self._placement
        among, scores = self._placement.among.scores, self._sorted[: self._size]
        sort_scores(self._waiting[: self._size], scores)
        cut, self._size = among.searchsorted(scores[len(scores) // 2], "right") - 1, 0
        first_above, only_group = scores.searchsorted(among[cut]), np.zeros(1, np.int64)

        def place_half(bounds: Array) -> None:
            place(among, bounds[:2], only_group, scores, bounds[2:], None, None, self.placed)

        halves = [0, cut + 1, 0, first_above], [cut, len(among), first_above, len(scores)]
        run(place_half, list(np.array(halves)))

    def _add_at_floor(self, rows: Array, design: Design, groups: Array) -> None:
        group = groups[design.offsets.searchsorted(rows, "right") - 1]
        sums = np.ones(len(rows)) if design.count is None else design.count[rows]
        for power in range(self.at_floor.shape[1]):
            self.at_floor[:, power] += np.bincount(group, sums, len(self.at_floor))
            sums = sums if design.weight is None else sums * design.weight[rows]

    def close(self) -> None:
        self._place_waiting()
        self._placement, self._waiting, self._sorted = None, np.empty(0), np.empty(0)

    def absorb(self, later: Self) -> None:
        self.placed += later.placed
        self.at_floor += later.at_floor
