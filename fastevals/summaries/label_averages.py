"""Averages of any statistic over several labels or outputs, each summarised as if it were alone."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import pairwise
from operator import iadd
from typing import Any, NamedTuple, Self, cast

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS, Classes
from fastevals.binding.inputs import CLASS_PROBABILITIES, NUMBERS, Inputs
from fastevals.binding.outputs import OutputInputs
from fastevals.design.clusters import Clusters
from fastevals.design.dependence import bessel
from fastevals.design.design import Design
from fastevals.design.influence import KnownInfluence, by_group
from fastevals.kernels.ranking.label_curves import add_slopes, label_curves
from fastevals.runtime.blocks import segment_of_each
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run
from fastevals.summaries.base import (
    Items,
    Reduce,
    Replicates,
    Resampler,
    RowInfluence,
    Statistic,
    Summary,
)
from fastevals.summaries.composites import (
    Adjusted,
    Composed,
    Composite,
    Need,
    Part,
    Term,
    all_resampled,
)
from fastevals.summaries.counts.cells import FN, TP
from fastevals.summaries.label_totals import (
    TRUE,
    CountedTables,
    MarkedTables,
    Tables,
    heeding,
    require_few_totals,
)
from fastevals.summaries.rankings.rank_statistics import Area, AveragePrecision, Gini, RankStatistic
from fastevals.summaries.rankings.summary import RunRanking

# Those that a curve of runs serves, with each row's effect.
_OF_RUNS = (Area, AveragePrecision, Gini)
_STRIP_LABELS = 32  # two cache lines of float32
# Each share of the labels has its own totals, so their sum has the same bits on any threads.
_SHARES = 8
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class _OfLabels(Composite):
    inner: Statistic

    @property
    def summary_key(self) -> Hashable:
        return type(self), self.inner.summary_key

    @property
    def has_trials(self) -> bool:
        return isinstance(self.inner, RankStatistic)


@dataclass(frozen=True)
class _Positives(Reduce):
    """Each of a label's positives as a hit. They are those that come `after` another step."""

    after: Reduce | None = None
    item_classes = HIT_OR_MISS

    @property
    def key(self) -> str:
        return f"positives {self.after.key}" if self.after else "positives"

    def __call__(self, rows: Items) -> Items:
        truth = (self.after(rows) if self.after else rows).inputs.truth
        return Items(Inputs.of(truth, truth, classes=HIT_OR_MISS), rows.design)


@dataclass(frozen=True, eq=False)
class OverLabels(_OfLabels):
    """The mean of the labels' values, or their mean weighted by their positives."""

    is_weighted: bool = False

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "Average":
        inputs, design = cast(OutputInputs, items.inputs), items.design
        require_few_totals(design.groups, labels := inputs.width)
        inner = [statistic.inner for statistic in statistics]

        def supports() -> Tables:
            return MarkedTables({TRUE: inputs.at_rows(inputs.whole.true)}, design, labels)

        @cache
        def summaries() -> list[Summary[Any]]:
            of_labels = (
                (inputs.at_place(k), heeding(design, inputs.heeded(k))) for k in range(labels)
            )
            return [self.inner.summarise(self.inner.items_of(*rows), inner) for rows in of_labels]

        def parts_of(statistic: OverLabels) -> list[Part]:
            return [Part(statistic.inner, summary) for summary in summaries()]

        is_plain = inputs.rows is None and design.mass is None and inputs.whole.mask is None
        of_runs = all(isinstance(statistic, _OF_RUNS) for statistic in inner)
        if is_plain and of_runs and inputs.whole.matrix.values.dtype.kind == "f":
            return _LabelRankings(items, parts_of, supports, statistics)
        return Average(items, parts_of, supports)

    def made_of(self, labels: Sequence[Any], classes: Classes) -> list[Need]:
        return self._with_supports([(Need(self.inner, label), None) for label in labels])

    def _with_supports(self, values: list[tuple[Need, Reduce | None]]) -> list[Need]:
        """Each value comes with the step that gives its label's inputs, if it takes one."""
        supports = (Need(self.counting(_Positives(step)), need.label) for need, step in values)
        return [*(need for need, _ in values), *(supports if self.is_weighted else ())]

    def of_parts(self, rows: Items, parts: list[Part]) -> "Average":
        labels = len(parts) // (2 if self.is_weighted else 1)
        return self._average(rows, lambda _: parts[:labels], lambda: CountedTables(parts[labels:]))

    @property
    def _average(self) -> "type[Average]":
        return Average


_PartsOf = Callable[[OverLabels], Sequence[Part]]
_Supports = Callable[[], Tables]


class Average(Composed[OverLabels]):
    """Values and shares by label are groups by labels by replicates."""

    def __init__(self, items: Items, parts_of: _PartsOf, supports: _Supports) -> None:
        super().__init__(items)
        self._parts_of, self._supports = parts_of, cache(supports)
        self._values: dict[OverLabels, Array] = {}

    def serves(self, statistics: Sequence[OverLabels]) -> bool:
        parts = (part for statistic in statistics for part in self._parts_of(statistic))
        return all(part.summary.serves([part.statistic]) for part in parts)

    def _by_label(self, statistic: OverLabels) -> Array:
        if statistic not in self._values:
            self._values[statistic] = np.hstack([p.value() for p in self._parts_of(statistic)])
        return self._values[statistic]

    def _left_out(self, statistic: OverLabels) -> Array:
        """The labels without a value, in replicates too. An output without one leaves none."""
        return np.asarray(np.isnan(self._by_label(statistic)) & (statistic.reads != NUMBERS))

    def _weights(self, statistic: OverLabels, table: Array | None = None) -> Array:
        """Of the rows themselves, or of the replicates that have this `table` of supports."""
        if not statistic.is_weighted:
            return np.asarray(1.0 * ~self._left_out(statistic))
        table = self._supports().table if table is None else table
        return np.asarray((table[TP] + table[FN]) * ~self._left_out(statistic))

    def _shares(self, statistic: OverLabels, table: Array | None = None) -> Array:
        weights = self._weights(statistic, table)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def value(self, statistic: OverLabels) -> Array:
        return _averaged(self._by_label(statistic), self._shares(statistic))

    def error_bound(self, statistic: OverLabels) -> Array | None:
        bounds = [part.summary.error_bound(part.statistic) for part in self._parts_of(statistic)]
        if all(bound is None for bound in bounds):
            return None
        none = by_group(np.zeros(self.design.groups))
        by_label = np.hstack([none if bound is None else bound for bound in bounds])
        return np.nan_to_num(_averaged(by_label, self._shares(statistic)), posinf=np.inf)

    def notes(self, statistic: OverLabels) -> Notes:
        left_out = self._left_out(statistic).sum(axis=1, keepdims=True)
        left_out *= ~np.isnan(self.value(statistic))
        return {**self._label_notes(statistic), **self._notes_of_left_out(statistic, left_out)}

    def _notes_of_left_out(self, statistic: OverLabels, left_out: Array) -> Notes:
        return {Remark.LEFT_OUT_LABELS: left_out}

    def _label_notes(self, statistic: OverLabels) -> Notes:
        notes: dict[Remark, Array] = {}
        for inner, summary, _ in self._parts_of(statistic):
            for remark, amount in {**summary.notes(inner), **summary.flagged}.items():
                notes[remark] = np.add(notes.get(remark, 0), amount)
        return notes

    def terms(self, statistic: OverLabels) -> list[Term] | None:
        if not statistic.inner.smooth or (terms := self._terms_of_values(statistic)) is None:
            return None
        if not statistic.is_weighted:
            return terms
        # A row also adds to the shares of its labels.
        gains = np.nan_to_num(self._by_label(statistic) - self.value(statistic))
        gains /= self._weights(statistic).sum(axis=1, keepdims=True)
        return terms + self._terms_of_shares(np.array([gains, 0 * gains] * 2))

    def _terms_of_values(self, statistic: OverLabels) -> list[Term] | None:
        """The only row of its class has no variance, which must not void all the other labels'."""
        shares = zip(self._parts_of(statistic), self._shares(statistic)[..., 0].T, strict=True)
        terms = [part.term(share, optional=True) for part, share in shares]
        return list(filter(None, terms)) if all(terms) else None

    def _terms_of_shares(self, slopes: Array) -> list[Term]:
        return self._supports().terms(slopes)

    def possible_bias(self, statistic: OverLabels, terms: list[Term]) -> Array | None:
        of_labels = ((t.slope, t.influence.possible_bias()) for t in terms if t.optional)
        biases = [by_group(share) * np.nan_to_num(b) for share, b in of_labels if b is not None]
        return np.sum(biases, axis=0) if biases else None

    def unseen_variance(self, statistic: OverLabels, terms: list[Term]) -> Array:
        """A label's only positive shows no variance, so it gets the most that a share can have."""
        if not statistic.has_trials:
            return np.zeros(1)
        is_alone = abs(self._positives(terms) - 1) < _ROUNDING
        share = np.abs(self.value(statistic)).clip(0, 1)
        squares = (is_alone * self._shares(statistic) ** 2).sum(axis=1, keepdims=True)
        return np.asarray(squares * share * (1 - share))

    def _positives(self, terms: list[Term]) -> Array:
        return np.hstack([term.influence.trials()[-1] for term in terms if term.optional])

    def resampler(
        self, statistics: Sequence[OverLabels], with_influence: bool
    ) -> Resampler[Replicates[OverLabels]]:
        parts = {statistic: self._parts_of(statistic) for statistic in statistics}
        of_labels = [
            alike[0].summary.resampler([part.statistic for part in alike], False)
            for alike in zip(*parts.values(), strict=True)
        ]
        is_weighted = any(statistic.is_weighted for statistic in statistics)
        of_supports = [self._supports().resampler()] if is_weighted else []

        def values(batches: list[Any]) -> Replicates[OverLabels]:
            def value(statistic: OverLabels) -> Array:
                drawn = zip(parts[statistic], batches, strict=False)
                by_label = np.hstack([batch.value(part.statistic) for part, batch in drawn])
                return _averaged(by_label, self._shares(statistic, batches[-1]))

            return Replicates(value)

        return all_resampled([*of_labels, *of_supports]).map(values)


def _averaged(values: Array, shares: Array) -> Array:
    return np.asarray(np.where(shares == 0, 0, shares * values).sum(axis=1, keepdims=True))


class _Ranked(NamedTuple):
    """For one statistic: each label's value and possible bias, and each row's weighted effects."""

    values: Array
    biases: Array
    by_row: Array


class _LabelRankings(Average):
    """One group of unweighted rows. A strip of labels is ranked as the groups of one curve.

    All that the statistics need of a strip is taken while it is in the cache.
    """

    inputs: OutputInputs

    def __init__(
        self, items: Items, parts_of: _PartsOf, supports: _Supports, asked: Sequence[OverLabels]
    ) -> None:
        super().__init__(items, parts_of, supports)
        self._true_rows = self.inputs.whole.true_rows
        self._sizes = sizes = np.diff(self._true_rows.offsets).astype(float)
        self._weights_of = {s: sizes if s.is_weighted else np.ones(len(sizes)) for s in asked}
        shares = run(self._rank, _cut(range(len(sizes)), _SHARES))
        self._ranked = {}
        for statistic, of_shares in zip(asked, zip(*shares, strict=True), strict=True):
            values, biases, by_row = zip(*of_shares, strict=True)
            self._values[statistic] = np.hstack(values)[None, :, None]
            self._ranked[statistic] = _Ranked(
                np.hstack(values), np.hstack(biases), reduce(iadd, by_row)
            )

    def _rank(self, labels: range) -> list[_Ranked]:
        size, scores = self.design.size, self.inputs.whole.matrix.values
        (effects := empty((len(self._weights_of), size))).fill(0)
        ranked = [_Ranked(np.empty(len(labels)), np.zeros(len(labels)), row) for row in effects]
        for strip in _cut(labels, -(-len(labels) // _STRIP_LABELS)):
            curves = label_curves(scores, self._true_rows, strip)
            as_groups = Items(self.inputs, Design(np.arange(len(strip) + 1) * size))
            ranking = RunRanking(as_groups, (curves.curve, np.empty(0)))
            scales = (
                np.nan_to_num(self.design.dependence.row_correction(ranking.class_weights)) ** 0.5
            )
            in_part = slice(strip.start - labels.start, strip.stop - labels.start)
            for (statistic, weights), (values, biases, by_row) in zip(
                self._weights_of.items(), ranked, strict=True
            ):
                inner = statistic.inner
                assert isinstance(inner, RankStatistic)
                values[in_part] = ranking.group_values(inner)
                if (bias := inner.possible_bias(ranking)) is not None:
                    biases[in_part] = bias
                counted = np.where(np.isnan(values[in_part]), 0, weights[strip.start : strip.stop])
                add_slopes(curves, inner.slopes(ranking), scales * counted, by_row)
        return ranked

    def serves(self, statistics: Sequence[OverLabels]) -> bool:
        return self._ranked.keys() >= set(statistics)

    def error_bound(self, statistic: OverLabels) -> None:
        return None

    def _label_notes(self, statistic: OverLabels) -> Notes:
        return {}

    def _terms_of_values(self, statistic: OverLabels) -> list[Term]:
        by_row = self._ranked[statistic].by_row / self._weights(statistic).sum()
        return [Term(np.ones(1), KnownInfluence(self.design.units.totals(by_row), self.design))]

    def possible_bias(self, statistic: OverLabels, terms: list[Term]) -> Array:
        biases = self._shares(statistic).ravel() * self._ranked[statistic].biases
        return by_group(np.nansum(biases, keepdims=True))

    def _positives(self, terms: list[Term]) -> Array:
        return self._sizes[None, :, None]


def _cut(labels: range, parts: int) -> list[range]:
    edges = sorted({len(labels) * part // parts for part in range(parts + 1)})
    return [labels[start:stop] for start, stop in pairwise(edges)]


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
class OfAllLabels(_OfLabels):
    """The value on all the pairs of a row and a label, or of a row and a class."""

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

    @property
    def of_classes(self) -> bool:
        """Their pairs take DeLong's small-sample factor, and no allowance for bias."""
        return self.reads == CLASS_PROBABILITIES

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
        inner, summary, _ = self._part(statistic)
        return summary.error_bound(inner)

    def notes(self, statistic: OfAllLabels) -> Notes:
        inner, summary, _ = self._part(statistic)
        return {**summary.notes(inner), **summary.flagged}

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
