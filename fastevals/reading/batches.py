"""Reading the named columns a batch at a time, so that the data need not fit in memory."""

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, Self

import pyarrow as pa

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals.columns.keywords import Columns
from fastevals.columns.slots import Slot, column_names, named_slots
from fastevals.reading.files import Files
from fastevals.reading.formats import File
from fastevals.reading.paths import paths_of
from fastevals.reading.sources import is_stream, open_stream
from fastevals.runtime.pool import thread_count
from fastevals.runtime.progress import start_job

# Text takes several times the room of numbers, and typing it makes copies.
_MOST_TEXT_ROWS = 500_000


class Place(NamedTuple):
    """A file or a partition, as a message names it, and a row in it."""

    name: str
    row: int


class Batches(Iterator[Any]):
    """Inside `with`, an error about a row of the latest batch names that row's place instead.

    `place_of` takes a row's number in the whole pass. It is None for data that comes whole.
    """

    def __init__(self, batches: Iterable[Any], place_of: Callable[[int], Place] | None) -> None:
        self._batches, self._place_of = self._counted(batches), place_of
        self._start: int | None = None  # of the batch in use

    def _counted(self, batches: Iterable[Any]) -> Generator[Any]:
        rows = 0
        for batch in batches:
            if self._place_of:
                self._start, rows = rows, rows + len(batch)
            yield batch
            self._start = None

    def __next__(self) -> Any:
        return next(self._batches)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._batches.close()
        bad_rows = error._bad_rows if isinstance(error, InputError) else None
        if bad_rows and self._place_of and self._start is not None:
            place = self._place_of(self._start + bad_rows.row)
            raise bad_rows._replace(where=place.name, row=place.row).error() from None


class FileBatches:
    """Files that are listed and typed once, and then read in batches as often as needed."""

    def __init__(
        self, paths: list[str], slots: dict[Slot, str], keywords: Mapping[str, Any]
    ) -> None:
        self.names, self._slots = column_names(slots), slots
        self._files = Files(paths, self.names, keywords)
        self._stored = self._files.schema(self.names)  # which refuses an absent column now
        self._stamps = [location.stamp() for location in self._files.locations]

    def read(self, names: list[str], rows: int, doing: str = "Reading") -> Batches:
        """One or more tables of at most `rows` rows. `doing` titles the progress bar."""
        if not self._files.untyped:
            return self._pass(names, rows, doing)
        from fastevals.reading.text import typed_batch

        return self._pass(names, rows, doing, partial(typed_batch, types=self._types_of_text))

    @lazy
    def _types_of_text(self) -> dict[str, pa.DataType]:
        from fastevals.reading.text import types_of_batches

        lists = [field.name for field in self._stored if field.type != pa.string()]
        slots = {slot: name for slot, name in self._slots.items() if name not in lists}
        return types_of_batches(self._pass(self.names, _MOST_TEXT_ROWS, "Choosing types"), slots)

    @lazy
    def _length(self) -> int:
        return self._files.length()

    def _pass(
        self, names: list[str], rows: int, doing: str, typed: Callable[[Any], Any] = lambda x: x
    ) -> Batches:
        starts: dict[File, int] = {}

        def pieces() -> Iterator[pa.Table]:
            start = 0
            for file, piece in self._files.pieces(names, rows):
                starts.setdefault(file, start)
                start += len(piece)
                yield piece

        def place_of(row: int) -> Place:
            files, firsts = zip(*starts.copy().items(), strict=True)  # the reader may add one
            position = bisect_right(firsts, row) - 1
            return Place(files[position].location.name, row - firsts[position])

        def batches() -> Iterator[pa.Table]:
            no_rows = typed(pa.Table.from_batches([], self._files.schema(names)))
            with Batches(pieces(), place_of) as stored:
                yield from regrouped(map(typed, stored), rows, no_rows.schema)

        return Batches(self._watched(batches(), doing), place_of)

    def _watched(self, batches: Iterator[pa.Table], doing: str) -> Iterator[pa.Table]:
        self._require_unchanged()
        try:
            yield from read_ahead(batches, doing, self._length)
        except InputError:
            self._require_unchanged()  # a file that is being written looks damaged
            raise
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        for location, stamp in zip(self._files.locations, self._stamps, strict=True):
            if location.stamp() != stamp:
                raise InputError(
                    f"{location.name} changed while it was being read. "
                    "Wait until it is written, or use a copy of it."
                )


def batches_of(data: Any, keywords: Columns, by: Any, rows: int = 4_000_000) -> Batches:
    """One or more tables of at most `rows` rows, typed alike. Data in memory comes as it is."""
    if paths := paths_of(data):
        files = FileBatches(paths, named_slots(keywords, by), keywords)
        return files.read(files.names, rows)
    if not is_stream(data):
        return Batches([data], place_of=None)
    # Not read ahead, since a stream may wrap a cursor that is bound to this thread.
    reader = open_stream(data, column_names(named_slots(keywords, by)))
    tables = regrouped(map(pa.table, reader), rows, reader.schema)
    return Batches(tables, lambda row: Place("the stream", row))


def regrouped(
    pieces: Iterable[pa.Table], rows: int, schema: pa.Schema | None = None
) -> Iterator[pa.Table]:
    """Long pieces cut and short ones joined, without copying.

    With no rows and a `schema`, there is one empty table.
    """
    waiting: list[pa.Table] = []
    size, has_rows = 0, False
    for part in (piece.slice(at, rows) for piece in pieces for at in range(0, len(piece), rows)):
        if size + len(part) > rows:
            yield pa.concat_tables(waiting)
            waiting, size = [], 0
        waiting.append(part)
        size, has_rows = size + len(part), True
        if size == rows:  # to wait for the next piece would keep two batches in memory
            yield pa.concat_tables(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting)
    elif not has_rows and schema is not None:
        yield schema.empty_table()


def read_ahead(batches: Iterator[pa.Table], doing: str, rows: int) -> Generator[pa.Table]:
    """The batches, with a progress bar of so many `rows`."""
    advance = start_job(doing, rows)
    for batch in batches if thread_count() == 1 else _one_ahead(batches):
        yield batch
        advance(len(batch))


def _one_ahead(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Each batch is read on another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1, "fastevals-reader") as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch
