"""A metric on a few true labels, sharpened by a proxy for them on every row.

This is prediction-powered inference (Angelopoulos, Duchi and Zrnic, 2023): the metric on the true
labels, less some `trust` in how much higher the proxy puts those rows than the rest.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import BOOTSTRAP_METHODS, Method, Notes, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.inference.combining import Chained, Combined, Hooks, Operand
from fastevals.inference.measures import Measure
from fastevals.inference.plan import Side, Wanted
from fastevals.metrics._metric import Definition, OfEstimates

# Fewer units without true labels could add next to nothing, and have no sure variance.
_LEAST_REST = 5


def corrected(wanted: Wanted) -> Wanted:
    operands = tuple(wanted._replace(side=side) for side in Side)
    return wanted._replace(metric=_with_proxy(wanted.metric), operands=operands)


@lru_cache(maxsize=256)  # so that the models share it
def _with_proxy(metric: Definition) -> Definition:
    if metric.is_order_statistic or metric.method in {Method.NONE, *BOOTSTRAP_METHODS}:
        raise InputError(
            f"A proxy cannot correct {metric.name!r}, which has no influence values. Use a mean or "
            'a share, or leave proxy out and pass missing="drop" to use the true labels alone.'
        )
    if metric.grows_with_rows:
        raise InputError(
            f"{metric.name!r} grows with the number of rows, so a proxy cannot correct it. "
            "Ask for a mean, such as 'mse'."
        )
    return replace(
        metric,
        statistic=OfEstimates((metric,), reads=metric.statistic.reads),
        method=Method.PLAIN_DELTA,
        undefined="too few rows here have true labels to give it a value",
        scale=None,
        normal_variance=None,
        right_or_wrong=False,
        rises_with_noise=False,
    )


def corrected_measure(
    wanted: Wanted, design: Design, operands: Sequence[Operand], hooks: Hooks
) -> Measure:
    summary = _Corrected(design, operands, hooks, wanted.metric.bounds)
    return Measure(wanted.model, wanted.metric, summary, operands[0].measure.label)


class _Corrected(Combined):
    """Its operands are those of each `Side`."""

    has_tails, shares_no_rows = False, True

    def __init__(
        self, design: Design, sides: Sequence[Operand], hooks: Hooks, bounds: tuple[float, float]
    ) -> None:
        super().__init__(design, sides, hooks)
        self._bounds = bounds

    def _placed(self, values: Sequence[Array]) -> list[Array]:
        return [side.placed(own) for side, own in zip(self.operands, values, strict=True)]

    def _slopes_of(self, of_truth: float, of_gap: Array) -> list[Array]:
        by_side = np.full(of_gap.shape, of_truth), of_gap, -of_gap
        return [side.at_own_groups(own) for side, own in zip(self.operands, by_side, strict=True)]

    @lazy
    def _variances(self) -> tuple[Array, Array, Array]:
        """That on the true labels, that of the proxy's gap, and their covariance."""
        _, labelled, rest = self._placed([side.value for side in self.operands])
        has_gap = 1.0 * (np.isfinite(labelled - rest) & (self._units[1] >= _LEAST_REST))
        slopes = (1, 0 * has_gap), (0, has_gap), (1, -has_gap)
        influences = self.hooks.summed([Chained(self, self._slopes_of(*s)) for s in slopes])
        of_truth, of_gap, of_both = (influence.squares().total for influence in influences)
        return of_truth, of_gap + self._unseen_in_rest, (of_truth + of_gap - of_both) / 2

    @lazy
    def _units(self) -> list[Array]:
        """The effective number that are labelled, and that of the rest."""
        return [side.placed(side.effective_units) for side in self.operands[1:]]

    @lazy
    def _unseen_in_rest(self) -> Array:
        """A small rest may vary too little by chance, so it is taken to vary as the labelled do."""
        of_labelled, of_rest = (side.placed(side.squares.total) for side in self.operands[1:])
        labelled, rest = self._units
        lacking = np.where(rest < labelled, of_labelled * labelled / rest - of_rest, 0)
        return np.asarray(np.nan_to_num(lacking, posinf=0).clip(0))

    @lazy
    def _trust(self) -> Array:
        """That which leaves the least variance."""
        _, of_gap, covariance = self._variances
        return np.asarray(np.nan_to_num(covariance / of_gap, posinf=0).clip(0, 1))

    @lazy
    def slopes(self) -> list[Array]:
        return self._slopes_of(1, -self._trust)

    def of_values(self, values: Sequence[Array]) -> Array:
        true, labelled, rest = self._placed(values)
        correction = np.where(self._trust > 0, self._trust * (labelled - rest), 0)
        return np.asarray((true - correction).clip(*self._bounds))

    def trials(self) -> Sequence[Array]:
        true = self.operands[0]
        return [true.placed(true.trials)]

    @lazy
    def unseen_variance(self) -> Array:
        """That of one more labelled unit, on which the two labels disagree as far as they can.

        A good proxy may show no disagreement at all. Two values with a variance and a skewness lie
        √(variance × (4 + skewness²)) apart, which is exact for a pass or fail, and a typical flip
        for anything else. It is never more than the true labels alone would allow for.
        """
        true, _, rest = self.operands
        own, of_rest = (side.placed(_squared_range(side)) for side in (true, rest))
        of_one_unit = np.fmax(own, of_rest) / true.placed(true.effective_units) ** 2
        of_truth = self._variances[0]
        disagreeing = np.where(of_truth > 0, np.minimum(of_one_unit, of_truth), of_one_unit)
        in_labelled = np.fmax(disagreeing * (self._trust > 0), self._unseen_in_truth)
        return np.asarray(in_labelled + self._trust**2 * self._unseen_in_rest)

    @property
    def _unseen_in_truth(self) -> Array:
        return self.operands[0].placed(self.operands[0].allowance.unseen_variance)

    def notes(self, statistic: Any) -> Notes:
        true, (of_truth, of_gap, covariance) = self.operands[0], self._variances
        left = (
            of_truth
            - 2 * self._trust * covariance
            + self._trust**2 * (of_gap - self._unseen_in_rest)
        )
        gain = (of_truth + self._unseen_in_truth) / (left + self.unseen_variance) - 1
        worth = np.nan_to_num(true.placed(true.effective_units) * gain, posinf=0).round().clip(0)
        is_worthless = (worth == 0) & ~np.isnan(self._value)
        own = {Remark.PROXY_WORTH: worth, Remark.PROXY_WORTHLESS: is_worthless}
        return {**super().notes(statistic), **own}


def _squared_range(side: Operand) -> Array:
    """That of a unit's effect, times the number of units."""
    is_bucketed = side.influence.design.dependence.bucketed
    units, skew = side.effective_units, side.influence.skew() if is_bucketed else side.squares.skew
    skew = np.zeros(1) if skew is None else np.nan_to_num(skew)
    return np.asarray(units * side.squares.total * (4 + units * skew**2))
