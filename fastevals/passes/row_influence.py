"""Sums over the rows' influence values: by cell, of the gaps between models, and of products."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array
from fastevals._types import Array
from fastevals.columns.arrays import as_values
from fastevals.columns.column import Column
from fastevals.columns.encoding import ranked_together
from fastevals.design.design import Design, pooled_design
from fastevals.design.gaps import counted_gap_powers
from fastevals.evidence.clustering import Coarsening, clusters_of
from fastevals.inference.plan import Wanted
from fastevals.kernels.coding.codes import compact, joined, sum_by
from fastevals.passes.passes import BoundRows, KnownGroups, RowsInGroups, Sink
from fastevals.runtime.memory import empty, release_unused
from fastevals.states.segments import Segments
from fastevals.summaries.base import RowInfluence

# A merge holds about three times as much.
MOST_UNIT_BYTES = 100_000_000
_BYTES_A_KEY = 16
_LEAST_UNITS_A_GROUP = 1024


class RowTerm(NamedTuple):
    """A statistic's influence, the items that it reads, and its `slope` by group in a formula."""

    wanted: Wanted
    influence: RowInfluence
    slope: Array | None = None
    optional: bool = False  # whether it counts as 0 where it is undefined

    def of(self, rows: RowsInGroups) -> Iterator[Array]:
        group = rows.frame.design.group_of_row
        for values in self.influence.of(rows.items(self.wanted), rows.groups):
            if self.slope is None:
                yield values
            else:
                slopes = self.slope[rows.groups if group is None else rows.groups[group]]
                known = np.nan_to_num(values) if self.optional else values
                yield np.where(slopes == 0, 0, slopes * known)


class RowFormula(NamedTuple):
    """The rows' influence on a measure, as a sum of terms. Without any, it is 0."""

    terms: Sequence[RowTerm]
    labels: int

    def of(self, rows: RowsInGroups) -> Iterator[Array]:
        """For each label, in the order of the frame."""
        if len(self.terms) == 1:
            return self.terms[0].of(rows)
        totals = np.zeros((self.labels, rows.frame.design.size))
        for term in self.terms:
            for total, values in zip(totals, term.of(rows), strict=True):
                total += values
        return iter(totals)


def _each_label(formulas: Sequence[RowFormula], rows: RowsInGroups) -> Iterator[Array]:
    return chain.from_iterable(formula.of(rows) for formula in formulas)


@dataclass(frozen=True, eq=False)
class _Cells:
    """The keys of the `segments` are the group's number and then the unit's.

    `sums` is cells by their weight and then their influence on each label of each formula.
    """

    segments: Segments
    sums: Array

    def __len__(self) -> int:
        return len(self.segments)

    @property
    def units(self) -> list[Column]:
        return _columns(self.segments.keys[1:])

    def with_units(self, units: list[Column]) -> "_Cells":
        keys = [self.segments.keys[0], *(numbers_array(unit.values) for unit in units)]
        return replace(self, segments=Segments(keys, self.segments.rows))


def _columns(keys: Sequence[pa.Array]) -> list[Column]:
    return [Column("cluster", as_values(key, "cluster")) for key in keys]


class CellTotals(Sink):
    """The influence of each unit's rows in each group.

    Units keep their real keys while the cells fit in their `share` of the room. Past that, the
    `coarsening` joins units. `clustering` is the keyword `cluster`, and `names` are its columns.
    """

    def __init__(
        self,
        known: KnownGroups,
        formulas: Sequence[RowFormula],
        clustering: Any,
        groups: int,
        share: float = 1.0,
    ) -> None:
        self._known, self._formulas, self.clustering = known, formulas, clustering
        self._width = 1 + sum(formula.labels for formula in formulas)
        fitting = int(share * MOST_UNIT_BYTES) // (_BYTES_A_KEY + 8 * self._width)
        self._most = max(fitting, _LEAST_UNITS_A_GROUP * groups)
        self._parts: list[_Cells] = []
        self.coarsening: Coarsening | None = None

    def add(self, batch: BoundRows) -> None:
        if rows := batch.in_groups(self._known):
            clusters = batch.clusters(self._known)
            self._append(
                self._cells_of(
                    rows, self.coarsening.keys(clusters) if self.coarsening else clusters
                )
            )

    def _cells_of(self, rows: RowsInGroups, clusters: list[Column]) -> _Cells:
        design = rows.frame.design
        unit, keys = ranked_together([column.encoded for column in clusters])
        sides = (design.group_of_row, design.groups), (design.arranged(unit), len(keys[0]))
        occupied, cell = compact(*joined(*sides))
        assert rows.weight_scale
        weight = design.mean_weight(1) * (design.weight_scale / rows.weight_scale)
        sums = empty((len(occupied), self._width))
        for column, values in enumerate(chain([weight], _each_label(self._formulas, rows))):
            counted = values if design.count is None else values * design.count
            sums[:, column] = np.bincount(cell, counted)
        group, unit = np.divmod(occupied, len(keys[0]))
        keys = [numbers_array(rows.groups[group]), *(key.take(numbers_array(unit)) for key in keys)]
        return _Cells(Segments(keys, np.bincount(cell, design.count).astype(float)), sums)

    def absorb(self, later: Self) -> None:
        self.coarsen(later.coarsening)
        later.coarsen(self.coarsening)
        for cells in later._parts:
            self._append(cells)

    def close(self) -> None:
        self._merge()
        del self._known, self._formulas

    def _append(self, cells: _Cells) -> None:
        self._parts.append(cells)
        # Waiting until the parts have doubled keeps the merges' cost in step with the rows.
        if sum(map(len, self._parts)) > min(self._most, 2 * len(self._parts[0])):
            self._merge()

    def _merge(self) -> None:
        if len(self._parts) > 1:
            self._parts = [_merged(self._parts)]
        while sum(map(len, self._parts)) > self._most:
            finer, units = self.coarsening, self._parts[0].units
            self.coarsen(finer.halved() if finer else Coarsening.of(units, self.clustering))

    def coarsen(self, coarsening: Coarsening | None) -> None:
        """Unless the units are as coarse already. Cells that then agree are one after a merge."""
        finer = self.coarsening
        if coarsening and (finer is None or finer.exponent < coarsening.exponent):
            parts = [part.with_units(coarsening.keys(part.units, finer)) for part in self._parts]
            self._parts, self.coarsening = parts and [_merged(parts)], coarsening

    def cells(self) -> _Cells:
        self._merge()
        return self._parts[0]


def _merged(parts: Sequence[_Cells]) -> _Cells:
    names = ["group", *(["cluster"] * (len(parts[0].segments.keys) - 1))]
    segments, places = Segments.union([part.segments for part in parts], names)
    sums = np.concatenate([part.sums for part in parts])
    release_unused()
    return _Cells(segments, sum_by(np.concatenate(places), sums, len(segments)))


def by_unit(
    totals: Sequence[CellTotals], groups: Sequence[Design]
) -> Iterator[tuple[Design, Array]]:
    """For each of several groupings of the same units, a design of its cells and their totals.

    `groups` has each one's design of groups. The totals are labels by units, and a unit has the
    same id in all the designs.
    """
    for grouping in totals:
        grouping.cells()
    coarsenings = [grouping.coarsening for grouping in totals if grouping.coarsening]
    coarsest = max(coarsenings, key=lambda coarsening: coarsening.exponent, default=None)
    for grouping in totals:
        grouping.coarsen(coarsest)
    tables = [grouping.cells() for grouping in totals]
    of_units = [Segments(cells.segments.keys[1:], cells.segments.rows) for cells in tables]
    units, places = Segments.union(of_units, ["cluster"] * len(of_units[0].keys))
    clustering, keys = totals[0].clustering, _columns(units.keys)
    clusters = coarsest.clusters(keys) if coarsest else clusters_of(keys, clustering)
    for cells, unit, of_groups in zip(tables, places, groups, strict=True):
        rows, weighted = cells.segments.rows, of_groups.weight is not None
        group = np.asarray(cells.segments.keys[0])
        design = replace(
            pooled_design(rows, weighted, of_groups.weight_scale),
            offsets=group.searchsorted(np.arange(of_groups.groups + 1)),
            weight=cells.sums[:, 0] / rows if weighted else None,
            dependence=clusters.take(unit.astype(np.uint32)),
        )
        by_label = sum_by(design.units.of_row, cells.sums, len(design.units)).T[1:]
        yield design, by_label


def gap_sums(
    known: KnownGroups, groups: int, contests: Sequence[Sequence[RowFormula]], batch: BoundRows
) -> list[Array] | None:
    """For each contest, Σd², Σd³ and Σd⁴ of its pairs, as `AllGaps.higher_powers` has them."""
    if not (rows := batch.in_groups(known)):
        return None
    design, sums = rows.frame.design, []
    for models in contests:
        powers = np.zeros((3, groups, models[-1].labels, math.comb(len(models), 2)))
        for label, values in enumerate(zip(*(model.of(rows) for model in models), strict=True)):
            of_pairs = counted_gap_powers(np.array(values), design.offsets, design.count, True)
            powers[:, :, label][:, rows.groups] = np.moveaxis(of_pairs, -1, 0)
        sums.append(powers)
    return sums


class RowSide(NamedTuple):
    """One of two groupings of the same rows, and its formulas of the same measures."""

    known: KnownGroups
    formulas: Sequence[RowFormula]


def shared_products(
    first: RowSide, second: RowSide, facing: Array, batch: BoundRows
) -> list[Array] | None:
    """For each label of each formula, Σuv by group over the rows that it shares.

    It shares them with the group of the `second` side that it is `facing`.
    """
    rows, other_rows = batch.in_groups(first.known), batch.in_groups(second.known)
    if not rows or not other_rows:
        return None
    design, other = rows.frame.design, other_rows.frame.design
    numbers = np.arange(batch.dataset.design.size)
    place = np.full(len(numbers), -1)
    place[other.arranged(numbers)] = np.arange(other.size)
    place = design.arranged(place)
    group = rows.groups.repeat(np.diff(design.offsets))
    other_group = other_rows.groups.repeat(np.diff(other.offsets))
    shared = np.flatnonzero((place >= 0) & (facing[group] == other_group[place]))
    count = 1 if design.count is None else design.count[shared]
    both = _each_label(first.formulas, rows), _each_label(second.formulas, other_rows)
    return [
        np.bincount(group[shared], count * u[shared] * v[place[shared]], len(facing))
        for u, v in zip(*both, strict=True)
    ]


def added(earlier: list[Array], later: list[Array]) -> list[Array]:
    return list(map(np.add, earlier, later))
