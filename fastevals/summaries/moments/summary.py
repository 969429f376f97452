"""Moments: the summary behind every metric that is a formula of means."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._types import Array
from fastevals.design.dependence import bessel
from fastevals.design.influence import Influence, by_group
from fastevals.design.units import Units
from fastevals.kernels.means.moments import Combination, Product, TermColumns, combined_terms
from fastevals.kernels.means.terms import EPSILON, PIVOT, Term
from fastevals.kernels.resampling.draws import Draws
from fastevals.kernels.resampling.sums import resampled_unit_sums
from fastevals.runtime.memory import empty
from fastevals.summaries.base import Items, Resampler, RowInfluence, Summary
from fastevals.summaries.moments.sums import (
    UNITS,
    WEIGHT,
    Feature,
    Gradient,
    MeansInfluence,
    Sums,
    features_of,
    products_for,
)

if TYPE_CHECKING:
    from fastevals.summaries.moments.means import OfMeans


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
        yield combined_terms(self.on(items, groups), items.design.weight)


class Moments(Summary["OfMeans"]):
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
            products = {product: by_group(sums) for product, sums in by_rows.items()}
        pivots, total = (
            by_group(self.constants[:, :, PIVOT].T),
            products[WEIGHT] * design.weight_scale,
        )
        return Sums(self.features, pivots, products, total, design)

    def serves(self, statistics: Sequence["OfMeans"]) -> bool:
        if not set(features_of(statistics)) <= set(self.features):
            return False
        needed = products_for(statistics, self.features, with_influence=True)
        return not self.design.dependence.rows_are_units or self.sums.products.keys() >= {*needed}

    def value(self, statistic: "OfMeans") -> Array:
        return self.sums.value(statistic)

    def influence(self, statistic: "OfMeans") -> Influence:
        return MeansInfluence(
            self.sums, statistic, self._times_units, partial(self._bias, statistic)
        )

    def row_influence(self, statistic: "OfMeans", as_units: bool) -> InfluenceByTerms:
        gradient = self.sums.gradient(statistic)
        factors = np.hstack([*gradient.values()])[:, :, 0]
        if as_units and not statistic.is_proportion:
            factors = factors * np.sqrt(bessel(self.design.rows_per_group))[:, None]
        used = [entry - 1 for entry in gradient if entry]
        terms = np.array([self.features[feature].term for feature in used])
        return InfluenceByTerms(terms, self.constants.take(used, 1), factors)

    def _bias(self, statistic: "OfMeans") -> Array | None:
        """Rows that are certain and all right do not show what a wrong one adds to the log loss."""
        if Feature(Term.LOG_LOSS) not in statistic.features or not self.certain.any():
            return None
        wrong = np.minimum(self.certain, _UNSEEN_MISTAKES) * (self.clipped == 0)
        return by_group(np.log(EPSILON) * wrong / self.design.rows_per_group)

    def _times_units(self, gradient: Gradient) -> Array | None:
        units, x = self.design.units, self.unit_vectors
        effects = (units.at_each(slope[:, 0, 0]) * x[entry] for entry, slope in gradient.items())
        return np.asarray(reduce(np.add, effects))

    def notes(self, statistic: "OfMeans") -> Notes:
        if Feature(Term.LOG_LOSS) not in statistic.features:
            return {}
        certain_and_right = (self.certain > 0) & (self.clipped == 0)
        return {Remark.CLIPPED: by_group(self.clipped), Remark.CERTAIN: by_group(certain_and_right)}

    def has_influence_in_replicates(self, statistic: "OfMeans") -> bool:
        return True

    def resampler(self, statistics: Sequence["OfMeans"], with_influence: bool) -> Resampler[Sums]:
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
