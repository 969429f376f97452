"""The counts of a Ranking at one threshold, which may fall inside a bin."""

from itertools import product

import numpy as np

from fastevals._types import Array
from fastevals.binding.models import at_or_above
from fastevals.summaries.base import Items
from fastevals.summaries.counts.class_statistics import ClassStatistic, UserFormula
from fastevals.summaries.counts.summary import Counts
from fastevals.summaries.rankings.summary import Ranking


class CountsAt(Counts):
    """The rows of a bin that the threshold splits count as below it."""

    def __init__(self, ranking: Ranking, threshold: float) -> None:
        self._ranking, self._threshold, self.caveats = ranking, threshold, ranking.caveats
        super().__init__(self._calling(at_or_above(ranking.inputs.prediction, threshold)))

    def _calling(self, called: Array) -> Items:
        inputs = self._ranking.inputs
        return Items(inputs.holding(inputs.truth, called), self._ranking.design)

    def error_bound(self, statistic: ClassStatistic) -> Array | None:
        """Built-in metrics are at their extremes where each class of the bin goes one way."""
        if not self._ranking.binned:
            return None
        is_positive, called = self.inputs.columns
        split = at_or_above(self._ranking.greatest_scores, self._threshold) & (1 - called)
        value = self.value(statistic)
        bound = np.zeros(value.shape)
        for sides in product((0, 1), repeat=2):
            corner = Counts(self._calling(called | split & np.array(sides, np.uint8)[is_positive]))
            bound = np.maximum(bound, np.abs(corner.value(statistic) - value))
        unknown = np.isnan(bound) | isinstance(statistic, UserFormula)
        is_split = self.design.group_totals(split)[:, None, None] > 0
        return np.where(is_split, np.where(unknown, np.inf, bound), 0)
