"""Ranking metrics of class probabilities: each class against the rest, and their averages."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.inputs import CLASS_PROBABILITIES, Reads
from fastevals.design.influence import Influence, Squares
from fastevals.design.leverage import Leverage
from fastevals.kernels.classes.marks import Marks
from fastevals.runtime.pool import run, thread_count
from fastevals.summaries.base import Items, Replicates, Resampler, Statistic, Summary
from fastevals.summaries.composites import Need, Part, all_resampled
from fastevals.summaries.item_scores import OneClass
from fastevals.summaries.label_averages import Average, OverLabels
from fastevals.summaries.label_totals import TRUE, MarkedTables, Tables
from fastevals.summaries.rankings.rank_statistics import RankStatistic
from fastevals.summaries.rankings.summary import Ranking

# A shorter ranking is mostly Python, which threads cannot share.
_LEAST_THREADED_ROWS = 1 << 14


def of_each_class(inner: Statistic, classes: Classes) -> list[Statistic]:
    """A statistic of one class's scores, as that of each class in a matrix."""
    of_class = partial(replace, inner, reads=CLASS_PROBABILITIES)
    return [of_class(reduce=OneClass(code)) for code in classes.real.tolist()]


def _each_ranking(rows: Items, inner: Any, with_rows: bool) -> list[Ranking]:
    def ranked(code: int) -> Ranking:
        ranking: Ranking = inner.summarise(OneClass(code)(rows), [inner])
        (ranking.for_pairing() if with_rows else ranking).value(inner)  # so this thread ranks it
        return ranking

    code, *others = rows.inputs.classes.real.tolist()
    first = ranked(code)  # alone, since it transposes the matrix for all
    side_by_side = rows.design.size >= _LEAST_THREADED_ROWS and len(others) >= 4 * thread_count()
    return [first, *run(ranked, others, in_parallel=side_by_side)]


@dataclass(frozen=True, eq=False)
class EachClass(Statistic):
    inner: RankStatistic
    reads: Reads = field(default=CLASS_PROBABILITIES, kw_only=True)

    @property
    def summary_key(self) -> Hashable:
        return EachClass, self.inner.summary_key

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "OneVsRest":
        return OneVsRest(items, self.inner)

    def labels(self, classes: Classes) -> Sequence[Any]:
        return [classes.labels[code] for code in classes.real]


class OneVsRest(Summary[EachClass]):
    def __init__(self, items: Items, inner: RankStatistic) -> None:
        super().__init__(items)
        self._inner = inner

    @lazy
    def rankings(self) -> list[Ranking]:
        return _each_ranking(Items(self.inputs, self.design), self._inner, with_rows=False)

    def value(self, statistic: EachClass) -> Array:
        return np.hstack([ranking.value(statistic.inner) for ranking in self.rankings])

    def influence(self, statistic: EachClass) -> Influence:
        influences = (ranking.influence(statistic.inner) for ranking in self.rankings)
        return _SideBySide(list(filter(None, influences)))

    def resampler(
        self, statistics: Sequence[EachClass], with_influence: bool
    ) -> Resampler[Replicates[EachClass]]:
        inner = [statistic.inner for statistic in statistics]
        return all_resampled([ranking.resampler(inner, False) for ranking in self.rankings]).map(
            lambda batches: Replicates(lambda s: np.hstack([b.value(s.inner) for b in batches]))
        )


@dataclass(frozen=True, eq=False)
class OverClasses(OverLabels):
    """Each class is as a label that its rows have."""

    reads: Reads = field(default=CLASS_PROBABILITIES, kw_only=True)

    @property
    def summary_key(self) -> Hashable:
        return OverClasses

    def summarise(self, items: Items, statistics: Sequence[Self]) -> Average:
        def supports() -> Tables:
            codes, starts = items.inputs.classes.real, np.arange(items.design.size)
            places = codes.searchsorted(items.inputs.truth).astype(np.uint32)
            return MarkedTables({TRUE: Marks(starts, starts + 1, places)}, items.design, len(codes))

        rankings = _each_ranking(items, self.inner, with_rows=True)
        return Average(items, lambda s: [Part(s.inner, r) for r in rankings], supports)

    def made_of(self, labels: Sequence[Any], classes: Classes) -> list[Need]:
        of_classes = of_each_class(self.inner, classes)
        return self._with_supports([(Need(value), value.reduce) for value in of_classes])

    @property
    def has_trials(self) -> bool:
        return False  # they are the rarest class's


class _SideBySide(Influence):
    """Each class's influence as one label."""

    def __init__(self, classes: Sequence[Influence]) -> None:
        super().__init__(classes[0].design, len(classes))
        self.classes = classes

    def values(self, label: int) -> Array | None:
        return self.classes[label].values(0)

    def leverage(self) -> Leverage:
        return Leverage(*np.concatenate([own.leverage() for own in self.classes], axis=2))

    def possible_bias(self) -> Array | None:
        biases = [bias for own in self.classes if (bias := own.possible_bias()) is not None]
        return np.hstack(biases) if biases else None

    def squares(self) -> Squares:
        return Squares.of_labels([influence.squares() for influence in self.classes])

    def trials(self) -> Sequence[Array]:
        return list(np.concatenate([influence.trials() for influence in self.classes], axis=2))
