"""What every format of file gives: its schema, its length and its named columns.

Typed formats use Arrow's plain readers: `pyarrow.dataset` imports pandas, which takes 0.26 s.
"""

import codecs
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, TypeAlias

import pyarrow as pa

from fastevals._errors import InputError
from fastevals.columns.pandas_types import with_pandas_type
from fastevals.reading.header import columns_called, require_columns
from fastevals.reading.paths import Location
from fastevals.runtime.pool import thread_count

Piece: TypeAlias = pa.Table | pa.RecordBatch

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".jsonl", ".ndjson", ".json")
HEAD_BYTES = 2**20
_BUFFER_BYTES = 2**20
_IPC_FILE_START = b"ARROW1"
_IPC_STREAM_START = b"\xff\xff\xff\xff"
_IPC_STREAM_END = b"\xff\xff\xff\xff\0\0\0\0"


class File(ABC):
    """The columns that a file or a lake table has `stored`, and those `added` by where it lies.

    A point in a name leads into a nested field. If `untyped`, the columns are text until their use
    gives them a type.
    """

    untyped = False

    def __init__(self, location: Location, stored: pa.Schema) -> None:
        self.location, self.stored = location, stored
        path = uncompressed(location)
        place = {"@file": path.stem, "@folder": path.parent.name}
        added = (place | location.partitions).items()
        self.added: dict[str, Any] = {key: text for key, text in added if key not in stored.names}
        own = {*stored.names, *self.added}
        nested = [name for field in stored for name in _names_inside(field) if name not in own]
        self.names: list[str] = [*stored.names, *nested, *reversed(self.added)]

    @abstractmethod
    def length(self, enough: int) -> int:
        """The number of rows, counted cheaply. Counting may stop once it passes `enough`."""

    @abstractmethod
    def _stored_pieces(self, names: list[str], rows: int | None) -> Iterator[Piece]:
        """The columns in pieces: where the format leaves the choice, of `rows` rows or of all."""

    def schema(self, names: list[str]) -> pa.Schema:
        require_columns(names, self.names, self.location.name, self.untyped)
        return self._table(pa.Table.from_batches([], self.stored), self._spellings(names)).schema

    def pieces(self, names: list[str], rows: int | None) -> Iterator[pa.Table]:
        spellings = self._spellings(names)
        stored = [name for name in dict.fromkeys(spellings.values()) if name not in self.added]
        # If only added columns are wanted, any other tells how many rows they have.
        for piece in self._stored_pieces(stored or self.names[:1], rows):
            yield self._table(piece, spellings)

    def _spellings(self, names: list[str]) -> dict[str, str]:
        """The file's spelling of each name, which in a text file may differ in letter case."""
        return {name: columns_called(name, self.names, self.untyped)[0] for name in names}

    def _outer(self, names: list[str]) -> list[str]:
        """The columns that have these names, or that hold the nested fields which do."""
        starts = {name.rsplit(".", k)[0] for name in names for k in range(name.count(".") + 1)}
        return [name for name in self.stored.names if name in starts]

    def _table(self, piece: Piece, spellings: dict[str, str]) -> pa.Table:
        columns = [self._column(piece, name) for name in spellings.values()]
        return pa.Table.from_arrays(columns, list(spellings))

    def _column(self, piece: Piece, name: str) -> pa.Array | pa.ChunkedArray:
        if name in self.added:
            return pa.repeat(self.added[name], len(piece))
        for _depth in range(name.count(".")):
            piece = piece if name in piece.schema.names else pa.table(piece).flatten()
        return with_pandas_type(piece[name], piece.schema.field(name))


class Parquet(File):
    starts = (b"PAR1",)

    def __init__(self, location: Location) -> None:
        super().__init__(location, self._reader(location.open()).schema_arrow)

    def length(self, enough: int) -> int:
        return int(self._reader(self.location.open()).metadata.num_rows)

    def _stored_pieces(self, names: list[str], rows: int | None) -> Iterator[Piece]:
        # It closes with its last reference: Arrow's threads may still be reading ahead.
        file = self.location.open()
        if rows is None:
            yield self._reader(file).read(names, use_threads=_uses_threads(file))
        else:
            # Unbuffered, Arrow is a fifth faster, but keeps a whole row group in memory.
            metadata = self._reader(file).metadata
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            buffer = _BUFFER_BYTES if any(group.num_rows > 2 * rows for group in groups) else 0
            # With pre_buffer, it keeps all that it has read so far.
            reader = self._reader(file, metadata=metadata, pre_buffer=False, buffer_size=buffer)
            yield from reader.iter_batches(rows, columns=names, use_threads=_uses_threads(file))

    def _reader(self, file: pa.NativeFile, **options: Any) -> Any:
        from pyarrow.parquet import ParquetFile

        # In nanoseconds, Spark's INT96 times would wrap round outside the years 1677 to 2262.
        # Unless asked, Arrow ignores the checksums that Spark writes, and reads a damaged page.
        return ParquetFile(
            file, coerce_int96_timestamp_unit="us", page_checksum_verification=True, **options
        )


class Ipc(File):
    """Arrow's file format, which is Feather, and its stream format, told apart by content."""

    starts = (_IPC_FILE_START, _IPC_STREAM_START)

    def __init__(self, location: Location) -> None:
        super().__init__(location, self._reader(location.open()).schema)

    def length(self, enough: int) -> int:
        reader, rows = self._reader(file := self.location.open(), fields=[0]), 0
        if isinstance(reader, pa.ipc.RecordBatchFileReader):
            from pyarrow.dataset import IpcFileFormat  # which counts without reading a column

            return int(IpcFileFormat().make_fragment(file).count_rows())
        for batch in reader:
            if (rows := rows + batch.num_rows) > enough:
                break
        return rows

    def _stored_pieces(self, names: list[str], rows: int | None) -> Iterator[Piece]:
        fields = list(map(self.stored.names.index, self._outer(names)))
        batches = reader = self._reader(self.location.open(), fields)
        if isinstance(reader, pa.ipc.RecordBatchFileReader):
            batches = map(reader.get_batch, range(reader.num_record_batches))
        for batch in batches:
            batch.validate(full=True)  # Arrow trusts the offsets in a file, and so do the kernels
            yield batch

    def _reader(self, file: pa.NativeFile, fields: list[int] | None = None) -> Any:
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=_uses_threads(file))
        if file.read_at(len(_IPC_FILE_START), 0) == _IPC_FILE_START:
            return pa.ipc.open_file(file, options=options)
        # A stream that was cut between two batches would read as a shorter one.
        end = max(file.size() - len(_IPC_STREAM_END), 0)
        if file.read_at(len(_IPC_STREAM_END), end) != _IPC_STREAM_END:
            raise pa.ArrowInvalid("It is neither an Arrow file nor a finished Arrow stream.")
        file.seek(0)
        return pa.ipc.open_stream(file, options=options)


class TextFile(File):
    """`start` is the byte of its UTF-8 at which the rows begin."""

    untyped = True

    def __init__(self, location: Location, stored: pa.Schema, encoding: str, start: int) -> None:
        super().__init__(location, stored)
        self._encoding, self._start = encoding, start

    def length(self, enough: int) -> int:
        """An estimate from the first block or, where the size does not tell, from them all."""
        stream, rows = self._stream(), 0
        while rows <= enough and (block := stream.read(HEAD_BYTES)):
            rows += self._rows_in(block)
            if not self.location.compression:
                return int(rows * (self.location.open().size() - self._start) // len(block))
        return rows

    def _stream(self) -> pa.NativeFile:
        return utf8_stream(self.location, self._encoding, self._start)

    def _rows_in(self, block: bytes) -> int:
        return block.count(b"\n") or block.count(b"\r")


def utf8_stream(location: Location, encoding: str = "utf-8", start: int = 0) -> pa.NativeFile:
    try:
        "".encode(encoding)  # unlike a lookup, this refuses codecs that are not for text
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{encoding=} is not known. Use one such as 'cp1252'.") from error
    plain = pa.input_stream(location.open(), location.compression)
    stream = pa.transcoding_input_stream(plain, codecs.lookup(encoding).name, "utf-8")
    stream.read(start)
    return stream


def whole_lines(stream: pa.NativeFile, size: int) -> Iterator[bytes]:
    """In blocks of about this size."""
    unfinished = b""
    while block := unfinished + (more := stream.read(size)):
        end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1 if more else len(block)
        lines, unfinished = block[:end], block[end:]
        if lines.strip(b"\r\n"):
            yield lines


def uncompressed(location: Location) -> PurePath:
    path = PurePath(os.path.normpath(location.path))
    return path.with_suffix("") if location.compression else path


def _names_inside(field: pa.Field) -> Iterator[str]:
    for member in field.flatten() if pa.types.is_struct(field.type) else ():
        yield member.name
        yield from _names_inside(member)


def _uses_threads(file: pa.NativeFile) -> bool:
    return file.size() > _BUFFER_BYTES and thread_count() > 1
