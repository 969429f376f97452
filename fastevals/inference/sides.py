"""Estimates as one side of a contrast with those of other units.

A class that no target has is left out of a mean or counts as 0, whatever the model would do on
it. Each such class can move a mean over K classes by up to 1 / K of the metric's range, so only a
gap beyond that leeway is evidence about the model.
"""

import numpy as np

from fastevals._estimates import Estimates, Remark
from fastevals._types import Array
from fastevals.design.influence import by_group
from fastevals.inference.contrast import Uncertain
from fastevals.inference.measures import Measure
from fastevals.summaries.counts.class_statistics import PerClass, Pooled
from fastevals.summaries.rankings.one_vs_rest import OverClasses

_TARGETS = PerClass(lambda tp, fp, fn, tn: tp + fn, every_class=True)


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


def _is_mean_over_classes(measure: Measure) -> bool:
    statistic, average_of = measure.metric.statistic, measure.metric.average_of
    if not isinstance(statistic, Pooled):
        return False
    if average_of:
        return average_of[1] == "macro"
    return statistic.caveat is not None and statistic.caveat[0] is Remark.ABSENT_CLASSES


def _leeway(measure: Measure, unshared: Array, in_either: Array) -> Array:
    """Both are groups by classes by 1."""
    low, high = measure.metric.bounds
    share = unshared.sum(axis=1, keepdims=True) / in_either.sum(axis=1, keepdims=True)
    return np.asarray((high - low) * share)


def leeway_against_rest(measure: Measure) -> Array:
    """For each group against all the others together, as groups by 1 by 1."""
    if not _is_mean_over_classes(measure):
        return np.zeros((measure.design.groups, 1, 1))
    inside = measure.summary.value(_TARGETS) > 0
    outside = inside.sum(axis=0) - inside > 0
    return _leeway(measure, inside ^ outside, inside | outside)


def leeway_against_reference(measure: Measure, reference: Measure, reference_of: Array) -> Array:
    """For each group against the group `reference_of` it, whose classes may be coded otherwise."""
    if not _is_mean_over_classes(measure):
        return np.zeros((measure.design.groups, 1, 1))
    sides = measure.summary, reference.summary
    labels = dict.fromkeys(label for side in sides for label in _TARGETS.labels(side.classes))
    places = {label: place for place, label in enumerate(labels)}
    present = []
    for side in sides:
        has_class = np.zeros((side.design.groups, len(places), 1), bool)
        its_places = [places[label] for label in _TARGETS.labels(side.classes)]
        has_class[:, its_places] = side.value(_TARGETS) > 0
        present.append(has_class)
    inside, outside = present[0], present[1][reference_of]
    return _leeway(measure, inside ^ outside, inside | outside)
