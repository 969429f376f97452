"""Making a threshold's constraints hold on new rows too."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Estimates, Method
from fastevals.inference.constraints import Constraint
from fastevals.inference.curves import NO_POINT, Search
from fastevals.inference.estimation import estimate
from fastevals.inference.measures import Measure
from fastevals.inference.options import request_of
from fastevals.results.wording import note_texts
from fastevals.summaries.rankings.stretched import Stretched
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.rankings.thresholds import CountsAt

_LEAST_STEP = 1.02  # of a caution that proved too small, so that the search ends soon


class Confident(NamedTuple):
    """A search whose best point meets its constraints' bounds, and the notes on those."""

    search: Search
    note: str


def counts_at(ranking: Ranking, by_unit: Ranking, threshold: float) -> Any:
    counts = CountsAt(ranking, threshold)
    return counts if by_unit is ranking else Stretched(counts, CountsAt(by_unit, threshold))


def require_bounds(constraints: list[Constraint]) -> None:
    if not constraints:
        raise InputError('confidence is for constraints. Add one, like "precision >= 0.8".')
    for metric, rule, _ in constraints:
        if metric.method is not Method.WILSON:
            raise InputError(
                f'"{rule}" cannot be held with confidence, as {metric.name!r} has no Wilson bound. '
                "Constrain a share, such as precision, recall, fpr, accuracy or f1."
            )


def with_confidence(search: Search, by_unit: Ranking, confidence: float) -> Confident:
    """An exact bound takes a pass over the rows, so it is found only at each point chosen.

    The first sets the caution for the whole curve, which then grows until a choice meets its own.
    """
    ranking, request = search.ranking, request_of("analytic", 2 * confidence - 1)
    tp, fp = ranking.curve.tp[:, None], ranking.curve.fp[:, None]
    values = [search.measure(each.metric, tp, fp) for each in search.constraints]
    is_first = True
    while (point := int(search.choose(tp, fp)[1][0])) != NO_POINT:
        counts = counts_at(ranking, by_unit, search.threshold_at(point))
        measures = [Measure("", each.metric, counts) for each in search.constraints]
        checked = list(zip(search.constraints, estimate(measures, request), values, strict=True))
        if not is_first and all(each.rule.holds(_bound(each, at)) for each, at, _ in checked):
            notes = dict.fromkeys(_note(each, at) for each, at, _ in checked)
            return Confident(search, "; ".join(filter(None, notes)))
        stricter = []
        for each, at_point, curve in checked:
            bound, caution = _bound(each, at_point), each.caution
            if is_first or not each.rule.holds(bound):
                caution = max(each.caution_for(bound, point, curve, tp, fp), _LEAST_STEP * caution)
            stricter.append(each._replace(caution=caution))
        search, is_first = replace(search, constraints=stricter), False
    return Confident(search, "")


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
