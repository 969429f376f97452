"""Each slice of the rows, set against all the other rows."""

from typing import Any, NamedTuple

import numpy as np

from fastevals._estimates import Estimates, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.influence import by_group
from fastevals.inference.absent_classes import leeway_against_rest
from fastevals.inference.contrast import Contrast, Uncertain
from fastevals.inference.correlation import correlations
from fastevals.inference.estimation import estimate, is_resampled
from fastevals.inference.formulas import SIDES
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.sides import uncertain, undefined_labels
from fastevals.kernels.coding.codes import group_rows, take
from fastevals.runtime.blocks import offsets_of
from fastevals.summaries.base import Summary
from fastevals.summaries.complements import Complementer

# The rests of several slices are summarised together, up to so many rows.
_MOST_ROWS_AT_ONCE = 1 << 21


class SliceGaps(NamedTuple):
    """One measure by group. The arrays are groups by labels by 1, and `ends` stacks two.

    `uncertain` has no value for a slice that cannot be set against others. `leeway` is how much of
    its gap may be owed to the classes that one side lacks.
    """

    estimates: Estimates
    uncertain: Uncertain
    rows: Array
    units: Array
    rest: Array
    ends: Array
    p_value: Array
    leeway: Array


class _Rests(NamedTuple):
    """Arrays to fill in, by group, for the rows outside each."""

    value: Array
    errors: Array
    degrees: Array
    units: Array
    correlation: Array
    undefined_labels: Array

    @classmethod
    def unknown(cls, shape: tuple[int, ...]) -> "_Rests":
        value, degrees, units = np.full((3, *shape), np.nan)
        return cls(value, np.full((2, *shape), np.nan), degrees, units, *np.zeros((2, *shape)))

    def fill(self, groups: Array, measure: Measure, request: Request, taken: Any = ...) -> None:
        """From the groups `taken` of a measure of rests."""
        (estimates,) = estimate([measure], request)
        value, errors, degrees = uncertain(measure, estimates, request.level)
        self.value[groups], self.degrees[groups] = value[taken], degrees[taken]
        self.undefined_labels[groups] = undefined_labels(measure, estimates)[taken]
        self.errors[:, groups] = errors[:, taken]
        self.units[groups] = by_group(measure.design.units.per_group)[taken]


class Slicer:
    """For `measures` that share one summary of all the rows, which is sorted only once."""

    def __init__(self, measures: list[Measure], request: Request) -> None:
        self._measures, self._whole, self._request = measures, measures[0].summary, request
        # A rest is large, so its closed form serves even where the slices are resampled.
        self._rest_request = request._replace(interval=request.interval and "analytic")
        self._complementer = Complementer(self._whole)

    @lazy
    def _order(self) -> Array | None:
        order = self._whole.row_order
        return None if (order[1:] > order[:-1]).all() else order

    def _summary_of(self, places: Array, offsets: Array) -> Summary[Any]:
        """Of the rows at these places of the order, in groups at `offsets`."""
        rows = places if self._order is None else take(self._order, places)
        statistics = [measure.metric.statistic for measure in self._measures]
        return self._whole.subset(rows, self._whole.design.take(rows, offsets), statistics)

    def gaps(self, group_of_row: Array, groups: int, wanted: int) -> list[SliceGaps]:
        """By measure. Only the first `wanted` groups are set against their rests."""
        group_in_order = group_of_row if self._order is None else take(group_of_row, self._order)
        places, offsets = group_rows(group_in_order, groups)
        summary, request = self._summary_of(places, offsets), self._request
        measures = [measure._replace(summary=summary) for measure in self._measures]
        estimates = estimate(measures, request)
        rests = [_Rests.unknown(each.value.shape) for each in estimates]
        is_left = np.zeros(groups, bool)
        for measure, rest in zip(measures, rests, strict=True):
            is_left |= ~self._fill_from_complements(rest, measure, places)
        left = np.flatnonzero(is_left[: wanted if groups > 1 else 0])
        step = max(_MOST_ROWS_AT_ONCE // len(places), 1)
        for start in range(0, len(left), step):
            self._fill_from_rows(rests, measures, left[start : start + step], group_in_order)
        return [_gaps(*each, request) for each in zip(measures, estimates, rests, strict=True)]

    def _fill_from_complements(self, rests: _Rests, measure: Measure, places: Array) -> Array:
        """Returns which groups that served."""
        groups, request = measure.design.groups, self._rest_request
        if groups == 2 and measure.design.dependence.rows_are_units:
            rests.fill(np.array([1, 0]), measure, request)
            return np.ones(2, bool)
        others = self._complementer.of(measure.summary, measure.metric.statistic, places)
        if others is None or is_resampled(measure.metric, request):
            return np.zeros(groups, bool)
        served = np.flatnonzero(others.is_served)
        rests.fill(served, measure._replace(summary=others.summary), request, served)
        return others.is_served

    def _fill_from_rows(
        self, rests: list[_Rests], measures: list[Measure], groups: Array, group_in_order: Array
    ) -> None:
        is_outside = group_in_order != groups[:, None]
        places = (np.flatnonzero(is_outside) % len(group_in_order)).astype(np.uint32)
        summary = self._summary_of(places, offsets_of(np.count_nonzero(is_outside, axis=1)))
        of_rests = [measure._replace(summary=summary) for measure in measures]
        for rest, measure in zip(rests, of_rests, strict=True):
            rest.fill(groups, measure, self._rest_request)
        if not summary.design.dependence.rows_are_units:
            for rest, correlation in zip(
                rests, correlations(groups, of_rests, measures), strict=True
            ):
                rest.correlation[groups] = correlation


def _gaps(measure: Measure, estimates: Estimates, rests: _Rests, request: Request) -> SliceGaps:
    """A small slice may lack the rare, large errors, and so seem both better and more certain.

    So on the side that faces the rest, its error is at least what so many of the rest's units have.
    """
    design, inside = measure.design, uncertain(measure, estimates, request.level)
    units = by_group(design.units.per_group)
    if_like_rest = rests.errors.mean(axis=0) * np.sqrt(rests.units / units)
    faces_rest = np.array([inside.value > rests.value, inside.value < rests.value])
    errors = np.where(faces_rest, np.maximum(inside.errors, if_like_rest), inside.errors)
    rest = Uncertain(rests.value, rests.errors, rests.degrees)
    contrast = Contrast.between(inside._replace(errors=errors), rest, rests.correlation)
    is_unlike = undefined_labels(measure, estimates) != rests.undefined_labels
    estimates.note(Remark.OTHER_LABELS, is_unlike & ~np.isnan(contrast.value))
    leeway = leeway_against_rest(measure)
    ends = np.where(is_unlike, np.nan, contrast.interval(request.level) + SIDES * leeway)
    inside = inside._replace(value=np.where(is_unlike, np.nan, inside.value))
    p_value = np.where(np.isnan(ends.sum(axis=0)), np.nan, contrast.p_value(leeway))
    rows = by_group(design.rows_per_group)
    return SliceGaps(estimates, inside, rows, units, rests.value, ends, p_value, leeway)


class Disparity(NamedTuple):
    """The places of the groups with the highest and the lowest value, and the gap between them."""

    highest: int
    lowest: int
    value: float
    lower: float
    upper: float


_MOST_EXTREMES = 500


def disparity_of(groups: Uncertain, leeway: Array, level: float) -> Disparity | None:
    """The largest gap lies within the largest ends of Bonferroni's intervals for all the gaps."""
    known = np.flatnonzero(~np.isnan(groups.value))
    if len(known) < 2:
        return None
    ascending = known[np.argsort(groups.value[known], kind="stable")]
    high, low = ascending[-_MOST_EXTREMES:, None], ascending[None, :_MOST_EXTREMES]
    sides = (Uncertain._make(each[..., side] for each in groups) for side in (high, low))
    pairs = len(known) * (len(known) - 1) // 2
    contrast = Contrast.between(next(sides), next(sides))
    lower, upper = np.where(high == low, np.nan, contrast.interval(1 - (1 - level) / pairs))
    lower, upper = lower - leeway[high] - leeway[low], upper + leeway[high] + leeway[low]
    ends = np.fmax.reduce(np.maximum(lower, 0), axis=None), np.fmax.reduce(upper, axis=None)
    return Disparity(ascending[-1], ascending[0], contrast.value[-1, 0], *ends)
