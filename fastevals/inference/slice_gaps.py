"""Each slice of the rows, set against all the other rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastevals._estimates import Estimates, Remark, Unit
from fastevals._types import Array
from fastevals.design.influence import by_group
from fastevals.inference.contrast import Contrast, Uncertain
from fastevals.inference.correlation import correlations
from fastevals.inference.estimation import estimate, is_resampled
from fastevals.inference.formulas import SIDES
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.sides import leeway_against_rest, uncertain, undefined_labels
from fastevals.kernels.coding.codes import take
from fastevals.runtime.blocks import offsets_of
from fastevals.summaries.complements import complements


class _Side(NamedTuple):
    """The slices or their rests. The arrays are groups by labels by 1, and `errors` stacks two."""

    value: Array
    errors: Array
    degrees: Array
    rows: Array
    units: Array
    undefined_labels: Array

    @classmethod
    def of(cls, measure: Measure, estimates: Estimates, level: float) -> "_Side":
        design, zeros = measure.design, np.zeros(estimates.value.shape)
        sizes = by_group(design.rows_per_group) + zeros, by_group(design.units.per_group) + zeros
        return cls(
            *uncertain(measure, estimates, level), *sizes, undefined_labels(measure, estimates)
        )


class SliceGaps(NamedTuple):
    """One measure by slice. The arrays are groups by labels by 1, and `ends` stacks two.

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

    @classmethod
    def joined(cls, parts: Sequence["SliceGaps"], sizes: Sequence[int]) -> "SliceGaps":
        """The first so many groups of each part."""

        def join(arrays: Sequence[Array]) -> Array:
            firsts = [array[..., :size, :, :] for array, size in zip(arrays, sizes, strict=True)]
            return np.concatenate(firsts, axis=-3)

        estimates, sides, *arrays = zip(*parts, strict=True)
        whole = Estimates.gathered(estimates, join)
        if all(part.replicates is not None for part in estimates):
            whole.replicates = join([part.replicates for part in estimates])
        return cls(whole, Uncertain._make(map(join, zip(*sides, strict=True))), *map(join, arrays))


class AgainstRests:
    """The `estimates` of a measure's groups, whose rests are filled in as they become known."""

    def __init__(self, measure: Measure, estimates: Estimates, request: Request) -> None:
        self.model, self.metric = measure.model, measure.metric
        self._estimates, self._level = estimates, request.level
        # A rest is large, so its closed form serves even where the slices are resampled.
        self._request = request._replace(interval=request.interval and "analytic")
        self._inside = _Side.of(measure, estimates, request.level)
        self._rests = _Side._make(np.full(array.shape, np.nan) for array in self._inside)
        self._rests.undefined_labels[:] = 0
        self._correlation = np.zeros(estimates.value.shape)
        self._leeway = leeway_against_rest(measure)
        self.lacks_rest = np.full(measure.design.groups, measure.design.groups > 1)

    def fill_from_groups(self, measure: Measure) -> None:
        """As far as a measure of the same groups can give their rests."""
        groups = np.arange(measure.design.groups)
        if len(groups) == 2:
            self.fill(groups[::-1], measure, measure, facing=groups[::-1])
        elif len(groups) > 2 and not is_resampled(measure.metric, self._request):
            statistic = measure.metric.statistic
            for chosen, summary, is_served in complements(measure.summary, statistic):
                rests, facing = measure._replace(summary=summary), groups[chosen]
                self.fill(np.where(is_served, facing, -1), rests, measure, facing)

    def fill_from_pair(self, group: int, measure: Measure) -> None:
        """From a measure of that group and its rest."""
        self.fill(np.array([-1, group]), measure, measure, facing=np.array([1, 0]))

    def fill(self, groups: Array, rests: Measure, slices: Measure, facing: Array) -> None:
        """Each of the `rests` is that of one of `groups`, or of none if that is negative.

        It is `facing` that group's rows among the `slices`.
        """
        (estimates,), taken = estimate([rests], self._request), groups >= 0
        groups, side = groups[taken], _Side.of(rests, estimates, self._level)
        for known, found in zip(self._rests, side, strict=True):
            known[..., groups, :, :] = found[..., taken, :, :]
        are_clusters = rests.design.dependence.unit is not Unit.ROW
        if rests.design.dependence.bucketed:
            self._count_units_by_rows(groups, are_clusters)
        if are_clusters:
            (correlation,) = correlations(facing, [rests], [slices])
            self._correlation[groups] = np.broadcast_to(correlation, side.value.shape)[taken]
        self.lacks_rest[groups] = False

    def _count_units_by_rows(self, groups: Array, are_clusters: bool) -> None:
        """Buckets hide how many times as many units a rest has as its slice.

        Its rows say that too, unless the slice has clusters in most buckets, and so may share them.
        """
        inside, rests = self._inside, self._rests
        is_shared = are_clusters & (2 * inside.units > rests.units)
        by_rows = np.where(is_shared, rests.units, inside.units * rests.rows / inside.rows)
        rests.units[groups] = by_rows[groups]

    def gaps(self) -> SliceGaps:
        """A small slice may lack the rare, large errors, and so seem both better and more certain.

        So on the side that faces the rest, its error is at least what so many of the rest's units
        have.
        """
        inside, rests, estimates, leeway = self._inside, self._rests, self._estimates, self._leeway
        if_like_rest = rests.errors.mean(axis=0) * np.sqrt(rests.units / inside.units)
        faces_rest = np.array([inside.value > rests.value, inside.value < rests.value])
        errors = np.where(faces_rest, np.maximum(inside.errors, if_like_rest), inside.errors)
        contrast = Contrast.between(
            Uncertain(inside.value, errors, inside.degrees),
            Uncertain(rests.value, rests.errors, rests.degrees),
            self._correlation,
        )
        is_unlike = inside.undefined_labels != rests.undefined_labels
        estimates.note(Remark.OTHER_LABELS, is_unlike & ~np.isnan(contrast.value))
        estimates.note(Remark.NO_REST, np.isnan(rests.value) & ~np.isnan(inside.value))
        ends = np.where(is_unlike, np.nan, contrast.interval(self._level) + SIDES * leeway)
        p_value = np.where(np.isnan(ends.sum(axis=0)), np.nan, contrast.p_value(leeway))
        alone = Uncertain(np.where(is_unlike, np.nan, inside.value), inside.errors, inside.degrees)
        return SliceGaps(
            estimates, alone, inside.rows[:, :1], inside.units, rests.value, ends, p_value, leeway
        )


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
