"""Summaries that outlive their rows: they start empty, merge, and have a stored form.

Such a summary is kept by segment. A segment is a group, or one of a group's units.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.design.dependence import IndependentRows
from fastevals.design.design import Design
from fastevals.summaries.base import Items, S, Summary

NO_SEGMENTS = Design(np.zeros(1, np.int64), count=np.empty(0))
LEFT_OUT = -1
# By their names in a state file. A kind's module is loaded with the metrics that it serves.
KINDS: dict[str, "type[Mergeable[Any]]"] = {}


class Retention(NamedTuple):
    """What summaries must keep. Mean losses keep the sums of `replicates` drawn from `seed`."""

    most_scores: int
    weighted: bool
    by_unit: bool
    replicates: int = 0
    seed: int = 0
    studentized: bool = False

    @property
    def powers(self) -> int:
        """A cell's sums are its rows and, with weights, Σw, Σw² and Σw³."""
        return 4 if self.weighted else 1


class Destination(NamedTuple):
    """What a merge leads to. `design` has one counted row for each segment.

    Without `classes`, the merged summary has those of all its parts.
    """

    design: Design
    classes: Classes | None = None


class Stored(NamedTuple):
    """A summary as plain data and as arrays, which come back flattened."""

    facts: dict[str, Any]
    arrays: dict[str, Array]


class Limit(NamedTuple):
    """The most `groups` that a summary can serve, and what a message says of any more.

    If it `pools_periods`, a group counts once, however many periods it has.
    """

    groups: int
    refusal: str
    pools_periods: bool = False


M = TypeVar("M", covariant=True)


@dataclass(frozen=True)
class Part(Generic[M]):
    """A summary in a merge, the place there of each of its segments, and its weights' factor.

    In a merge of one part, a segment's place may be LEFT_OUT.
    """

    summary: M
    places: Array
    weight_ratio: float = 1.0

    def rescaled(self, sums: Array) -> Array:
        """Sums whose last axis is the powers of the weights, from 0."""
        ratio = self.weight_ratio
        return sums if ratio == 1 else sums * ratio ** np.arange(sums.shape[-1])


class Mergeable(Summary[S]):
    kind: ClassVar[str]  # its name in a state file
    cells_by_unit: ClassVar[int] = 4  # about the most that a unit fills, however many its rows

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls

    @property
    def size(self) -> int:
        """About how many numbers it holds."""
        return sum(array.size for array in self.stored().arrays.values())

    @property
    def limit(self) -> Limit | None:
        return None

    @classmethod
    @abstractmethod
    def empty(cls, statistics: Sequence[S], retention: Retention) -> Self: ...

    @abstractmethod
    def of_batch(self, items: Items, statistics: Sequence[S], seed: int) -> Self:
        """A summary of further items alone, to merge with this one. Their groups are segments.

        `seed` is the batch's own, for bootstrap weights.
        """

    @classmethod
    @abstractmethod
    def merge(cls, parts: Sequence[Part[Self]], destination: Destination) -> Self:
        """Segments that go to one place add up, so merging one part can also regroup it."""

    def fitted_for_units(self, by_unit: Sequence[Self], bucketed: bool) -> Sequence[Self]:
        """Summaries by unit of some of this one's rows, in no more detail than a variance needs."""
        return by_unit

    def ready_for_units(self, empty: Self, groups: Array, bucketed: bool) -> Self:
        """An `empty` summary by unit, to take this one's rows in units of these `groups`."""
        return self.fitted_for_units([empty], bucketed)[0]

    @abstractmethod
    def stored(self) -> Stored: ...

    @classmethod
    @abstractmethod
    def restored(cls, stored: Stored, segments: Design, retention: Retention) -> Self:
        """Whatever could lead a kernel astray raises ValueError."""


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} do not fit together")


def design_of_cells(segments: Design, segment: Array, sums: Array) -> Design:
    """Cells as counted items, given each one's `segment`, in order, and its sums by power."""
    cells = segments.take(segment, segment.searchsorted(segments.offsets))
    rows = np.ascontiguousarray(sums[:, 0])
    if sums.shape[1] == 1:  # equal rows lose nothing by being counted
        dependence = IndependentRows() if cells.dependence.rows_are_units else cells.dependence
        return replace(cells, count=rows, dependence=dependence, origins=None)
    mean = np.maximum(sums[:, 1] / rows, np.finfo(float).tiny)
    unevenness = sums[:, 2:] / (rows[:, None] * mean[:, None] ** np.array([2, 3]))
    unevenness = np.where(np.isfinite(unevenness), unevenness, 1)
    return replace(cells, weight=mean, count=rows, unevenness=unevenness, origins=None)
