"""Ranking many models by one metric, from paired tests of every two that hold all at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.inference.contest import Contest, Pairs
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.paired import contests_of, p_value_of_no_gain, paired_test
from fastevals.inference.verdicts import holm_by_row

MOST_PAIRS = 20_000_000
_MOST_NUMBERS_AT_ONCE = 1 << 21


class Standings(NamedTuple):
    """Each is groups by labels by models. `rank` is NaN for a model without a value.

    `gap_errors` has a further axis of models, for the standard errors of the differences.
    """

    rank: Array
    lower: Array
    upper: Array
    gap_errors: Array


def require_few_pairs(measures: Sequence[Measure]) -> None:
    """Of one metric of each model."""
    first = measures[0]
    if (size := first.design.groups * len(first.labels) * len(measures) ** 2) > MOST_PAIRS:
        raise InputError(
            f"Groups x classes x models² is {size:,}, and the limit for a leaderboard is "
            f"{MOST_PAIRS:,}. Rank fewer groups or models at a time."
        )


def standings_of(measures: Sequence[Measure], request: Request) -> Standings:
    """`measures` are one metric of each model, on the same units."""
    shape, models = (measures[0].design.groups, len(measures[0].labels)), len(measures)
    (contest,), (later, earlier) = contests_of([measures], request), np.tril_indices(models, -1)
    gains, errors, p_values = results = np.empty((3, *shape, len(later)))
    step = max(_MOST_NUMBERS_AT_ONCE // (shape[1] * _numbers_per_pair(contest)), 1)
    for start in range(0, len(later), step):
        some = slice(start, start + step)
        tested = paired_test(pairs := Pairs(contest, later[some], earlier[some]), request)
        found = pairs.gain, tested.estimates.std_error, p_value_of_no_gain(pairs, tested)
        results[..., some] = np.reshape(found, (3, *shape, -1))
    adjusted = holm_by_row(p_values.reshape(-1, len(later))).reshape(p_values.shape)

    def square(of_later: Array, of_earlier: Array) -> Array:
        """With one model to each row, and its rivals along it."""
        table = np.zeros((*shape, models, models), of_later.dtype)
        table[..., later, earlier], table[..., earlier, later] = of_later, of_earlier
        return table

    is_better, is_clear = square(gains > 0, gains < 0), adjusted < 1 - request.level
    beats = is_better & square(is_clear, is_clear)
    rank = np.where(np.isnan(contest.values[..., 0]), np.nan, 1 + is_better.sum(axis=-2))
    return Standings(
        rank, 1 + beats.sum(axis=-2), models - beats.sum(axis=-1), square(errors, errors)
    )


def _numbers_per_pair(contest: Contest) -> int:
    """About how many a test of one label holds: for each replicate, class, or unit in order."""
    measure = contest.measures[0]
    design, replicates = measure.design, contest.replicates.shape[-1] if contest.drawn else 1
    in_order = len(design.units) * design.dependence.in_order
    return design.groups * max(replicates, 4 * len(measure.summary.classes)) + in_order
