"""Which of these many models is best?"""

from typing import Any, Unpack

import numpy as np

from fastevals._arrow import (
    numbers_array,
    taken,
    with_nulls,
)
from fastevals._errors import InputError
from fastevals._estimates import Estimates
from fastevals._types import Array
from fastevals.columns.keywords import Columns
from fastevals.inference.estimation import estimate, require_room_to_resample
from fastevals.inference.measures import Measure
from fastevals.inference.options import ANALYTIC, Interval
from fastevals.inference.plan import plan, with_leading_metric
from fastevals.inference.ranks import effective_estimates, require_few_pairs, standings_of
from fastevals.inference.verdicts import require_directions
from fastevals.metrics._lookup import Metrics
from fastevals.metrics._metric import Definition
from fastevals.results.joint import Uncertainty, joint_ends
from fastevals.results.leaderboard import Leaderboard
from fastevals.studies._running import running
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import EstimateRows, context_of, with_keys


def leaderboard(
    data: Any = None,
    *,
    metrics: Metrics = None,
    by: Any = None,
    interval: Interval = ANALYTIC,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **columns: Unpack[Columns],
) -> Leaderboard:
    """The models from best to worst, with intervals that hold for all of them at once.

    `rank_lower` and `rank_upper` bound each true rank, by paired tests of every two models. A model
    is `tied_for_best` if none clearly beats it. Each metric and group is ranked on its own. Without
    `metrics`, the first of the usual ones is used. Other arguments as for `evaluate`.

    >>> import fastevals as fe
    >>> passed = {"a": [1] * 60 + [0] * 40, "b": [1] * 90 + [0] * 10, "c": [0] * 11 + [1] * 89}
    >>> board = fe.leaderboard(outcome=passed, direction="higher")
    >>> [(row.model, row.rank_lower, row.rank_upper, row.tied_for_best) for row in board]
    [('b', 1, 2, True), ('c', 1, 2, True), ('a', 3, 3, False)]
    """
    with running(threads, progress):
        evidence, definitions, request = open_evidence(data, columns, metrics, by, interval, level)
        problem, groups = evidence.problem, evidence.grouped(by)
        if len(problem.models) < 2:
            raise InputError(
                "A leaderboard needs two or more models. Give a column for each as a list of names "
                "or a dict. If one column says whose each row is, pass it as model, with item."
            )
        planned = plan(problem, definitions)
        planned = planned if definitions else with_leading_metric(planned, problem)
        require_directions(planned)
        require_room_to_resample(planned.wanted, groups.design.groups, request)
        measures = groups.measures(planned.wanted)
        contests = _contests(measures, len(problem.models))
        for places in contests:  # before the pairs take their memory
            require_few_pairs([measures[place] for place in places])
        in_pairs = evidence.paired([], by)
        paired = measures if in_pairs is groups else in_pairs.measures(planned.wanted)
        ranks = [
            standings_of([_for_pairing(paired[place]) for place in contest], request)
            for contest in contests
        ]
        estimates = estimate(measures, request)
        for places, ranked in zip(contests, ranks, strict=True):
            of_models, metric = [estimates[place] for place in places], measures[places[0]].metric
            _widen_to_hold_at_once(of_models, metric, ranked.gap_errors, request.level)
        rows = EstimateRows(measures, estimates)

        def by_row(by_contest: list[Array]) -> Array:
            by_place = {
                place: ranked[..., model : model + 1]
                for contest, ranked in zip(contests, by_contest, strict=True)
                for model, place in enumerate(contest)
            }
            return rows.flat([by_place[place] for place in range(len(measures))])

        rank, lower, upper = (by_row([ranked[column] for ranked in ranks]) for column in range(3))
        standings = {
            "rank": with_nulls(numbers_array(np.nan_to_num(rank).astype(np.int64)), np.isnan(rank)),
            "rank_lower": lower,
            "rank_upper": upper,
            "tied_for_best": numbers_array((lower == 1) & ~np.isnan(rank)),
        }
        group = rows.index(0).ravel()
        table = with_keys(
            groups.keys, group, rows.keys() | rows.columns(request.shown_level) | standings
        )
        contest = by_row([np.full(ranked.rank.shape, k) for k, ranked in enumerate(ranks)])
        label = by_row([np.indices(ranked.rank.shape)[1] for ranked in ranks])
        order = np.lexsort([rank, label, contest, group])
        context = context_of(evidence, groups, planned, table)
        uncertainty = rows.uncertainty().take(order)
        return Leaderboard(taken(table, order), context, uncertainty, rows.replicates(order))


def _contests(measures: list[Measure], models: int) -> list[list[int]]:
    """For each metric, the places of the models' measures."""
    contests: dict[tuple[Any, ...], list[int]] = {}
    for place, measure in enumerate(measures):
        contests.setdefault((measure.metric.name, *measure.labels), []).append(place)
    for (name, *_), places in contests.items():
        if len(places) < models:
            raise InputError(
                f"Not every model can be measured on {name!r} with the same classes. Rank scores "
                "with scores, or ask for class metrics only."
            )
    return list(contests.values())


def _for_pairing(measure: Measure) -> Measure:
    return measure._replace(summary=measure.summary.for_pairing())


def _widen_to_hold_at_once(
    estimates: list[Estimates], metric: Definition, gap_errors: Array, level: float
) -> None:
    """`estimates` are one metric of each model."""
    value, errors, lower, upper, degrees = (
        np.concatenate([np.broadcast_to(getattr(e, column), e.value.shape) for e in estimates], 2)
        for column in ("value", "std_error", "lower", "upper", "degrees")
    )
    uncertainty = Uncertainty(errors, degrees, *np.array(metric.bounds))
    count = effective_estimates(errors, gap_errors, level)
    ends = joint_ends(value, np.array([lower, upper]), uncertainty, level, count)
    for model, of_model in enumerate(estimates):
        of_model.lower, of_model.upper = ends[..., model : model + 1]
