"""The dependence that the columns under `cluster` stand for."""

from typing import Any

from fastevals.columns.clusterings import Crossed, Serial
from fastevals.columns.column import Column
from fastevals.columns.encoding import ranked, ranked_together
from fastevals.columns.periods import ranks_in_time
from fastevals.design.crossed import CrossedClusters
from fastevals.design.dependence import Dependence
from fastevals.design.plain_clusters import plain_clusters
from fastevals.design.serial import SerialClusters


def clusters_of(clusters: list[Column], clustering: Any) -> Dependence:
    """`clustering` is the keyword as it was given."""
    if isinstance(clustering, Crossed):
        return CrossedClusters.of(*(ranked(column.encoded)[0] for column in clusters))
    if isinstance(clustering, Serial):
        return SerialClusters(ranks_in_time(*clusters))
    return plain_clusters(*ranked_together([column.encoded for column in clusters]))
