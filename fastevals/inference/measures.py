"""A measure: one metric of one model, with the summary that it is read from."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from fastevals._types import Array
from fastevals.binding.inputs import Inputs, Reads
from fastevals.design.design import Design
from fastevals.design.influence import Influence
from fastevals.metrics._metric import Definition
from fastevals.summaries.base import Items, ReplicateBatch, Statistic, Summary

_ROUNDING = 1e-9


class Measure(NamedTuple):
    """`label` names the class, where the summary is of one class against the rest."""

    model: str
    metric: Definition
    summary: Summary[Statistic]
    label: Any = None

    @classmethod
    def of_items(cls, model: str, metric: Definition, items: Items) -> "Measure":
        return cls(model, metric, metric.statistic.summarise(items, [metric.statistic]))

    @property
    def design(self) -> Design:
        return self.summary.design

    @property
    def labels(self) -> Sequence[Any]:
        if self.label is not None:
            return [self.label]
        return self.metric.statistic.labels(self.summary.classes)

    def value(self, batch: ReplicateBatch[Statistic] | None = None) -> Array:
        """The estimate, or a batch of replicates, with any rounding past its range taken back."""
        value = (batch or self.summary).value(self.metric.statistic)
        low, high = self.metric.bounds
        if np.count_nonzero((low < value) & (value < high)) == value.size:
            return value.astype(float)
        inside = np.minimum(np.maximum(value, low), high)
        finite = np.where(np.isinf(value), np.nan, value)
        return np.where(np.abs(inside - value) < _ROUNDING, inside, finite)

    def influence(self, batch: ReplicateBatch[Statistic] | None = None) -> Influence | None:
        return (batch or self.summary).influence(self.metric.statistic)

    def error_bound(self) -> Array | None:
        return self.summary.error_bound(self.metric.statistic)

    @property
    def has_spread_in_replicates(self) -> bool:
        known = self.summary.has_influence_in_replicates(self.metric.statistic)
        return known and self.design.dependence.from_squares


class Derived(NamedTuple):
    """A metric of inputs that are made, row by row, from what any of the models read."""

    model: str
    metric: Definition
    inputs_from: Callable[[Callable[[str, Reads], Inputs]], Inputs]


@runtime_checkable
class Deriving(Protocol):
    """Groups whose rows can be read again, to measure what was not wanted at first."""

    def derived(self, derived: Sequence[Derived]) -> list[Measure]:
        """For metrics whose summaries merge."""
