"""Recall and precision at a cut that the scores set: a rate of false alarms, or a budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastevals._types import Array
from fastevals.design.influence import by_group
from fastevals.kernels.ranking.curve import Curve
from fastevals.kernels.resampling.curve import CUT_ROUNDING, Reading, Swept
from fastevals.summaries.base import Items
from fastevals.summaries.rankings.rank_statistics import (
    LocalStatistic,
    at_each_point,
    extreme_curves,
)
from fastevals.summaries.rankings.summary import Curves, Range, RankInfluence, Ranking, Sweeps

# The curve's slope at the cut is read over so many standard errors of its place, either way.
_WINDOW = 2
# With up to three hits or misses, Wilson's interval stops about so many rows short of the exact end
# beside the bound (Brown, Cai and DasGupta, 2001).
_FEW_ROWS, _WILSON_SHORTFALL = 3.5, 0.2


class _Cut(NamedTuple):
    """By group: the last point wholly above it, how far into the next it lies, and its tp."""

    point: Array
    fraction: Array
    tp: Array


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

    def _cut(self, curve: Curve, share: Array | float) -> _Cut:
        passed, starts = curve.fp + self.of_all_rows * curve.tp, curve.offsets[:-1]
        mark = share * self._passable(curve)
        within = passed <= at_each_point(mark * (1 + CUT_ROUNDING), curve)
        point = starts + np.add.reduceat(within, starts, dtype=np.int64) - 1
        following = np.minimum(point + 1, curve.offsets[1:] - 1)
        width = passed[following] - passed[point]
        fraction = np.where(width > 0, (mark - passed[point]) / width, 0).clip(0, 1)
        gained = curve.tp[following] - curve.tp[point]
        return _Cut(point, fraction, curve.tp[point] + fraction * gained)

    def _of_curve(self, curve: Curve) -> Array:
        return np.asarray(self._cut(curve, self.share).tp / self._divisor(curve))

    def value(self, ranking: Curves) -> Array:
        return self._of_curve(ranking.curve)

    def place(self, ranking: Ranking) -> Array:
        offsets, point = ranking.curve.offsets, self._cut(ranking.curve, self.share).point
        return np.asarray(np.minimum(point, offsets[1:] - 2) - offsets[:-1])

    def range_in_bins(self, ranking: Ranking) -> Range:
        return Range(*map(self._of_curve, extreme_curves(ranking.curve)))

    def of_sweeps(self, sweeps: Sweeps) -> Array:
        reading = Reading.POSITIVES_IN_TOP if self.of_all_rows else Reading.POSITIVES_AT_FPR
        return np.asarray(sweeps.read(reading, self.share) / self._divisor(sweeps.totals))

    def _yield_at_cut(self, ranking: Curves) -> Array:
        """The positives that moving the cut gains, for each unit of weight that it passes."""
        negatives, positives = np.nan_to_num(ranking.class_sizes()[..., 0, 0])
        rows, curve = negatives + self.of_all_rows * positives, ranking.curve
        reach = _WINDOW * np.sqrt(self.share * (1 - self.share) / rows) + 1 / rows
        low, high = np.fmax(self.share - reach, 0), np.fmin(self.share + reach, 1)
        gained = self._cut(curve, high).tp - self._cut(curve, low).tp
        return np.asarray(gained / ((high - low) * self._passable(curve)))

    def slopes(self, ranking: Curves) -> Array:
        """A row adds itself if it is a positive above the cut, and it moves the cut."""
        curve, value = ranking.curve, ranking.group_values(self)
        cut, by_point = self._cut(curve, self.share), np.arange(len(curve.tp))
        above = (at_each_point(cut.point + 1 + cut.fraction, curve) - by_point).clip(0, 1)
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
