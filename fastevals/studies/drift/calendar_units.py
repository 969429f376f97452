"""Time implies dependence: the rows of one day share its weather, its traffic and its outages.

So a period is estimated twice, with its rows as the units and with its days. Where the periods are
days themselves, read "hours" for days throughout.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastevals._estimates import Estimates, Remark
from fastevals._types import Array
from fastevals.design.influence import by_group
from fastevals.evidence.base import Measured
from fastevals.inference.contrast import Uncertain
from fastevals.inference.estimation import estimate
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.sides import uncertain
from fastevals.studies.drift.timeline import Layout

LEAST_DAYS = 4
# Generous, since overlooking the days' effects costs far more than allowing for absent ones.
_LEVEL_OF_TEST = 0.2
_ROUNDING = 1e-9
_LEAST_STEPS = 4
_DEGREES_A_STEP = 0.35  # by simulation
_MEAN_ROOT_OF_NORMAL = 0.822


class Estimated(NamedTuple):
    measure: Measure
    estimates: Estimates
    units: Array
    units_are_days: bool  # a reference of other rows may have no dates, or clusters of its own

    @classmethod
    def all_in(cls, side: Measured, request: Request) -> list["Estimated"]:
        are_days = side.grouping.names_units
        return [
            cls(measure, estimates, by_group(measure.design.units.per_group), are_days)
            for measure, estimates in zip(
                side.measures, estimate(side.measures, request), strict=True
            )
        ]

    @property
    def shows_spread(self) -> Array:
        return np.asarray((self.units >= LEAST_DAYS) & (self.estimates.std_error > 0))

    def uncertain(self, level: float) -> Uncertain:
        return uncertain(self.measure, self.estimates, level)


def excess_of_days(by_row: Estimated, by_day: Estimated) -> Array:
    """Stacked: the degrees of freedom, and on each the design effect and the variance of a day."""
    of_rows, of_days = by_row.estimates.std_error**2, by_day.estimates.std_error**2
    is_usable = by_day.shows_spread & (of_rows > 0) & by_day.units_are_days
    terms = [np.ones(of_rows.shape), of_days / of_rows, by_day.units * (of_days - of_rows)]
    return np.where(is_usable, (by_day.units - 1) * np.array(terms), 0)


def excess_of_neighbours(days: Uncertain, layout: Layout, monitor: bool) -> Array:
    """As `excess_of_days`, for periods that are single days, from the steps between them.

    The greatest step is left out, since it may be the change. The others are averaged by their
    square roots, as in the variogram of Cressie and Hawkins (1980), so that outages count little.
    """
    from scipy.special import ndtri

    variances = days.errors.mean(axis=0) ** 2
    step = np.abs(days.value - np.roll(days.value, 1, axis=0))
    in_errors = step / np.sqrt(variances + np.roll(variances, 1, axis=0))
    is_step = np.isfinite(in_errors) & by_group(np.diff(layout.groups, prepend=-1) == 0)
    steps = layout.pooled(is_step.astype(float), monitor)
    are_enough = steps >= _LEAST_STEPS
    counted = steps - are_enough
    greatest_normal = ndtri((1 + (steps - 0.375) / (steps + 0.25)) / 2)  # Blom's approximation
    expected = steps * _MEAN_ROOT_OF_NORMAL - are_enough * np.sqrt(greatest_normal)

    def mean_square(sizes: Array) -> Array:
        roots = np.where(is_step, np.sqrt(sizes), 0)
        total = layout.pooled(roots, monitor) - are_enough * layout.pooled(
            roots, monitor, np.maximum
        )
        return np.asarray((total / expected) ** 4 / (1 + 1 / counted))

    design_effect = mean_square(in_errors)
    variance = mean_square(step) / 2 * (1 - 1 / design_effect)
    # A stream that is monitored has more days to come, so a doubt can wait for them.
    is_usable = (are_enough | monitor) & (design_effect > 0)
    terms = np.array([np.ones(steps.shape), design_effect, variance])
    return np.where(is_usable, _DEGREES_A_STEP * counted * terms, 0)


class DayEffects(NamedTuple):
    """For each period and label, whether the days differ by more than their rows explain.

    If so, `variance` is what one day adds, on so many `degrees` of freedom.
    """

    present: Array
    variance: Array
    degrees: Array

    @classmethod
    def of(cls, excess: Array) -> "DayEffects":
        """From `excess_of_days`, added up over periods.

        A week cannot tell alone, and a t quantile on its days would widen every interval by a
        quarter.
        """
        from scipy.special import chdtrc

        degrees, chi_square, variances = excess
        present = (degrees > 0) & (chdtrc(degrees, chi_square) < _LEVEL_OF_TEST)
        return cls(present, np.maximum(variances / degrees, 0), degrees)

    def allowed_for(
        self, by_row: Uncertain, by_day: Uncertain, days: Array, shows_spread: Array
    ) -> Uncertain:
        """One side of a change. Days too few to show their spread vary as the others do."""
        borrowed = np.sqrt(by_row.errors**2 + self.variance / days)
        errors = np.where(shows_spread, np.fmax(by_row.errors, by_day.errors), borrowed)
        degrees = np.minimum(by_row.degrees, np.where(shows_spread, by_day.degrees, self.degrees))
        return Uncertain(
            by_row.value,
            np.where(self.present, errors, by_row.errors),
            np.where(self.present, degrees, by_row.degrees),
        )

    def wider(self, by_row: Estimated, by_day: Estimated) -> tuple[Estimates, Array]:
        """The periods' own estimates, and where those take the interval of the days."""
        rows, days = by_row.estimates, by_day.estimates
        is_wider = days.upper - days.lower > (1 + _ROUNDING) * (rows.upper - rows.lower)
        takes_days = self.present & by_day.shows_spread & is_wider
        if not takes_days.any():
            return rows, takes_days

        def chosen(both: list[Array]) -> Array:
            return np.where(takes_days, both[1], both[0])

        estimates = Estimates.gathered([rows, days], chosen)
        estimates.notes.pop(Remark.FEW_CLUSTERS, None)  # no week has more days to give
        if rows.replicates is not None and days.replicates is not None:
            estimates.replicates = chosen([rows.replicates, days.replicates])
        return replace(estimates, value=rows.value), takes_days
