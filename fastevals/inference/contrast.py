"""A contrast of estimates, with its t interval and its test.

A model less its baseline, a period less its reference and one procedure less another are all this.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.inference.formulas import SIDES, t_quantile


class Uncertain(NamedTuple):
    """An estimate whose standard error may differ below and above it. `errors` stacks the two."""

    value: Array
    errors: Array
    degrees: Array

    @classmethod
    def symmetric(cls, value: Array, std_error: Array, degrees: Array) -> "Uncertain":
        return cls(value, np.array([std_error, std_error]), degrees)


@dataclass(frozen=True)
class Contrast:
    """`errors` stacks the standard errors below and above the value. `degrees` may do so too.

    With no error at all the `units` agree, and only their number is evidence. A value within
    `rounding` of 0 is then none.
    """

    value: Array
    errors: Array
    degrees: Array
    units: Array
    rounding: Array | float = 0.0

    @classmethod
    def between(
        cls, estimate: Uncertain, reference: Uncertain, correlation: Array | float = 0.0
    ) -> "Contrast":
        """For estimates of different units, by Zou and Donner's (2008) MOVER.

        Each end takes its variance from the sides of the two estimates that face it. The degrees
        of freedom are Welch's, and fall to the fewer of the two as the estimates correlate.
        """
        errors, facing_errors = estimate.errors, reference.errors[::-1]
        independent = errors**2 + facing_errors**2
        variance = np.maximum(independent - 2 * correlation * errors * facing_errors, 0)
        shares = errors**2 / independent, facing_errors**2 / independent
        welch = 1 / (shares[0] ** 2 / estimate.degrees + shares[1] ** 2 / reference.degrees)
        fewest = np.minimum(estimate.degrees, reference.degrees)
        degrees = fewest + (1 - correlation**2) * np.nan_to_num(welch - fewest)
        fewest_units = fewest + 1
        return cls(estimate.value - reference.value, np.sqrt(variance), degrees, fewest_units)

    def interval(self, level: float) -> Array:
        """The lower and the upper ends, stacked."""
        sides = SIDES.reshape(2, *[1] * self.value.ndim)
        return np.asarray(self.value + sides * t_quantile(level, self.degrees) * self.errors)

    def p_value(self, tolerance: Array | float = 0.0) -> Array:
        """That of a true value no further from 0 than `tolerance`."""
        from scipy.special import stdtr

        # The side that faces 0 is the one that counts.
        error = np.where(self.value > 0, self.errors[0], self.errors[1])
        by_side = np.broadcast_to(self.degrees, self.errors.shape)
        degrees = np.where(self.value > 0, by_side[0], by_side[1])
        size = np.abs(self.value)
        by_t = stdtr(degrees, (tolerance - size) / error)
        by_t += stdtr(degrees, (-tolerance - size) / error)
        by_signs = np.where(size > tolerance + self.rounding, sign_test(self.units), 1)
        p_value = np.where(error == 0, by_signs, by_t)
        return np.where(np.isnan(self.errors.sum(axis=0)), np.nan, p_value)


def sign_test(units: Array) -> Array:
    """The chance that so many units all fall on one side."""
    return np.asarray(2.0 ** (1 - units))
