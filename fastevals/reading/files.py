"""Files that are one table, read whole or a piece at a time."""

import codecs
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import pyarrow as pa

from fastevals._errors import InputError, explained, listing
from fastevals.columns.arrays import as_arrow, decoded
from fastevals.columns.column import Column
from fastevals.columns.decimals import is_decimal, nearest_floats
from fastevals.reading.current import current_contents
from fastevals.reading.formats import (
    HEAD_BYTES,
    TEXT_SUFFIXES,
    File,
    Ipc,
    Parquet,
    uncompressed,
    utf8_stream,
)
from fastevals.reading.header import columns_called, find_header
from fastevals.reading.paths import STANDARD_INPUT, Location

_TYPED_FORMATS: dict[str, type[Parquet | Ipc]] = {
    **dict.fromkeys((".parquet", ".pq"), Parquet),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), Ipc),
}
# Endings that Hive, Spark and others give to typed parts. A copy such as a.parquet.bak is not one.
_PART_SUFFIX = re.compile(r"|\.(c?\d+|parq|snappy|gz|gzip|zstd?|lz4|brotli)")
_CALENDAR_KEY = re.compile(r"(.*_)?(month|week|day|hour|minute|mm|dd|hh|hr)(_.*)?", re.IGNORECASE)


class Files:
    """They are listed once, and read as often as needed.

    The `wanted` columns show which line of a text file is its header, and the `keywords` may have
    its encoding and escape. If `untyped`, the columns are text until their use gives them a type.
    """

    def __init__(
        self, paths: list[str], wanted: list[str], keywords: Mapping[str, Any] | None
    ) -> None:
        self._encoding = (keywords or {}).get("encoding") or "utf-8"
        self._escape = (keywords or {}).get("escape")
        self.locations, tables = current_contents(paths)
        with_rows = [location for location in self.locations if not _is_empty_part(location)]
        self._files = [*(self._open(file, wanted) for file in with_rows or self.locations), *tables]
        self.names, self.untyped = self._files[0].names, self._files[0].untyped
        if any(file.untyped != self.untyped for file in self._files):
            raise InputError("Text files cannot be read together with typed files. Use one format.")
        for key in {key for file in self._files for key in file.added} - {"@file", "@folder"}:
            _type_partition(key, [file for file in self._files if key in file.added])

    def schema(self, names: list[str]) -> pa.Schema:
        """The types that hold these columns of every file."""
        schemas = (file.schema(names) for file in self._files)
        with _types_must_agree():
            return pa.schema(map(_common_field, zip(*schemas, strict=True)))

    def length(self, enough: int = sys.maxsize) -> int:
        """The number of rows, or one past `enough`. For text and lake tables it is an estimate."""
        rows = 0
        for file in self._files:
            with self._explained(file.location):
                if (rows := rows + file.length(enough - rows)) > enough:
                    break
        return rows

    def read(self, names: list[str]) -> pa.Table:
        pieces = [piece for _, piece in self.pieces(names)]
        return pa.concat_tables(pieces) if pieces else pa.Table.from_batches([], self.schema(names))

    def pieces(self, names: list[str], rows: int | None = None) -> Iterator[tuple[File, pa.Table]]:
        """Tables of one schema, each with the file that it is from."""
        schema = self.schema(names)
        for file in self._files:
            with self._explained(file.location):
                for piece in file.pieces(names, rows):
                    yield file, piece if piece.schema == schema else _cast(piece, schema)

    def _open(self, location: Location, wanted: list[str]) -> File:
        with self._explained(location):
            if location.suffix in _TYPED_FORMATS:
                return _TYPED_FORMATS[location.suffix](location)
            for kind in (Parquet, Ipc) if _PART_SUFFIX.fullmatch(location.suffix) else ():
                if location.open().read(8).startswith(kind.starts):
                    return kind(location)
            is_text = uncompressed(location).suffix.lower() in TEXT_SUFFIXES
            if is_text or location.name == STANDARD_INPUT:
                return self._open_text(location, wanted)
        raise InputError(
            f"Cannot tell the format of {location.name} from its name. Use one of "
            f"{listing([*_TYPED_FORMATS, *TEXT_SUFFIXES], 20)}, or read the file yourself and "
            "pass the frame."
        )

    def _open_text(self, location: Location, wanted: list[str]) -> File:
        """Delimited text, JSON Lines and a JSON array are told apart by how they start."""
        from fastevals.reading.delimited import Delimited
        from fastevals.reading.json_rows import JsonArray, JsonLines

        head = utf8_stream(location, self._encoding).read(HEAD_BYTES)
        start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        # Unless it is the whole file, the head may end inside a character.
        text = codecs.getincrementaldecoder("utf-8")().decode(head[start:], len(head) < HEAD_BYTES)
        if not text.strip():
            raise pa.ArrowInvalid("It is empty.")
        if opening := re.match(r"\s*\[(?=\s*[{\]])", text, re.ASCII):
            return JsonArray(location, self._encoding, start + opening.end())
        if not re.match(r'\s*\{\s*["}]', text):
            header = find_header(text, wanted)
            has_wanted = any(columns_called(name, header.names, loosely=True) for name in wanted)
            # Else it is JSON below a comment or a Markdown fence, which that reader will name.
            if has_wanted or not any(f'"{name}":' in text for name in wanted):
                start += len(text[: header.end].encode())
                return Delimited(location, self._encoding, start, header, self._escape)
        return JsonLines(location, self._encoding, start)

    @contextmanager
    def _explained(self, location: Location) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError, RecursionError) as error:
            is_undecodable = isinstance(error, UnicodeError) or "UTF8" in str(error)
            if is_undecodable and location.suffix not in _TYPED_FORMATS:
                raise InputError(
                    f"{location.name} is not {self._encoding} text. Name its encoding with "
                    "encoding= or --encoding. Spreadsheets often save cp1252 or utf-16."
                ) from error
            raise InputError(
                f"Cannot read {location.name}: {str(error).rstrip('.')}. "
                "The file may be damaged, cut short or of another format; export it again."
            ) from error


def _common_field(fields: Sequence[pa.Field]) -> pa.Field:
    """Where files differ in a column, categories and views give way to the values themselves."""
    if len(kinds := dict.fromkeys(field.type for field in fields)) == 1:
        return fields[0].with_nullable(any(field.nullable for field in fields))
    values = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    if any(map(pa.types.is_decimal, values)):  # which Arrow would cut down to a float32
        plain |= dict.fromkeys((pa.float16(), pa.float32()), pa.float64())
    schemas = [pa.schema({fields[0].name: plain.get(kind, kind)}) for kind in values]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0)


def _cast(piece: pa.Table, schema: pa.Schema) -> pa.Table:
    for position, field in enumerate(schema):
        if pa.types.is_dictionary(piece[position].type) and piece[position].type != field.type:
            piece = piece.set_column(position, field.name, decoded(piece[position]))
        if is_decimal(piece[position]) and pa.types.is_floating(field.type):
            floats = pa.array(nearest_floats(piece[position]), from_pandas=True)
            piece = piece.set_column(position, field.name, floats)
    with _types_must_agree():
        return piece.cast(schema)


def _is_empty_part(location: Location) -> bool:
    """Spark writes no text for a partition with no rows. An empty typed file is a failed write."""
    with suppress(pa.ArrowException, OSError):  # reading it will explain
        return location.suffix not in _TYPED_FORMATS and not utf8_stream(location).read(1)
    return False


def _type_partition(key: str, files: list[File]) -> None:
    """Type a key's values as a text file's groups would be, unless two would become one.

    month=09 is a number, as month=10 is, so that states of the two merge. Other keys keep their
    zeros, since they may be labels or codes.
    """
    from fastevals.reading.text import as_type, group_type

    texts = [file.added[key] for file in files]
    numbers = [text and re.fullmatch("[0-9]{1,3}", text) and str(int(text)) for text in texts]
    is_calendar = _CALENDAR_KEY.fullmatch(key) and numbers.count(None) == texts.count(None)
    is_unpadded = is_calendar and len(set(numbers)) == len(set(texts))
    values = text = pa.chunked_array([numbers if is_unpadded else texts], pa.string())
    if not files[0].untyped:
        typed = as_arrow(as_type(Column(key, text), group_type(text)).values)
        values = typed if len(typed.unique()) == len(text.unique()) else text
    for file, value in zip(files, values, strict=True):
        file.added[key] = value


def _types_must_agree() -> AbstractContextManager[None]:
    return explained("The files' columns differ in type", "Make them agree.", pa.ArrowException)
