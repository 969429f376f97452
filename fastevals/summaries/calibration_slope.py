"""The calibration slope: how far the logits would have to be stretched to fit the outcomes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import PROBABILITIES, Inputs, Reads
from fastevals.design.dependence import bessel
from fastevals.design.influence import Influence, by_group
from fastevals.kernels.means.logistic import LINE_SUMS, Line, fitted_line, line_sums, stepped
from fastevals.kernels.means.terms import EPSILON
from fastevals.kernels.resampling.draws import Draws
from fastevals.runtime.blocks import Blocks
from fastevals.summaries.base import (
    Fold,
    FurtherPass,
    Items,
    Outline,
    Passes,
    Reduce,
    Statistic,
    Step,
    Summary,
)
from fastevals.summaries.merging import Mergeable
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.recentred import Recentred
from fastevals.summaries.reweighted import Effects, Reweighted, mass_of

# By simulation: enough for one or two rows in a class, and little wider for 15 in each.
_SHARE_OF_IMPLIED = 0.8
_MOST_BLUR = 0.1  # of the variance of the logits, in the squared widths of their bins
# A step leaves an error of about its square, so none need follow one this small.
_LAST_STEP, _MOST_PASSES = 1e-6, 20
_MOST_LOGIT = math.log1p(-EPSILON) - math.log(EPSILON)


def _as_logits(inputs: Inputs) -> Inputs:
    """Those of 0 and 1 are infinite, and any others are within what a fit takes."""
    outcome, probability = inputs.columns
    inside = probability.astype(float).clip(EPSILON, 1 - EPSILON)
    logits = np.log(inside) - np.log1p(-inside)
    logits[probability == 0], logits[probability == 1] = -np.inf, np.inf
    return Inputs.of(outcome, logits)


@dataclass(frozen=True, eq=False, kw_only=True)
class CalibrationSlope(Statistic):
    reads: Reads = PROBABILITIES
    reduce: Reduce | None = field(default=Step("logits", _as_logits))

    makes_passes = True

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "Recalibration":
        return Recalibration(items)

    @property
    def mergeable(self) -> type[Mergeable[Any]]:
        from fastevals.summaries.rankings.tallied import TalliedRanking

        return TalliedRanking

    def first_fold(self, outline: Outline) -> Callable[[], Fold] | None:
        from fastevals.summaries.rankings.in_passes import first_tally

        return first_tally(outline)

    def in_passes(self, statistics: Sequence[Self], outline: Outline) -> Passes:
        """The fit to a tally of the logits is so near that a step or two of Newton's ends it."""
        from fastevals.summaries.rankings.in_passes import ExactValues, zoomed

        coarse = _RecalibrationInBins((yield from zoomed([_hidden_overlap], outline)))
        line, is_settled = coarse.line, np.array(not coarse.widths.any())
        for _ in range(_MOST_PASSES):
            if (is_settled | np.isnan(line.slope)).all():
                break
            fold = yield FurtherPass(partial(_LineSums, line), "Fitting the slope")
            line, is_settled = stepped(line, fold.sums, _LAST_STEP)
        slope = np.where(is_settled, line.slope, np.nan)
        return Recentred(ExactValues(lambda _: slope, coarse), coarse)

    def of_merged(self, merged: Summary[Any]) -> "Recalibration":
        assert isinstance(merged, Ranking)
        return _RecalibrationInBins(merged)


def _finite(logits: Array) -> Array:
    return np.asarray(logits.clip(-_MOST_LOGIT, _MOST_LOGIT))


class Recalibration(Reweighted):
    """The logistic regression of the outcome on the logit of its probability (Cox, 1958)."""

    def __init__(self, items: Items) -> None:
        super().__init__(items)
        self._logits = _finite(self.inputs.prediction)

    def notes(self, statistic: CalibrationSlope) -> Notes:
        infinite = self.design.rows_in(np.isinf(self.inputs.prediction))
        return {Remark.INFINITE_LOGITS: by_group(infinite), **self.caveats}

    def _fit(self, weights: Array) -> Line:
        weights = np.ascontiguousarray(weights)
        return fitted_line(self._logits, self.inputs.truth, weights, self.design.offsets)

    @lazy
    def line(self) -> Line:
        return self._fit(self._mass)

    def value_under(self, weights: Array, draws: Draws | None = None) -> Array:
        return (self.line if weights is self._mass else self._fit(weights)).slope

    @lazy
    def _fitted(self) -> Array:
        return _chances(self.line, self._logits, self._group)

    @lazy
    def _pull(self) -> Array:
        return _pulls(self.line, self._logits, self._group)

    @property
    def _effects(self) -> Effects:
        return partial(_slope_effects, self.line)

    def influence(self, statistic: CalibrationSlope) -> Influence:
        return _SlopeInfluence(self._item_influence(), self._hidden_variance)

    def _hidden_variance(self) -> Array:
        """What the residuals of a fit to few rows hide.

        Each row draws the line toward itself, which HC3 undoes. And a few rows may include no
        surprising outcome, so the variance is at least most of what the fitted chances imply.
        """
        mass, fitted, outcome = self._mass[:, 0], self._fitted, self.inputs.truth
        weight = self.design.mean_weight(2) / self.design.mean_weight(1)
        noise, squared_pull = fitted * (1 - fitted), self._pull**2
        by_intercept = 1 / self._totals(mass * noise)[self._group]
        by_slope = squared_pull * self.line.information[self._group, 0]
        leverage = weight * noise * (by_intercept + by_slope)
        squares = mass * weight * (outcome - fitted) ** 2 * squared_pull
        # With the other outcome, a row would weigh what the rows of that class do.
        negative, positive = (self._mean_weight(outcome == code)[self._group] for code in (0, 1))
        implied = mass * noise * ((1 - fitted) * positive + fitted * negative) * squared_pull
        unhidden = self._totals(squares / (1 - leverage) ** 2)
        variance = np.fmax(unhidden, _SHARE_OF_IMPLIED * self._totals(implied))
        seen = self._totals(squares) * bessel(self.design.rows_per_group)
        return by_group(np.fmax(variance - seen, 0))

    def _mean_weight(self, is_chosen: Array) -> Array:
        rows = is_chosen * (1.0 if self.design.count is None else self.design.count)
        return np.asarray(self._totals(is_chosen * self._mass[:, 0]) / self._totals(rows))


def _chances(line: Line, logits: Array, group: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-line.intercept[group, 0] - line.slope[group, 0] * logits)))


def _pulls(line: Line, logits: Array, group: Array) -> Array:
    """The change in the slope per unit of a row's weighted residual."""
    return np.asarray((logits - line.centre[group, 0]) / line.information[group, 0])


def _slope_effects(line: Line, group: Array, outcome: Array, logits: Array) -> Array:
    at_rows = line, _finite(logits), group
    return np.asarray((outcome - _chances(*at_rows)) * _pulls(*at_rows))


class _RecalibrationInBins(Recalibration):
    """Of a tally of the logits. Once they are binned, each is taken at the middle of its bin."""

    def __init__(self, tally: Ranking) -> None:
        (outcome, least), greatest = tally.inputs.columns, tally.greatest_scores
        self.caveats = tally.caveats
        self.widths = _finite(greatest) - _finite(least)
        super().__init__(Items(Inputs.of(outcome, least + self.widths / 2), tally.design))

    def error_bound(self, statistic: CalibrationSlope) -> Array | None:
        """Twice the first-order effect of moving each row to the worse edge of its bin.

        That holds only while the bins are narrow beside the spread of the logits.
        """
        if not self.caveats:
            return None
        fitted, mass, widths = self._fitted, self._mass[:, 0], self.widths
        slope, information = (by[self._group, 0] for by in (self.line.slope, self.line.information))
        most_noise = np.fmin(fitted * (1 - fitted) * np.exp(np.abs(slope) * widths / 2), 0.25)
        by_residual = np.abs(self.inputs.truth - fitted) / information
        bound = self._totals(
            mass * widths * (by_residual + most_noise * np.abs(slope * self._pull))
        )
        blur = self._totals(mass * most_noise * widths**2 / information)
        return by_group(np.where(blur <= _MOST_BLUR, bound, np.inf))


def _hidden_overlap(tally: Ranking) -> Array:
    """Classes that seem apart may overlap inside the step of the curve where they meet."""
    (tp, fp, offsets), slope = tally.curve, _RecalibrationInBins(tally).line.slope[:, 0]
    mixed = np.append((np.diff(tp) > 0) & (np.diff(fp) > 0), False) * np.arange(1, len(tp) + 1)
    step = np.maximum.reduceat(mixed, offsets[:-1]) - 1 - offsets[:-1]
    return np.where(np.isnan(slope), np.maximum(step, -1), -1)


class _LineSums(Fold):
    """What a step of Newton's takes from the rows."""

    def __init__(self, line: Line) -> None:
        self._line, self.sums = line, np.zeros((LINE_SUMS, *line.slope.shape))

    def add(self, items: Items, groups: Array) -> None:
        (outcome, logits), design = items.inputs.columns, items.design
        line, blocks = Line(*(field[groups] for field in self._line)), Blocks(design.offsets)
        self.sums[:, groups] += line_sums(line, _finite(logits), outcome, mass_of(design), blocks)

    def absorb(self, later: Self) -> None:
        self.sums += later.sums


class _SlopeInfluence(Influence):
    def __init__(self, seen: Influence, hidden_variance: Callable[[], Array]) -> None:
        super().__init__(seen.design)
        self._seen, self._hidden_variance = seen, hidden_variance

    def values(self, label: int) -> Array | None:
        return self._seen.values(label)

    def unseen_variance(self) -> Array:
        return self._hidden_variance()
