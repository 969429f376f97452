"""Metrics of predicted numbers. Several outputs are groups of one long column."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal, overload

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.kernels.means.selection import median_error
from fastevals.kernels.means.terms import EPSILON, Term
from fastevals.metrics import _numbers, _parametric
from fastevals.metrics._catalogue import NAMED
from fastevals.sklearn._arguments import (
    Rows,
    Weights,
    argument,
    arguments,
    average_of,
    quietly,
    require_option,
    warn_undefined,
)
from fastevals.summaries.moments.means import OfMeans
from fastevals.summaries.moments.sums import Feature

_MSE, _RMSLE = NAMED["mse"].statistic, NAMED["rmsle"].statistic
_MSLE = replace(_MSE, reduce=_RMSLE.reduce)
_FLOORED_MAPE = OfMeans((Feature(Term.RELATIVE_ERROR, EPSILON),))


def _outputs(y_true: Any, y_pred: Any, sample_weight: Any) -> Rows:
    true, predicted = arguments(y_true=y_true, y_pred=y_pred)
    predicted.require_width(true.width, "one for each output of y_true")
    weights = Weights(sample_weight, true.rows)
    true.require_exact_as_float()
    predicted.require_exact_as_float()
    return weights.by_column(true.matrix, predicted.matrix, true, predicted)


def _one_output(metric: str, y_true: Any, y_pred: Any, sample_weight: Any) -> Rows:
    if len((rows := _outputs(y_true, y_pred, sample_weight)).offsets) > 2:
        raise InputError(f"{metric} takes one output. Pass one column at a time.")
    return rows


def _combined(values: Array, multioutput: Any, variances: Array | None = None) -> float | Array:
    """The outputs' `values` under `multioutput`. Only some metrics have `variances` to weigh by."""
    if multioutput is None or isinstance(multioutput, str):
        special = [] if variances is None else ["variance_weighted"]
        require_option(
            "multioutput", multioutput, (None, "raw_values", "uniform_average", *special)
        )
        if multioutput == "raw_values":
            return values
        return average_of(values, variances if multioutput == "variance_weighted" else None)
    shares = argument("multioutput", multioutput)
    shares.require_finite()
    if len(shares) != len(values) or not shares.numbers.sum():
        raise InputError(f"multioutput needs {len(values)} weights, one an output and not all 0.")
    return average_of(values, shares.numbers.astype(float))


def _values(statistic: Any, rows: Rows) -> Array:
    return np.ravel(statistic.summarise(statistic.items_of(*rows.items()), []).value(statistic))


@quietly
def _mean(statistic: Any, y_true: Any, y_pred: Any, weight: Any, multioutput: Any) -> float | Array:
    (values,) = _outputs(y_true, y_pred, weight).means(statistic)
    return _combined(values, multioutput)


@overload
def mean_squared_error(
    y_true: Any, y_pred: Any, *, multioutput: Literal["raw_values"], sample_weight: Any = ...
) -> Array: ...
@overload
def mean_squared_error(
    y_true: Any, y_pred: Any, *, multioutput: Any = ..., sample_weight: Any = ...
) -> float: ...
def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> float | Array:
    """The mean squared error. `multioutput` is "raw_values", "uniform_average" or weights.

    Args:
        y_true, y_pred, sample_weight: As in scikit-learn.

    >>> mean_squared_error([2, 4], [3, 11])
    25.0
    """
    return _mean(_MSE, y_true, y_pred, sample_weight, multioutput)


@overload
def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, multioutput: Literal["raw_values"], sample_weight: Any = ...
) -> Array: ...
@overload
def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, multioutput: Any = ..., sample_weight: Any = ...
) -> float: ...
def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> float | Array:
    """The square root of each output's mean squared error.

    Args:
        y_true, y_pred, sample_weight, multioutput: As in scikit-learn.

    >>> root_mean_squared_error([2, 4], [3, 11])
    5.0
    """
    return _mean(NAMED["rmse"].statistic, y_true, y_pred, sample_weight, multioutput)


@overload
def mean_absolute_error(
    y_true: Any, y_pred: Any, *, multioutput: Literal["raw_values"], sample_weight: Any = ...
) -> Array: ...
@overload
def mean_absolute_error(
    y_true: Any, y_pred: Any, *, multioutput: Any = ..., sample_weight: Any = ...
) -> float: ...
def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> float | Array:
    """The mean absolute error.

    Args:
        y_true, y_pred, sample_weight, multioutput: As in scikit-learn.

    >>> mean_absolute_error([2, 4], [3, 11])
    4.0
    """
    return _mean(NAMED["mae"].statistic, y_true, y_pred, sample_weight, multioutput)


@overload
def mean_absolute_percentage_error(
    y_true: Any, y_pred: Any, *, multioutput: Literal["raw_values"], sample_weight: Any = ...
) -> Array: ...
@overload
def mean_absolute_percentage_error(
    y_true: Any, y_pred: Any, *, multioutput: Any = ..., sample_weight: Any = ...
) -> float: ...
def mean_absolute_percentage_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> float | Array:
    """The mean of `|error| / |target|`, as a fraction. A target of 0 counts as 2.2e-16.

    Args:
        y_true, y_pred, sample_weight, multioutput: As in scikit-learn.

    >>> mean_absolute_percentage_error([2, 4], [3, 11])
    1.125
    """
    return _mean(_FLOORED_MAPE, y_true, y_pred, sample_weight, multioutput)


@overload
def mean_pinball_loss(
    y_true: Any,
    y_pred: Any,
    *,
    alpha: float = ...,
    multioutput: Literal["raw_values"],
    sample_weight: Any = ...,
) -> Array: ...
@overload
def mean_pinball_loss(
    y_true: Any,
    y_pred: Any,
    *,
    alpha: float = ...,
    multioutput: Any = ...,
    sample_weight: Any = ...,
) -> float: ...
def mean_pinball_loss(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    alpha: float = 0.5,
    multioutput: Any = "uniform_average",
) -> float | Array:
    """The mean loss of predictions of the quantile `alpha`.

    Args:
        y_true, y_pred, sample_weight, multioutput: As in scikit-learn.

    >>> mean_pinball_loss([2, 4], [3, 11], alpha=0.75)
    1.0
    """
    loss = _parametric.pinball(alpha)._definition.statistic
    return _mean(loss, y_true, y_pred, sample_weight, multioutput)


@overload
def mean_squared_log_error(
    y_true: Any, y_pred: Any, *, multioutput: Literal["raw_values"], sample_weight: Any = ...
) -> Array: ...
@overload
def mean_squared_log_error(
    y_true: Any, y_pred: Any, *, multioutput: Any = ..., sample_weight: Any = ...
) -> float: ...
def mean_squared_log_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> float | Array:
    """The mean squared error of ln(1 + value).

    Args:
        y_true, y_pred, sample_weight, multioutput: As in scikit-learn.

    >>> round(mean_squared_log_error([0, 3], [1, 7]), 4)
    0.4805
    """
    return _mean(_MSLE, y_true, y_pred, sample_weight, multioutput)


@overload
def root_mean_squared_log_error(
    y_true: Any, y_pred: Any, *, multioutput: Literal["raw_values"], sample_weight: Any = ...
) -> Array: ...
@overload
def root_mean_squared_log_error(
    y_true: Any, y_pred: Any, *, multioutput: Any = ..., sample_weight: Any = ...
) -> float: ...
def root_mean_squared_log_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> float | Array:
    """The square root of each output's mean squared error of ln(1 + value).

    Args:
        y_true, y_pred, sample_weight, multioutput: As in scikit-learn.

    >>> round(root_mean_squared_log_error([0, 3], [1, 7]), 4)
    0.6931
    """
    return _mean(_RMSLE, y_true, y_pred, sample_weight, multioutput)


@quietly
def mean_tweedie_deviance(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, power: float = 0
) -> float:
    """The mean Tweedie deviance of one output.

    Args:
        y_true, y_pred, sample_weight, power: As in scikit-learn.

    >>> mean_tweedie_deviance([0, 4], [1, 4], power=1.5)
    2.0
    """
    rows = _one_output("A deviance", y_true, y_pred, sample_weight)
    return float(rows.means(_parametric.tweedie_deviance(power)._definition.statistic)[0].item())


def mean_poisson_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The mean Tweedie deviance of power 1, for counts.

    Args:
        y_true, y_pred, sample_weight: As in scikit-learn.

    >>> mean_poisson_deviance([0, 4], [1, 4])
    1.0
    """
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=1)


def mean_gamma_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The mean Tweedie deviance of power 2, for positive amounts.

    Args:
        y_true, y_pred, sample_weight: As in scikit-learn.

    >>> round(mean_gamma_deviance([2, 4], [1, 4]), 4)
    0.3069
    """
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=2)


@overload
def median_absolute_error(
    y_true: Any, y_pred: Any, *, multioutput: Literal["raw_values"], sample_weight: Any = ...
) -> Array: ...
@overload
def median_absolute_error(
    y_true: Any, y_pred: Any, *, multioutput: Any = ..., sample_weight: Any = ...
) -> float: ...
@quietly
def median_absolute_error(
    y_true: Any, y_pred: Any, *, multioutput: Any = "uniform_average", sample_weight: Any = None
) -> float | Array:
    """The median absolute error.

    Args:
        y_true, y_pred, multioutput, sample_weight: As in scikit-learn.

    >>> median_absolute_error([2, 4, 6], [3, 11, 8])
    2.0
    """
    rows = _outputs(y_true, y_pred, sample_weight)
    if rows.weight is None:  # selection beats a sort, but gives NaN for any error not finite
        groups = [slice(*ends) for ends in pairwise(rows.offsets)]
        medians = np.array([median_error(rows.truth[at], rows.prediction[at]) for at in groups])
        if not np.isnan(medians).any():
            return _combined(medians, multioutput)
    return _combined(_values(NAMED["median_ae"].statistic, rows), multioutput)


@quietly
def max_error(y_true: Any, y_pred: Any) -> float:
    """The largest absolute error of one output.

    Args:
        y_true, y_pred: As in scikit-learn.

    >>> max_error([2, 4], [3, 11])
    7.0
    """
    rows = _one_output("max_error", y_true, y_pred, None)
    return float(_values(NAMED["max_error"].statistic, rows).item())


def _explained(residual: Any, rows: Rows, multioutput: Any, force_finite: bool) -> float | Array:
    unexplained, variance = rows.means(residual, _numbers.TARGET_VARIANCE)
    values = 1 - unexplained / variance
    if force_finite:
        values = np.where(variance == 0, unexplained == 0, values)
    return _combined(values, multioutput, variance)


@overload
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: Literal["raw_values"],
    force_finite: bool = ...,
    sample_weight: Any = ...,
) -> Array: ...
@overload
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: Any = ...,
    force_finite: bool = ...,
    sample_weight: Any = ...,
) -> float: ...
@quietly
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> float | Array:
    """1 − mean squared error / variance of the targets.

    For constant targets, `force_finite` gives 1 in place of NaN and 0 in place of −inf.

    Args:
        y_true, y_pred, sample_weight, multioutput: As in scikit-learn.

    >>> r2_score([1, 2, 3], [2, 3, 4])
    -0.5
    """
    rows = _outputs(y_true, y_pred, sample_weight)
    r2 = _explained(_MSE, rows, multioutput, force_finite)
    if len(y_true) > 1:
        return r2
    warn_undefined("R^2 score is not well-defined with less than two samples.")
    return math.nan


@overload
def explained_variance_score(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: Literal["raw_values"],
    force_finite: bool = ...,
    sample_weight: Any = ...,
) -> Array: ...
@overload
def explained_variance_score(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: Any = ...,
    force_finite: bool = ...,
    sample_weight: Any = ...,
) -> float: ...
@quietly
def explained_variance_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> float | Array:
    """1 − variance of the errors / variance of the targets.

    For constant targets, `force_finite` gives 1 in place of NaN and 0 in place of −inf.

    Args:
        y_true, y_pred, sample_weight, multioutput: As in scikit-learn.

    >>> explained_variance_score([1, 2, 3], [2, 3, 4])
    1.0
    """
    rows = _outputs(y_true, y_pred, sample_weight)
    return _explained(_numbers.ERROR_VARIANCE, rows, multioutput, force_finite)
