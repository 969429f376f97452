"""Running batches of replicates through the summaries."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.design.batches import require_room, run_batches
from fastevals.design.sampler import Sampler
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.kernels.resampling.draws import MOST_KEYED_COUNT, Draws
from fastevals.summaries.base import ReplicateBatch, Statistic, Summary
from fastevals.summaries.counts.summary import Counts, collapsed
from fastevals.summaries.rankings.summary import PlacedRanking

# In keyed weights, about what it costs to draw a count of any size.
_COUNT_DRAW_COST = 100
# The most that NumPy's hypergeometric distribution takes.
MOST_ROWS_WITHOUT_REPLACEMENT = 10**9 - 1

_Summaries = dict[int, Summary[Statistic]]  # by the index of their measure
Receiver = Callable[[int, slice, ReplicateBatch[Statistic]], None]
"""Takes a measure's index, a range of replicates, and a batch that may run past that range."""


class Resampled(NamedTuple):
    """A measure's replicates and, if asked for and known, their standard errors."""

    sampler: Sampler
    values: Array
    std_errors: Array | None


def results_of(measures: list[Measure]) -> int:
    return sum(measure.design.groups * len(measure.labels) for measure in measures)


def resampled(measures: list[Measure], request: Request, with_errors: bool) -> list[Resampled]:
    """Each measure's bootstrap. Those of one design share their draws."""
    require_room(results_of(measures), request.bootstrap.replicates)
    results: dict[int, Resampled] = {}
    for design in dict.fromkeys(measure.design for measure in measures):
        alike = {index: m for index, m in enumerate(measures) if m.design is design}
        drawn = _resampled(list(alike.values()), request.sampler(design), with_errors)
        results.update(zip(alike, drawn, strict=True))
    return [results[index] for index in range(len(measures))]


def _resampled(measures: list[Measure], sampler: Sampler, with_errors: bool) -> list[Resampled]:
    results = []
    for measure in measures:
        shape = (sampler.design.groups, len(measure.labels), sampler.replicates)
        std_errors = np.empty(shape) if with_errors and measure.has_spread_in_replicates else None
        results.append(Resampled(sampler, np.empty(shape), std_errors))

    def receive(index: int, span: slice, batch: ReplicateBatch[Statistic]) -> None:
        measure, result, used = measures[index], results[index], span.stop - span.start
        result.values[..., span] = measure.value(batch)[..., :used]
        if result.std_errors is not None and (influence := measure.influence(batch)):
            result.std_errors[..., span] = np.sqrt(influence.spread().variance[..., :used])

    resample(measures, sampler, with_errors, receive)
    return results


def resample(
    measures: list[Measure], sampler: Sampler, with_influence: bool, receive: Receiver
) -> None:
    """Every measure sees the same draws as those of its kind in other models."""
    to_draw = {}
    for index, measure in enumerate(measures):
        summary = measure.summary
        if kept := summary.kept_replicates(sampler.replicates, sampler.seed, with_influence):
            receive(index, slice(0, sampler.replicates), kept)
        else:
            to_draw[index] = summary

    def run(summaries: _Summaries, sampler: Sampler) -> None:
        sharing: dict[Summary[Statistic], list[int]] = {}
        for index, summary in summaries.items():
            sharing.setdefault(summary, []).append(index)
        resamplers = [
            summary.resampler([measures[i].metric.statistic for i in indices], with_influence)
            for summary, indices in sharing.items()
        ]

        def batch(span: slice, draws: Draws) -> None:
            for resampler, indices in zip(resamplers, sharing.values(), strict=True):
                replicates = resampler.resample(draws)
                for index in indices:
                    receive(index, span, replicates)

        if resamplers:
            items = max(resampler.items for resampler in resamplers)
            run_batches(batch, sampler, items, max(one.bytes_per_lane for one in resamplers))

    by_cells, cell_sampler = _drawn_by_cells(to_draw, sampler)
    by_runs, run_sampler = _drawn_by_runs(to_draw, measures, sampler)
    run(by_cells, cell_sampler)
    run(by_runs, run_sampler)
    run({i: summary for i, summary in to_draw.items() if i not in by_cells | by_runs}, sampler)


def _drawn_by_cells(summaries: _Summaries, sampler: Sampler) -> tuple[_Summaries, Sampler]:
    """Independent, unweighted rows in one cell are alike, so the cells can be drawn directly."""
    design = sampler.design
    counts = {index: s for index, s in summaries.items() if isinstance(s, Counts)}
    too_many = design.rows_per_group.max() > MOST_ROWS_WITHOUT_REPLACEMENT
    if not counts or not design.plain or (too_many and not sampler.replace):
        return {}, sampler
    models = list(dict.fromkeys(counts.values()))
    patterns, strata = collapsed(models, sampler.strata)
    if design.count is None and patterns[0].design.size * _COUNT_DRAW_COST > design.size:
        return {}, sampler
    pattern_of: dict[Counts, Any] = dict(zip(models, patterns, strict=True))
    cell_sampler = replace(sampler, design=patterns[0].design, strata=strata)
    return {index: pattern_of[model] for index, model in counts.items()}, cell_sampler


def _drawn_by_runs(
    summaries: _Summaries, measures: list[Measure], sampler: Sampler
) -> tuple[_Summaries, Sampler]:
    """The rows of a run are alike too. Another model's runs differ, so it could share no draw."""
    design = sampler.design
    rankings = {index: s for index, s in summaries.items() if isinstance(s, PlacedRanking)}
    are_alike = design.plain and sampler.strata is None and sampler.sizes is None
    if not are_alike or len(set(rankings.values())) != 1 or len({m.model for m in measures}) > 1:
        return {}, sampler
    statistics: list[Any] = [measures[index].metric.statistic for index in rankings]
    runs = next(iter(rankings.values())).runs(statistics)
    items = sum(np.count_nonzero(totals[1:] != totals[:-1]) for totals in runs.curve[:2])
    cost_of_counts, most_counts = items * _COUNT_DRAW_COST, np.full(design.groups, np.inf)
    if sampler.poisson and design.rows_per_group.sum() / MOST_KEYED_COUNT < cost_of_counts:
        most_counts = np.where(sampler.poisson_groups, MOST_KEYED_COUNT, 1.0)
    elif design.count is None and cost_of_counts >= design.size:
        return {}, sampler
    counted = runs.as_counted(most_counts)
    drawn: dict[int, Any] = dict.fromkeys(rankings, counted)
    return drawn, replace(sampler, design=counted.design)
