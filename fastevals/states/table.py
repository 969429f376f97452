"""A state's summaries by segment, which is a group or one of a group's units.

A unit is a cluster, a bucket of clusters once those are too many, or a bucket of independent rows,
which pairs the models. For drift it may also be a day or an hour, counted from its period's start.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastevals._arrow import numbers_array, numbers_in
from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.columns.column import columns_of
from fastevals.columns.hashing import stable_hashes
from fastevals.design.clusters import LEAST_BUCKETS
from fastevals.design.design import Design, pooled_design
from fastevals.states.components import SummaryName
from fastevals.states.segments import Segments, ranks_of
from fastevals.states.settings import Settings
from fastevals.summaries.base import Statistic
from fastevals.summaries.merging import Destination, Mergeable, Part

# Past either of these, clusters are hashed into buckets, and then the buckets are halved.
MOST_UNITS, MOST_CELLS = 250_000, 2_000_000
CLUSTER_BUCKETS, ROW_BUCKETS = 1024, 256

Summaries = dict[SummaryName, Mergeable[Statistic]]


@dataclass(frozen=True, eq=False)
class Table:
    """The segments' keys are the `by` columns and then any of the unit.

    If the units are `buckets`, so many in number, their one key is the bucket's.
    """

    segments: Segments
    summaries: Summaries
    weighted: bool
    weight_scale: float
    buckets: int = 0

    def pooled(self, rows: Array) -> Design:
        """Segments of so many rows each, with weights like this table's."""
        return pooled_design(rows, self.weighted, self.weight_scale)

    @classmethod
    def of_groups(cls, tables: Sequence[Self], settings: Settings) -> Self:
        """The merge of tables by group."""
        names = list(settings.under("by").values())
        segments, places = Segments.union([table.segments for table in tables], names)
        # A summary that some rows could not fill, as log loss outside [0, 1], is of no use.
        shared = [name for name in tables[0].summaries if all(name in t.summaries for t in tables)]
        summaries = {name: [table.summaries[name] for table in tables] for name in shared}
        return cls._added(tables, summaries, segments, places)

    @classmethod
    def of_units(cls, tables: Sequence[Self], by_group: Summaries, settings: Settings) -> Self:
        """The merge of tables by unit. `by_group` are the summaries of all these rows."""
        by = list(settings.under("by").values())
        buckets = min((table.buckets for table in tables if table.buckets), default=0)
        names = ["bucket"] if buckets else settings.under("cluster").values() or ["time"]
        alike = [_in_buckets(table.segments, len(by), table.buckets, buckets) for table in tables]
        segments, places = Segments.union(alike, [*by, *names])
        segments, moved, buckets = within_budget(segments, buckets, 0, by_group, settings)
        summaries = {
            name: summary.fitted_for_units([table.summaries[name] for table in tables], buckets > 0)
            for name, summary in by_group.items()
        }
        return cls._added(tables, summaries, segments, [moved[p] for p in places], buckets)

    @classmethod
    def _added(
        cls,
        tables: Sequence[Self],
        summaries: Mapping[SummaryName, Sequence[Mergeable[Statistic]]],
        segments: Segments,
        places: list[Array],
        buckets: int = 0,
    ) -> Self:
        weighted, scale = tables[0].weighted, max(table.weight_scale for table in tables)
        destination = Destination(pooled_design(segments.rows, weighted, scale))
        ratios = [table.weight_scale / scale for table in tables]

        def added(parts: Sequence[Mergeable[Statistic]]) -> Mergeable[Statistic]:
            # A subclass knows how to take in its parent's rows, and not the other way round.
            leader = max(parts, key=lambda part: len(type(part).__mro__))
            return leader.merge(list(map(Part, parts, places, ratios)), destination)

        merged = {name: added(parts) for name, parts in summaries.items()}
        return cls(segments, merged, weighted, scale, buckets)


def _in_buckets(segments: Segments, by: int, buckets_now: int, buckets: int) -> Segments:
    """The same segments, after their `by` keys, among fewer buckets. Keys may then repeat."""
    if buckets == buckets_now:
        return segments
    keys = segments.keys
    numbers = numbers_in(keys[by]) if buckets_now else stable_hashes(columns_of(keys[by:]))
    return Segments([*keys[:by], numbers_array(numbers % buckets)], segments.rows)


def within_budget(
    segments: Segments, buckets: int, most_buckets: int, summaries: Summaries, settings: Settings
) -> tuple[Segments, Array, int]:
    """The finest units that fit, the place there of each segment, and their number of buckets.

    More rows never fit finer units, so the result does not depend on the order of merging, and a
    batch may as well start from the `most_buckets` of earlier rows, if those are in buckets.
    """
    by, places = len(settings.under("by")), np.arange(len(segments))
    if settings.clustering:
        if len(segments) > settings.most_units:
            raise InputError(
                f"With fe.{settings.clustering}, a state keeps up to {settings.most_units:,} "
                "units, each a cluster's rows in a group, and these rows would make "
                f"{len(segments):,}. Use coarser clusters or fewer groups, or pass the rows or "
                "their files to the verb itself."
            )
        return segments, places, 0
    widths = [summary.cells_by_unit for summary in summaries.values()]

    def fit() -> bool:
        if most_buckets and not 0 < buckets <= most_buckets:
            return False
        cells = sum(widths.count(w) * np.minimum(segments.rows, w).sum() for w in set(widths))
        if len(segments) <= MOST_UNITS and cells <= MOST_CELLS:
            return True
        if buckets:
            return buckets <= LEAST_BUCKETS
        return len(ranks_of(segments.keys[by:], len(segments))[1][0]) <= CLUSTER_BUCKETS

    while not fit():
        fewer = buckets // 2 or CLUSTER_BUCKETS
        coarser = _in_buckets(segments, by, buckets, fewer)
        segments, (moved,) = Segments.union([coarser], [""] * (by + 1))
        places, buckets = moved[places], fewer
    return segments, places, buckets
