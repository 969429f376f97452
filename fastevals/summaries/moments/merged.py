"""Moments of rows that are gone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.batches import MOST_KEPT_VALUES
from fastevals.design.design import Design
from fastevals.kernels.coding.codes import sum_by
from fastevals.kernels.means.moments import Product
from fastevals.kernels.means.terms import Term
from fastevals.runtime.blocks import segment_of_each
from fastevals.summaries.base import Items
from fastevals.summaries.merging import (
    NO_SEGMENTS,
    Destination,
    Mergeable,
    Part,
    Retention,
    Stored,
    require,
)
from fastevals.summaries.moments.recentring import common_centres, recentred
from fastevals.summaries.moments.row_moments import RowMoments
from fastevals.summaries.moments.summary import Moments
from fastevals.summaries.moments.sums import (
    UNITS,
    WEIGHT,
    Feature,
    Gradient,
    Sums,
    features_of,
    products_for,
)

if TYPE_CHECKING:
    from fastevals.summaries.moments.means import OfMeans

Products = dict[Product, Array]


@dataclass(eq=False)
class MergedMoments(Moments, Mergeable["OfMeans"]):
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

    kind = "sums"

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
                "Without clusters, a mean of losses is resampled while its rows are at hand. Give "
                "the Accumulator this same interval=fe.Bootstrap(...), or use the closed forms."
            )
        products = {product: sums[:, None] for product, sums in self.replicates.items()}
        return replace(self.sums, products=products)

    @classmethod
    def empty(cls, statistics: Sequence["OfMeans"], retention: Retention) -> Self:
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

    def of_batch(self, items: Items, statistics: Sequence["OfMeans"], seed: int) -> Self:
        moments, retention, replicates = RowMoments(items, statistics), self.retention, {}
        if self.replicates:
            self._require_room(items.design.groups)
            replicates = moments.poisson_sums(
                statistics, retention.replicates, seed, retention.studentized
            )
        return replace(
            self,
            design=items.design.of_groups(),
            constants=moments.constants,
            products={product: moments.sums.products[product][:, 0] for product in self.products},
            replicates=replicates,
            clipped=moments.clipped,
            certain=moments.certain,
        )

    def _require_room(self, segments: int) -> None:
        numbers = segments * len(self.replicates) * self.retention.replicates
        if numbers > MOST_KEPT_VALUES:
            raise InputError(
                f"The replicates of {segments:,} groups would take {numbers:,} numbers, and the "
                f"limit is {MOST_KEPT_VALUES:,}. Use fewer of either, or the default interval."
            )

    @classmethod
    def merge(cls, parts: Sequence[Part[Self]], destination: Destination) -> Self:
        """Sums can be added once all those of a group are about the same centres."""
        first, design = parts[0].summary, destination.design
        first._require_room(design.size)
        places = np.concatenate([part.places for part in parts])
        groups = segment_of_each(design.offsets)[places]
        constants = np.concatenate([part.summary.constants for part in parts])
        products = _stacked(parts, [part.summary.products for part in parts])
        centres = common_centres(constants, products[WEIGHT][:, 0] + np.finfo(float).tiny, groups)

        def added(stacked: Products) -> Products:
            centred = recentred(stacked, first.features, constants, centres[groups])
            return {product: sum_by(places, sums, design.size) for product, sums in centred.items()}

        clipped = np.concatenate([part.summary.clipped for part in parts])
        certain = np.concatenate([part.summary.certain for part in parts])
        return replace(
            first,
            design=design,
            constants=centres,
            products=added(products),
            replicates=added(_stacked(parts, [part.summary.replicates for part in parts])),
            clipped=np.bincount(groups, clipped),
            certain=np.bincount(groups, certain),
        )

    def stored(self) -> Stored:
        facts = {
            "features": [[feature.term.name, feature.parameter] for feature in self.features],
            "products": list(self.products),
            "replicates": list(self.replicates),
        }
        arrays = {
            "constants": self.constants,
            "clipped": self.clipped,
            "certain": self.certain,
            "products": np.array(list(self.products.values())),
            "replicates": np.array(list(self.replicates.values())),
        }
        return Stored(facts, arrays)

    @classmethod
    def restored(cls, stored: Stored, segments: Design, retention: Retention) -> Self:
        (facts, arrays), size = stored, segments.size

        def sums(name: str, width: int) -> Products:
            stacked = arrays[name].astype(float).reshape(len(facts[name]), size, width)
            return dict(zip(map(tuple, facts[name]), stacked, strict=True))

        features = [Feature(Term[term], float(value)) for term, value in facts["features"]]
        constants = arrays["constants"].astype(float).reshape(size, len(features), 3)
        products, clipped = sums("products", 1), arrays["clipped"].reshape(size)
        certain = arrays.get("certain", np.zeros(size)).reshape(size)  # older states lack it
        firsts = {(entry,) for entry in range(1 + len(features))}
        require(firsts <= products.keys() and np.isfinite([clipped, certain]).all(), "its sums")
        replicates = sums("replicates", retention.replicates)
        moments = cls(
            segments, retention, features, constants, products, replicates, clipped, certain
        )
        cls.merge(
            [Part(moments, np.arange(size))], Destination(segments)
        )  # reads every sum it needs
        return moments


def _stacked(parts: Sequence[Part[MergedMoments]], each: Sequence[Products]) -> Products:
    """A product of k entries of x holds the weight k times."""
    ratios = [part.weight_ratio for part in parts]
    return {
        product: np.concatenate(
            [
                sums[product] * ratio ** len(product)
                for sums, ratio in zip(each, ratios, strict=True)
            ]
        )
        for product in each[0]
        if all(product in sums for sums in each)  # format 1 kept fewer where there were clusters
    }
