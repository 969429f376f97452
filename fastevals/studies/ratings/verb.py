"""How strong is each model, by its battles with the others?"""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fastevals._arrow import repeated_text, taken, text_array
from fastevals._errors import InputError
from fastevals._estimates import Estimates, Method, Unit
from fastevals._types import Array
from fastevals.binding.classes import label_array
from fastevals.binding.inputs import OUTCOMES
from fastevals.columns.keywords import Columns, named_columns
from fastevals.design.batches import require_room
from fastevals.design.design import Design
from fastevals.inference.closed_form import closed_form, wald
from fastevals.inference.contrast import Uncertain
from fastevals.inference.options import ANALYTIC, Interval, Request, request_of
from fastevals.inference.ranks import (
    Standings,
    effective_estimates,
    pairs_in_steps,
    standings_from,
)
from fastevals.metrics._metric import ANY, Definition
from fastevals.results.call import recorded
from fastevals.results.context import Context
from fastevals.results.joint import Uncertainty, joint_ends
from fastevals.results.leaderboard import Leaderboard
from fastevals.results.wording import method_texts, note_texts
from fastevals.studies._running import running
from fastevals.studies._tidy import whole_numbers, with_keys
from fastevals.studies.ratings.battles import Arena, Roles
from fastevals.studies.ratings.fit import by_model, fitted, table_of_pairs
from fastevals.studies.ratings.influence import POINTS_A_LOGIT, Gaps, Sandwich
from fastevals.studies.ratings.scores import scores_of
from fastevals.summaries.moments.means import mean_of_items

_MEAN_RATING = 1000
_ROUNDING = 1e-9  # in points
_RATING = Definition(
    "rating",
    "Bradley and Terry's strength, on Elo's scale",
    mean_of_items(OUTCOMES),  # to first order it is a mean, which is all that intervals ask
    direction="higher",
    bounds=ANY,
    method=Method.DELTA,
)


@recorded
def ratings(
    data: Any = None,
    *,
    left: Any,
    right: Any,
    outcome: Any,
    controls: Any = None,
    by: Any = None,
    cluster: Any = None,
    sample_weight: Any = None,
    count: Any = None,
    missing: Literal["error", "drop"] = "error",
    interval: Interval = ANALYTIC,
    level: float = 0.95,
    encoding: str | None = None,
    escape: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Leaderboard:
    """Bradley-Terry ratings from battles between two models, as a leaderboard.

    Ratings average 1000, and a lead of 400 means odds of 10 to 1. A tie is half a win. Each group
    is rated on its own, and `n` counts a model's battles.

    Args:
        left, right: The columns that name the two models.
        outcome: The left model's share of the win, from 0 to 1. Or text: the winner's name, the
            name of its column, "left", "right", or a word that starts with "tie".
        controls: Numeric columns to fit beside the strengths, such as the left answer's length
            less the right one's. The ratings are for a battle in which they are 0.
        data, by, interval, level, threads, progress: As for `evaluate`, but a state will not do.
        cluster, sample_weight, count, missing, encoding, escape: As for `Predictions`.

    >>> import fastevals as fe
    >>> votes = ["new"] * 70 + ["tie"] * 10 + ["old"] * 20
    >>> board = fe.ratings(left=["old"] * 100, right=["new"] * 100, outcome=votes)
    >>> [(row.model, round(row.value), row.tied_for_best) for row in board]
    [('new', 1095, True), ('old', 905, False)]
    """
    if left is None or right is None or outcome is None:
        raise InputError("Ratings need left, right and outcome: the two models, and who won.")
    by, controls = (None if _is_empty_list(given) else given for given in (by, controls))
    roles = Roles(
        left, right, outcome, named_columns("controls", controls, "controls", data is not None)
    )
    columns = Columns(
        cluster=cluster, sample_weight=sample_weight, count=count,
        missing=missing, encoding=encoding, escape=escape,
    )  # fmt: skip
    with running(threads, progress):
        arena = Arena(data, roles, columns, by, request_of(interval, level))
        return _leaderboard(arena, weighted=sample_weight is not None)


def _is_empty_list(given: Any) -> bool:
    return isinstance(given, list | tuple) and not given


def _leaderboard(arena: Arena, weighted: bool) -> Leaderboard:
    request, (groups, models) = arena.request, arena.shape
    if request.bootstrap_method:
        require_room(groups * (models + len(arena.controls)), request.bootstrap.replicates)
    pairs = table_of_pairs(arena)
    fit = fitted(arena, pairs)
    value = _MEAN_RATING + POINTS_A_LOGIT * fit.coefficients[:, :models]
    value = np.where(fit.entered, value, np.nan)
    sandwich = Sandwich(fit, scores_of(arena, pairs, fit))
    # A battle with a winner has a residual of about a half, even if all so far were ties.
    usual_weight = by_model(pairs.ww) / by_model(pairs.w)
    unseen = (
        POINTS_A_LOGIT * usual_weight / 2 / np.einsum("gii->gi", fit.curvature)[:, :models]
    ) ** 2
    from_mean = Gaps(sandwich, np.arange(models), np.full(models, models), unseen)
    estimates = _estimates(arena, value[..., None], from_mean, sandwich)
    standings = _standings(value, sandwich, unseen, request)

    errors, degrees, methods, notes = (
        np.broadcast_to(column, estimates.value.shape)[..., 0]
        for column in (
            estimates.std_error,
            estimates.degrees,
            method_texts(estimates),
            note_texts(estimates, ""),
        )
    )
    at_once = effective_estimates(errors, standings.gap_errors, request.level, fit.entered)
    ends = np.array([estimates.lower, estimates.upper])[..., 0]
    ends = joint_ends(value, ends, Uncertainty(errors, degrees), request.level, at_once)

    group, model = np.nonzero(fit.entered)
    order = np.lexsort([standings.rank[group, model], group])
    rows = group, model = group[order], model[order]
    columns = {
        "model": taken(text_array(arena.models), model),
        "metric": repeated_text(_RATING.name, len(model)),
        "label": label_array([None] * len(model)),
        "value": value[rows],
        "std_error": errors[rows],
        "lower": ends[0][rows],
        "upper": ends[1][rows],
        "level": np.full(len(model), request.shown_level),
        "method": text_array(methods[rows]),
        "n": by_model(pairs.battles)[rows].astype(np.int64),
        "note": text_array(notes[rows]),
        "rank": whole_numbers(standings.rank[rows]),
        "rank_lower": standings.lower[rows],
        "rank_upper": standings.upper[rows] - (~fit.entered).sum(axis=1)[group],
        "tied_for_best": standings.lower[rows] == 1,
    }
    table, dependence = with_keys(arena.keys, group, columns), sandwich.scores.design.dependence
    context = Context(
        "ratings", int(pairs.battles.sum()), arena.dropped,
        by=tuple(table.column_names[: len(arena.keys)]),
        weighted=weighted,
        clusters=dependence.clusters,
        bucketed=dependence.bucketed,
        crossed=dependence.crossed,
        serial=dependence.unit is Unit.SERIAL_CLUSTER,
        directions={_RATING.name: _RATING.direction},
    )  # fmt: skip
    uncertainty = Uncertainty(errors[rows] * np.sqrt(sandwich.own_units[rows]), degrees[rows])
    replicates = None if estimates.replicates is None else estimates.replicates[rows].__getitem__
    return Leaderboard(table, context, uncertainty, replicates)


def _estimates(arena: Arena, value: Array, influence: Gaps, sandwich: Sandwich) -> Estimates:
    request = arena.request
    if request.interval is None:
        return Estimates.without_interval(value)
    closed = (wald if request.interval == "wald" else closed_form)(
        _RATING, value, influence, request.level
    )
    if not (method := request.bootstrap_method):
        return closed
    from fastevals.inference.bootstrap import BootstrapSample, bootstrap_interval
    from fastevals.inference.replicates import Resampled

    # A replicate is one Newton step from the fit, so it exists even if a model lost all its wins.
    sampler = request.sampler(_to_resample(arena, influence.design))
    scores = sandwich.scores.replicates(sampler).reshape(len(value), -1, sampler.replicates)
    drawn = Resampled(sampler, value + sandwich.moves(scores), None)
    sample = BootstrapSample(_RATING, value, drawn, ANY, lambda: influence, lambda: closed)
    estimates = bootstrap_interval(sample, method, request.level)
    shows_little = ~(closed.std_error**2 > influence.unseen_variance())
    estimates.keep_notes(~shows_little)
    estimates.fall_back(shows_little, closed)
    estimates.note_all(closed.notes)
    return estimates


def _to_resample(arena: Arena, of_scores: Design) -> Design:
    """With weights, since a sampler would take all plain rows to bear on every model alike."""
    design = arena.whole.design if arena.whole else of_scores
    return replace(design, weight=np.ones(design.size)) if design.plain else design


def _standings(value: Array, sandwich: Sandwich, unseen: Array, request: Request) -> Standings:
    design, (groups, models) = sandwich.scores.design, value.shape
    later, earlier = np.tril_indices(models, -1)
    gains = value[:, later] - value[:, earlier]
    gains[np.abs(gains) < _ROUNDING] = 0
    errors, p_values = np.full((2, *gains.shape), np.nan)
    numbers_a_pair = groups + len(design.units) * design.dependence.in_order
    for some in pairs_in_steps(len(later), numbers_a_pair) if request.interval else ():
        gaps = Gaps(sandwich, later[some], earlier[some], unseen)
        spread = gaps.spread()
        variance, degrees = spread.variance, np.array(np.inf)
        if request.interval != "wald":
            variance = variance * spread.leverage.inflation**2 + gaps.unseen_variance()
            degrees = spread.degrees
        contrast = Uncertain.symmetric(gains[:, some, None], np.sqrt(variance), degrees)
        errors[:, some] = np.sqrt(spread.variance)[..., 0]
        p_values[:, some] = contrast.p_value()[..., 0]
    return standings_from(value, gains, errors, p_values, request.level)
