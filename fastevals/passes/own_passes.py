"""Running in step the summaries that ask for passes of their own, so that they share each."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastevals.binding.inputs import NO_CLASSES
from fastevals.binding.problem import Problem
from fastevals.design.design import pooled_design
from fastevals.inference.plan import Wanted
from fastevals.passes.passes import BoundRows, ItemSink, KnownGroups, Reader, Sink
from fastevals.states.components import components_of
from fastevals.states.facts import planned_before_rows
from fastevals.summaries.base import Fold, FurtherPass, Outline, Passes, Summary

FirstFolds = dict[Hashable, Fold]
"""By the key of their summary."""


def _sharing(components: Iterable[Wanted]) -> dict[Hashable, list[Wanted]]:
    """Those that share each summary that makes passes."""
    sharing: dict[Hashable, list[Wanted]] = {}
    for component in components:
        if component.metric.statistic.makes_passes:
            sharing.setdefault(component.summary_key, []).append(component)
    return sharing


def first_sinks(reader: Reader) -> dict[Hashable, Callable[[], Sink]]:
    """What summaries can gather in a first pass that has no groups, models or labels to find."""
    settings, known = reader.settings, KnownGroups()
    if settings.under("by") or settings.under("model"):
        return {}
    problem, expected = planned_before_rows(settings)
    if problem.outputs:
        return {}
    sharing = _sharing(part for wanted in expected for part in components_of(wanted, problem))
    design, jobs = pooled_design(np.zeros(1), settings.retention.weighted, 1.0), len(sharing) or 1
    counted, most_bytes = bool(settings.under("count")), reader.source.most_bytes // jobs
    outline = Outline(design, NO_CLASSES, counted, most_bytes, others=jobs - 1)
    return {
        key: partial(_FirstSink, known, wanted, new_fold)
        for key, (wanted, *_) in sharing.items()
        if (new_fold := wanted.metric.statistic.first_fold(outline))
    }


class _FirstSink(ItemSink):
    def add(self, batch: BoundRows) -> None:
        # Only now may y_true turn out to be a column of lists.
        if batch.dataset and not batch.dataset.problem.outputs:
            super().add(batch)


class _Job:
    """One summary in one grouping. It has an `ask` until it has its `summary`."""

    summary: Summary[Any]

    def __init__(self, known: KnownGroups, wanted: Wanted, passes: Passes) -> None:
        self._known, self._wanted, self._passes = known, wanted, passes
        self.resume(None)

    def resume(self, fold: Fold | None) -> None:
        self.ask: FurtherPass | None = None  # first, since it may hold millions of scores
        try:
            self.ask = self._passes.send(fold)
        except StopIteration as finished:
            self.summary = finished.value

    def new_sink(self) -> Callable[[], Sink]:
        assert self.ask
        return partial(ItemSink, self._known, self._wanted, self.ask.new_fold)


def summaries_from_passes(
    reader: Reader,
    problem: Problem,
    components: Iterable[Wanted],
    groupings: Sequence[tuple[KnownGroups, FirstFolds]],
    resampled: bool,
) -> list[dict[Hashable, Summary[Any]]]:
    """For each grouping, by their keys. This uses up the first folds."""
    sharing, counted = _sharing(components), bool(reader.settings.under("count"))
    total = len(sharing) * len(groupings)

    def job(known: KnownGroups, alike: list[Wanted], first: Fold | None) -> _Job:
        classes = problem.classes_in(alike[0].model, alike[0].reads)
        most_bytes = reader.source.most_bytes // total
        draws_items = resampled and not known.clustering
        outline = Outline(known.design, classes, counted, most_bytes, total - 1, draws_items, first)
        statistics = [wanted.metric.statistic for wanted in alike]
        return _Job(known, alike[0], statistics[0].in_passes(statistics, outline))

    jobs = [
        {key: job(known, alike, firsts.pop(key, None)) for key, alike in sharing.items()}
        for known, firsts in groupings
    ]
    while asking := [job for of_grouping in jobs for job in of_grouping.values() if job.ask]:
        assert asking[0].ask
        sinks = reader.scan([job.new_sink() for job in asking], asking[0].ask.doing)
        while asking:
            asking.pop().resume(sinks.pop().fold)
    return [{key: job.summary for key, job in of_grouping.items()} for of_grouping in jobs]
