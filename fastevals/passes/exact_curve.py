"""A ROC curve that is walked from the top, a range of scores at a time, and never held whole.

The values are exact. Influence values and replicates come from a thinned copy of the curve.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from fastevals._estimates import Notes
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.inputs import Inputs
from fastevals.design.design import Design
from fastevals.kernels.ranking import walking
from fastevals.kernels.ranking.walking import SortedScores, Thinning, walk
from fastevals.kernels.resampling.curve import Reading, Swept
from fastevals.passes.sorted_class import Placing
from fastevals.runtime.blocks import segment_of_each
from fastevals.summaries.base import Items, Summary
from fastevals.summaries.merging import design_of_cells
from fastevals.summaries.rankings.rank_statistics import PartialArea, RankStatistic
from fastevals.summaries.rankings.summary import Ranking, Sweeps

# A group's curve has about twice its steps in cells, and never over this many times.
_MOST_CELLS_A_STEP = 12
_LEAST_STEPS = 64
# A curve of so few sorted rows for each step is kept whole.
_UNTHINNED_ROWS_A_STEP = 4


class _Cells(NamedTuple):
    """Stretches of the curve, with their lowest scores and their sums by class and power."""

    group: Array
    edges: Array
    sums: Array


class ExactCurve:
    """`totals` is groups by classes by (rows, weight). The thinned curve has about `steps`."""

    def __init__(
        self, statistics: Sequence[RankStatistic], totals: Array, side: int, steps: int
    ) -> None:
        self._max_fprs = [each.max_fpr for each in statistics if isinstance(each, PartialArea)]
        self._totals, self._side = totals, side
        self._readings = np.zeros((len(totals), walking.PARTIAL_AREAS + len(self._max_fprs)))
        self._cells: list[_Cells] = []
        rows = totals[:, :, 0].sum(axis=1)
        self._steps = np.maximum(steps * rows / rows.sum(), _LEAST_STEPS)
        self._thinned = totals[:, side, 0].sum() > _UNTHINNED_ROWS_A_STEP * steps

    def walk(self, among: SortedScores, placed: Placing) -> None:
        """Down the next range."""
        groups, powers = placed.at_floor.shape
        most = 2 * len(among.scores) + groups
        if self._thinned:
            most = min(most, int(_MOST_CELLS_A_STEP * self._steps.sum()))
        thinning = Thinning(
            self._thinned / self._steps, np.minimum(_LEAST_STEPS / self._steps, 0.25)
        )
        offsets, sums = np.zeros(groups + 1, np.int64), np.zeros((most, 2, powers))
        edges, open_below = np.empty(most), np.empty(most, bool)
        walk(
            *among, self._side, placed.placed, placed.at_floor,
            np.ascontiguousarray(self._totals[:, :, 1]), np.array(self._max_fprs, float), thinning,
            self._readings, np.empty(powers), offsets, edges, open_below, sums,
        )  # fmt: skip
        occupied = np.flatnonzero(sums[: offsets[-1], :, 0].any(axis=1))
        edges = edges[occupied]
        edges = np.where(open_below[occupied], np.nextafter(edges, math.inf), edges)
        self._cells.append(_Cells(segment_of_each(offsets)[occupied], edges, sums[occupied]))

    def thinned(self, groups: Design, classes: Classes) -> Ranking:
        """Its items are the classes of the cells. `groups` has a counted row for each group."""
        group, edges, sums = map(np.concatenate, zip(*self._cells, strict=True))
        order = np.argsort(group, kind="stable")
        sums = sums[order].reshape(-1, sums.shape[2])
        entries = np.flatnonzero(sums[:, 0])
        cell, is_positive = order[entries // 2], (entries % 2).astype(np.uint8)
        inputs = Inputs.of(is_positive, edges[cell], classes=classes)
        return Ranking(Items(inputs, design_of_cells(groups, group[cell], sums[entries])))

    @property
    def totals(self) -> Swept:
        columns = (walking.TP, walking.FP, walking.AREA, walking.PRECISION_AREA)
        return Swept(*(self._readings[:, [column]] for column in columns))

    def read(self, reading: Reading, share: float | Array = 1.0) -> Array:
        if reading is Reading.WIDEST_GAP:
            return self._readings[:, [walking.WIDEST_GAP]]
        return self._readings[:, [walking.PARTIAL_AREAS + self._max_fprs.index(float(share))]]


class ExactValues(Summary[RankStatistic]):
    def __init__(self, curve: ExactCurve, thinned: Ranking) -> None:
        self._curve, self._thinned = curve, thinned
        self.design, self.classes = thinned.design, thinned.classes

    def value(self, statistic: RankStatistic) -> Array:
        return statistic.of_sweeps(cast(Sweeps, self._curve))[:, None]

    def notes(self, statistic: RankStatistic) -> Notes:
        return self._thinned.notes(statistic)
