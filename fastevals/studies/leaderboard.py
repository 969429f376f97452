"""Which of these many models is best?"""

from collections.abc import Iterable, Sequence
from typing import Any, Unpack

import numpy as np

from fastevals._arrow import taken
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
from fastevals.results.call import recorded
from fastevals.results.joint import Uncertainty, joint_ends
from fastevals.results.leaderboard import Leaderboard
from fastevals.studies._running import running
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import EstimateRows, context_of, whole_numbers


@recorded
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

    Args:
        metrics: By default, the first of the usual ones. Each metric and group is ranked apart.
        data, by, interval, level, threads, progress, columns: As for `evaluate`.

    >>> import fastevals as fe
    >>> passed = {"a": [1] * 60 + [0] * 40, "b": [1] * 90 + [0] * 10, "c": [0] * 11 + [1] * 89}
    >>> board = fe.leaderboard(outcome=passed, direction="higher")
    >>> [(row.model, row.rank_lower, row.rank_upper, row.tied_for_best) for row in board]
    [('b', 1, 2, True), ('c', 1, 2, True), ('a', 3, 3, False)]
    """
    with running(threads, progress):
        evidence, definitions, request = open_evidence(data, columns, metrics, by, interval, level)
        problem, groups = evidence.problem, evidence.grouped(by)
        if (models := len(problem.models)) < 2:
            raise InputError(
                "A leaderboard needs two or more models. Give a column for each (a list of names, "
                "a dict or a repeated flag). If one column says whose each row is, pass it as "
                "model, with item."
            )
        planned = plan(problem, definitions)
        planned = planned if definitions else with_leading_metric(planned, problem)
        require_directions(planned, problem)
        require_room_to_resample(planned.wanted, groups.design.groups, request)
        contests = _contests(groups.measures(planned.wanted), models)
        for contest in contests:  # before the pairs take their memory
            require_few_pairs(contest)
        paired = contests
        if (in_pairs := evidence.paired([], by)) is not groups:
            paired = _contests(in_pairs.measures(planned.wanted), models)
        ranks = [standings_of(list(map(_for_pairing, contest)), request) for contest in paired]
        measures = [measure for contest in contests for measure in contest]
        rows = EstimateRows(measures, estimate(measures, request))
        for number, (contest, ranked) in enumerate(zip(contests, ranks, strict=True)):
            estimates = rows.estimates[number * models : (number + 1) * models]
            _widen_to_hold_at_once(estimates, contest[0].metric, ranked.gap_errors, request.level)

        def by_row(by_contest: Iterable[Array]) -> Array:
            return rows.flat([one for table in by_contest for one in np.split(table, models, 2)])

        rank, lower, upper = (by_row(ranked[column] for ranked in ranks) for column in range(3))
        standings = {"rank": whole_numbers(rank), "rank_lower": lower, "rank_upper": upper}
        standings["tied_for_best"] = (lower == 1) & ~np.isnan(rank)
        table = rows.table(groups.keys, rows.keys() | rows.columns(request.shown_level) | standings)
        metric = by_row(np.full(ranked.rank.shape, number) for number, ranked in enumerate(ranks))
        label = by_row(np.indices(ranked.rank.shape)[1] for ranked in ranks)
        order = np.lexsort([rank, label, metric, rows.index(0)])
        context = context_of(evidence, groups, planned, table)
        uncertainty = rows.uncertainty().take(order)
        return Leaderboard(taken(table, order), context, uncertainty, rows.replicates(order))


def _contests(measures: list[Measure], models: int) -> list[list[Measure]]:
    """For each metric, the measures of all the models."""
    contests: dict[tuple[Any, ...], list[Measure]] = {}
    for measure in measures:
        contests.setdefault((measure.metric.name, *measure.labels), []).append(measure)
    for (name, *_), contest in contests.items():
        if len(contest) < models:
            raise InputError(
                f"Not every model can be measured on {name!r} with the same classes. Rank scores "
                "with scores, or ask for class metrics only."
            )
    return list(contests.values())


def _for_pairing(measure: Measure) -> Measure:
    return measure._replace(summary=measure.summary.for_pairing())


def _widen_to_hold_at_once(
    estimates: Sequence[Estimates], metric: Definition, gap_errors: Array, level: float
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
