"""A contrast of estimates, with its t interval and its test.

A model less its baseline, a period less its reference and one procedure less another are all this.
"""

from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.inference.formulas import SIDES, t_quantile


class Uncertain(NamedTuple):
    """An estimate or a contrast. `errors` stacks those below and above it, and `degrees` may."""

    value: Array
    errors: Array
    degrees: Array

    @classmethod
    def symmetric(cls, value: Array, std_error: Array, degrees: Array) -> "Uncertain":
        return cls(value, np.array([std_error, std_error]), degrees)

    def minus(self, reference: "Uncertain", correlation: Array | float = 0.0) -> "Uncertain":
        """For estimates of different units, by Zou and Donner's (2008) MOVER.

        Each end takes its variance from the sides of the two estimates that face it. The degrees
        of freedom are Welch's, and fall to the fewer of the two as the estimates correlate.
        """
        errors, facing_errors = self.errors, reference.errors[::-1]
        independent = errors**2 + facing_errors**2
        variance = np.maximum(independent - 2 * correlation * errors * facing_errors, 0)
        shares = errors**2 / independent, facing_errors**2 / independent
        welch = 1 / (shares[0] ** 2 / self.degrees + shares[1] ** 2 / reference.degrees)
        fewest = np.minimum(self.degrees, reference.degrees)
        degrees = fewest + (1 - correlation**2) * np.nan_to_num(welch - fewest)
        return Uncertain(self.value - reference.value, np.sqrt(variance), degrees)

    def interval(self, level: float) -> Array:
        """The lower and the upper ends, stacked."""
        sides = SIDES.reshape(2, *[1] * self.value.ndim)
        return np.asarray(self.value + sides * t_quantile(level, self.degrees) * self.errors)

    def p_value(
        self,
        tolerance: Array | float = 0.0,
        units: Array | None = None,
        rounding: Array | float = 0.0,
    ) -> Array:
        """That of a true value no further from 0 than `tolerance`.

        With no error at all the `units` agree, and only their number is evidence: by default, one
        more than the degrees. A value within `rounding` of 0 is then none.
        """
        from scipy.special import stdtr

        # The side that faces 0 is the one that counts.
        error = np.where(self.value > 0, self.errors[0], self.errors[1])
        by_side = np.broadcast_to(self.degrees, self.errors.shape)
        degrees = np.where(self.value > 0, by_side[0], by_side[1])
        size = np.abs(self.value)
        by_t = stdtr(degrees, (tolerance - size) / error)
        by_t += stdtr(degrees, (-tolerance - size) / error)
        units = degrees + 1 if units is None else units
        by_signs = np.where(size > tolerance + rounding, sign_test(units), 1)
        p_value = np.where(error == 0, by_signs, by_t)
        return np.where(np.isnan(self.errors.sum(axis=0)), np.nan, p_value)


def sign_test(units: Array) -> Array:
    """The chance that so many units all fall on one side."""
    return np.asarray(2.0 ** (1 - units))
