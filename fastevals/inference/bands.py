"""Bands for curves: the bootstrap's, widened for what it cannot see."""

import numpy as np

from fastevals._types import Array
from fastevals.design.batches import run_batches
from fastevals.design.influence import by_group
from fastevals.inference.bootstrap import quantiles, tails
from fastevals.inference.formulas import normal_quantile, outer_ends, t_quantile, wilson
from fastevals.inference.options import Request
from fastevals.kernels.ranking.curve import Curve, interpolate
from fastevals.summaries.rankings.rank_statistics import Area, extreme_curves
from fastevals.summaries.rankings.summary import RankInfluence, Ranking
from fastevals.summaries.rankings.thresholds import KnottedCurve, knots

_BAND_KNOTS = 4000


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


def band(fine: Ranking, ranking: Ranking, kind: str, grid: Array, request: Request) -> Array:
    """(value, lower, upper) by groups by grid: the `fine` curve and its intervals.

    Those are the outer ends of the percentiles and of Wilson's. They come from `ranking`, and
    allow for any order within its bins.
    """
    sampler, level = request.sampler(ranking.design), request.level
    knotted = KnottedCurve(ranking, knots(ranking.curve, _BAND_KNOTS))
    value = _read_one(kind, fine.curve, grid)
    batches = run_batches(
        lambda _, draws: _read_curve(kind, *knotted.resampled(draws)[0], knotted.offsets, grid),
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
    wilson = _WilsonBands(fine, ranking, level)
    by_wilson = (wilson.roc if kind == "roc" else wilson.pr)(grid[:, None], centre)
    if are_independent:  # percentiles act as normal quantiles, and few or unequal units need more
        stretch = wilson.quantile / normal_quantile(level)
        ends = outer_ends(ends, centre + (ends - centre) * stretch)
    ends = np.where(np.isnan(ends), ends, outer_ends(ends, by_wilson))
    if ranking.binned:
        extremes = [_read_one(kind, curve, grid) for curve in extreme_curves(ranking.curve)]
        ends += np.array(extremes) - centre
    ends = ends.clip(0, 1)
    ends[:, ranking.design.units.per_group < 2] = np.nan
    return np.array([value, *ends])[..., 0]


class _WilsonBands:
    """Intervals on effective sizes, for few rows past a point, heavy rows and unequal units.

    Fields are groups by 1 by 1, and points groups by grid by 1.
    `negatives` and `positives` are Kish's sizes, and `odds` the negatives' weight over theirs.
    """

    def __init__(self, fine: Ranking, by_unit: Ranking, level: float) -> None:
        spread = RankInfluence(Area(), by_unit).spread()
        self.quantile = t_quantile(level, spread.score_degrees) * spread.leverage.inflation
        self.negatives, self.positives = fine.class_sizes()
        self.odds = by_group(fine.curve.negatives / fine.curve.positives)
        self.units, self.level = spread.units, level

    def roc(self, fpr: Array, tpr: Array) -> Array:
        lower, upper = self._of_share(tpr, self.positives)
        lower = np.where(self._may_be_empty(fpr, self.negatives), 0, lower)
        upper = np.where(self._may_be_empty(1 - fpr, self.negatives), 1, upper)
        return np.where(fpr == 1, tpr, [lower, upper])  # every curve ends at (1, 1)

    def pr(self, recall: Array, precision: Array) -> Array:
        """The false alarms get an interval of their own, since each may weigh far more."""
        ends = self._of_share(precision, recall * self.positives / precision)
        fpr = np.minimum(recall * (1 / precision - 1) / self.odds, 1)
        least, most = wilson(fpr, self.negatives, self.quantile)
        by_false_alarms = recall / (recall + self.odds * np.array([most, least]))
        lower, upper = outer_ends(ends, by_false_alarms)
        flagging_all = recall / (recall + self.odds)
        least_of_all, _ = wilson(flagging_all, self.positives / flagging_all, self.quantile)
        past_last = self._may_be_empty(1 - recall, self.positives)
        lower = np.where(past_last, np.fmin(lower, least_of_all), lower)
        return np.array([lower, np.where(self._may_be_empty(recall, self.positives), 1, upper)])

    def _of_share(self, share: Array, rows: Array) -> Array:
        """With no variation to tell how alike a unit's rows are, each unit counts once."""
        flat = (share <= 0) | (share >= 1)
        return wilson(share, np.where(flat, np.minimum(rows, self.units), rows), self.quantile)

    def _may_be_empty(self, share: Array, rows: Array) -> Array:
        """Whether such a share of a class can lack rows, which leaves its threshold unbounded."""
        return np.asarray((1 - share) ** rows > (1 - self.level) / 2)
