"""Clusters that are taken to be independent, with the doubt that their keys suggest."""

import numpy as np
import pyarrow as pa

from fastevals._types import Array
from fastevals.columns.encoding import encode, ranked
from fastevals.columns.periods import are_dates
from fastevals.design.clusters import Clusters
from fastevals.design.crossed import PairedClusters, UnnestedClusters
from fastevals.design.serial import DatedClusters


def plain_clusters(codes: Array, keys: list[pa.Array]) -> Clusters:
    """`keys` has each column's value for each code, and the codes rise with them."""
    # A column is nested in the others if it alone tells all the combinations apart.
    if len(keys) > 1 and all(len(key.unique()) < len(key) for key in keys):
        if len(keys) > 2:
            return UnnestedClusters(codes)
        return PairedClusters(
            codes, np.array([ranked(encode(pa.chunked_array([k])))[0] for k in keys])
        )
    kind = DatedClusters if len(keys) == 1 and are_dates(keys[0]) else Clusters
    return kind(codes, size=len(keys[0]))
