"""The largest absolute error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastevals._types import Array
from fastevals.binding.inputs import NUMBERS, Reads
from fastevals.design.design import Design
from fastevals.design.influence import by_group
from fastevals.kernels.means.moments import largest_error
from fastevals.summaries.base import Items, Statistic
from fastevals.summaries.merging import NO_SEGMENTS, Destination, Mergeable, Part, Retention, Stored


@dataclass(frozen=True, eq=False, kw_only=True)
class LargestError(Statistic):
    reads: Reads = NUMBERS

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "Peaks":
        inputs, design = items
        errors = largest_error(inputs.truth, inputs.prediction, design.offsets)
        if not np.isfinite(errors).all():
            inputs.verify()
        peaks = Peaks(design, errors)
        peaks.inputs = inputs
        return peaks

    @property
    def mergeable(self) -> "type[Peaks]":
        return Peaks


class Peaks(Mergeable[LargestError]):
    """Each group's largest error."""

    kind = "peaks"

    def __init__(self, design: Design, errors: Array) -> None:
        self.design, self._errors = design, errors

    def value(self, statistic: LargestError) -> Array:
        return by_group(self._errors)

    @classmethod
    def empty(cls, statistics: Sequence[LargestError], retention: Retention) -> Self:
        return cls(NO_SEGMENTS, np.empty(0))

    def of_batch(self, items: Items, statistics: Sequence[LargestError], seed: int) -> Self:
        errors = statistics[0].summarise(items, statistics)._errors
        return type(self)(items.design.of_groups(), errors)

    @classmethod
    def merge(cls, parts: Sequence[Part[Self]], destination: Destination) -> Self:
        errors = np.zeros(destination.design.size + 1)  # the last takes what is left out
        for part in parts:
            np.maximum.at(errors, part.places, part.summary._errors)
        return cls(
            destination.design, np.maximum.reduceat(errors[:-1], destination.design.offsets[:-1])
        )

    def stored(self) -> Stored:
        return Stored({}, {"errors": self._errors})

    @classmethod
    def restored(cls, stored: Stored, segments: Design, retention: Retention) -> Self:
        return cls(segments, stored.arrays["errors"].astype(float).reshape(segments.size))
