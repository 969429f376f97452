"""What a curve's bootstrap cannot see: few rows past a point, heavy rows and unequal units."""

from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.design.influence import by_group
from fastevals.inference.formulas import normal_quantile, outer_ends, t_quantile, wilson
from fastevals.summaries.rankings.rank_statistics import Area
from fastevals.summaries.rankings.summary import RankInfluence, Ranking


class WilsonBands(NamedTuple):
    """Intervals on effective sizes. Fields are groups by 1 by 1, and points groups by grid by 1.

    `negatives` and `positives` are Kish's sizes, and `odds` the negatives' weight over theirs.
    """

    negatives: Array
    positives: Array
    odds: Array
    units: Array
    quantile: Array
    level: float

    @classmethod
    def of(cls, fine: Ranking, by_unit: Ranking, level: float) -> "WilsonBands":
        spread = RankInfluence(Area(), by_unit).spread()
        quantile = t_quantile(level, spread.score_degrees) * spread.leverage.inflation
        negatives, positives = fine.class_sizes()
        odds = by_group(fine.curve.negatives / fine.curve.positives)
        return cls(negatives, positives, odds, spread.units, quantile, level)

    def stretched(self, centre: Array, percentiles: Array) -> Array:
        """Percentiles act as normal quantiles do, and few or unequal units need wider ones."""
        stretch = self.quantile / normal_quantile(self.level)
        return outer_ends(percentiles, centre + (percentiles - centre) * stretch)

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
