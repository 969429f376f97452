"""Ranking metrics of class probabilities: each class against the rest, and their averages."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.inputs import CLASS_PROBABILITIES, Inputs, Reads
from fastevals.binding.probabilities import ProbabilityInputs
from fastevals.design.influence import (
    Addend,
    Influence,
    KnownInfluence,
    Squares,
    WeightedSum,
    by_group,
)
from fastevals.design.leverage import Leverage
from fastevals.kernels.resampling.curve import SortedRows
from fastevals.kernels.resampling.draws import Draws
from fastevals.runtime.blocks import segment_of_each
from fastevals.runtime.pool import run, thread_count
from fastevals.summaries.base import Items, Resampler, Statistic, Summary, Values
from fastevals.summaries.class_probabilities import OneClass
from fastevals.summaries.rankings.rank_statistics import RankStatistic
from fastevals.summaries.rankings.summary import RankInfluence, Ranking

# A shorter ranking is mostly Python, which threads cannot share.
_LEAST_THREADED_ROWS = 1 << 14


@dataclass(frozen=True, eq=False)
class EachClass(Statistic):
    inner: RankStatistic
    average: str | None = None
    reads: Reads = field(default=CLASS_PROBABILITIES, kw_only=True)

    @property
    def summary_key(self) -> Hashable:
        return EachClass, None if self.average else self.inner.summary_key

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "OneVsRest":
        return OneVsRest(items, self)

    def labels(self, classes: Classes) -> Sequence[Any]:
        return [None] if self.average else [classes.labels[code] for code in classes.real]


class _AllClasses(Ranking):
    """Every (row, class) as an item, though a row's classes are drawn together."""

    def __init__(self, rows: Items) -> None:
        inputs, design = rows
        assert isinstance(inputs, ProbabilityInputs)
        codes = inputs.classes.real
        self._width = width = len(codes)
        is_positive = (inputs.truth[:, None] == codes).view(np.uint8).ravel()
        scores = inputs.whole.by_class().T[slice(None) if inputs.rows is None else inputs.rows]
        row = np.arange(design.size, dtype=np.uint32).repeat(width)
        pooled = Inputs.of(is_positive, scores.take(codes, axis=1).ravel())
        super().__init__(Items(pooled, design.take(row, design.offsets * width)))

    @lazy
    def sorted_rows(self) -> SortedRows:
        rows = self._sort_rows()
        if self.design.dependence.rows_are_units:
            return rows._replace(units=rows.units // self._width)
        return rows


class OneVsRest(Summary[EachClass]):
    def __init__(self, items: Items, statistic: EachClass) -> None:
        super().__init__(items)
        self._statistic = statistic

    @lazy
    def rankings(self) -> list[Ranking]:
        rows = Items(self.inputs, self.design)

        def ranking(code: int) -> Ranking:
            items, inner = OneClass(code)(rows), self._statistic.inner
            # An average needs each row's effect, for which all the rows are sorted anyway.
            return Ranking(items) if self._statistic.average else inner.summarise(items, [inner])

        code, *others = self.classes.real.tolist()
        first = ranking(code)  # alone, since it transposes the matrix for all
        side_by_side = (
            self.design.size >= _LEAST_THREADED_ROWS and len(others) >= 4 * thread_count()
        )
        return [first, *run(ranking, others, in_parallel=side_by_side)]

    @lazy
    def _all(self) -> Ranking:
        return _AllClasses(Items(self.inputs, self.design))

    @lazy
    def _supports(self) -> Array:
        return np.hstack([by_group(ranking.class_weights[1]) for ranking in self.rankings])

    def _per_class(self, statistic: EachClass) -> Array:
        return np.hstack([ranking.value(statistic.inner) for ranking in self.rankings])

    def _shares(self, statistic: EachClass, supports: Array) -> Array:
        """A class without a value in the rows themselves is left out, in replicates too."""
        weights = supports if statistic.average == "weighted" else np.ones(supports.shape)
        weights = weights * ~np.isnan(self._per_class(statistic))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _averaged(self, statistic: EachClass, values: Array, supports: Array) -> Array:
        shares = self._shares(statistic, supports)
        return np.asarray(np.where(shares == 0, 0, shares * values).sum(axis=1, keepdims=True))

    def value(self, statistic: EachClass) -> Array:
        if statistic.average is None:
            return self._per_class(statistic)
        if statistic.average == "micro":
            return self._all.value(statistic.inner)
        return self._averaged(statistic, self._per_class(statistic), self._supports)

    def notes(self, statistic: EachClass) -> Notes:
        if statistic.average != "macro":
            return {}
        left_out = np.isnan(self._per_class(statistic)).sum(axis=1, keepdims=True)
        return {Remark.ABSENT_CLASSES: left_out * ~np.isnan(self.value(statistic))}

    def influence(self, statistic: EachClass) -> Influence | None:
        if statistic.average and not statistic.inner.smooth:
            return None
        each = _SideBySide([_influence(statistic.inner, ranking) for ranking in self.rankings])
        if statistic.average is None:
            return each

        def fewest_trials() -> list[Array]:
            sizes = np.array(each.trials())
            return list(np.where(sizes > 0, sizes, np.inf).min(axis=2, keepdims=True))

        return WeightedSum(self._terms(statistic, each.classes), fewest_trials)

    def _terms(self, statistic: EachClass, classes: Sequence[Influence]) -> list[Addend]:
        design = self.design
        if statistic.average == "micro":
            of_rows = RankInfluence(statistic.inner, self._all).values(0)[: len(design.units)]
            return [Addend(1.0, KnownInfluence(of_rows, design))]
        values = self._per_class(statistic)[..., 0]
        shares = np.where(np.isnan(values), 0, self._shares(statistic, self._supports)[..., 0])
        terms = list(map(Addend, shares.T, classes))
        if statistic.average == "weighted":  # a row also adds to its class's share
            gains = (values - self.value(statistic)[..., 0]) / self._supports.sum(axis=1)
            place = self.classes.real.searchsorted(self.inputs.truth)
            effects = gains[segment_of_each(design.offsets), place]
            terms.append(Addend(1.0, KnownInfluence.of_rows(effects, design)))
        return terms

    def resampler(
        self, statistics: Sequence[EachClass], with_influence: bool
    ) -> Resampler[Values[EachClass]]:
        pooled = [statistic.inner for statistic in statistics if statistic.average == "micro"]
        apart = [statistic.inner for statistic in statistics if statistic.average != "micro"]
        of_all = [self._all.resampler(pooled, False)] if pooled else []
        of_each = [ranking.resampler(apart, False) for ranking in self.rankings] if apart else []

        def resample(draws: Draws) -> Values[EachClass]:
            all_swept = [resampler.resample(draws) for resampler in of_all]
            each_swept = [resampler.resample(draws) for resampler in of_each]

            def value(statistic: EachClass) -> Array:
                if statistic.average == "micro":
                    return all_swept[0].value(statistic.inner)
                values = np.hstack([sweeps.value(statistic.inner) for sweeps in each_swept])
                if statistic.average is None:
                    return values
                supports = np.stack([sweeps.totals.positives for sweeps in each_swept], axis=1)
                return self._averaged(statistic, values, supports)

            return Values(value)

        design, classes = self.design, len(self.classes)
        return Resampler(resample, design.size * classes, 128 * design.groups * (classes + 1))


def _influence(statistic: RankStatistic, ranking: Ranking) -> Influence:
    influence = ranking.influence(statistic)
    assert influence is not None
    return influence


class _SideBySide(Influence):
    """Each class's influence as one label."""

    def __init__(self, classes: Sequence[Influence]) -> None:
        super().__init__(classes[0].design, len(classes))
        self.classes = classes

    def values(self, label: int) -> Array | None:
        return self.classes[label].values(0)

    def leverage(self) -> Leverage:
        return Leverage(*np.concatenate([each.leverage() for each in self.classes], axis=2))

    def possible_bias(self) -> Array | None:
        biases = [bias for each in self.classes if (bias := each.possible_bias()) is not None]
        return np.hstack(biases) if biases else None

    def squares(self) -> Squares:
        return Squares.of_labels([influence.squares() for influence in self.classes])

    def trials(self) -> Sequence[Array]:
        return list(np.concatenate([influence.trials() for influence in self.classes], axis=2))
