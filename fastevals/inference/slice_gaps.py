"""Each slice of the rows, set against all the other rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastevals._estimates import Estimates, Remark, Unit
from fastevals._types import Array
from fastevals.design.influence import by_group
from fastevals.inference.contrast import Uncertain
from fastevals.inference.estimation import estimate, is_resampled
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.sides import (
    Gap,
    correlations,
    leeway_against_reference,
    uncertain,
    undefined_labels,
)
from fastevals.kernels.coding.codes import take
from fastevals.runtime.blocks import offsets_of
from fastevals.summaries.complements import complements

_MOST_EXTREMES = 500


class _Side(NamedTuple):
    """The slices or their rests, each as groups by labels by 1. Two are the errors either way."""

    value: Array
    below: Array
    above: Array
    degrees: Array
    rows: Array
    units: Array
    undefined_labels: Array

    @classmethod
    def of(cls, measure: Measure, estimates: Estimates, level: float) -> "_Side":
        design, (value, errors, degrees) = measure.design, uncertain(measure, estimates, level)
        sizes = by_group(design.rows_per_group), by_group(design.units.per_group)
        undefined = undefined_labels(measure, estimates)
        return cls._make(np.broadcast_arrays(value, *errors, degrees, *sizes, undefined))

    @property
    def uncertain(self) -> Uncertain:
        return Uncertain(self.value, np.array([self.below, self.above]), self.degrees)


class AgainstRests:
    """One measure of so many `slices`, whose rests are filled in as they become known.

    The methods take the `numbers` of a measure's groups among the slices. A group that is no slice
    has -1, and so is written to a spare last place.
    """

    def __init__(self, measure: Measure, slices: int, request: Request) -> None:
        self.measure, self._level = measure, request.level
        # A rest is large, so its closed form serves even where the slices are resampled.
        self._request = request._replace(interval=request.interval and "analytic")
        shape = slices + 1, len(measure.labels), 1
        self._own, self._rests = np.full((2, len(_Side._fields), *shape), np.nan)
        self._correlation, self._leeway = np.zeros((2, *shape))
        self._parts: list[tuple[Estimates, Array]] = []
        self.own, self.lacks_rest = _Side(*self._own[:, :-1]), np.zeros(slices + 1, bool)

    def add(self, numbers: Array, measure: Measure, estimates: Estimates) -> None:
        """The next slices, and the rests that they give."""
        self._own[:, numbers] = _Side.of(measure, estimates, self._level)
        self._parts.append((estimates, numbers))
        self.lacks_rest[numbers] = (numbers >= 0) & (len(numbers) > 1)
        self.fill_from_groups(numbers, measure)

    def fill_from_groups(self, numbers: Array, measure: Measure) -> None:
        """As far as a measure of groups that make up all the rows can give their rests."""
        if len(numbers) == 2:
            self.fill(numbers[::-1], measure, measure, facing=np.array([1, 0]))
        elif len(numbers) > 2 and not is_resampled(measure.metric, self._request):
            for groups, summary in complements(measure.summary, measure.metric.statistic):
                served = np.where(groups < 0, -1, numbers[groups])
                self.fill(served, measure._replace(summary=summary), measure, groups.clip(0))

    def fill(self, numbers: Array, rests: Measure, slices: Measure, facing: Array) -> None:
        """Each of the `rests` is `facing` its own slice's rows among the `slices`."""
        numbers = np.where(self.lacks_rest[numbers], numbers, -1)  # a known rest stays as it is
        dependence = rests.design.dependence
        side = _Side.of(rests, estimate([rests], self._request)[0], self._level)
        if are_clusters := dependence.unit is not Unit.ROW:
            (self._correlation[numbers],) = correlations(facing, [rests], [slices])
        if dependence.bucketed:
            # Buckets hide how many times as many units a rest has as its slice. Its rows say that
            # too, unless the slice has clusters in most buckets, and so may share them.
            own = _Side(*self._own[:, numbers])
            is_shared = are_clusters & (2 * own.units > side.units)
            by_rows = own.units * side.rows / own.rows
            side = side._replace(units=np.where(is_shared, side.units, by_rows))
        self._rests[:, numbers], self.lacks_rest[numbers] = side, False
        self._leeway[numbers] = leeway_against_reference(rests, slices, facing)

    def gap(self) -> Gap:
        """A small slice may lack the rare, large errors, and so seem both better and more certain.

        So on the side that faces the rest, its error is at least what so many of the rest's units
        have.
        """
        own, rests, estimates = self.own, _Side(*self._rests[:, :-1]), self._estimates()
        if_like_rest = (rests.below + rests.above) / 2 * np.sqrt(rests.units / own.units)
        below = np.where(own.value > rests.value, np.maximum(own.below, if_like_rest), own.below)
        above = np.where(own.value < rests.value, np.maximum(own.above, if_like_rest), own.above)
        estimates.note(Remark.NO_REST, np.isnan(rests.value) & ~np.isnan(own.value))
        own = own._replace(below=below, above=above)
        contrast = own.uncertain.minus(rests.uncertain, self._correlation[:-1])
        is_unlike = own.undefined_labels != rests.undefined_labels
        leeway = self._leeway[:-1]
        return Gap(self.measure, estimates, rests.value, contrast, is_unlike, leeway, self._level)

    def _estimates(self) -> Estimates:
        parts, numbers = zip(*self._parts, strict=True)
        is_slice = np.concatenate(numbers) >= 0
        whole = Estimates.gathered(parts, lambda arrays: np.concatenate(arrays)[is_slice])
        if all(part.replicates is not None for part in parts):
            whole.replicates = np.concatenate([part.replicates for part in parts])[is_slice]
        return whole

    def disparity(self, numbers: Array, names: list[str], label: int) -> dict[str, Any] | None:
        """The largest gap between two of some slices, as a row.

        It lies within the largest ends of Bonferroni's intervals for all the gaps.
        """
        own, rests = (_Side(*side[:, numbers, label, 0]) for side in (self._own, self._rests))
        is_alike = own.undefined_labels == rests.undefined_labels
        if len(known := np.flatnonzero(is_alike & ~np.isnan(own.value))) < 2:
            return None
        ascending = known[np.argsort(own.value[known], kind="stable")]
        high, low = ascending[-_MOST_EXTREMES:, None], ascending[None, :_MOST_EXTREMES]
        sides = (_Side._make(column[side] for column in own).uncertain for side in (high, low))
        contrast, pairs = next(sides).minus(next(sides)), math.comb(len(known), 2)
        ends = np.where(high == low, np.nan, contrast.interval(1 - (1 - self._level) / pairs))
        leeway, (least, most) = self._leeway[numbers, 0, 0], self.measure.metric.bounds
        lower, upper = ends[0] - leeway[high] - leeway[low], ends[1] + leeway[high] + leeway[low]
        return {
            "value": contrast.value[-1, 0],
            "lower": np.fmax.reduce(np.maximum(lower, 0), axis=None),
            "upper": min(np.fmax.reduce(upper, axis=None), most - least),
            "n": int(own.rows.sum()),
            "highest": names[ascending[-1]],
            "lowest": names[ascending[0]],
        }


def rests_from_rows(whole: list[Measure], group_of_row: Array, groups: Array) -> list[Measure]:
    """Measures of all the rows, for the rest of each of these groups. None sorts them again."""
    rests = {}
    for summary in dict.fromkeys(measure.summary for measure in whole):
        statistics = [measure.metric.statistic for measure in whole if measure.summary is summary]
        order = summary.row_order
        is_outside = take(group_of_row, order) != groups[:, None].astype(group_of_row.dtype)
        rows = np.tile(order, len(groups)).compress(is_outside.ravel())
        design = summary.design.take(rows, offsets_of(np.count_nonzero(is_outside, axis=1)))
        rests[summary] = summary.subset(rows, design, statistics)
    return [measure._replace(summary=rests[measure.summary]) for measure in whole]
