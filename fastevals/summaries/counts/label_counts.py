"""Averages of a class metric over several labels, from the labels that rows have.

A row's influence is the sum over its labels, so labels that go together widen the interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.outputs import OutputInputs
from fastevals.design.influence import Influence, KnownInfluence, by_group
from fastevals.kernels.resampling.draws import Draws
from fastevals.runtime.blocks import segment_of_each
from fastevals.summaries.base import Items, Resampler, Statistic, Summary, Values
from fastevals.summaries.class_averages import average_terms
from fastevals.summaries.counts.cells import FN, FP, TN, TP
from fastevals.summaries.counts.class_statistics import Formula
from fastevals.summaries.counts.jackknife import jackknife_bias
from fastevals.summaries.derivatives import slopes_of
from fastevals.summaries.label_totals import LabelTotals

_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class OverLabelCounts(Statistic):
    """Tables are (tp, fp, fn, tn) by groups by labels by replicates."""

    formula: Formula
    average: str

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "LabelCounts":
        return LabelCounts(items)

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


def _table(
    total: Array, true: Array, predicted: Array, hits: Array, masked: Array | int = 0
) -> Array:
    neither = total - masked - true - predicted + hits
    table = np.array([hits, predicted - hits, true - hits, neither])
    return np.where(
        table > _ROUNDING * np.array([0 * hits, predicted, true, total + 0 * hits]), table, 0
    )


class LabelCounts(Summary[OverLabelCounts]):
    def __init__(self, items: Items) -> None:
        super().__init__(items)
        inputs = self.inputs
        assert isinstance(inputs, OutputInputs)
        whole = inputs.whole
        self._true, self._predicted, self._hits = self._sets = [
            LabelTotals(inputs.at_rows(marks), self.design, len(whole.labels))
            for marks in (whole.true, whole.predicted, whole.hits)
        ]
        masks = [] if whole.masked is None else [inputs.at_rows(whole.masked)]
        self._masked = [LabelTotals(marks, self.design, len(whole.labels)) for marks in masks]

    def _table_of(self, column: Array | None) -> Array:
        total = by_group(self.design.group_totals(column))
        return _table(total, *(each.of(column) for each in [*self._sets, *self._masked]))

    @lazy
    def table(self) -> Array:
        return self._table_of(self.design.mass)

    @lazy
    def _rows_by_entry(self) -> Array:
        """Kish's number of rows."""
        if self.design.weight is None:
            return self.table
        squares = self._table_of(self.design.mass * self.design.weight)
        return np.where(squares > 0, self.table**2 / squares, 0)

    def value(self, statistic: OverLabelCounts) -> Array:
        return statistic.value(self.table)

    def notes(self, statistic: OverLabelCounts) -> Notes:
        if statistic.average == "micro":
            return {}
        zeroed = np.isnan(statistic.formula(*self.table)) & (statistic.weights(self.table) > 0)
        return {Remark.ZEROED_LABELS: zeroed.sum(axis=1, keepdims=True)}

    def influence(self, statistic: OverLabelCounts) -> Influence:
        return _LabelInfluence(statistic, self)

    def effects(self, slopes: Array) -> Array:
        """By row. Each starts with every label a true negative, and its marks correct that."""
        tp, fp, fn, tn = slopes
        effects = self._true.effects(fn - tn)
        effects += self._predicted.effects(fp - tn)
        effects += self._hits.effects(tp - fp - fn + tn)
        for masked in self._masked:
            effects -= masked.effects(tn)
        of_none = tn.sum(axis=1)[:, 0]
        effects += of_none if len(of_none) == 1 else of_none[segment_of_each(self.design.offsets)]
        return effects

    def bias(self, statistic: OverLabelCounts) -> Array | None:
        if statistic.average == "micro":
            return None
        counts = self.table, self._rows_by_entry, by_group(self.design.rows_per_group)
        return jackknife_bias(*counts, statistic.terms, statistic.combine)

    def resampler(
        self, statistics: Sequence[OverLabelCounts], with_influence: bool
    ) -> Resampler[Values[OverLabelCounts]]:
        sets = [LabelTotals.of_all_rows(self.design), *self._sets, *self._masked]

        def resample(draws: Draws) -> Values[OverLabelCounts]:
            table = _table(*(each.resampled(draws) for each in sets))
            return Values(lambda statistic: statistic.value(table))

        entries = sum(int(each.marks.sizes.sum()) for each in sets)
        return Resampler(resample, entries, 40 * self.table.size)


class _LabelInfluence(KnownInfluence):
    def __init__(self, statistic: OverLabelCounts, counts: LabelCounts) -> None:
        self._slopes, design = statistic.slopes(counts.table), counts.design
        self._table = counts.table
        by_unit = design.units.totals(counts.effects(self._slopes))
        super().__init__(by_unit, design, lambda: counts.bias(statistic))
        self._is_pooled = statistic.average == "micro"

    def _of_one_row(self) -> Array:
        """The effect of a typical row that is each of tp, fp and fn where it was a tn."""
        first, second, _ = self.design.unit_weight_sums
        weight = second / first if self.design.dependence.rows_are_units else 1.0
        return np.asarray((self._slopes - self._slopes[TN]) * by_group(np.atleast_1d(weight)))

    def trials(self) -> Sequence[Array]:
        first, second, _ = self.design.unit_weight_sums
        with_labels = (
            1 - self._table[TN].min(axis=1, keepdims=True) / self._table.sum(axis=0)[:, :1]
        )
        return [by_group(first**2 / second) * np.where(with_labels > 0, with_labels, 1)]

    def unseen_variance(self) -> Array:
        table, squares = self._table, self._of_one_row() ** 2
        if self._is_pooled:
            table, squares = table.sum(axis=2, keepdims=True), squares[:, :, :1]
        unseen = (table == 0) * squares
        return np.asarray(unseen[[TP, FP, FN]].sum(axis=(0, 2))[:, None])
