"""JSON Lines and arrays of rows. Single values come as text, to be typed by their use.

The first rows show the fields and their types, with which Arrow parses each block once.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.json import ParseOptions, ReadOptions, read_json

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.reading.formats import HEAD_BYTES, Piece, TextFile, utf8_stream, whole_lines
from fastevals.reading.header import JSON_KEY_LINES
from fastevals.reading.paths import Location

_BLOCK_BYTES = 2**23
# Arrow parses no number as infinite, so the second largest float stands in for infinity.
_INFINITY = float(np.nextafter(np.finfo(float).max, 0))
_CONSTANTS = {"NaN": None, "Infinity": np.inf, "-Infinity": -np.inf}


class Field(NamedTuple):
    """The `keys` that lead to it from a row, and the type of its values so far."""

    keys: tuple[str, ...]
    kind: pa.DataType


class JsonLines(TextFile):
    def __init__(self, location: Location, encoding: str, start: int) -> None:
        blocks = self._blocks(utf8_stream(location, encoding, start), HEAD_BYTES)
        values: dict[tuple[str, ...], list[Any]] = defaultdict(list)
        lines = filter(bytes.strip, chain.from_iterable(map(bytes.splitlines, blocks)))
        try:
            for line in islice(lines, JSON_KEY_LINES):
                _collect(_rows([line])[0], (), values)
        except pa.ArrowInvalid:
            if not values:  # a later bad line is reported when it is read
                raise
        self._fields: dict[str, Field] = {}
        for keys in sorted(values, key=len):  # a key with a point in it comes before a nested one
            if (name := ".".join(keys)).isprintable():
                self._fields.setdefault(name, Field(keys, _type_of(values[keys])))
        stored = pa.schema(
            (name, kind if pa.types.is_list(kind) else pa.string())
            for name, (_, kind) in self._fields.items()
        )
        super().__init__(location, stored, encoding, start)

    def _stored_pieces(self, names: list[str], rows: int | None) -> Iterator[Piece]:
        fields = [self._fields[name] for name in names]
        for block in self._blocks(self._stream(), _BLOCK_BYTES):
            try:
                columns = _typed_columns(_as_standard(block), fields)
            except pa.ArrowException:  # for a field whose type changes
                parsed = _rows(block.splitlines())
                mixed = [_mixed_column(parsed, field) for field in fields]
                columns, fields = [column for column, _ in mixed], [field for _, field in mixed]
            yield pa.table(columns, names)

    def _blocks(self, stream: pa.NativeFile, size: int) -> Iterator[bytes]:
        """Whole lines, with a row on each."""
        return (lines for lines in whole_lines(stream, size) if not lines.isspace())


class JsonArray(JsonLines):
    """Its rows start after the opening bracket."""

    def _rows_in(self, block: bytes) -> int:
        return block.count(b"{")

    def _blocks(self, stream: pa.NativeFile, size: int) -> Iterator[bytes]:
        unfinished = b""
        while more := stream.read(size):
            block = unfinished + more
            marks = _outside_strings(block, b"{}[],")
            codes = np.frombuffer(block, np.uint8).copy()
            symbols = codes[marks]
            depths = np.cumsum(
                np.isin(symbols, list(b"{[")).astype(int) - np.isin(symbols, list(b"}]"))
            )
            end = marks[(depths == 0) & (symbols == ord("}"))].max(initial=-1) + 1
            codes[(codes == ord("\n")) | (codes == ord("\r"))] = ord(" ")
            codes[marks[(depths == 0) & (symbols == ord(","))]] = ord("\n")
            unfinished = block[end:]
            if end:
                yield codes[:end].tobytes()
        if unfinished.strip() != b"]":
            raise pa.ArrowInvalid(
                "Its JSON array does not end with an object and a closing bracket."
            )


def _typed_columns(block: bytes, fields: list[Field]) -> list[Any]:
    """Left to infer, Arrow rewrites text that looks like a time, and fails on unwanted fields."""
    table = read_json(
        pa.BufferReader(block),
        ReadOptions(use_threads=False, block_size=len(block) + 1),
        ParseOptions(pa.schema(_nested(fields)), unexpected_field_behavior="ignore"),
    )
    table.validate(full=True)  # the parser lets bytes through that are not UTF-8
    columns = (pc.struct_field(table.to_struct_array(), pc.field(*keys)) for keys, _ in fields)
    return [_as_written(_with_infinities(column.combine_chunks())) for column in columns]


def _nested(fields: list[Field]) -> dict[str, pa.DataType]:
    """The type of each outermost key."""
    inner: dict[str, list[Field]] = defaultdict(list)
    for keys, kind in fields:
        if len(keys) > 1:
            inner[keys[0]].append(Field(keys[1:], kind))
    structs = {key: pa.struct(_nested(members)) for key, members in inner.items()}
    return structs | {keys[0]: kind for keys, kind in fields if len(keys) == 1}


def _as_written(values: pa.Array) -> pa.Array:
    text = values if pa.types.is_list(values.type) else values.cast(pa.string())
    if values.type != pa.float64() or not pc.any(pc.equal(pc.floor(values), values)).as_py():
        return text
    # Arrow writes 2.0 as 2, which would turn predicted numbers into classes.
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    return pc.if_else(is_whole, pc.binary_join_element_wise(text, ".0", ""), text)


def _mixed_column(rows: list[Any], field: Field) -> tuple[pa.Array, Field]:
    """A field of rows that Python parsed, and its type in those."""
    values = rows
    for key in field.keys:
        values = [value.get(key) if type(value) is dict else None for value in values]
    types, seen = set(map(type, values)) - {type(None)}, field._replace(kind=_type_of(values))
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        if pa.types.is_list(field.kind):
            return pa.array(values).cast(field.kind), field
        if types in ({float}, {int}):
            return _as_written(pa.array(values, seen.kind)), seen
    if pa.types.is_list(field.kind) or types & {dict, list}:
        name = ".".join(field.keys)
        raise InputError(
            f"The field {name!r} holds objects, or lists that are not all of one type. Name a "
            f"field inside it, as in '{name}.key', or write every row as the first "
            f"{JSON_KEY_LINES:,} are. From pandas, use orient='records'."
        )
    spelled = (value if isinstance(value, str | None) else json.dumps(value) for value in values)
    # Half of an emoji is valid JSON, but is not UTF-8.
    texts = [text and text.encode(errors="backslashreplace") for text in spelled]
    return pa.array(texts, pa.string()), seen


def _rows(lines: Iterable[bytes]) -> list[dict[str, Any]]:
    written = list(filter(bytes.strip, lines))
    try:
        rows = json.loads((b"[%b]" % b",\n".join(written)).decode(), parse_constant=_CONSTANTS.get)
    except json.JSONDecodeError as error:
        line = written[error.lineno - 1].decode()[:200]
        raise pa.ArrowInvalid(
            f"The line {line!r} is not one whole object of JSON. Write an array of rows or a row "
            "on each line, with no comment or Markdown fence."
        ) from error
    if set(map(type, rows)) - {dict}:
        raise pa.ArrowInvalid("It has a row that is not a JSON object.")
    return list(rows)


def _collect(
    row: dict[str, Any], above: tuple[str, ...], values: Mapping[tuple[str, ...], list[Any]]
) -> None:
    for key, value in row.items():
        values[*above, key].append(value)
        if type(value) is dict:
            _collect(value, (*above, key), values)


def _type_of(values: Iterable[Any]) -> pa.DataType:
    """The one in which Arrow can parse them all, if there is one."""
    present = [value for value in values if value is not None]
    types = set(map(type, present))
    if types == {list}:
        return pa.list_(_type_of(chain.from_iterable(present)))
    if types <= {int}:
        return pa.uint64() if max(present, default=0) >= 2**63 else pa.int64()
    if types == {bool}:
        return pa.bool_()
    return pa.float64() if float in types else pa.string()


def _as_standard(text: bytes) -> bytes:
    """Python writes NaN and Infinity, which are not JSON. They become null and the stand-in."""
    if b"NaN" not in text and b"Infinity" not in text:
        return text
    codes = np.frombuffer(text, np.uint8).copy()
    codes[_outside_strings(text, b"NI")] = 0  # a byte that no string may hold marks the words
    return codes.tobytes().replace(b"\0a\0", b"null").replace(b"\0nfinity", b"%r" % _INFINITY)


def _with_infinities(values: pa.Array) -> pa.Array:
    if pa.types.is_list(values.type):
        entries = _with_infinities(values.values)
        return pa.ListArray.from_arrays(values.offsets, entries, mask=values.is_null())
    if values.type != pa.float64():
        return values
    return pc.if_else(pc.equal(pc.abs(values), _INFINITY), pc.multiply(values, np.inf), values)


def _outside_strings(text: bytes, characters: bytes) -> Array:
    """The positions of these characters that have an even number of quotes before them."""
    codes = np.frombuffer(text.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    is_wanted = np.isin(np.arange(256), list(characters))
    positions = np.flatnonzero(is_wanted[codes])
    quotes_before = np.searchsorted(np.flatnonzero(codes == ord('"')), positions)
    return np.compress(quotes_before % 2 == 0, positions)
