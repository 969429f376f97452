"""Evaluating many subsamples, each with its own interval."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from fastevals._estimates import Estimates, Method
from fastevals._types import Array
from fastevals.design.batches import run_batches
from fastevals.design.design import Design
from fastevals.design.sampler import Sampler
from fastevals.inference.estimation import analytic, estimate
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.replicates import resample
from fastevals.kernels.coding.codes import take
from fastevals.kernels.resampling.draws import Draws, weights_of
from fastevals.kernels.resampling.sums import resampled_unit_sums
from fastevals.summaries.base import ReplicateBatch, Statistic

_ROWS_AT_ONCE = 1 << 20

Batches = dict[Measure, dict[int, Estimates]]
"""Each measure's estimates, by the first draw of each batch."""


def evaluate_draws(measures: list[Measure], sampler: Sampler, request: Request) -> list[Estimates]:
    """Each measure's estimates, with the draws on the last axis."""

    def fits_lanes(measure: Measure) -> bool:
        value_only = request.interval is None and measure.metric.method is not Method.NONE
        return value_only or measure.has_spread_in_replicates

    batches = _in_lanes(list(filter(fits_lanes, measures)), sampler, request)
    batches |= _as_groups([m for m in measures if m not in batches], sampler, request)

    def joined(parts: list[Array]) -> Array:
        return np.concatenate(parts, axis=-1)[..., : sampler.replicates]

    return [
        Estimates.gathered([batch for _, batch in sorted(batches[measure].items())], joined)
        for measure in measures
    ]


def _in_lanes(measures: list[Measure], sampler: Sampler, request: Request) -> Batches:
    """Draws as replicates, side by side in the kernels' vector lanes."""
    batches: Batches = {measure: {} for measure in measures}

    def receive(index: int, span: slice, batch: ReplicateBatch[Statistic]) -> None:
        batches[measures[index]][span.start] = analytic(measures[index], request, batch)

    resample(measures, sampler, request.interval is not None, receive)
    return batches


def _as_groups(measures: list[Measure], sampler: Sampler, request: Request) -> Batches:
    """The drawn rows written out, with each draw as a group, so that any interval applies."""
    batches: Batches = {measure: {} for measure in measures}
    design, sharing = sampler.design, defaultdict(list)
    for measure in measures:
        sharing[measure.summary].append(measure)
    draws_at_once = max(_ROWS_AT_ONCE // design.size, 1)

    def draws_last(parts: list[Array]) -> Array:
        by_draw = np.concatenate(parts).reshape(-1, design.groups, parts[0].shape[1])
        return by_draw.transpose(1, 2, 0)

    def evaluate_batch(span: slice, draws: Draws) -> None:
        for summary, alike in sharing.items():
            order, results = summary.row_order, []
            drawn = weights_of(draws, take(design.units.of_row, order)).T[: span.stop - span.start]
            for first in range(0, len(drawn), draws_at_once):
                rows, of_draws = _written_out(design, order, drawn[first : first + draws_at_once])
                subset = summary.subset(rows, of_draws, [m.metric.statistic for m in alike])
                results.append(estimate([m._replace(summary=subset) for m in alike], request))
            for measure, parts in zip(alike, zip(*results, strict=True), strict=True):
                batches[measure][span.start] = Estimates.gathered(parts, draws_last)

    if measures:
        run_batches(evaluate_batch, sampler, design.size, 64 * design.size)
    return batches


def _written_out(design: Design, order: Array, drawn: Array) -> tuple[Array, Design]:
    """The rows of some draws, and their design. `drawn` is draws by the rows in `order`."""
    places = np.flatnonzero(drawn.ravel() != 0)
    copies, rows_are_units = drawn.ravel()[places], design.dependence.rows_are_units
    if not rows_are_units:  # a cluster drawn twice is two clusters, and so is one in two draws
        first_copy = np.repeat(np.cumsum(copies, dtype=int) - copies, copies)
        places = np.repeat(places, copies)
        copy = (np.arange(len(places)) - first_copy) * len(drawn) + places // design.size
    starts = np.add.outer(np.arange(len(drawn)) * design.size, design.offsets[:-1]).ravel()
    rows = take(order, places - places // design.size * design.size)
    of_draws = design.take(rows, np.append(places.searchsorted(starts), len(places)))
    if not rows_are_units:
        return rows, replace(of_draws, dependence=of_draws.dependence.copied(copy))
    counted = design.count is not None or copies.max() > 1
    return rows, replace(of_draws, count=copies.astype(float)) if counted else of_draws


def rows_drawn(sampler: Sampler) -> Array:
    """The number of rows in each group's draws."""
    design, units = sampler.design, sampler.design.units
    assert sampler.sizes is not None
    if design.dependence.rows_are_units:
        return sampler.sizes
    rows = np.bincount(units.of_row, design.count).astype(float)[None]

    def count(_: slice, draws: Draws) -> Array:
        return resampled_unit_sums(lambda block: rows[:, block], 1, units.offsets, draws)

    (drawn,) = np.concatenate(run_batches(count, sampler, len(units), 0), axis=-1)
    return np.asarray(drawn[:, : sampler.replicates])
