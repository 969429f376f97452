"""Metrics of predicted numbers. Several outputs are groups of one long column."""

import math
from typing import Any

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.sklearn import _engine
from fastevals.sklearn._arguments import (
    Weights,
    argument,
    arguments,
    average_of,
    quietly,
    require_option,
    warn_undefined,
)
from fastevals.sklearn._engine import Rows, Statistic


def _outputs(y_true: Any, y_pred: Any, sample_weight: Any) -> Rows:
    true, predicted = arguments(y_true=y_true, y_pred=y_pred)
    predicted.require_width(true.width, "one for each output of y_true")
    weights = Weights(sample_weight, true.rows)
    true.require_exact_as_float()
    predicted.require_exact_as_float()
    return weights.by_column(true.matrix, predicted.matrix, unchecked=(true, predicted))


def _one_output(metric: str, y_true: Any, y_pred: Any, sample_weight: Any) -> Rows:
    if len((rows := _outputs(y_true, y_pred, sample_weight)).offsets) > 2:
        raise InputError(f"{metric} takes one output. Pass one column at a time.")
    return rows


def _combined(values: Array, multioutput: Any, variances: Array | None = None) -> Any:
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


def _mean(statistic: Statistic, y_true: Any, y_pred: Any, weight: Any, multioutput: Any) -> Any:
    (values,) = _engine.means(_outputs(y_true, y_pred, weight), statistic)
    return _combined(values, multioutput)


@quietly
def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean squared error. `multioutput` is "raw_values", "uniform_average" or weights.

    >>> mean_squared_error([2, 4], [3, 11])
    25.0
    """
    return _mean(_engine.MSE, y_true, y_pred, sample_weight, multioutput)


@quietly
def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The square root of each output's mean squared error.

    >>> root_mean_squared_error([2, 4], [3, 11])
    5.0
    """
    return _mean(_engine.RMSE, y_true, y_pred, sample_weight, multioutput)


@quietly
def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean absolute error.

    >>> mean_absolute_error([2, 4], [3, 11])
    4.0
    """
    return _mean(_engine.MAE, y_true, y_pred, sample_weight, multioutput)


@quietly
def mean_absolute_percentage_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of |error| / |target|, as a fraction. A target of 0 counts as 2.2e-16.

    >>> mean_absolute_percentage_error([2, 4], [3, 11])
    1.125
    """
    return _mean(_engine.FLOORED_MAPE, y_true, y_pred, sample_weight, multioutput)


@quietly
def mean_pinball_loss(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    alpha: float = 0.5,
    multioutput: Any = "uniform_average",
) -> Any:
    """The mean loss of predictions of the quantile `alpha`.

    >>> mean_pinball_loss([2, 4], [3, 11], alpha=0.75)
    1.0
    """
    return _mean(_engine.pinball(alpha), y_true, y_pred, sample_weight, multioutput)


@quietly
def mean_squared_log_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean squared error of ln(1 + value).

    >>> round(mean_squared_log_error([0, 3], [1, 7]), 4)
    0.4805
    """
    return _mean(_engine.MSLE, y_true, y_pred, sample_weight, multioutput)


@quietly
def root_mean_squared_log_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The square root of each output's mean squared error of ln(1 + value).

    >>> round(root_mean_squared_log_error([0, 3], [1, 7]), 4)
    0.6931
    """
    return _mean(_engine.RMSLE, y_true, y_pred, sample_weight, multioutput)


@quietly
def mean_tweedie_deviance(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, power: float = 0
) -> float:
    """The mean Tweedie deviance of one output.

    >>> mean_tweedie_deviance([0, 4], [1, 4], power=1.5)
    2.0
    """
    rows = _one_output("A deviance", y_true, y_pred, sample_weight)
    return float(_engine.means(rows, _engine.tweedie(power))[0].item())


def mean_poisson_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The mean Tweedie deviance of power 1, for counts.

    >>> mean_poisson_deviance([0, 4], [1, 4])
    1.0
    """
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=1)


def mean_gamma_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The mean Tweedie deviance of power 2, for positive amounts.

    >>> round(mean_gamma_deviance([2, 4], [1, 4]), 4)
    0.3069
    """
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=2)


@quietly
def median_absolute_error(
    y_true: Any, y_pred: Any, *, multioutput: Any = "uniform_average", sample_weight: Any = None
) -> Any:
    """The median absolute error.

    >>> median_absolute_error([2, 4, 6], [3, 11, 8])
    2.0
    """
    return _combined(_engine.median_errors(_outputs(y_true, y_pred, sample_weight)), multioutput)


@quietly
def max_error(y_true: Any, y_pred: Any) -> float:
    """The largest absolute error of one output.

    >>> max_error([2, 4], [3, 11])
    7.0
    """
    return _engine.largest_error(_one_output("max_error", y_true, y_pred, None))


def _explained(residual: Statistic, rows: Rows, multioutput: Any, force_finite: bool) -> Any:
    unexplained, variance = _engine.means(rows, residual, _engine.TARGET_VARIANCE)
    values = 1 - unexplained / variance
    if force_finite:
        values = np.where(variance == 0, unexplained == 0, values)
    return _combined(values, multioutput, variance)


@quietly
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """1 − mean squared error / variance of the targets.

    For constant targets, `force_finite` gives 1 in place of NaN and 0 in place of −inf.

    >>> r2_score([1, 2, 3], [2, 3, 4])
    -0.5
    """
    rows = _outputs(y_true, y_pred, sample_weight)
    r2 = _explained(_engine.MSE, rows, multioutput, force_finite)
    if len(y_true) > 1:
        return r2
    warn_undefined("R^2 score is not well-defined with less than two samples.")
    return math.nan


@quietly
def explained_variance_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """1 − variance of the errors / variance of the targets.

    For constant targets, `force_finite` gives 1 in place of NaN and 0 in place of −inf.

    >>> explained_variance_score([1, 2, 3], [2, 3, 4])
    1.0
    """
    rows = _outputs(y_true, y_pred, sample_weight)
    return _explained(_engine.ERROR_VARIANCE, rows, multioutput, force_finite)
