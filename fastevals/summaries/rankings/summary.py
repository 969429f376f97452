"""Ranking: scores sorted once, behind every metric of their order."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from fastevals._estimates import Notes
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import SCORES, Inputs, Reads
from fastevals.design.dependence import bessel
from fastevals.design.design import Design
from fastevals.design.influence import Influence, Squares, by_group
from fastevals.design.leverage import Leverage, WeightSums
from fastevals.kernels.coding.codes import joined, take
from fastevals.kernels.means.scattering import Layout, totals_by
from fastevals.kernels.ranking.curve import Curve, area, peaks_of, points_of_rows, trace
from fastevals.kernels.ranking.ordering import Ordering, order_descending
from fastevals.kernels.ranking.runs import Runs, runs_of
from fastevals.kernels.ranking.slopes import row_effects, slope_powers_of
from fastevals.kernels.ranking.walking import slopes_at
from fastevals.kernels.resampling.curve import (
    Reading,
    SortedRows,
    Swept,
    counted_runs,
    resampled_reading,
    resampled_sweep,
)
from fastevals.kernels.resampling.draws import Draws
from fastevals.runtime.blocks import segment_of_each
from fastevals.summaries.base import Items, Resampler, RowInfluence, Statistic, Summary

NEGATIVE, POSITIVE = range(2)


@dataclass(frozen=True, eq=False, kw_only=True)
class CurveStatistic(Statistic):
    """What can be read off a ranking. Values are by group, and replicates groups by lanes."""

    reads: Reads = SCORES

    needs_precision: ClassVar[bool] = False
    has_resampled_influence: ClassVar[bool] = False

    @abstractmethod
    def value(self, ranking: "Curves") -> Array: ...

    @abstractmethod
    def of_sweeps(self, sweeps: "Sweeps") -> Array: ...

    def resampled_variance(self, sweeps: "Sweeps") -> Array:
        raise NotImplementedError

    @abstractmethod
    def slopes(self, ranking: "Curves") -> Array:
        """Classes by points: the change per unit of weight added there."""

    def influence(self, ranking: "Ranking") -> "RankInfluence":
        return RankInfluence(self, ranking)

    def notes(self, ranking: "Curves") -> Notes:
        return {}

    def possible_bias(self, ranking: "Curves") -> Array | None:
        return None

    @abstractmethod
    def range_in_bins(self, ranking: "Ranking") -> Sequence[Array]:
        """The lowest and highest values that any order of the rows within each bin can give."""

    def slope_powers(self, ranking: "Curves") -> tuple[Array, Array]:
        """Plain rows' sums of squared and of cubed slopes, each as classes by groups."""
        return slope_powers_of(ranking.curve, self.slopes(ranking))


class Curves(Summary[CurveStatistic]):
    """Each group's ROC curve, however it was traced. Whatever is by class has the negatives first.

    `point_of_row` has the end of each item's step. The items of runs may lie in any order.
    """

    curve: Curve
    point_of_row: Array

    @classmethod
    def traced(cls, items: Items, curve: Curve) -> "Curves":
        (curves := cls(items)).curve = curve
        return curves

    @lazy
    def class_weight_sums(self) -> Array:
        """Classes by (Σw, Σw², Σw³, rows) by groups."""
        design = self.design
        codes, size = joined((design.group_of_row, design.groups), (self.inputs.truth, 2))
        sums = np.roll(design.powers_by(Layout.of_codes(codes, size)), -1, axis=1)
        return sums.reshape(design.groups, 2, 4).transpose(1, 2, 0)

    @lazy
    def class_weights(self) -> Array:
        return np.array([self.curve.negatives, self.curve.positives])

    @lazy
    def class_rows(self) -> Array:
        if not self.design.weighted:
            return self.class_weights
        return np.rint(self.class_weight_sums[:, 3])

    def class_sizes(self) -> Array:
        """Kish's effective number of rows in each class."""
        if not self.design.weighted:
            return by_group(self.class_rows)
        return by_group(self.class_weights**2 / self.class_weight_sums[:, 1])

    @lazy
    def ordered_pairs(self) -> Array:
        """By group, the weight of the pairs in the right order, with ties counting half."""
        return area(self.curve, 1.0)

    @lazy
    def peaks(self) -> Array:
        return peaks_of(self.curve)

    @lazy
    def _values(self) -> WeakKeyDictionary[CurveStatistic, Array]:
        return WeakKeyDictionary()

    def curves_for(self, statistic: CurveStatistic) -> "Curves":
        """Those that give the statistic's value, and its variance over independent rows."""
        return self

    def group_values(self, statistic: CurveStatistic) -> Array:
        curves = self.curves_for(statistic)
        if statistic not in curves._values:
            curves._values[statistic] = statistic.value(curves)
        return curves._values[statistic]

    def value(self, statistic: CurveStatistic) -> Array:
        return by_group(self.group_values(statistic))

    def notes(self, statistic: CurveStatistic) -> Notes:
        return statistic.notes(self.curves_for(statistic))

    def slope_powers(self, statistic: CurveStatistic) -> tuple[Array, Array] | None:
        """As the statistic's, if the rows are the units and need no visit."""
        return statistic.slope_powers(self) if self.design.plain else None


class Ranking(Curves):
    """Items that are sorted once, when their order is first needed."""

    def __init__(self, items: Items, ordering: Ordering | None = None) -> None:
        super().__init__(items)
        if ordering:
            self.ordering = ordering

    @lazy
    def ordering(self) -> Ordering:
        is_positive, scores = self.inputs.columns
        return order_descending(scores, self.design.offsets, is_positive, self.inputs.extent)

    @property
    def binned(self) -> bool:
        """Whether an item stands for a range of scores, from its own up to `greatest_scores`."""
        return False

    @lazy
    def greatest_scores(self) -> Array:
        """For each item, the greatest score that its rows can have."""
        return self.inputs.prediction

    @property
    def mean_probabilities(self) -> Array:
        """For each item, the mean score of the rows that share its bin."""
        return self.inputs.prediction

    @lazy
    def mass(self) -> Array | None:
        return self._sorted(self.design.mass)

    @lazy
    def curve(self) -> Curve:  # type: ignore[override]
        return trace(self.ordering, self.mass)

    def _sorted(self, column: Array | None) -> Array | None:
        return None if column is None else take(column, self.ordering.rows)

    @lazy
    def sorted_rows(self) -> SortedRows:
        return self._sort_rows()

    def _sort_rows(self) -> SortedRows:
        units, (rows, is_positive, ends_tie, _) = self.design.units, self.ordering
        sorted_already = units.row_weight is self.design.mass
        weight = self.mass if sorted_already else self._sorted(units.row_weight)
        unit = rows if units.members is None else take(units.members, rows)
        return SortedRows(is_positive, ends_tie, weight, unit)

    @lazy
    def thresholds(self) -> Array:
        """The score at each point of the curve, apart from each group's origin."""
        return self._at_points(self.inputs.prediction)

    @lazy
    def ceilings(self) -> Array:
        """As `thresholds`, with the greatest score that each point's bin can hold."""
        greatest = self.greatest_scores
        return self.thresholds if greatest is self.inputs.prediction else self._at_points(greatest)

    def _at_points(self, scores: Array) -> Array:
        ends, rows = self.ordering.ends_tie.view(bool), self.ordering.rows
        return take(scores, rows if ends.all() else rows[ends])

    @lazy
    def point_of_row(self) -> Array:  # type: ignore[override]
        return points_of_rows(self.ordering, self.curve)

    def influence(self, statistic: CurveStatistic) -> Influence | None:
        return statistic.influence(self)

    def row_influence(self, statistic: CurveStatistic, as_units: bool) -> RowInfluence:
        points, slopes = self.curve.offsets, statistic.slopes(self)
        if as_units:
            slopes = slopes * np.sqrt(bessel(self.class_rows))[:, segment_of_each(points)]
        return _InfluenceByScore(self.thresholds, points - np.arange(len(points)), slopes)

    def has_influence_in_replicates(self, statistic: CurveStatistic) -> bool:
        return self.design.plain and statistic.has_resampled_influence

    @property
    def row_order(self) -> Array:
        return self.ordering.rows

    def subset(
        self, rows: Array, design: Design, statistics: Sequence[CurveStatistic] = ()
    ) -> "Ranking":
        inputs = self.inputs.take(rows)
        (is_positive, scores), in_order = inputs.columns, np.arange(len(rows), dtype=np.uint32)
        ends_tie = np.append(scores[1:] != scores[:-1], True).view(np.uint8)
        ends_tie[design.offsets[1:] - 1] = 1
        ordering = Ordering(in_order, is_positive, ends_tie, design.offsets)
        return Ranking(Items(inputs, design), ordering)

    def resampler(
        self, statistics: Sequence[CurveStatistic], with_influence: bool
    ) -> Resampler["Sweeps"]:
        rows, offsets = self.sorted_rows, self.design.offsets
        with_precision = any(statistic.needs_precision for statistic in statistics)

        def resample(draws: Draws) -> Sweeps:
            return Sweeps(self, draws, resampled_sweep(rows, offsets, draws, with_precision))

        return Resampler(resample, self.design.size, 128 * self.design.groups)


def ranking_of(items: Items) -> Ranking:
    """Integer scores are sorted whole, since they may not fit a float."""
    inputs, design = items.unsorted
    if inputs.prediction.dtype.kind != "f" or design.unevenness is not None:
        return Ranking(items)
    return PlacedRanking(items, with_rows=not design.plain)


class PlacedRanking(Ranking):
    """Its values and influence come from runs, and its rows are sorted only if that is asked for.

    `with_rows` says that each row's effect will be needed, so that the runs should note it at once.
    """

    def __init__(self, items: Items, with_rows: bool) -> None:
        super().__init__(items)
        self._items, self._with_rows = items, with_rows
        self._runs: dict[int, RunRanking] = {}

    def runs(self, statistics: Sequence[CurveStatistic]) -> "RunRanking":
        """Precision changes with each positive, so no run may hold positives that do not tie."""
        needs_precision = any(statistic.needs_precision for statistic in statistics)
        side = POSITIVE if needs_precision else self._smaller_class
        if side not in self._runs:
            self._runs[side] = RunRanking(self._items.unsorted, side, self._with_rows)
        return self._runs[side]

    @lazy
    def _smaller_class(self) -> int:
        is_positive = self._items.unsorted.inputs.truth
        return POSITIVE if 2 * np.count_nonzero(is_positive) <= len(is_positive) else NEGATIVE

    def curves_for(self, statistic: CurveStatistic) -> Curves:
        """The runs even once the rows are sorted, so that no earlier call changes a bit."""
        return self.runs([statistic])

    def for_pairing(self) -> Ranking:
        self._with_rows = True
        return self


class RunRanking(Curves):
    """The curve of rows in any order, ranked among the class `side`. It knows no threshold."""

    def __init__(self, rows: Items, side: int, with_rows: bool) -> None:
        super().__init__(rows)
        self._side = side
        self.curve, self._points = self._traced(with_rows)

    def _traced(self, with_rows: bool) -> Runs:
        (is_positive, scores), design = self.inputs.columns, self.design
        return runs_of(scores, is_positive, design.layout, self._side, design.mass, with_rows)

    @lazy
    def point_of_row(self) -> Array:  # type: ignore[override]
        return self._points if len(self._points) else self._traced(with_rows=True).point_of_row

    def as_counted(self, most_counts: Array) -> Ranking:
        """Each class of each run as counted items, which are cut to hold at most so many rows."""
        counts, ordering = counted_runs(self.curve, self._side, most_counts)
        _, is_positive, ends_tie, offsets = ordering
        # A run has no one score, so its place on the curve stands in.
        inputs = Inputs(lambda: (is_positive, ends_tie - ends_tie.cumsum(dtype=np.int64)))
        return Ranking(Items(inputs, Design(offsets, count=counts)), ordering)


@dataclass(frozen=True)
class _InfluenceByScore(RowInfluence):
    """Each group's `edges` descend, and start at its offset. `slopes` is classes by points."""

    edges: Array
    offsets: Array
    slopes: Array

    def of(self, items: Items, groups: Array) -> Iterator[Array]:
        (is_positive, scores), design = items.inputs.columns, items.design
        rows = groups, scores.astype(float, copy=False), is_positive, design.offsets
        effects = np.empty(design.size)
        slopes_at(self.edges, self.offsets, self.slopes, *rows, np.empty(256, np.int64), effects)
        yield effects if design.weight is None else effects * design.weight


class RankInfluence(Influence):
    """Independent rows take DeLong's small-sample factor, which is each class's own."""

    def __init__(self, statistic: CurveStatistic, ranking: Ranking) -> None:
        super().__init__(ranking.design)
        self._statistic, self._ranking = statistic, ranking

    @property
    def _curves(self) -> Curves:
        return self._ranking.curves_for(self._statistic)

    def _corrections(self) -> Array:
        """Classes by groups."""
        if not self.design.dependence.rows_are_units:
            return np.ones((2, self.design.groups))
        return self.design.dependence.row_correction(self._curves.class_rows)

    def values(self, label: int) -> Array:
        curves, scales = self._curves, np.sqrt(self._corrections())
        design, slopes = curves.design, self._statistic.slopes(curves)
        rows, units = (curves.inputs.truth, design.layout.codes_for_kernels), design.units
        effects = row_effects(slopes, scales, curves.point_of_row, *rows, units.row_weight)
        if units.members is None:
            return design.sorted(effects)
        return totals_by(units.members, len(units), effects)

    def squares(self) -> Squares:
        if (powers := self._curves.slope_powers(self._statistic)) is None:
            return super().squares()
        has_rows, corrections = self._curves.class_rows > 0, self._corrections()
        squares, cubes = np.where(has_rows, np.multiply(powers, [corrections, corrections**1.5]), 0)
        total = np.where(np.isfinite(powers[0][0]), squares[0] + squares[1], np.nan)
        skew = (cubes[0] + cubes[1]) / total**1.5
        return Squares(*map(by_group, (total, skew, self.design.rows_per_group)))

    def trials(self) -> Sequence[Array]:
        return list(self._curves.class_sizes())

    def possible_bias(self) -> Array | None:
        bias = self._statistic.possible_bias(self._curves)
        return None if bias is None else by_group(bias)

    def leverage(self) -> Leverage:
        """Rows are set against their own class, so it is their weight within it that counts."""
        if not self.design.dependence.rows_are_units:
            return super().leverage()
        negatives, positives = by_group(self._curves.class_weight_sums)
        return Leverage.of(WeightSums(*negatives)).worse(Leverage.of(WeightSums(*positives)))


@dataclass(frozen=True)
class Sweeps:
    """A batch of replicates of a curve."""

    ranking: Ranking
    draws: Draws
    totals: Swept

    def read(self, reading: Reading, share: float | Array = 1.0) -> Array:
        rows, offsets = self.ranking.sorted_rows, self.ranking.design.offsets
        return resampled_reading(rows, offsets, self.draws, self.totals, reading, share)

    def value(self, statistic: CurveStatistic) -> Array:
        return statistic.of_sweeps(self)[:, None]

    def influence(self, statistic: CurveStatistic) -> Influence | None:
        known = self.ranking.has_influence_in_replicates(statistic)
        return _SweptInfluence(statistic, self) if known else None


class _SweptInfluence(Influence):
    def __init__(self, statistic: CurveStatistic, sweeps: Sweeps) -> None:
        super().__init__(sweeps.ranking.design)
        self._statistic, self._sweeps = statistic, sweeps

    def values(self, label: int) -> None:
        return None

    def squares(self) -> Squares:
        negatives, positives = self.trials()
        total = self._statistic.resampled_variance(self._sweeps)[:, None]
        return Squares(total, None, negatives + positives)

    def trials(self) -> Sequence[Array]:
        return [self._sweeps.totals.negatives[:, None], self._sweeps.totals.positives[:, None]]
