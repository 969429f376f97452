"""A state's summaries by unit, which give the variance where that of independent rows will not do.

A unit is a cluster, a bucket of clusters once those are too many, or a bucket of independent rows,
which pairs the models. For drift it may also be a day or an hour, counted from its period's start.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fastevals._types import Array
from fastevals.columns.arrays import as_values
from fastevals.columns.column import Column
from fastevals.columns.hashing import stable_hashes
from fastevals.design.design import pooled_design
from fastevals.states.roles import Role
from fastevals.states.segments import Segments, ranks_of
from fastevals.states.settings import Settings
from fastevals.summaries.base import Statistic
from fastevals.summaries.merging import Destination, Mergeable, Part

MOST_CLUSTERS = 1024  # and the number of buckets that more are hashed into
ROW_BUCKETS = 256

Summaries = dict[Role, Mergeable[Statistic]]


def buckets_of(clusters: list[pa.Array]) -> Array:
    columns = [Column("cluster", as_values(keys, "cluster")) for keys in clusters]
    return stable_hashes(columns) % MOST_CLUSTERS


@dataclass(frozen=True, eq=False)
class ByUnit:
    """The segments' keys are the `by` columns, and then the cluster's or the bucket's number."""

    segments: Segments
    summaries: Summaries
    bucketed: bool
    weight_scale: float

    @classmethod
    def merge(cls, each: Sequence["ByUnit"], by_group: Summaries, settings: Settings) -> "ByUnit":
        """`by_group` are the summaries of all these rows."""
        by = list(settings.under("by").values())
        if not (bucketed := any(units.bucketed for units in each)):
            names = [*by, *(settings.under("cluster").values() or ["time"])]
            segments, places = Segments.union([units.segments for units in each], names)
            bucketed = ranks_of(segments.keys[len(by) :], len(segments))[0].max() >= MOST_CLUSTERS
        if bucketed:
            in_buckets = [units._in_buckets(len(by)) for units in each]
            segments, places = Segments.union(in_buckets, [*by, "bucket"])
        scale = max(units.weight_scale for units in each)
        destination = Destination(pooled_design(segments.rows, settings.retention.weighted, scale))
        summaries = {}
        for role, summary in by_group.items():
            fitted = summary.fitted_for_units([units.summaries[role] for units in each], bucketed)
            parts = [
                Part(its_summary, its_places, units.weight_scale / scale)
                for units, its_summary, its_places in zip(each, fitted, places, strict=True)
            ]
            summaries[role] = summary.merge(parts, destination)
        return cls(segments, summaries, bool(bucketed), scale)

    def _in_buckets(self, by_columns: int) -> Segments:
        """The same segments, each with its bucket in place of its cluster. Keys may repeat."""
        if self.bucketed:
            return self.segments
        keys = self.segments.keys
        buckets = pa.array(buckets_of(keys[by_columns:]).astype(np.int64))
        return Segments([*keys[:by_columns], buckets], self.segments.rows)
