"""One pass over a source: each batch is bound once, and handed to several sinks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.binding import Binding, NoRows
from fastevals.columns.hashing import stable_hashes
from fastevals.inference.plan import Wanted
from fastevals.passes.source import Scan
from fastevals.runtime.progress import reporting_to
from fastevals.states.intake import Batch, bound_batch
from fastevals.states.segments import Segments
from fastevals.states.settings import Settings
from fastevals.summaries.base import Items

SOURCE_CHANGED = (
    "The data changed between two passes over it. Evaluate a copy that stays as it is: wait for "
    "its writer to finish, or cache or save a frame that has random or live values."
)
_CHECKSUM_MODULUS = 2**64


class Located(NamedTuple):
    """A batch with the number, among all the groups, of each of its own. `salt` is unique to it."""

    batch: Batch
    groups: Array
    salt: str

    def items(self, wanted: Wanted, weight_scale: float) -> Items:
        """With weights divided by `weight_scale`, whatever scale this batch chose."""
        inputs, design = self.batch.frame.items(wanted)
        if design.weight is not None and design.weight_scale != weight_scale:
            weight = design.weight * (design.weight_scale / weight_scale)
            design = replace(design, weight=weight, weight_scale=weight_scale)
        return Items(inputs, design)


class Sink(ABC):
    """Takes the batches of one partition, and then the sinks of later ones."""

    @abstractmethod
    def add(self, located: Located) -> None: ...

    @abstractmethod
    def absorb(self, later: Self) -> None: ...

    def add_unbound(self, data: Any) -> None:  # noqa: B027
        """Take the batch as it came, with the rows that binding will drop."""

    def close(self) -> None:  # noqa: B027
        """Finish the partition, and let go of what need not travel."""


@dataclass
class Scanned:
    """`checksum` is the same for the same rows, in any order and batches."""

    sinks: list[Any]
    rows: int = 0
    dropped: int = 0
    checksum: int = 0

    def require_same_rows(self, earlier: "Scanned") -> None:
        if replace(self, sinks=[]) != replace(earlier, sinks=[]):
            raise InputError(SOURCE_CHANGED)


@dataclass(frozen=True)
class Pass(Scan[Scanned]):
    """`groups` are those that the first pass found. In that pass, a batch's keep their numbers."""

    settings: Settings
    new_sinks: Sequence[Callable[[], Sink]]
    groups: Segments | None = None
    checks_rows: bool = True

    def of_partition(self, number: int, batches: Iterable[Any]) -> Scanned:
        scanned = Scanned([new_sink() for new_sink in self.new_sinks])
        with np.errstate(all="ignore"):
            for batch_number, data in enumerate(batches):
                with reporting_to(None):
                    self._add(scanned, data, f"{number}/{batch_number}")
            for sink in scanned.sinks:
                sink.close()
        return scanned

    def _add(self, scanned: Scanned, data: Any, salt: str) -> None:
        for sink in scanned.sinks:
            sink.add_unbound(data)
        try:
            batch = bound_batch(data, self.settings)
        except NoRows as nothing:
            scanned.dropped += nothing.dropped
            return
        checksum = self._checksum(batch.dataset.binding) if self.checks_rows else 0
        # So random draws repeat for the same rows, and differ in another job's partition.
        located = Located(batch, self._numbers_of_groups(batch), f"{salt}/{checksum}")
        for sink in scanned.sinks:
            sink.add(located)
        _count(scanned, Scanned([], batch.frame.design.size, batch.dataset.dropped, checksum))

    def _checksum(self, binding: Binding) -> int:
        groups = binding.further("by", self.settings.under("by") or None)
        hashes = stable_hashes([*binding.columns.values(), *groups.values()])
        return int(hashes.view(np.uint64).sum())

    def _numbers_of_groups(self, batch: Batch) -> Array:
        frame = batch.frame
        if self.groups is None or not frame.keys:
            return np.arange(frame.design.groups)
        of_batch = Segments(list(frame.keys.values()), frame.design.rows_per_group)
        union, (_, numbers) = Segments.union([self.groups, of_batch], list(frame.keys))
        if len(union) > len(self.groups):
            raise InputError(SOURCE_CHANGED)
        return numbers

    @staticmethod  # so that it is pickled without the pass, which may hold millions of scores
    def merge(results: Iterable[Scanned]) -> Scanned:
        remaining = iter(results)
        total = next(remaining)
        with np.errstate(all="ignore"):
            for later in remaining:
                for sink, later_sink in zip(total.sinks, later.sinks, strict=True):
                    sink.absorb(later_sink)
                _count(total, later)
        return total


def _count(total: Scanned, added: Scanned) -> None:
    total.rows += added.rows
    total.dropped += added.dropped
    total.checksum = (total.checksum + added.checksum) % _CHECKSUM_MODULUS
