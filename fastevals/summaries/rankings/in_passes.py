"""Rankings of a source that can be read again.

A whole curve is found a range of scores at a time. Each range takes two passes: one collects and
sorts a class, and the next places the other among it. The curve is walked from the top and never
held whole. Its values are exact, and influence values and replicates come from a thinned copy.

A quantile, or a cut, needs the curve exact only near one place. One pass tallies the scores, in
bins if they are too many. The next tallies again only the bins around those places, until each
cell there is one score.
"""

import math
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self, cast

import numpy as np

from fastevals._estimates import Notes
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.inputs import Inputs
from fastevals.design.design import Design
from fastevals.kernels.coding.codes import group_rows, joined, take
from fastevals.kernels.ranking import walking
from fastevals.kernels.ranking.ordering import order_descending
from fastevals.kernels.ranking.score_tallies import Tally, tally_scores
from fastevals.kernels.ranking.walking import SortedScores, place, rows_within, sort_scores, walk
from fastevals.kernels.resampling.curve import Reading, Swept
from fastevals.runtime.blocks import offsets_of, segment_of_each
from fastevals.runtime.pool import run
from fastevals.summaries.base import Fold, FurtherPass, Items, Outline, Passes, S, Summary
from fastevals.summaries.merging import design_of_cells
from fastevals.summaries.rankings.score_bins import ScoreBins
from fastevals.summaries.rankings.summary import NEGATIVE, POSITIVE, CurveStatistic, Ranking, Sweeps
from fastevals.summaries.recentred import Recentred

# A plain score is held twice while it is sorted, then once with its counter and waiting rows.
# Others also take a sort's scratch, and sums.
_BYTES_A_PLAIN_SCORE, _BYTES_A_SCORE, _BYTES_A_WEIGHTED_SCORE = 16, 64, 112
# A full collection keeps this share, so that it is seldom trimmed.
_KEPT_WHEN_FULL = 0.875
# The steps of all the thinned curves. Each cell costs a draw in every replicate.
_STEPS, _STEPS_IF_RESAMPLED, _LEAST_STEPS_A_CURVE = 2**17, 2**12, 2**10
# A group's curve has about twice its steps in cells, and never over this many times.
_MOST_CELLS_A_STEP = 12
_LEAST_STEPS = 64
# A curve of so few sorted rows for each step is kept whole.
_UNTHINNED_ROWS_A_STEP = 4
_BYTES_A_CELL, _BYTES_A_WEIGHTED_CELL = 256, 512  # of a tally, with the copies that a merge makes
_LEAST_BINS_A_GROUP = 256
_MOST_EXACT_ROWS = 2**20
# In √n rows either way, which is six standard errors of a median's rank.
_LEAST_REACH = 3


def _steps_of(outline: Outline) -> int:
    """About how many the curves of all the groups may keep."""
    steps = _STEPS_IF_RESAMPLED if outline.resampled else _STEPS
    return max(steps // (1 + outline.others), _LEAST_STEPS_A_CURVE)


def top_collection(outline: Outline) -> Callable[[], "Collection"]:
    """Of the highest positives, as many as there is room for."""
    design = outline.design
    if design.weight is not None:
        size = _BYTES_A_WEIGHTED_SCORE
    else:
        size = _BYTES_A_SCORE if design.groups > 1 or outline.counted else _BYTES_A_PLAIN_SCORE
    most = max(outline.most_bytes // size, 4)
    return partial(Collection, ScoreRange(POSITIVE, math.inf, most, design.groups))


def ranking_in_passes(
    statistics: Sequence[CurveStatistic], max_fprs: list[float], outline: Outline
) -> Passes:
    """`max_fprs` are the limits of the partial areas among the statistics."""
    design, collection = outline.design, outline.first
    outline = outline._replace(first=None)
    collection = collection or (yield FurtherPass(top_collection(outline), "Sorting one class"))
    assert isinstance(collection, Collection)
    scores, totals = collection.range, collection.totals / [1, design.weight_scale]
    negatives, positives = totals[:, :, 0].sum(axis=0)
    # Precision changes with every positive, so for it they must be the sorted class.
    is_free = not any(statistic.needs_precision for statistic in statistics)
    if is_free and collection.floor > -math.inf and 2 * negatives < positives:
        scores, collection = scores._replace(side=NEGATIVE), None

    curve = ExactCurve(max_fprs, totals, scores.side, _steps_of(outline))
    floor = math.inf
    while floor > -math.inf:
        if collection is None:
            collection = yield FurtherPass(partial(Collection, scores), "Sorting one class")
        among, collection = collection.sorted(), None
        new_placing = partial(Placing, scores, among, outline)
        curve.walk(among, (yield FurtherPass(new_placing, "Placing the other class")))
        floor = float(among.scores[0])
        scores = scores._replace(ceiling=math.nextafter(floor, -math.inf))
        del among, new_placing
    thinned, swept = Cells.joined(curve.cells).ranking(design, outline.classes), cast(Sweeps, curve)
    return Recentred(ExactValues(lambda statistic: statistic.of_sweeps(swept), thinned), thinned)


class ScoreRange(NamedTuple):
    """The scores of the class `side` up to `ceiling`, or the highest `most` of them."""

    side: int
    ceiling: float
    most: int
    groups: int

    def by_class(self, own: float, other: float) -> Array:
        return np.array([other, own] if self.side else [own, other])


class Collection(Fold):
    """Holds the range's scores above a `floor`, which rises whenever there are too many.

    `totals` is groups by classes by (rows, weight), over all the scores. Weights are as given.
    """

    def __init__(self, score_range: ScoreRange) -> None:
        self.range, self.floor, self._size = score_range, -math.inf, 0
        self.totals = np.zeros((score_range.groups, 2, 2))
        self._columns: dict[str, Array] = {}

    def add(self, items: Items, groups: Array) -> None:
        inputs, design = items
        is_positive, scores = inputs.truth, inputs.prediction.astype(float, copy=False)
        self.totals[groups] += _class_totals(is_positive, design) * [1, design.weight_scale]
        if self.floor == math.inf:
            return
        highs = self.range.by_class(self.range.ceiling, math.nan)
        rows = rows_within(scores, is_positive, math.nextafter(self.floor, math.inf), highs)
        chosen = {"scores": take(scores, rows)}
        if self.range.groups > 1:
            chosen["group"] = groups.astype(np.uint32)[segment_of_each(design.offsets)[rows]]
        self._append(chosen)

    def absorb(self, later: Self) -> None:
        self.totals += later.totals
        self._raise_floor(later.floor)
        if later._columns:
            above = later._columns["scores"] > self.floor
            self._append({name: column[above] for name, column in later._columns.items()})

    def close(self) -> None:
        self._columns = {name: column[: self._size] for name, column in self._columns.items()}

    def _append(self, columns: dict[str, Array]) -> None:
        """Pages take no memory until they are written."""
        start, self._size = self._size, self._size + len(columns["scores"])
        for name, added in columns.items():
            column = self._columns.get(name, added[:0])
            if len(column) < self._size or name not in self._columns:
                self._columns[name] = np.empty(self.range.most + 2 * len(added), added.dtype)
                self._columns[name][:start] = column[:start]
            self._columns[name][start : self._size] = added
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

    def sorted(self) -> SortedScores:
        """This uses the collection up."""
        self.close()  # absorbing another left room at the end of each column
        columns, self._columns, groups = self._columns, {}, self.range.groups
        scores = columns.pop("scores", np.empty(0))
        if groups == 1 and self._size:
            with_floor = np.empty(self._size + 1)
            with_floor[0] = self.floor
            sort_scores(scores, with_floor[1:])
            return SortedScores(with_floor, np.array([0, self._size + 1]))
        rows, offsets = group_rows(columns.get("group", np.empty(0, np.uint32)), groups)
        scores = take(scores, rows)
        with_floors = np.insert(take(scores, _ascending(scores, offsets)), offsets[:-1], self.floor)
        return SortedScores(with_floors, offsets_of(np.diff(offsets) + 1))


def _ascending(scores: Array, offsets: Array) -> Array:
    return order_descending(-scores, offsets).rows if len(scores) else np.empty(0, np.uint32)


def _class_totals(is_positive: Array, design: Design) -> Array:
    if design.mass is None and design.groups == 1:
        positives = np.count_nonzero(is_positive)
        return np.array([[design.size - positives], [positives]], float)
    codes, size = joined((design.group_of_row, design.groups), (is_positive, 2))
    sums = [design.weight_sums(codes, size, power) for power in (0, 1)]
    return np.column_stack(sums).reshape(design.groups, 2, 2)


class Placing(Fold):
    """`placed` is as `walk` takes it, in a type that can count all the rows of the source."""

    def __init__(self, scores: ScoreRange, among: SortedScores, outline: Outline) -> None:
        self._range, self._among, design = scores, among, outline.design
        self.are_rows = design.weight is None and not outline.counted
        counter = np.uint32 if self.are_rows and design.rows_per_group.sum() < 2**32 else float
        # Few scores tie, and pages that are never written take no memory.
        self.placed = np.zeros((3, len(among.scores), 1 if design.weight is None else 4), counter)
        # A merge reads all the sorted scores, so plain rows wait until they are many.
        self._waiting, self._sorted, self._size = np.empty(0), np.empty(0), 0

    def add(self, items: Items, groups: Array) -> None:
        (inputs, design), (side, ceiling, most, all_groups) = items, self._range
        is_positive, scores = inputs.truth, inputs.prediction.astype(float, copy=False)
        floor = float(self._among.scores[0])
        if all_groups > 1 or not self.are_rows:
            highs = self._range.by_class(floor if self.are_rows else ceiling, ceiling)
            rows = rows_within(scores, is_positive, floor, highs)
            offsets = rows.searchsorted(design.offsets)
            rows = take(rows, _ascending(take(scores, rows), offsets))
            is_own, weight, count = (
                None if column is None else take(column, rows)
                for column in (is_positive == side, design.weight, design.count)
            )
            scores = take(scores, rows)
            place(*self._among, groups, scores, offsets, is_own, weight, count, self.placed)
            return
        self.placed[walking.OWN, 0, 0] += np.count_nonzero(is_positive[scores == floor] == side)
        rows = rows_within(scores, is_positive, floor, self._range.by_class(math.nan, ceiling))
        if self._size + len(rows) > len(self._waiting):
            self._place_waiting()
        if len(rows) > len(self._waiting):
            self._waiting, self._sorted = np.empty((2, max(most // 4, 2 * len(scores))))
        take(scores, rows, out=self._waiting[self._size :][: len(rows)])
        self._size += len(rows)

    def _place_waiting(self) -> None:
        """In two halves that meet at a sorted score, so that no counter has two writers."""
        if not self._size:
            return
        among, scores = self._among.scores, self._sorted[: self._size]
        sort_scores(self._waiting[: self._size], scores)
        cut, self._size = among.searchsorted(scores[len(scores) // 2], "right") - 1, 0
        first_above, only_group = scores.searchsorted(among[cut]), np.zeros(1, np.int64)

        def place_half(bounds: Array) -> None:
            place(among, bounds[:2], only_group, scores, bounds[2:], None, None, None, self.placed)

        halves = [0, cut + 1, 0, first_above], [cut, len(among), first_above, len(scores)]
        run(place_half, list(np.array(halves)))

    def close(self) -> None:
        self._place_waiting()
        del self._among, self._waiting, self._sorted

    def absorb(self, later: Self) -> None:
        self.placed += later.placed


class Cells(NamedTuple):
    """Stretches of the groups' curves, with their ranges of scores and sums by class and power."""

    group: Array
    least: Array
    greatest: Array
    sums: Array

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        """Group after group, and from the highest scores down."""
        cells = cls(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.lexsort([-cells.least, cells.group])
        return cls(*(column[order] for column in cells))

    def ranking(self, groups: Design, classes: Classes) -> Ranking:
        """Its items are the classes of the cells. `groups` has a counted row for each group."""
        cell, is_positive = self.sums[:, :, 0].nonzero()
        inputs = Inputs.of(is_positive.astype(np.uint8), self.least[cell], classes=classes)
        design = design_of_cells(groups, self.group[cell], self.sums[cell, is_positive])
        ranking = Ranking(Items(inputs, design))
        ranking.greatest_scores = self.greatest[cell]
        return ranking


class ExactCurve:
    """`totals` is groups by classes by (rows, weight). The thinned curve has about `steps`."""

    def __init__(self, max_fprs: list[float], totals: Array, side: int, steps: int) -> None:
        self._max_fprs, self._totals, self._side = max_fprs, totals, side
        self._readings = np.zeros((len(totals), walking.PARTIAL_AREAS + len(self._max_fprs)))
        self.cells: list[Cells] = []
        rows = totals[:, :, 0].sum(axis=1)
        self._steps = np.maximum(steps * rows / rows.sum(), _LEAST_STEPS)
        self._thinned = totals[:, side, 0].sum() > _UNTHINNED_ROWS_A_STEP * steps

    def walk(self, among: SortedScores, placed: Placing) -> None:
        """Down the next range."""
        groups, powers = len(self._totals), placed.placed.shape[2]
        most = 2 * len(among.scores) + groups
        if self._thinned:
            most = min(most, int(_MOST_CELLS_A_STEP * self._steps.sum()))
        thinning = self._thinned / self._steps, np.minimum(_LEAST_STEPS / self._steps, 0.25)
        offsets, sums = np.zeros(groups + 1, np.int64), np.zeros((most, 2, powers))
        walk(
            *among, self._side, placed.are_rows, placed.placed,
            np.ascontiguousarray(self._totals[:, :, 1]), np.array(self._max_fprs, float), *thinning,
            self._readings, offsets, edges := np.empty(most), sums,
        )  # fmt: skip
        occupied = np.flatnonzero(sums[: offsets[-1], :, 0].any(axis=1))
        edges = edges[occupied]
        self.cells.append(Cells(segment_of_each(offsets)[occupied], edges, edges, sums[occupied]))

    @property
    def totals(self) -> Swept:
        columns = (walking.TP, walking.FP, walking.AREA, walking.PRECISION_AREA)
        return Swept(*(self._readings[:, [column]] for column in columns))

    def read(self, reading: Reading, share: float | Array = 1.0) -> Array:
        if reading is Reading.WIDEST_GAP:
            return self._readings[:, [walking.WIDEST_GAP]]
        return self._readings[:, [walking.PARTIAL_AREAS + self._max_fprs.index(float(share))]]


class ExactValues(Summary[S]):
    """Values that no summary of `coarse` cells could give."""

    def __init__(self, value_of: Callable[[S], Array], coarse: Summary[S]) -> None:
        self._value_of, self._coarse = value_of, coarse
        self.design, self.classes = coarse.design, coarse.classes

    def value(self, statistic: S) -> Array:
        return self._value_of(statistic)[:, None]

    def notes(self, statistic: S) -> Notes:
        return self._coarse.notes(statistic)


Place = Callable[[Ranking], Array]
"""For each group, the step of its curve that must be exact, counted from 0, or -1 for none."""


class ScoreTally(Fold):
    """At most `most` cells, of the rows in any `windows`: (low, high) by places by groups."""

    def __init__(self, groups: int, most: int, windows: Array | None = None) -> None:
        self._groups, self._most, self._windows = groups, most, windows
        self.bins: ScoreBins | None = None

    def add(self, items: Items, groups: Array) -> None:
        (is_positive, scores), design = items.inputs.columns, items.design
        weight, count, offsets = design.weight, design.count, design.offsets
        if self._windows is not None:
            group, inside = groups[segment_of_each(offsets)], np.zeros(design.size, bool)
            for low, high in self._windows.swapaxes(0, 1):
                inside |= (scores >= low[group]) & (scores <= high[group])
            if not len(rows := np.flatnonzero(inside)):
                return
            scores, is_positive = scores[rows], is_positive[rows]
            offsets = rows.searchsorted(offsets)
            weight, count = (None if column is None else column[rows] for column in (weight, count))
        shift, sizes = self.bins.shift if self.bins else 0, np.zeros(self._groups, np.int64)
        tally = tally_scores(scores, is_positive, shift, offsets, weight, count)
        sizes[groups] = np.diff(tally.offsets)
        self._merge(ScoreBins(Tally(offsets_of(sizes), tally.keys, tally.sums[:, :, :-1]), shift))

    def absorb(self, later: Self) -> None:
        if later.bins:
            self._merge(later.bins)

    def _merge(self, bins: ScoreBins) -> None:
        bins = self.bins.merged_with(bins) if self.bins else bins
        of_groups_seen = bins.tally._replace(offsets=np.unique(bins.tally.offsets))
        self.bins = bins.at_shift(ScoreBins(of_groups_seen, bins.shift).shift_for(self._most))

    def cells(self) -> Cells:
        assert self.bins
        offsets, _, sums = self.bins.tally
        return Cells(segment_of_each(offsets), self.bins.least, self.bins.greatest, sums)


def _room(outline: Outline) -> int:
    weighted = outline.design.weight is not None
    return outline.most_bytes // (_BYTES_A_WEIGHTED_CELL if weighted else _BYTES_A_CELL)


def _whole_tally(outline: Outline) -> Callable[[], ScoreTally]:
    groups = outline.design.groups
    most = max(min(_steps_of(outline), _room(outline)), _LEAST_BINS_A_GROUP * groups)
    return partial(ScoreTally, groups, most)


def first_tally(outline: Outline) -> Callable[[], ScoreTally] | None:
    """Weights must wait for a common scale, lest their cubes overflow."""
    return _whole_tally(outline) if outline.design.weight is None else None


def zoomed(places: Sequence[Place], outline: Outline) -> Generator[FurtherPass, Any, Ranking]:
    """Its items are the classes of its cells, at their lowest scores."""
    design, tally = outline.design, outline.first
    tally = tally or (yield FurtherPass(_whole_tally(outline), "Counting the scores"))
    assert isinstance(tally, ScoreTally)
    allowed = (
        _steps_of(outline) if outline.resampled else min(_MOST_EXACT_ROWS, _room(outline) // 2)
    )
    roots = np.sqrt(design.rows_per_group)
    reach = roots * max(allowed / (2 * len(places) * roots.sum()), _LEAST_REACH)
    # Those rows fit, with room to split the bins at the ends. So each pass gains on the last.
    most = int(len(places) * (2 * reach + _LEAST_BINS_A_GROUP).sum())
    cells = tally.cells()
    while True:
        ranking = cells.ranking(design, outline.classes)
        near = [_near(cells, place(ranking), reach) for place in places]
        opened = np.any([chosen for chosen, _ in near], axis=0)
        if (cells.least == cells.greatest)[opened].all():
            return ranking
        windows = np.stack([window for _, window in near], axis=1)
        new_tally = partial(ScoreTally, design.groups, most, windows)
        tally = yield FurtherPass(new_tally, "Looking closer")
        cells = Cells.joined([Cells(*(column[~opened] for column in cells)), tally.cells()])


def _near(cells: Cells, steps: Array, reach: Array) -> tuple[Array, Array]:
    """The cells within `reach` rows of each group's step, and their (low, high) scores by group."""
    offsets = cells.group.searchsorted(np.arange(len(steps) + 1))
    above, cell = offsets_of(cells.sums[:, :, 0].sum(axis=1).astype(np.int64)), offsets[:-1] + steps
    first = np.maximum(above.searchsorted(above[cell] - reach, "right") - 1, offsets[:-1])
    last = np.minimum(above.searchsorted(above[cell + 1] + reach), offsets[1:]) - 1
    window = np.where(steps < 0, np.nan, [cells.least[last], cells.greatest[first]])
    low, high = window[:, cells.group]
    return (cells.least >= low) & (cells.least <= high), window
