"""Estimates as one side of a contrast with those of other units.

A class that no target has is left out of a mean or counts as 0, whatever the model would do on
it. Each such class can move a mean over K classes by up to 1 / K of the metric's range, so only a
gap beyond that leeway is evidence about the model.
"""

import numpy as np

from fastevals._estimates import Estimates, Remark
from fastevals._types import Array
from fastevals.design.influence import by_group
from fastevals.inference.contrast import Contrast, Uncertain
from fastevals.inference.formulas import SIDES, t_quantile
from fastevals.inference.measures import Measure
from fastevals.inference.verdicts import holm_within, verdicts
from fastevals.summaries.counts.class_statistics import PerClass, Pooled
from fastevals.summaries.rankings.one_vs_rest import OverClasses

_TARGETS = PerClass(lambda tp, fp, fn, tn: tp + fn, every_class=True)


def uncertain(measure: Measure, estimates: Estimates, level: float) -> Uncertain:
    """The errors that an interval implies keep its skew, and exist even for a perfect score."""
    value, design = estimates.value, measure.design
    reaches = np.array([value - estimates.lower, estimates.upper - value])
    degrees = design.dependence.degrees(by_group(design.units.per_group))
    degrees = np.broadcast_to(np.minimum(degrees, estimates.degrees), value.shape)
    return Uncertain(value, reaches / t_quantile(level, estimates.degrees), degrees)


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
    unshared, in_either = np.sum([inside ^ outside, inside | outside], axis=2, keepdims=True)
    low, high = measure.metric.bounds
    return np.asarray((high - low) * (unshared / in_either))


class Gap:
    """Estimates less a `reference` of other rows: a slice's rest, or a period's reference.

    Where the two are averages over unlike labels, there is neither an interval nor a test.
    """

    def __init__(
        self, measure: Measure, estimates: Estimates, reference: Array, contrast: Contrast,
        is_unlike: Array, leeway: Array, level: float, tolerance: float = 0.0,
    ) -> None:  # fmt: skip
        self.measure, self.estimates, self.reference = measure, estimates, reference
        estimates.note(Remark.OTHER_LABELS, is_unlike & ~np.isnan(contrast.value))
        self.value, self.is_unlike = contrast.value, is_unlike
        p_value = contrast.p_value(tolerance + leeway)
        self.ends = np.where(is_unlike, np.nan, contrast.interval(level) + SIDES * leeway)
        self.p_value = np.where(np.isnan(self.ends.sum(axis=0)), np.nan, p_value)


def gap_columns(
    name: str, gaps: list[Gap], level: float, adjusted: list[Array] | None = None
) -> dict[str, list[Array]]:
    """By measure. Unless `adjusted`, p-values get Holm's adjustment within a model and metric."""
    families = [(gap.measure.model, gap.measure.metric.name) for gap in gaps]
    adjusted = adjusted or holm_within(families, [gap.p_value for gap in gaps])
    judged = [
        verdicts(gap.measure.metric.direction, gap.estimates.value, gap.reference, p_value, level)
        for gap, p_value in zip(gaps, adjusted, strict=True)
    ]
    return {
        name: [gap.value for gap in gaps],
        f"{name}_lower": [gap.ends[0] for gap in gaps],
        f"{name}_upper": [gap.ends[1] for gap in gaps],
        "p_value": [gap.p_value for gap in gaps],
        "p_adjusted": adjusted,
        "verdict": judged,
    }
