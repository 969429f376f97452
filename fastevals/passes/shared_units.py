"""The correlation of groups with their references, from a pass over the units that they share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fastevals._types import Array
from fastevals.design.independent import IndependentRows
from fastevals.evidence.frame import Frame
from fastevals.inference.overlap import correlation_of, matching_units
from fastevals.kernels.ranking.tallies import coarsened
from fastevals.passes.influence_sums import INFLUENCES, ClusterTotals
from fastevals.passes.passes import Located, Sink
from fastevals.passes.row_influence import RowInfluence
from fastevals.runtime.blocks import segment_of_each


class Sides(NamedTuple):
    """Two groupings of the same rows, with the influences on the same statistics in each.

    The references are the values of `column`, whose distinct ones are `keys`. `reference_of` is
    each group's place among those.
    """

    of_groups: Sequence[RowInfluence]
    of_references: Sequence[RowInfluence]
    column: str
    keys: Array
    reference_of: Array

    def by_reference(self, located: Located) -> Located:
        dataset = located.batch.dataset
        whole = dataset.grouped()
        frame = Frame(replace(whole.design, dependence=IndependentRows()), whole.inputs)
        frame = frame.grouped(dataset.binding.further("by", self.column))
        groups = self.keys.searchsorted(frame.keys[self.column].to_numpy())
        return Located(located.batch._replace(frame=frame), groups, located.salt)

    @property
    def labels(self) -> int:
        return sum(each.labels for each in self.of_groups)


class SharedRows(Sink):
    """Sums over independent rows. Each is the labels of all statistics by groups or references."""

    def __init__(self, sides: Sides) -> None:
        self._sides = sides
        self.covariance, self.variance = np.zeros((2, sides.labels, len(sides.reference_of)))
        self.reference_variance = np.zeros((sides.labels, len(sides.keys)))

    def add(self, located: Located) -> None:
        sides, by_reference = self._sides, self._sides.by_reference(located)
        design, reference_design = located.batch.frame.design, by_reference.batch.frame.design
        # Each row's place in the order of the references.
        place = np.empty(design.size, np.int64)
        place[reference_design.origins] = np.arange(design.size)
        place = design.arranged(place)
        group = located.groups[segment_of_each(design.offsets)]
        reference = by_reference.groups[segment_of_each(reference_design.offsets)][place]
        shared = sides.reference_of[group] == reference
        count = 1 if design.count is None else design.count
        of_groups = (u for each in sides.of_groups for u in each.of(located))
        of_references = (v[place] for each in sides.of_references for v in each.of(by_reference))
        groups, references = len(sides.reference_of), len(sides.keys)
        for label, (u, v) in enumerate(zip(of_groups, of_references, strict=True)):
            self.covariance[label] += np.bincount(group[shared], (count * u * v)[shared], groups)
            self.variance[label] += np.bincount(group, count * u * u, groups)
            self.reference_variance[label] += np.bincount(reference, count * v * v, references)

    def absorb(self, later: Self) -> None:
        self.covariance += later.covariance
        self.variance += later.variance
        self.reference_variance += later.reference_variance

    def correlations(self) -> Array:
        """Labels by groups."""
        facing = self.reference_variance[:, self._sides.reference_of]
        return correlation_of(self.covariance, self.variance, facing)


class SharedClusters(Sink):
    def __init__(self, sides: Sides) -> None:
        self._sides = sides
        self.of_groups = ClusterTotals(sides.of_groups, len(sides.reference_of))
        self.of_references = ClusterTotals(sides.of_references, len(sides.keys))

    def add(self, located: Located) -> None:
        self.of_groups.add(located)
        self.of_references.add(self._sides.by_reference(located))

    def absorb(self, later: Self) -> None:
        self.of_groups.absorb(later.of_groups)
        self.of_references.absorb(later.of_references)

    def correlations(self) -> Array:
        """Labels by groups. Clusters that one side had to join are joined on both."""
        both, reference_of = (self.of_groups, self.of_references), self._sides.reference_of
        shift = max(side.shift for side in both)
        (offsets, hashes, u), (reference_offsets, reference_hashes, v) = (
            coarsened(side.tally, shift - side.shift) for side in both
        )
        group, reference = segment_of_each(offsets), segment_of_each(reference_offsets)
        # A tally's keys descend, and the ids must ascend.
        _, ids = np.unique(-np.append(hashes, reference_hashes), return_inverse=True)
        in_group, in_reference = matching_units(
            reference_of[group], ids[: len(hashes)], reference, ids[len(hashes) :]
        )
        correlations = np.empty((self._sides.labels, len(reference_of)))
        for label, (of_group, of_reference) in enumerate(
            zip(u[:, 0, INFLUENCES:].T, v[:, 0, INFLUENCES:].T, strict=True)
        ):
            products = of_group[in_group] * of_reference[in_reference]
            correlations[label] = correlation_of(
                np.bincount(group[in_group], products, len(reference_of)),
                np.bincount(group, of_group**2),
                np.bincount(reference, of_reference**2)[reference_of],
            )
        return correlations
