"""Formulas of means, and their influence from sums of products alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from itertools import combinations_with_replacement
from operator import add
from typing import Any, NamedTuple

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.design.influence import Influence, Squares
from fastevals.design.leverage import Leverage, WeightSums
from fastevals.kernels.intervals import elementwise, skew_of_mean
from fastevals.kernels.means.moments import Product
from fastevals.kernels.means.terms import CENTRED, Term
from fastevals.summaries.base import Statistic
from fastevals.summaries.derivatives import slopes_of

UNITS: Product = ()
WEIGHT: Product = (0,)
# Of a tp, fp, fn and tn. By simulation, two models need allow for only part of so large a row.
_PART_OF_A_MISS = np.array([0, 0, 0.6, 0])

Gradient = dict[int, Array]
"""The change in a value per unit of each entry of x."""


class Feature(NamedTuple):
    term: Term
    parameter: float = 0.0


@dataclass(frozen=True, eq=False)
class MeanFormula(Statistic):
    """`formula` of the means of `features`, times the total weight if `summed`.

    `is_share` marks a mean of numbers in [0, 1], and `is_proportion` one of only 0 and 1.
    The means of the features `beside` the formula's own tell its `unseen_effects`.
    """

    features: tuple[Feature, ...]
    formula: Callable[..., Array] = np.positive
    summed: bool = False
    is_share: bool = field(default=False, kw_only=True)
    is_proportion: bool = field(default=False, kw_only=True)
    beside: tuple[Feature, ...] = field(default=(), kw_only=True)

    def unseen_effects(self, sums: "Sums") -> Array | None:
        """How far down and how far up one row that the rows may lack would move the value."""
        return None


def features_of(statistics: Sequence[MeanFormula]) -> list[Feature]:
    return sorted({feature for one in statistics for feature in one.features + one.beside})


def _entries(statistic: MeanFormula, features: Sequence[Feature]) -> list[int]:
    return [1 + features.index(feature) for feature in statistic.features]


def products_for(
    statistics: Sequence[MeanFormula], features: Sequence[Feature], with_influence: bool
) -> list[Product]:
    """The sums that these formulas need. Entry 0 of x is the weight, and () counts units."""
    entries = tuple(tuple(_entries(statistic, features)) for statistic in statistics)
    beside = {(1 + features.index(feature),) for one in statistics for feature in one.beside}
    return [*_products_of(entries, with_influence), *sorted(beside)]


@lru_cache(maxsize=64)
def _products_of(by_formula: tuple[tuple[int, ...], ...], with_influence: bool) -> list[Product]:
    needed: set[Product] = set()
    for of_terms in by_formula:
        entries = sorted([0, *of_terms])
        for degree in range(3) if with_influence else [1]:
            needed.update(combinations_with_replacement(entries, degree))
        for entry in entries[1:] if with_influence else []:
            needed.update(combinations_with_replacement([0, entry], 3))
    return sorted(needed)


@dataclass(eq=False)
class Sums:
    """Sums over units of products of x = w (1, z1, z2, ...), as groups by 1 by replicates.

    Each z is a feature less its pivot. `total` is the weight that a sum of losses is scaled to.
    """

    features: Sequence[Feature]
    pivots: Array
    products: Mapping[Product, Array]
    total: Array
    design: Design

    def _formula(self, statistic: MeanFormula) -> Callable[..., Array]:
        if statistic.summed:
            return lambda *means: statistic.formula(*means) * self.total
        return statistic.formula

    def mean(self, feature: Feature) -> Array:
        place = self.features.index(feature)
        return np.asarray(self.products[1 + place,] / self.products[WEIGHT] + self.pivots[place])

    def _means(self, statistic: MeanFormula) -> list[Array]:
        return list(map(self.mean, statistic.features))

    def value(self, statistic: MeanFormula) -> Array:
        return self._formula(statistic)(*self._means(statistic))

    def influence(self, statistic: MeanFormula) -> Influence:
        return MeansInfluence(self, statistic)

    def gradient(self, statistic: MeanFormula) -> Gradient:
        weight, formula = self.products[WEIGHT], self._formula(statistic)
        if formula is np.positive:
            slopes: Any = [np.reciprocal(weight, dtype=float)]
        else:
            slopes = slopes_of(formula, self._means(statistic)) / weight
        by_term = dict(zip(_entries(statistic, self.features), slopes, strict=True))
        moved = reduce(add, [slope * self.products[j,] for j, slope in by_term.items()])
        return {0: -moved / weight, **by_term}

    def skew(self, j: int) -> Array:
        """That of the influence values of entry j's mean."""
        products = (0,), (0, 0), (0, 0, 0), (j,), (0, j), (0, 0, j), (j, j), (0, j, j), (j, j, j)
        return elementwise(skew_of_mean, tuple(map(self.products.__getitem__, products)))


class MeansInfluence(Influence):
    """A unit's influence is its x times the gradient, which `times_units` works out if it can."""

    def __init__(
        self,
        sums: Sums,
        statistic: MeanFormula,
        times_units: Callable[[Gradient], Array | None] = lambda gradient: None,
        bias: Callable[[], Array | None] = lambda: None,
    ) -> None:
        super().__init__(sums.design)
        self._sums, self._statistic, self._times_units = sums, statistic, times_units
        self._bias = bias

    @lazy
    def _gradient(self) -> Gradient:
        return self._sums.gradient(self._statistic)

    @lazy
    def _skews(self) -> dict[int, Array]:
        """By entry of x. That of a centred term would depend on where it was centred."""
        features = self._sums.features
        entries = (j for j in self._gradient if j and features[j - 1].term not in CENTRED)
        return {entry: self._sums.skew(entry) for entry in entries}

    def _correction(self) -> Array:
        if self._statistic.is_proportion:
            return np.ones(1)
        return self.design.dependence.row_correction(self._sums.products[UNITS])

    def trials(self) -> Sequence[Array]:
        sums = self._sums.products
        return [sums[WEIGHT] ** 2 / sums[0, 0]] if self._statistic.is_share else []

    def values(self, label: int) -> Array | None:
        scale = np.sqrt(self._correction())
        return self._times_units({entry: slope * scale for entry, slope in self._gradient.items()})

    def squares(self) -> Squares:
        slopes, sums = self._gradient, self._sums.products
        terms = []
        for i, j in combinations_with_replacement(sorted(slopes), 2):
            term = slopes[i] * sums[i, j] * slopes[j]
            terms.append(term if i == j else term + term)
        skew = next(iter(self._skews.values()), None) if len(slopes) == 2 else None
        return Squares(np.maximum(reduce(add, terms), 0) * self._correction(), skew, sums[UNITS])

    def leverage(self) -> Leverage:
        products = self._sums.products
        return Leverage.of(WeightSums(*(products[(0,) * power] for power in (1, 2, 3, 0))))

    @lazy
    def _unseen_effects(self) -> Array | None:
        return self._statistic.unseen_effects(self._sums)

    def possible_bias(self) -> Array | None:
        return self._bias() if self._unseen_effects is None else -self._unseen_effects

    def outcome_effects(self) -> Array | None:
        if (effects := self._unseen_effects) is None:
            return None
        return np.asarray(np.multiply.outer(_PART_OF_A_MISS, effects[1])[..., None])

    def tail_skew(self) -> Array | None:
        if self._statistic.is_proportion:  # whose interval allows for its skew
            return None
        if len(self._gradient) > 2 and not self.design.dependence.rows_are_units:
            return None if self.values(0) is None else super().squares().skew
        signed = [skew * np.sign(self._gradient[entry]) for entry, skew in self._skews.items()]
        return reduce(larger_in_size, signed) if signed else np.zeros(1)


def larger_in_size(first: Array, second: Array) -> Array:
    return np.where(np.isnan(first) | (np.abs(second) > np.abs(first)), second, first)
