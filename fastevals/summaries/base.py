"""What all statistics and summaries have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from fastevals._estimates import Notes
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.inputs import NO_CLASSES, Inputs, Reads
from fastevals.design.design import Design
from fastevals.design.influence import Influence, by_group
from fastevals.kernels.resampling.draws import Draws


class Items(NamedTuple):
    """What a summary is made of: the rows, or what a reduce step made of them."""

    inputs: Inputs
    design: Design

    @property
    def unsorted(self) -> "Items":
        """The same items as they were given, for sums, which need no group's to lie together."""
        return self


class Reduce(ABC):
    """A step that turns rows into items. Statistics with equal steps share its work."""

    # A user's function may be new in every call, so what it gives is not worth keeping.
    reusable: ClassVar[bool] = True
    # It may also close over arrays of its own, so it must see the rows in their given order.
    in_given_order: ClassVar[bool] = False
    # Otherwise it refuses some finite numbers, so a batch cannot wait to be checked.
    takes_any_number: bool = True
    # Otherwise it makes several items of a row, and so a design of their own.
    keeps_design: ClassVar[bool] = True
    item_classes: Classes = NO_CLASSES

    @property
    def further_columns(self) -> tuple[Any, ...]:
        """The user's other columns, which it wants after the inputs."""
        return ()

    @property
    @abstractmethod
    def key(self) -> str | int:
        """What a state file calls the summary of these items."""

    @abstractmethod
    def __call__(self, rows: Items) -> Items: ...

    def classes(self, of_rows: Classes) -> Classes:
        """The classes of the items."""
        return self.item_classes


@dataclass(frozen=True)
class Step(Reduce):
    """Makes other inputs of the same rows by a plain `function`. Its `name` tells it apart."""

    name: str
    function: Callable[[Any], Inputs] = field(compare=False)
    takes_any_number: bool = True
    item_classes: Classes = field(default=NO_CLASSES, compare=False)

    @property
    def key(self) -> str:
        return self.name

    def __call__(self, rows: Items) -> Items:
        return Items(self.function(rows.inputs), rows.design)


class RowInfluence(ABC):
    """The influence of any batch's rows on a statistic of the whole source.

    It is pickled to the workers, so it holds plain arrays and no summary.
    """

    labels: int = 1

    @abstractmethod
    def of(self, items: Items, groups: Array) -> Iterator[Array]:
        """For each label, a value for each row, with its weight in and its count not.

        `groups` has the number, among the source's groups, of each of the batch's.
        """


class Fold(ABC):
    """What a pass gathers for one summary. It is pickled back from the workers."""

    @abstractmethod
    def add(self, items: Items, groups: Array) -> None:
        """Take a partition's next batch. `groups` are as for `RowInfluence.of`."""

    @abstractmethod
    def absorb(self, later: Self) -> None:
        """Take the fold of later partitions."""

    def close(self) -> None:  # noqa: B027
        """Finish the partition, and let go of what need not travel."""


class FurtherPass(NamedTuple):
    """`new_fold` is pickled to the workers, and `doing` titles the progress bar."""

    new_fold: Callable[[], Fold]
    doing: str


class Outline(NamedTuple):
    """What a summary that makes its own passes knows of the source.

    `design` has a counted row for each group, and further passes give weights in its scale.
    `most_bytes` is this summary's part of a pass's memory, which it shares with `others`. If
    `resampled`, its own items will be drawn. `first` is the filled `Statistic.first_fold`, if any.
    """

    design: Design
    classes: Classes
    counted: bool
    most_bytes: int
    others: int = 0
    resampled: bool = False
    first: Fold | None = None


Passes = Generator[FurtherPass, Any, "Summary[Any]"]
"""Yields each pass that it needs, is sent that pass's filled fold, and returns the summary."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Statistic(ABC):
    """A number to be read off a summary of the inputs that it `reads`, after any `reduce` step."""

    reads: Reads
    reduce: Reduce | None = None

    smooth: ClassVar[bool] = True
    # Whether its summary reads `Items.unsorted`. Its reduce step then sees no groups.
    takes_any_order: ClassVar[bool] = False
    # Whether rows that can be read again are summarised by `in_passes`, and not by merging.
    makes_passes: ClassVar[bool] = False

    @abstractmethod
    def summarise(self, items: Items, statistics: Sequence[Self]) -> "Summary[Self]":
        """The summary for `statistics`, which all have this one's `summary_key`."""

    @property
    def summary_key(self) -> Hashable:
        """Statistics of the same inputs that have equal keys share a summary."""
        builder = type(self).summarise  # inherited alike by all statistics of one kind of summary
        return builder, self.reduce

    @property
    def mergeable(self) -> type[Any] | None:
        """The `Mergeable` summary that serves this statistic once the rows are gone, if one can."""
        return None

    def of_merged(self, merged: "Summary[Any]") -> "Summary[Any]":
        """The summary to read, given the `mergeable` one of all the rows."""
        return merged

    def in_passes(self, statistics: Sequence[Self], outline: Outline) -> Passes:
        """The summary for `statistics` of rows that can be read again, if it `makes_passes`."""
        raise NotImplementedError

    def first_fold(self, outline: Outline) -> Callable[[], Fold] | None:
        """What `in_passes` would ask for first, if the first pass of all can gather it.

        That is only without groups. Each batch then has weights in its own scale, and the `outline`
        says only whether there are weights and counts.
        """
        return None

    def trials_in(self, kish_size: Callable[[Any], Array]) -> Array | None:
        """Those behind a share, if they depend on the units.

        `kish_size` gives the effective number of units in a sum, or with None in the total weight.
        """
        return None

    @property
    def reusable(self) -> bool:
        """Whether a later call may ask for the same summary."""
        return self.reduce is None or self.reduce.reusable

    def items_of(self, inputs: Inputs, design: Design) -> Items:
        rows = Items(inputs, design)
        return rows if self.reduce is None else self.reduce(rows)

    def labels(self, classes: Classes) -> Sequence[Any]:
        """The class of each of the statistic's values."""
        return [None]


S = TypeVar("S", bound=Statistic, contravariant=True)


class ReplicateBatch(Protocol[S]):
    """A batch of a summary's replicates."""

    def value(self, statistic: S) -> Array: ...

    def influence(self, statistic: S) -> Influence | None: ...


Batch = TypeVar("Batch", covariant=True)
Read = TypeVar("Read")


@dataclass(frozen=True)
class Resampler(Generic[Batch]):
    """Gives a summary's replicates, visiting `items` and holding `bytes_per_lane` for each."""

    resample: Callable[[Draws], Batch]
    items: int
    bytes_per_lane: int

    def map(self, read: Callable[[Batch], Read]) -> "Resampler[Read]":
        return Resampler(lambda draws: read(self.resample(draws)), self.items, self.bytes_per_lane)


@dataclass(frozen=True)
class Replicates(Generic[S]):
    """A `ReplicateBatch` made of functions. By default it has values but no influence."""

    value: Callable[[S], Array]
    influence: Callable[[S], Influence | None] = lambda statistic: None


class Summary(ABC, Generic[S]):
    """One model's items, boiled down. `caveats` hold for whatever is derived from it."""

    design: Design
    inputs: Inputs
    classes: Classes = NO_CLASSES
    caveats: Notes = MappingProxyType({})
    flagged: Notes = MappingProxyType({})  # by group, the items that their reduce step marked

    def __init__(self, items: Items) -> None:
        self.inputs, self.design = items
        self.classes = self.inputs.classes
        if flags := self.inputs.flags.items():
            self.flagged = {remark: by_group(self.design.rows_in(rows)) for remark, rows in flags}

    @abstractmethod
    def value(self, statistic: S) -> Array: ...

    def influence(self, statistic: S) -> Influence | None:
        """None for a statistic that has no closed form."""
        return None

    def row_influence(self, statistic: S, as_units: bool) -> RowInfluence:
        """For a statistic that has `influence`. Rows `as_units` take its small-sample factor."""
        raise NotImplementedError

    def serves(self, statistics: Sequence[S]) -> bool:
        return True

    def notes(self, statistic: S) -> Notes:
        return {}

    def error_bound(self, statistic: S) -> Array | None:
        """How far the value may be from that of the rows, if it is not exactly theirs."""
        return None

    def resampler(
        self, statistics: Sequence[S], with_influence: bool
    ) -> Resampler[ReplicateBatch[S]]:
        raise NotImplementedError

    def has_influence_in_replicates(self, statistic: S) -> bool:
        return False

    def kept_replicates(
        self, replicates: int, seed: int, with_influence: bool
    ) -> ReplicateBatch[S] | None:
        """All the replicates, if they were summed while the rows were at hand."""
        return None

    def for_pairing(self) -> "Summary[S]":
        """The summary to set against another model's, unit by unit."""
        return self

    @property
    def row_order(self) -> Array:
        """The order in which `subset` wants its rows."""
        return np.arange(self.design.size, dtype=np.uint32)

    def subset(self, rows: Array, design: Design, statistics: Sequence[S]) -> "Summary[S]":
        return statistics[0].summarise(Items(self.inputs.take(rows), design), statistics)
