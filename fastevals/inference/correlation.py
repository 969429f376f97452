"""The correlation of estimates whose rows overlap, from the units that they share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.design.crossed import Variances, cell_correction, margins_of, three_ways
from fastevals.design.design import Design
from fastevals.design.influence import Influence
from fastevals.inference.measures import Measure


def correlations(
    reference_of: Array, measures: Sequence[Measure], references: Sequence[Measure]
) -> list[Any]:
    """Each is groups by labels by 1, or 0. `reference_of` is each group's among the references'."""
    design, reference = measures[0].design, references[0].design
    overlap: Overlap | CrossedOverlap
    if design.dependence.crossed:
        overlap = CrossedOverlap(design, reference, reference_of)
    else:
        overlap = Overlap.of(design, reference, reference_of)
        if not len(overlap.in_group):
            return [0.0] * len(measures)
    influences = ((a.influence(), b.influence()) for a, b in zip(measures, references, strict=True))
    return [overlap.correlation(u, v) if u and v else 0.0 for u, v in influences]


def correlation_of(covariance: Array, variance: Array, reference_variance: Array) -> Array:
    """0 where it is undefined."""
    return np.asarray(
        np.nan_to_num(covariance / np.sqrt(variance * reference_variance)).clip(-1, 1)
    )


class Overlap(NamedTuple):
    """Units with one id in a group and in that group's reference, as places among each's units.

    `reference_of` is each group's place among the reference's groups.
    """

    in_group: Array
    in_reference: Array
    reference_of: Array

    @classmethod
    def of(cls, design: Design, reference: Design, reference_of: Array) -> "Overlap":
        units, reference_units = design.units, reference.units
        assert units.ids is not None
        assert reference_units.ids is not None
        known = reference_units.group << 32 | reference_units.ids  # these ascend
        wanted = reference_of[units.group] << 32 | units.ids
        nearest = known.searchsorted(wanted).clip(0, len(known) - 1)
        shared = np.flatnonzero(known[nearest] == wanted)
        return cls(shared, nearest[shared], reference_of)

    def correlation(self, influence: Influence, reference: Influence) -> Array:
        """Groups by labels by 1."""
        units, reference_units = influence.design.units, reference.design.units
        count = 1 if units.count is None else units.count
        reference_count = 1 if reference_units.count is None else reference_units.count
        correlation = np.zeros((influence.design.groups, influence.labels, 1))
        for label in range(influence.labels if len(self.in_group) else 0):
            u, v = influence.values(label), reference.values(label)
            assert u is not None
            assert v is not None
            products = (count * u)[self.in_group] * v[self.in_reference]
            covariance = np.bincount(units.group[self.in_group], products, len(correlation))
            variance = np.bincount(units.group, count * u * u)
            reference_variance = np.bincount(reference_units.group, reference_count * v * v)
            facing = reference_variance[self.reference_of]
            correlation[:, label, 0] = correlation_of(covariance, variance, facing)
        return correlation


class CrossedOverlap:
    """`reference_of` is each group's place among the reference's groups."""

    def __init__(self, design: Design, reference: Design, reference_of: Array) -> None:
        pairs = zip(_designs(design), _designs(reference), strict=True)
        self._overlaps = [Overlap.of(*pair, reference_of) for pair in pairs]
        self._reference_of = reference_of

    def correlation(self, influence: Influence, reference: Influence) -> Array:
        """The one that gives the difference its own two-way variance. Groups by labels by 1."""
        ways, reference_ways = three_ways(influence), three_ways(reference)
        variances = _variances(ways)
        facing = Variances._make(way[self._reference_of] for way in _variances(reference_ways))
        correlations = map(Overlap.correlation, self._overlaps, ways, reference_ways)
        of_difference = Variances._make(
            variance + of_reference - 2 * correlation * np.sqrt(variance * of_reference)
            for variance, of_reference, correlation in zip(
                variances, facing, correlations, strict=True
            )
        )
        covariance = (variances.two_way + facing.two_way - of_difference.two_way) / 2
        return correlation_of(covariance, variances.two_way, facing.two_way)


def _designs(design: Design) -> list[Design]:
    """The three ways to cluster the rows, in the order of `Variances`."""
    return [*margins_of(design), design]


def _variances(ways: list[Influence]) -> Variances:
    first, second, cells = ways
    of_cells = cells.squares().total * cell_correction(cells.design)
    return Variances(first.spread().variance, second.spread().variance, of_cells)
