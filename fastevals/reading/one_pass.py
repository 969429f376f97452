"""One pass over batches: their size, reading them ahead, and where a bad row lies."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import pyarrow as pa

from fastevals._errors import InputError
from fastevals.runtime.pool import thread_count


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


def read_ahead(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Each batch is read on another thread while the caller works on the one before."""
    if thread_count() == 1:
        yield from batches
        return
    with ThreadPoolExecutor(1, "fastevals-reader") as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch
