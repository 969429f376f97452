"""Micro averages: any statistic of all the pairs of a row and a label, taken as one set."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np

from fastevals._estimates import Notes
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.design.clusters import Clusters
from fastevals.design.dependence import bessel
from fastevals.runtime.blocks import segment_of_each
from fastevals.summaries.base import (
    Items,
    Reduce,
    Replicates,
    Resampler,
    RowInfluence,
    Statistic,
    Summary,
)
from fastevals.summaries.composites import Adjusted, Composed, Need, Part, Term
from fastevals.summaries.label_averages import OfLabels
from fastevals.summaries.label_totals import heeding


@dataclass(frozen=True)
class _AllLabels(Reduce):
    """Every pair of a row and a label as an item, a row's side by side. `then` reduces those."""

    then: Reduce | None = None
    keeps_design = False

    @property
    def key(self) -> str:
        return f"pairs {self.then.key}" if self.then else "pairs"

    def __call__(self, rows: Items) -> Items:
        (inputs, heeded), design, labels = rows.inputs.pooled(), rows.design, rows.inputs.width
        of_item = np.arange(design.size, dtype=np.uint32).repeat(labels)
        pairs = Items(inputs, heeding(design.take(of_item, design.offsets * labels), heeded))
        return self.then(pairs) if self.then else pairs

    def classes(self, of_rows: Classes) -> Classes:
        return self.then.classes(of_rows) if self.then else of_rows


@dataclass(frozen=True, eq=False)
class OfAllLabels(OfLabels):
    """The value on all the pairs of a row and a label, or of a row and a class.

    Those of classes take DeLong's small-sample factor, and no allowance for bias.
    """

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "_Pooled":
        inner, design = [statistic.inner for statistic in statistics], items.design
        inputs, of_pairs = _AllLabels(self.inner.reduce)(items)

        @cache
        def summary(by_row: bool, counted: bool) -> Summary[Any]:
            pairs = of_pairs
            if by_row:  # a row's pairs vary together
                rows = np.arange(design.size, dtype=np.uint32).repeat(items.inputs.width)
                count = pairs.count if counted else None
                pairs = replace(pairs, dependence=Clusters(rows), count=count)
            return self.inner.summarise(Items(inputs, pairs), inner)

        def part_of(statistic: OfAllLabels, to_resample: bool) -> Part:
            by_row = design.dependence.rows_are_units and (to_resample or not self.of_classes)
            are_counts_drawn = to_resample and design.units.count is not None
            return Part(statistic.inner, summary(by_row, not are_counts_drawn))

        return _Pooled(items, part_of)

    def made_of(self, labels: Sequence[Any], classes: Classes) -> list[Need]:
        return [Need(replace(self.inner, reads=self.reads, reduce=_AllLabels(self.inner.reduce)))]

    def of_parts(self, rows: Items, parts: list[Part]) -> "_Pooled":
        return _Pooled(rows, lambda *_: parts[0])


class _Pooled(Composed[OfAllLabels]):
    """`part_of` is told whether the pairs are to be resampled."""

    def __init__(self, items: Items, part_of: Callable[[OfAllLabels, bool], Part]) -> None:
        super().__init__(items)
        self._part_of = part_of

    def _part(self, statistic: OfAllLabels) -> Part:
        return self._part_of(statistic, False)

    def serves(self, statistics: Sequence[OfAllLabels]) -> bool:
        return all(part.summary.serves([part.statistic]) for part in map(self._part, statistics))

    def value(self, statistic: OfAllLabels) -> Array:
        return self._part(statistic).value()

    def error_bound(self, statistic: OfAllLabels) -> Array | None:
        return self._part(statistic).error_bound()

    def notes(self, statistic: OfAllLabels) -> Notes:
        return self._part(statistic).notes()

    def terms(self, statistic: OfAllLabels) -> list[Term] | None:
        (inner, summary, _), design, units = self._part(statistic), self.design, self.design.units
        if not inner.smooth or (of_pairs := summary.influence(inner)) is None:
            return None

        def by_unit(values: Array) -> Array:
            if len(values) > len(units):
                return np.asarray(values.reshape(len(units), -1).sum(axis=1))
            # Each of the rows that a count stands for is a unit, with a mean's small-sample factor.
            scale = units.at_each(np.sqrt(design.dependence.row_correction(design.rows_per_group)))
            return np.asarray(values * scale / (1 if units.count is None else units.count))

        return [Term(np.ones(design.groups), Adjusted(of_pairs, design, by_unit))]

    def row_influence(self, statistic: OfAllLabels, as_units: bool) -> RowInfluence:
        (inner, summary, _), rows = self._part(statistic), self.design.rows_per_group
        of_pairs = summary.row_influence(inner, as_units and statistic.of_classes)
        as_mean = as_units and not statistic.of_classes
        scale = np.sqrt(bessel(rows)) if as_mean else np.ones(len(rows))
        return _SummedByRow(inner, of_pairs, scale)

    def possible_bias(self, statistic: OfAllLabels, terms: list[Term]) -> Array | None:
        inner, summary, _ = self._part(statistic)
        of_pairs = None if statistic.of_classes else summary.influence(inner)
        return of_pairs.possible_bias() if of_pairs else None

    def resampler(
        self, statistics: Sequence[OfAllLabels], with_influence: bool
    ) -> Resampler[Replicates[OfAllLabels]]:
        parts = {statistic: self._part_of(statistic, True) for statistic in statistics}
        summary, inner = parts[statistics[0]].summary, [part.statistic for part in parts.values()]
        return summary.resampler(inner, False).map(
            lambda batch: Replicates(lambda statistic: batch.value(parts[statistic].statistic))
        )


@dataclass(frozen=True)
class _SummedByRow(RowInfluence):
    """The influence on a `statistic` of all the pairs, with a factor for each group."""

    statistic: Statistic
    of_pairs: RowInfluence
    scale: Array

    def of(self, items: Items, groups: Array) -> Iterator[Array]:
        (by_pair,) = self.of_pairs.of(self.statistic.items_of(*items), groups)
        scale = self.scale[groups][segment_of_each(items.design.offsets)]
        yield by_pair.reshape(len(scale), -1).sum(axis=1) * scale
