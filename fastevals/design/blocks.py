"""Resampling runs of neighbouring units, which keeps their likeness within each run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.influence import Influence
from fastevals.design.sampler import Sampler, Urns
from fastevals.design.widening import Widening


@dataclass(frozen=True, eq=False)
class BlockSampler(Sampler):
    """Each group's units are cut into a few blocks, as equal as can be."""

    @lazy
    def _degrees(self) -> Array:
        """One less than the blocks, which lose the likeness across their edges and so are few."""
        cosines = self.design.dependence.degrees(self.design.units.per_group)
        return np.asarray(np.ceil(2 * cosines / 3)[:, None, None])

    @lazy
    def _urns(self) -> Urns:
        """Groups with as many units, from the same first to the same last, draw together."""
        units = self.design.units
        assert units.ids is not None
        starts, lengths = units.offsets[:-1], np.diff(units.offsets)
        spans = np.column_stack([units.ids[starts], units.ids[starts + lengths - 1], lengths])
        urn_of_group = np.unique(spans, axis=0, return_inverse=True)[1].ravel()
        blocks = self._degrees.ravel().astype(np.int64) + 1
        place = np.arange(len(units)) - starts[units.group]
        block = place * blocks[units.group] // lengths[units.group]
        return Urns.of_clusters(urn_of_group[units.group], block)

    def widening(self, influence: Callable[[], Influence | None]) -> Widening:
        widening = Widening.of(self.design.leverage.inflation, self._degrees)
        return widening._replace(error_factor=np.sqrt(1 + 1 / self._degrees))
