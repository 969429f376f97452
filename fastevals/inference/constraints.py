"""What a threshold must meet: a rule on a metric, or on its one-sided Wilson bound."""

from typing import NamedTuple

import numpy as np

from fastevals._rules import Rule
from fastevals._types import Array
from fastevals.inference import formulas
from fastevals.metrics._metric import Definition
from fastevals.summaries.counts.class_statistics import PerClass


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
