"""Metrics of predicted numbers."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fastevals._estimates import Method
from fastevals._types import Array
from fastevals.binding import inputs
from fastevals.kernels.means.terms import Term
from fastevals.metrics._metric import ANY, Correlation, Definition, Loss, Proportion, Scale, Score
from fastevals.summaries.base import Step
from fastevals.summaries.moments import number_losses as losses
from fastevals.summaries.moments.largest_error import LargestError
from fastevals.summaries.moments.means import OfMeans, mean_of_items, ratio_of_items
from fastevals.summaries.moments.sums import Feature
from fastevals.summaries.rankings.quantiles import Quantile
from fastevals.summaries.rankings.rank_correlation import RankCorrelation

_CONSTANT_COLUMN = "the targets or the predictions are constant"
_TRUTH = (Term.TRUTH, Term.SQUARED_TRUTH)


def _of(*terms: Term) -> tuple[Feature, ...]:
    return tuple(Feature(term) for term in terms)


def _variance(mean: Array, mean_square: Array) -> Array:
    """NaN for a constant, which centring makes exactly 0, or in a resample 0 but for rounding."""
    variance = mean_square - mean * mean
    return np.where(variance.real > 1e-13 * mean_square.real, variance, np.nan)


def _variance_or_zero(mean: Array, mean_square: Array) -> Array:
    return np.asarray(np.fmax(_variance(mean, mean_square), 0 * mean_square))


# 1 less a ratio of variances. On normal data, the logarithm of each has variance 2 / n.
_Explained = partial(
    Score,
    bounds=(-math.inf, 1.0),
    undefined="the targets are constant",
    normal_variance=lambda explained: 4 * (1 - explained) ** 2,
)
_Root = partial(Loss, scale=Scale(np.square, np.sqrt, lambda root: root + root))
_SQUARED = _of(Term.SQUARED_ERROR)
_LOG_ERROR = Step("log1p", losses.logarithmic_error, takes_any_number=False)
_BELOW = mean_of_items(inputs.NUMBERS, Step("share_below", losses.at_or_below), is_share=True)
TARGET_VARIANCE = OfMeans(_of(*_TRUTH), _variance_or_zero)
ERROR_VARIANCE = OfMeans(_of(Term.RESIDUAL, Term.SQUARED_RESIDUAL), _variance_or_zero)


def deviance(name: str, about: str, power: float) -> Definition:
    deviance = partial(losses.deviance, float(power))
    step = Step(f"deviance {float(power)}", deviance, takes_any_number=False)
    statistic = mean_of_items(inputs.NUMBERS, step)
    return Loss(name, about, statistic if power else OfMeans(_SQUARED), source="Jørgensen (1997)")


METRICS = [
    Loss("mse", "The mean squared error", OfMeans(_SQUARED)),
    _Root("rmse", "The square root of `mse`", OfMeans(_SQUARED, np.sqrt)),
    Loss("mae", "The mean absolute error", OfMeans(_of(Term.ABSOLUTE_ERROR))),
    _Explained(
        "r2",
        "1 − `mse` / variance of the targets",
        OfMeans(_of(Term.SQUARED_ERROR, *_TRUTH), lambda mse, y, yy: 1 - mse / _variance(y, yy)),
    ),
    Loss(
        "sse",
        "The sum of squared errors, with no factor of one half",
        OfMeans(_SQUARED, summed=True),
        grows_with_rows=True,
    ),
    Loss(
        "bias",
        "The mean of prediction − target",
        OfMeans(_of(Term.ERROR)),
        direction="zero",
        bounds=ANY,
    ),
    Loss(
        "mape",
        "The mean absolute error relative to the target, as a fraction",
        OfMeans(_of(Term.RELATIVE_ERROR)),
        undefined="a target is zero",
    ),
    _Explained(
        "explained_variance",
        "1 − variance of the errors / variance of the targets",
        OfMeans(
            _of(Term.RESIDUAL, Term.SQUARED_RESIDUAL, *_TRUTH),
            lambda e, ee, y, yy: 1 - (ee - e * e) / _variance(y, yy),
        ),
    ),
    Loss("max_error", "The largest absolute error", LargestError(), method=Method.NONE),
    Loss(
        "median_ae",
        "The median absolute error",
        Quantile(share=0.5),
        method=Method.WOODRUFF,
        source="Woodruff (1952)",
    ),
    Correlation(
        "pearson",
        "The correlation of predictions and targets",
        OfMeans(
            _of(*_TRUTH, Term.PREDICTION, Term.SQUARED_PREDICTION, Term.PRODUCT),
            lambda y, yy, p, pp, yp: (
                (yp - y * p) / (np.sqrt(_variance(y, yy)) * np.sqrt(_variance(p, pp)))
            ),
        ),
        undefined=_CONSTANT_COLUMN,
        normal_variance=lambda r: (1 - r * r) ** 2,
    ),
    Correlation(
        "spearman",
        "The correlation of their mid-ranks",
        RankCorrelation(),
        undefined=_CONSTANT_COLUMN,
    ),
    Loss(
        "wape",
        "The sum of absolute errors over the sum of absolute targets",
        ratio_of_items(inputs.NUMBERS, Step("wape", losses.error_and_size)),
        method=Method.DELTA,
        undefined="every target is zero",
    ),
    Loss(
        "smape",
        "The mean absolute error relative to the mean size of target and prediction, from 0 to 2",
        mean_of_items(inputs.NUMBERS, Step("smape", losses.symmetric_error)),
        bounds=(0.0, 2.0),
    ),
    _Root(
        "rmsle",
        "The `rmse` of ln(1 + value)",
        OfMeans(_SQUARED, np.sqrt, reduce=_LOG_ERROR),
    ),
    deviance("poisson_deviance", "The mean of 2 (y ln(y / p) − y + p)", 1),
    deviance("gamma_deviance", "The mean of 2 (ln(p / y) + y / p − 1)", 2),
    Proportion(
        "share_below",
        "The share of targets at or below their prediction, which should be its quantile",
        replace(_BELOW, is_proportion=True),
        direction=None,
        right_or_wrong=True,
    ),
]
