"""Choosing a threshold, and making its constraints hold on new rows too."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Estimates, Method
from fastevals._rules import parse_rule
from fastevals._types import Array
from fastevals.design.sampler import Sampler
from fastevals.inference.estimation import estimate
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request, request_of
from fastevals.inference.threshold_search import NO_POINT, Constraint, Search
from fastevals.inference.verdicts import require_direction
from fastevals.metrics._metric import Definition
from fastevals.results.wording import note_texts, threshold_note
from fastevals.studies.sweep.curves import Curves, class_metrics, counts_at
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.rankings.thresholds import scores_at

_LEAST_STEP = 1.02  # of a caution that proved too small, so that the search ends soon


def best_threshold(
    curves: Curves,
    model: str,
    group: int,
    metric: Definition,
    subject_to: Any,
    confidence: float | None,
    request: Request,
) -> dict[str, Any]:
    """The answer for one curve, by column."""
    require_direction(metric)
    if isinstance(subject_to, str) or not isinstance(subject_to, Iterable):
        subject_to = [] if subject_to is None else [subject_to]
    rules = [parse_rule(rule) for rule in subject_to]
    ranking = _one_group(curves.rankings[model], group)
    by_unit = ranking
    if curves.by_unit[model] is not curves.rankings[model]:
        by_unit = _one_group(curves.by_unit[model], group)
    constraints = [Constraint(class_metrics(rule.metric)[0], rule) for rule in rules]
    search, note = Search(ranking, metric, constraints), ""
    if confidence is not None:
        _require_bounds(constraints)
        search, note = _with_confidence(search, by_unit, confidence)
    tp, fp = ranking.curve.tp[:, None], ranking.curve.fp[:, None]  # points by one lane
    values, (best,) = search.choose(tp, fp)
    if best == NO_POINT:
        raise InputError(_why_none(search, tp, fp))
    threshold, value = search.threshold_at(best), float(values[best, 0])
    answer = {"model": model, "metric": metric.name, "threshold": threshold, "value": value}
    if request.interval is not None:
        if by_unit is not ranking:
            ranking = by_unit
            search = replace(search, ranking=ranking)
            values, (best,) = search.choose(ranking.curve.tp[:, None], ranking.curve.fp[:, None])
        sampler = request.sampler(ranking.design)
        answer |= _uncertainty(search, max(best, 0), values[:, 0], value, sampler, request.level)
    if confidence is not None:
        notes = filter(None, [note, answer.pop("note", "")])
        answer |= {"confidence": confidence, "note": "; ".join(notes)}
    return answer


def _one_group(ranking: Ranking, group: int) -> Ranking:
    design = ranking.design
    if design.groups == 1:
        return ranking
    rows = ranking.row_order[design.offsets[group] : design.offsets[group + 1]]
    return ranking.subset(rows, design.take(rows, np.array([0, len(rows)])))


def _why_none(search: Search, tp: Array, fp: Array) -> str:
    for constraint in search.constraints:
        rule, values = constraint.rule, search.bound(constraint, tp, fp)
        if not rule.holds(values).any():
            extreme = np.fmax if rule.operator.startswith(">") else np.fmin
            nearest = extreme.reduce(values, axis=None)
            if constraint.caution:
                return (
                    f'No threshold meets "{rule}" with that confidence: the nearest bound is about '
                    f"{nearest:.3g}. Relax the constraint, lower the confidence or add rows."
                )
            return (
                f'No threshold meets "{rule}": the nearest is {nearest:.4g}. Relax the constraint.'
            )
    name = search.metric.name
    if search.constraints:
        return f"No threshold meets all the constraints with {name!r} defined. Relax one."
    return f"{name!r} is undefined at every threshold: {search.metric.undefined}."


def _uncertainty(
    search: Search, best: int, values: Array, value: float, sampler: Sampler, level: float
) -> dict[str, Any]:
    """A percentile interval for the threshold, and Efron's correction for optimism."""
    choices = search.resample(best, values, sampler)
    failed = np.isnan(choices.points + choices.optimism)
    units = search.ranking.design.units.per_group[0]
    upper = lower = optimism = np.nan
    if units >= 2 and not failed.all():
        tails = [(1 - level) / 2, (1 + level) / 2]
        points = sampler.widened(np.array(best), choices.points).ravel().clip(0, len(values) - 1)
        ends = np.quantile(points[~failed], tails, method="inverted_cdf").round()
        upper, lower = scores_at(search.ranking, ends.astype(int))  # scores fall along the curve
        # Under constraints, noise can still give it the wrong sign.
        no_gain = max if search.metric.direction == "higher" else min
        optimism = no_gain(choices.optimism[~failed].mean(), 0.0)
    return {
        "threshold_lower": lower,
        "threshold_upper": upper,
        "level": level,
        "optimism": optimism,
        "corrected_value": np.clip(value - optimism, *search.metric.bounds),
        "note": threshold_note(units, failed.sum(), len(failed)),
    }


def _require_bounds(constraints: list[Constraint]) -> None:
    if not constraints:
        raise InputError('confidence is for constraints. Add one, like "precision >= 0.8".')
    for metric, rule, _ in constraints:
        if metric.method is not Method.WILSON:
            raise InputError(
                f'"{rule}" cannot be held with confidence, as {metric.name!r} has no Wilson bound. '
                "Constrain a share, such as precision, recall, fpr, accuracy or f1."
            )


def _with_confidence(search: Search, by_unit: Ranking, confidence: float) -> tuple[Search, str]:
    """A search whose best point meets its constraints' bounds, and the notes on those.

    An exact bound takes a pass over the rows, so it is found only at each point chosen. The first
    sets the caution for the whole curve, which then grows until a choice meets its own.
    """
    ranking, request = search.ranking, request_of("analytic", 2 * confidence - 1)
    tp, fp = ranking.curve.tp[:, None], ranking.curve.fp[:, None]
    values = [search.measure(held.metric, tp, fp) for held in search.constraints]
    is_first = True
    while (point := int(search.choose(tp, fp)[1][0])) != NO_POINT:
        counts = counts_at(ranking, by_unit, search.threshold_at(point))
        measures = [Measure("", held.metric, counts) for held in search.constraints]
        checked = list(zip(search.constraints, estimate(measures, request), values, strict=True))
        if not is_first and all(held.rule.holds(_bound(held, at)) for held, at, _ in checked):
            notes = dict.fromkeys(_note(held, at) for held, at, _ in checked)
            return search, "; ".join(filter(None, notes))
        stricter = []
        for held, at_point, curve in checked:
            bound, caution = _bound(held, at_point), held.caution
            if is_first or not held.rule.holds(bound):
                caution = max(held.caution_for(bound, point, curve, tp, fp), _LEAST_STEP * caution)
            stricter.append(held._replace(caution=caution))
        search, is_first = replace(search, constraints=stricter), False
    return search, ""


def _bound(constraint: Constraint, estimates: Estimates) -> float:
    bound = float((estimates.lower, estimates.upper)[constraint.end].item())
    if np.isnan(bound):
        raise InputError(
            f'"{constraint.rule}" has no bound here: {_note(constraint, estimates)}. '
            "Add rows or clusters, or leave out confidence."
        )
    return bound


def _note(constraint: Constraint, estimates: Estimates) -> str:
    return str(note_texts(estimates, constraint.metric.undefined).item())
