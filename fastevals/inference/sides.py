"""Estimates set against those of other rows, with which they correlate through shared units.

A class that no target has is left out of a mean or counts as 0, whatever the model would do on
it. Each such class can move a mean over K classes by up to 1 / K of the metric's range, so only a
gap beyond that leeway is evidence about the model.
"""

from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from fastevals._estimates import Estimates, Remark
from fastevals._types import Array
from fastevals.design.crossed import cell_correction, margins_of, three_ways, two_way
from fastevals.design.design import Design
from fastevals.design.influence import Influence, by_group
from fastevals.inference.contrast import Uncertain
from fastevals.inference.formulas import SIDES, t_quantile
from fastevals.inference.measures import Measure
from fastevals.inference.verdicts import holm_within, verdicts
from fastevals.summaries.counts.class_statistics import PerClass, Pooled
from fastevals.summaries.rankings.one_vs_rest import OverClasses

# The units with one id in a group and in its reference, as places among the units of each.
Overlap = tuple[Array, Array]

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
        self, measure: Measure, estimates: Estimates, reference: Array, contrast: Uncertain,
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


def correlations(
    reference_of: Array, measures: Sequence[Measure], references: Sequence[Measure]
) -> list[Any]:
    """Each is groups by labels by 1, or 0. `reference_of` is each group's among the references'."""
    design, reference = measures[0].design, references[0].design
    designs = [(design, reference)]
    if crossed := design.dependence.crossed:
        designs[:0] = zip(margins_of(design), margins_of(reference), strict=True)
    overlaps = [_overlap(*pair, reference_of) for pair in designs]
    if not crossed and not len(overlaps[0][0]):
        return [0.0] * len(measures)
    correlation = partial(_two_way, overlaps) if crossed else partial(_one_way, overlaps[0])
    influences = ((a.influence(), b.influence()) for a, b in zip(measures, references, strict=True))
    return [correlation(u, v, reference_of) if u and v else 0.0 for u, v in influences]


def correlation_of(covariance: Array, variance: Array, reference_variance: Array) -> Array:
    """0 where it is undefined."""
    correlation = covariance / np.sqrt(variance * reference_variance)
    return np.asarray(np.nan_to_num(correlation).clip(-1, 1))


def _overlap(design: Design, reference: Design, reference_of: Array) -> Overlap:
    units, reference_units = design.units, reference.units
    assert units.ids is not None
    assert reference_units.ids is not None
    known = reference_units.group << 32 | reference_units.ids  # these ascend
    wanted = reference_of[units.group] << 32 | units.ids
    nearest = known.searchsorted(wanted).clip(0, len(known) - 1)
    shared = np.flatnonzero(known[nearest] == wanted)
    return shared, nearest[shared]


def _one_way(overlap: Overlap, influence: Influence, reference: Influence, facing: Array) -> Array:
    units, reference_units = influence.design.units, reference.design.units
    in_group, in_reference = overlap
    count = 1 if units.count is None else units.count
    reference_count = 1 if reference_units.count is None else reference_units.count
    correlation = np.zeros((influence.design.groups, influence.labels, 1))
    for label in range(influence.labels if len(in_group) else 0):
        u, v = influence.values(label), reference.values(label)
        assert u is not None
        assert v is not None
        products = (count * u)[in_group] * v[in_reference]
        covariance = np.bincount(units.group[in_group], products, len(correlation))
        variance = np.bincount(units.group, count * u * u)
        reference_variance = np.bincount(reference_units.group, reference_count * v * v)
        correlation[:, label, 0] = correlation_of(covariance, variance, reference_variance[facing])
    return correlation


def _two_way(
    overlaps: list[Overlap], influence: Influence, reference: Influence, facing: Array
) -> Array:
    """The one that gives the difference its own two-way variance."""
    ways, reference_ways = three_ways(influence), three_ways(reference)
    own, other = _variances(ways), _variances(reference_ways)[:, facing]
    by_way = np.array(list(map(_one_way, overlaps, ways, reference_ways, repeat(facing))))
    of_difference = two_way(*own + other - 2 * by_way * np.sqrt(own * other))
    variance, reference_variance = two_way(*own), two_way(*other)
    covariance = (variance + reference_variance - of_difference) / 2
    return correlation_of(covariance, variance, reference_variance)


def _variances(ways: list[Influence]) -> Array:
    first, second, cells = ways
    of_cells = cells.squares().total * cell_correction(cells.design)
    return np.array([first.spread().variance, second.spread().variance, of_cells])
