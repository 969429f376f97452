"""The rows' influence totalled by cell, which is a unit's rows in one group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa

from fastevals._types import Array
from fastevals.columns.arrays import as_arrow
from fastevals.columns.column import Column, columns_of
from fastevals.columns.hashing import stable_hashes
from fastevals.design.design import Design, pooled_design
from fastevals.evidence.clustering import Coarsening, clusters_of
from fastevals.kernels.coding.codes import group_rows, sum_by
from fastevals.kernels.means.scattering import totals_by
from fastevals.kernels.ranking.ordering import order_descending
from fastevals.passes.influence import RowFormula
from fastevals.passes.passes import BoundRows, KnownGroups, RowsInGroups, Sink
from fastevals.runtime.memory import empty, release_unused
from fastevals.states.segments import concatenated_keys

# A merge holds about three times as much.
MOST_UNIT_BYTES = 100_000_000
_BYTES_A_KEY = 20
_LEAST_UNITS_A_GROUP = 1024
# The columns of a cell's sums. Each label of each formula has one from the last on.
_ROWS, _WEIGHT, _INFLUENCES = range(3)


@dataclass(frozen=True, eq=False)
class _Cells:
    """Each has a `group` and its unit's `keys`, and is matched by its hash of those.

    That is twice as quick as ranking a million keys after every batch.
    """

    hashes: Array
    group: Array
    keys: list[pa.Array]
    sums: Array

    def __len__(self) -> int:
        return len(self.group)


def _hashes(group: Array, unit: Array) -> Array:
    return stable_hashes([Column("group", group), Column("unit", unit)])


def _keys(units: list[Column]) -> list[pa.Array]:
    return [as_arrow(column.values) for column in units]


def _matched(hashes: Array) -> tuple[Array, Array]:
    """An example of each distinct hash, and each one's place among those."""
    order, _, ends_tie, _ = order_descending(hashes, np.array([0, len(hashes)]))
    place = np.empty(len(hashes), np.uint32)
    place[order] = np.cumsum(ends_tie, dtype=np.uint32) - ends_tie
    return order[ends_tie.view(bool)], place


def _count(group: Array, units: list[Column]) -> int:
    """Of the distinct cells."""
    return 1 + int(np.count_nonzero(np.diff(np.sort(_hashes(group, stable_hashes(units))))))


def _all_keys(parts: Sequence[_Cells]) -> list[pa.Array]:
    by_column = zip(*(part.keys for part in parts), strict=True)
    return [concatenated_keys(list(keys), "cluster") for keys in by_column]


def _merged(parts: Sequence[_Cells]) -> _Cells:
    hashes = np.concatenate([part.hashes for part in parts])
    examples, cell = _matched(hashes)
    group = np.concatenate([part.group for part in parts])[examples]
    sums = sum_by(cell, np.concatenate([part.sums for part in parts]), len(examples))
    keys = _keys([column.at(examples) for column in columns_of(_all_keys(parts))])
    return _Cells(hashes[examples], group, keys, sums)


class CellTotals(Sink):
    """Units keep their real keys while the cells fit in their `share` of the room.

    Past that, the `coarsening` joins them.
    """

    def __init__(self, known: KnownGroups, formulas: Sequence[RowFormula], share: float = 1.0):
        self._known, self._formulas, self._clustering = known, formulas, known.clustering
        self._width = _INFLUENCES + sum(formula.labels for formula in formulas)
        fitting = int(share * MOST_UNIT_BYTES) // (_BYTES_A_KEY + 8 * self._width)
        self._most = max(fitting, _LEAST_UNITS_A_GROUP * known.design.groups)
        self.parts: list[_Cells] = []
        self.coarsening: Coarsening | None = None

    def add(self, batch: BoundRows) -> None:
        if rows := batch.in_groups(self._known):
            self._append(self._cells_of(rows))

    def _cells_of(self, rows: RowsInGroups) -> _Cells:
        units = self.coarsening.keys(rows.units) if self.coarsening else rows.units
        design, group = rows.frame.design, rows.group_of_row
        hashes = _hashes(group, design.arranged(stable_hashes(units)))
        examples, cell = _matched(hashes)
        weight = design.mean_weight(1) * (design.weight_scale / rows.weight_scale)
        terms = chain([None, weight], *(formula.of(rows) for formula in self._formulas))
        sums = empty((len(examples), self._width))
        for column, values in enumerate(terms):
            sums[:, column] = totals_by(cell, len(examples), values, design.count)
        origins = examples if design.origins is None else design.origins[examples]
        keys = _keys([column.at(origins) for column in units])
        return _Cells(hashes[examples], group[examples], keys, sums)

    def absorb(self, later: Self) -> None:
        self.coarsen(later.coarsening)
        for part in later.parts:
            self._append(self._as_coarse(part, later.coarsening))

    def close(self) -> None:
        self.merge()
        del self._known, self._formulas

    def _append(self, cells: _Cells) -> None:
        self.parts.append(cells)
        # Waiting until the parts have doubled keeps the merges' cost in step with the rows.
        if sum(map(len, self.parts)) > min(self._most, 2 * len(self.parts[0])):
            self.merge()

    def merge(self) -> None:
        release_unused()
        if len(self.parts) > 1:
            self.parts = [_merged(self.parts)]
        if self.parts and len(cells := self.parts[0]) > self._most:
            finer, units = self.coarsening, columns_of(cells.keys)
            fitting = finer.halved() if finer else Coarsening.of(units, self._clustering)
            while _count(cells.group, fitting.keys(units, finer)) > self._most:
                fitting = fitting.halved()
            self.coarsen(fitting)
        release_unused()

    def coarsen(self, coarsening: Coarsening | None) -> None:
        """Unless the units are as coarse already."""
        finer = self.coarsening
        if coarsening and (finer is None or finer.exponent < coarsening.exponent):
            self.coarsening = coarsening
            parts = [self._as_coarse(part, finer) for part in self.parts]
            self.parts = parts and [_merged(parts)]

    def _as_coarse(self, cells: _Cells, finer: Coarsening | None) -> _Cells:
        if not self.coarsening or self.coarsening == finer:
            return cells
        units = self.coarsening.keys(columns_of(cells.keys), finer)  # which may now repeat
        return replace(cells, hashes=_hashes(cells.group, stable_hashes(units)), keys=_keys(units))


def by_unit(
    groupings: Sequence[KnownGroups], totals: Sequence[CellTotals]
) -> Iterator[tuple[Design, Array, Coarsening | None]]:
    """For groupings of the same units: a design of each one's cells, and its labels by units.

    All have one coarsening, if any, and a unit has the same id in all the designs.
    """
    for of_grouping in totals:
        of_grouping.merge()
    coarsenings = filter(None, (of_grouping.coarsening for of_grouping in totals))
    coarsest = max(coarsenings, key=lambda coarsening: coarsening.exponent, default=None)
    for of_grouping in totals:
        of_grouping.coarsen(coarsest)
    tables, start = [of_grouping.parts.pop() for of_grouping in totals], 0
    units = columns_of(_all_keys(tables))
    clusters = coarsest.clusters(units) if coarsest else clusters_of(units, groupings[0].clustering)
    for known, cells in zip(groupings, tables, strict=True):
        groups = known.design
        order, offsets = group_rows(cells.group, groups.groups)
        sums, weighted = cells.sums[order], groups.weighted
        rows = np.ascontiguousarray(sums[:, _ROWS])
        design = replace(
            pooled_design(rows, weighted, groups.weight_scale),
            offsets=offsets,
            weight=sums[:, _WEIGHT] / rows if weighted else None,
            dependence=clusters.take(order + np.uint32(start)),
        )
        start += len(cells)
        yield design, sum_by(design.units.of_row, sums, len(design.units)).T[_INFLUENCES:], coarsest
