"""The expected calibration error: the mean gap, in bins, between probabilities and rates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import PROBABILITIES, Inputs, Reads
from fastevals.design.dependence import bessel
from fastevals.design.design import Design
from fastevals.design.influence import Influence, Squares, by_group
from fastevals.kernels.coding.codes import compact, joined, sum_by
from fastevals.kernels.resampling.draws import Draws
from fastevals.summaries.base import Items, Reduce, Statistic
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
from fastevals.summaries.reweighted import Effects, Reweighted

_GAP_POWERS = 4  # from 0 to 3
_ROUNDING = 1e-14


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
