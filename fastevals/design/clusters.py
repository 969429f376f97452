"""Rows that vary together within a cluster, and independently between clusters."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastevals._estimates import Notes, Remark, Unit
from fastevals._lazy import deferrable, lazy
from fastevals._types import Array
from fastevals.design.dependence import Dependence, Spread, bessel
from fastevals.design.design import Design
from fastevals.design.influence import Influence, by_group
from fastevals.design.sampler import combinations_of
from fastevals.design.units import Units
from fastevals.kernels.coding.codes import compact, joined

FEW_CLUSTERS = 30
LEAST_BUCKETS = 64
# Limits on looking for a likeness between clusters. Fewer would leave too few degrees of freedom
# to allow for it, and each class costs a pass over the units.
LEAST_CHECKED_CLUSTERS, MOST_CHECKED_CLASSES = 12, 200


@dataclass(frozen=True, eq=False)
class Clusters(Dependence):
    """`codes` has each row's cluster. A unit is one cluster's rows in one group.

    `size` is the number of codes, if that is known without a look at them.
    """

    if TYPE_CHECKING:  # to which the descriptor would look like a default
        codes: Array
    else:
        codes: Array = deferrable()
    size: int | None = field(default=None, kw_only=True)

    unit = Unit.CLUSTER
    from_squares = True

    @property
    def clusters(self) -> int:
        return self._size

    @lazy
    def _size(self) -> int:
        return self.size or int(self.codes.max()) + 1

    def arranged(self, arrange: Callable[[Array], Any]) -> Self:
        return replace(self, codes=arrange(self.codes), size=self._size)

    def copied(self, copy: Array) -> "Clusters":
        return type(self)(combinations_of(self.codes, copy))

    def units_of(self, design: Design) -> Units:
        clusters = self._size
        keys = joined((design.group_of_row, design.groups), (self.codes, clusters))
        distinct, members = compact(*keys)
        offsets = distinct.searchsorted(np.arange(design.groups + 1) * clusters)
        ids = (distinct % clusters).astype(np.uint32)
        return Units(offsets, np.diff(offsets).astype(float), design.mass, None, members, ids)

    def spread(self, influence: Influence) -> Spread:
        """The sandwich variance, with the usual correction for few clusters."""
        squares, skew, clusters = influence.squares()
        leverage = influence.leverage()
        degrees = self.effective_degrees(clusters, leverage)
        return Spread(squares * bessel(clusters), skew, clusters, degrees, degrees, leverage)

    def doubts(self, units: Array) -> Notes:
        return {Remark.FEW_CLUSTERS: units * (units < FEW_CLUSTERS)}


class ClusterBuckets(Clusters):
    """Random groups of clusters too many to keep. Each lies in one, so buckets are independent."""

    bucketed = True


class RowBuckets(ClusterBuckets):
    """Buckets of independent rows. An influence on them has the leverage of the rows."""

    unit = Unit.ROW

    @property
    def clusters(self) -> int:
        return 0

    def spread(self, influence: Influence) -> Spread:
        """The buckets give the variance. The rows' noise in it and that of the dealing add."""
        of_buckets, rows = super().spread(influence), by_group(influence.design.rows_per_group)
        of_rows = self.effective_degrees(rows, of_buckets.leverage)
        degrees = 1 / (1 / of_rows + 1 / np.maximum(of_buckets.units, LEAST_BUCKETS))
        return of_buckets._replace(units=rows, degrees=degrees, score_degrees=degrees)

    def doubts(self, units: Array) -> Notes:
        return {}
