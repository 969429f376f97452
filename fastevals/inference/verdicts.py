"""From p-values to verdicts."""

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.metrics._metric import Definition


def two_sided(statistic: Array, degrees: Array | float) -> Array:
    """The p-value of a t statistic."""
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(degrees, -np.abs(statistic)))


def holm(p_values: Array) -> Array:
    """Holm's adjustment, with the whole array as one family. NaN is no test."""
    flat = p_values.ravel()
    order = np.argsort(flat)[: np.count_nonzero(~np.isnan(flat))]
    adjusted = np.full(flat.shape, np.nan)
    adjusted[order] = np.maximum.accumulate(flat[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).reshape(p_values.shape)


def require_direction(metric: Definition) -> None:
    if metric.direction is None:
        raise InputError(
            f'Say which way is better for {metric.name!r}: direction="higher" or "lower".'
        )


def verdicts(
    direction: str | None, value: Array, baseline: Array, p_adjusted: Array, level: float
) -> Array:
    """Better, worse or unclear. Where zero is best, values either side of it are unclear."""
    gain = value - baseline if direction == "higher" else baseline - value
    if direction == "zero":
        gain = np.where(value * baseline >= 0, np.abs(baseline) - np.abs(value), 0)
    clear = (p_adjusted < 1 - level) & (gain != 0)
    return np.where(clear, np.where(gain > 0, "better", "worse"), "unclear").astype(object)
