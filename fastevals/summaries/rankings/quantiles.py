"""Statistics that are read at one place on the curve.

Quantiles of errors or outcomes come from a Ranking in which every item is a positive. Recall and
precision are read at a quantile of the scores, which a rate of false alarms or a budget sets.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import NUMBERS, Inputs, Reads
from fastevals.design.design import Design
from fastevals.design.influence import Squares, by_group
from fastevals.kernels.means.selection import Window, absolute_errors, window_over
from fastevals.kernels.ranking.curve import Curve
from fastevals.kernels.resampling.curve import CUT_ROUNDING, Reading, Swept
from fastevals.runtime.blocks import segment_of_each
from fastevals.summaries.base import Fold, Items, Outline, Passes, Reduce, Step
from fastevals.summaries.rankings.rank_statistics import RankStatistic, at_each_point
from fastevals.summaries.rankings.summary import Curves, RankInfluence, Ranking, Sweeps

# More than the rounding of a share, and than what each weight adds to that of a running sum.
_ROUNDING, _ROUNDING_PER_WEIGHT = 1e-11, 2.0**-54
# How far from its share a quantile's interval is likely to read, in standard errors.
_USUAL_REACH = 4
# The curve's slope at the cut is read over so many standard errors of its place, either way.
_WINDOW = 2
# With up to three hits or misses, Wilson's interval stops about so many rows short of the exact end
# beside the bound (Brown, Cai and DasGupta, 2001).
_FEW_ROWS, _WILSON_SHORTFALL = 3.5, 0.2


class LocalStatistic(RankStatistic):
    """It reads the curve near one place, so passes need only make that exact."""

    takes_any_order = False

    @abstractmethod
    def place(self, ranking: Ranking) -> Array:
        """For each group, the step of its curve at which the statistic is read, from 0."""

    def in_passes(self, statistics: Sequence[Self], outline: Outline) -> Passes:
        from fastevals.summaries.rankings.in_passes import zoomed

        return zoomed([statistic.place for statistic in statistics], outline)

    def first_fold(self, outline: Outline) -> Callable[[], Fold] | None:
        from fastevals.summaries.rankings.in_passes import first_tally

        return first_tally(outline)


def _errors_as_positives(inputs: Inputs) -> Inputs:
    errors, finite = absolute_errors(inputs.truth, inputs.prediction)
    if not finite:
        inputs.verify()
    return Inputs.of(np.ones(len(errors), np.uint8), errors)


def outcomes_as_positives(inputs: Inputs) -> Inputs:
    return Inputs.of(np.ones(len(inputs.prediction), np.uint8), inputs.prediction)


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantile(LocalStatistic):
    """The item with `share` of the weight below it. Exactly between two items, their mean."""

    share: float
    reads: Reads = NUMBERS
    reduce: Reduce | None = field(default=Step("absolute errors", _errors_as_positives))

    smooth = False

    def summarise(self, items: Items, statistics: Sequence[Self]) -> Ranking:
        design = items.design
        ranks_are_shares = design.plain and design.count is None and design.groups == 1
        return SelectedRanking(items) if ranks_are_shares else Ranking(items)

    def _shares_above(self, design: Design) -> tuple[float, float]:
        rounding = _ROUNDING + (0 if design.weight is None else _ROUNDING_PER_WEIGHT * design.size)
        return 1 - self.share - rounding, 1 - self.share + rounding

    def _between(self, ranking: Ranking, values: Array, steps_before: list[Array]) -> Array:
        first = ranking.curve.offsets[:-1] - np.arange(ranking.design.groups)
        high, low = (values[first[:, None] + n.astype(int)] for n in steps_before)
        return np.asarray(high / 2 + low / 2)

    def _steps_before(self, ranking: Ranking) -> list[Array]:
        curve, shares = ranking.curve, self._shares_above(ranking.design)
        short = [curve.tp < at_each_point(curve.positives * s, curve) for s in shares]
        return [np.add.reduceat(s, curve.offsets[:-1], dtype=int)[:, None] - 1 for s in short]

    def _among(self, ranking: Ranking, values: Array) -> Array:
        """The quantile of `values`, which are one for each step of the curve."""
        return self._between(ranking, values, self._steps_before(ranking))[:, 0]

    def place(self, ranking: Ranking) -> Array:
        return self._steps_before(ranking)[0][:, 0]

    def value(self, ranking: Curves) -> Array:
        assert isinstance(ranking, Ranking)
        if isinstance(ranking, SelectedRanking):
            rows_above = np.ceil(ranking.design.size * np.array(self._shares_above(ranking.design)))
            high, low = ranking.largest(rows_above, self.share)
            return np.array([high / 2 + low / 2])
        return self._among(ranking, ranking.thresholds)

    def range_in_bins(self, ranking: Ranking) -> Sequence[Array]:
        return ranking.group_values(self), self._among(ranking, ranking.ceilings)

    def of_sweeps(self, sweeps: Sweeps) -> Array:
        shares = self._shares_above(sweeps.ranking.design)
        steps = [sweeps.read(Reading.POINTS_BEFORE, share) for share in shares]
        values = self._between(sweeps.ranking, sweeps.ranking.thresholds, steps)
        return np.where(sweeps.totals.positives > 0, values, np.nan)

    def slopes(self, ranking: Curves) -> Array:
        """Those of the share of the weight above the value, where a tie with it counts half.

        Ties shrink that share's variance but not the quantile's, so the slopes are scaled to the
        variance that a row has without ties. A bin's rows do not tie, and counting them half would
        hide how often two models differ there, so the bin goes whole to one side.
        """
        assert isinstance(ranking, Ranking)
        curve, starts = ranking.curve, ranking.curve.offsets[:-1]
        errors = np.insert(ranking.thresholds, starts - np.arange(len(starts)), 0)  # the origins
        weights = np.diff(curve.tp, prepend=0)
        weights[starts] = 0

        def mean(values: Array) -> Array:
            return np.asarray(np.add.reduceat(weights * values, starts) / curve.positives)

        sides = np.sign(errors - at_each_point(ranking.group_values(self), curve))
        if ranking.binned:
            below, above = mean(sides < 0), mean(sides > 0)
            goes_up = (below > 0) & ((self.share - below < 1 - above - self.share) | (above == 0))
            sides = np.where(sides == 0, at_each_point(2.0 * goes_up - 1, curve), sides)
        sides -= at_each_point(mean(sides), curve)
        variance = mean(sides**2)
        scale = np.where(variance > 0, np.sqrt(self.share * (1 - self.share) / variance), 0)
        slopes = np.zeros((2, len(sides)))
        np.multiply(sides, at_each_point(scale / curve.positives, curve), out=slopes[1])
        return slopes

    def influence(self, ranking: Ranking) -> "QuantileInfluence":
        if isinstance(ranking, SelectedRanking):
            return _SelectedInfluence(self, ranking)
        return QuantileInfluence(self, ranking)


class QuantileInfluence(RankInfluence):
    """The influence on a quantile's `share`, which `quantiles` maps to its value.

    It does so by the `distribution`, where that has the same rows in finer bins.
    """

    is_of_quantile = True

    def __init__(
        self, statistic: Quantile, ranking: Ranking, distribution: Ranking | None = None
    ) -> None:
        super().__init__(statistic, ranking)
        self.share, self._distribution = statistic.share, distribution or ranking

    def trials(self) -> list[Array]:
        _, positives = self._ranking.class_sizes()
        return [positives]

    @lazy
    def _places(self) -> Array:
        """Each point's share of the weight above it, plus twice its group, so that all ascend."""
        curve = self._distribution.curve
        shares_above = np.nan_to_num(curve.tp / at_each_point(curve.positives, curve))
        return np.asarray(2 * segment_of_each(curve.offsets).astype(float) + shares_above)

    def quantiles(self, shares: Array) -> Array:
        """`shares` ends in groups by labels by replicates. Past 0 or 1 they give the extremes.

        Of a bin they give the edge that is farther from the quantile itself.
        """
        ranking = self._distribution
        offsets = by_group(ranking.curve.offsets)
        group = by_group(np.arange(self.design.groups))
        points = self._places.searchsorted(2 * group + 1 - shares.clip(0, 1))
        steps = points.clip(offsets[:-1] + 1, offsets[1:] - 1) - group - 1  # origins are none
        lower, upper = ranking.thresholds.take(steps), ranking.ceilings.take(steps)
        return np.asarray(np.where(shares > self.share, upper, lower))


class SelectedRanking(Ranking):
    """One group of plain rows, of which a quantile sorts only those near it.

    All are sorted on demand, for replicates or for each row's influence.
    """

    def __init__(self, items: Items) -> None:
        super().__init__(items)
        self._windows: dict[float, Window] = {}

    def window(self, share: float) -> Window:
        if share not in self._windows:
            rows = self.design.size
            reach = _USUAL_REACH * math.sqrt(rows * share * (1 - share)) + 2
            first, last = max(share * rows - reach, 0), min(share * rows + reach, rows - 1)
            self._windows[share] = window_over(self.inputs.prediction, int(first), int(last))
        return self._windows[share]

    def largest(self, places: Array, share: float) -> Array:
        """The values at these places from the top, which is 1. They lie near `share`'s quantile."""
        rows, window = self.design.size, self.window(share)
        ranks = rows - places.clip(1, rows).astype(np.int64)
        if not window.holds(first := ranks.min(), last := ranks.max()):
            window = window_over(self.inputs.prediction, first, last)
        return window.at(ranks)


class _SelectedInfluence(QuantileInfluence):
    _ranking: SelectedRanking

    def trials(self) -> list[Array]:
        return [by_group(self.design.rows_per_group)]

    def squares(self) -> Squares:
        """Rows lie below the value, at it or above it, and those on a side have one slope."""
        (value,), rows = self._ranking.group_values(self._statistic), self.design.rows_per_group
        below, up_to = self._ranking.window(self.share).below_and_up_to(value)
        sides, rows_on_side = np.array([-1, 0, 1]), np.diff([0, below, up_to, self.design.size])
        sides = sides - (sides * rows_on_side).sum() / rows
        squares, cubes = ((rows_on_side * sides**power).sum(keepdims=True) for power in (2, 3))
        correction = self.design.dependence.row_correction(rows)
        total = (squares > 0) * self.share * (1 - self.share) / rows * correction
        return Squares(*map(by_group, (total, cubes / squares**1.5, rows)))

    def quantiles(self, shares: Array) -> Array:
        rows, shares_above = self.design.size, 1 - np.nan_to_num(shares).clip(0, 1)
        nearest = np.rint(rows * shares_above)  # and not the ceiling, which rounding could move
        return self._ranking.largest(nearest + (nearest / rows < shares_above), self.share)


@dataclass(frozen=True, eq=False)
class AtCut(LocalStatistic):
    """The weight of the positives above the cut that passes a `share` of the negatives.

    If `of_all_rows`, it passes that share of all the rows. A tie across the cut counts in part,
    which is the mean over its orders. The value is a `factor` times the recall or, `as_precision`,
    the share of positives among the rows passed.
    """

    share: float
    of_all_rows: bool
    as_precision: bool = False
    factor: float = 1.0

    def summarise(self, items: Items, statistics: Sequence[Self]) -> Ranking:
        """Not by runs, within which a row's side of the cut is not known."""
        return Ranking(items)

    def _passable(self, totals: Curve | Swept) -> Array:
        return np.asarray(totals.negatives + self.of_all_rows * totals.positives)

    def _divisor(self, totals: Curve | Swept) -> Array:
        if self.as_precision:
            return self.share * self._passable(totals)
        return np.where(self._passable(totals) > 0, totals.positives / self.factor, np.nan)

    def _cut(self, curve: Curve, share: Array | float) -> tuple[Array, Array]:
        """By group, the last point wholly above it, and how far into the next it lies."""
        passed, starts = curve.fp + self.of_all_rows * curve.tp, curve.offsets[:-1]
        mark = share * self._passable(curve)
        within = passed <= at_each_point(mark * (1 + CUT_ROUNDING), curve)
        point = starts + np.add.reduceat(within, starts, dtype=np.int64) - 1
        following = np.minimum(point + 1, curve.offsets[1:] - 1)
        width = passed[following] - passed[point]
        return point, np.where(width > 0, (mark - passed[point]) / width, 0).clip(0, 1)

    def _hits(self, curve: Curve, share: Array | float) -> Array:
        (point, fraction), tp = self._cut(curve, share), curve.tp
        return np.asarray(tp[point] + fraction * (tp.take(point + 1, mode="clip") - tp[point]))

    def of_curve(self, curve: Curve) -> Array:
        return np.asarray(self._hits(curve, self.share) / self._divisor(curve))

    def place(self, ranking: Ranking) -> Array:
        offsets, (point, _) = ranking.curve.offsets, self._cut(ranking.curve, self.share)
        return np.asarray(np.minimum(point, offsets[1:] - 2) - offsets[:-1])

    def of_sweeps(self, sweeps: Sweeps) -> Array:
        reading = Reading.POSITIVES_IN_TOP if self.of_all_rows else Reading.POSITIVES_AT_FPR
        return np.asarray(sweeps.read(reading, self.share) / self._divisor(sweeps.totals))

    def _yield_at_cut(self, ranking: Curves) -> Array:
        """The positives that moving the cut gains, for each unit of weight that it passes."""
        negatives, positives = np.nan_to_num(ranking.class_sizes()[..., 0, 0])
        rows, curve = negatives + self.of_all_rows * positives, ranking.curve
        reach = _WINDOW * np.sqrt(self.share * (1 - self.share) / rows) + 1 / rows
        low, high = np.fmax(self.share - reach, 0), np.fmin(self.share + reach, 1)
        gained = self._hits(curve, high) - self._hits(curve, low)
        return np.asarray(gained / ((high - low) * self._passable(curve)))

    def slopes(self, ranking: Curves) -> Array:
        """A row adds itself if it is a positive above the cut, and it moves the cut."""
        curve, value = ranking.curve, ranking.group_values(self)
        (point, fraction), by_point = self._cut(curve, self.share), np.arange(len(curve.tp))
        above = (at_each_point(point + 1 + fraction, curve) - by_point).clip(0, 1)
        displaced = at_each_point(self._yield_at_cut(ranking), curve) * (above - self.share)
        slopes = np.array([-displaced, above - self.of_all_rows * displaced])
        to_divisor = [self.share] * 2 if self.as_precision else [0, 1 / self.factor]
        slopes -= np.array(to_divisor)[:, None] * at_each_point(value, curve)
        return np.asarray(slopes / at_each_point(self._divisor(curve), curve))

    def influence(self, ranking: Ranking) -> RankInfluence:
        return _CutInfluence(self, ranking)


class _CutInfluence(RankInfluence):
    _statistic: AtCut

    def trials(self) -> Sequence[Array]:
        negatives, positives = np.nan_to_num(self._ranking.class_sizes())
        if self._statistic.as_precision:
            return [self._statistic.share * (negatives + positives)]
        return [positives]

    def possible_bias(self) -> Array | None:
        """The top of a ranking is short and nearly pure, which is where Wilson's falls short."""
        if not self._statistic.as_precision:
            return None
        (rows,), precision = self.trials(), by_group(self._ranking.group_values(self._statistic))
        is_few = np.minimum(precision, 1 - precision) * rows < _FEW_ROWS
        return np.asarray(is_few * np.sign(0.5 - precision) * _WILSON_SHORTFALL / rows)
