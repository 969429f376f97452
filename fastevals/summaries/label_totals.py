"""Each label's 2 × 2 table, from the labels that rows have or from each label's own counts.

Tables are (tp, fp, fn, tn) by groups by labels by replicates, and so are slopes by their entries.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import iadd
from typing import Any, NamedTuple, cast

import numpy as np

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS, Classes
from fastevals.binding.inputs import Inputs, Reads
from fastevals.design.design import Design
from fastevals.design.influence import KnownInfluence, by_group
from fastevals.kernels.classes.marks import Marks, label_totals, row_totals
from fastevals.kernels.coding.codes import compact, group_rows, joined
from fastevals.kernels.resampling.draws import Draws
from fastevals.kernels.resampling.sums import resampled_sums
from fastevals.runtime.blocks import segment_of_each
from fastevals.summaries.base import Items, Reduce, Resampler
from fastevals.summaries.composites import Need, Part, Term, all_resampled, mapped
from fastevals.summaries.counts.cells import TN
from fastevals.summaries.counts.class_statistics import PerClass
from fastevals.summaries.counts.confusion import rows_by_entry
from fastevals.summaries.counts.summary import MOST_GROUPS_TIMES_CLASSES, Counts

_ROUNDING = 1e-13
# Every label of every row starts as a tn. This is how each kind of mark moves it.
_EVERY_ROW, MASKED = (0, 0, 0, 1), (0, 0, 0, -1)
TRUE, PREDICTED, BOTH = (0, 0, 1, -1), (0, 1, 0, -1), (1, -1, -1, 1)
Move = tuple[int, int, int, int]

_TABLE = PerClass(lambda *table: np.array(table))


def require_few_totals(groups: int, labels: int) -> None:
    if groups * labels > max(MOST_GROUPS_TIMES_CLASSES, labels):
        raise InputError(
            f"{groups:,} groups of {labels:,} labels are past the limit of "
            f"{MOST_GROUPS_TIMES_CLASSES:,} for groups times labels. Use fewer groups."
        )


def heeding(design: Design, heeded: Array | None) -> Design:
    """The same units, in which a row whose label is ignored weighs nothing."""
    if heeded is None:
        return design
    return replace(design, weight=heeded * (1.0 if design.weight is None else design.weight))


class Tables(ABC):
    @lazy
    def table(self) -> Array:
        return self._table()

    @abstractmethod
    def _table(self) -> Array: ...

    @abstractmethod
    def rows_by_entry(self) -> Array:
        """Kish's number of rows."""

    @abstractmethod
    def terms(self, slopes: Array, is_mean: bool = False) -> list[Term]:
        """Of a value with these slopes. If it `is_mean`, it takes a mean's small-sample factor."""

    @abstractmethod
    def resampler(self) -> Resampler[Array]: ...


class _Cells(NamedTuple):
    """The occupied cells of group and label, and their marks' weights, units and offsets."""

    cells: Array
    weights: Array
    units: Array
    offsets: Array


@dataclass(frozen=True, eq=False)
class MarkedTables(Tables):
    """The cost follows the number of marks, and not that of rows times labels."""

    marks: dict[Move, Marks]
    design: Design
    labels: int

    def _table(self) -> Array:
        return self._table_of(self.design.mass)

    def _table_of(self, by_row: Array | None) -> Array:
        require_few_totals(self.design.groups, self.labels)
        totals = {_EVERY_ROW: by_group(self.design.group_totals(by_row))}
        for move, marks in self.marks.items():
            totals[move] = label_totals(marks, by_row, self.design.offsets, self.labels)[..., None]
        return _moved(totals)

    def rows_by_entry(self) -> Array:
        if self.design.weight is None:
            return self.table
        squares = self._table_of(self.design.mass * self.design.weight)
        return np.where(squares > 0, self.table**2 / squares, 0)

    def terms(self, slopes: Array, is_mean: bool = False) -> list[Term]:
        design, of_none = self.design, slopes[TN].sum(axis=1)[:, 0]
        by_marks = (
            row_totals(marks, sum(map(np.multiply, move, slopes[..., 0])), design.offsets)
            for move, marks in self.marks.items()
        )
        effects = reduce(iadd, by_marks)
        effects += of_none if design.groups == 1 else of_none[segment_of_each(design.offsets)]
        if is_mean:
            return [Term(np.ones(design.groups), KnownInfluence.of_rows(effects, design))]
        return [Term(np.ones(design.groups), KnownInfluence(design.units.totals(effects), design))]

    def _cells_of(self, rows: Array, places: Array, labels: int) -> _Cells:
        design, units = self.design, self.design.units
        groups = None if (group := design.group_of_row) is None else group[rows]
        cells, cell = compact(*joined((groups, design.groups), (places, labels)))
        order, offsets = group_rows(cell, len(cells))
        rows = rows[order]
        weights = np.ones(len(rows)) if units.row_weight is None else units.row_weight[rows]
        return _Cells(cells, weights[None], units.of_row[rows].astype(np.uint32), offsets)

    def resampler(self) -> Resampler[Array]:
        groups, rows = self.design.groups, np.arange(self.design.size, dtype=np.uint32)
        every_row = self._cells_of(rows, np.zeros_like(rows), labels=1)
        marked = {
            move: self._cells_of(*marks.entries(), self.labels) if marks.sizes.any() else None
            for move, marks in self.marks.items()
        }

        def totals(cells: _Cells | None, labels: int, draws: Draws) -> Array:
            sums = np.zeros((groups * labels, draws.lanes))
            if cells:
                sums[cells.cells] = resampled_sums(*cells[1:], draws)[0]
            return sums.reshape(groups, labels, draws.lanes)

        def resample(draws: Draws) -> Array:
            by_move = {move: totals(cells, self.labels, draws) for move, cells in marked.items()}
            return _moved({_EVERY_ROW: totals(every_row, 1, draws), **by_move})

        entries = len(rows) + sum(len(cells.units) for cells in marked.values() if cells)
        return Resampler(resample, entries, 160 * groups * self.labels)


def _moved(totals: dict[Move, Array]) -> Array:
    """The table, given the weight of each kind of mark. What rounding alone leaves is 0."""
    table = np.zeros((4, *np.broadcast_shapes(*(total.shape for total in totals.values()))))
    for place, entry in enumerate(table):
        moving = [(move[place], total) for move, total in totals.items() if move[place]]
        for sign, total in moving:
            (np.add if sign > 0 else np.subtract)(entry, total, out=entry)
        if len(moving) > 1:
            entry *= entry > _ROUNDING * moving[0][1]
    return table


@dataclass(frozen=True, eq=False)
class CountedTables(Tables):
    """Each part is one label's counts."""

    parts: Sequence[Part]

    @staticmethod
    def need(reads: Reads, label: Any, step: Reduce | None = None) -> Need:
        return Need(replace(_TABLE, reads=reads, reduce=step), label)

    def _table(self) -> Array:
        return np.concatenate([part.summary.value(_TABLE) for part in self.parts], axis=2)

    def rows_by_entry(self) -> Array:
        counts = (cast(Counts, part.summary) for part in self.parts)
        return np.concatenate([rows_by_entry(c.confusion)[:, :, 1:] for c in counts], axis=2)

    def terms(self, slopes: Array, is_mean: bool = False) -> list[Term]:
        terms = []
        for place, part in enumerate(self.parts):
            linear = partial(_linear, slopes[:, :, place : place + 1])
            statistic = replace(cast(PerClass, part.statistic), formula=linear, is_mean=is_mean)
            terms.append(part._replace(statistic=statistic).term(np.ones(slopes.shape[1])))
        return list(filter(None, terms))

    def resampler(self) -> Resampler[Array]:
        of_labels = all_resampled([p.summary.resampler([_TABLE], False) for p in self.parts])
        return mapped(
            of_labels, lambda batches: np.concatenate([b.value(_TABLE) for b in batches], 2)
        )


def _linear(slopes: Array, *table: Array) -> Array:
    return np.asarray(sum(map(np.multiply, slopes, table)))


class EveryRow(Reduce):
    """Each row as a hit. Their counts know the rows' weights and units, whatever else is kept."""

    key = "rows"

    def __call__(self, rows: Items) -> Items:
        hits = np.ones(rows.design.size, np.uint8)
        return Items(Inputs.of(hits, hits, classes=HIT_OR_MISS), rows.design)

    def classes(self, of_rows: Classes) -> Classes:
        return HIT_OR_MISS


@dataclass(frozen=True)
class Positives(Reduce):
    """Each of a label's positives as a hit. They are those that come `after` another step."""

    after: Reduce | None = None

    @property
    def key(self) -> str:
        return f"positives {self.after.key}" if self.after else "positives"

    def __call__(self, rows: Items) -> Items:
        inputs, design = self.after(rows) if self.after else rows
        return Items(Inputs.of(inputs.truth, inputs.truth, classes=HIT_OR_MISS), design)

    def classes(self, of_rows: Classes) -> Classes:
        return HIT_OR_MISS
