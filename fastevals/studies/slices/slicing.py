"""Cutting the rows into named slices, by each column and by each pair of columns."""

from dataclasses import dataclass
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
from fastevals.kernels.coding.codes import compact, joined, take

MOST_SLICES = 100_000
_MOST_UNCUT_NUMBERS = 12
_FIRST_ROWS = 1000
_ENDS_OF_RANGES = np.array([0.25, 0.5, 0.75, 1])
_MISSING = "(missing)"


class _Values(NamedTuple):
    """A column whose `values`, in order and with null last, are each a slice."""

    values: pa.Array

    @property
    def size(self) -> int:
        return len(self.values)

    def codes(self, column: Column) -> Array:
        codes, values = ranked(column.encoded)
        if values.equals(self.values):
            return codes
        # Only data that changed between passes has further values, and the pass then refuses it.
        places = _union(column.name, self.values, values)[1].clip(max=self.size - 1)
        return take(places.astype(np.uint32), codes)

    def landmarks(self, column: Column) -> Array:
        return np.empty(0)

    def names(self, landmarks: Array) -> list[str]:
        listed = self.values.to_pylist()
        warn_of_lookalikes(listed, "slices", "Spell each one way.")
        return [_MISSING if value is None else str(plain(value)) for value in listed]


class _Ranges(NamedTuple):
    """Numbers of one `kind`, in ranges that end at the keys `edges`. Missing ones come last."""

    kind: np.dtype[Any]
    edges: Array
    size: int = len(_ENDS_OF_RANGES) + 1

    def codes(self, column: Column) -> Array:
        numbers, places = _numbers(column, self.kind)
        codes = self._range_of(numbers)
        return codes if places is None else take(np.append(codes, np.uint8(self.size - 1)), places)

    def _range_of(self, numbers: Array) -> Array:
        return np.asarray((ordered_keys(numbers) > self.edges[:, None]).sum(0, dtype=np.uint8))

    def landmarks(self, column: Column) -> Array:
        """The least and the greatest number of each range, which name it."""
        numbers = np.sort(_numbers(column, self.kind)[0])
        ends = ordered_keys(numbers).searchsorted(self.edges, "right")
        places = [0, *ends - 1, *ends, len(numbers)] if len(numbers) else []
        return numbers.take(places, mode="clip")

    def names(self, landmarks: Array) -> list[str]:
        numbers = np.sort(landmarks + 0)  # -0.0 becomes 0.0
        used, first, many = np.unique(self._range_of(numbers), True, return_counts=True)
        texts = _told_apart(numbers[np.column_stack([first, first + many - 1]).ravel()])
        names = [_MISSING] * self.size
        for code, least, greatest in zip(used, texts[::2], texts[1::2], strict=True):
            names[code] = least if least == greatest else f"{least} to {greatest}"
        return names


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


def _told_apart(numbers: Array) -> list[str]:
    """With the fewest digits that keep unequal numbers apart."""
    if (numbers == np.floor(numbers)).all() and np.isfinite(numbers).all():
        return [str(plain(number)) for number in numbers]
    for digits in range(3, 18):
        texts = [f"{number:.{digits}g}" for number in numbers.tolist()]
        if len(set(texts)) == len(set(numbers.tolist())):
            break
    return texts


def _union(name: str, first: pa.Array, second: pa.Array) -> tuple[pa.Array, Array]:
    """The distinct values of two batches in order, and the places there of the second's."""
    from fastevals.states.segments import Segments

    both = [Segments([values], np.ones(len(values))) for values in (first, second)]
    union, (_, places) = Segments.union(both, [name])
    return union.keys[0], places


def _are_many_numbers(values: pa.Array) -> bool:
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    return bool(is_number and len(values) - values.null_count > _MOST_UNCUT_NUMBERS)


def _enough_of(values: pa.Array) -> pa.Array:
    """Of numbers that are to be cut, only as many as show that."""
    return values[: _MOST_UNCUT_NUMBERS + 1] if _are_many_numbers(values) else values


class _Cutter:
    """The columns `by` and their `cuts`. It keeps the latest batch's, which many slices read."""

    def __init__(self, by: Any) -> None:
        self.by = by
        self.cuts: dict[str, _Values | _Ranges] = {}
        self._latest: tuple[Rows, dict[str, Column], dict[str, Array]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_latest": None}

    def _read(self, rows: Rows) -> tuple[Rows, dict[str, Column], dict[str, Array]]:
        if (latest := self._latest) is None or latest[0] is not rows:
            columns = rows.further("by", self.by).items()
            self._latest = latest = rows, {name: column.rounded() for name, column in columns}, {}
        return latest

    def column(self, rows: Rows, name: str) -> Column:
        return self._read(rows)[1][name]

    def codes(self, rows: Rows, name: str) -> Array:
        _, columns, codes = self._read(rows)
        if name not in codes:
            codes[name] = self.cuts[name].codes(columns[name])
        return codes[name]

    def cells(self, rows: Rows, names: tuple[str, ...]) -> tuple[Array, Array]:
        """The combinations of some columns' codes that occur, and each row's."""
        return compact(*joined(*((self.codes(rows, name), self.cuts[name].size) for name in names)))

    def prepare(self, source: Source) -> None:
        distinct = source.fold(self._distinct, _joined_values, "Finding the slices")
        if not distinct:
            raise InputError("by must name one or more columns to slice by.")
        self.cuts = {name: _Values(values) for name, values in distinct.items()}
        kinds = {n: v.to_numpy().dtype for n, v in distinct.items() if _are_many_numbers(v)}
        if not kinds:
            return
        readers = [partial(self._keys, name, kind) for name, kind in kinds.items()]
        ends = order_statistics(source, readers, _ranks_of_ends, "Finding the quartiles")
        for (name, kind), keys in zip(kinds.items(), ends, strict=True):
            # A greatest number that is also a quartile gets a range of its own.
            self.cuts[name] = _Ranges(kind, np.minimum(keys[:-1], keys[-1] - np.uint64(1)))

    def _distinct(self, rows: Rows) -> dict[str, pa.Array]:
        distinct = {}
        for name, column in self._read(rows)[1].items():
            _, values = ranked(column.at(np.arange(min(len(column), _FIRST_ROWS))).encoded)
            values = values if _are_many_numbers(values) else ranked(column.encoded)[1]
            distinct[name] = _enough_of(values)
        return distinct

    def _keys(self, name: str, kind: np.dtype[Any], rows: Rows) -> tuple[Array, Array | None]:
        (numbers, places), count = _numbers(self.column(rows, name), kind), rows.design.count
        if places is not None:
            count = rows.design.weight_sums(places, len(numbers) + 1, power=0)[:-1]
        return ordered_keys(numbers), count


def _joined_values(first: dict[str, pa.Array], second: dict[str, pa.Array]) -> dict[str, pa.Array]:
    return {name: _enough_of(_union(name, first[name], second[name])[0]) for name in first}


def _ranks_of_ends(rows: int) -> Array:
    return np.asarray(np.ceil(rows * _ENDS_OF_RANGES).astype(np.int64) - 1)


@dataclass(frozen=True, eq=False)
class Partition(Grouping):
    """The slices of one or two `columns`, each of which is one of their `cells` of codes.

    Those with too few rows, `too_small` in number, make one last group that has no name.
    """

    cutter: _Cutter
    columns: tuple[str, ...]
    cells: Array
    names: list[str]
    too_small: int

    def codes(self, rows: Rows) -> Codes:
        cells, cell_of_row = self.cutter.cells(rows, self.columns)
        is_named, places = np.isin(cells, self.cells), self.cells.searchsorted(cells)
        return _regrouped(cell_of_row, np.where(is_named, places, len(self.cells)))


@dataclass(frozen=True, eq=False)
class SliceAndRest(Grouping):
    """Two groups: the one of the `slices` that has this `number`, and then all the others."""

    slices: Partition
    number: int

    def codes(self, rows: Rows) -> Codes:
        codes = self.slices.codes(rows)
        (numbers,) = codes.keys.values()
        return _regrouped(codes.of_row, (numbers.to_numpy() != self.number).astype(np.int64))


def _regrouped(codes: Array, number_of_code: Array) -> Codes:
    numbers, new_code = np.unique(number_of_code, return_inverse=True)
    if not np.array_equal(numbers, number_of_code):
        codes = take(new_code.astype(np.uint32), codes)
    return Codes(codes, {NUMBER: numbers_array(numbers)})


class _Census(NamedTuple):
    """By crossing of columns, its cells and the rows in each, and by column its landmarks."""

    sizes: list[tuple[Array, Array]]
    landmarks: dict[str, Array]

    @classmethod
    def of(cls, cutter: _Cutter, crossings: list[tuple[str, ...]], rows: Rows) -> "_Census":
        sizes = []
        for columns in crossings:
            cells, cell_of_row = cutter.cells(rows, columns)
            sizes.append((cells, rows.design.weight_sums(cell_of_row, len(cells), power=0)))
        landmarks = {
            name: cut.landmarks(cutter.column(rows, name)) for name, cut in cutter.cuts.items()
        }
        return cls(sizes, landmarks)

    def join(self, later: "_Census") -> "_Census":
        sizes = []
        for both in zip(self.sizes, later.sizes, strict=True):
            cells, rows = map(np.concatenate, zip(*both, strict=True))
            cells, place = np.unique(cells, return_inverse=True)
            sizes.append((cells, np.bincount(place, rows)))
        landmarks = {n: np.union1d(ours, later.landmarks[n]) for n, ours in self.landmarks.items()}
        return _Census(sizes, landmarks)


def partitions_of(source: Source, by: Any, depth: int, least_rows: int) -> list[Partition]:
    """Ready for any batch of the source. A refusal does not wait for a slice to be measured."""
    cutter = _Cutter(by)
    cutter.prepare(source)
    crossings = [names for size in range(depth) for names in combinations(cutter.cuts, size + 1)]
    census = source.fold(partial(_Census.of, cutter, crossings), _Census.join, "Counting the rows")
    large = [cells[rows >= least_rows] for cells, rows in census.sizes]
    if sum(map(len, large)) > MOST_SLICES:
        raise InputError(f"There are over {MOST_SLICES:,} slices. Raise min_rows.")
    texts = {name: cut.names(census.landmarks[name]) for name, cut in cutter.cuts.items()}
    partitions = []
    for columns, cells, (all_cells, _) in zip(crossings, large, census.sizes, strict=True):
        codes = np.unravel_index(cells, [cutter.cuts[name].size for name in columns])
        terms = [
            [f"{name}={texts[name][code]}" for code in its_codes.tolist()]
            for name, its_codes in zip(columns, codes, strict=True)
        ]
        names = list(map(" & ".join, zip(*terms, strict=True)))
        partitions.append(Partition(cutter, columns, cells, names, len(all_cells) - len(cells)))
    return partitions
