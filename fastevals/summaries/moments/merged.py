"""Moments of rows that are gone. Their sums are moved to common centres to be added."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Notes, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.batches import MOST_KEPT_VALUES
from fastevals.design.design import Design
from fastevals.design.influence import by_group
from fastevals.kernels.coding.codes import sum_by
from fastevals.kernels.means.moments import Product
from fastevals.kernels.means.terms import Term
from fastevals.runtime.blocks import segment_of_each
from fastevals.summaries.base import Items
from fastevals.summaries.merging import (
    NO_SEGMENTS,
    Destination,
    Limit,
    Mergeable,
    Part,
    Retention,
    Stored,
    require,
)
from fastevals.summaries.moments.summary import Moments, RowMoments
from fastevals.summaries.moments.sums import (
    UNITS,
    WEIGHT,
    Feature,
    Gradient,
    MeanFormula,
    Sums,
    features_of,
    products_for,
)

Products = dict[Product, Array]
_LINEAR_IN = {
    Term.SQUARED_TRUTH: Term.TRUTH,
    Term.SQUARED_PREDICTION: Term.PREDICTION,
    Term.SQUARED_RESIDUAL: Term.RESIDUAL,
}

Substitution = list[dict[int, Array | float]]
"""Each entry of the new x, as coefficients of the entries of the old. x is 1, then the features."""
_ONE = 0


@dataclass(eq=False)
class MergedMoments(Moments, Mergeable[MeanFormula]):
    """`products` are segments by 1, and `replicates` segments by replicates.

    By unit there are first powers only, and no replicates.
    """

    design: Design
    retention: Retention
    features: Sequence[Feature]
    constants: Array
    products: Products
    replicates: Products
    clipped: Array
    certain: Array
    flagged: Notes = field(default_factory=dict)

    kind, cells_by_unit = "sums", 1

    @lazy
    def sums(self) -> Sums:  # type: ignore[override]
        if not self.design.dependence.rows_are_units:
            return self._sums_of(None)
        return self._sums_of({product: sums[:, 0] for product, sums in self.products.items()})

    @lazy
    def unit_vectors(self) -> Array:
        return np.array([self.products[entry,][:, 0] for entry in range(1 + len(self.features))])

    def _times_units(self, gradient: Gradient) -> Array | None:
        return None if self.design.dependence.rows_are_units else super()._times_units(gradient)

    def kept_replicates(self, replicates: int, seed: int, with_influence: bool) -> Sums | None:
        if not self.design.dependence.rows_are_units:
            return None
        same = (self.retention.replicates, self.retention.seed) == (replicates, seed)
        if not same or (with_influence and UNITS not in self.replicates):
            raise InputError(
                "Without clusters, a mean of losses is resampled while its rows are at hand. "
                'Accumulate them again with this same bootstrap, or use interval="analytic".'
            )
        products = {product: sums[:, None] for product, sums in self.replicates.items()}
        return replace(self.sums, products=products)

    @classmethod
    def empty(cls, statistics: Sequence[MeanFormula], retention: Retention) -> Self:
        features, replicates = features_of(statistics), retention.replicates
        summed = products_for(statistics, features, not retention.by_unit)
        resampled = products_for(statistics, features, retention.studentized) if replicates else []
        return cls(
            NO_SEGMENTS,
            retention,
            features,
            np.empty((0, len(features), 3)),
            dict.fromkeys(summed, np.empty((0, 1))),
            dict.fromkeys(resampled, np.empty((0, replicates))),
            np.empty(0),
            np.empty(0),
        )

    def of_batch(self, items: Items, statistics: Sequence[MeanFormula], seed: int) -> Self:
        retention, replicates = self.retention, {}
        moments = RowMoments(items, statistics, self.constants if retention.by_unit else None)
        if self.replicates:
            replicates = moments.poisson_sums(
                statistics, retention.replicates, seed, retention.studentized
            )
        return replace(
            self,
            design=items.design.of_groups(),
            constants=moments.constants,
            # Copies, so that the sums that are not kept can be freed.
            products={p: moments.sums.products[p][:, 0].copy() for p in self.products},
            replicates=replicates,
            clipped=moments.clipped,
            certain=moments.certain,
            flagged=moments.flagged,
        )

    def ready_for_units(self, empty: Self, groups: Array, bucketed: bool) -> Self:
        """Units are summed about their group's centres."""
        return replace(empty, constants=self.constants[groups])

    @property
    def limit(self) -> Limit | None:
        if not (numbers := len(self.replicates) * self.retention.replicates):
            return None
        refusal = (
            f"of {numbers:,} sums of replicates are past the limit of {MOST_KEPT_VALUES:,} "
            "numbers. Use fewer of either, or the default interval."
        )
        return Limit(MOST_KEPT_VALUES // numbers, refusal)

    def with_replicates(self, order: Array) -> Self:
        return replace(self, replicates={p: sums[:, order] for p, sums in self.replicates.items()})

    @classmethod
    def merge(cls, parts: Sequence[Part[Self]], destination: Destination) -> Self:
        """Sums can be added once all those of a group are about the same centres."""
        summaries, design = [part.summary for part in parts], destination.design
        places = np.concatenate([part.places for part in parts])
        kept = slice(None) if places.min() >= 0 else places >= 0
        places, features = places[kept], summaries[0].features
        groups = segment_of_each(design.offsets)[places]
        constants = np.concatenate([summary.constants for summary in summaries])[kept]
        products = _stacked(parts, [summary.products for summary in summaries], kept)
        centres = _common_centres(constants, products[WEIGHT][:, 0] + np.finfo(float).tiny, groups)

        def added(stacked: Products) -> Products:
            centred = recentred(stacked, features, constants, centres[groups]) if stacked else {}
            return {product: sum_by(places, sums, design.size) for product, sums in centred.items()}

        def counted(by_part: list[Any]) -> Array:
            return np.bincount(groups, np.concatenate(by_part, axis=None)[kept])

        def flagged(remark: Remark) -> Array:
            by_part = [s.flagged.get(remark, np.zeros(len(s.clipped))) for s in summaries]
            return by_group(counted(by_part))

        products = added(products)
        if design.weighted:  # crossed clusters read their margins' weights off the design
            design = replace(design, weight=products[WEIGHT][:, 0] / design.count)
        return replace(
            summaries[0],
            design=design,
            constants=centres,
            products=products,
            replicates=added(_stacked(parts, [summary.replicates for summary in summaries], kept)),
            clipped=counted([summary.clipped for summary in summaries]),
            certain=counted([summary.certain for summary in summaries]),
            flagged={
                remark: flagged(remark) for remark in {r for s in summaries for r in s.flagged}
            },
        )

    def stored(self) -> Stored:
        facts = {
            "features": [[feature.term.name, feature.parameter] for feature in self.features],
            "products": list(self.products),
            "replicates": list(self.replicates),
            "flags": [remark.name for remark in self.flagged],
        }
        arrays = {
            "constants": self.constants,
            "clipped": self.clipped,
            "certain": self.certain,
            "products": np.array(list(self.products.values())),
            "replicates": np.array(list(self.replicates.values())),
        }
        flags = {remark.name: np.asarray(rows) for remark, rows in self.flagged.items()}
        return Stored(facts, arrays | flags)

    @classmethod
    def restored(cls, stored: Stored, segments: Design, retention: Retention) -> Self:
        (facts, arrays), size = stored, segments.size

        def sums(name: str, width: int) -> Products:
            stacked = arrays[name].astype(float, copy=False).reshape(len(facts[name]), size, width)
            return dict(zip(map(tuple, facts[name]), stacked, strict=True))

        features = [Feature(Term[term], float(value)) for term, value in facts["features"]]
        constants = arrays["constants"].astype(float).reshape(size, len(features), 3)
        products, replicates = sums("products", 1), sums("replicates", retention.replicates)
        counts = [arrays[name].reshape(size) for name in ("clipped", "certain", *facts["flags"])]
        firsts = {(entry,) for entry in range(1 + len(features))}
        require(firsts <= products.keys() and np.isfinite(counts).all(), "its sums")
        clipped, certain, *flags = counts
        flagged = {Remark[n]: by_group(rows) for n, rows in zip(facts["flags"], flags, strict=True)}
        by_segment = constants, products, replicates, clipped, certain, flagged
        return cls(segments, retention, features, *by_segment)


def _stacked(
    parts: Sequence[Part[MergedMoments]], by_part: Sequence[Products], kept: Array | slice
) -> Products:
    """The products that all the parts have. One of k entries of x holds the weight k times."""
    sizes = [len(part.places) for part in parts]
    ratios = np.repeat([part.weight_ratio for part in parts], sizes)[kept, None]
    return {
        product: np.concatenate([sums[product] for sums in by_part])[kept] * ratios ** len(product)
        for product in by_part[0]
        if all(product in sums for sums in by_part)
    }


def _common_centres(constants: Array, weights: Array, target: Array) -> Array:
    """By target, the weighted mean of its sources' constants. Equal ones keep their exact value.

    `constants` is sources by features by (a, b, pivot), as `fill_term` takes them.
    """
    anchor = np.empty((int(target.max()) + 1, *constants.shape[1:]))
    anchor[target] = constants  # any one source of each target
    shares = weights / np.bincount(target, weights)[target]
    gaps = anchor[target]
    np.subtract(constants, gaps, out=gaps)
    gaps *= shares[:, None, None]
    anchor += sum_by(target, gaps.reshape(len(gaps), -1), len(anchor)).reshape(anchor.shape)
    return anchor


def _exact_substitution(features: Sequence[Feature], old: Array, new: Array) -> Substitution:
    entry = {feature.term: 1 + index for index, feature in enumerate(features)}
    substitution: Substitution = [{_ONE: 1.0}]
    for index, (term, _) in enumerate(features):
        a, b, pivot_gap = (old[:, index] - new[:, index]).T[:, :, None]
        gap = b if term in (Term.PREDICTION, Term.SQUARED_PREDICTION) else a
        if term in _LINEAR_IN:  # (y + gap)² = y² + 2 gap y + gap²
            added = {entry[_LINEAR_IN[term]]: 2 * gap, _ONE: gap * gap}
        elif term is Term.PRODUCT:  # (y + a)(p + b) = yp + by + ap + ab
            added = {entry[Term.TRUTH]: b, entry[Term.PREDICTION]: a, _ONE: a * b}
        else:
            added = {_ONE: gap if term in _LINEAR_IN.values() else pivot_gap}
        substitution.append({1 + index: 1.0, **added})
    return substitution


def _expanded(sums: Products, product: Product, substitution: Substitution) -> Array:
    """The sum of a product of new entries, multiplied out into sums of products of old ones."""
    terms = []
    for choice in itertools.product(*(substitution[entry].items() for entry in product)):
        entries = tuple(sorted(entry for entry, _ in choice))
        terms.append(math.prod(coefficient for _, coefficient in choice) * sums[entries])
    return np.asarray(sum(terms))


def recentred(sums: Products, features: Sequence[Feature], old: Array, new: Array) -> Products:
    """`sums`, each sources by lanes, as if their terms had had the `new` constants.

    That is exact but for the cubes of squared terms, whose cross products are not kept. Those only
    follow the change in their mean, which is enough for the test for heavy tails that reads them.
    """
    substitution = _exact_substitution(features, old, new)
    moved = {p: _expanded(sums, p, substitution) for p in sums if len(p) < 3}
    cubes = [product for product in sums if len(product) == 3]
    for entry, coefficients in enumerate(substitution):
        if cubes and coefficients.keys() - {entry, _ONE}:
            mean_change = (moved[entry,] - sums[entry,]) / sums[_ONE,]
            substitution[entry] = {entry: 1.0, _ONE: mean_change}
    return moved | {cube: _expanded(sums, cube, substitution) for cube in cubes}
