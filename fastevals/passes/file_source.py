"""Files as data that can be read again: the user's, or a temporary one."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array, taken
from fastevals._errors import InputError
from fastevals.columns.arrays import as_values, decoded, is_ordered
from fastevals.columns.column import Column
from fastevals.columns.hashing import stable_hashes
from fastevals.columns.keywords import Columns
from fastevals.columns.slots import Slot, named_slots
from fastevals.kernels.coding.codes import group_rows
from fastevals.passes.source import ARRIVAL, Rereadable, Result, Scan
from fastevals.passes.tasks import scan_partition
from fastevals.reading.batches import FileBatches, read_ahead, regrouped

_ROWS_PER_BATCH = 2**20
_MOST_BYTES = 500_000_000
_SHARDS = 256


class FileSource(Rereadable):
    """All the files are one partition. `slots`, if given, are the uses that text is typed by."""

    most_bytes = _MOST_BYTES
    notices_changes = True

    def __init__(
        self, paths: list[str], keywords: Columns, by: Any, slots: dict[Slot, str] | None = None
    ) -> None:
        self._files = FileBatches(paths, slots or named_slots(keywords, by), keywords)

    def whole(self) -> pa.Table:
        with self._files.read(self._files.names, _ROWS_PER_BATCH) as batches:
            return pa.concat_tables(batches)

    def scan(self, scan: Scan[Result], names: list[str], doing: str) -> Result:
        with self._files.read(names, _ROWS_PER_BATCH, doing) as batches:
            return scan.of_partition(0, batches)

    def shuffled(self, key: Sequence[str]) -> "SpilledSource":
        with self._files.read(self._files.names, _ROWS_PER_BATCH, "Gathering items") as batches:
            return SpilledSource(batches, key)


class SpilledSource(Rereadable):
    """Rows in a temporary file, split into shards by the hash of their key.

    The file has no name, so no other user can read it, and it ends with the process.
    """

    most_bytes = _MOST_BYTES
    notices_changes = True

    def __init__(self, tables: Iterable[pa.Table], key: Sequence[str]) -> None:
        self._key, self._rows, self._seeking = key, 0, Lock()
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        # Where the pieces of each shard lie. Without a key, rows keep their order.
        self._shards: list[list[range]] = [[] for _ in range(_SHARDS)] if key else []
        for table in regrouped(tables, _ROWS_PER_BATCH):
            first, self._rows = self._rows, self._rows + len(table)
            if key:
                table = table.append_column(ARRIVAL, numbers_array(np.arange(first, self._rows)))
                self._write_shards(_without_shared_buffers(table))
            else:
                self._shards.append([self._written(_without_shared_buffers(table))])

    def _write_shards(self, table: pa.Table) -> None:
        key = [Column(name, as_values(table[name], name)) for name in self._key]
        rows, offsets = group_rows((stable_hashes(key) % _SHARDS).astype(np.uint32), _SHARDS)
        table, sizes = taken(table, rows), np.diff(offsets)
        for shard in sizes.nonzero()[0].tolist():
            self._shards[shard].append(self._written(table.slice(offsets[shard], sizes[shard])))

    def _written(self, piece: pa.Table) -> range:
        start, options = self._file.tell(), pa.ipc.IpcWriteOptions(compression="lz4")
        try:
            with pa.ipc.new_stream(self._file, piece.schema, options=options) as stream:
                stream.write(piece)
        except OSError as error:
            raise InputError(
                f"Cannot keep the rows in {tempfile.gettempdir()} between passes: {error}. "
                "Set TMPDIR to a folder with more room, or accumulate the rows in a state."
            ) from error
        return range(start, self._file.tell())

    def _piece(self, place: range) -> pa.Table:
        with self._seeking:
            self._file.seek(place.start)
            return pa.ipc.open_stream(self._file.read(len(place))).read_all()

    def _whole_shards(self, names: list[str]) -> Iterator[pa.Table]:
        pieces: list[pa.Table] = []
        for shard in self._shards:
            pieces += [self._piece(place).select(names) for place in shard]
            if sum(map(len, pieces)) > _ROWS_PER_BATCH // 2:
                yield pa.concat_tables(pieces)
                pieces = []
        if pieces:
            yield pa.concat_tables(pieces)

    def scan(self, scan: Scan[Result], names: list[str], doing: str) -> Result:
        shards = self._whole_shards(list(dict.fromkeys([*names, *self._key])))
        with closing(read_ahead(shards, doing, self._rows)) as tables:
            return scan_partition(scan, 0, tables, "the stream", self._key)


def _without_shared_buffers(table: pa.Table) -> pa.Table:
    """A slice of a dictionary or of views would be written with all of their values."""
    for place, column in enumerate(table.columns):
        if column.type == pa.string_view():
            plain = column.cast(pa.large_string())
        elif pa.types.is_dictionary(column.type) and not is_ordered(column):
            plain = decoded(column)
        else:
            continue
        table = table.set_column(place, table.field(place).with_type(plain.type), plain)
    return table
