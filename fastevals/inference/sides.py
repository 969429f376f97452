"""Estimates as one side of a contrast with those of other units."""

import numpy as np

from fastevals._estimates import Estimates, Remark
from fastevals._types import Array
from fastevals.design.influence import by_group
from fastevals.inference.contrast import Uncertain
from fastevals.inference.measures import Measure
from fastevals.summaries.rankings.one_vs_rest import OverClasses


def uncertain(measure: Measure, estimates: Estimates, level: float) -> Uncertain:
    design = measure.design
    degrees = design.dependence.degrees(by_group(design.units.per_group))
    return Uncertain.of_interval(estimates, np.minimum(degrees, estimates.degrees), level)


def undefined_labels(measure: Measure, estimates: Estimates) -> Array:
    """How many of those in an average have no value, as a rare one may not in a few rows.

    An average over other labels is another quantity, so a test of the two would show only that.
    """
    remarks = [Remark.ZEROED_LABELS, Remark.LEFT_OUT_LABELS]
    if isinstance(measure.metric.statistic, OverClasses):
        remarks.append(Remark.ABSENT_CLASSES)
    amounts = (estimates.notes.get(remark, 0) for remark in remarks)
    return np.asarray(sum(amounts, np.zeros(estimates.value.shape)))
