"""Delimited text, through Arrow's streaming reader. Columns come as text, to be typed by use."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fastevals._errors import require_choice
from fastevals._types import Array
from fastevals.reading.formats import HEAD_BYTES, Piece, TextFile, whole_lines
from fastevals.reading.header import SEPARATORS, Header
from fastevals.reading.paths import Location
from fastevals.reading.text import may_contain

_BLOCK_BYTES = 2**21  # which is also the longest row that is sure to be read
_QUOTE_MARK = "\x01"
_BACKSLASH, _QUOTE = "\\", '"'
_NAME_THE_ESCAPE = (
    'If a quote inside a cell is written \\", as by Spark, pass escape="\\\\" (--escape \'\\\'). '
    "If it is always written twice, pass escape='\"'."
)
_OPENED = '"(?:[^"]|"")*'
_BREAKS = r"[\r\n]([ \r\n]*[\r\n])?"


class Delimited(TextFile):
    """Its fillers are left out: rows that are blank, or repeat the header as joined files do.

    `escape` stands before a quote in a quoted cell. It is None if the user has not said.
    """

    def __init__(
        self, location: Location, encoding: str, start: int, header: Header, escape: str | None
    ) -> None:
        stored = pa.schema((name, pa.string()) for name in header.names)
        super().__init__(location, stored, encoding, start)
        self._header, self._escape = header, escape
        self._trusts_quotes = escape == _QUOTE
        if escape is not None:
            require_choice("escape", escape, (_BACKSLASH, _QUOTE))
        else:
            _require_no_swallowed_rows([header.text.encode()], header, unpadded=())

    def _stored_pieces(self, names: list[str], rows: int | None) -> Iterator[Piece]:
        if not self._stream().read(1):  # Arrow refuses a header alone
            return
        positions, end = [self._header.names.index(name) for name in names], 0
        bare_na_is_missing, filler_rows = cache(self._bare_na_is_missing), cache(self._filler_rows)
        unpadded = set(positions)
        for batch in self._batches(self._stream(), positions):
            batch.validate(full=True)  # as UTF-8
            columns = []
            for position, cells in zip(positions, batch.columns, strict=True):
                if may_contain(cells, " ") and pc.any(pc.starts_with(cells, " ")).as_py():
                    unpadded.discard(position)
                if self._escape is None:
                    _require_no_backslashed_quotes(cells)
                is_label = cells.null_count and not bare_na_is_missing(position)
                columns.append(cells.fill_null("NA") if is_label else cells)
            piece, start, end = pa.record_batch(columns, names), end, end + len(batch)
            if _is_filler(batch).any():
                piece = piece.filter(~np.isin(np.arange(start, end), filler_rows()))
            yield piece
        if not self._trusts_quotes:
            blocks = whole_lines(self._stream(), HEAD_BYTES)
            _require_no_swallowed_rows(blocks, self._header, unpadded)
            self._trusts_quotes = True

    def _stream(self) -> pa.NativeFile:
        stream = super()._stream()
        return _with_quotes_doubled(stream) if self._escape == _BACKSLASH else stream

    def _filler_rows(self) -> Array:
        """Only a pass over every column tells a filler from a row with missing values."""
        batches = self._batches(self._stream(), range(len(self.stored)))
        return np.flatnonzero(np.concatenate(list(map(_is_filler, batches))))

    def _bare_na_is_missing(self, position: int) -> bool:
        """Whether the first rows show a writer, such as R, that would put the label NA in quotes.

        One that quotes only where it must, as for a comma, leaves that label bare.
        """
        head, separator = next(whole_lines(self._stream(), HEAD_BYTES)), self._header.separator
        quoted_cell = rf'"(?<![^{separator}\r\n]")([^"]*(?:""[^"]*)*"?)'
        marked = re.sub(quoted_cell.encode(), rf'"{_QUOTE_MARK}\1'.encode(), head)
        batches = self._batches(pa.BufferReader(marked), [position], skips_misfits=True)
        cells = pa.chunked_array([batch[0] for batch in batches], pa.string())

        def any_is(pattern: str) -> bool:
            return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())

        has_bare_values = any_is(rf"^\s*[^\s{_QUOTE_MARK}]")
        quotes_names = all(f'"{name}"' in self._header.text for name in self._header.names if name)
        quotes_freely = quotes_names or any_is(rf'^{_QUOTE_MARK}[^{separator}"\s]+$')
        return any_is(f"^{_QUOTE_MARK}NA$") or (quotes_freely and not has_bare_values)

    def _batches(
        self, stream: pa.NativeFile, positions: Sequence[int], skips_misfits: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """With null for an NA that has no quotes. A misfit is a row of another width."""
        misfits = []

        def on_misfit(row: Any) -> str:
            if skips_misfits or not row.text.strip(f' "{SEPARATORS}'):
                return "skip"
            misfits.append(row)
            return "error"

        # A header may repeat a name, so Arrow knows the columns by position.
        ids, separator = list(map(str, range(len(self.stored)))), self._header.separator
        types = {ids[position]: pa.string() for position in positions}
        try:
            for batch in csv.open_csv(
                stream,
                csv.ReadOptions(column_names=ids, use_threads=False, block_size=_BLOCK_BYTES),
                csv.ParseOptions(
                    delimiter=separator, newlines_in_values=True, invalid_row_handler=on_misfit
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    include_columns=list(types),
                    column_types=types,
                    null_values=["NA"],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            ):
                names = [self._header.names[position] for position in positions]
                yield pa.record_batch(list(map(_unquoted, batch.columns)), names)
        except pa.ArrowInvalid as error:
            cause = (
                f"The row {misfits[0].text[:200]!r} has {misfits[0].actual_columns} cells, and the "
                f"header {len(ids)}. Look in it for a stray quote or separator, or a lost cell."
                if misfits
                else f"A row is malformed, or past the limit of 2 MB ({error}). Look for a quote "
                "that is never closed, or save the data as Parquet."
            )
            may_be_spark = self._escape != _BACKSLASH and all('\\"' in row.text for row in misfits)
            raise pa.ArrowInvalid(f"{cause} {_NAME_THE_ESCAPE * may_be_spark}".strip()) from error


def _with_quotes_doubled(stream: pa.NativeFile) -> pa.NativeFile:
    """Spark escapes only a quote and a backslash. Arrow would drop a backslash before anything."""
    waiting = b""

    def doubled(more: pa.Buffer) -> bytes:
        nonlocal waiting
        text = waiting + more.to_pybytes()
        end = len(text.rstrip(b"\\")) if len(more) else len(text)
        waiting = text[end:]
        return re.sub(rb'\\(\\)|\\(")', rb"\1\2\2", text[:end])

    return pa.TransformInputStream(stream, doubled)


def _require_no_backslashed_quotes(cells: pa.Array) -> None:
    """Read by the standard, a cell with Spark's escapes keeps a backslash and its closing quote."""
    if not may_contain(cells, _QUOTE):
        return
    if len(doubtful := cells.filter(pc.match_substring_regex(cells, r'(?s)\\.*"$'))):
        raise pa.ArrowInvalid(
            f"The cell {doubtful[0].as_py()[:200]!r} has a backslash that may escape a quote. "
            f"{_NAME_THE_ESCAPE}"
        )


def _unquoted(cells: pa.Array) -> pa.Array:
    """After a space, Arrow takes a quote for part of the value."""
    if not may_contain(cells, _QUOTE):
        return cells
    return pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1")


def _is_filler(batch: pa.RecordBatch) -> Array:
    """Which rows are blank, or repeat the header, in all of these columns."""
    is_blank, is_header = np.ones((2, len(batch)), bool)
    for name, column in zip(batch.column_names, batch.columns, strict=True):
        cells = pc.ascii_trim_whitespace(column.fill_null("NA") if column.null_count else column)
        is_blank &= np.asarray(pc.equal(cells, ""))
        is_header &= np.asarray(pc.equal(cells, name))
        if not is_blank.any() and not is_header.any():
            break
    return np.asarray(is_blank | is_header)


def _require_no_swallowed_rows(
    blocks: Iterable[bytes], header: Header, unpadded: Collection[int]
) -> None:
    """Arrow lets a stray quote run to the next one, and the rows between become one record's lines.

    So where a record has several lines, all quotes must be in pairs and, since two stray ones can
    pair by chance, most of its lines must not fit as rows. `blocks` are whole lines. No value
    starts with a space in the columns that are `unpadded`.
    """
    row, ends = _pattern_of_a_row(header, unpadded), rf"{header.separator}\r\n"
    cell = rf'(?:"(?:[^"\r\n]|"")*")?(?:[^"{ends}][^{ends}]*)?'  # of one line, as Arrow reads it
    lines = pa.array([], pa.binary())  # of a record that a later block may finish
    for block in blocks:
        if not len(lines) and (b'"' not in block or _match([block], f"{cell}(?:[{ends}]{cell})*")):
            continue
        more = pc.split_pattern_regex(pa.scalar(block.strip(b"\r\n")), _BREAKS).values
        lines = pa.concat_arrays([lines, more])
        ends_inside = np.cumsum(np.asarray(pc.count_substring(lines, '"'))) % 2 == 1
        starts_inside = np.append(False, ends_inside[:-1])
        record = np.cumsum(~starts_inside) - 1
        is_paired = _has_paired_quotes(lines, starts_inside, ends_inside, header.separator)
        _refuse_any(lines, np.isin(record, record[~is_paired]))
        is_unfinished = (record == record[-1]) & ends_inside[-1]
        is_judged = (starts_inside | ends_inside) & ~is_unfinished
        judged, record = lines.filter(is_judged), record[is_judged]
        is_mostly_rows = 2 * np.bincount(record, _match(judged, row)) > np.bincount(record)
        _refuse_any(judged, is_mostly_rows[record])
        lines = lines.filter(is_unfinished)
    _refuse_any(lines, np.ones(len(lines), bool))


def _pattern_of_a_row(header: Header, unpadded: Collection[int]) -> str:
    """With its quotes stray or not. Prose seldom fits, since it has a space after each comma."""
    mark = header.separator
    cells = (
        f'(?:{_OPENED}"?|[^{mark}{" " * (position in unpadded)}][^{mark}]*)?'
        for position in range(len(header.names))
    )
    return f"[{mark}]".join(cells)


def _has_paired_quotes(
    lines: pa.Array, starts_inside: Array, ends_inside: Array, mark: str
) -> Array:
    """Which lines have them only round whole cells, once the cells that run on are closed."""
    before, after = (pc.if_else(inside, b'"', b"") for inside in (starts_inside, ends_inside))
    closed = pc.binary_join_element_wise(before, lines, after, b"")
    cell = f'(?:{_OPENED}" *|[^"{mark}]*)'
    return _match(closed, f"{cell}(?:[{mark}]{cell})*")


def _match(lines: pa.Array | list[bytes], pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(lines, f"^{pattern}$"))


def _refuse_any(lines: pa.Array, is_doubtful: Array) -> None:
    if is_doubtful.any():
        line = lines[int(is_doubtful.argmax())].as_py().decode(errors="replace")
        raise pa.ArrowInvalid(
            f"A quote in the line {line[:200]!r} has no partner there, and may swallow other "
            'rows. Put that cell in quotes and write its own quotes as "", or say how the file '
            f"escapes them. {_NAME_THE_ESCAPE}"
        )
