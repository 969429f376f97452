"""Bootstrap bands for curves, and the search for the best threshold."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.design.batches import run_batches
from fastevals.design.sampler import Sampler
from fastevals.inference.bootstrap import quantiles, tails
from fastevals.inference.constraints import Constraint
from fastevals.inference.formulas import outer_ends
from fastevals.inference.wilson_bands import WilsonBands
from fastevals.kernels.ranking.curve import Curve
from fastevals.kernels.ranking.operating_points import interpolate
from fastevals.kernels.resampling.draws import Draws
from fastevals.metrics._metric import Definition
from fastevals.runtime.pool import run
from fastevals.summaries.rankings.rank_statistics import extreme_curves
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.rankings.thresholds import KnottedCurve, confusion_at, knots, value_at

NO_POINT = -1
_TIE_TOLERANCE = 1e-13
_BAND_KNOTS = 4000
_CANDIDATES = 1000
_THRESHOLDS_AT_ONCE = 1 << 15


def _read_curve(kind: str, tp: Array, fp: Array, offsets: Array, grid: Array) -> Array:
    """tpr or precision as groups by grid by lanes, from `tp` and `fp` as points by lanes.

    The curve is linear between points in ROC space, which is also the right path for precision.
    """
    positives, negatives = tp[offsets[1:] - 1, None], fp[offsets[1:] - 1, None]
    if kind == "roc":
        hits = interpolate(fp, tp, offsets, grid, highest=True)
        return np.where(negatives > 0, hits / positives, np.nan)
    hits = grid[:, None] * positives
    false_alarms = interpolate(tp, fp, offsets, grid, highest=False)
    return np.where(hits > 0, hits / (hits + false_alarms), np.nan)


def _read_one(kind: str, curve: Curve, grid: Array) -> Array:
    return _read_curve(kind, curve.tp[:, None], curve.fp[:, None], curve.offsets, grid)


def band(
    fine: Ranking, ranking: Ranking, kind: str, grid: Array, sampler: Sampler, level: float
) -> Array:
    """(value, lower, upper) by groups by grid: the `fine` curve and its intervals.

    Those are the outer ends of the percentiles and of Wilson's. They come from `ranking`, and
    allow for any order within its bins.
    """
    knotted = KnottedCurve(ranking, knots(ranking.curve, _BAND_KNOTS))
    value = _read_one(kind, fine.curve, grid)
    batches = run_batches(
        lambda _, draws: _read_curve(kind, *knotted.resampled(draws), knotted.offsets, grid),
        sampler,
        items=ranking.design.size + 8 * len(knotted.points),
        bytes_per_lane=32 * len(knotted.points),
    )
    replicates = np.concatenate(batches, axis=-1)[..., : sampler.replicates]
    # Independent units are allowed for by class, below. Related ones only their sampler knows.
    are_independent = ranking.design.dependence.from_squares
    if not are_independent:
        replicates = sampler.widened(value, replicates)
    ordered = np.sort(replicates.clip(0, 1))
    defined = np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True)
    ends = quantiles(ordered, defined, tails(level))
    centre = _read_one(kind, ranking.curve, grid)
    wilson = WilsonBands.of(fine, ranking, level)
    by_wilson = (wilson.roc if kind == "roc" else wilson.pr)(grid[:, None], centre)
    if are_independent:
        ends = wilson.stretched(centre, ends)
    ends = np.where(np.isnan(ends), ends, outer_ends(ends, by_wilson))
    if ranking.binned:
        extremes = np.array([_read_one(kind, each, grid) for each in extreme_curves(ranking.curve)])
        ends += extremes - centre
    ends = ends.clip(0, 1)
    ends[:, ranking.design.units.per_group < 2] = np.nan
    return np.array([value, *ends])[..., 0]


def _highest(merit: Array, among: Array) -> Array:
    """Which points of each lane tie for the highest merit."""
    highest = np.where(among, merit, -np.inf).max(axis=0)
    least = highest * (1 - _TIE_TOLERANCE * np.sign(highest))
    return np.asarray(among & (merit >= least))


def _undominated(tp: Array, fp: Array, among: Array) -> Array:
    """Without the points that another beats in hits or in false alarms, and matches in the other.

    Both counts grow along the curve, so that other is a point's nearest neighbour `among` them.
    Of points with the same counts, as where a replicate lacks a row, the first is kept.
    """
    kept = among.copy()
    last_tp = np.maximum.accumulate(np.where(kept, tp, -np.inf))
    kept[1:] &= tp[1:] > last_tp[:-1]
    next_fp = np.minimum.accumulate(np.where(kept, fp, np.inf)[::-1])[::-1]
    kept[:-1] &= fp[:-1] < next_fp[1:]
    return kept


class Choices(NamedTuple):
    """By replicate: the point chosen, and how much of its value there came from being chosen."""

    points: Array
    optimism: Array


@dataclass(frozen=True, eq=False)
class Search:
    """The best point of a one-group curve for `metric`, among those that meet the constraints."""

    ranking: Ranking
    metric: Definition
    constraints: list[Constraint]

    def threshold_at(self, point: int) -> Any:
        """Point 0 is the origin, which lies above every score."""
        return self.ranking.thresholds[point - 1].item() if point else np.inf

    def bound(self, constraint: Constraint, tp: Array, fp: Array) -> Array:
        """What the constraint's rule applies to, as points by lanes."""
        return constraint.bound(self.measure(constraint.metric, tp, fp), tp, fp)

    def measure(self, metric: Definition, tp: Array, fp: Array) -> Array:
        """The metric as points by lanes, like `tp` and `fp`, which end at the totals."""
        classes, rows = self.ranking.classes, self.ranking.design.rows_per_group[0]
        positives, negatives, lanes = tp[-1], fp[-1], tp.shape[1]
        step = max(_THRESHOLDS_AT_ONCE // lanes, 1)

        def measure_block(first: int) -> Array:
            block = slice(first, first + step)
            confusion = confusion_at(tp[block], fp[block], positives, negatives, classes, rows)
            return value_at(confusion, metric.statistic).reshape(-1, lanes)

        return np.concatenate(run(measure_block, range(0, len(tp), step)))

    def choose(self, tp: Array, fp: Array) -> tuple[Array, Array]:
        """The metric, and by lane the best allowed point, or NO_POINT."""
        values = self.measure(self.metric, tp, fp)
        merit = values if self.metric.direction == "higher" else -values
        allowed = np.isfinite(merit)
        allowed[0] &= self.ranking.thresholds[0] != np.inf  # no threshold lies above +inf
        bounds = [self.bound(constraint, tp, fp) for constraint in self.constraints]
        for constraint, bound in zip(self.constraints, bounds, strict=True):
            allowed &= constraint.rule.holds(bound)
        is_best = _highest(merit, allowed)
        if not len(points := np.flatnonzero(is_best.any(axis=1))):
            return values, np.full(tp.shape[1], NO_POINT)
        # Of equals, one that makes no needless mistake, and then has most room in each constraint.
        is_best = _undominated(tp[points], fp[points], is_best[points])
        for constraint, bound in zip(self.constraints, bounds, strict=True):
            is_best = _highest(-bound[points] if constraint.end else bound[points], is_best)
        return values, np.where(is_best.any(axis=0), points[is_best.argmax(axis=0)], NO_POINT)

    def resample(self, best: int, values: Array, sampler: Sampler) -> Choices:
        """Choose again in each replicate, among points all over the curve and many near `best`.

        `values` is the metric on the rows themselves, by point.
        """
        last = len(values) - 1
        reach = max(last // 30, _CANDIDATES)
        near = np.linspace(max(best - reach, 0), min(best + reach, last), 2 * _CANDIDATES + 1)
        all_over = knots(self.ranking.curve, _CANDIDATES)
        candidates = np.union1d(all_over, np.append(near.round(), best).astype(int))
        knotted = KnottedCurve(self.ranking, candidates)

        def batch(_: slice, draws: Draws) -> Array:
            resampled, chosen = self.choose(*knotted.resampled(draws))
            points = candidates[chosen]
            luck = resampled - values[candidates, None]
            # A fixed point's luck averages 0, and taking it off removes most of the noise.
            fixed = np.nan_to_num(luck[candidates.searchsorted(best)])
            optimism = luck[chosen, np.arange(draws.lanes)] - fixed
            return np.where(chosen != NO_POINT, [points, optimism], np.nan)

        items = self.ranking.design.size + 64 * len(candidates)
        batches = run_batches(batch, sampler, items, bytes_per_lane=80 * len(candidates))
        return Choices(*np.hstack(batches)[:, : sampler.replicates])
