"""Reading the named columns of files, as one table or a piece at a time."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from fastevals._errors import InputError, listing
from fastevals.columns.arrays import as_arrow, decoded
from fastevals.columns.column import Column
from fastevals.columns.decimals import is_decimal, nearest_floats
from fastevals.columns.pandas_types import with_pandas_type
from fastevals.reading.current import current_contents
from fastevals.reading.dialect import Dialect
from fastevals.reading.formats import TEXT_SUFFIXES, TYPED_FORMATS, Format, Piece, format_by_content
from fastevals.reading.header import columns_called, require_columns
from fastevals.reading.lakes import LakeTable
from fastevals.reading.locations import Location
from fastevals.reading.paths import STANDARD_INPUT

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# Endings that Hive, Spark and others give to typed parts. A copy such as a.parquet.bak is not one.
_PART_SUFFIX = re.compile(r"|\.(c?\d+|parq|snappy|gz|gzip|zstd?|lz4|brotli)")
_CALENDAR_KEY = re.compile(r"(.*_)?(month|week|day|hour|minute|mm|dd|hh|hr)(_.*)?", re.IGNORECASE)


class _StoredFile:
    """The `wanted` columns show which line of a text file is its header."""

    def __init__(self, location: Location, wanted: list[str], dialect: Dialect) -> None:
        self.location, self._dialect = location, dialect
        path = PurePath(location.path.lower())
        typed_format = TYPED_FORMATS.get(path.suffix)
        self.untyped = typed_format is None
        with self._opened() as file:
            if _PART_SUFFIX.fullmatch(path.suffix):
                typed_format = format_by_content(file)
                self.untyped = typed_format is None
            self._format = typed_format or self._text_format(file, path, wanted)
            self.schema = self._format.schema(file)

    def length(self, enough: int) -> int:
        with self._opened() as file:
            return self._format.length(file, enough)

    def pieces(self, names: list[str], rows: int | None) -> Iterator[Piece]:
        with self._opened() as file:
            yield from self._format.pieces(file, names, rows)

    def _text_format(self, file: pa.NativeFile, path: PurePath, wanted: list[str]) -> Format:
        from fastevals.reading.text_formats import text_format

        compression = _COMPRESSIONS.get(path.suffix)
        suffix = PurePath(path.stem).suffix if compression else path.suffix
        if suffix not in TEXT_SUFFIXES and self.location.name != STANDARD_INPUT:
            raise InputError(
                f"Cannot tell the format of {self.location.name} from its name. Use one of "
                f"{listing([*TYPED_FORMATS, *TEXT_SUFFIXES], 20)}, or read the file yourself and "
                "pass the frame."
            )
        return text_format(file, self._dialect._replace(compression=compression), wanted)

    @contextmanager
    def _opened(self) -> Iterator[pa.NativeFile]:
        """The file, with any failure to read it explained."""
        name = self.location.name
        try:
            # It closes with its last reference: Arrow's threads may still be reading ahead.
            yield self.location.open()
        except (pa.ArrowException, OSError, UnicodeError, RecursionError) as error:
            if self.untyped and (isinstance(error, UnicodeError) or "UTF8" in str(error)):
                raise InputError(
                    f"{name} is not {self._dialect.encoding} text. Name its encoding with "
                    "encoding= or --encoding. Spreadsheets often save cp1252 or utf-16."
                ) from error
            raise InputError(
                f"Cannot read {name}: {str(error).rstrip('.')}. "
                "The file may be damaged, cut short or of another format; export it again."
            ) from error


class File:
    """A file or a lake table, with the columns it stores and the `partitions` that its folders add.

    A point in a name leads into a nested field, and "@file" and "@folder" say where the rows lie.
    """

    def __init__(self, stored: _StoredFile | LakeTable) -> None:
        self._stored, self.length = stored, stored.length
        self.location, self.untyped, schema = stored.location, stored.untyped, stored.schema
        self.partitions: dict[str, pa.Scalar] = {
            key: pa.scalar(value, pa.string())
            for key, value in self.location.partitions.items()
            if key not in schema.names
        }
        own = {*schema.names, *self.partitions}
        self._place = {k: name for k, name in _place_of(self.location).items() if k not in own}
        nested = [name for field in schema for name in _names_inside(field) if name not in own]
        self.names: list[str] = [*schema.names, *self.partitions, *nested, *self._place]

    def schema(self, names: list[str]) -> pa.Schema:
        require_columns(names, self.names, self.location.name, self.untyped)
        no_rows = pa.Table.from_batches([], self._stored.schema)
        return self._table(no_rows, self._spellings(names)).schema

    def pieces(self, names: list[str], rows: int | None) -> Iterator[pa.Table]:
        spellings = self._spellings(names)
        stored = [name for name in dict.fromkeys(spellings.values()) if name not in self._added]
        # If only partitions are wanted, any column tells how many rows they have.
        for piece in self._stored.pieces(stored or self.names[:1], rows):
            yield self._table(piece, spellings)

    @property
    def _added(self) -> dict[str, Any]:
        return self.partitions | self._place

    def _spellings(self, names: list[str]) -> dict[str, str]:
        """The file's spelling of each name, which in a text file may differ in letter case."""
        return {name: columns_called(name, self.names, self.untyped)[0] for name in names}

    def _table(self, piece: Piece, spellings: dict[str, str]) -> pa.Table:
        columns = [self._column(piece, name) for name in spellings.values()]
        return pa.Table.from_arrays(columns, list(spellings))

    def _column(self, piece: Piece, name: str) -> pa.Array | pa.ChunkedArray:
        if name in self._added:
            return pa.repeat(self._added[name], len(piece))
        for _depth in range(name.count(".")):
            piece = piece if name in piece.schema.names else pa.table(piece).flatten()
        return with_pandas_type(piece[name], piece.schema.field(name))


class Files:
    """Files that are one table, listed once and read as often as needed.

    If `untyped`, its columns are text until their use gives them a type. The `keywords`
    may have their encoding and escape.
    """

    def __init__(
        self, paths: list[str], wanted: list[str], keywords: Mapping[str, Any] | None
    ) -> None:
        dialect = Dialect.of(keywords or {})
        self.locations, tables = current_contents(paths)
        with_rows = [location for location in self.locations if not _is_empty_part(location)]
        stored = [_StoredFile(file, wanted, dialect) for file in with_rows or self.locations]
        self._files = [*map(File, stored), *map(File, tables)]
        self.names, self.untyped = self._files[0].names, self._files[0].untyped
        if any(file.untyped != self.untyped for file in self._files):
            raise InputError("Text files cannot be read together with typed files. Use one format.")
        for key in {key for file in self._files for key in file.partitions}:
            files = [file for file in self._files if key in file.partitions]
            if _CALENDAR_KEY.fullmatch(key):
                _unpad_partition(key, files)
            if not self.untyped:
                _type_partition(key, files)

    def schema(self, names: list[str]) -> pa.Schema:
        """The types that hold these columns of every file."""
        schemas = [file.schema(names) for file in self._files]
        if any(schema != schemas[0] for schema in schemas):
            schemas = _in_one_encoding(schemas)
        with _types_must_agree():
            unified = pa.unify_schemas(schemas, promote_options="permissive")
        # Beside float32, Arrow would cut decimals down to that.
        decimals = {
            field.name for each in schemas for field in each if pa.types.is_decimal(field.type)
        }
        for position, field in enumerate(unified):
            if field.name in decimals and pa.types.is_floating(field.type):
                unified = unified.set(position, field.with_type(pa.float64()))
        return unified

    def length(self) -> int:
        """The number of rows, which for text and lake tables is an estimate."""
        return sum(file.length(enough=sys.maxsize) for file in self._files)

    def longer_than(self, rows: int) -> bool:
        return any((rows := rows - file.length(enough=rows)) < 0 for file in self._files)

    def read(self, names: list[str]) -> pa.Table:
        pieces = [piece for _, piece in self.pieces(names)]
        return pa.concat_tables(pieces) if pieces else pa.Table.from_batches([], self.schema(names))

    def pieces(self, names: list[str], rows: int | None = None) -> Iterator[tuple[File, pa.Table]]:
        """Tables of one schema, each with the file that it is from."""
        schema = self.schema(names)
        with _types_must_agree():
            for file in self._files:
                for piece in file.pieces(names, rows):
                    yield file, piece if piece.schema == schema else _cast(piece, schema)


def _place_of(location: Location) -> dict[str, str]:
    path = PurePath(os.path.normpath(location.path))
    uncompressed = path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path
    return {"@file": uncompressed.stem, "@folder": path.parent.name}


def _names_inside(field: pa.Field) -> Iterator[str]:
    for member in field.flatten() if pa.types.is_struct(field.type) else ():
        yield member.name
        yield from _names_inside(member)


def _in_one_encoding(schemas: list[pa.Schema]) -> list[pa.Schema]:
    """Where files differ in a column, categories and views give way to the values themselves."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(kind):
            return plain(kind.value_type)
        if kind == pa.binary_view():
            return pa.large_binary()
        return pa.large_string() if kind == pa.string_view() else kind

    differs = [
        any(kind != first for kind in others)
        for first, *others in zip(*(s.types for s in schemas), strict=True)
    ]
    return [
        pa.schema(f.with_type(plain(f.type)) if differs[k] else f for k, f in enumerate(schema))
        for schema in schemas
    ]


def _cast(piece: pa.Table, schema: pa.Schema) -> pa.Table:
    for position, field in enumerate(schema):
        if pa.types.is_dictionary(piece[position].type) and piece[position].type != field.type:
            piece = piece.set_column(position, field.name, decoded(piece[position]))
        if is_decimal(piece[position]) and pa.types.is_floating(field.type):
            floats = pa.array(nearest_floats(piece[position]), from_pandas=True)
            piece = piece.set_column(position, field.name, floats)
    return piece.cast(schema)


def _is_empty_part(location: Location) -> bool:
    """Spark writes no text for a partition with no rows. An empty typed file is a failed write."""
    suffix = PurePath(location.path.lower()).suffix
    if suffix in TYPED_FORMATS:
        return False
    try:
        return not pa.input_stream(location.open(), _COMPRESSIONS.get(suffix)).read(1)
    except (pa.ArrowException, OSError):
        return False  # reading it will explain


def _unpad_partition(key: str, files: list[File]) -> None:
    """Make month=09 a number, as month=10 is, so that states of the two merge.

    Other keys keep their zeros, since they may be labels or codes.
    """
    texts = {file.partitions[key].as_py() for file in files} - {None}
    numbers = {text: str(int(text)) for text in texts if re.fullmatch("[0-9]{1,3}", text)}
    if len(set(numbers.values())) == len(texts):
        for file in files:
            file.partitions[key] = pa.scalar(numbers.get(file.partitions[key].as_py()), pa.string())


def _type_partition(key: str, files: list[File]) -> None:
    """Type a key's values as a text file's groups would be, unless two would become one."""
    from fastevals.reading.text import as_type, group_type

    text = pa.chunked_array([[file.partitions[key].as_py() for file in files]], pa.string())
    values = as_arrow(as_type(Column(key, text), group_type(text)).values)
    if len(values.unique()) < len(text.unique()):
        values = text
    for file, value in zip(files, values, strict=True):
        file.partitions[key] = value


@contextmanager
def _types_must_agree() -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise InputError(f"The files' columns differ in type: {error}. Make them agree.") from error
