"""Reduce steps for predicted numbers, for losses that the kernels have no term for."""

from collections.abc import Callable

import numpy as np

from fastevals._types import Array
from fastevals.binding.inputs import Inputs, to_average
from fastevals.kernels.means.deviances import log_errors, unit_deviances
from fastevals.runtime.blocks import over_rows
from fastevals.runtime.memory import empty

_BLOCK_ROWS = 1 << 14  # so that NumPy's temporaries stay in the cache


def _of_each_row(formula: Callable[[Array, Array], Array], inputs: Inputs) -> Array:
    """An elementwise `formula` of the targets and the predictions, on all threads."""
    inputs.verify()
    (y, p), values = inputs.columns, empty(len(inputs.truth))

    def fill(rows: slice) -> None:
        with np.errstate(all="ignore"):
            for start in range(rows.start, rows.stop, _BLOCK_ROWS):
                block = slice(start, min(start + _BLOCK_ROWS, rows.stop))
                values[block] = formula(np.asarray(y[block], float), np.asarray(p[block], float))

    over_rows(fill, len(values))
    return values


def error_and_size(inputs: Inputs) -> Inputs:
    errors = _of_each_row(lambda y, p: np.abs(p - y), inputs)
    return Inputs.of(errors, np.abs(inputs.truth, dtype=float))


def _symmetric_errors(y: Array, p: Array) -> Array:
    errors = np.abs(p / 2 - y / 2)  # halved, so that nothing overflows
    return np.where(errors == 0, 0, errors / (np.abs(y) / 4 + np.abs(p) / 4))


def symmetric_error(inputs: Inputs) -> Inputs:
    return to_average(_of_each_row(_symmetric_errors, inputs))


def at_or_below(inputs: Inputs) -> Inputs:
    return to_average(_of_each_row(np.less_equal, inputs))


def logarithmic_error(inputs: Inputs) -> Inputs:
    inputs.verify()
    for column in inputs.sources:
        fix = "rmsle takes the logarithm of 1 plus each value. Clip them, or use rmse."
        column.require_at_least(-1, "values of -1 or less", fix, strictly=True)
    return to_average(log_errors(inputs.truth, inputs.prediction))


def deviance(power: float, inputs: Inputs) -> Inputs:
    """Tweedie's unit deviances (Jørgensen, 1997). The power is Poisson's at 1, and gamma's at 2."""
    inputs.verify()
    truth, prediction = inputs.sources
    fix = f"A deviance of power {power:g} has no value there. Clip them, or lower the power."
    prediction.require_at_least(0, "values of 0 or less", fix, strictly=True)
    if power >= 1:
        fault = "values of 0 or less" if power >= 2 else "negative values"
        truth.require_at_least(0, fault, fix, strictly=power >= 2)
    return to_average(unit_deviances(inputs.truth, inputs.prediction, power))
