"""Averages of any statistic over several labels or outputs, each summarised as if it were alone."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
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
from fastevals.design.design import Design
from fastevals.design.influence import KnownInfluence, by_group
from fastevals.design.leverage import Leverage
from fastevals.kernels.ranking.label_curves import add_slopes, label_curves
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run
from fastevals.summaries.base import Items, Reduce, Replicates, Resampler, Statistic, Summary
from fastevals.summaries.composites import Composed, Composite, Need, Part, Term, all_resampled
from fastevals.summaries.counts.cells import FN, TP
from fastevals.summaries.label_totals import (
    TRUE,
    CountedTables,
    MarkedTables,
    Tables,
    heeding,
    require_few_totals,
)
from fastevals.summaries.rankings.rank_statistics import Area, AveragePrecision, RankStatistic
from fastevals.summaries.rankings.summary import Curves

# Those that a curve of runs serves, with each row's effect.
_OF_RUNS = (Area, AveragePrecision)
_STRIP_LABELS = 32  # two cache lines of float32
# Each share of the labels has its own totals, so their sum has the same bits on any threads.
_SHARES = 8
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class OfLabels(Composite):
    """An average, in some sense, of the `inner` statistic of one label."""

    inner: Statistic

    @property
    def summary_key(self) -> Hashable:
        return type(self), self.inner.summary_key

    @property
    def has_trials(self) -> bool:
        return isinstance(self.inner, RankStatistic)

    @property
    def of_classes(self) -> bool:
        """Whether its labels are the classes of a matrix of probabilities."""
        return self.reads == CLASS_PROBABILITIES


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
class OverLabels(OfLabels):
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
        return Average(rows, lambda _: parts[:labels], lambda: CountedTables(parts[labels:]))


_PartsOf = Callable[[OverLabels], Sequence[Part]]
_Supports = Callable[[], Tables]


class Average(Composed[OverLabels]):
    """Values and shares by label are groups by labels by replicates.

    Over classes, no allowance is made for one of few rows: the rarest sets the number of trials.
    """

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
        bounds = [part.error_bound() for part in self._parts_of(statistic)]
        if all(bound is None for bound in bounds):
            return None
        none = by_group(np.zeros(self.design.groups))
        by_label = np.hstack([none if bound is None else bound for bound in bounds])
        return np.nan_to_num(_averaged(by_label, self._shares(statistic)), posinf=np.inf)

    def notes(self, statistic: OverLabels) -> Notes:
        left_out = self._left_out(statistic).sum(axis=1, keepdims=True)
        left_out *= ~np.isnan(self.value(statistic))
        notes = self._label_notes(statistic)
        if not statistic.of_classes:
            return {**notes, Remark.LEFT_OUT_LABELS: left_out}
        return notes if statistic.is_weighted else {**notes, Remark.ABSENT_CLASSES: left_out}

    def _label_notes(self, statistic: OverLabels) -> Notes:
        notes: dict[Remark, Array] = {}
        for part in self._parts_of(statistic):
            for remark, amount in part.notes().items():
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
        return terms + self._supports().terms(
            np.array([gains, 0 * gains] * 2), statistic.of_classes
        )

    def _terms_of_values(self, statistic: OverLabels) -> list[Term] | None:
        """The only row of its class has no variance, which must not void all the other labels'."""
        shares = zip(self._parts_of(statistic), self._shares(statistic)[..., 0].T, strict=True)
        terms = [part.term(share, optional=not statistic.of_classes) for part, share in shares]
        return list(filter(None, terms)) if all(terms) else None

    def trials(self, statistic: OverLabels, terms: list[Term]) -> Sequence[Array]:
        if not statistic.of_classes:
            return super().trials(statistic, terms)
        classes = terms[: len(self._parts_of(statistic))]
        sizes = np.concatenate([term.influence.trials() for term in classes], axis=2)
        return list(np.where(sizes > 0, sizes, np.inf).min(axis=2, keepdims=True))

    def leverage(self, statistic: OverLabels, terms: list[Term]) -> Leverage:
        return terms[0].influence.leverage() if statistic.of_classes else self.design.leverage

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
            ranked = _Ranked(np.hstack(values), np.hstack(biases), reduce(iadd, by_row))
            self._ranked[statistic], self._values[statistic] = ranked, ranked.values[None, :, None]

    def _rank(self, labels: range) -> list[_Ranked]:
        size, scores = self.design.size, self.inputs.whole.matrix.values
        (effects := empty((len(self._weights_of), size))).fill(0)
        ranked = [_Ranked(np.empty(len(labels)), np.zeros(len(labels)), row) for row in effects]
        for strip in _cut(labels, -(-len(labels) // _STRIP_LABELS)):
            curves = label_curves(scores, self._true_rows, strip)
            as_groups = Items(self.inputs, Design(np.arange(len(strip) + 1) * size))
            ranking = Curves.traced(as_groups, curves.curve)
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
