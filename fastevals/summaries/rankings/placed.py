"""A ranking of independent rows that sorts only one class, unless each row's effect is needed."""

import math
from collections.abc import Sequence

import numpy as np

from fastevals._estimates import Notes
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import Inputs
from fastevals.design.design import Design
from fastevals.kernels.ranking.curve import Curve
from fastevals.kernels.ranking.ordering import Ordering
from fastevals.kernels.ranking.runs import runs_of
from fastevals.kernels.ranking.slopes import slope_powers_of
from fastevals.kernels.resampling.curve import counted_runs
from fastevals.summaries.base import Items
from fastevals.summaries.rankings.summary import Curves, CurveStatistic, Ranking

_NEGATIVES, _POSITIVES = range(2)


def ranking_of(items: Items) -> Ranking:
    """Integer scores are sorted whole, since they may not fit a float."""
    inputs, design = items
    are_rows = design.dependence.rows_are_units and design.unevenness is None
    if are_rows and inputs.prediction.dtype.kind == "f":
        return PlacedRanking(items)
    return Ranking(items)


class PlacedRanking(Ranking):
    """Values and variances come from the runs of like rows. The rows are sorted only on demand."""

    def __init__(self, items: Items) -> None:
        super().__init__(items)
        self._runs: dict[int, RunRanking] = {}

    def runs(self, statistics: Sequence[CurveStatistic]) -> "RunRanking":
        """Precision changes with each positive, so no run may hold positives that do not tie."""
        by_precision = any(statistic.needs_precision for statistic in statistics)
        side = _POSITIVES if by_precision else self._smaller_class
        if side not in self._runs:
            self._runs[side] = self._runs_among(side)
        return self._runs[side]

    @lazy
    def _smaller_class(self) -> int:
        positives = np.count_nonzero(self.inputs.truth)
        return _POSITIVES if 2 * positives <= self.design.size else _NEGATIVES

    def _runs_among(self, side: int) -> "RunRanking":
        (is_positive, scores), design = self.inputs.columns, self.design
        runs = runs_of(scores, is_positive, design.offsets, side, design.weight, design.count)
        return RunRanking(Items(self.inputs, design), runs)

    def curves_for(self, statistic: CurveStatistic) -> Curves:
        """The runs even once the rows are sorted, so that no earlier call changes a bit."""
        return self.runs([statistic])

    def group_values(self, statistic: CurveStatistic) -> Array:
        return self.runs([statistic]).group_values(statistic)

    def notes(self, statistic: CurveStatistic) -> Notes:
        return statistic.notes(self.runs([statistic]))

    def for_pairing(self) -> Ranking:
        """A difference needs each row's effect, and the sorted rows then serve the value too."""
        return self._of_sorted_rows

    @lazy
    def _of_sorted_rows(self) -> Ranking:
        return Ranking(Items(self.inputs, self.design), self.ordering)


class RunRanking(Curves):
    """The rows' curve, traced over their runs. It knows no single row, and no threshold."""

    def __init__(self, rows: Items, runs: tuple[Curve, Array]) -> None:
        super().__init__(rows)
        self.curve, self._weight_sums = runs

    @lazy
    def class_weight_sums(self) -> Array:  # type: ignore[override]
        rows, squares, cubes = np.add.reduceat(self._weight_sums, self.curve.offsets[:-1], axis=2)
        return np.stack([self.class_weights, squares, cubes, rows], axis=1)

    def slope_powers(self, statistic: CurveStatistic) -> tuple[Array, Array]:
        if self.design.weight is None:
            return statistic.slope_powers(self)
        return slope_powers_of(self.curve, statistic.slopes(self), self._weight_sums[1:])

    def as_counted(self, most_counts: Array | float = math.inf) -> Ranking:
        """Each class of each run as counted items, which are cut to hold at most so many rows."""
        by_group = np.full(self.design.groups, most_counts)
        counts, is_positive, ends_tie, offsets = counted_runs(self.curve, by_group)
        # A run has no one score, so its place on the curve stands in.
        inputs = Inputs(lambda: (is_positive, ends_tie - ends_tie.cumsum(dtype=np.int64)))
        ordering = Ordering(np.arange(len(counts), dtype=np.uint32), is_positive, ends_tie, offsets)
        return Ranking(Items(inputs, Design(offsets, count=counts)), ordering)
