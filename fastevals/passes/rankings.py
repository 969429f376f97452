"""Exact rankings of a source, from as few passes as its ranges of scores allow."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from fastevals.design.design import Design
from fastevals.inference.plan import Wanted
from fastevals.passes.exact_curve import ExactCurve
from fastevals.passes.passes import Sink
from fastevals.passes.sorted_class import (
    NEGATIVE,
    POSITIVE,
    Collection,
    Placement,
    Placing,
    Range,
)
from fastevals.summaries.rankings.rank_statistics import RankStatistic

Scanner = Callable[[Sequence[Callable[[], Sink]], str], list[Any]]
"""Makes a pass with these new sinks under this title, and returns them filled."""

# A plain score is held twice while it is sorted, then once with its counter and waiting rows.
# Others also take a sort's scratch, and sums.
_BYTES_A_PLAIN_SCORE = 16
_BYTES_A_SCORE = 64
_BYTES_A_WEIGHTED_SCORE = 112


def most_scores(most_bytes: int, rankings: int, plain: bool, weighted: bool) -> int:
    """How many scores each of so many rankings may sort at a time."""
    each = (
        _BYTES_A_PLAIN_SCORE if plain else _BYTES_A_WEIGHTED_SCORE if weighted else _BYTES_A_SCORE
    )
    return max(most_bytes // (each * max(rankings, 1)), 4)


def top_range(wanted: Wanted, most: int, groups: int) -> Range:
    return Range(wanted, POSITIVE, math.inf, most, groups)


@dataclass
class RankingJob:
    """One model's scores. `collection` holds the range at hand, once that is collected."""

    wanted: list[Wanted]
    range: Range
    collection: Collection | None = None
    curve: ExactCurve | None = None
    finished: bool = False

    @property
    def statistics(self) -> list[RankStatistic]:
        return [cast(RankStatistic, each.metric.statistic) for each in self.wanted]

    def prefer_smaller_class(self) -> None:
        """Precision changes with every positive, so for it they must be the sorted class."""
        assert self.collection
        if self.curve or self.collection.floor == -math.inf or self.range.side == NEGATIVE:
            return
        negatives, positives = self.collection.totals[:, :, 0].sum(axis=0)
        if 2 * negatives < positives and not any(s.needs_precision for s in self.statistics):
            self.range, self.collection = self.range._replace(side=NEGATIVE), None


def walk_curves(
    jobs: Sequence[RankingJob], scan: Scanner, groups: Design, counted: bool, steps: int
) -> None:
    """Give each job its finished `curve`. All of them share each pass."""
    while unfinished := [job for job in jobs if not job.finished]:
        if uncollected := [job for job in unfinished if job.collection is None]:
            new_sinks = [partial(Collection, job.range) for job in uncollected]
            for job, sink in zip(uncollected, scan(new_sinks, "Sorting one class"), strict=True):
                job.collection = sink
            del sink
        for job in unfinished:
            job.prefer_smaller_class()
        if all(job.collection for job in unfinished):
            _walk_ranges(unfinished, scan, groups, counted, steps)


def _walk_ranges(
    jobs: Sequence[RankingJob], scan: Scanner, groups: Design, counted: bool, steps: int
) -> None:
    weighted, scale = groups.weight is not None, groups.weight_scale
    small_counts = not weighted and not counted and groups.rows_per_group.sum() < 2**32
    counter = np.uint32 if small_counts else np.float64
    sorted_scores, new_sinks = [], []
    for job in jobs:
        assert job.collection
        totals = job.collection.totals / [1, scale]
        job.curve = job.curve or ExactCurve(job.statistics, totals, job.range.side, steps)
        among, job.collection = job.collection.sorted(scale, weighted, counted), None
        sorted_scores.append(among)
        new_sinks.append(partial(Placing, Placement(job.range, among, scale, counter)))
    placings = scan(new_sinks, "Placing the other class")
    for job, among, placing in zip(jobs, sorted_scores, placings, strict=True):
        assert job.curve
        job.curve.walk(among, placing)
        floor = float(among.scores[0])
        job.range = job.range._replace(ceiling=math.nextafter(floor, -math.inf))
        job.finished = floor == -math.inf
