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
from fastevals.kernels.means.moments import Product
from fastevals.runtime.memory import empty
from fastevals.summaries.base import Items, Statistic, Summary
from fastevals.summaries.counts.summary import Counts
from fastevals.summaries.moments.recentring import recentred
from fastevals.summaries.moments.summary import Moments
from fastevals.summaries.rankings.rank_statistics import Area, Gini
from fastevals.summaries.rankings.summary import Ranking

_MOST_SUMS_AT_ONCE, _LEAST_GROUPS_AT_ONCE = 1 << 21, 8
# Past this share of a class, the rest's placements are too unlike those among all the rows. Shared
# clusters cancel much of a gap's variance, and so leave less room for error.
_MOST_SHARE_OF_CLASS, _MOST_SHARE_IN_CLUSTERS = 0.4, 0.21
_ROUNDING = 1e-13


class Complements(NamedTuple):
    """The `summary` has a group for the rest of each of `groups`, and holds where `is_served`."""

    groups: slice
    summary: Summary[Any]
    is_served: Array | bool = True


def complements(summary: Summary[Any], statistic: Statistic) -> Iterator[Complements]:
    """Some groups at a time, of two or more. There are none if only the rows can give them."""
    if isinstance(summary, Counts):
        yield from _of_counts(summary)
    elif isinstance(summary, Moments):
        yield from _of_moments(summary)
    elif isinstance(summary, GroupAreas):
        yield from summary.complements()
    elif isinstance(summary, Ranking) and is_area(statistic):
        design, every_item = summary.design, np.arange(summary.design.size, dtype=np.uint32)
        whole = Ranking(Items(summary.inputs, design.take(every_item, np.array([0, design.size]))))
        assert design.group_of_row is not None
        areas = SortedScores(whole).in_groups(design.group_of_row, design.groups)
        yield from areas.complements(_tied_pairs(whole) if summary.binned else None)


def _of_units(like: Design, rows: Array, group: Array, clusters: Array, mass: Array) -> Design:
    """Groups of so many `rows`, with a counted row for each unit, which has that `group`."""
    design = pooled_design(rows, like.weight is not None, like.weight_scale)
    if not isinstance(like.dependence, Clusters):
        return design
    offsets = group.searchsorted(np.arange(len(rows) + 1))
    # Under weights nothing reads how a group's rows are shared among its units.
    count = mass if like.weight is None else (rows / np.diff(offsets))[group]
    weight = None if like.weight is None else mass / count
    dependence = replace(like.dependence, codes=clusters.astype(np.uint32))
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
        step = max(_MOST_SUMS_AT_ONCE // (width * self.sums.shape[1]), _LEAST_GROUPS_AT_ONCE)
        for start in range(0, design.groups, step):
            chosen = slice(start, min(start + step, design.groups))
            size = chosen.stop - start
            line = np.where((group < start) | (group >= chosen.stop), size, group - start)
            places, occupied = line * width + column, np.ones((size + 1) * width, bool)
            occupied[places[owners[column] == 1]] = False
            table = sum_by(places, self.sums, len(occupied)).reshape(size + 1, width, -1)
            occupied = occupied.reshape(size + 1, width)[:size]
            (rest, at), sums = (
                np.nonzero(occupied),
                of_others(table)[:size].reshape(size * width, -1),
            )
            sums, cluster = sums.compress(occupied.ravel(), axis=0), clusters[at]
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
    for chosen, cells in _Cells.of_units(design, np.hstack([*products.values()])).rests():
        constants, sums = (
            centres.repeat(cells.design.groups, 0),
            dict(zip(products, cells.sums.T, strict=True)),
        )
        rests = _OfSums(
            cells.design, groups.features, constants, sums, clipped[chosen], certain[chosen]
        )
        yield Complements(chosen, rests)


@dataclass(eq=False)
class _OfSums(Moments):
    """`products` are by group or, with clusters, the first powers by unit."""

    design: Design
    features: Any
    constants: Array
    products: dict[Product, Array]
    clipped: Array
    certain: Array

    def __post_init__(self) -> None:
        self.sums = self._sums_of(self.products if self.design.dependence.rows_are_units else None)

    @lazy
    def unit_vectors(self) -> Array:
        return np.array([self.products[entry,] for entry in range(1 + len(self.features))])


def is_area(statistic: Statistic) -> bool:
    return isinstance(statistic, Area | Gini) and statistic.reduce is None


def _tied_pairs(whole: Ranking) -> Array:
    lowest, highest = Area().range_in_bins(whole)
    return np.asarray((highest - lowest) * whole.class_weights.prod())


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
        sums = place_sums(self._items, take(unit, self._items.ordering.rows), group)
        own, among_all = _placements(sums, group)
        rows = own.by_class[_ROWS].sum(axis=1)
        design = _of_units(self._design, rows, group, cluster, own.by_unit[:, :, 0].sum(axis=1))
        return GroupAreas(design, own, among_all)


_MASS, _PLACES, _ROWS, _SQUARE_MASS, _CUBE_MASS, _SQUARE_PLACES, _SQUARES = range(7)


class _Placements(NamedTuple):
    """With p the weight of the other class above a row, and w the row's own.

    `by_class` is (Σw, Σwp, rows, Σw², Σw³, Σw²p, Σw²p²) by groups by classes, and `by_unit` is
    units by classes by (Σw, Σwp).
    """

    by_class: Array
    by_unit: Array


def _placements(sums: PlaceSums, group: Array) -> Iterator[_Placements]:
    """Those within the groups, and then those among all the rows."""
    starts = group.searchsorted(np.arange(len(sums.by_group)))
    mass, *places = np.moveaxis(np.add.reduceat(sums.by_unit, starts), 2, 0)
    own_squares, all_squares, *weighted = np.moveaxis(sums.by_group, 2, 0)
    square_mass, *square_places, rows, cube_mass = weighted or (mass, *places, mass, mass)
    for k, squares in enumerate((own_squares, all_squares)):
        by_class = mass, places[k], rows, square_mass, cube_mass, square_places[k], squares
        yield _Placements(np.array(by_class), sums.by_unit[:, :, [0, 1 + k]])


@dataclass(eq=False)
class _Areas(Summary[Any]):
    """`pairs` is the weight of those in the right and in the wrong order, as groups by 2.

    Each class's `placements` are among so much weight of the `other` class. Bins may hide the
    order of the `tied` pairs.
    """

    design: Design
    pairs: Array
    placements: _Placements
    other: Array
    tied: Array | None = None

    def value(self, statistic: Area | Gini) -> Array:
        area = by_group(self.pairs[:, 0] / self.pairs.sum(axis=1))
        return 2 * area - 1 if isinstance(statistic, Gini) else area

    def influence(self, statistic: Area | Gini) -> Influence:
        return _AreasInfluence(self, 2 if isinstance(statistic, Gini) else 1)

    def error_bound(self, statistic: Area | Gini) -> Array | None:
        if self.tied is None:
            return None
        share = by_group(np.nan_to_num(self.tied / self.pairs.sum(axis=1), posinf=0))
        return share if isinstance(statistic, Gini) else share / 2


class GroupAreas(_Areas):
    def __init__(self, design: Design, own: _Placements, among_all: _Placements) -> None:
        super().__init__(design, own.by_class[_PLACES], own, own.by_class[_MASS, :, ::-1])
        self._among_all = among_all

    def complements(self, tied: Array | None = None) -> Iterator[Complements]:
        """The values are exact. DeLong's variance takes each row's placement among all the rows."""
        by_class, by_unit = self._among_all
        mass, places = by_class[_MASS], by_class[_PLACES]
        totals, others = mass.sum(axis=0), of_others(by_class.swapaxes(0, 1)).swapaxes(0, 1)
        # From the pairs whose lower row is in the rest, take those whose upper row is not.
        pairs = others[_PLACES] - (mass * totals[::-1] - places)[:, ::-1] + self.pairs
        pairs *= (pairs > _ROUNDING * totals.prod()) & others[_MASS].all(axis=1, keepdims=True)
        by_rows = self.design.dependence.rows_are_units
        most = _MOST_SHARE_OF_CLASS if by_rows else _MOST_SHARE_IN_CLUSTERS
        is_served = (mass <= most * totals).all(axis=1)
        cells = _Cells.of_units(
            self.design, np.column_stack([by_unit[:, :, 0].sum(axis=1), by_unit.reshape(-1, 4)])
        )
        for chosen, rests in cells.rests() if is_served.any() else ():
            placements = _Placements(others[:, chosen], rests.sums[:, 1:].reshape(-1, 2, 2))
            areas = _Areas(rests.design, pairs[chosen], placements, totals[::-1], tied)
            yield Complements(chosen, areas, is_served[chosen])


class _AreasInfluence(Influence):
    def __init__(self, areas: _Areas, factor: int) -> None:
        super().__init__(areas.design)
        self._sums, self._by_unit = areas.placements
        self._means = self._sums[_PLACES] / self._sums[_MASS]
        # Negatives gain from what is above them, and positives lose.
        self._slopes = factor * np.array([1, -1]) / (self._sums[_MASS] * areas.other)

    def values(self, label: int) -> Array | None:
        if self.design.dependence.rows_are_units:
            return None
        group, (mass, places) = self.design.units.group, np.moveaxis(self._by_unit, 2, 0)
        effects = self._slopes[group] * (places - self._means[group] * mass)
        return np.asarray(effects[:, 0] + effects[:, 1])

    def squares(self) -> Squares:
        if not self.design.dependence.rows_are_units:
            return super().squares()
        sums, means = self._sums, self._means
        spreads = sums[_SQUARES] - means * (2 * sums[_SQUARE_PLACES] - means * sums[_SQUARE_MASS])
        spreads *= spreads > _ROUNDING * sums[_SQUARES]
        variance = (spreads * self._slopes**2 * bessel(sums[_ROWS])).sum(axis=1)
        return Squares(by_group(variance), None, by_group(self.design.rows_per_group))

    def trials(self) -> list[Array]:
        return list(by_group(np.nan_to_num(self._sums[_MASS] ** 2 / self._sums[_SQUARE_MASS]).T))

    def leverage(self) -> Leverage:
        if not self.design.dependence.rows_are_units:
            return super().leverage()
        by_class = by_group(self._sums[[_MASS, _SQUARE_MASS, _CUBE_MASS, _ROWS]].transpose(2, 0, 1))
        negatives, positives = (Leverage.of(WeightSums(*sums)) for sums in by_class)
        return negatives.worse(positives)
