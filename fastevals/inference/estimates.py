"""Values with their intervals, as arrays of groups by labels by replicates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.summaries.base import Note


@dataclass
class Estimates:
    value: Array
    std_error: Array
    lower: Array
    upper: Array
    method: Array
    notes: list[Note] = field(default_factory=list)
    replicates: Array | None = None
    written: Array | None = None

    @classmethod
    def bare(cls, value: Array, method: str = "none") -> "Estimates":
        std_error, lower, upper = np.full((3, *value.shape), np.nan)
        return cls(value, std_error, lower, upper, np.full(value.shape, method, object))

    @classmethod
    def gathered(
        cls, parts: Sequence["Estimates"], gather: Callable[[list[Array]], Array]
    ) -> "Estimates":
        """`gather` of the parts' arrays, column by column."""
        columns = zip(
            *((p.value, p.std_error, p.lower, p.upper, p.method, p.written_notes()) for p in parts),
            strict=True,
        )
        value, std_error, lower, upper, method, written = (gather(list(own)) for own in columns)
        return cls(value, std_error, lower, upper, method, written=written)

    def note(self, where: Any, text: str) -> None:
        """Attach `text` where `where` is not zero. The text may show that number as {}."""
        self.notes.append(Note(where, text))

    def widen(self, slack: Array, bounds: tuple[float, float]) -> None:
        self.lower, self.upper = np.clip([self.lower - slack, self.upper + slack], *bounds)

    def fall_back(self, where: Array, other: "Estimates") -> None:
        """Take `other`'s interval, with its notes, in some places."""
        for column in ("std_error", "lower", "upper", "method"):
            setattr(self, column, np.where(where, getattr(other, column), getattr(self, column)))
        self.notes += [Note(counts * where, text) for counts, text in other.notes]

    def written_notes(self) -> Array:
        written = (
            np.full(self.value.shape, "", object) if self.written is None else self.written.copy()
        )
        for counts, text in self.notes:
            if not np.count_nonzero(counts):
                continue
            counts = np.broadcast_to(counts, written.shape)
            at = counts != 0
            distinct, index = np.unique(counts[at], return_inverse=True)
            texts = np.array([text.replace("{}", _written(n)) for n in distinct], object)
            written[at] += np.where(written[at] == "", texts[index], "; " + texts[index])
        return written


def _written(number: float) -> str:
    return f"{int(number):,}" if number == int(number) else f"{number:.2g}"
