"""Averages of a class metric over several labels, from the labels that rows have.

A row's influence is the sum over its labels, so labels that go together widen the interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.inputs import Inputs
from fastevals.binding.outputs import OutputInputs
from fastevals.design.influence import by_group
from fastevals.summaries.base import Items, Resampler, Values
from fastevals.summaries.class_averages import average_terms
from fastevals.summaries.composites import (
    Composed,
    Composite,
    Need,
    Part,
    Term,
    effective_units,
    mapped,
)
from fastevals.summaries.counts.cells import FN, FP, TN, TP
from fastevals.summaries.counts.class_statistics import Formula
from fastevals.summaries.counts.confusion import jackknife_bias
from fastevals.summaries.derivatives import slopes_of
from fastevals.summaries.label_totals import (
    BOTH,
    MASKED,
    PREDICTED,
    TRUE,
    CountedTables,
    EveryRow,
    MarkedTables,
    Tables,
)


@dataclass(frozen=True, eq=False)
class OverLabelCounts(Composite):
    """Tables are (tp, fp, fn, tn) by groups by labels by replicates."""

    formula: Formula
    average: str

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "LabelCounts":
        inputs = cast(OutputInputs, items.inputs)
        whole = inputs.whole
        of_all = {
            TRUE: whole.true,
            PREDICTED: whole.predicted,
            BOTH: whole.hits,
            MASKED: whole.masked,
        }
        marks = {move: inputs.at_rows(marks) for move, marks in of_all.items() if marks}
        return LabelCounts(items, MarkedTables(marks, items.design, inputs.width))

    def needs(self, labels: Sequence[Any], classes: Classes) -> list[Need]:
        of_labels = (CountedTables.need(self.reads, label) for label in labels)
        return [CountedTables.need(self.reads, None, EveryRow()), *of_labels]

    def composed(self, parts: list[Part]) -> "LabelCounts":
        rows, *of_labels = parts
        return LabelCounts(Items(Inputs(tuple), rows.summary.design), CountedTables(of_labels))

    def weights(self, table: Array) -> Array:
        supports = table[TP] + table[FN]
        return np.asarray(supports if self.average == "weighted" else np.ones(supports.shape))

    def terms(self, table: Array) -> Sequence[Array]:
        """By label, what is summed over the labels."""
        if self.average == "micro":
            return list(table)
        values = self.formula(*table)
        return average_terms(values, self.weights(table), np.isnan(values))

    def combine(self, *sums: Array) -> Array:
        return self.formula(*sums) if self.average == "micro" else np.divide(*sums)

    def _sums(self, table: Array) -> list[Array]:
        return [term.sum(axis=1, keepdims=True) for term in self.terms(table)]

    def value(self, table: Array) -> Array:
        return self.combine(*self._sums(table))

    def slopes(self, table: Array) -> Array:
        outer = slopes_of(self.combine, self._sums(table))
        if self.average == "micro":
            return np.broadcast_to(np.nan_to_num(outer, posinf=0, neginf=0), table.shape)

        def linearised(*entries: Array) -> Array:
            terms = zip(outer, self.terms(np.array(entries)), strict=True)
            return np.asarray(sum(slope * term for slope, term in terms))

        return np.nan_to_num(slopes_of(linearised, list(table)), posinf=0, neginf=0)


class LabelCounts(Composed[OverLabelCounts]):
    def __init__(self, items: Items, tables: Tables) -> None:
        super().__init__(items)
        self._tables = tables

    def value(self, statistic: OverLabelCounts) -> Array:
        return statistic.value(self._tables.table)

    def notes(self, statistic: OverLabelCounts) -> Notes:
        if statistic.average == "micro":
            return {}
        table = self._tables.table
        zeroed = np.isnan(statistic.formula(*table)) & (statistic.weights(table) > 0)
        return {Remark.ZEROED_LABELS: zeroed.sum(axis=1, keepdims=True)}

    def terms(self, statistic: OverLabelCounts) -> list[Term]:
        return self._tables.terms(statistic.slopes(self._tables.table))

    def possible_bias(self, statistic: OverLabelCounts, terms: list[Term]) -> Array | None:
        if statistic.average == "micro":
            return None
        tables, rows = self._tables, by_group(self.design.rows_per_group)
        counts = tables.table, tables.rows_by_entry(), rows
        return jackknife_bias(*counts, statistic.terms, statistic.combine)

    def trials(self, statistic: OverLabelCounts, terms: list[Term]) -> Sequence[Array]:
        table = self._tables.table
        with_labels = 1 - table[TN].min(axis=1, keepdims=True) / table.sum(axis=0)[:, :1]
        return [effective_units(self.design) * np.where(with_labels > 0, with_labels, 1)]

    def unseen_variance(self, statistic: OverLabelCounts, terms: list[Term]) -> Array:
        """That of a typical row in each empty tp, fp and fn, where it was a tn."""
        table, (first, second, _) = self._tables.table, self.design.unit_weight_sums
        weight = by_group(second / first) if self.design.dependence.rows_are_units else 1.0
        slopes = statistic.slopes(table)
        squares = ((slopes - slopes[TN]) * weight) ** 2
        if statistic.average == "micro":
            table, squares = table.sum(axis=2, keepdims=True), squares[:, :, :1]
        unseen = (table == 0) * squares
        return np.asarray(unseen[[TP, FP, FN]].sum(axis=(0, 2))[:, None])

    def resampler(
        self, statistics: Sequence[OverLabelCounts], with_influence: bool
    ) -> Resampler[Values[OverLabelCounts]]:
        return mapped(
            self._tables.resampler(), lambda table: Values(lambda statistic: statistic.value(table))
        )
