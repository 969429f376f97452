"""Random groups of units, which stand in for units too many to keep."""

import numpy as np

from fastevals._estimates import Notes, Unit
from fastevals._types import Array
from fastevals.design.clusters import Clusters
from fastevals.design.dependence import Spread
from fastevals.design.influence import Influence, by_group

LEAST_BUCKETS = 64


class ClusterBuckets(Clusters):
    """`codes` has each row's bucket. A cluster lies in one bucket, so buckets are independent."""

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
