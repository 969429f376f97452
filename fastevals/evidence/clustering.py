"""The dependence that the columns under `cluster` stand for, and how too many units are joined."""

from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastevals._types import Array
from fastevals.columns.arrays import is_ordered
from fastevals.columns.column import Column
from fastevals.columns.encoding import encode, ranked, ranked_together
from fastevals.columns.hashing import stable_hashes
from fastevals.columns.keywords import Crossed, Serial
from fastevals.columns.periods import are_dates, ranks_in_time, times_of
from fastevals.design.clusters import ClusterBuckets, Clusters
from fastevals.design.crossed import CrossedClusters, PairedClusters, UnnestedClusters
from fastevals.design.serial import DatedClusters, SerialClusters


def clusters_of(clusters: list[Column], clustering: Any) -> Clusters:
    """`clustering` is the keyword as it was given. The columns may be of rows or of cells.

    Plain clusters are taken to be independent, with the doubt that their keys suggest.
    """
    if isinstance(clustering, Crossed):
        return CrossedClusters.of(*(ranked(column.encoded)[0] for column in clusters))
    if isinstance(clustering, Serial):
        return SerialClusters(ranks_in_time(*clusters))
    codes, keys = ranked_together([column.encoded for column in clusters])
    # A column is nested in the others if it alone tells all the combinations apart.
    if len(keys) > 1 and all(len(key.unique()) < len(key) for key in keys):
        if len(keys) > 2:
            return UnnestedClusters(codes)
        return PairedClusters(
            codes, np.array([ranked(encode(pa.chunked_array([k])))[0] for k in keys])
        )
    kind = DatedClusters if len(keys) == 1 and are_dates(keys[0]) else Clusters
    return kind(codes, size=len(keys[0]))


class _CrossedBuckets(CrossedClusters):
    bucketed = True


class _SerialBuckets(SerialClusters):
    bucketed = True


class _DatedBuckets(DatedClusters):
    bucketed = True


class Coarsening(NamedTuple):
    """Joins units, and keeps their kind of dependence. Each has a position on a line or two.

    That is its time, so that neighbours are joined, or else a hash, with one for each crossed
    column. Units are one if they lie in the same stretch of 2 ** `exponent`.
    """

    kind: type[Clusters]
    exponent: int = 0

    @classmethod
    def of(cls, units: list[Column], clustering: Any) -> Self:
        """One that begins to join these."""
        kinds: dict[type, type[Clusters]] = {Crossed: _CrossedBuckets, Serial: _SerialBuckets}
        values, *others = (unit.values for unit in units)
        are_times = isinstance(values, pa.ChunkedArray) and pa.types.is_timestamp(values.type)
        plain = _DatedBuckets if are_times and not others else ClusterBuckets
        unstarted = cls(kinds.get(type(clustering), plain))
        gaps = [np.diff(np.unique(line)) for line in unstarted._positions(units)]
        usual_gap = min(np.median(of_line) for of_line in gaps if len(of_line))
        return unstarted._replace(exponent=int(np.frexp(usual_gap)[1]))

    def halved(self) -> Self:
        return self._replace(exponent=self.exponent + 1)

    def keys(self, units: list[Column], finer: "Coarsening | None" = None) -> list[Column]:
        """The stretches of units with their real keys, or with the keys of a `finer` coarsening."""
        lines = [unit.values for unit in units] if finer else self._positions(units)
        exponent = self.exponent - (finer.exponent if finer else 0)
        stretches = (np.floor(np.ldexp(line, -exponent)).clip(-(2**62), 2**62) for line in lines)
        return [Column("cluster", stretch.astype(np.int64)) for stretch in stretches]

    def clusters(self, keys: list[Column]) -> Clusters:
        codes = [ranked(key.encoded)[0] for key in keys]
        return _CrossedBuckets.of(*codes) if self.kind is _CrossedBuckets else self.kind(*codes)

    def _positions(self, units: list[Column]) -> list[Array]:
        if self.kind.in_order:
            return [_times_as_numbers(*units)]
        lines = [[unit] for unit in units] if self.kind is _CrossedBuckets else [units]
        return [stable_hashes(columns).astype(float) for columns in lines]


def _times_as_numbers(times: Column) -> Array:
    if isinstance(times.values, pa.ChunkedArray) and is_ordered(times.values):
        return np.asarray(times.values.combine_chunks().indices, float)
    instants = times_of(times.rounded()).instants
    return instants.astype("M8[us]" if instants.dtype.kind == "M" else float).astype(float)
