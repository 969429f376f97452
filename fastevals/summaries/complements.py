"""For each group, the summary of all the other groups' rows, without visiting those again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import Inputs
from fastevals.design.clusters import Clusters
from fastevals.design.dependence import bessel
from fastevals.design.design import Design, pooled_design
from fastevals.design.influence import Influence, Squares, by_group
from fastevals.design.leverage import Leverage, WeightSums
from fastevals.kernels.classes.confusion import Counted
from fastevals.kernels.coding.codes import compact, joined, sum_by, take
from fastevals.kernels.complements import PlaceSums, SortedItems, of_others, place_sums
from fastevals.runtime.blocks import segment_of_each
from fastevals.runtime.memory import empty
from fastevals.summaries.base import Items, Statistic, Summary
from fastevals.summaries.counts.class_statistics import ClassStatistic
from fastevals.summaries.counts.summary import Counts
from fastevals.summaries.merging import Retention
from fastevals.summaries.moments.means import OfMeans
from fastevals.summaries.moments.merged import MergedMoments
from fastevals.summaries.moments.recentring import recentred
from fastevals.summaries.moments.summary import Moments
from fastevals.summaries.rankings.rank_statistics import Area, Gini
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.recentred import resolutions

_MOST_SUMS_AT_ONCE = 1 << 21
# The share of a class past which a slice's rest is measured from its rows. Its sums would lose
# digits and, with clusters, its places would be too unlike those among all the rows.
_MOST_SHARE_OF_CLASS, _MOST_SHARE_IN_CLUSTERS = 0.9, 0.3
_ROUNDING_OF_PAIRS, _ROUNDING_OF_SPREAD = 1e-13, 1e-10


class Complements(NamedTuple):
    """The `summary` has a group for the rest of each of `groups`, and holds where `is_served`."""

    groups: slice
    summary: Summary[Any]
    is_served: Array | bool = True


def is_area(statistic: Statistic) -> bool:
    return isinstance(statistic, Area | Gini) and statistic.reduce is None


def has_complements(statistic: Statistic) -> bool:
    """Whether a state's summary gives them."""
    return isinstance(statistic, ClassStatistic | OfMeans) or is_area(statistic)


def complements(summary: Summary[Any], statistic: Statistic) -> Iterator[Complements]:
    """Some groups at a time, of two or more. There are none if this summary cannot give them."""
    fine, by_unit = resolutions(summary)
    if isinstance(summary, Counts):
        yield from _of_counts(summary)
    elif isinstance(summary, Moments):
        yield from _of_moments(summary)
    elif isinstance(summary, GroupAreas):
        yield from summary.complements(summary)
    elif is_area(statistic) and isinstance(fine, Ranking) and isinstance(by_unit, Ranking):
        areas = GroupAreas.of(fine)
        yield from areas.complements(areas if by_unit is fine else GroupAreas.of(by_unit))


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

    def rests(self) -> Iterator[tuple[slice, "_Cells"]]:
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
            chosen = slice(start, min(start + step, design.groups))
            size = chosen.stop - start
            # All the groups that are not chosen share one further line.
            line = np.where((group < start) | (group >= chosen.stop), size, group - start)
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


def _of_counts(groups: Counts) -> Iterator[Complements]:
    (keys, powers), classes = groups.counted, groups.classes
    size = len(classes) ** 2
    for chosen, cells in _Cells(groups.design, *np.divmod(keys, size), powers).rests():
        rests = Counts(Items(Inputs.of(classes=classes), cells.design))
        rests.counted = Counted(cells.unit * size + cells.kind, cells.sums)
        yield Complements(chosen, rests)


def _of_moments(groups: Moments) -> Iterator[Complements]:
    design, old = groups.design, groups.constants
    if design.dependence.rows_are_units:
        products = {product: sums[:, 0] for product, sums in groups.sums.products.items()}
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
        rests = MergedMoments(
            cells.design, retention, *about, sums, {}, clipped[chosen], certain[chosen]
        )
        yield Complements(chosen, rests)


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
        self._design, self._items = design, SortedItems(whole.ordering, whole.mass, powers)

    def in_groups(self, group_of_item: Array, groups: int) -> "GroupAreas":
        dependence, unit = self._design.dependence, group_of_item.astype(np.uint32, copy=False)
        group = cluster = np.arange(groups)
        if isinstance(dependence, Clusters):
            clusters = int(dependence.codes.max()) + 1
            keys, unit = compact(*joined((unit, groups), (dependence.codes, clusters)))
            group, cluster = np.divmod(keys, clusters)
        sums, by_unit = place_sums(self._items, take(unit, self._items.ordering.rows), group)
        mass = by_unit[0, :, 0] + by_unit[0, :, 1]
        design = _of_units(self._design, sums.rows.sum(axis=1), group, cluster, mass)
        return GroupAreas(design, sums, by_unit)


class _Places(NamedTuple):
    """As in `PlaceSums`, for one way of placing the items."""

    m: Array
    mp: Array
    rows: Array
    cubes: Array
    v: Array
    vp: Array
    vpp: Array

    @property
    def spread(self) -> Array:
        """Σv (p − mean)², which is 0 where all the scores tie."""
        mean = self.mp / self.m
        spread = np.maximum(self.vpp - mean * (2 * self.vp - mean * self.v), 0)
        return np.asarray(spread * (spread > _ROUNDING_OF_SPREAD * self.vpp).any(1, keepdims=True))

    def at(self, groups: slice) -> "_Places":
        return _Places._make(sums[groups] for sums in self)

    def centred(self, design: Design, mass: Array, places: Array) -> Array:
        """The clusters' Σm (p − mean), from their Σm and Σmp. Each is units by classes."""
        return np.asarray(places - (self.mp / self.m).take(design.units.group, axis=0) * mass)


@dataclass(eq=False)
class _Areas(Summary[Any]):
    """`by_unit` has the clusters' centred places. Bins may hide the order of the `tied` pairs."""

    design: Design
    places: _Places
    by_unit: Array | None
    tied: Array | None = None

    def value(self, statistic: Area | Gini) -> Array:
        """A negative's place counts pairs in the right order, and a positive's in the wrong one."""
        area = by_group(self.places.mp[:, 0] / self.places.mp.sum(axis=1))
        return 2 * area - 1 if isinstance(statistic, Gini) else area

    def influence(self, statistic: Area | Gini) -> Influence:
        return _AreasInfluence(self, 2 if isinstance(statistic, Gini) else 1)

    def error_bound(self, statistic: Area | Gini) -> Array | None:
        if self.tied is None:
            return None
        share = by_group(np.nan_to_num(self.tied / self.places.m.prod(axis=1), posinf=0))
        return share if isinstance(statistic, Gini) else share / 2


class GroupAreas(_Areas):
    def __init__(self, design: Design, sums: PlaceSums, by_unit: Array) -> None:
        places = _Places(sums.m, sums.mp, sums.rows, sums.cubes, sums.v, sums.vp, sums.vpp)
        are_clusters = not design.dependence.rows_are_units
        totals = places.centred(design, *by_unit[:2]) if are_clusters else None
        super().__init__(design, places, totals)
        self._sums, self._unit_sums = sums, by_unit

    @classmethod
    def of(cls, groups: Ranking) -> "GroupAreas":
        design, every_item = groups.design, np.arange(groups.design.size, dtype=np.uint32)
        whole = Ranking(Items(groups.inputs, design.take(every_item, np.array([0, design.size]))))
        areas = SortedScores(whole).in_groups(segment_of_each(design.offsets), design.groups)
        if groups.binned:
            lowest, highest = Area().range_in_bins(whole)
            areas.tied = (highest - lowest) * whole.class_weights.prod()
        return areas

    @lazy
    def _rests_among_all(self) -> _Places:
        own = self._sums
        sums = np.stack([own.m, own.mq, own.rows, own.cubes, own.v, own.vq, own.vqq], axis=1)
        return _Places._make(of_others(sums).swapaxes(0, 1))

    def _rests(self) -> _Places:
        """A row's place in the rest of a group is q − p."""
        own, rests, totals = self._sums, self._rests_among_all, self._sums.m.sum(axis=0)
        pairs = rests.mp - (own.m * totals[::-1] - own.mq)[:, ::-1] + own.mp
        pairs *= (pairs > _ROUNDING_OF_PAIRS * totals.prod()) & rests.m.all(axis=1, keepdims=True)
        return rests._replace(
            mp=pairs,
            vp=rests.vp - (own.vp_everywhere - own.vp),
            vpp=rests.vpp - 2 * (own.vpq_everywhere - own.vpq) + (own.vpp_everywhere - own.vpp),
        )

    def complements(self, by_unit: "GroupAreas") -> Iterator[Complements]:
        """`by_unit` are these groups with their units, perhaps in coarser bins.

        All is exact but the clusters' totals of q − p. Those are of q, scaled to the right spread.
        """
        rests, shares = self._rests(), (self._sums.m / self._sums.m.sum(axis=0)).max(axis=1)
        if by_unit.design.dependence.rows_are_units:
            design = pooled_design(rests.rows.sum(axis=1), self.design.weighted, 1.0)
            areas = _Areas(design, rests, None, self.tied)
            yield Complements(slice(None), areas, ~(shares > _MOST_SHARE_OF_CLASS))
            return
        among_all, is_served = by_unit._rests_among_all, ~(shares > _MOST_SHARE_IN_CLUSTERS)
        scale = np.nan_to_num(np.sqrt(rests.spread / among_all.spread), posinf=0)
        mass, _, places = by_unit._unit_sums
        sums = np.column_stack([mass[:, 0] + mass[:, 1], mass, places])
        cells = _Cells.of_units(by_unit.design, sums)
        for chosen, (design, _, _, sums) in cells.rests() if is_served.any() else ():
            totals = among_all.at(chosen).centred(design, sums[:, 1:3], sums[:, 3:])
            totals *= scale[chosen].take(design.units.group, axis=0)
            areas = _Areas(design, rests.at(chosen), totals, self.tied)
            yield Complements(chosen, areas, is_served[chosen])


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
