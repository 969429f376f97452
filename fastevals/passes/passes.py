"""One pass over a source: each batch is bound once, and handed to several sinks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, NoRows
from fastevals._types import Array
from fastevals.binding.binding import Binding, bind
from fastevals.binding.problem import Problem
from fastevals.binding.shape import together_by
from fastevals.columns.column import Column
from fastevals.columns.hashing import stable_hashes
from fastevals.columns.keywords import Columns
from fastevals.columns.slots import TARGETS, Slot
from fastevals.design.design import Design
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.frame import Frame
from fastevals.evidence.grouping import Grouping, T
from fastevals.inference.measures import Derived
from fastevals.inference.plan import Wanted
from fastevals.passes.source import ARRIVAL, Rereadable, Scan
from fastevals.runtime.memory import release_unused
from fastevals.runtime.progress import reporting_to
from fastevals.states.segments import Segments
from fastevals.states.settings import Settings
from fastevals.summaries.base import Fold, Items
from fastevals.summaries.merging import NO_SEGMENTS

SOURCE_CHANGED = (
    "The data changed between two passes over it. Evaluate a copy that stays as it is: wait for "
    "its writer to finish, or cache or save a frame that has random or live values."
)
_CHECKSUM_MODULUS = 2**64
_DROPPING_NOTHING = Columns(
    missing="error", sample_weight=None, count=None, cluster=None, ignore=None
)


@dataclass(frozen=True, eq=False)
class KnownGroups:
    """A `grouping`, and once a pass has found its groups, their keys and a counted row for each.

    `clustering` is the keyword `cluster` or a stand-in for it, unless the rows are the units.
    """

    grouping: Grouping | None = None
    keys: dict[str, pa.Array] = field(default_factory=dict)
    design: Design = NO_SEGMENTS
    clustering: Any = None

    @property
    def names_units(self) -> bool:
        return bool(self.grouping and self.grouping.names_units)

    def rows_of(self, dataset: Dataset) -> "RowsInGroups | None":
        frame = dataset.grouped()
        if self.grouping:
            if not len((codes := self.grouping.codes(dataset)).of_row):
                return None
            frame = frame.in_groups(codes)
        return RowsInGroups(dataset, frame, self.numbers_of(frame.keys, frame.design.groups), self)

    def numbers_of(self, some_keys: dict[str, pa.Array], groups: int) -> Array:
        """Of so many groups, among all."""
        if not self.keys:
            return np.arange(groups)
        known, of_batch = (list(keys.values()) for keys in (self.keys, some_keys))
        both = [Segments(keys, np.ones(len(keys[0]))) for keys in (known, of_batch)]
        union, (_, numbers) = Segments.union(both, list(self.keys))
        if len(union) > len(both[0]):
            raise InputError(SOURCE_CHANGED)
        return numbers


class RowsInGroups(NamedTuple):
    """A batch's rows, with the number among all the groups of each of the `frame`'s."""

    dataset: Dataset
    frame: Frame
    groups: Array
    known: KnownGroups

    @property
    def weight_scale(self) -> float:
        """That of the whole or, before a pass has found it, the batch's own."""
        return (self.known.design if self.known.design.groups else self.frame.design).weight_scale

    @property
    def units(self) -> list[Column]:
        """The columns that name each row's unit, on all the rows."""
        if self.known.grouping and self.known.names_units:
            return [self.known.grouping.units(self.dataset)]
        return list(self.dataset.binding.under("cluster").values())

    @property
    def group_of_row(self) -> Array:
        return self.groups.astype(np.uint32).repeat(np.diff(self.frame.design.offsets))

    def items(self, wanted: Wanted | Derived) -> Items:
        """With weights in the scale of the whole, whatever scale this batch chose."""
        frame, scale = self.frame, self.weight_scale
        if isinstance(wanted, Derived):
            inputs, design = wanted.inputs_from(frame.inputs), frame.design
        else:
            inputs, design = frame.items(wanted)
        if scale != design.weight_scale and design.weight is not None:
            weight = design.weight * (design.weight_scale / scale)
            design = replace(design, weight=weight, weight_scale=scale)
        return Items(inputs, design)


@dataclass(eq=False)
class BoundRows:
    """One batch: its `data` as it came, and its `dataset`, unless no row is left to evaluate.

    `bind` gives its rows that have a column, and its `salt` is unlike any other's.
    """

    data: Any
    bind: Callable[[Slot | None], Dataset]
    dataset: Dataset | None = None
    salt: str = ""
    _latest: dict[KnownGroups, RowsInGroups | None] = field(default_factory=dict)

    def in_groups(self, known: KnownGroups) -> RowsInGroups | None:
        """None if the grouping chooses no row here. Its sinks come in a row, and share this."""
        if known not in self._latest:
            self._latest = {known: known.rows_of(self.dataset) if self.dataset else None}
        return self._latest[known]


class Sink(ABC):
    """Takes the batches of one partition, and then the sinks of later ones."""

    @abstractmethod
    def add(self, batch: BoundRows) -> None: ...

    @abstractmethod
    def absorb(self, later: Self) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Finish the partition, and let go of what need not travel."""


class ItemSink(Sink):
    """Hands a summary's `fold` the items that it reads."""

    def __init__(self, known: KnownGroups, wanted: Wanted, new_fold: Callable[[], Fold]) -> None:
        self._known, self._wanted, self.fold = known, wanted, new_fold()

    def add(self, batch: BoundRows) -> None:
        if rows := batch.in_groups(self._known):
            self.fold.add(rows.items(self._wanted), rows.groups)

    def absorb(self, later: Self) -> None:
        self.fold.absorb(later.fold)

    def close(self) -> None:
        self.fold.close()
        del self._known, self._wanted


class JoinedSink(Sink, Generic[T]):
    """What a function makes of each batch, joined in order. `result` is None until there is any."""

    def __init__(self, of_batch: Callable[[BoundRows], T | None], join: Callable[[T, T], T]):
        self._of_batch, self._join = of_batch, join
        self.result: T | None = None

    def add(self, batch: BoundRows) -> None:
        self._append(self._of_batch(batch))

    def absorb(self, later: Self) -> None:
        self._append(later.result)

    def close(self) -> None:
        del self._of_batch

    def _append(self, later: T | None) -> None:
        if later is not None:
            self.result = later if self.result is None else self._join(self.result, later)


@dataclass
class Scanned:
    """`checksum` is the same for the same rows, in any order and batches."""

    sinks: list[Any]
    rows: int = 0
    dropped: int = 0
    checksum: int = 0

    def count(self, rows: int, dropped: int, checksum: int) -> None:
        self.rows += rows
        self.dropped += dropped
        self.checksum = (self.checksum + checksum) % _CHECKSUM_MODULUS


@dataclass(frozen=True)
class Pass(Scan[Scanned]):
    """`further` names the columns that are read besides those of the settings.

    A batch with fewer than so many `models` has no item that all share, and so is passed over.
    """

    settings: Settings
    new_sinks: Sequence[Callable[[], Sink]]
    further: Sequence[str] = ()
    checks_rows: bool = True
    models: int = 0

    def of_partition(self, number: int, batches: Iterable[Any]) -> Scanned:
        scanned, rows_before = Scanned([new_sink() for new_sink in self.new_sinks]), 0
        with np.errstate(all="ignore"):
            for batch_number, data in enumerate(batches):
                with reporting_to(None):
                    self._add(scanned, data, (number, rows_before), f"{number}/{batch_number}")
                rows_before += len(data)
            for sink in scanned.sinks:
                sink.close()
        return scanned

    def _add(self, scanned: Scanned, data: Any, place: tuple[int, int], salt: str) -> None:
        batch = BoundRows(data, partial(self._bound, data, place))
        try:
            batch.dataset = dataset = batch.bind(TARGETS)
        except NoRows as nothing:
            scanned.dropped += nothing.dropped
        else:
            checksum = self._checksum(dataset.binding) if self.checks_rows else 0
            scanned.count(dataset.design.size, dataset.dropped, checksum)
            # So random draws repeat for the same rows, and differ in another job's partition.
            batch.salt = f"{salt}/{checksum}"
            if len(dataset.problem.models) < self.models:
                return
        for sink in scanned.sinks:
            sink.add(batch)

    def _bound(self, data: Any, place: tuple[int, int], slot: Slot | None) -> Dataset:
        """The rows that have a column or, with none, all of them."""
        keywords = self.settings.keywords
        if slot is None and not together_by(keywords):
            keywords = keywords | _DROPPING_NOTHING
        binding = bind(data, keywords, keeps_targets=slot == TARGETS)
        dataset = Dataset(binding, keywords, partial=True)
        dataset.place = place
        if ARRIVAL in self.further:
            dataset.shuffled_from = np.asarray(data[ARRIVAL])
        return dataset

    def _checksum(self, binding: Binding) -> int:
        bound = [name for slot, name in self.settings.slots.items() if slot.keyword != "by"]
        names = {*self.settings.under("by").values(), *self.further}.difference(bound, [ARRIVAL])
        further = binding.further("by", sorted(names) or None)
        hashes = stable_hashes([*binding.telling_columns(every_label=True), *further.values()])
        return int(hashes.view(np.uint64).sum())

    @staticmethod  # so that it is pickled without the pass, which may hold millions of scores
    def merge(results: Iterable[Scanned]) -> Scanned:
        remaining = iter(results)
        total = next(remaining)
        with np.errstate(all="ignore"):
            for later in remaining:
                for sink, later_sink in zip(total.sinks, later.sinks, strict=True):
                    sink.absorb(later_sink)
                total.count(later.rows, later.dropped, later.checksum)
        return total


class Reader:
    """Makes passes over a source, and refuses any that finds other rows than the first did."""

    def __init__(self, source: Rereadable, settings: Settings, further: Sequence[str]) -> None:
        self.source, self.settings, self._further = source, settings, further
        self._first: Scanned | None = None
        self._models = 0

    @property
    def dropped(self) -> int:
        return self._first.dropped if self._first else 0

    def settle(self, problem: Problem, task: str) -> None:
        """From now on, every batch has the task, the classes and the models of all the rows."""
        options = self.settings.options | problem.settled_options(task)
        self.settings, self._models = replace(self.settings, options=options), len(problem.models)

    def scan(self, new_sinks: Sequence[Callable[[], Sink]], doing: str) -> list[Any]:
        """The sinks, filled. Without any, there is no pass."""
        if not new_sinks:
            return []
        release_unused()
        names = list(dict.fromkeys([*self.settings.slots.values(), *self._further]))
        checks_rows = not self.source.notices_changes
        one_pass = Pass(self.settings, new_sinks, self._further, checks_rows, self._models)
        scanned = self.source.scan(one_pass, names, doing)
        self._first = self._first or replace(scanned, sinks=[])
        if replace(scanned, sinks=[]) != self._first:
            raise InputError(SOURCE_CHANGED)
        return scanned.sinks
