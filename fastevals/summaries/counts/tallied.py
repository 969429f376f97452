"""Counts of rows that are gone. Their items are the cells."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS, Classes
from fastevals.binding.inputs import NO_CLASSES, Inputs
from fastevals.design.design import Design
from fastevals.kernels.classes.confusion import Counted
from fastevals.kernels.coding.codes import compact, sum_by
from fastevals.summaries.base import Items
from fastevals.summaries.counts.confusion import CellFormula
from fastevals.summaries.counts.summary import MOST_GROUPS_TIMES_CLASSES, Counts
from fastevals.summaries.merging import (
    NO_SEGMENTS,
    Destination,
    Limit,
    Mergeable,
    Part,
    Retention,
    Stored,
    design_of_cells,
    require,
)


class TalliedCounts(Counts, Mergeable[CellFormula]):
    """Cells in order of (segment, true, predicted)."""

    kind = "classes"

    def __init__(self, segments: Design, classes: Classes, keys: Array, sums: Array) -> None:
        self._segments, self.classes, self.sums = segments, classes, Counted(keys, sums)
        self._segment, within_matrix = np.divmod(keys, max(len(classes) ** 2, 1))
        self.inputs = Inputs.of(*np.divmod(within_matrix, max(len(classes), 1)), classes=classes)

    @lazy
    def design(self) -> Design:  # type: ignore[override]
        return design_of_cells(self._segments, self._segment, self.sums.powers)

    @property
    def limit(self) -> Limit:
        classes = max(len(self.classes), 1)
        refusal = (
            f"of {classes:,} classes are past the limit of {MOST_GROUPS_TIMES_CLASSES:,} for "
            "groups times classes. Use fewer groups at a time."
        )
        return Limit(MOST_GROUPS_TIMES_CLASSES // classes, refusal, pools_periods=True)

    @classmethod
    def empty(cls, statistics: Sequence[CellFormula], retention: Retention) -> Self:
        return cls(NO_SEGMENTS, NO_CLASSES, np.empty(0, np.int64), np.empty((0, retention.powers)))

    def of_batch(self, items: Items, statistics: Sequence[CellFormula], seed: int) -> Self:
        counts, design = Counts(items), items.design
        return type(self)(design.of_groups(), counts.classes, *counts.sums)

    @classmethod
    def merge(cls, parts: Sequence[Part[Self]], destination: Destination) -> Self:
        classes = destination.classes or _union([part.summary.classes for part in parts])
        size, keys = len(classes), []
        for part in parts:
            true, predicted = part.summary._sides_among(classes)
            keys.append((part.places[part.summary._segment] * size + true) * size + predicted)
        cells = np.concatenate(keys)
        sums = np.concatenate([part.rescaled(part.summary.sums.powers) for part in parts])
        if not (kept := cells >= 0).all():
            cells, sums = cells[kept], sums[kept]
        distinct, cell = compact(cells, destination.design.size * size**2)
        return cls(destination.design, classes, distinct, sum_by(cell, sums, len(distinct)))

    def _sides_among(self, classes: Classes) -> tuple[Array, Array]:
        if classes.by_place or classes.labels == self.classes.labels:
            return self.inputs.truth, self.inputs.prediction
        # A batch of ones lists a class 0 that no cell uses, and that the whole may lack.
        codes = np.array([classes.index.get(label, 0) for label in self.classes.labels], np.int64)
        return codes[self.inputs.truth], codes[self.inputs.prediction]

    def stored(self) -> Stored:
        labels = None if self.classes.by_place else list(self.classes.labels)
        return Stored({"labels": labels}, {"keys": self.sums.keys, "sums": self.sums.powers})

    @classmethod
    def restored(cls, stored: Stored, segments: Design, retention: Retention) -> Self:
        labels, keys = stored.facts["labels"], stored.arrays["keys"].astype(np.int64, casting="no")
        classes = HIT_OR_MISS if labels is None else Classes(tuple(labels), None)
        sums = stored.arrays["sums"].astype(float, casting="no").reshape(-1, retention.powers)
        rows = np.bincount(np.minimum(keys // len(classes) ** 2, segments.size), sums[:, 0])
        counted = np.array_equal(rows, segments.rows_per_group) and sums[:, 0].min() >= 1
        require(counted and 0 <= sums.min() <= sums.max() < 2**60, "its cells")
        return cls(segments, classes, keys, sums)


def _union(parts: Sequence[Classes]) -> Classes:
    """Negative and positive stay so, whatever they turn out to be called."""
    if any(classes.by_place for classes in parts):
        return HIT_OR_MISS
    return Classes(tuple(sorted({label for classes in parts for label in classes.labels})), None)
