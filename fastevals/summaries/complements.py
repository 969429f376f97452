"""For each group, the summary of all the other groups' rows, without visiting those again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from fastevals._types import Array
from fastevals.binding.inputs import Inputs
from fastevals.design.clusters import Clusters
from fastevals.design.dependence import bessel
from fastevals.design.design import Design, pooled_design
from fastevals.design.influence import Influence, Squares, by_group
from fastevals.design.leverage import Leverage, WeightSums
from fastevals.kernels.classes.confusion import Counted
from fastevals.kernels.coding.codes import compact, joined, sum_by, take
from fastevals.kernels.complements import Places, Walk, of_others, walk
from fastevals.runtime.blocks import segment_of_each
from fastevals.runtime.memory import empty
from fastevals.summaries.base import Items, Statistic, Summary
from fastevals.summaries.counts.class_statistics import ClassStatistic
from fastevals.summaries.counts.summary import Counts
from fastevals.summaries.merging import Retention
from fastevals.summaries.moments.means import OfMeans
from fastevals.summaries.moments.merged import MergedMoments, recentred
from fastevals.summaries.moments.summary import Moments
from fastevals.summaries.moments.sums import products_for
from fastevals.summaries.rankings.rank_statistics import Area
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.recentred import resolutions

_MOST_SUMS_AT_ONCE = 1 << 21
# The share of a class past which a slice's rest is measured from its rows. Its sums would lose
# digits and, with clusters, its places would be too unlike those among all the rows.
_MOST_SHARE_OF_CLASS, _MOST_SHARE_IN_CLUSTERS = 0.9, 0.3


# Some groups, and a summary that has a group for the rest of each. It does not hold for a -1.
Complements = Iterator[tuple[Array, Summary[Any]]]


def is_area(statistic: Statistic) -> bool:
    return isinstance(statistic, Area) and statistic.reduce is None


def has_complements(statistic: Statistic) -> bool:
    """Whether a state's summary gives them."""
    return isinstance(statistic, ClassStatistic | OfMeans) or is_area(statistic)


def complements(summary: Summary[Any], statistic: Statistic) -> Complements:
    """Some groups at a time, of two or more. There are none if this summary cannot give them."""
    fine, by_unit = resolutions(summary)
    if isinstance(summary, Counts):
        yield from _of_counts(summary)
    elif isinstance(summary, Moments):
        yield from _of_moments(summary, cast(OfMeans, statistic))
    elif isinstance(summary, _Areas):
        yield from _of_areas(summary, summary)
    elif is_area(statistic) and isinstance(fine, Ranking) and isinstance(by_unit, Ranking):
        areas = _areas_in(fine)
        yield from _of_areas(areas, areas if by_unit is fine else _areas_in(by_unit))


def _of_units(like: Design, rows: Array, group: Array, clusters: Array, mass: Array) -> Design:
    """Groups of so many `rows`, with a counted row for each unit, which has that `group`."""
    design = pooled_design(rows, like.weighted, like.weight_scale)
    if not isinstance(like.dependence, Clusters):
        return design
    offsets = group.searchsorted(np.arange(len(rows) + 1))
    # Under weights nothing reads how a group's rows are shared among its units.
    count = (rows / np.diff(offsets))[group] if like.weighted else mass
    weight = mass / count if like.weighted else None
    dependence = replace(like.dependence, codes=clusters.astype(np.uint32), size=None)
    return replace(design, offsets=offsets, weight=weight, count=count, dependence=dependence)


class _Cells(NamedTuple):
    """`sums`, of which the first is the weight, by `unit` and `kind`, in that order.

    Where rows are independent, a group's are one unit.
    """

    design: Design
    unit: Array
    kind: Array
    sums: Array

    @classmethod
    def of_units(cls, design: Design, sums: Array) -> "_Cells":
        return cls(design, np.arange(len(sums)), np.zeros(len(sums), np.int64), sums)

    def rests(self) -> Iterator[tuple[Array, "_Cells"]]:
        """From a table of some groups by all the kinds of cell that each cluster has."""
        design, kinds, group, keys = self.design, int(self.kind.max()) + 1, self.unit, self.kind
        if not design.dependence.rows_are_units:
            assert design.units.ids is not None
            group = design.units.group[self.unit]
            keys = design.units.ids[self.unit].astype(np.int64) * kinds + keys
        keys, column = compact(keys, int(keys.max()) + 1)
        (clusters, kind), owners = np.divmod(keys, kinds), np.bincount(column)
        rows, width = of_others(design.rows_per_group), len(keys)
        step = max(_MOST_SUMS_AT_ONCE // (width * self.sums.shape[1]), 1)
        for start in range(0, design.groups, step):
            size = min(step, design.groups - start)
            chosen = start + np.arange(size)
            # All the groups that are not chosen share one further line.
            line = np.where((group < start) | (group > chosen[-1]), size, group - start)
            places, occupied = line * width + column, np.ones((size + 1) * width, bool)
            occupied[places[owners[column] == 1]] = False  # a rest lacks what only its slice has
            table = sum_by(places, self.sums, len(occupied)).reshape(size + 1, width, -1)
            occupied = occupied.reshape(size + 1, width)[:size]
            rest, at = np.nonzero(occupied)
            sums = of_others(table)[:size].reshape(size * width, -1).compress(occupied.ravel(), 0)
            cluster = clusters[at]
            is_first = np.append(True, (rest[1:] != rest[:-1]) | (cluster[1:] != cluster[:-1]))
            firsts, unit = np.flatnonzero(is_first), is_first.cumsum() - 1
            mass = np.bincount(unit, sums[:, 0])
            of_rests = _of_units(design, rows[chosen], rest[firsts], cluster[firsts], mass)
            yield chosen, _Cells(of_rests, unit, kind[at], sums)


def _of_counts(groups: Counts) -> Complements:
    (keys, powers), classes = groups.counted, groups.classes
    size = len(classes) ** 2
    for chosen, cells in _Cells(groups.design, *np.divmod(keys, size), powers).rests():
        rests = Counts(Items(Inputs.of(classes=classes), cells.design))
        rests.counted = Counted(cells.unit * size + cells.kind, cells.sums)
        yield chosen, rests


def _of_moments(groups: Moments, statistic: OfMeans) -> Complements:
    design, old = groups.design, groups.constants
    if design.dependence.rows_are_units:
        needed = products_for([statistic], groups.features, with_influence=True)
        products = {product: groups.sums.products[product][:, 0] for product in needed}
    else:
        products = {(entry,): x[:, None] for entry, x in enumerate(groups.unit_vectors)}
        old = old[design.units.group]
    centres = np.median(groups.constants, axis=0, keepdims=True)
    products = recentred(products, groups.features, old, centres)
    clipped, certain = of_others(groups.clipped), of_others(groups.certain)
    retention = Retention(0, design.weighted, not design.dependence.rows_are_units)
    for chosen, cells in _Cells.of_units(design, np.hstack([*products.values()])).rests():
        sums = dict(zip(products, cells.sums.T[:, :, None], strict=True))
        about = groups.features, centres.repeat(cells.design.groups, axis=0)
        marked = clipped[chosen], certain[chosen]
        yield chosen, MergedMoments(cells.design, retention, *about, sums, {}, *marked)


class SortedScores:
    """The ranking of one group, whose order serves any way of splitting it."""

    def __init__(self, whole: Ranking) -> None:
        design, rows, powers = whole.design, whole.ordering.rows, None
        if design.weight is not None:
            weight, powers = take(design.weight, rows), empty((3, len(rows)))
            powers[0] = 1
            np.multiply(np.square(weight, out=powers[1]), weight, out=powers[2])
            for row, power in zip(powers, (0, 2, 3), strict=True):
                if (count := design.count_for(power)) is not None:
                    row *= take(count, rows)
        self._design, self._rows, self._items = design, rows, (whole.ordering, whole.mass, powers)

    def in_groups(self, group_of_item: Array, groups: int) -> "_Areas":
        dependence, unit = self._design.dependence, group_of_item.astype(np.uint32, copy=False)
        group = cluster = np.arange(groups)
        if isinstance(dependence, Clusters):
            clusters = int(dependence.codes.max()) + 1
            keys, unit = compact(*joined((unit, groups), (dependence.codes, clusters)))
            group, cluster = np.divmod(keys, clusters)
        walked = walk(*self._items, take(unit, self._rows), group)
        mass, places, _ = walked.by_unit
        rows = walked.own.rows.sum(axis=1)
        design = _of_units(self._design, rows, group, cluster, mass[:, 0] + mass[:, 1])
        by_unit = None
        if isinstance(dependence, Clusters):
            by_unit = places - (walked.own.mp / walked.own.m).take(group, axis=0) * mass
        return _Areas(design, walked.own, by_unit, walk=walked)


@dataclass(eq=False)
class _Areas(Summary[Any]):
    """`by_unit` has the clusters' Σm (p − mean). Bins may hide the order of the `tied` pairs."""

    design: Design
    places: Places
    by_unit: Array | None
    tied: Array | None = None
    walk: Walk | None = None

    def value(self, statistic: Area) -> Array:
        """A negative's place counts pairs in the right order, and a positive's in the wrong one."""
        area = by_group(self.places.mp[:, 0] / self.places.mp.sum(axis=1))
        return np.asarray(statistic.floor + statistic.scale * area)

    def influence(self, statistic: Area) -> Influence:
        return _AreasInfluence(self, statistic.scale)

    def error_bound(self, statistic: Area) -> Array | None:
        if self.tied is None:
            return None
        share = by_group(np.nan_to_num(self.tied / self.places.m.prod(axis=1), posinf=0))
        return np.asarray(statistic.scale * share / 2)


def _areas_in(groups: Ranking) -> _Areas:
    design, every_item = groups.design, np.arange(groups.design.size, dtype=np.uint32)
    whole = Ranking(Items(groups.inputs, design.take(every_item, np.array([0, design.size]))))
    areas = SortedScores(whole).in_groups(segment_of_each(design.offsets), design.groups)
    if groups.binned:
        lowest, highest = Area().range_in_bins(whole)
        areas.tied = (highest - lowest) * whole.class_weights.prod()
    return areas


def _of_areas(fine: _Areas, by_unit: _Areas) -> Complements:
    """`by_unit` are the same groups with their units, perhaps in coarser bins.

    All is exact but the clusters' totals of q − p. Those are of q, scaled to the right spread.
    """
    assert fine.walk
    assert by_unit.walk
    (own, rests, *_), (*_, among_all, (mass, _, places)) = fine.walk, by_unit.walk
    groups, shares = np.arange(len(own.m)), (own.m / own.m.sum(axis=0)).max(axis=1)
    if by_unit.design.dependence.rows_are_units:
        design = pooled_design(rests.rows.sum(axis=1), fine.design.weighted, 1.0)
        served = np.where(shares > _MOST_SHARE_OF_CLASS, -1, groups)
        yield served, _Areas(design, rests, None, fine.tied)
        return
    served = np.where(shares > _MOST_SHARE_IN_CLUSTERS, -1, groups)
    scale = np.nan_to_num(np.sqrt(rests.spread / among_all.spread), posinf=0)
    cells = _Cells.of_units(
        by_unit.design, np.column_stack([mass[:, 0] + mass[:, 1], mass, places])
    )
    for chosen, (design, _, _, sums) in cells.rests() if served.max() >= 0 else ():
        group = chosen[design.units.group]
        totals = sums[:, 3:] - (among_all.mp / among_all.m).take(group, axis=0) * sums[:, 1:3]
        totals *= scale.take(group, axis=0)
        of_chosen = Places._make(column[chosen] for column in rests)
        yield served[chosen], _Areas(design, of_chosen, totals, fine.tied)


class _AreasInfluence(Influence):
    def __init__(self, areas: _Areas, factor: int) -> None:
        super().__init__(areas.design)
        self._places, self._by_unit = areas.places, areas.by_unit
        self._slope = factor / areas.places.m.prod(axis=1)

    def values(self, label: int) -> Array | None:
        if self._by_unit is None:
            return None
        negatives, positives = self._by_unit.T
        return np.asarray(self.design.units.at_each(self._slope) * (negatives - positives))

    def squares(self) -> Squares:
        if self._by_unit is not None:
            return super().squares()
        variance = (self._places.spread * bessel(self._places.rows)).sum(axis=1) * self._slope**2
        return Squares(by_group(variance), None, by_group(self.design.rows_per_group))

    def trials(self) -> list[Array]:
        return list(by_group(np.nan_to_num(self._places.m**2 / self._places.v).T))

    def leverage(self) -> Leverage:
        if self._by_unit is not None:
            return super().leverage()
        m, _, rows, cubes, v, *_ = self._places
        by_class = by_group(np.transpose([m, v, cubes, rows], (2, 0, 1)))
        negatives, positives = (Leverage.of(WeightSums(*sums)) for sums in by_class)
        return negatives.worse(positives)
