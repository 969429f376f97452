"""Moments: the summary behind every metric that is a formula of means."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.batches import run_batches
from fastevals.design.dependence import bessel
from fastevals.design.influence import Adder, Difference, Influence, Squares, by_group
from fastevals.design.sampler import Sampler
from fastevals.design.units import Units
from fastevals.kernels.means import moments
from fastevals.kernels.means.moments import Combination, Product, TermColumns
from fastevals.kernels.means.terms import EPSILON, FIRST_CENTRE, PIVOT, Term
from fastevals.kernels.resampling.draws import Draws
from fastevals.kernels.resampling.sums import resampled_unit_sums
from fastevals.runtime.memory import empty
from fastevals.summaries.base import Items, Resampler, RowInfluence, Summary
from fastevals.summaries.item_scores import RULES_OUT
from fastevals.summaries.moments.sums import (
    UNITS,
    WEIGHT,
    Feature,
    Gradient,
    MeanFormula,
    MeansInfluence,
    Sums,
    features_of,
    products_for,
)

# A mean this many times the typical loss has lost digits that a difference of two may need.
_SWAMPING = 1e6
_LOG_LOSS = Feature(Term.LOG_LOSS)
_UNSEEN_MISTAKES = 3  # rows that have none rule out a rate above about 3 / n


class _SummedOnDemand(dict[Product, Array]):
    def __init__(self, sum_of: Callable[[Product], Array]) -> None:
        self._sum_of = sum_of

    def __missing__(self, product: Product) -> Array:
        return self.setdefault(product, self._sum_of(product))


@dataclass(frozen=True)
class InfluenceByTerms(RowInfluence):
    """A row's x times its group's `factors`, which are groups by entries of x."""

    terms: Array
    constants: Array
    factors: Array

    def on(self, items: Items, groups: Array) -> Combination:
        constants, factors = self.constants.take(groups, 0), self.factors.take(groups, 0)
        y, p = items.inputs.columns[:2]
        return Combination(TermColumns(y, p, self.terms, constants, items.design.layout), factors)

    def of(self, items: Items, groups: Array) -> Iterator[Array]:
        yield moments.combined_terms(self.on(items, groups), items.design.weight)


class Moments(Summary[MeanFormula]):
    """`constants` is groups by features by 3. `Sums` says what x is."""

    features: Sequence[Feature]
    constants: Array
    sums: Sums
    clipped: Array  # by group, the rows whose log loss is capped
    certain: Array  # by group, the rows that give any class a probability of 0

    @property
    @abstractmethod
    def unit_vectors(self) -> Array:
        """Entries of x by units."""

    def _vectors_of(self, units: slice) -> Array:
        return self.unit_vectors[:, units]

    def _sums_of(self, by_rows: dict[Product, Array] | None) -> Sums:
        """From sums over independent rows by group or, without those, from the units' vectors."""
        design = self.design
        products: dict[Product, Array]
        if by_rows is None:
            products = _SummedOnDemand(partial(_sum_over_units, self.unit_vectors, design.units))
        else:
            products = {product: sums[:, None, None] for product, sums in by_rows.items()}
        pivots, total = (
            by_group(self.constants[:, :, PIVOT].T),
            products[WEIGHT] * design.weight_scale,
        )
        return Sums(self.features, pivots, products, total, design)

    def serves(self, statistics: Sequence[MeanFormula]) -> bool:
        if not set(features_of(statistics)) <= set(self.features):
            return False
        needed = products_for(statistics, self.features, with_influence=True)
        return not self.design.dependence.rows_are_units or self.sums.products.keys() >= {*needed}

    def value(self, statistic: MeanFormula) -> Array:
        return self.sums.value(statistic)

    def influence(self, statistic: MeanFormula) -> Influence:
        return MeansInfluence(
            self.sums, statistic, self._times_units, partial(self._bias, statistic)
        )

    def row_influence(self, statistic: MeanFormula, as_units: bool) -> InfluenceByTerms:
        gradient = self.sums.gradient(statistic)
        factors = np.hstack([*gradient.values()])[:, :, 0]
        if as_units and not statistic.is_proportion:
            factors = factors * np.sqrt(bessel(self.design.rows_per_group))[:, None]
        used = [entry - 1 for entry in gradient if entry]
        terms = np.array([self.features[feature].term for feature in used])
        return InfluenceByTerms(terms, self.constants.take(used, 1), factors)

    def _bias(self, statistic: MeanFormula) -> Array | None:
        """Rows that are certain and all right do not show what a wrong one adds to the log loss."""
        if _LOG_LOSS not in statistic.features or not self.certain.any():
            return None
        wrong = np.minimum(self.certain, _UNSEEN_MISTAKES) * (self.clipped == 0)
        bias = by_group(np.log(EPSILON) * wrong / self.design.rows_per_group)
        if statistic.formula is np.positive:
            return bias
        loss = self.sums.mean(_LOG_LOSS)
        return np.asarray(statistic.formula(loss) - statistic.formula(loss - bias))

    def _times_units(self, gradient: Gradient) -> Array | None:
        units, x = self.design.units, self.unit_vectors
        effects = (units.at_each(slope[:, 0, 0]) * x[entry] for entry, slope in gradient.items())
        return np.asarray(reduce(np.add, effects))

    def notes(self, statistic: MeanFormula) -> Notes:
        if _LOG_LOSS not in statistic.features:
            return {}
        certain_and_right = (self.certain > 0) & (self.clipped == 0)
        return {Remark.CLIPPED: by_group(self.clipped), Remark.CERTAIN: by_group(certain_and_right)}

    def has_influence_in_replicates(self, statistic: MeanFormula) -> bool:
        return True

    def resampler(self, statistics: Sequence[MeanFormula], with_influence: bool) -> Resampler[Sums]:
        design = self.design
        # Where every weight is 1, it changes no product.
        same_as = {
            product: tuple(entry for entry in product if entry) if design.plain else product
            for product in products_for(statistics, self.features, with_influence)
        }
        distinct = sorted(set(same_as.values()))

        def resample(draws: Draws) -> Sums:
            known = {}
            if draws.sizes is not None and distinct[0] == UNITS:  # a fixed size needs no summing
                known[UNITS] = draws.sizes[:, None]
            unknown = distinct[len(known) :]
            summed = resampled_unit_sums(
                lambda units: _multiplied(self._vectors_of(units), unknown),
                len(unknown),
                design.units.offsets,
                draws,
            )
            sums = known | dict(zip(unknown, summed[:, :, None], strict=True))
            products = {product: sums[same] for product, same in same_as.items()}
            return replace(self.sums, products=products)

        return Resampler(resample, len(design.units), 8 * design.groups * (len(distinct) + 32))


class RowMoments(Moments):
    """The sums read the `unsorted` items. Only what is wanted row by row puts them in order.

    Given `constants`, the groups are summed about those, and no rows are probed for their centres.
    """

    def __init__(
        self, items: Items, statistics: Sequence[MeanFormula], constants: Array | None = None
    ) -> None:
        super().__init__(items)
        self.features, self.unsorted = features_of(statistics), items.unsorted
        needed = products_for(statistics, self.features, with_influence=True)
        pairs = [product for product in needed if len(set(product)) == 2 and 0 not in product]
        self._terms = _terms_of(self.unsorted, self.features, constants, with_pivots=True)
        self.constants = self._terms.constants
        by_rows = self.design.dependence.rows_are_units
        self.sums = self._sums_of(self._sum_rows(pairs) if by_rows else None)
        firsts = [self.sums.products[1 + j,] for j in range(len(self.features))]
        if not math.isfinite(np.add.reduce(reduce(np.add, firsts), None)):
            self.inputs.verify()

    def _sum_rows(self, pairs: list[Product]) -> dict[Product, Array]:
        design = self.unsorted.design
        sums = moments.sum_products(self._terms, design.weight, design.count, pairs)
        if design.scattered:
            design.note_rows(sums[UNITS])
        if design.unevenness is not None:
            sums[0,], sums[0, 0], sums[0, 0, 0] = design.unit_weight_sums
        return sums

    @lazy
    def _sorted_terms(self) -> TermColumns:
        y, p = self.inputs.columns[:2]
        return self._terms._replace(truth=y, prediction=p, groups=self.design.layout)

    @lazy
    def unit_vectors(self) -> Array:
        design = self.unsorted.design
        return moments.cell_totals(self._terms, design.cells, design.mass)

    def _vectors_of(self, units: slice) -> Array:
        """Rows are too many to keep every term of, so a block's terms are worked out again."""
        if not self.design.dependence.rows_are_units:
            return super()._vectors_of(units)
        return moments.row_vectors(self._sorted_terms, self.design.weight, units)

    def influence(self, statistic: MeanFormula) -> Influence:
        if not self.design.dependence.rows_are_units:
            return super().influence(statistic)
        return _RowInfluence(self, statistic)

    def is_swamped(self, statistic: MeanFormula) -> bool:
        if statistic.formula is not np.positive or statistic.is_proportion:
            return False
        j = self.features.index(statistic.features[0])
        typical = np.abs(self.sums.pivots[j])
        excess = np.abs(self.sums.products[1 + j,] / self.sums.products[WEIGHT])
        return bool((excess > _SWAMPING * np.where(typical > 0, typical, 1)).any())

    def losses(self, statistic: MeanFormula) -> Array:
        j, columns = self.features.index(statistic.features[0]), self._sorted_terms
        unpivoted = self.constants.take([j], axis=1)
        unpivoted[:, :, PIVOT] = 0
        columns = columns._replace(terms=columns.terms[[j]], constants=unpivoted)
        return np.asarray(moments.row_vectors(columns, None, slice(0, self.design.size))[1])

    @property
    def _may_clip(self) -> bool:
        extent = self.inputs.extent
        inside = extent and min(extent.low, 1 - extent.high) >= EPSILON
        return _LOG_LOSS in self.features and not inside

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
        self, statistics: Sequence[MeanFormula], replicates: int, seed: int, with_influence: bool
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

    def __init__(self, summary: RowMoments, statistic: MeanFormula) -> None:
        super().__init__(summary.sums, statistic, bias=partial(summary._bias, statistic))
        self._summary, self.rows = summary, summary.unsorted.design

    @lazy
    def combination(self) -> Combination:
        of_rows = self._summary.row_influence(self._statistic, as_units=True)
        return of_rows.on(self._summary.unsorted, np.arange(self.design.groups))

    def values(self, label: int) -> Array:
        return self.rows.sorted(moments.combined_terms(self.combination, self.rows.weight))

    def adder(self) -> Adder | None:
        if self.rows.scattered:
            return None
        return partial(moments.add_combination, self.combination, self.rows.weight)

    def minus(self, baseline: Influence) -> Influence:
        if isinstance(baseline, _RowInfluence) and self.rows.unevenness is None:
            return _RowDifference(self, baseline)
        return super().minus(baseline)


class _RowDifference(Difference):
    def __init__(self, model: _RowInfluence, baseline: _RowInfluence) -> None:
        super().__init__(model, baseline)
        self._model, self._baseline = model, baseline

    def squares(self) -> Squares:
        rows, sides = self._model.rows, (self._model.combination, self._baseline.combination)
        _, squares, cubes = moments.gap_power_sums(*sides, rows.weight, rows.count)
        return Squares.of_powers(*map(by_group, (squares, cubes, rows.rows_per_group)))


def _terms_of(
    items: Items, features: Sequence[Feature], constants: Array | None, with_pivots: bool
) -> TermColumns:
    (y, p, *_), groups = items.inputs.in_place, items.design.layout
    terms = np.array([int(term) for term, _ in features])
    if constants is not None:
        return TermColumns(y, p, terms, constants, groups)
    constants = np.zeros((groups.size, len(features), 3))
    for t, (_, parameter) in enumerate(features):
        constants[:, t, FIRST_CENTRE] = parameter
    moments.centre(columns := TermColumns(y, p, terms, constants, groups), with_pivots)
    return columns


def mean_values(items: Items, statistics: Sequence[MeanFormula]) -> list[Array]:
    """Each statistic by group, for callers that want no influence."""
    (inputs, design), features = items, features_of(statistics)
    columns = _terms_of(items, features, None, with_pivots=False)
    sums = moments.sum_products(columns, design.weight, design.count, [])
    means = {feature: sums[1 + j,] / sums[WEIGHT] for j, feature in enumerate(features)}
    if not all(math.isfinite(mean.sum()) for mean in means.values()):
        inputs.verify()
    return [statistic.formula(*map(means.get, statistic.features)) for statistic in statistics]


def _sum_over_units(x: Array, units: Units, product: Product) -> Array:
    return by_group(np.add.reduceat(_multiplied(x, [product])[0], units.offsets[:-1]))


def _multiplied(x: Array, products: Sequence[Product]) -> Array:
    """Products by units."""
    multiplied = empty((len(products), x.shape[1]))
    known: dict[Product, Array] = {(entry,): values for entry, values in enumerate(x)}
    for row, product in zip(multiplied, products, strict=True):
        if len(product) < 2:
            row[:] = known.get(product, 1)
        elif product[:-1] in known:
            known[product] = np.multiply(known[product[:-1]], x[product[-1]], out=row)
        else:
            np.multiply.reduce(x[list(product)], out=row)
    return multiplied
