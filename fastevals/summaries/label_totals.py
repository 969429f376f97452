"""Each label's 2 × 2 table, and the averages of class metrics that are read from those.

Tables are (tp, fp, fn, tn) by groups by labels by replicates, and so are slopes by their entries.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from operator import iadd
from typing import Any, Self, cast

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Notes, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.outputs import OutputInputs
from fastevals.design.design import Design
from fastevals.design.influence import KnownInfluence, by_group
from fastevals.kernels.classes.marks import Marks, label_totals, row_totals
from fastevals.kernels.coding.codes import compact, group_rows, joined
from fastevals.kernels.resampling.draws import Draws
from fastevals.kernels.resampling.sums import resampled_sums
from fastevals.runtime.blocks import segment_of_each
from fastevals.summaries.base import Items, Replicates, Resampler
from fastevals.summaries.composites import (
    TABLE,
    Composed,
    Composite,
    Need,
    Part,
    Term,
    all_resampled,
    effective_units,
)
from fastevals.summaries.counts.cells import FN, FP, TN, TP
from fastevals.summaries.counts.class_statistics import Formula, PerClass, average_terms
from fastevals.summaries.counts.confusion import OfClassSums, rows_by_entry
from fastevals.summaries.counts.summary import MOST_GROUPS_TIMES_CLASSES, Counts
from fastevals.summaries.derivatives import slopes_of

_ROUNDING = 1e-13
# Every label of every row starts as a tn. This is how each kind of mark moves it.
_EVERY_ROW, _MASKED = (0, 0, 0, 1), (0, 0, 0, -1)
TRUE, _PREDICTED, _BOTH = (0, 0, 1, -1), (0, 1, 0, -1), (1, -1, -1, 1)
Move = tuple[int, int, int, int]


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
    @abstractmethod
    def table(self) -> Array: ...

    @abstractmethod
    def rows_by_entry(self) -> Array:
        """Kish's number of rows."""

    @abstractmethod
    def terms(self, slopes: Array, is_mean: bool = False) -> list[Term]:
        """Of a value with these slopes. If it `is_mean`, it takes a mean's small-sample factor."""

    @abstractmethod
    def resampler(self) -> Resampler[Array]: ...


@dataclass(frozen=True, eq=False)
class MarkedTables(Tables):
    """The cost follows the number of marks, and not that of rows times labels."""

    marks: dict[Move, Marks]
    design: Design
    labels: int

    @lazy
    def table(self) -> Array:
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

    def _totalling(self, marks: Marks, labels: int) -> Resampler[Array]:
        """The weight of the rows that have each label."""
        (rows, places), design, units = marks.entries(), self.design, self.design.units
        if not len(rows):
            return Resampler(lambda _: np.zeros((design.groups, labels, 1)), 0, 0)
        groups = None if (group := design.group_of_row) is None else group[rows]
        cells, cell = compact(*joined((groups, design.groups), (places, labels)))
        order, offsets = group_rows(cell, len(cells))
        rows = rows[order]
        weights = np.ones(len(rows)) if units.row_weight is None else units.row_weight[rows]
        unit = units.of_row[rows].astype(np.uint32)

        def resample(draws: Draws) -> Array:
            totals = np.zeros((design.groups * labels, draws.lanes))
            totals[cells] = resampled_sums(weights[None], unit, offsets, draws)[0]
            return totals.reshape(design.groups, labels, draws.lanes)

        return Resampler(resample, len(rows), 40 * design.groups * labels)

    def resampler(self) -> Resampler[Array]:
        starts = np.zeros(self.design.size, np.int64)  # as if every row had one label
        every_row = self._totalling(Marks(starts, starts + 1, np.zeros(1, np.uint32)), 1)
        marked = (self._totalling(marks, self.labels) for marks in self.marks.values())
        moves, totals = [_EVERY_ROW, *self.marks], all_resampled([every_row, *marked])
        return totals.map(lambda drawn: _moved(dict(zip(moves, drawn, strict=True))))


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

    @lazy
    def table(self) -> Array:
        return np.concatenate([part.summary.value(TABLE) for part in self.parts], axis=2)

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
        of_labels = all_resampled([p.summary.resampler([TABLE], False) for p in self.parts])
        return of_labels.map(lambda batches: np.concatenate([b.value(TABLE) for b in batches], 2))


def _linear(slopes: Array, *table: Array) -> Array:
    return np.asarray(sum(map(np.multiply, slopes, table)))


@dataclass(frozen=True, eq=False)
class OverLabelCounts(Composite):
    """An average of a class metric. A row's influence is the sum over its labels."""

    formula: Formula
    average: str

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "LabelCounts":
        inputs = cast(OutputInputs, items.inputs)
        whole = inputs.whole
        of_all = {
            TRUE: whole.true,
            _PREDICTED: whole.predicted,
            _BOTH: whole.hits,
            _MASKED: whole.masked,
        }
        marks = {move: inputs.at_rows(marks) for move, marks in of_all.items() if marks}
        return LabelCounts(items, MarkedTables(marks, items.design, inputs.width))

    def made_of(self, labels: Sequence[Any], classes: Classes) -> list[Need]:
        return [Need(self.counting(), label) for label in labels]

    def of_parts(self, rows: Items, parts: list[Part]) -> "LabelCounts":
        return LabelCounts(rows, CountedTables(parts))

    def weights(self, table: Array) -> Array:
        supports = table[TP] + table[FN]
        return np.asarray(supports if self.average == "weighted" else np.ones(supports.shape))

    @property
    def form(self) -> OfClassSums:
        if self.average == "micro":
            return OfClassSums(list, self.formula)
        return OfClassSums(self._terms, np.divide)

    def _terms(self, entries: Any) -> Sequence[Array]:
        table = np.asarray(entries)
        return average_terms(self.formula(*table), self.weights(table))

    def slopes(self, table: Array) -> Array:
        """Those of a micro average are the same for every label."""
        is_micro = self.average == "micro"
        slopes = (
            slopes_of(self.formula, self.form.sums(table)) if is_micro else self.form.slopes(table)
        )
        return np.broadcast_to(np.nan_to_num(slopes, posinf=0, neginf=0), table.shape)


class LabelCounts(Composed[OverLabelCounts]):
    def __init__(self, items: Items, tables: Tables) -> None:
        super().__init__(items)
        self._tables = tables
        self._slopes = cache(lambda statistic: statistic.slopes(tables.table))

    def value(self, statistic: OverLabelCounts) -> Array:
        return statistic.form.value(self._tables.table)

    def notes(self, statistic: OverLabelCounts) -> Notes:
        if statistic.average == "micro":
            return {}
        table = self._tables.table
        zeroed = np.isnan(statistic.formula(*table)) & (statistic.weights(table) > 0)
        return {Remark.ZEROED_LABELS: zeroed.sum(axis=1, keepdims=True)}

    def terms(self, statistic: OverLabelCounts) -> list[Term]:
        return self._tables.terms(self._slopes(statistic))

    def possible_bias(self, statistic: OverLabelCounts, terms: list[Term]) -> Array | None:
        if statistic.average == "micro":
            return None
        tables, rows = self._tables, by_group(self.design.rows_per_group)
        return statistic.form.jackknife_bias(tables.table, tables.rows_by_entry(), rows)

    def trials(self, statistic: OverLabelCounts, terms: list[Term]) -> Sequence[Array]:
        table = self._tables.table
        with_labels = 1 - table[TN].min(axis=1, keepdims=True) / table.sum(axis=0)[:, :1]
        return [effective_units(self.design) * np.where(with_labels > 0, with_labels, 1)]

    def unseen_variance(self, statistic: OverLabelCounts, terms: list[Term]) -> Array:
        """That of a typical row in each empty tp, fp and fn, where it was a tn."""
        table, (first, second, _) = self._tables.table, self.design.unit_weight_sums
        weight = by_group(second / first) if self.design.dependence.rows_are_units else 1.0
        slopes = self._slopes(statistic)
        squares = ((slopes - slopes[TN]) * weight) ** 2
        if statistic.average == "micro":
            table, squares = table.sum(axis=2, keepdims=True), squares[:, :, :1]
        unseen = (table == 0) * squares
        return np.asarray(unseen[[TP, FP, FN]].sum(axis=(0, 2))[:, None])

    def resampler(
        self, statistics: Sequence[OverLabelCounts], with_influence: bool
    ) -> Resampler[Replicates[OverLabelCounts]]:
        return self._tables.resampler().map(lambda table: Replicates(lambda s: s.form.value(table)))
