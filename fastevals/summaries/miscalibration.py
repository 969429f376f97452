"""How far probabilities are from the rates that they claim: ECE and the calibration slope."""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastevals._estimates import Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import PROBABILITIES, Reads
from fastevals.design.influence import Influence, KnownInfluence, by_group
from fastevals.kernels.coding.codes import compact, joined, sum_by
from fastevals.kernels.means.logistic import Line, fitted_line
from fastevals.kernels.means.terms import EPSILON
from fastevals.kernels.resampling.draws import Draws, weights_of
from fastevals.runtime.blocks import segment_of_each
from fastevals.summaries.base import Items, Resampler, Statistic, Summary, Values

# By simulation: enough for one or two rows in a class, and little wider for 15 in each.
_SHARE_OF_IMPLIED = 0.8


class _Reweighted(Summary[Any]):
    """Of one statistic, which can be worked out again under any weights of the rows."""

    @abstractmethod
    def value_under(self, weights: Array) -> Array:
        """From rows by replicates, groups by replicates."""

    @lazy
    def _group(self) -> Array:
        return segment_of_each(self.design.offsets)

    @lazy
    def _mass(self) -> Array:
        """Rows by 1."""
        return (np.ones(self.design.size) if self.design.mass is None else self.design.mass)[
            :, None
        ]

    def _totals(self, by_row: Array) -> Array:
        return np.asarray(np.add.reduceat(by_row, self.design.offsets[:-1]))

    @lazy
    def _value(self) -> Array:
        return self.value_under(self._mass)

    def value(self, statistic: Any) -> Array:
        return self._value[:, None]

    def resampler(self, statistics: Sequence[Any], with_influence: bool) -> Resampler[Values[Any]]:
        units = self.design.units

        def resample(draws: Draws) -> Values[Any]:
            drawn = weights_of(draws, units.of_row).astype(float)
            weights = drawn if units.row_weight is None else drawn * units.row_weight[:, None]
            values = self.value_under(weights)[:, None]
            return Values(lambda _: values)

        return Resampler(resample, 8 * self.design.size, 32 * self.design.size)


@dataclass(frozen=True, eq=False)
class CalibrationError(Statistic):
    """Over `bins` of equal width, each of which holds its upper edge."""

    bins: int
    reads: Reads = field(default=PROBABILITIES, kw_only=True)

    @property
    def summary_key(self) -> Hashable:
        return CalibrationError, self.bins, self.reduce

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "BinnedGaps":
        return BinnedGaps(items, self.bins)


class BinnedGaps(_Reweighted):
    """A cell is one group's rows in one bin."""

    def __init__(self, items: Items, bins: int) -> None:
        super().__init__(items)
        (outcome, probability), design = self.inputs.columns, self.design
        self._gaps = np.subtract(probability, outcome, dtype=float)
        bin_of_row = np.linspace(0, 1, bins + 1)[1:-1].searchsorted(probability)
        keys = joined((design.group_of_row, design.groups), (bin_of_row, bins))
        cells, self._cell_of_row = compact(*keys)
        self._group_of_cell = cells // bins

    def _by_cell(self, by_row: Array) -> Array:
        return sum_by(self._cell_of_row, by_row, len(self._group_of_cell))

    def value_under(self, weights: Array) -> Array:
        gaps = np.abs(self._by_cell(weights * self._gaps[:, None]))
        by_groups = sum_by(self._group_of_cell, gaps, self.design.groups)
        return np.asarray(by_groups / self._totals(weights))

    def influence(self, statistic: CalibrationError) -> Influence:
        signs = np.sign(self._by_cell(self._mass * self._gaps[:, None]))[self._cell_of_row, 0]
        effects = signs * self._gaps - self._value[self._group, 0]
        effects /= self._totals(self._mass)[self._group, 0]
        return KnownInfluence.of_rows(effects, self.design, self._value_of_noise)

    def _value_of_noise(self) -> Array:
        """What a calibrated model would be expected to show: each bin's mean absolute noise."""
        units, cells = self.design.units, len(self._group_of_cell)
        means = self._by_cell(self._mass * self._gaps[:, None]) / self._by_cell(self._mass)
        # A small bin may lack the rare outcome, so its noise is at least what its claims imply.
        probability = self.inputs.prediction.astype(float)
        weights = self._mass[:, 0] * (1 if self.design.weight is None else self.design.weight)
        claimed = np.bincount(self._cell_of_row, weights * probability * (1 - probability), cells)
        residuals = self._gaps - means[self._cell_of_row, 0]
        if units.members is None:
            seen = np.bincount(self._cell_of_row, weights * residuals**2, cells)
        else:
            parts, part = compact(*joined((units.members, len(units)), (self._cell_of_row, cells)))
            squares = np.bincount(part, self._mass[:, 0] * residuals) ** 2
            seen = np.bincount(parts % cells, squares, cells)
        noise = np.bincount(self._group_of_cell, np.sqrt(np.maximum(seen, claimed) * 2 / math.pi))
        return by_group(noise / self._totals(self._mass)[:, 0])


@dataclass(frozen=True, eq=False)
class CalibrationSlope(Statistic):
    reads: Reads = field(default=PROBABILITIES, kw_only=True)

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "Recalibration":
        probability = items.inputs.prediction
        flags = {Remark.INFINITE_LOGITS: (probability == 0) | (probability == 1)}
        return Recalibration(Items(replace(items.inputs, flags=flags), items.design))


class Recalibration(_Reweighted):
    """The logistic regression of the outcome on the logit of its probability (Cox, 1958)."""

    @lazy
    def _logits(self) -> Array:
        probability = self.inputs.prediction.astype(float).clip(EPSILON, 1 - EPSILON)
        return np.asarray(np.log(probability) - np.log1p(-probability))

    def _fit(self, weights: Array) -> Line:
        weights = np.ascontiguousarray(weights)
        return fitted_line(self._logits, self.inputs.truth, weights, self.design.offsets)

    @lazy
    def _of_rows(self) -> Line:
        return self._fit(self._mass)

    def value_under(self, weights: Array) -> Array:
        return (self._of_rows if weights is self._mass else self._fit(weights)).slope

    @lazy
    def _fitted(self) -> Array:
        intercept, slope = (each[self._group, 0] for each in self._of_rows[:2])
        return np.asarray(1 / (1 + np.exp(-intercept - slope * self._logits)))

    @lazy
    def _pull(self) -> Array:
        """The change in the slope per unit of a row's weighted residual."""
        centre, information = (each[self._group, 0] for each in self._of_rows[2:])
        return np.asarray((self._logits - centre) / information)

    def influence(self, statistic: CalibrationSlope) -> Influence:
        effects = (self.inputs.truth - self._fitted) * self._pull
        return _SlopeInfluence(KnownInfluence.of_rows(effects, self.design), self._hidden_variance)

    def _hidden_variance(self) -> Array:
        """What the residuals of a fit to few rows hide.

        Each row draws the line toward itself, which HC3 undoes. And a few rows may include no
        surprising outcome, so the variance is at least most of what the fitted chances imply.
        """
        mass, fitted, outcome = self._mass[:, 0], self._fitted, self.inputs.truth
        weight = 1 if self.design.weight is None else self.design.weight
        noise, squared_pull = fitted * (1 - fitted), self._pull**2
        by_intercept = 1 / self._totals(mass * noise)[self._group]
        by_slope = squared_pull * self._of_rows.information[self._group, 0]
        leverage = weight * noise * (by_intercept + by_slope)
        squares = mass * weight * (outcome - fitted) ** 2 * squared_pull
        # With the other outcome, a row would weigh what the rows of that class do.
        negative, positive = (self._mean_weight(outcome == code)[self._group] for code in (0, 1))
        implied = mass * noise * ((1 - fitted) * positive + fitted * negative) * squared_pull
        unhidden = self._totals(squares / (1 - leverage) ** 2)
        variance = np.fmax(unhidden, _SHARE_OF_IMPLIED * self._totals(implied))
        seen = self._totals(squares) * self.design.dependence.row_correction(
            self.design.rows_per_group
        )
        return by_group(np.fmax(variance - seen, 0))

    def _mean_weight(self, is_chosen: Array) -> Array:
        rows = is_chosen * (1.0 if self.design.count is None else self.design.count)
        return np.asarray(self._totals(is_chosen * self._mass[:, 0]) / self._totals(rows))


class _SlopeInfluence(Influence):
    def __init__(self, seen: Influence, hidden_variance: Callable[[], Array]) -> None:
        super().__init__(seen.design)
        self._seen, self._hidden_variance = seen, hidden_variance

    def values(self, label: int) -> Array | None:
        return self._seen.values(label)

    def unseen_variance(self) -> Array:
        return self._hidden_variance()
