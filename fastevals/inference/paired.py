"""The paired test: differences between models on the same units, their intervals and p-values."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastevals._errors import InputError, listing, suggestion
from fastevals._estimates import BOOTSTRAP_METHODS, IDEALS, Estimates, Likeness, Method, Remark
from fastevals._types import Array
from fastevals.design.dependence import Spread
from fastevals.design.influence import Influence, by_group
from fastevals.inference import formulas
from fastevals.inference.bootstrap import (
    BootstrapSample,
    bootstrap_interval,
    p_value_of_zero,
    to_wald,
)
from fastevals.inference.closed_form import heavy_sides, set_ends
from fastevals.inference.contest import Contest, Pairs, to_subtract
from fastevals.inference.contrast import Uncertain, sign_test
from fastevals.inference.estimation import is_resampled_in_pairs
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.replicates import resampled
from fastevals.kernels.intervals import elementwise, on_the_long_side

MOST_PAIRED_CLASSES = 1000
_MOST_MODELS_IN_ALL_PAIRS = 500
_PAIRED_METHODS = {Method.DELONG: Method.PAIRED_DELONG, Method.HALL: Method.PAIRED_T}


class Pairing(NamedTuple):
    """One metric of a model and of its baseline."""

    model: Measure
    baseline: Measure


class Tested(NamedTuple):
    """`p_value` is that of no difference. A verdict rests on the `gain`, and on its own p-value."""

    estimates: Estimates
    p_value: Array
    gain: Array
    p_of_no_gain: Array


def model_pairs(models: list[str], baseline: str | None, all_pairs: bool) -> list[tuple[str, str]]:
    """(model, baseline). Among all pairs, the earlier model is the baseline."""
    if len(models) < 2:
        raise InputError(
            "A comparison needs two or more models. Give y_pred or y_score a column for each: a "
            "list of names, a dict or a repeated flag."
        )
    if baseline is not None and all_pairs:
        raise InputError("Give baseline or all_pairs, not both.")
    if all_pairs and len(models) > _MOST_MODELS_IN_ALL_PAIRS:
        raise InputError(
            f"all_pairs on {len(models):,} models is past the limit of "
            f"{_MOST_MODELS_IN_ALL_PAIRS}. Compare them with one baseline, or pass fewer."
        )
    if all_pairs:
        return [(later, earlier) for earlier, later in combinations(models, 2)]
    if baseline is not None and baseline not in models:
        raise InputError(
            f"baseline={baseline!r} is not one of the models.{suggestion(baseline, models)} "
            f"They are {listing(models)}."
        )
    baseline = models[0] if baseline is None else baseline
    return [(model, baseline) for model in models if model != baseline]


def pairings_of(
    measures: list[Measure], pairs: list[tuple[str, str]], named: bool
) -> list[Pairing]:
    """The metrics that both models have. Those that were `named` must be among them."""
    by_model: dict[str, dict[str, list[Measure]]] = {model: {} for pair in pairs for model in pair}
    for measure in measures:
        paired = measure._replace(summary=measure.summary.for_pairing())
        by_model[measure.model].setdefault(measure.metric.name, []).append(paired)
    pairings: list[Pairing] = []
    for model, baseline in pairs:
        of_model, of_baseline = by_model[model], by_model[baseline]
        shared = [name for name in of_model if name in of_baseline]
        if not shared or (named and of_model.keys() != of_baseline.keys()):
            raise InputError(
                f"{model!r} and {baseline!r} cannot be measured on the same metrics. "
                "Compare scores with scores, or ask for class metrics only."
            )
        for name in shared:
            pairings += map(Pairing, of_model[name], of_baseline[name])
    return pairings


def contests_of(entrants: Sequence[Sequence[Measure]], request: Request) -> list[Contest]:
    """Each has one metric of several models. Those that are resampled share their draws."""
    subtracted = list(map(to_subtract, entrants))
    measures = dict.fromkeys(measure for rivals in subtracted for measure in rivals)
    to_resample = [
        measure for measure in measures if is_resampled_in_pairs(measure.metric, request)
    ]
    drawn = dict(zip(to_resample, resampled(to_resample, request, with_errors=False), strict=True))
    return [
        Contest(own, less, [drawn[measure] for measure in less if measure in drawn])
        for own, less in zip(entrants, subtracted, strict=True)
    ]


def paired_tests(pairings: list[Pairing], request: Request) -> list[Tested]:
    if (classes := max(len(pairing.model.labels) for pairing in pairings)) > MOST_PAIRED_CLASSES:
        raise InputError(
            f"{classes:,} classes are past the limit of {MOST_PAIRED_CLASSES:,} for comparing "
            "each. Compare an average, such as 'f1_macro'."
        )
    contests, results = contests_of([(b, m) for m, b in pairings], request)[::-1], []
    while contests:  # each is let go once tested, with what it has worked out
        pairs = Pairs(contests.pop(), later=np.array([1]), earlier=np.array([0]))
        tested = paired_test(pairs, request)
        for measure in pairs.contest.measures:
            tested.estimates.note_all(measure.summary.caveats)
        tested.estimates.note(Remark.UNDEFINED_FOR_A_MODEL, np.isnan(pairs.difference))
        results.append(tested)
    return results


def paired_test(pairs: Pairs, request: Request) -> Tested:
    estimates, p_value = (_bootstrapped if pairs.contest.drawn else _closed)(pairs, request)
    p_value = _allowing_for_bins(pairs, estimates, p_value, request.level)
    p_value = np.where(np.isnan(estimates.lower), np.nan, p_value)
    return Tested(estimates, p_value, pairs.gain, _p_of_no_gain(pairs, estimates, p_value))


def _p_of_no_gain(pairs: Pairs, estimates: Estimates, p_value: Array) -> Array:
    """Of two values, which is nearer an ideal depends on the sign of their sum about it too."""
    contest = pairs.contest
    if (ideal := IDEALS.get(pairs.metric.direction)) is None or np.isnan(p_value).all():
        return p_value
    of_model, of_baseline = pairs.sides(contest.errors)
    variance = np.maximum(2 * of_model**2 + 2 * of_baseline**2 - estimates.std_error**2, 0)
    total = np.add(*pairs.sides(contest.values - ideal))
    units = by_group(contest.measures[0].design.units.per_group)
    of_total = Uncertain.symmetric(total, np.sqrt(variance), estimates.degrees)
    return np.asarray(np.maximum(p_value, of_total.p_value(pairs.rounding, units)))


def _allowing_for_bins(pairs: Pairs, estimates: Estimates, p_value: Array, level: float) -> Array:
    """Widen the interval by what binning may have moved the models, and weaken the test alike."""
    if (moved := pairs.contest.moved_by_bins) is None:
        return p_value
    from scipy.special import ndtr, ndtri

    bound = np.add(*pairs.sides(moved))
    estimates.widen(bound, pairs.bounds, Remark.BINS_MOVE_DIFFERENCE)
    # The test is that of the nearest difference to 0 that the bins allow.
    share_left = np.fmax(1 - bound / np.abs(estimates.value), 0)
    z = np.minimum(-ndtri(p_value / 2), np.abs(estimates.value) / estimates.std_error)
    weakened = 2 * ndtr(-np.fmax(z * share_left, 0))
    holds_zero = (estimates.lower <= 0) & (estimates.upper >= 0)
    weakened = np.where(holds_zero, np.maximum(weakened, 1 - level), weakened)
    return np.where(bound > 0, weakened, p_value)


def _closed(pairs: Pairs, request: Request) -> tuple[Estimates, Array]:
    value = pairs.difference
    estimates = Estimates.without_interval(value)
    influence = None if request.interval is None else pairs.influence
    if influence is None:
        estimates.note(Remark.NO_VALID_TEST, request.interval is not None)
        return estimates, np.full(value.shape, np.nan)
    spread = influence.spread()
    error = np.where(np.isnan(value) | (spread.units <= 1), np.nan, np.sqrt(spread.variance))
    estimates.std_error = np.where(error <= pairs.rounding, 0, error)

    if request.interval == "wald":
        estimates.method[:] = Method.WALD
        estimates.note(Remark.NO_VARIATION, estimates.std_error == 0)
        contrast = Uncertain.symmetric(value, estimates.std_error, estimates.degrees)
        p_value = contrast.p_value(units=_fewest_units(influence, spread), rounding=pairs.rounding)
        ends = contrast.interval(request.level)
        spread = spread._replace(likeness=np.array(Likeness.NONE))
    elif pairs.metric.right_or_wrong and influence.design.plain:
        estimates.method[:] = Method.MCNEMAR
        ends, p_value = _mcnemar(value, spread, request.level)
    else:
        ends, p_value = _paired_t(pairs, estimates, influence, spread, request.level)
    lower, upper = np.clip(ends, *pairs.bounds)
    set_ends(estimates, lower, upper, influence, spread)
    return estimates, p_value


def _paired_t(
    pairs: Pairs, estimates: Estimates, influence: Influence, spread: Spread, level: float
) -> tuple[Array, Array]:
    method, flat = pairs.metric.method, estimates.std_error == 0
    degrees = spread.score_degrees if method is Method.DELONG else spread.degrees
    estimates.method[:] = _PAIRED_METHODS.get(method, Method.PAIRED_INFLUENCE)
    estimates.degrees, units = degrees, _fewest_units(influence, spread)
    unseen = pairs.unseen_variance(spread)
    variance = (estimates.std_error * spread.leverage.inflation) ** 2 + unseen
    errors = np.sqrt([variance, variance])
    if method is Method.HALL and spread.skew is not None:
        heavy = heavy_sides(~flat, spread.skew, spread)
        reach = formulas.tail_quantiles(level, degrees, heavy)
        if (unequal := spread.leverage.is_very_unequal & ~flat).any():
            given = formulas.SIDES * spread.skew, spread.effective_units, reach
            skewed = elementwise(on_the_long_side, given)
            reach = np.where(unequal, skewed, reach)
        errors *= reach / formulas.t_quantile(level, degrees)
        estimates.note(Remark.HEAVY_TAILS, heavy.any(axis=0))
    contrast = Uncertain(pairs.difference, errors, degrees)
    ends, p_value = contrast.interval(level), contrast.p_value(units=units, rounding=pairs.rounding)
    if not flat.any():
        return ends, p_value
    estimates.note(Remark.NO_VARIATION, flat)
    # The supposed rows must not make the test bolder than that of the signs.
    by_signs = contrast._replace(errors=np.zeros(errors.shape)).p_value(0, units, pairs.rounding)
    units = _fewest_units(influence, spread._replace(units=spread.effective_units))
    agreeing = _ends_of_agreement(pairs, units, level)
    p_value = np.where(flat, np.fmax(p_value, by_signs), p_value)
    return np.where(variance == 0, agreeing, ends), p_value


def _ends_of_agreement(pairs: Pairs, units: Array, level: float) -> Array:
    """Where all n units show one difference, about 3 / n of new ones may show another.

    If the models tie, that can be as large as the units' range. Otherwise it is taken to be the
    opposite difference, so that the interval goes with the sign test.
    """
    value, error_rate = pairs.difference, 1 - level
    if_tied = formulas.unseen_share(units, error_rate) * pairs.value_range(units)
    if_not = formulas.unseen_share(units, error_rate / 2) * 2 * np.abs(value)
    reach = np.where(np.abs(value) <= pairs.rounding, if_tied, if_not)
    return np.asarray(value + formulas.SIDES * reach)


def _fewest_units(influence: Influence, spread: Spread) -> Array:
    """For a sign test: the units or, if fewer, the rows of the smallest class."""
    trials = influence.trials() if (spread.variance == 0).any() else ()
    return np.asarray(np.fmin.reduce(np.broadcast_arrays(spread.units, *trials)))


def _mcnemar(value: Array, spread: Spread, level: float) -> tuple[Array, Array]:
    """Agresti and Min's interval, and the mid-p test on the rows that only one model gets right."""
    from scipy.special import betainc

    rows = spread.units
    # The variance of a difference of proportions, with divisor n, gives back the discordant rows.
    lead, discordant = np.rint(value * rows), np.rint(rows * (rows * spread.variance + value**2))
    fewer = (discordant - np.abs(lead)) / 2

    def at_most(count: Array) -> Array:
        return np.where(count < 0, 0, betainc(discordant - count, count + 1, 0.5))

    below, up_to = at_most(fewer - 1), at_most(fewer)
    # A tie lies in both tails, so only half its chance comes off (Fagerland and others, 2013).
    p_value = np.where(lead == 0, 1 - (up_to - below) / 2, up_to + below)
    p_value = np.where(discordant == 0, 1, p_value)
    reach = formulas.normal_quantile(level) * np.sqrt(discordant + 1 - lead**2 / (rows + 2))
    return (lead + formulas.SIDES * reach) / (rows + 2), p_value


def _bootstrapped(pairs: Pairs, request: Request) -> tuple[Estimates, Array]:
    value, metric, contest = pairs.difference, pairs.metric, pairs.contest
    drawn = contest.drawn[0]._replace(values=np.subtract(*pairs.sides(contest.replicates)))
    closed = cache(lambda: _closed(pairs, request._replace(interval="analytic")))

    def closed_interval() -> Estimates | None:
        has_none = metric.is_order_statistic or metric.method in BOOTSTRAP_METHODS
        return None if has_none else closed()[0]

    sample = BootstrapSample(
        metric,
        value,
        drawn,
        pairs.bounds,
        lambda: pairs.influence,
        closed_interval,
        pairs.unseen_variance,
    )
    method = request.bootstrap_method or Method.PERCENTILE
    estimates = bootstrap_interval(sample, method, request.level)
    units = by_group(drawn.sampler.design.units.per_group)
    p_value = p_value_of_zero(sample, method, pairs.rounding)
    fell_back = ~np.isin(estimates.method, list(BOOTSTRAP_METHODS))
    all_agree = ~fell_back & (estimates.lower == estimates.upper)
    if request.interval == "wald":
        to_wald(estimates, request.level)
        contrast = Uncertain.symmetric(value, estimates.std_error, estimates.degrees)
        return estimates, contrast.p_value(units=units, rounding=pairs.rounding)
    if all_agree.any():  # replicates that are all equal show only that the units agree
        p_value = np.where(all_agree, np.maximum(p_value, sign_test(units)), p_value)
        ends = _ends_of_agreement(pairs, units, request.level).clip(*pairs.bounds)
        estimates.lower, estimates.upper = np.where(
            all_agree, ends, [estimates.lower, estimates.upper]
        )
    if fell_back.any():
        p_value = np.where(fell_back, closed()[1], p_value)
    return estimates, p_value
