"""Choosing a threshold, and making its constraints hold on new rows too."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Method
from fastevals._lazy import lazy
from fastevals._rules import Rule, parse_rule
from fastevals._types import Array
from fastevals.design.batches import run_batches
from fastevals.design.sampler import Sampler
from fastevals.inference.estimation import estimate
from fastevals.inference.formulas import wilson
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request, request_of
from fastevals.inference.verdicts import no_direction
from fastevals.kernels.resampling.draws import Draws
from fastevals.metrics._metric import Definition
from fastevals.results.wording import note_texts, threshold_note
from fastevals.runtime.pool import run
from fastevals.studies.sweep.scores import Scores, class_metrics, values_along
from fastevals.summaries.counts.class_statistics import PerClass
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.rankings.thresholds import (
    Flagged,
    KnottedCurve,
    knots,
    scores_at,
)

_NO_POINT = -1
_TIE_TOLERANCE = 1e-13
_CANDIDATES = 1000
_THRESHOLDS_AT_ONCE = 1 << 15
_LEAST_STEP = 1.02  # of a caution that proved too small, so that the search ends soon


def best_threshold(
    scores: Scores, metric: Definition, subject_to: Any, confidence: float | None, request: Request
) -> dict[str, Any]:
    """The answer for one group's `scores`, by column."""
    if metric.direction is None:
        raise InputError(f"{no_direction(metric)} Give it where the columns are named.")
    if isinstance(subject_to, str) or not isinstance(subject_to, Iterable):
        subject_to = [] if subject_to is None else [subject_to]
    rules = list(map(parse_rule, subject_to))
    constraints = [_Constraint(_named(rule.metric, metric), rule) for rule in rules]
    search, note = _Search(scores, metric, constraints), ""
    if confidence is not None:
        search, note = search.with_confidence(confidence)
    values, point = search.best
    if point == _NO_POINT:
        raise InputError(search.why_none())
    value, threshold = float(values[point]), search.threshold_at(point)
    answer = {"metric": metric.name, "threshold": threshold, "value": value}
    if request.interval is not None:
        has_own_units = scores.by_unit is scores.ranking
        of_units = search if has_own_units else replace(search, scores=scores.of_units)
        answer |= of_units.uncertainty(value, request)
    notes = [note, answer.pop("note", "")]
    if confidence is not None:
        answer["confidence"] = confidence
    if constraints:
        answer |= _constrained(scores.at(threshold, "", _metrics_of(constraints)), request, answer)
    if request.interval is not None or confidence is not None:
        answer["note"] = "; ".join(filter(None, notes))
    return answer


def _named(name: str, objective: Definition) -> Definition:
    """A rule may name the objective, whose name alone may not spell it."""
    return objective if name == objective.name else class_metrics(name)[0]


def _metrics_of(constraints: list["_Constraint"]) -> list[Definition]:
    return [constraint.metric for constraint in constraints]


def _constrained(
    measures: list[Measure], request: Request, taken: Container[str]
) -> dict[str, Any]:
    """Each constraint's value and interval, as `at` would give them."""
    columns = {}
    for measure, estimates in zip(measures, estimate(measures, request), strict=True):
        name = measure.metric.name
        name = f"constraint_{name}" if name in taken or name in ("model", "note") else name
        columns[name] = estimates.value.item()
        if request.interval is not None:
            columns[f"{name}_lower"] = estimates.lower.item()
            columns[f"{name}_upper"] = estimates.upper.item()
    return columns


class _Constraint(NamedTuple):
    """Wilson's bound depends only on quantile² / trials, which is `caution` / the trials' weight.

    So one number carries the confidence, the weights and the clusters from one threshold to the
    others. With no caution, the rule applies to the value itself.
    """

    metric: Definition
    rule: Rule
    caution: float = 0.0

    @property
    def end(self) -> int:
        """The end of an interval that the rule can break at: 0 is the lower, and 1 the upper."""
        return int(self.rule.operator.startswith("<"))

    def bound(self, values: Array, tp: Array, fp: Array) -> Array:
        """Each is points by lanes, and `tp` and `fp` end at the totals."""
        if not self.caution:
            return values
        trials = self._weight_of_trials(tp, fp) / self.caution
        share = wilson(self._as_share(values), trials, np.array(1.0))[self.end, 0]
        return self.metric.scale.back(share) if self.metric.scale else share

    def caution_for(self, bound: float, point: int, values: Array, tp: Array, fp: Array) -> float:
        """That which gives this `bound` at this `point` of a curve of one lane."""
        share, end = self._as_share(np.array([values[point, 0], bound]))
        pull = 0.0 if share == end else (end - share) ** 2 / (end * (1 - end))
        return float(pull * self._weight_of_trials(tp, fp)[point, 0])

    def _as_share(self, values: Array) -> Array:
        return self.metric.scale.to(values) if self.metric.scale else values

    def _weight_of_trials(self, tp: Array, fp: Array) -> Array:
        table, statistic = (tp, fp, tp[-1] - tp, fp[-1] - fp), self.metric.statistic
        if isinstance(statistic, PerClass) and statistic.trials:
            return statistic.trials(*table)
        return np.asarray(np.sum(table, axis=0))


def _highest(merit: Array, among: Array) -> Array:
    """Which points of each lane tie for the highest merit."""
    highest = np.where(among, merit, -np.inf).max(axis=0)
    least = highest * (1 - _TIE_TOLERANCE * np.sign(highest))
    return np.asarray(among & (merit >= least))


def _undominated(tp: Array, fp: Array, among: Array) -> Array:
    """Without the points that another beats in hits or in false alarms, and matches in the other.

    Both counts grow along the curve, so that other is a point's nearest neighbour `among` them.
    Of points with the same counts, as where a replicate lacks a row, the first is kept.
    """
    kept = among.copy()
    last_tp = np.maximum.accumulate(np.where(kept, tp, -np.inf))
    kept[1:] &= tp[1:] > last_tp[:-1]
    next_fp = np.minimum.accumulate(np.where(kept, fp, np.inf)[::-1])[::-1]
    kept[:-1] &= fp[:-1] < next_fp[1:]
    return kept


@dataclass(frozen=True, eq=False)
class _Search:
    """The best point of a one-group curve for `metric`, among those that meet the constraints."""

    scores: Scores
    metric: Definition
    constraints: list[_Constraint]

    @property
    def ranking(self) -> Ranking:
        return self.scores.ranking

    @lazy
    def _amounts(self) -> dict[str, Array]:
        return self.scores.sorted_amounts([self.metric, *_metrics_of(self.constraints)])

    @lazy
    def flagged(self) -> Flagged:
        """The rows' own, as points by one lane."""
        own = self.scores.flagged(self._amounts)
        return {key: (tp[:, None], fp[:, None]) for key, (tp, fp) in own.items()}

    @lazy
    def best(self) -> tuple[Array, int]:
        """The metric at each point of the rows' own curve, and the best point."""
        values, (point,) = self.choose(self.flagged)
        return values[:, 0], int(point)

    def threshold_at(self, point: int) -> Any:
        """Point 0 is the origin, which lies above every score."""
        return self.ranking.thresholds[point - 1].item() if point else np.inf

    def measure(self, metric: Definition, flagged: Flagged) -> Array:
        """The metric as points by lanes, like the sums `flagged`, which end at the totals."""
        classes, rows = self.ranking.classes, self.ranking.design.rows_per_group[0]
        totals = {key: (tp[-1], fp[-1]) for key, (tp, fp) in flagged.items()}
        points, lanes = flagged[None][0].shape
        step = max(_THRESHOLDS_AT_ONCE // lanes, 1)

        def measure_block(first: int) -> Array:
            span = slice(first, first + step)
            block = {key: (tp[span], fp[span]) for key, (tp, fp) in flagged.items()}
            return values_along(metric, block, totals, classes, rows).reshape(-1, lanes)

        return np.concatenate(run(measure_block, range(0, points, step)))

    def choose(self, flagged: Flagged) -> tuple[Array, Array]:
        """The metric, and by lane the best allowed point, or _NO_POINT."""
        values, (tp, fp) = self.measure(self.metric, flagged), flagged[None]
        merit = values if self.metric.direction == "higher" else -values
        allowed = np.isfinite(merit)
        allowed[0] &= self.ranking.thresholds[0] != np.inf  # no threshold lies above +inf
        bounds = [
            held.bound(self.measure(held.metric, flagged), tp, fp) for held in self.constraints
        ]
        for constraint, bound in zip(self.constraints, bounds, strict=True):
            allowed &= constraint.rule.holds(bound)
        is_best = _highest(merit, allowed)
        if not len(points := np.flatnonzero(is_best.any(axis=1))):
            return values, np.full(tp.shape[1], _NO_POINT)
        # Of equals, one that makes no needless mistake, and then has most room in each constraint.
        is_best = _undominated(tp[points], fp[points], is_best[points])
        for constraint, bound in zip(self.constraints, bounds, strict=True):
            is_best = _highest(-bound[points] if constraint.end else bound[points], is_best)
        return values, np.where(is_best.any(axis=0), points[is_best.argmax(axis=0)], _NO_POINT)

    def why_none(self) -> str:
        for held in self.constraints:
            bounds = held.bound(self.measure(held.metric, self.flagged), *self.flagged[None])
            if held.rule.holds(bounds).any():
                continue
            rule, nearest = held.rule, (np.fmin if held.end else np.fmax).reduce(bounds, axis=None)
            if held.caution:
                return (
                    f'No threshold meets "{rule}" with that confidence: the nearest bound is about '
                    f"{nearest:.3g}. Relax the constraint, lower the confidence or add rows."
                )
            return (
                f'No threshold meets "{rule}": the nearest is {nearest:.4g}. Relax the constraint.'
            )
        name = self.metric.name
        if self.constraints:
            return f"No threshold meets all the constraints with {name!r} defined. Relax one."
        return f"{name!r} is undefined at every threshold: {self.metric.undefined}."

    def with_confidence(self, confidence: float) -> tuple["_Search", str]:
        """A search whose best point meets its constraints' bounds, and the notes on those.

        An exact bound takes a pass over the rows, so it is found only at each point chosen. The
        first sets the caution for the whole curve, which then grows until a choice meets its own.
        """
        _require_bounds(self.constraints)
        search, request = self, request_of("analytic", 2 * confidence - 1)
        curves = [self.measure(held.metric, self.flagged) for held in self.constraints]
        while (point := search.best[1]) != _NO_POINT:
            measures = self.scores.at(self.threshold_at(point), "", _metrics_of(self.constraints))
            at_point = estimate(measures, request)
            stricter, notes, all_hold = [], [], True
            for held, estimates, values in zip(search.constraints, at_point, curves, strict=True):
                notes.append(str(note_texts(estimates, held.metric.undefined).item()))
                if np.isnan(bound := float((estimates.lower, estimates.upper)[held.end].item())):
                    raise InputError(
                        f'"{held.rule}" has no bound here: {notes[-1]}. '
                        "Add rows or clusters, or leave out confidence."
                    )
                caution = held.caution
                if search is self or not held.rule.holds(bound):
                    needed = held.caution_for(bound, point, values, *self.flagged[None])
                    caution, all_hold = max(needed, _LEAST_STEP * caution), False
                stricter.append(held._replace(caution=caution))
            if all_hold:
                return search, "; ".join(filter(None, dict.fromkeys(notes)))
            search = replace(search, constraints=stricter)
        return search, ""

    def uncertainty(self, value: float, request: Request) -> dict[str, Any]:
        """A percentile interval for the threshold, and Efron's correction for optimism."""
        values, best, design = self.best[0], max(self.best[1], 0), self.ranking.design
        chosen, gains = self._resample(best, values, sampler := request.sampler(design))
        failed, units = np.isnan(chosen + gains), design.units.per_group[0]
        upper = lower = optimism = np.nan
        if units >= 2 and not failed.all():
            tails = [(1 - request.level) / 2, (1 + request.level) / 2]
            points = sampler.widened(np.array(best), chosen).ravel().clip(0, len(values) - 1)
            ends = np.quantile(points[~failed], tails, method="inverted_cdf").round()
            upper, lower = scores_at(self.ranking, ends.astype(int))  # scores fall along the curve
            # Under constraints, noise can still give it the wrong sign.
            no_gain = max if self.metric.direction == "higher" else min
            optimism = no_gain(gains[~failed].mean(), 0.0)
        return {
            "threshold_lower": lower,
            "threshold_upper": upper,
            "level": request.level,
            "optimism": optimism,
            "corrected_value": np.clip(value - optimism, *self.metric.bounds),
            "note": threshold_note(units, failed.sum(), len(failed)),
        }

    def _resample(self, best: int, values: Array, sampler: Sampler) -> Array:
        """By replicate: the point chosen, and how much of its value there came from being chosen.

        The choice is among points all over the curve, and many near the `best`.
        """
        last = len(values) - 1
        reach = max(last // 30, _CANDIDATES)
        near = np.linspace(max(best - reach, 0), min(best + reach, last), 2 * _CANDIDATES + 1)
        all_over = knots(self.ranking.curve, _CANDIDATES)
        candidates = np.union1d(all_over, np.append(near.round(), best).astype(int))
        knotted = KnottedCurve(self.ranking, candidates, list(self._amounts.values()))

        def batch(_: slice, draws: Draws) -> Array:
            flagged = dict(zip(self.flagged, knotted.resampled(draws), strict=True))
            resampled, chosen = self.choose(flagged)
            points = candidates[chosen]
            luck = resampled - values[candidates, None]
            # A fixed point's luck averages 0, and taking it off removes most of the noise.
            fixed = np.nan_to_num(luck[candidates.searchsorted(best)])
            optimism = luck[chosen, np.arange(draws.lanes)] - fixed
            return np.where(chosen != _NO_POINT, [points, optimism], np.nan)

        items = self.ranking.design.size + 64 * len(candidates)
        bytes_per_lane = 80 * len(candidates) * len(self.flagged)
        batches = run_batches(batch, sampler, items, bytes_per_lane)
        return np.hstack(batches)[:, : sampler.replicates]


def _require_bounds(constraints: list[_Constraint]) -> None:
    if not constraints:
        raise InputError('confidence is for constraints. Add one, like "precision >= 0.8".')
    for metric, rule, _ in constraints:
        if metric.method is not Method.WILSON:
            raise InputError(
                f'"{rule}" cannot be held with confidence, as {metric.name!r} has no Wilson bound. '
                "Constrain a share, such as precision, recall, fpr, accuracy or f1."
            )
