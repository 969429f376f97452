"""From p-values to verdicts."""

from collections.abc import Hashable, Sequence

import numpy as np

from fastevals._estimates import IDEALS, Verdict
from fastevals._types import Array
from fastevals.binding.problem import Problem
from fastevals.inference.plan import Plan
from fastevals.metrics._metric import Definition


def holm(p_values: Array) -> Array:
    """Holm's adjustment, where the last axis is a family. NaN is no test."""
    order = np.argsort(p_values)  # NaN comes last
    tests = np.count_nonzero(~np.isnan(p_values), axis=-1, keepdims=True)
    scaled = np.take_along_axis(p_values, order, -1) * (tests - np.arange(p_values.shape[-1]))
    adjusted = np.empty(p_values.shape)
    np.put_along_axis(adjusted, order, np.maximum.accumulate(scaled, axis=-1), -1)
    return np.asarray(np.minimum(adjusted, 1))


def holm_in_sequence(p_values: Array) -> Array:
    """Of looks by tests. The k-th look that has a test gets the share 1 / (k (k + 1)) of α.

    The shares add up to 1 however many looks follow, and no look depends on a later one.
    """
    k = np.cumsum(~np.isnan(p_values).all(axis=1))[:, None]
    return np.asarray(np.minimum(holm(p_values) * k * (k + 1), 1))


def holm_within(families: Sequence[Hashable], p_values: Sequence[Array]) -> list[Array]:
    """Holm's adjustment over the arrays of each family together."""
    adjusted = list(p_values)
    for family in set(families):
        members = [index for index in range(len(families)) if families[index] == family]
        together = holm(np.concatenate([p_values[index].ravel() for index in members]))
        cuts = np.cumsum([p_values[index].size for index in members])[:-1]
        for index, part in zip(members, np.split(together, cuts), strict=True):
            adjusted[index] = part.reshape(p_values[index].shape)
    return adjusted


def no_direction(metric: Definition) -> str:
    return f'Say which way is better for {metric.name!r}: direction="higher" or "lower".'


def require_directions(planned: Plan, problem: Problem) -> None:
    for wanted in planned.wanted:
        if wanted.metric.direction is None:
            raise problem.refusal(no_direction(wanted.metric))


def merit(value: Array, direction: str | None) -> Array:
    """What is higher for a better value."""
    if direction in IDEALS:
        return np.asarray(-np.abs(value - IDEALS[direction]))
    return value if direction == "higher" else -value


def verdicts(
    direction: str | None, value: Array, baseline: Array, p_adjusted: Array, level: float
) -> Array:
    """Where 0 or 1 is best, a test of the difference says nothing of values either side of it."""
    gain = merit(value, direction) - merit(baseline, direction)
    if (ideal := IDEALS.get(direction)) is not None:
        gain = np.where((value - ideal) * (baseline - ideal) >= 0, gain, 0)
    return verdicts_of_gain(gain, p_adjusted, level)


def verdicts_of_gain(gain: Array, p_adjusted: Array, level: float) -> Array:
    clear = (p_adjusted < 1 - level) & (gain != 0)
    sign = np.where(gain > 0, Verdict.BETTER, Verdict.WORSE)
    return np.where(clear, sign, Verdict.UNCLEAR).astype(object)
