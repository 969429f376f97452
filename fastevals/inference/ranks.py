"""Ranking many models by one metric, from paired tests of every two that hold all at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.inference.contest import Contest, Pairs
from fastevals.inference.formulas import normal_quantile
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.paired import contests_of, paired_test
from fastevals.inference.verdicts import holm

MOST_PAIRS = 20_000_000
_MOST_NUMBERS_AT_ONCE = 1 << 21
# A model's own part of its error is rounded up to one of these shares.
_OWN_PARTS = np.linspace(0.05, 1, 20)
_COMMON_ERRORS = np.linspace(-7, 7, 281)
_QUANTILES_TRIED = 16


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
    for some in pairs_in_steps(len(later), shape[1] * _numbers_per_pair(contest)):
        tested = paired_test(Pairs(contest, later[some], earlier[some]), request)
        found = tested.gain, tested.estimates.std_error, tested.p_of_no_gain
        results[..., some] = np.reshape(found, (3, *shape, -1))
    return standings_from(contest.values[..., 0], gains, errors, p_values, request.level)


def pairs_in_steps(pairs: int, numbers_per_pair: int) -> list[slice]:
    """So few at a time that their tests take little memory."""
    step = max(_MOST_NUMBERS_AT_ONCE // numbers_per_pair, 1)
    return [slice(start, start + step) for start in range(0, pairs, step)]


def standings_from(
    values: Array, gains: Array, errors: Array, p_values: Array, level: float
) -> Standings:
    """`values` end with an axis of models, and the others with each later less each earlier one."""
    *shape, models = values.shape
    (later, earlier), adjusted = np.tril_indices(models, -1), holm(p_values)

    def square(of_later: Array, of_earlier: Array) -> Array:
        """With one model to each row, and its rivals along it."""
        table = np.zeros((*shape, models, models), of_later.dtype)
        table[..., later, earlier], table[..., earlier, later] = of_later, of_earlier
        return table

    is_better, is_clear = square(gains > 0, gains < 0), adjusted < 1 - level
    beats = is_better & square(is_clear, is_clear)
    rank = np.where(np.isnan(values), np.nan, 1 + is_better.sum(axis=-2))
    return Standings(
        rank, 1 + beats.sum(axis=-2), models - beats.sum(axis=-1), square(errors, errors)
    )


def _numbers_per_pair(contest: Contest) -> int:
    """About how many a test of one label holds: for each replicate, class, or unit in order."""
    measure = contest.measures[0]
    design, replicates = measure.design, contest.replicates.shape[-1] if contest.drawn else 1
    in_order = len(design.units) * design.dependence.in_order
    return design.groups * max(replicates, 4 * len(measure.summary.classes)) + in_order


def effective_estimates(
    errors: Array, gap_errors: Array, level: float, entered: Array | bool = True
) -> Array:
    """For how many estimates Bonferroni's quantile is that of the largest of these t statistics.

    `errors` ends with an axis of models, and `gap_errors` with two. Each model's error is taken to
    be a common one, in the share of its mean correlation with the others, plus its own. Only the
    models that `entered` count.
    """
    entered = np.broadcast_to(entered, errors.shape)
    models, variances = errors.shape[-1], errors**2
    covariances = (variances[..., None] + variances[..., None, :] - gap_errors**2) / 2
    correlations = np.abs(covariances / errors[..., None] / errors[..., None, :])
    correlations = np.nan_to_num(correlations, posinf=0).clip(0, 1)
    with_others = correlations.sum(axis=-1) - np.diagonal(correlations, axis1=-2, axis2=-1)
    common = with_others / (entered.sum(axis=-1, keepdims=True) - 1)
    steps = np.where(entered, _OWN_PARTS.searchsorted(np.sqrt(np.maximum(1 - common, 0))), -1)
    counts = (steps.reshape(-1, models, 1) == np.arange(len(_OWN_PARTS))).sum(axis=1)
    distinct, places = np.unique(counts, axis=0, return_inverse=True)
    return _solved(distinct, models, 1 - level)[places].reshape(*errors.shape[:-1], 1)


def _solved(counts: Array, models: int, error_rate: float) -> Array:
    """`counts` says how many models have each of the own parts, as contests by parts."""
    from scipy.special import ndtr

    tried = np.geomspace(1, models, _QUANTILES_TRIED)
    common, own = np.outer(np.sqrt(1 - _OWN_PARTS**2), _COMMON_ERRORS), _OWN_PARTS[:, None]
    density = np.exp(-(_COMMON_ERRORS**2) / 2)
    excess = np.empty((len(counts), len(tried)))  # log(joint error rate / that allowed)
    for column, estimates in enumerate(tried.tolist()):
        quantile = normal_quantile(1 - error_rate / estimates)
        outside = ndtr((common - quantile) / own) + ndtr((-common - quantile) / own)
        all_inside = np.einsum("cp,pe->ce", counts, np.log1p(-np.minimum(outside, 1 - 1e-16)))
        missed = (-np.expm1(all_inside) * density).sum(axis=1) / density.sum()
        excess[:, column] = np.log(missed / error_rate)
    enough = np.count_nonzero(excess > 0, axis=1).clip(1, len(tried) - 1)
    above, below = (excess[np.arange(len(counts)), enough + step] for step in (-1, 0))
    between = np.clip(above / (above - below), 0, 1)
    return np.asarray(tried[enough - 1] * (tried[enough] / tried[enough - 1]) ** between)
