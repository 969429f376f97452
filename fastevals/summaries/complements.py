"""For each group, the summary of all the other groups' rows, without visiting those again.

These serve independent, unweighted rows. Anything else is summarised from its rows.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.dependence import bessel
from fastevals.design.design import Design, pooled_design
from fastevals.design.influence import Influence, Squares, by_group
from fastevals.kernels.coding.codes import take
from fastevals.kernels.ranking.placements import placement_sums
from fastevals.runtime.blocks import offsets_of
from fastevals.summaries.base import Items, Statistic, Summary
from fastevals.summaries.counts.summary import Counts
from fastevals.summaries.moments.row_moments import RowMoments
from fastevals.summaries.moments.sums import UNITS, Sums
from fastevals.summaries.rankings.rank_statistics import Area
from fastevals.summaries.rankings.summary import Ranking

_MOST_GROUPS_TIMES_CELLS = 4_000_000
# Past this share of a class, the rest's placements are too unlike those among all the rows.
_MOST_SHARE_OF_CLASS = 0.4


class Complements(NamedTuple):
    """`is_served` marks the groups for which the summary holds."""

    summary: Summary[Any]
    is_served: Array


def _of_others(by_group: Array) -> Array:
    """Along the first axis. From the sums before and after each group, so that nothing cancels."""
    others = np.zeros(by_group.shape)
    others[1:] += by_group[:-1].cumsum(axis=0)
    others[:-1] += by_group[:0:-1].cumsum(axis=0)[::-1]
    return np.asarray(others)


class Complementer:
    """Of one summary of all the rows."""

    def __init__(self, whole: Summary[Any]) -> None:
        self._whole = whole

    def of(self, groups: Summary[Any], statistic: Statistic, places: Array) -> Complements | None:
        """`places` are those of the groups' rows in the whole's `row_order`."""
        whole, every = self._whole, np.ones(groups.design.groups, bool)
        if not whole.design.plain or groups.design.groups < 2:
            return None
        if isinstance(whole, RowMoments) and isinstance(groups, RowMoments):
            return Complements(_OfSums(_other_sums(whole, groups)), every)
        if isinstance(groups, Counts) and (counts := _other_counts(groups)):
            return Complements(counts, every)
        if isinstance(groups, Ranking) and isinstance(statistic, Area):
            areas = _OtherAreas(groups, take(self._placements, places))
            return Complements(areas, areas.is_served)
        return None

    @lazy
    def _placements(self) -> Array:
        """In order, each row's weight of pairs in the right order, per unit of its own."""
        ranking = self._whole
        assert isinstance(ranking, Ranking)
        (_, is_positive, ends_tie, _), (tp, fp, _) = ranking.ordering, ranking.curve
        before = np.cumsum(ends_tie, dtype=np.int64) - ends_tie
        positives_above, negatives_above = ((each[:-1] + each[1:]) / 2 for each in (tp, fp))
        negatives_below = fp[-1] - negatives_above
        return np.asarray(np.where(is_positive, negatives_below[before], positives_above[before]))


class _OfSums(Summary[Any]):
    def __init__(self, sums: Sums) -> None:
        self._sums, self.design = sums, sums.design

    def value(self, statistic: Any) -> Array:
        return self._sums.value(statistic)

    def influence(self, statistic: Any) -> Influence:
        return self._sums.influence(statistic)


def _other_sums(whole: RowMoments, groups: RowMoments) -> Sums:
    products = {k: by_group(_of_others(sums)) for k, sums in whole.sums_over(groups).items()}
    design = pooled_design(products[UNITS][:, 0, 0], weighted=False, weight_scale=1.0)
    return replace(whole.sums, products=products, total=products[UNITS], design=design)


def _other_counts(groups: Counts) -> Counts | None:
    cells, classes = groups.confusion.cells, len(groups.classes)
    pairs, pair = np.unique(cells.keys % classes**2, return_inverse=True)
    if cells.groups * len(pairs) > _MOST_GROUPS_TIMES_CELLS:
        return None
    counts = np.zeros((cells.groups, len(pairs)))
    counts[cells.group, pair] = groups.confusion.mass[:, 0]
    others = _of_others(counts)
    _, occupied = np.nonzero(others)
    sides = (codes.astype(np.uint32) for codes in np.divmod(pairs[occupied], classes))
    design = Design(offsets_of(np.count_nonzero(others, axis=1)), count=others[others > 0])
    return Counts(Items(groups.inputs.holding(*sides), design))


class _OtherAreas(Summary[Area]):
    """The values are exact. DeLong's variance takes each row's placement among all the rows."""

    def __init__(self, groups: Ranking, placements: Array) -> None:
        design = groups.design
        # Groups by classes by powers from 0 to 2.
        inside = placement_sums(placements, groups.inputs.truth, design.count, design.offsets)
        self.sums, self.totals = _of_others(inside), inside[..., 0].sum(axis=0)
        # The pairs that touch a group are counted from both of its classes, its own ones twice.
        pairs = inside[:, 1, 1].sum() - inside[..., 1].sum(axis=1) + groups.ordered_pairs
        self._areas = pairs / self.sums[..., 0].prod(axis=1)
        self.is_served = (inside[..., 0] <= _MOST_SHARE_OF_CLASS * self.totals).all(axis=1)
        self.design = pooled_design(self.sums[..., 0].sum(axis=1), False, 1.0)

    def value(self, statistic: Area) -> Array:
        return by_group(self._areas)

    def influence(self, statistic: Area) -> Influence:
        return _OtherAreasInfluence(self)


class _OtherAreasInfluence(Influence):
    def __init__(self, areas: _OtherAreas) -> None:
        super().__init__(areas.design)
        self._sums, self._totals = areas.sums, areas.totals

    def values(self, label: int) -> None:
        return None

    def squares(self) -> Squares:
        rows, first, second = self._sums.transpose(2, 0, 1)
        spreads = np.maximum(second / rows - (first / rows) ** 2, 0) / self._totals[::-1] ** 2
        variance = (spreads * bessel(rows) / rows).sum(axis=1)
        return Squares(by_group(variance), None, by_group(rows.sum(axis=1)))

    def trials(self) -> list[Array]:
        return list(by_group(self._sums[..., 0].T))
