"""Moments made from rows, in one pass."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import Inputs
from fastevals.design.batches import run_batches
from fastevals.design.design import Design
from fastevals.design.influence import Difference, Influence, Squares, by_group
from fastevals.design.sampler import Sampler
from fastevals.kernels.classes.confusion import weight_powers
from fastevals.kernels.means.moments import (
    Combination,
    Product,
    TermColumns,
    combined_terms,
    gap_power_sums,
    sum_products,
    term_totals,
)
from fastevals.kernels.means.terms import EPSILON, Term
from fastevals.runtime.memory import empty
from fastevals.summaries.base import Items
from fastevals.summaries.class_probabilities import RULES_OUT
from fastevals.summaries.moments.summary import FIRST_CENTRE, PIVOT, PREDICTION_CENTRE, Moments
from fastevals.summaries.moments.sums import (
    CENTRED,
    ON_ERROR,
    UNITS,
    WEIGHT,
    Feature,
    MeansInfluence,
    features_of,
    products_for,
)

if TYPE_CHECKING:
    from fastevals.summaries.moments.means import OfMeans

_PROBES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
# A mean this many times the typical loss has lost digits that a difference of two may need.
_SWAMPING = 1e6
_MIDDLE = len(_PROBES) // 2


class RowMoments(Moments):
    def __init__(self, items: Items, statistics: Sequence["OfMeans"]) -> None:
        super().__init__(items)
        self.features, offsets = features_of(statistics), self.design.offsets
        needed = products_for(statistics, self.features, with_influence=True)
        pairs = [product for product in needed if len(set(product)) == 2 and 0 not in product]
        self._terms = _pivoted(_centred(self.inputs, offsets, self.features), offsets, pairs)
        self.constants, self._pairs = self._terms.constants, pairs
        by_rows = self.design.dependence.rows_are_units
        self.sums = self._sums_of(_sum_rows(self._terms, self.design, pairs) if by_rows else None)
        firsts = (self.sums.products[1 + j,] for j in range(len(self.features)))
        if not all(math.isfinite(first.sum()) for first in firsts):
            self.inputs.verify()

    def sums_over(self, groups: "RowMoments") -> dict[Product, Array]:
        """The sums that this one group has, over each of the `groups` of its rows."""
        constants = self.constants.repeat(groups.design.groups, axis=0)
        terms = TermColumns(
            groups.inputs.truth, groups.inputs.prediction, self._terms.terms, constants
        )
        return _sum_rows(terms, groups.design, self._pairs)

    @lazy
    def unit_vectors(self) -> Array:
        units = self.design.units
        x = empty((1 + len(self.features), len(units)))
        x[0] = weight_powers(units.of_row, len(units), units.row_weight, None, 1)[:, 0]
        term_totals(self._terms, self.design.offsets, units.row_weight, units.members, x[1:])
        return x

    def _vectors_of(self, units: slice) -> Array:
        """Rows are too many to keep every term of, so a block's terms are worked out again."""
        design, (y, p, terms, constants) = self.design, self._terms
        if not design.dependence.rows_are_units:
            return super()._vectors_of(units)
        first, last = design.offsets.searchsorted([units.start + 1, units.stop]).tolist()
        offsets = design.offsets[first - 1 : last + 1].clip(units.start, units.stop) - units.start
        weight = None if design.weight is None else design.weight[units]
        x = empty((1 + len(terms), units.stop - units.start))
        x[0] = 1 if weight is None else weight
        block = TermColumns(y[units], p[units], terms, constants[first - 1 : last])
        term_totals(block, offsets, weight, None, x[1:])
        return x

    def influence(self, statistic: "OfMeans") -> Influence:
        if not self.design.dependence.rows_are_units:
            return super().influence(statistic)
        return _RowInfluence(self, statistic, partial(self._bias, statistic))

    def is_swamped(self, statistic: "OfMeans") -> bool:
        if statistic.formula is not np.positive or statistic.is_proportion:
            return False
        j = self.features.index(statistic.features[0])
        typical = np.abs(self.sums.pivots[j])
        excess = np.abs(self.sums.products[1 + j,] / self.sums.products[WEIGHT])
        return bool((excess > _SWAMPING * np.where(typical > 0, typical, 1)).any())

    def losses(self, statistic: "OfMeans") -> Array:
        j, (y, p, terms, constants) = self.features.index(statistic.features[0]), self._terms
        unpivoted, losses = constants[:, [j]].copy(), empty((1, self.design.size))
        unpivoted[:, :, PIVOT] = 0
        term_totals(
            TermColumns(y, p, terms[[j]], unpivoted), self.design.offsets, None, None, losses
        )
        return np.asarray(losses[0])

    @property
    def _may_clip(self) -> bool:
        extent = self.inputs.extent
        inside = extent and min(extent.low, 1 - extent.high) >= EPSILON
        return Feature(Term.LOG_LOSS) in self.features and not inside

    @lazy
    def clipped(self) -> Array:  # type: ignore[override]
        if not self._may_clip:
            return np.zeros(self.design.groups)
        is_positive, probability = self.inputs.columns
        return self.design.rows_in(np.where(is_positive, probability, 1.0 - probability) < EPSILON)

    @lazy
    def certain(self) -> Array:  # type: ignore[override]
        if not self._may_clip:
            return np.zeros(self.design.groups)
        outcome, probability = self.inputs.columns
        return self.design.rows_in((probability == 0) | (probability == 1) | (outcome == RULES_OUT))

    def poisson_sums(
        self, statistics: Sequence["OfMeans"], replicates: int, seed: int, with_influence: bool
    ) -> dict[Product, Array]:
        """Each product's sums as groups by replicates. Those of other rows can be added."""
        resampler = self.resampler(statistics, with_influence)
        batches = run_batches(
            lambda _, draws: resampler.resample(draws).products,
            Sampler(self.design, replicates, seed, poisson=True),
            resampler.items,
            resampler.bytes_per_lane,
        )
        return {
            product: np.hstack([batch[product][:, 0] for batch in batches])[:, :replicates]
            for product in batches[0]
        }


def _sum_rows(terms: TermColumns, design: Design, pairs: list[Product]) -> dict[Product, Array]:
    sums = sum_products(terms, design.offsets, design.weight, design.count, pairs)
    rows, weights = design.rows_per_group, design.unit_weight_sums
    return sums | {UNITS: rows, (0,): weights[0], (0, 0): weights[1], (0, 0, 0): weights[2]}


class _RowInfluence(MeansInfluence):
    """That of independent rows, which are at hand."""

    def __init__(
        self, moments: RowMoments, statistic: "OfMeans", bias: Callable[[], Array | None]
    ) -> None:
        super().__init__(moments.sums, statistic, bias=bias)
        self._moments = moments

    @lazy
    def combination(self) -> Combination:
        of_rows = self._moments.row_influence(self._statistic, as_units=True)
        return of_rows.on(self._moments.inputs, np.arange(self.design.groups))

    def values(self, label: int) -> Array:
        terms, factors = self.combination
        return combined_terms(terms, self.design.offsets, self.design.weight, factors)

    def minus(self, baseline: Influence) -> Influence:
        if isinstance(baseline, _RowInfluence) and self.design.unevenness is None:
            return _RowDifference(self, baseline)
        return super().minus(baseline)


class _RowDifference(Difference):
    def __init__(self, model: _RowInfluence, baseline: _RowInfluence) -> None:
        super().__init__(model, baseline)
        self._model, self._baseline = model, baseline

    def squares(self) -> Squares:
        design, sides = self.design, (self._model.combination, self._baseline.combination)
        _, squares, cubes = gap_power_sums(*sides, design.offsets, design.weight, design.count)
        return Squares.of_powers(*map(by_group, (squares, cubes, design.rows_per_group)))


def _probes(offsets: Array) -> Array:
    """Five rows of each group, whose median is near enough to the mean that no digits cancel."""
    sizes = offsets[1:] - offsets[:-1]
    return np.asarray(offsets[:-1, None] + (sizes[:, None] * _PROBES).astype(np.int64))


def _centred(inputs: Inputs, offsets: Array, features: Sequence[Feature]) -> TermColumns:
    """The terms, with the columns that they multiply centred, so that a constant is exactly 0."""
    constants = np.zeros((len(offsets) - 1, len(features), 3))
    constants[:, :, FIRST_CENTRE] = [parameter for _, parameter in features]
    if centred := [(j, term) for j, (term, _) in enumerate(features) if term in CENTRED]:
        rows = _probes(offsets)
        y, p = inputs.truth[rows], inputs.prediction[rows]
        truth, prediction, error = np.sort([y, p, p - y.astype(float)])[:, :, _MIDDLE]
        constants[:, :, PREDICTION_CENTRE] = prediction[:, None]
        for j, term in centred:
            constants[:, j, FIRST_CENTRE] = error if term in ON_ERROR else truth
    terms = np.array([term for term, _ in features])
    return TermColumns(inputs.truth, inputs.prediction, terms, constants)


def _pivoted(columns: TermColumns, offsets: Array, pairs: list[Product]) -> TermColumns:
    """Centre the other terms too, which only their higher powers need."""
    (y, p, terms, constants), rows = columns, _probes(offsets).ravel()
    # Each probe is summed on its own, by the kernel that the rows will need anyway.
    probes = TermColumns(y[rows], p[rows], terms, constants.repeat(len(_PROBES), axis=0))
    sums = sum_products(probes, np.arange(len(rows) + 1), None, None, pairs)
    for j, term in enumerate(terms.tolist()):
        if term not in CENTRED:
            constants[:, j, PIVOT] = np.sort(sums[1 + j,].reshape(-1, len(_PROBES)))[:, _MIDDLE]
    return columns


def mean_values(items: Items, statistics: Sequence["OfMeans"]) -> list[Array]:
    """Each statistic by group, for callers that want no influence. Only for uncounted rows."""
    (inputs, design), features = items, features_of(statistics)
    terms = _centred(inputs, design.offsets, features)
    sums = sum_products(terms, design.offsets, design.weight, None, [])
    total = design.group_totals(design.weight)
    means = {feature: sums[1 + j,] / total for j, feature in enumerate(features)}
    if not all(math.isfinite(mean.sum()) for mean in means.values()):
        inputs.verify()
    return [statistic.formula(*map(means.get, statistic.features)) for statistic in statistics]
