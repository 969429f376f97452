"""Where named columns come from: frames, dicts, Arrow streams and files."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from fastevals._errors import InputError, explained
from fastevals.columns.keywords import Columns
from fastevals.columns.pandas_types import with_pandas_type
from fastevals.columns.slots import column_names, slots_with_groups
from fastevals.reading.files import Files
from fastevals.reading.header import columns_called, require_columns
from fastevals.reading.paths import paths_of

_as_table = partial(
    explained, "data must be a table with named columns", "", pa.ArrowException, TypeError
)
# Among the further columns of queries, this one marks the relevant rows, where grades do not.
RELEVANT = "@relevant"
_ENGINES = {"dask": "dask", "dask_expr": "dask", "pyspark": "spark"}
_COLLECTED = {"dask": "frame.compute()", "spark": "frame.toArrow()"}


@dataclass(frozen=True)
class Source:
    """`untyped` marks a text file, whose columns are text until their use gives them a type."""

    names: Sequence[Any]
    fetch: Callable[[list[str]], Any]
    untyped: bool = False

    def has(self, name: str) -> bool:
        return bool(columns_called(name, self.names, self.untyped))

    def read(self, names: list[str]) -> dict[str, Any]:
        names = list(dict.fromkeys(names))
        require_columns(names, self.names, "the data", self.untyped)
        table = self.fetch(names) if names else {}
        return {name: table[name] for name in names}


def open_source(data: Any, wanted: list[str], keywords: Mapping[str, Any] | None) -> Source:
    """The `wanted` columns, and the `keywords` for encoding and escape, matter only to text."""
    require_local(data)
    if paths := paths_of(data):
        files = Files(paths, wanted, keywords)
        return Source(files.names, files.read, files.untyped)
    if isinstance(data, Mapping):
        return Source(list(data), lambda _: data)
    if _is_lazy(data):
        return Source(_names_in_lazy(data), _Collector(data))
    if _is_frame(data):
        # As a stream, it would convert every column to Arrow, even those that cannot be.
        return Source([*data.columns, *_index_names(data)], partial(_columns_of_frame, data))
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        with _as_table():
            table = pa.table(data)
        return Source(
            table.column_names,
            lambda names: {n: with_pandas_type(table[n], table.field(n)) for n in names},
        )
    raise InputError(
        f"data must be a frame, a dict of columns or a path, not {type(data).__name__}. "
        "To pass arrays, name them: y_true=..., y_pred=..."
    )


def engine_of(data: Any) -> str | None:
    """The name of the engine that the data lies with, if any. It imports none."""
    packages = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((_ENGINES[package] for package in packages if package in _ENGINES), None)


def require_local(data: Any) -> None:
    if engine := engine_of(data):
        raise InputError(
            f"This needs the rows on one machine, and a {engine.title()} frame is never collected "
            f"unasked. Only verbs such as fe.evaluate, and fastevals.{engine}.accumulate, "
            f"take one. If its rows fit in memory, pass {_COLLECTED[engine]}."
        )


def is_stream(data: Any) -> bool:
    """Whether it hands over Arrow batches that may not be in memory, as a query's result does."""
    if _is_lazy(data):
        return True
    in_memory = isinstance(data, pa.Table | pa.RecordBatch | pa.ChunkedArray) or _is_frame(data)
    return hasattr(data, "__arrow_c_stream__") and not in_memory


def open_stream(data: Any, names: list[str]) -> pa.RecordBatchReader:
    """A reader of the named columns alone."""
    require_local(data)
    data = _collected(data, names) if _is_lazy(data) else data
    with _as_table():
        is_reader = isinstance(data, pa.RecordBatchReader)
        reader = data if is_reader else pa.RecordBatchReader.from_stream(data)
    require_columns(names, reader.schema.names, "the data")

    def batches() -> Iterator[pa.RecordBatch]:
        fix = "Check its source, and open it again."
        with explained("Cannot read the stream to its end", fix, pa.ArrowException, OSError):
            yield from (batch.select(names) for batch in reader)

    return pa.RecordBatchReader.from_batches(pa.schema(map(reader.schema.field, names)), batches())


def beyond(data: Any, keywords: Columns, by: Any, most_rows: int) -> tuple[Any, bool]:
    """The data to use from now on, and whether it has over `most_rows` rows to read in batches.

    The length of a text file is estimated. A stream is used up, and what takes its place has
    only the named columns.
    """
    paths = paths_of(data)
    if not paths and not is_stream(data):
        return data, False
    slots = slots_with_groups(keywords, by)
    if not all(isinstance(column, str) for column in slots.values()):
        return data, False  # one column is in memory already, and pairs with the whole data
    if _is_lazy(data):
        return _collected(data, column_names(slots)), False
    if paths:
        return data, Files(paths, column_names(slots), keywords).length(most_rows) > most_rows
    reader, rows = open_stream(data, column_names(slots)), 0
    counted: deque[pa.RecordBatch] = deque()
    for batch in reader:
        counted.append(batch)
        if (rows := rows + len(batch)) > most_rows:
            replayed = (counted.popleft() for _ in range(len(counted)))  # popping frees them
            return pa.RecordBatchReader.from_batches(reader.schema, chain(replayed, reader)), True
    return pa.Table.from_batches(counted, reader.schema), False


def _index_names(frame: Any) -> list[str]:
    """The named levels of a pandas index are columns too, unless a column has the name."""
    levels = getattr(getattr(frame, "index", None), "names", ())
    return [name for name in levels if isinstance(name, str) and name not in frame.columns]


def _columns_of_frame(frame: Any, names: list[str]) -> dict[str, Any]:
    levels = _index_names(frame)
    return {
        name: frame.index.get_level_values(name) if name in levels else frame[name]
        for name in names
    }


def _is_frame(data: Any) -> bool:
    """Whether it is a pandas or a Polars frame."""
    return hasattr(data, "columns") and (hasattr(data, "iloc") or hasattr(data, "get_column"))


def _is_lazy(data: Any) -> bool:
    """Whether it is a Polars LazyFrame."""
    return hasattr(type(data), "collect_schema") and hasattr(type(data), "collect")


def _names_in_lazy(frame: Any) -> list[str]:
    return list(frame.collect_schema().names())


def _collected(frame: Any, names: list[str]) -> Any:
    require_columns(names, known := _names_in_lazy(frame), "the data")
    # Polars reads some names as patterns, so the columns are picked by their places.
    places = map(known.index, names)
    return frame.select(sys.modules["polars"].nth(*places)).collect()


class _Collector:
    """A LazyFrame's query may order its rows anew each time, so its columns come all together."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._rows: Any = None

    def __call__(self, names: list[str]) -> Any:
        known = [] if self._rows is None else self._rows.columns
        if further := [name for name in names if name not in known]:
            rows = _collected(self._frame, known + further)
            if known and not rows[:, : len(known)].equals(self._rows):
                raise InputError(
                    f"The LazyFrame ran again for the column {further[0]!r}, and gave other rows "
                    "or another order. Pass frame.collect()."
                )
            self._rows = self._rows.hstack(rows[:, len(known) :]) if known else rows
        return self._rows
