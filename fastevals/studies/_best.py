"""Choosing a threshold."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastevals._errors import InputError
from fastevals._rules import parse_rule
from fastevals._types import Array
from fastevals.inference.curves import Search
from fastevals.inference.options import Bootstrap, Request
from fastevals.inference.sampler import Sampler
from fastevals.inference.verdicts import require_direction
from fastevals.metrics._metric import Definition
from fastevals.results.rounding import percent
from fastevals.studies._curves import Curves, class_metrics
from fastevals.summaries.ranking import Ranking
from fastevals.summaries.thresholds import scores_at


def best_threshold(
    curves: Curves, model: str, group: int, metric: Definition, subject_to: Any, request: Request
) -> tuple[dict[str, Any], str]:
    """The columns of the answer, and a line about what they mean."""
    require_direction(metric)
    several = isinstance(subject_to, Iterable) and not isinstance(subject_to, str)
    rules = [
        parse_rule(rule)
        for rule in (subject_to if several else [subject_to] * (subject_to is not None))
    ]
    ranking, rows = _one_group(curves.rankings[model], group)
    search = Search(ranking, metric, [(class_metrics(rule.metric)[0], rule) for rule in rules])
    tp, fp = ranking.curve.tp[:, None], ranking.curve.fp[:, None]
    values, (best,) = search.choose(tp, fp)
    if best < 0:
        raise InputError(_why_none(search, tp, fp))
    threshold = ranking.thresholds[best - 1].item() if best else np.inf
    found = {
        "model": model,
        "metric": metric.name,
        "threshold": threshold,
        "value": float(values[best, 0]),
    }
    if not isinstance(request.interval, Bootstrap):
        return (
            found,
            "The value is optimistic, since these rows chose the threshold. "
            "A bootstrap corrects it.",
        )
    found |= _uncertainty(
        search, best, values, curves.sampler(ranking, request, rows), request.level
    )
    return found, (
        f"The threshold chosen in {percent(request.level)} of resamples "
        "lies between threshold_lower "
        "and threshold_upper. corrected_value is what to expect on new rows."
    )


def _one_group(ranking: Ranking, group: int) -> tuple[Ranking, Array | None]:
    if ranking.design.groups == 1:
        return ranking, None
    rows = ranking.row_order[slice(*ranking.design.offsets[group : group + 2])]
    return ranking.subset(rows, ranking.design.take(rows, np.array([0, len(rows)]))), rows


def _why_none(search: Search, tp: Array, fp: Array) -> str:
    for metric, rule in search.constraints:
        values = search.measure(metric, tp, fp)
        if not rule.holds(values).any():
            nearest = (np.fmax if rule.operator[0] == ">" else np.fmin).reduce(values, axis=None)
            return (
                f'No threshold meets "{rule}": the nearest is {nearest:.4g}. Relax the constraint.'
            )
    if search.constraints:
        return (
            f"No threshold meets all the constraints with {search.metric.name!r} defined. "
            "Relax one."
        )
    return f"{search.metric.name!r} is undefined at every threshold: {search.metric.undefined}."


def _uncertainty(
    search: Search, best: int, values: Array, sampler: Sampler, level: float
) -> dict[str, Any]:
    points, gains = search.resample(best, values, sampler)
    failed = np.isnan(points + gains)
    note = f"no threshold qualified in {failed.sum():,} of {len(failed):,} replicates" * bool(
        failed.any()
    )
    upper = lower = optimism = np.nan
    if search.ranking.design.units_per_group[0] < 2:
        note = "one row or cluster gives no interval"
    elif not failed.all():
        ends = np.quantile(
            points[~failed], [(1 - level) / 2, (1 + level) / 2], method="inverted_cdf"
        )
        upper, lower = scores_at(search.ranking, ends.astype(int))
        optimism = gains[~failed].mean()
    return {
        "threshold_lower": lower,
        "threshold_upper": upper,
        "level": level,
        "optimism": optimism,
        "corrected_value": np.clip(values[best, 0] - optimism, *search.metric.bounds),
        "note": note,
    }
