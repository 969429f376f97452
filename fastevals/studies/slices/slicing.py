"""Cutting the rows into named slices, by each column and by each pair of columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array
from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.classes import plain, warn_of_lookalikes
from fastevals.columns.column import Column
from fastevals.columns.encoding import ranked
from fastevals.evidence.grouping import NUMBER, Codes, Grouping, Rows, Source
from fastevals.evidence.order_statistics import order_statistics, ordered_keys
from fastevals.kernels.coding.codes import take
from fastevals.states.segments import Segments

MOST_SLICES = 100_000
_MOST_UNCUT_NUMBERS, _FIRST_ROWS = 12, 1000
_ENDS_OF_RANGES = np.array([0.25, 0.5, 0.75, 1])
_MISSING = "(missing)"


class _Ranges(NamedTuple):
    """Numbers of one `kind`, in ranges that end at the keys `edges`. Missing ones come last."""

    kind: np.dtype[Any]
    edges: Array

    def of(self, column: Column) -> Column:
        """Each row's range."""
        numbers, places = _numbers(column, self.kind)
        ranges = np.append(self._range_of(numbers), np.uint8(len(_ENDS_OF_RANGES)))
        return Column(column.name, ranges[:-1] if places is None else take(ranges, places))

    def _range_of(self, numbers: Array) -> Array:
        return np.asarray((ordered_keys(numbers) > self.edges[:, None]).sum(0, dtype=np.uint8))

    def extremes(self, column: Column) -> Array:
        """The least and the greatest number of each range, which name it."""
        numbers = np.sort(_numbers(column, self.kind)[0]) + 0  # -0.0 becomes 0.0
        ends = ordered_keys(numbers).searchsorted(self.edges, "right")
        places = [0, *ends - 1, *ends, len(numbers)] if len(numbers) else []
        return np.asarray(numbers.take(places, mode="clip"))

    def names(self, extremes: Array) -> dict[int, str]:
        numbers = np.unique(extremes)
        used, first, many = np.unique(self._range_of(numbers), True, return_counts=True)
        texts = _told_apart(numbers[np.column_stack([first, first + many - 1]).ravel()])
        names = (" to ".join(dict.fromkeys(texts[k : k + 2])) for k in range(0, len(texts), 2))
        return dict(zip(used.tolist(), names, strict=True)) | {len(_ENDS_OF_RANGES): _MISSING}


def _numbers(column: Column, kind: np.dtype[Any]) -> tuple[Array, Array | None]:
    """The numbers, and each row's place there unless that is its own. Missing rows come after.

    Floats are seldom repeated, so finding the distinct ones would not pay.
    """
    if not column.is_float:
        places, values = ranked(column.encoded)
        return np.asarray(values.drop_null(), kind), places
    numbers = np.asarray(column.values, kind)
    if (missing := column.missing_rows()) is None:
        return numbers, None
    numbers = numbers[~missing]
    return numbers, np.where(missing, len(numbers), np.cumsum(~missing) - 1).astype(np.uint32)


def _some_numbers(column: Column) -> Array:
    """Enough of the distinct ones, if it has any, to tell whether it is to be cut."""
    values = ranked(column.at(np.arange(min(len(column), _FIRST_ROWS))).encoded)[1].drop_null()
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return np.empty(0, np.uint8)  # a type that gives way to any other
    if len(values) <= _MOST_UNCUT_NUMBERS:
        values = ranked(column.encoded)[1].drop_null()
    return np.asarray(values[: _MOST_UNCUT_NUMBERS + 1])


def _united(first: dict[str, Array], second: dict[str, Array]) -> dict[str, Array]:
    return {name: np.union1d(numbers, second[name]) for name, numbers in first.items()}


def _told_apart(numbers: Array) -> list[str]:
    """With the fewest digits that keep unequal numbers apart."""
    if (numbers == np.floor(numbers)).all() and np.isfinite(numbers).all():
        return [str(plain(number)) for number in numbers]
    for digits in range(3, 18):
        texts = [f"{number:.{digits}g}" for number in numbers.tolist()]
        if len(set(texts)) == len(set(numbers.tolist())):
            break
    return texts


class _Batch(NamedTuple):
    """The columns `by`, as `given` and with their many numbers `cut` into ranges."""

    rows: Rows
    given: dict[str, Column]
    cut: dict[str, Column]


class _Cutter:
    """The columns `by`, and the `ranges` of some. It keeps the latest batch for all slices."""

    def __init__(self, source: Source, by: Any) -> None:
        self._by, self.ranges = by, dict[str, _Ranges]()
        self._latest: _Batch | None = None
        numbers = source.fold(self._some_numbers, _united, "Finding the numbers")
        self.names = list(numbers)
        kinds = {n: some.dtype for n, some in numbers.items() if len(some) > _MOST_UNCUT_NUMBERS}
        readers = [partial(self._keys, name, kind) for name, kind in kinds.items()]
        ends = order_statistics(source, readers, _ranks, "Finding the quartiles") if kinds else []
        for (name, kind), keys in zip(kinds.items(), ends, strict=True):
            # A greatest number that is also a quartile gets a range of its own.
            self.ranges[name] = _Ranges(kind, np.minimum(keys[:-1], keys[-1] - np.uint64(1)))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_latest": None}

    def _read(self, rows: Rows) -> _Batch:
        if (batch := self._latest) is None or batch.rows is not rows:
            columns = rows.further("by", self._by).items()
            self._latest = batch = _Batch(rows, {name: c.rounded() for name, c in columns}, {})
        return batch

    def _some_numbers(self, rows: Rows) -> dict[str, Array]:
        return {name: _some_numbers(column) for name, column in self._read(rows).given.items()}

    def _keys(self, name: str, kind: np.dtype[Any], rows: Rows) -> tuple[Array, Array | None]:
        (numbers, places), count = _numbers(self._read(rows).given[name], kind), rows.design.count
        if places is not None:
            count = rows.design.weight_sums(places, len(numbers) + 1, power=0)[:-1]
        return ordered_keys(numbers), count

    def codes(self, rows: Rows, names: Sequence[str]) -> Codes:
        _, given, cut = self._read(rows)
        for name in self.ranges.keys() - cut.keys():
            cut[name] = self.ranges[name].of(given[name])
        return Codes.of_columns({name: cut.get(name, given[name]) for name in names})

    def census(self, crossings: list[tuple[str, ...]], rows: Rows) -> "_Census":
        slices, given = {}, self._read(rows).given
        for names in crossings:
            codes = self.codes(rows, names)
            sizes = rows.design.weight_sums(codes.of_row, codes.groups, power=0)
            slices[names] = Segments(list(codes.keys.values()), sizes)
        return _Census(slices, {n: ranges.extremes(given[n]) for n, ranges in self.ranges.items()})


def _ranks(rows: int) -> Array:
    return np.asarray(np.ceil(rows * _ENDS_OF_RANGES).astype(np.int64) - 1)


class _Census(NamedTuple):
    """The `slices` of each crossing of columns, and the `extremes` of each column's ranges."""

    slices: dict[tuple[str, ...], Segments]
    extremes: dict[str, Array]

    def join(self, later: "_Census") -> "_Census":
        slices = {
            names: Segments.union([found, later.slices[names]], list(names))[0]
            for names, found in self.slices.items()
        }
        return _Census(slices, _united(self.extremes, later.extremes))


@dataclass(frozen=True, eq=False)
class Partition(Grouping):
    """The `slices` of one or two `columns`, each in its `group`. Those with no name share the last.

    `numbers` has each group's place among the named slices of all the partitions, or -1.
    """

    cutter: _Cutter
    columns: tuple[str, ...]
    slices: Segments
    group: Array
    names: list[str]
    numbers: Array

    def codes(self, rows: Rows) -> Codes:
        codes, group = self.cutter.codes(rows, self.columns), self.group
        if codes.groups != len(self.slices):
            of_batch = Segments(list(codes.keys.values()), np.ones(codes.groups))
            _, (_, places) = Segments.union([self.slices, of_batch], list(self.columns))
            # Only data that changed between passes has further slices, and the pass refuses it.
            group = group.take(places, mode="clip")
        found, code = np.unique(group, return_inverse=True)
        is_same = np.array_equal(found, group)
        of_row = codes.of_row if is_same else take(code.astype(np.uint32), codes.of_row)
        return Codes(of_row, {NUMBER: numbers_array(found)})

    def against_rest(self, group: np.integer) -> "Partition":
        """Two groups: this one, and then all the others."""
        numbers = np.array([self.numbers[group], -1])
        return replace(self, group=(self.group != group).astype(int), numbers=numbers)


def partitions_of(source: Source, by: Any, depth: int, least_rows: int) -> list[Partition]:
    """Ready for any batch of the source. A refusal does not wait for a slice to be measured."""
    cutter = _Cutter(source, by)
    if not cutter.names:
        raise InputError("by must name one or more columns to slice by.")
    crossings = [names for size in range(depth) for names in combinations(cutter.names, size + 1)]
    census = partial(cutter.census, crossings)
    found, extremes = source.fold(census, _Census.join, "Counting the rows")
    if sum(np.count_nonzero(slices.rows >= least_rows) for slices in found.values()) > MOST_SLICES:
        raise InputError(f"There are over {MOST_SLICES:,} slices. Raise min_rows.")
    ranges = {name: cut.names(extremes[name]) for name, cut in cutter.ranges.items()}
    for name in cutter.names:
        warn_of_lookalikes(found[name,].keys[0].to_pylist(), "slices", "Spell each one way.")

    def term(name: str, key: Any) -> str:
        text = ranges[name][key] if name in ranges else _MISSING if key is None else plain(key)
        return f"{name}={text}"

    partitions, named = [], 0
    for columns, slices in found.items():
        is_named = slices.rows >= least_rows
        keys = (keys.filter(numbers_array(is_named)).to_pylist() for keys in slices.keys)
        names = [" & ".join(map(term, columns, of_slice)) for of_slice in zip(*keys, strict=True)]
        group = np.where(is_named, is_named.cumsum() - 1, len(names))
        numbers = np.append(np.arange(named, named := named + len(names)), -1)[: group.max() + 1]
        partitions.append(Partition(cutter, columns, slices, group, names, numbers))
    return partitions
