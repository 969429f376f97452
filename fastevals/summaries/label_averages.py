"""Averages of any statistic over several labels or outputs, each summarised as if it were alone."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import iadd
from typing import NamedTuple, Self

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import NUMBERS, Inputs
from fastevals.binding.outputs import OutputInputs
from fastevals.design.clusters import Clusters
from fastevals.design.design import Design
from fastevals.design.influence import Influence, KnownInfluence, by_group
from fastevals.kernels.ranking.label_curves import add_slopes, label_curves
from fastevals.kernels.resampling.draws import Draws
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run
from fastevals.summaries.base import Items, Resampler, Statistic, Summary, Values
from fastevals.summaries.label_totals import LabelTotals, heeding, require_few_totals
from fastevals.summaries.rankings.placed import RunRanking
from fastevals.summaries.rankings.rank_statistics import Area, AveragePrecision, Gini, RankStatistic

# Those that a curve of runs serves, with each row's effect.
_OF_RUNS = (Area, AveragePrecision, Gini)
_STRIP_LABELS = 32  # two cache lines of float32
# Each part of the labels has its own totals, so their sum has the same bits on any threads.
_PARTS = 8


@dataclass(frozen=True, eq=False)
class OverLabels(Statistic):
    inner: Statistic
    average: str

    @property
    def summary_key(self) -> Hashable:
        return OverLabels, self.average == "micro", self.inner.summary_key

    def summarise(self, items: Items, statistics: Sequence[Self]) -> Summary["OverLabels"]:
        inputs, design = items
        assert isinstance(inputs, OutputInputs)
        require_few_totals(
            design.groups, 1 if self.average == "micro" else len(inputs.whole.labels)
        )
        inner = [each.inner for each in statistics]
        if self.average == "micro":
            return PooledLabels(items, inner)
        is_plain = inputs.rows is None and design.mass is None and inputs.whole.mask is None
        of_runs = all(isinstance(each, _OF_RUNS) for each in inner)
        if is_plain and of_runs and inputs.whole.matrix.values.dtype.kind == "f":
            return LabelRankings(items, statistics)
        return EachLabel(items, inner)


class _OfLabels(Summary[OverLabels]):
    inputs: OutputInputs

    def __init__(self, items: Items, statistics: Sequence[Statistic]) -> None:
        super().__init__(items)
        self._statistics, self._places = statistics, range(len(self.inputs.whole.labels))

    def serves(self, statistics: Sequence[OverLabels]) -> bool:
        return all(each.inner in self._statistics for each in statistics)

    def _summary_of(self, inputs: Inputs, design: Design) -> Summary[Statistic]:
        first = self._statistics[0]
        return first.summarise(first.items_of(inputs, design), self._statistics)

    def _share_influence(
        self, by_unit: Array, statistic: OverLabels, bias: Array | None
    ) -> Influence:
        if not isinstance(statistic.inner, RankStatistic):
            return KnownInfluence(by_unit, self.design, lambda: bias)
        influence = _ShareInfluence(by_unit, self.design, lambda: bias)
        influence.unseen = self._unseen_variance(statistic)
        return influence

    def _unseen_variance(self, statistic: OverLabels) -> Array:
        return np.zeros(1)


class _ShareInfluence(KnownInfluence):
    unseen: Array

    def unseen_variance(self) -> Array:
        return self.unseen

    def trials(self) -> Sequence[Array]:
        first, second, _ = self.design.unit_weight_sums
        return [by_group(first**2 / second)]


class EachLabel(_OfLabels):
    """Values and shares by label are groups by labels by replicates."""

    @lazy
    def _summaries(self) -> list[Summary[Statistic]]:
        inputs, design = self.inputs, self.design
        return [
            self._summary_of(inputs.at_place(k), heeding(design, inputs.heeded(k)))
            for k in self._places
        ]

    @lazy
    def _supports(self) -> LabelTotals:
        marks = self.inputs.at_rows(self.inputs.whole.true)
        return LabelTotals(marks, self.design, len(self._places))

    def _by_label(self, statistic: OverLabels) -> Array:
        return np.hstack([summary.value(statistic.inner) for summary in self._summaries])

    def _left_out(self, statistic: OverLabels) -> Array:
        """The labels without a value, in replicates too. An output without one leaves none."""
        return np.asarray(np.isnan(self._by_label(statistic)) & (statistic.reads != NUMBERS))

    def _weights(self, statistic: OverLabels, draws: Draws | None = None) -> Array:
        if statistic.average == "macro":
            return np.ones((self.design.groups, len(self._places), 1))
        return self._supports.totals if draws is None else self._supports.resampled(draws)

    def _shares(self, statistic: OverLabels, draws: Draws | None = None) -> Array:
        weights = self._weights(statistic, draws) * ~self._left_out(statistic)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _total_weight(self, statistic: OverLabels) -> Array:
        weights = self._weights(statistic) * ~self._left_out(statistic)
        return np.asarray(weights.sum(axis=1, keepdims=True))

    def _averaged(self, values: Array, shares: Array) -> Array:
        return np.asarray(np.where(shares == 0, 0, shares * values).sum(axis=1, keepdims=True))

    def value(self, statistic: OverLabels) -> Array:
        return self._averaged(self._by_label(statistic), self._shares(statistic))

    def notes(self, statistic: OverLabels) -> Notes:
        left_out = self._left_out(statistic).sum(axis=1, keepdims=True)
        left_out *= ~np.isnan(self.value(statistic))
        return {**self._label_notes(statistic), Remark.LEFT_OUT_LABELS: left_out}

    def _unseen_variance(self, statistic: OverLabels) -> Array:
        """A label's only positive shows no variance, so it gets the most that a share can have."""
        share, is_alone = (
            np.abs(self.value(statistic)).clip(0, 1),
            self._supports.of(self.design.count) == 1,
        )
        squares = (is_alone * self._shares(statistic) ** 2).sum(axis=1, keepdims=True)
        return np.asarray(squares * share * (1 - share))

    def _label_notes(self, statistic: OverLabels) -> Notes:
        notes: dict[Remark, Array] = {}
        for summary in self._summaries:
            for remark, amount in {**summary.notes(statistic.inner), **summary.flagged}.items():
                notes[remark] = np.add(notes.get(remark, 0), amount)
        return notes

    def influence(self, statistic: OverLabels) -> Influence | None:
        if not statistic.inner.smooth:
            return None
        shares = self._shares(statistic)
        if (summed := self._summed_influence(statistic, shares)) is None:
            return None
        by_unit, bias = summed
        if statistic.average == "weighted":  # a row also adds to the shares of its labels
            gains = np.nan_to_num(self._by_label(statistic) - self.value(statistic))
            gains /= self._total_weight(statistic)
            by_unit = by_unit + self.design.units.totals(self._supports.effects(gains))
        return self._share_influence(by_unit, statistic, bias)

    def _summed_influence(
        self, statistic: OverLabels, shares: Array
    ) -> tuple[Array, Array | None] | None:
        """Each unit's influence on the labels' values times their shares, and the like bias."""
        units, biases = self.design.units, []
        by_unit = np.zeros(len(units))
        for place, summary in enumerate(self._summaries):
            influence, share = summary.influence(statistic.inner), shares[:, place : place + 1]
            if influence is None or (values := influence.values(0)) is None:
                return None
            # The only row of its class has no variance, which must not void all the other labels'.
            by_unit += units.at_each(share[:, 0, 0]) * np.nan_to_num(values)
            if (bias := influence.possible_bias()) is not None:
                biases.append(share * np.nan_to_num(bias))
        return by_unit, np.sum(biases, axis=0) if biases else None

    def resampler(
        self, statistics: Sequence[OverLabels], with_influence: bool
    ) -> Resampler[Values[OverLabels]]:
        inner = [each.inner for each in statistics]
        resamplers = [summary.resampler(inner, False) for summary in self._summaries]

        def resample(draws: Draws) -> Values[OverLabels]:
            batches = [resampler.resample(draws) for resampler in resamplers]

            def value(statistic: OverLabels) -> Array:
                values = np.hstack([batch.value(statistic.inner) for batch in batches])
                return self._averaged(values, self._shares(statistic, draws))

            return Values(value)

        items, sizes = zip(*((each.items, each.bytes_per_lane) for each in resamplers), strict=True)
        return Resampler(resample, sum(items), max(sizes) + 256 * self.design.groups * len(sizes))


class _Ranked(NamedTuple):
    """For one statistic: each label's value and possible bias, and each row's weighted effects."""

    values: Array
    biases: Array
    by_row: Array


class LabelRankings(EachLabel):
    """One group of unweighted rows. A strip of labels is ranked as the groups of one curve.

    All that the statistics need of a strip is taken while it is in the cache.
    """

    def __init__(self, items: Items, statistics: Sequence[OverLabels]) -> None:
        super().__init__(items, [each.inner for each in statistics])
        self._weights_of = {each: self._weights(each).ravel() for each in statistics}
        self._positives = self.inputs.whole.true_rows
        parts = run(self._rank, _cut(self._places, _PARTS))
        self._ranked = {}
        for statistic, of_parts in zip(statistics, zip(*parts, strict=True), strict=True):
            values, biases, by_row = zip(*of_parts, strict=True)
            self._ranked[statistic] = _Ranked(
                np.hstack(values), np.hstack(biases), reduce(iadd, by_row)
            )

    def _rank(self, labels: range) -> list[_Ranked]:
        size, scores = self.design.size, self.inputs.whole.matrix.values
        (effects := empty((len(self._weights_of), size))).fill(0)
        ranked = [_Ranked(np.empty(len(labels)), np.zeros(len(labels)), each) for each in effects]
        for strip in _cut(labels, -(-len(labels) // _STRIP_LABELS)):
            curves = label_curves(scores, self._positives, strip)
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

    def _by_label(self, statistic: OverLabels) -> Array:
        return self._ranked[statistic].values[None, :, None]

    def _label_notes(self, statistic: OverLabels) -> Notes:
        return {}

    def _summed_influence(self, statistic: OverLabels, shares: Array) -> tuple[Array, Array | None]:
        _, biases, by_row = self._ranked[statistic]
        bias = by_group(np.nansum(shares.ravel() * biases, keepdims=True))
        return self.design.units.totals(by_row / self._total_weight(statistic).item()), bias


def _cut(labels: range, parts: int) -> list[range]:
    edges = sorted({len(labels) * part // parts for part in range(parts + 1)})
    return [labels[start:stop] for start, stop in pairwise(edges)]


class PooledLabels(_OfLabels):
    """Every (row, label) as an item, with a row's items in one unit."""

    @lazy
    def _inputs(self) -> Inputs:
        by_label = [self.inputs.at_place(place) for place in self._places]
        sides = zip(*(inputs.columns for inputs in by_label), strict=True)
        columns = [np.stack(side, axis=1).ravel() for side in sides]
        return replace(by_label[0].holding(*columns), extent=None)

    def _design(self, counted: bool) -> Design:
        design, labels = self.design, len(self._places)
        rows = np.arange(design.size, dtype=np.uint32).repeat(labels)
        pooled = design.take(rows, design.offsets * labels)
        if (heeded := self.inputs.heeded(slice(None))) is not None:
            pooled = heeding(pooled, heeded.ravel())
        if design.dependence.rows_are_units:
            return replace(
                pooled, dependence=Clusters(rows), count=pooled.count if counted else None
            )
        return pooled

    @lazy
    def _pooled(self) -> Summary[Statistic]:
        return self._summary_of(self._inputs, self._design(counted=True))

    def value(self, statistic: OverLabels) -> Array:
        return self._pooled.value(statistic.inner)

    def notes(self, statistic: OverLabels) -> Notes:
        return {**self._pooled.notes(statistic.inner), **self._pooled.flagged}

    def influence(self, statistic: OverLabels) -> Influence | None:
        influence = self._pooled.influence(statistic.inner) if statistic.inner.smooth else None
        if influence is None or (by_unit := influence.values(0)) is None:
            return None
        design = self.design
        correction = design.dependence.row_correction(design.rows_per_group)
        by_unit = by_unit * design.units.at_each(np.sqrt(correction))
        if design.units.count is not None:  # each of the rows that it stands for is a unit
            by_unit /= design.units.count
        return self._share_influence(by_unit, statistic, influence.possible_bias())

    def resampler(
        self, statistics: Sequence[OverLabels], with_influence: bool
    ) -> Resampler[Values[OverLabels]]:
        pooled = self._pooled
        if self.design.units.count is not None:  # the draws have the counts in them
            pooled = self._summary_of(self._inputs, self._design(counted=False))
        resampler = pooled.resampler([each.inner for each in statistics], False)

        def resample(draws: Draws) -> Values[OverLabels]:
            batch = resampler.resample(draws)
            return Values(lambda statistic: batch.value(statistic.inner))

        return Resampler(resample, resampler.items, resampler.bytes_per_lane)
