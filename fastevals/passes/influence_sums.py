"""The last pass: influence values totalled by cluster, or set against a baseline's row by row."""

from collections.abc import Sequence
from itertools import chain
from typing import Self

import numpy as np

from fastevals._arrow import numbers_array
from fastevals._types import Array
from fastevals.columns.column import Column
from fastevals.columns.hashing import stable_hashes
from fastevals.columns.periods import are_dates, times_of
from fastevals.design.buckets import ClusterBuckets
from fastevals.design.clusters import Clusters
from fastevals.design.design import Design
from fastevals.design.plain_clusters import plain_clusters
from fastevals.design.serial import DatedClusters
from fastevals.kernels.means.moments import power_sums
from fastevals.kernels.ranking.ordering import order_descending
from fastevals.kernels.ranking.tallies import Tally, coarsened, merge_tallies, shift_to_fit
from fastevals.passes.passes import Located, Sink
from fastevals.passes.row_influence import RowInfluence
from fastevals.runtime.blocks import offsets_of, segment_of_each
from fastevals.runtime.memory import empty, release_unused

# A merge holds about three times as much.
MOST_UNIT_BYTES = 100_000_000
_LEAST_UNITS_A_GROUP = 1024
# The columns of a cluster's sums. Each label of each influence has one from the last on.
# KEYS are the cluster's time, or a number for its value in each of two columns, or NaN.
ROWS, WEIGHT, KEYS, INFLUENCES = 0, 1, slice(2, 4), 4
_KEY_BITS = 40  # few enough to come back whole from a sum over the rows


class ClusterTotals(Sink):
    """A tally of each group's clusters by their hashes: rows, weight, keys, each label's influence.

    Past the room for them, the hashes lose `shift` bits, and clusters that then agree are one.
    """

    def __init__(
        self, influences: Sequence[RowInfluence], groups: int, weight_scale: float = 1.0
    ) -> None:
        self._weight_scale = weight_scale
        self._influences, width = influences, INFLUENCES + sum(each.labels for each in influences)
        self._most = max(MOST_UNIT_BYTES // (8 + 8 * width), _LEAST_UNITS_A_GROUP * groups)
        offsets, keys = np.zeros(groups + 1, np.int64), np.empty(0, np.int64)
        self.tally, self.shift = Tally(offsets, keys, np.empty((0, 1, width))), 0

    def add(self, located: Located) -> None:
        tally = self._tally_of(located)
        release_unused()
        self._merge(tally, self.shift)

    def _tally_of(self, located: Located) -> Tally:
        design, binding = located.batch.frame.design, located.batch.dataset.binding
        clusters = list(binding.under("cluster").values())
        hashes = design.arranged(stable_hashes(clusters))
        keys = hashes >> self.shift
        ordering = order_descending(keys, design.offsets)
        ends = np.flatnonzero(ordering.ends_tie)
        unit = np.empty(design.size, np.int64)
        unit[ordering.rows] = np.cumsum(ordering.ends_tie) - ordering.ends_tie
        count = np.ones(design.size) if design.count is None else design.count
        weight = design.mean_weight(1) * (design.weight_scale / self._weight_scale)
        each = (values for influence in self._influences for values in influence.of(located))
        sums = empty((len(ends), *self.tally.sums.shape[1:]))
        for column, values in enumerate(
            chain([np.ones(1), weight], _keys_of(clusters, design), each)
        ):
            sums[:, 0, column] = np.bincount(unit, values * count)
        sizes = np.zeros(len(self.tally.offsets) - 1, np.int64)
        sizes[located.groups] = np.diff(ends.searchsorted(design.offsets))
        return Tally(offsets_of(sizes), keys[ordering.rows[ends]], sums)

    def by_cluster(self) -> tuple[Array, Clusters, Array]:
        """The groups' offsets, the clusters, and their sums in the order of their codes."""
        offsets, hashes, sums = self.tally
        _, examples, codes = np.unique(hashes, return_index=True, return_inverse=True)
        first, second = keys = (sums[examples, 0, KEYS] / sums[examples, :, ROWS]).T
        are_pairs, are_times = not np.isnan(second).any(), not np.isnan(first).any()
        if are_times and not are_pairs:
            codes = first.argsort().argsort()[codes]
        in_order = np.lexsort([codes, segment_of_each(offsets)])
        codes, sums = codes[in_order], sums[in_order]
        if self.shift:
            return offsets, ClusterBuckets(codes), sums
        if are_pairs:
            return (
                offsets,
                plain_clusters(codes, list(map(numbers_array, np.rint(keys, order="C")))),
                sums,
            )
        return offsets, (DatedClusters if are_times else Clusters)(codes), sums

    def absorb(self, later: Self) -> None:
        self._merge(later.tally, later.shift)

    def close(self) -> None:
        self._influences = ()

    def _merge(self, tally: Tally, shift: int) -> None:
        common = max(self.shift, shift)
        self.tally = merge_tallies(
            _without_bits(self.tally, common - self.shift), _without_bits(tally, common - shift)
        )
        release_unused()
        more = shift_to_fit(self.tally, self._most)
        self.tally, self.shift = _without_bits(self.tally, more), common + more
        release_unused()


class PairedSums(Sink):
    """For each pair of a model and its baseline: (Σd², Σd³, Σd⁴) by groups by labels.

    A row's d is its influence on the model less that on the baseline.
    """

    def __init__(self, pairs: Sequence[tuple[RowInfluence, RowInfluence]], groups: int) -> None:
        self._pairs = pairs
        self.powers: list[Array] = [np.zeros((3, groups, model.labels)) for model, _ in pairs]

    def add(self, located: Located) -> None:
        design = located.batch.frame.design
        for (model, baseline), powers in zip(self._pairs, self.powers, strict=True):
            labels = zip(model.of(located), baseline.of(located), strict=True)
            for label, (of_model, of_baseline) in enumerate(labels):
                gaps = of_model - of_baseline
                _, squares, cubes = power_sums(gaps, design.offsets, design.count)
                _, fourth, _ = power_sums(gaps * gaps, design.offsets, design.count)
                powers[:, located.groups, label] += [squares, cubes, fourth]

    def absorb(self, later: Self) -> None:
        self.powers = list(map(np.add, self.powers, later.powers))

    def close(self) -> None:
        self._pairs = ()


def _keys_of(clusters: list[Column], design: Design) -> list[Array]:
    unknown, distinct = np.full(1, np.nan), clusters[0].encoded.values
    if len(clusters) == 2:
        return [design.arranged(stable_hashes([column]) % 2**_KEY_BITS) for column in clusters]
    if len(clusters) > 2 or isinstance(distinct, np.ndarray) or not are_dates(distinct):
        return [unknown, unknown]
    return [design.arranged(times_of(clusters[0]).instants.astype("M8[us]").astype(float)), unknown]


def _without_bits(tally: Tally, bits: int) -> Tally:
    return coarsened(tally, bits) if bits else tally
