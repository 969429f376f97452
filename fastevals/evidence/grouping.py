"""Ways to put rows in groups, which serve every source because they see one batch at a time."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array
from fastevals._errors import InputError, listing, suggestion
from fastevals._rules import is_spelled
from fastevals._types import Array
from fastevals.columns.column import Column
from fastevals.columns.encoding import ranked_together
from fastevals.columns.slots import Slot
from fastevals.design.design import Design
from fastevals.kernels.coding.codes import compact, take
from fastevals.kernels.coding.places import places_of

T = TypeVar("T")
NUMBER = "number"


class Rows(Protocol):
    """One batch. A state's is the table of its own keys, whose `design` counts the rows of each.

    `place` is the partition's number and that of its earlier rows, and is the same in every pass.
    Of the rows as they were given, those `kept` are in use, or all if that is None. Each has a
    number of `arrival`, and those rise through the whole source in the order in which rows came.
    """

    @property
    def place(self) -> tuple[int, int]: ...

    @property
    def design(self) -> Design: ...

    @property
    def kept(self) -> Array | None: ...

    @property
    def arrival(self) -> Array: ...

    @property
    def columns(self) -> Mapping[Slot, Column]: ...

    def further(self, keyword: str, argument: Any, whole: bool = False) -> dict[str, Column]:
        """Columns that a verb names, such as `by`, on the rows in use or on the `whole`."""


class Source(ABC):
    """Rows that can be gone through any number of times. Those in memory are one batch."""

    # The most that the result of a fold should hold.
    most_bytes: float = np.inf

    @abstractmethod
    def fold(self, of_batch: Callable[[Rows], T], join: Callable[[T, T], T], doing: str) -> T:
        """`join` takes an earlier result, which it may reuse, and a later one.

        Both functions may be pickled to workers. `doing` titles the progress bar.
        """


class Codes(NamedTuple):
    """The group of each `chosen` row of a batch, or of every row if that is None.

    Every code from 0 occurs, and they rise with the `keys`, which have an entry for each. It is by
    its keys that a group is known in other batches. Without keys, there is one group.
    """

    of_row: Array
    keys: dict[str, pa.Array]
    chosen: Array | None = None

    @property
    def groups(self) -> int:
        return max(map(len, self.keys.values()), default=1)

    @classmethod
    def of_columns(cls, columns: dict[str, Column]) -> "Codes":
        codes, keys = ranked_together([column.encoded for column in columns.values()])
        return cls(codes, dict(zip(columns, keys, strict=True)))

    @classmethod
    def of_numbers(cls, numbers: Array, size: int) -> "Codes":
        """Groups whose one key is a NUMBER below `size`. Rows with a negative one are left out."""
        chosen = np.flatnonzero(numbers >= 0).astype(np.uint32) if numbers.min() < 0 else None
        distinct, codes = compact(numbers if chosen is None else numbers[chosen], size)
        return cls(codes, {NUMBER: numbers_array(distinct)}, chosen)

    def split(self, columns: dict[str, Column], is_kept: Array | None = None) -> "Codes":
        """Each group by further columns, and with only some rows. Both have all the batch's rows.

        The groups' own keys come first, under names that no column has.
        """
        chosen, of_row = self.chosen, self.of_row
        if is_kept is not None:
            places = places_of(is_kept if chosen is None else is_kept[chosen])
            chosen, of_row = places if chosen is None else chosen[places], take(of_row, places)
        if not len(of_row):
            return Codes(of_row, {}, chosen)
        own = Column("group", of_row).encoded
        codes, (parent, *further) = ranked_together(
            [own, *(c.at(chosen).encoded for c in columns.values())]
        )
        keys = {outer_key(name): values.take(parent) for name, values in self.keys.items()}
        return Codes(codes, keys | dict(zip(columns, further, strict=True)), chosen)


def outer_key(name: str) -> str:
    return f"\0{name}"


class Grouping(ABC):
    """It is pickled to workers, and keeps nothing from one batch to the next."""

    # Whether `units` takes the place of the rows, or of their clusters.
    names_units = False

    def prepare(self, source: Source) -> Self:
        """This grouping with all that it needs to know of the whole, such as the quartiles."""
        return self

    @abstractmethod
    def codes(self, rows: Rows) -> Codes: ...

    def units(self, rows: Rows) -> Column:
        """Each row's unit, whether or not it is chosen."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class By(Grouping):
    """A group for each combination of the values of some columns. With none, the rows are one."""

    columns: Any = None

    def codes(self, rows: Rows) -> Codes:
        if columns := rows.further("by", self.columns):
            return Codes.of_columns(columns)
        return Codes(np.zeros(rows.design.size, np.uint8), {})


@dataclass(frozen=True, eq=False)
class Within(Grouping):
    """An `outer` grouping's groups, split by further `columns`, of the rows that it `keeps`."""

    outer: Grouping
    columns: tuple[str, ...]
    keeps: Callable[[Any], Array] | None = None

    @property
    def names_units(self) -> bool:  # type: ignore[override]
        return self.outer.names_units

    def codes(self, rows: Rows) -> Codes:
        columns = rows.further("by", list(self.columns)) if self.columns else {}
        return self.outer.codes(rows).split(columns, self.keeps(rows) if self.keeps else None)

    def units(self, rows: Rows) -> Column:
        return self.outer.units(rows)


def require_present(source: Source, picks: Sequence[tuple[str, str]]) -> None:
    """Refuse a formula's pick that no row at all has, as a slip of the pen would give."""
    names = list(dict.fromkeys(column for column, _ in picks))
    present = source.fold(partial(_values_in, names), operator.or_, "Reading")
    for name, text in picks:
        values = [value for column, value in present if column == name]
        if not any(is_spelled(value, text) for value in values):
            raise InputError(
                f"A formula picks {name}={text}, which no row has."
                f"{suggestion(text, map(str, values))} The values are {listing(values)}."
            )


def _values_in(names: list[str], rows: Rows) -> dict[tuple[str, Any], None]:
    columns = rows.further("by", names).items()
    return {(name, value): None for name, c in columns for value in c.encoded.values.tolist()}
