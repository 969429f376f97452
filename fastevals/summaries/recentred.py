"""A statistic's value from one summary, and its uncertainty from another."""

from collections.abc import Sequence
from typing import Any

from fastevals._estimates import Notes
from fastevals._types import Array
from fastevals.design.influence import Influence
from fastevals.summaries.base import ReplicateBatch, Replicates, Resampler, RowInfluence, S, Summary


class Recentred(Summary[S]):
    """`fine` gives the values. `by_unit` knows the units, and may be coarser.

    Both are of the same rows in the same groups. Replicates move with the value.
    """

    def __init__(self, fine: Summary[S], by_unit: Summary[S]) -> None:
        self.fine, self.by_unit = fine, by_unit
        self.design, self.classes, self.caveats = by_unit.design, fine.classes, fine.caveats

    def value(self, statistic: S) -> Array:
        return self.fine.value(statistic)

    def notes(self, statistic: S) -> Notes:
        return self.fine.notes(statistic)

    def error_bound(self, statistic: S) -> Array | None:
        return self.fine.error_bound(statistic)

    def influence(self, statistic: S) -> Influence | None:
        return self.by_unit.influence(statistic)

    def row_influence(self, statistic: S, as_units: bool) -> RowInfluence:
        return self.by_unit.row_influence(statistic, as_units)

    def has_influence_in_replicates(self, statistic: S) -> bool:
        return self.by_unit.has_influence_in_replicates(statistic)

    def resampler(
        self, statistics: Sequence[S], with_influence: bool
    ) -> Resampler[ReplicateBatch[S]]:
        coarse = self.by_unit.resampler(statistics, with_influence)
        gaps = {s: self.fine.value(s) - self.by_unit.value(s) for s in statistics}
        return coarse.map(
            lambda batch: Replicates(lambda s: batch.value(s) + gaps[s], batch.influence)
        )


def resolutions(summary: Any) -> tuple[Any, Any]:
    """The summary that gives the values, and the one that knows the units. They may be one."""
    return (summary.fine, summary.by_unit) if isinstance(summary, Recentred) else (summary, summary)
