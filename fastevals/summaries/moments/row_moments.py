"""Moments made from rows, in one pass."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.batches import run_batches
from fastevals.design.design import Design
from fastevals.design.influence import Difference, Influence, Squares, by_group
from fastevals.design.sampler import Sampler
from fastevals.kernels.means.moments import (
    Combination,
    Product,
    TermColumns,
    cell_totals,
    combined_terms,
    gap_power_sums,
    row_vectors,
    sum_products,
)
from fastevals.kernels.means.scattering import PROBES, Layout, probe_rows
from fastevals.kernels.means.terms import (
    CENTRED,
    EPSILON,
    FIRST_CENTRE,
    ON_ERROR,
    PIVOT,
    PREDICTION_CENTRE,
    Term,
)
from fastevals.summaries.base import Items
from fastevals.summaries.class_probabilities import RULES_OUT
from fastevals.summaries.moments.summary import Moments
from fastevals.summaries.moments.sums import (
    UNITS,
    WEIGHT,
    Feature,
    MeansInfluence,
    features_of,
    products_for,
)

if TYPE_CHECKING:
    from fastevals.summaries.moments.means import OfMeans

# A mean this many times the typical loss has lost digits that a difference of two may need.
_SWAMPING = 1e6
_GROUPS_AT_ONCE = 1 << 12


class RowMoments(Moments):
    """The sums read the `unsorted` items. Only what is wanted row by row puts them in order.

    Given `constants`, the groups are summed about those, and no rows are probed for their centres.
    """

    def __init__(
        self, items: Items, statistics: Sequence["OfMeans"], constants: Array | None = None
    ) -> None:
        super().__init__(items)
        self.features, self.unsorted = features_of(statistics), items.unsorted
        needed = products_for(statistics, self.features, with_influence=True)
        pairs = [product for product in needed if len(set(product)) == 2 and 0 not in product]
        if constants is None:
            constants = _centres(self.unsorted, self.features, with_pivots=True)
        self.constants, self._terms = constants, _terms_of(self.unsorted, self.features, constants)
        by_rows = self.design.dependence.rows_are_units
        self.sums = self._sums_of(self._sum_rows(pairs) if by_rows else None)
        firsts = (self.sums.products[1 + j,] for j in range(len(self.features)))
        if not all(math.isfinite(first.sum()) for first in firsts):
            self.inputs.verify()

    def _sum_rows(self, pairs: list[Product]) -> dict[Product, Array]:
        design = self.unsorted.design
        sums = sum_products(self._terms, design.weight, design.count, pairs)
        if design.scattered and (counted := WEIGHT if design.weight is None else UNITS) in sums:
            design.note_rows(sums[counted])
        if design.weight is None or design.unevenness is not None:
            sums[0,], sums[0, 0], sums[0, 0, 0] = design.unit_weight_sums
        return sums | {UNITS: design.rows_per_group}

    @lazy
    def _sorted_terms(self) -> TermColumns:
        y, p = self.inputs.columns[:2]
        return self._terms._replace(truth=y, prediction=p, groups=self.design.layout)

    @lazy
    def unit_vectors(self) -> Array:
        design = self.unsorted.design
        return cell_totals(self._terms, design.cells, design.mass)

    def _vectors_of(self, units: slice) -> Array:
        """Rows are too many to keep every term of, so a block's terms are worked out again."""
        if not self.design.dependence.rows_are_units:
            return super()._vectors_of(units)
        return row_vectors(self._sorted_terms, self.design.weight, units)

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
        j, columns = self.features.index(statistic.features[0]), self._sorted_terms
        unpivoted = self.constants.take([j], axis=1)
        unpivoted[:, :, PIVOT] = 0
        columns = columns._replace(terms=columns.terms[[j]], constants=unpivoted)
        return np.asarray(row_vectors(columns, None, slice(0, self.design.size))[1])

    @property
    def _may_clip(self) -> bool:
        extent = self.inputs.extent
        inside = extent and min(extent.low, 1 - extent.high) >= EPSILON
        return Feature(Term.LOG_LOSS) in self.features and not inside

    @lazy
    def clipped(self) -> Array:  # type: ignore[override]
        if not self._may_clip:
            return np.zeros(self.design.groups)
        (is_positive, probability), design = self.unsorted.inputs.columns, self.unsorted.design
        return design.rows_in(np.where(is_positive, probability, 1.0 - probability) < EPSILON)

    @lazy
    def certain(self) -> Array:  # type: ignore[override]
        if not self._may_clip:
            return np.zeros(self.design.groups)
        (outcome, probability), design = self.unsorted.inputs.columns, self.unsorted.design
        return design.rows_in((probability == 0) | (probability == 1) | (outcome == RULES_OUT))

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


class _RowInfluence(MeansInfluence):
    """That of independent rows, which are at hand."""

    def __init__(
        self, moments: RowMoments, statistic: "OfMeans", bias: Callable[[], Array | None]
    ) -> None:
        super().__init__(moments.sums, statistic, bias=bias)
        self._moments = moments

    @property
    def rows(self) -> Design:
        return self._moments.unsorted.design

    @lazy
    def combination(self) -> Combination:
        of_rows = self._moments.row_influence(self._statistic, as_units=True)
        return of_rows.on(self._moments.unsorted, np.arange(self.design.groups))

    def values(self, label: int) -> Array:
        return self.rows.sorted(combined_terms(self.combination, self.rows.weight))

    def minus(self, baseline: Influence) -> Influence:
        are_alike = isinstance(baseline, _RowInfluence) and baseline.rows.codes is self.rows.codes
        if are_alike and self.rows.unevenness is None:
            return _RowDifference(self, cast(_RowInfluence, baseline))
        return super().minus(baseline)


class _RowDifference(Difference):
    def __init__(self, model: _RowInfluence, baseline: _RowInfluence) -> None:
        super().__init__(model, baseline)
        self._model, self._baseline = model, baseline

    def squares(self) -> Squares:
        rows, sides = self._model.rows, (self._model.combination, self._baseline.combination)
        _, squares, cubes = gap_power_sums(*sides, rows.weight, rows.count)
        return Squares.of_powers(*map(by_group, (squares, cubes, rows.rows_per_group)))


def _terms_of(items: Items, features: Sequence[Feature], constants: Array) -> TermColumns:
    (y, p, *_), terms = items.inputs.in_place, np.array([term for term, _ in features])
    return TermColumns(y, p, terms, constants, items.design.layout)


def _centres(items: Items, features: Sequence[Feature], with_pivots: bool) -> Array:
    """Each group's constants, from the median of a few rows, which is near enough to the mean."""
    y, p, terms, _, groups = _terms_of(items, features, np.empty(0))
    constants = np.zeros((groups.size, len(features), 3))
    constants[:, :, FIRST_CENTRE] = [parameter for _, parameter in features]
    if with_pivots or any(term in CENTRED for term, _ in features):
        rows = probe_rows(groups)
        for first in range(0, groups.size, _GROUPS_AT_ONCE):
            some = slice(first, first + _GROUPS_AT_ONCE)
            _centre(y[rows[some]], p[rows[some]], terms, constants[some], with_pivots)
    return constants


def _centre(y: Array, p: Array, terms: Array, constants: Array, with_pivots: bool) -> None:
    """Fill in the `constants` from groups by probes.

    The columns that terms multiply are centred, so that a constant is exactly 0. The other terms
    get pivots, which only their higher powers need.
    """
    if centred := [j for j, term in enumerate(terms.tolist()) if term in CENTRED]:
        truth, prediction, error = _middle(np.array([y, p, p - y.astype(float)]))
        constants[:, :, PREDICTION_CENTRE] = prediction[:, None]
        for j in centred:
            constants[:, j, FIRST_CENTRE] = error if terms[j] in ON_ERROR else truth
    if with_pivots:  # each probe is a cell, for the kernel that the rows will need anyway
        groups = Layout.of_offsets(np.arange(0, y.size + 1, PROBES))
        probes = TermColumns(y.ravel(), p.ravel(), terms, constants, groups)
        alone = Layout.of_codes(np.arange(y.size, dtype=np.uint32), y.size)
        pivots = _middle(cell_totals(probes, alone, None)[1:].reshape(len(terms), -1, PROBES))
        pivots[centred] = 0
        constants[:, :, PIVOT] = pivots.T


def _middle(probes: Array) -> Array:
    return np.sort(probes)[..., PROBES // 2]


def mean_values(items: Items, statistics: Sequence["OfMeans"]) -> list[Array]:
    """Each statistic by group, for callers that want no influence."""
    (inputs, design), features = items, features_of(statistics)
    columns = _terms_of(items, features, _centres(items, features, with_pivots=False))
    total, *sums = cell_totals(columns, design.layout, design.mass)
    means = {feature: summed / total for feature, summed in zip(features, sums, strict=True)}
    if not all(math.isfinite(mean.sum()) for mean in means.values()):
        inputs.verify()
    return [statistic.formula(*map(means.get, statistic.features)) for statistic in statistics]
