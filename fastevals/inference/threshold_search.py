"""The search for the best threshold that meets some constraints."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastevals._rules import Rule
from fastevals._types import Array
from fastevals.design.batches import run_batches
from fastevals.design.sampler import Sampler
from fastevals.inference import formulas
from fastevals.kernels.resampling.draws import Draws
from fastevals.metrics._metric import Definition
from fastevals.runtime.pool import run
from fastevals.summaries.counts.class_statistics import PerClass
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.rankings.thresholds import KnottedCurve, confusion_at, knots, value_at

NO_POINT = -1
_TIE_TOLERANCE = 1e-13
_CANDIDATES = 1000
_THRESHOLDS_AT_ONCE = 1 << 15


class Constraint(NamedTuple):
    """Wilson's bound depends only on quantile² / trials, which is `caution` / the trials' weight.

    So one number carries the confidence, the weights and the clusters from one threshold to the
    others. With no caution, the rule applies to the value itself.
    """

    metric: Definition
    rule: Rule
    caution: float = 0.0

    @property
    def end(self) -> int:
        """The end of an interval that the rule can break at: 0 is the lower, and 1 the upper."""
        return int(self.rule.operator.startswith("<"))

    def bound(self, values: Array, tp: Array, fp: Array) -> Array:
        """Each is points by lanes, and `tp` and `fp` end at the totals."""
        if not self.caution:
            return values
        trials = self._weight_of_trials(tp, fp) / self.caution
        share = formulas.wilson(self._as_share(values), trials, np.array(1.0))[self.end, 0]
        return self.metric.scale.back(share) if self.metric.scale else share

    def caution_for(self, bound: float, point: int, values: Array, tp: Array, fp: Array) -> float:
        """That which gives this `bound` at this `point` of a curve of one lane."""
        share, end = self._as_share(np.array([values[point, 0], bound]))
        pull = 0.0 if share == end else (end - share) ** 2 / (end * (1 - end))
        return float(pull * self._weight_of_trials(tp, fp)[point, 0])

    def _as_share(self, values: Array) -> Array:
        return self.metric.scale.to(values) if self.metric.scale else values

    def _weight_of_trials(self, tp: Array, fp: Array) -> Array:
        table, statistic = (tp, fp, tp[-1] - tp, fp[-1] - fp), self.metric.statistic
        if isinstance(statistic, PerClass) and statistic.trials:
            return statistic.trials(*table)
        return np.asarray(np.sum(table, axis=0))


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
