"""How each typed format of file gives its schema, its length and its named columns.

These use Arrow's plain readers: importing `pyarrow.dataset` imports pandas, which takes 0.26 s.
"""

from collections.abc import Iterator
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

from fastevals.runtime.pool import thread_count

Piece: TypeAlias = pa.Table | pa.RecordBatch

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".jsonl", ".ndjson", ".json")
_BUFFER_BYTES = 2**20
_PARQUET_START = b"PAR1"
_IPC_FILE_START = b"ARROW1"
_IPC_STREAM_START = b"\xff\xff\xff\xff"
_IPC_STREAM_END = b"\xff\xff\xff\xff\0\0\0\0"


class Format(Protocol):
    def schema(self, file: pa.NativeFile) -> pa.Schema: ...

    def length(self, file: pa.NativeFile, enough: int) -> int:
        """The number of rows, counted cheaply. Counting may stop once it passes `enough`."""

    def pieces(self, file: pa.NativeFile, names: list[str], rows: int | None) -> Iterator[Piece]:
        """The columns in pieces: where the format leaves the choice, of `rows` rows or of all."""


class Parquet:
    def schema(self, file: pa.NativeFile) -> pa.Schema:
        return self._reader(file).schema_arrow

    def length(self, file: pa.NativeFile, enough: int) -> int:
        return int(self._reader(file).metadata.num_rows)

    def pieces(self, file: pa.NativeFile, names: list[str], rows: int | None) -> Iterator[Piece]:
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


class Ipc:
    """Arrow's file format, which is Feather, and its stream format, told apart by content."""

    def schema(self, file: pa.NativeFile) -> pa.Schema:
        return self._reader(file).schema

    def length(self, file: pa.NativeFile, enough: int) -> int:
        reader, rows = self._reader(file, fields=[0]), 0
        if isinstance(reader, pa.ipc.RecordBatchFileReader):
            from pyarrow.dataset import IpcFileFormat  # which counts without reading a column

            return int(IpcFileFormat().make_fragment(file).count_rows())
        for batch in reader:
            if (rows := rows + batch.num_rows) > enough:
                break
        return rows

    def pieces(self, file: pa.NativeFile, names: list[str], rows: int | None) -> Iterator[Piece]:
        outer = outer_names(names, schema := self.schema(file))
        fields = [place for place, name in enumerate(schema.names) if name in outer]
        batches = reader = self._reader(file, fields)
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


def outer_names(names: list[str], schema: pa.Schema) -> list[str]:
    """The columns that have these names, or that hold the nested fields which do."""
    starts = {name[:end] for name in names for end, mark in enumerate(f"{name}.") if mark == "."}
    return [name for name in schema.names if name in starts]


def _uses_threads(file: pa.NativeFile) -> bool:
    return file.size() > _BUFFER_BYTES and thread_count() > 1


TYPED_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".parquet", ".pq"), Parquet()),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), Ipc()),
}


def format_by_content(file: pa.NativeFile) -> Format | None:
    start = file.read_at(min(len(_IPC_FILE_START), file.size()), 0)
    file.seek(0)
    if start.startswith(_PARQUET_START):
        return Parquet()
    return Ipc() if start.startswith((_IPC_FILE_START, _IPC_STREAM_START)) else None
