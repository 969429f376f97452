"""How far probabilities are from the rates that they claim.

The expected calibration error is their mean gap in bins. The calibration slope is how far their
logits would have to be stretched to fit the outcomes.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import PROBABILITIES, Inputs, Reads
from fastevals.design.dependence import bessel
from fastevals.design.design import Design
from fastevals.design.influence import Influence, KnownInfluence, Squares, by_group
from fastevals.kernels.coding.codes import compact, joined, sum_by
from fastevals.kernels.means.logistic import LINE_SUMS, Line, fitted_line, line_sums, stepped
from fastevals.kernels.means.terms import EPSILON
from fastevals.kernels.resampling.draws import Draws, weights_of
from fastevals.runtime.blocks import Blocks, segment_of_each
from fastevals.summaries.base import (
    Fold,
    FurtherPass,
    Items,
    Outline,
    Passes,
    Reduce,
    Replicates,
    Resampler,
    RowInfluence,
    Statistic,
    Step,
    Summary,
)
from fastevals.summaries.merging import (
    NO_SEGMENTS,
    Destination,
    Mergeable,
    Part,
    Retention,
    Stored,
    design_of_cells,
    require,
)
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.recentred import Recentred

_GAP_POWERS = 4  # from 0 to 3
_ROUNDING = 1e-14
# By simulation: enough for one or two rows in a class, and little wider for 15 in each.
_SHARE_OF_IMPLIED = 0.8
_MOST_BLUR = 0.1  # of the variance of the logits, in the squared widths of their bins
# A step leaves an error of about its square, so none need follow one this small.
_LAST_STEP, _MOST_PASSES = 1e-6, 20
_MOST_LOGIT = math.log1p(-EPSILON) - math.log(EPSILON)

Effects = Callable[[Array, Array, Array], Array]
"""That of a unit of weight in each item, given its group and its two inputs. It must pickle."""


@dataclass(frozen=True)
class _RowEffects(RowInfluence):
    effects: Effects
    factors: Array  # by group

    def of(self, items: Items, groups: Array) -> Iterator[Array]:
        group = groups[segment_of_each(items.design.offsets)]
        effects = self.effects(group, *items.inputs.columns)
        yield effects * self.factors[group] * items.design.mean_weight(1)


def _mass_of(design: Design) -> Array:
    """Rows by 1."""
    return np.ones((design.size, 1)) if design.mass is None else design.mass[:, None]


class Reweighted(Summary[Any]):
    """Of one statistic, which can be worked out again under any weights of the rows."""

    @abstractmethod
    def value_under(self, weights: Array, draws: Draws | None = None) -> Array:
        """From rows by replicates, groups by replicates. Any `draws` are behind the weights."""

    @property
    @abstractmethod
    def _effects(self) -> Effects: ...

    def _item_influence(self, bias: Callable[[], Array | None] = lambda: None) -> Influence:
        effects = self._effects(self._group, *self.inputs.columns)
        return KnownInfluence.of_rows(effects, self.design, bias)

    def row_influence(self, statistic: Any, as_units: bool) -> RowInfluence:
        rows = self.design.rows_per_group
        return _RowEffects(self._effects, np.sqrt(bessel(rows)) if as_units else np.ones(len(rows)))

    @lazy
    def _group(self) -> Array:
        return segment_of_each(self.design.offsets)

    @lazy
    def _mass(self) -> Array:
        return _mass_of(self.design)

    def _totals(self, by_row: Array) -> Array:
        return np.asarray(np.add.reduceat(by_row, self.design.offsets[:-1]))

    @lazy
    def _value(self) -> Array:
        return self.value_under(self._mass)

    def value(self, statistic: Any) -> Array:
        return self._value[:, None]

    def resampler(
        self, statistics: Sequence[Any], with_influence: bool
    ) -> Resampler[Replicates[Any]]:
        units = self.design.units

        def resample(draws: Draws) -> Replicates[Any]:
            drawn = weights_of(draws, units.of_row).astype(float)
            weights = drawn if units.row_weight is None else drawn * units.row_weight[:, None]
            values = self.value_under(weights, draws)[:, None]
            return Replicates(lambda _: values)

        return Resampler(resample, 8 * self.design.size, 32 * self.design.size)


@dataclass(frozen=True)
class GapsInBins(Reduce):
    """Each row as its bin, and its probability less its outcome, after any `earlier` step.

    The `bins` are of equal width, and each holds its upper edge.
    """

    bins: int
    earlier: Reduce | None = None

    @property
    def key(self) -> str:
        return f"{self.bins} bins" + (f" of {self.earlier.key}" if self.earlier else "")

    def __call__(self, rows: Items) -> Items:
        outcome, probability = (self.earlier(rows) if self.earlier else rows).inputs.columns
        its_bin = np.linspace(0, 1, self.bins + 1)[1:-1].searchsorted(probability)
        gaps = np.subtract(probability, outcome, dtype=float)
        return Items(Inputs.of(its_bin, gaps), rows.design)


@dataclass(frozen=True, eq=False, kw_only=True)
class CalibrationError(Statistic):
    reduce: GapsInBins
    reads: Reads = PROBABILITIES

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "BinnedGaps":
        return BinnedGaps(items, self.reduce.bins)

    @property
    def mergeable(self) -> "type[TalliedGaps]":
        return TalliedGaps


class BinnedGaps(Reweighted):
    """A cell is one group's items in one bin."""

    def __init__(self, items: Items, bins: int) -> None:
        super().__init__(items)
        self.bins = bins

    @lazy
    def _cells(self) -> tuple[Array, Array]:
        """Each cell's group times the bins plus its bin, and each item's cell."""
        groups = self.design.group_of_row, self.design.groups
        return compact(*joined(groups, (self.inputs.truth, self.bins)))

    def _by_cell(self, by_item: Array) -> Array:
        cells, cell_of_item = self._cells
        return sum_by(cell_of_item, by_item, len(cells))

    def _of_groups(self, by_cell: Array) -> Array:
        cells, _ = self._cells
        return sum_by(cells // self.bins, by_cell, self.design.groups)

    def _gap_sums(self, weights: Array, draws: Draws | None = None) -> Array:
        return self._by_cell(weights * self.inputs.prediction[:, None])

    def value_under(self, weights: Array, draws: Draws | None = None) -> Array:
        gaps = self._of_groups(np.abs(self._gap_sums(weights, draws)))
        return np.asarray(gaps / self._totals(weights))

    @lazy
    def _signs(self) -> Array:
        return np.asarray(np.sign(self._gap_sums(self._mass))[:, 0])

    @lazy
    def _weights(self) -> Array:
        return self._totals(self._mass)[:, 0]

    @property
    def _effects(self) -> Effects:
        of_cells, of_groups = (self._cells[0], self._signs), (self._value[:, 0], self._weights)
        return partial(_gap_effects, self.bins, *of_cells, *of_groups)

    def influence(self, statistic: CalibrationError) -> Influence:
        return self._item_influence(self._noise)

    def _by_squared_weight(self, power: int) -> Array:
        """For each item, Σw² times this power of the gap, over the rows that it stands for."""
        weights = self._mass[:, 0] * self.design.mean_weight(1)
        return np.asarray(weights * self.inputs.prediction**power)

    def _scatter(self, centres: Array) -> Array:
        """For each item, Σw² times the squared distance of the gap from its centre."""
        total, first, second = map(self._by_squared_weight, range(3))
        return np.asarray(np.maximum(second - 2 * centres * first + centres**2 * total, 0))

    def _noise(self) -> Array:
        """What a calibrated model would be expected to show: each bin's mean absolute noise."""
        units, (cells, cell) = self.design.units, self._cells
        means = (self._gap_sums(self._mass) / self._by_cell(self._mass))[cell, 0]
        # A small bin may lack the rare outcome, so its noise is at least what its claims imply.
        claimed = np.bincount(cell, np.abs(self._by_squared_weight(1)) - self._by_squared_weight(2))
        if units.members is None:
            seen = np.bincount(cell, self._scatter(means))
        else:
            parts, part = compact(*joined((units.members, len(units)), (cell, len(cells))))
            squares = np.bincount(part, self._mass[:, 0] * (self.inputs.prediction - means)) ** 2
            seen = np.bincount(parts % len(cells), squares)
        noise = np.sqrt(np.maximum(seen, claimed) * 2 / math.pi)
        return by_group(self._of_groups(noise[:, None])[:, 0] / self._weights)


def _gap_effects(
    bins: int, cells: Array, signs: Array, values: Array, weights: Array,
    group: Array, its_bin: Array, gaps: Array,
) -> Array:  # fmt: skip
    """A row's gap, with the sign of its cell's, less its group's value."""
    sign = signs.take(cells.searchsorted(group * bins + its_bin), mode="clip")
    return np.asarray((sign * gaps - values[group]) / weights[group])


@dataclass(eq=False)
class TalliedGaps(BinnedGaps, Mergeable[Any]):
    """The gaps of rows that are gone, with nothing lost. An item is one sign of one segment's bin.

    `keys` ascend, in mixed radix over those three with the segment first. `sums` is items by
    powers of the gap by powers of the weight.
    """

    segments: Design
    bins: int
    keys: Array
    sums: Array

    kind = "gaps"

    @lazy
    def design(self) -> Design:  # type: ignore[override]
        return design_of_cells(self.segments, self.keys // (2 * self.bins), self.sums[:, 0])

    @lazy
    def inputs(self) -> Inputs:  # type: ignore[override]
        total, gaps = self._powers(1)[:2]
        return Inputs.of(self.keys // 2 % self.bins, gaps / np.maximum(total, np.finfo(float).tiny))

    def _powers(self, of_weight: int) -> Array:
        """Powers of the gap by items. Without weights, one sum serves for every power of them."""
        return self.sums[:, :, min(of_weight, self.sums.shape[2] - 1)].T

    def _by_squared_weight(self, power: int) -> Array:
        return np.asarray(self._powers(2)[power])

    def _gap_sums(self, weights: Array, draws: Draws | None = None) -> Array:
        """Independent rows differ within an item, so in its replicates their sum varies more."""
        sums = super()._gap_sums(weights)
        if draws is None or not self.design.dependence.rows_are_units:
            return sums
        variances = self._by_cell(self._scatter(self.inputs.prediction)[:, None])
        return np.random.default_rng(draws.keys[:3]).normal(sums, np.sqrt(variances))

    def influence(self, statistic: CalibrationError) -> Influence:
        if not self.design.dependence.rows_are_units:
            return super().influence(statistic)
        (_, cell), rows = self._cells, self.design.rows_per_group
        sign, less = self._signs[cell], -self._value[self._group, 0]

        def sum_of(power: int) -> Array:
            """By the binomial theorem, from the sums of the powers of the gaps."""
            terms = [
                math.comb(power, k) * sign**k * less ** (power - k) * self._powers(power)[k]
                for k in range(power + 1)
            ]
            total, size = self._totals(np.sum(terms, 0)), self._totals(np.abs(terms).sum(0))
            factor = (np.sqrt(bessel(rows)) / self._weights) ** power
            return by_group(np.where(np.abs(total) > _ROUNDING * size, total, 0) * factor)

        squares = Squares.of_powers(sum_of(2), sum_of(3), by_group(rows))
        return _SummedInfluence(squares, self.design, self._noise)

    @classmethod
    def empty(cls, statistics: Sequence[CalibrationError], retention: Retention) -> Self:
        sums = np.empty((0, _GAP_POWERS, retention.powers))
        return cls(NO_SEGMENTS, statistics[0].reduce.bins, np.empty(0, np.int64), sums)

    def of_batch(self, items: Items, statistics: Sequence[Any], seed: int) -> Self:
        (its_bin, gaps), design = items.inputs.columns, items.design
        digits = (design.group_of_row, design.groups), (its_bin, self.bins), (gaps < 0, 2)
        keys, item = compact(*joined(*digits))
        sums = np.empty((len(keys), *self.sums.shape[1:]))
        for of_weight in range(sums.shape[2]):
            terms = design.mean_weight(of_weight) * (1 if design.count is None else design.count)
            for of_gap in range(_GAP_POWERS):
                sums[:, of_gap, of_weight] = np.bincount(item, terms)
                terms *= gaps
        return replace(self, segments=design.of_groups(), keys=keys.astype(np.int64), sums=sums)

    @classmethod
    def merge(cls, parts: Sequence[Part[Self]], destination: Destination) -> Self:
        first, width = parts[0].summary, 2 * parts[0].summary.bins
        keys = [p.places[p.summary.keys // width] * width + p.summary.keys % width for p in parts]
        distinct, item = np.unique(np.concatenate(keys), return_inverse=True)
        sums = np.concatenate([part.rescaled(part.summary.sums) for part in parts])
        sums = sum_by(item, sums.reshape(len(sums), -1), len(distinct)).reshape(-1, *sums.shape[1:])
        kept = distinct >= 0
        return cls(destination.design, first.bins, distinct[kept], sums[kept])

    def stored(self) -> Stored:
        return Stored({"bins": self.bins}, {"keys": self.keys, "sums": self.sums})

    @classmethod
    def restored(cls, stored: Stored, segments: Design, retention: Retention) -> Self:
        bins, keys = int(stored.facts["bins"]), stored.arrays["keys"].astype(np.int64, casting="no")
        sums = stored.arrays["sums"].astype(float, casting="no")
        sums = sums.reshape(len(keys), _GAP_POWERS, retention.powers)
        in_order = bins > 0 and (np.diff(keys, prepend=-1) > 0).all()
        require(in_order and keys[-1] < 2 * bins * segments.size, "its bins and its groups")
        rows = np.bincount(keys // (2 * bins), sums[:, 0, 0])
        counted = np.array_equal(rows, segments.rows_per_group) and sums[:, 0, 0].min() >= 1
        require(counted and np.isfinite(sums).all() and sums[:, 0].min() >= 0, "its bins")
        return cls(segments, bins, keys, sums)


class _SummedInfluence(Influence):
    def __init__(self, squares: Squares, design: Design, bias: Callable[[], Array]) -> None:
        super().__init__(design)
        self._squares, self._bias = squares, bias

    def values(self, label: int) -> None:
        return None

    def squares(self) -> Squares:
        return self._squares

    def possible_bias(self) -> Array:
        return self._bias()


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
        self.sums[:, groups] += line_sums(line, _finite(logits), outcome, _mass_of(design), blocks)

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
