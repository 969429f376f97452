"""What can be read off a Ranking: a value, its slopes and its replicates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._types import Array
from fastevals.design.dependence import bessel
from fastevals.kernels.ranking.curve import Curve, area, peaks_of, precision_area
from fastevals.kernels.ranking.slopes import (
    area_slope_powers,
    area_slopes,
    precision_slope_powers,
    precision_slopes,
)
from fastevals.kernels.resampling.curve import Reading, Swept
from fastevals.summaries.base import Fold, Items, Outline, Passes
from fastevals.summaries.rankings.summary import Curves, CurveStatistic, Ranking, Sweeps, ranking_of

if TYPE_CHECKING:
    from fastevals.summaries.rankings.tallied import TalliedRanking


class RankStatistic(CurveStatistic):
    """Its rows are ranked as cheaply as they allow, and a state tallies them."""

    makes_passes = takes_any_order = True

    def summarise(self, items: Items, statistics: Sequence[Self]) -> Ranking:
        return ranking_of(items)

    def of_curve(self, curve: Curve) -> Array:
        """The value, where the curve alone gives it."""
        raise NotImplementedError

    def value(self, ranking: Curves) -> Array:
        return self.of_curve(ranking.curve)

    def range_in_bins(self, ranking: Ranking) -> Sequence[Array]:
        return [self.of_curve(curve) for curve in extreme_curves(ranking.curve)]

    @property
    def mergeable(self) -> "type[TalliedRanking]":
        from fastevals.summaries.rankings.tallied import TalliedRanking

        return TalliedRanking

    def in_passes(self, statistics: Sequence[Self], outline: Outline) -> Passes:
        from fastevals.summaries.rankings.in_passes import ranking_in_passes

        max_fprs = [each.max_fpr for each in statistics if isinstance(each, PartialArea)]
        return ranking_in_passes(statistics, max_fprs, outline)

    def first_fold(self, outline: Outline) -> Callable[[], Fold] | None:
        from fastevals.summaries.rankings.in_passes import top_collection

        return top_collection(outline)


def at_each_point(values: Array, curve: Curve) -> Array:
    return values if len(values) == 1 else np.repeat(values, np.diff(curve.offsets))


def extreme_curves(curve: Curve) -> list[Curve]:
    """The worst and the best. The rows' curve lies between, whatever their order and their ties.

    Each step becomes two: the negatives and then the positives, or the other way round.
    """

    def stepped(totals: Array, comes_first: bool) -> Array:
        both = totals.repeat(2)
        if not comes_first:
            both[2::2] = totals[:-1]
            both[2 * curve.offsets[:-1]] = 0
        return both

    tp, fp, offsets = curve
    return [Curve(stepped(tp, best), stepped(fp, not best), 2 * offsets) for best in (False, True)]


def _least_precision_area(curve: Curve) -> Array:
    """With each bin's negatives first, and its positives' weight in ever smaller rows.

    A row's precision is taken after its own weight, so larger rows and ties only add to this.
    """
    gained, before = np.diff(curve.tp, prepend=0), np.append(0, curve.tp[:-1])
    lost = np.where(curve.fp > 0, curve.fp * np.log1p(gained / (before + curve.fp)), 0)
    areas = gained - lost
    areas[curve.offsets[:-1]] = 0
    return np.add.reduceat(areas, curve.offsets[:-1])


@dataclass(frozen=True, eq=False)
class Area(RankStatistic):
    """`floor` plus `scale` times the area under the ROC curve."""

    has_resampled_influence = True
    floor, scale = 0, 1

    def _scaled(self, ordered_pairs: Array, totals: Curve | Swept) -> Array:
        share = ordered_pairs / (totals.positives * totals.negatives)
        return np.asarray(self.floor + self.scale * share)

    def value(self, ranking: Curves) -> Array:
        return self._scaled(ranking.ordered_pairs, ranking.curve)

    def slopes(self, ranking: Curves) -> Array:
        slopes = area_slopes(ranking.curve, ranking.ordered_pairs, 1.0)
        return slopes if self.scale == 1 else self.scale * slopes

    def of_curve(self, curve: Curve) -> Array:
        return self._scaled(area(curve, 1.0), curve)

    def slope_powers(self, ranking: Curves) -> tuple[Array, Array]:
        squares, cubes = area_slope_powers(ranking.curve, ranking.ordered_pairs)
        return self.scale**2 * squares, self.scale**3 * cubes

    def of_sweeps(self, sweeps: Sweeps) -> Array:
        return self._scaled(sweeps.totals.area, sweeps.totals)

    def resampled_variance(self, sweeps: Sweeps) -> Array:
        """DeLong's, from the placements of each class."""
        totals = sweeps.totals
        auc = totals.area / (pairs := totals.positives * totals.negatives)
        squares = sweeps.read(Reading.NEGATIVE_PLACEMENTS, auc) * bessel(totals.negatives)
        squares += sweeps.read(Reading.POSITIVE_PLACEMENTS, 1 - auc) * bessel(totals.positives)
        return np.asarray(self.scale**2 * squares / pairs**2)


class Gini(Area):
    floor, scale = -1, 2


@dataclass(frozen=True, eq=False)
class PartialArea(RankStatistic):
    """`floor` plus `scale` times the area up to `max_fpr`."""

    max_fpr: float
    floor: float
    scale: float

    _PERFECT = 1 - 1e-13  # a share of the whole area that falls short by rounding alone

    def _scaled(self, raw_area: Array, totals: Curve | Swept) -> Array:
        pairs = totals.positives * totals.negatives
        is_perfect = raw_area / pairs > self._PERFECT * self.max_fpr
        best = 1.0 if self.floor else self.max_fpr  # only the standardised area has a floor
        return np.where(is_perfect, best, self.floor + self.scale * raw_area / pairs)

    def of_curve(self, curve: Curve) -> Array:
        return self._scaled(area(curve, self.max_fpr), curve)

    def slopes(self, ranking: Curves) -> Array:
        curve = ranking.curve
        return self.scale * area_slopes(curve, area(curve, self.max_fpr), self.max_fpr)

    def of_sweeps(self, sweeps: Sweeps) -> Array:
        return self._scaled(sweeps.read(Reading.AREA_UP_TO, self.max_fpr), sweeps.totals)


@dataclass(frozen=True, eq=False)
class AveragePrecision(RankStatistic):
    needs_precision = True

    def of_curve(self, curve: Curve) -> Array:
        return np.asarray(precision_area(curve) / curve.positives)

    def possible_bias(self, ranking: Curves) -> Array:
        """The loss from half an unseen negative above every row: under weights, a heavy one."""
        curve, weight = ranking.curve, np.ones(1)
        if ranking.design.weighted:
            total, squares, _, _ = ranking.class_weight_sums[0]
            weight = np.nan_to_num(squares / total)
        outranked = precision_area(curve, weight / 2) / curve.positives
        return np.asarray(ranking.group_values(self) - outranked)

    def range_in_bins(self, ranking: Ranking) -> Sequence[Array]:
        """At best, a bin's positives come first and tie, so that all have the last's precision."""
        curve, (_, best) = ranking.curve, extreme_curves(ranking.curve)
        return _least_precision_area(curve) / curve.positives, self.of_curve(best)

    def slopes(self, ranking: Curves) -> Array:
        return precision_slopes(ranking.curve, ranking.group_values(self))

    def slope_powers(self, ranking: Curves) -> tuple[Array, Array]:
        return precision_slope_powers(ranking.curve, ranking.group_values(self))

    def of_sweeps(self, sweeps: Sweeps) -> Array:
        return np.asarray(sweeps.totals.precision_area / sweeps.totals.positives)


def _rates_at(curve: Curve, points: Array) -> tuple[Array, Array]:
    """FPR and TPR, and what a unit of weight above there adds to their gap: classes by groups."""
    totals = np.array([curve.negatives, curve.positives])
    fpr, tpr = rates = np.array([curve.fp[points], curve.tp[points]]) / totals
    return rates, np.sign([fpr - tpr, tpr - fpr]) / totals


@dataclass(frozen=True, eq=False)
class WidestGap(RankStatistic):
    """The largest distance between the two classes' distributions of scores."""

    smooth = False
    _SMALL_CLASS = 150

    def notes(self, ranking: Curves) -> Notes:
        small = ranking.class_sizes().min(axis=0) < self._SMALL_CLASS
        return {Remark.SMALL_CLASS: small & ~np.isnan(ranking.value(self))}

    def value(self, ranking: Curves) -> Array:
        return self._gap_at(ranking.curve, ranking.peaks)

    def range_in_bins(self, ranking: Ranking) -> Sequence[Array]:
        """The gaps at the bins' edges are among those of the rows."""
        widest = np.maximum(*(self._gap_at(c, peaks_of(c)) for c in extreme_curves(ranking.curve)))
        return ranking.group_values(self), widest

    def slopes(self, ranking: Curves) -> Array:
        """Those of TPR - FPR at a fixed threshold: the highest at which the gap is widest."""
        curve, (rates, steps) = ranking.curve, _rates_at(ranking.curve, ranking.peaks)
        edges = np.column_stack([curve.offsets[:-1], ranking.peaks + 1, curve.offsets[1:]])
        above_and_below = np.stack([1 - rates, -rates], axis=-1) * steps[..., None]
        return np.repeat(above_and_below.reshape(2, -1), np.diff(edges).ravel(), axis=1)

    def slope_powers(self, ranking: Curves) -> tuple[Array, Array]:
        rates, steps = _rates_at(ranking.curve, ranking.peaks)
        squares = rates * (1 - rates) * np.abs(steps)
        return squares, squares * (1 - 2 * rates) * steps

    def _gap_at(self, curve: Curve, points: Array) -> Array:
        (fpr, tpr), _ = _rates_at(curve, points)
        return np.asarray(np.abs(tpr - fpr))

    def of_sweeps(self, sweeps: Sweeps) -> Array:
        totals = sweeps.totals
        return np.asarray(sweeps.read(Reading.WIDEST_GAP) / (totals.positives * totals.negatives))
