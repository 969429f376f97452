"""Delimited text, through Arrow's streaming reader. Columns come as text, to be typed by use."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fastevals._types import Array
from fastevals.reading.dialect import BACKSLASH, HEAD_BYTES, QUOTE, TextFormat
from fastevals.reading.formats import Piece
from fastevals.reading.header import SEPARATORS
from fastevals.reading.swallowed_rows import NAME_THE_ESCAPE, require_no_swallowed_rows
from fastevals.reading.text import may_contain

_BLOCK_BYTES = 2**21  # which is also the longest row that is sure to be read
_QUOTE_MARK = "\x01"


@dataclass
class Delimited(TextFormat):
    """Its fillers are left out: rows that are blank, or repeat the header as joined files do."""

    names: list[str]
    separator: str
    quotes_names: bool
    _has_lost_no_rows: bool = field(default=False, init=False)

    def schema(self, file: pa.NativeFile) -> pa.Schema:
        return pa.schema((name, pa.string()) for name in self.names)

    def pieces(self, file: pa.NativeFile, names: list[str], rows: int | None) -> Iterator[Piece]:
        if not self._stream(file).read(1):  # Arrow refuses a header alone
            return
        positions, end = [self.names.index(name) for name in names], 0
        bare_na_is_missing = cache(partial(self._bare_na_is_missing, file))
        filler_rows = cache(partial(self._filler_rows, file))
        for batch in self._batches(self._stream(file), positions):
            batch.validate(full=True)  # as UTF-8
            columns = [
                cells.fill_null("NA") if cells.null_count and not bare_na_is_missing(at) else cells
                for at, cells in zip(positions, batch.columns, strict=True)
            ]
            if self.dialect.escape is None:
                _require_no_backslashed_quotes(columns)
            piece, start, end = pa.record_batch(columns, names), end, end + len(batch)
            if _is_filler(batch).any():
                piece = piece.filter(~np.isin(np.arange(start, end), filler_rows()))
            yield piece
        if self.dialect.escape != QUOTE and not self._has_lost_no_rows:
            if end < self._lines(file):
                blocks = () if self.dialect.escape else self._blocks(file)
                require_no_swallowed_rows(self._whole_rows(file), blocks, self.separator, positions)
            self._has_lost_no_rows = True

    def _blocks(self, file: pa.NativeFile) -> Iterator[bytes]:
        return iter(partial(self._stream(file).read, HEAD_BYTES), b"")

    def _lines(self, file: pa.NativeFile) -> int:
        """Those that are not empty. If there are as many rows, then no quote has joined any."""
        lines, last_byte = 0, b"\n"
        for block in self._blocks(file):
            codes, last_byte = np.frombuffer(last_byte + block, np.uint8), block[-1:]
            is_break = (codes == ord("\n")) | (codes == ord("\r"))
            lines += int(np.count_nonzero(is_break[:-1] > is_break[1:]))
        return lines

    def _whole_rows(self, file: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        return self._batches(self._stream(file), range(len(self.names)))

    def _filler_rows(self, file: pa.NativeFile) -> Array:
        """Only a pass over every column tells a filler from a row with missing values."""
        return np.flatnonzero(np.concatenate(list(map(_is_filler, self._whole_rows(file)))))

    def _bare_na_is_missing(self, file: pa.NativeFile, position: int) -> bool:
        """Whether the first rows show a writer, such as R, that would put the label NA in quotes.

        One that quotes only where it must, as for a comma, leaves that label bare.
        """
        head = self._stream(file).read(HEAD_BYTES)
        if len(head) == HEAD_BYTES:
            head = head[: head.rfind(b"\n") + 1 or None]
        quoted_cell = rf'"(?<![^{self.separator}\r\n]")([^"]*(?:""[^"]*)*"?)'
        marked = re.sub(quoted_cell.encode(), rf'"{_QUOTE_MARK}\1'.encode(), head)
        batches = self._batches(pa.BufferReader(marked), [position], skips_misfits=True)
        cells = pa.chunked_array([batch[0] for batch in batches], pa.string())

        def any_is(pattern: str) -> bool:
            return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())

        has_bare_values = any_is(rf"^\s*[^\s{_QUOTE_MARK}]")
        quotes_freely = self.quotes_names or any_is(rf'^{_QUOTE_MARK}[^{self.separator}"\s]+$')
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
        ids = [str(position) for position in range(len(self.names))]
        types = {ids[position]: pa.string() for position in positions}
        has_backslashes = self.dialect.escape == BACKSLASH
        try:
            for batch in csv.open_csv(
                _with_lone_backslashes_doubled(stream) if has_backslashes else stream,
                csv.ReadOptions(column_names=ids, use_threads=False, block_size=_BLOCK_BYTES),
                csv.ParseOptions(
                    delimiter=self.separator,
                    escape_char=has_backslashes and BACKSLASH,
                    newlines_in_values=True,
                    invalid_row_handler=on_misfit,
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
                names = [self.names[position] for position in positions]
                yield pa.record_batch(list(map(_unquoted, batch.columns)), names)
        except pa.ArrowInvalid as error:
            cause = (
                f"The row {misfits[0].text[:200]!r} has {misfits[0].actual_columns} cells, and the "
                f"header {len(ids)}. Look in it for a stray quote or separator, or a lost cell."
                if misfits
                else f"A row is malformed, or past the limit of 2 MB ({error}). Look for a quote "
                "that is never closed, or save the data as Parquet."
            )
            may_be_spark = not has_backslashes and (not misfits or '\\"' in misfits[0].text)
            raise pa.ArrowInvalid(f"{cause} {NAME_THE_ESCAPE * may_be_spark}".strip()) from error


def _with_lone_backslashes_doubled(stream: pa.NativeFile) -> pa.NativeFile:
    """Arrow drops a backslash before any character, but Spark escapes only a quote and itself."""
    waiting = b""

    def doubled(more: pa.Buffer) -> bytes:
        nonlocal waiting
        text = waiting + more.to_pybytes()
        end = len(text.rstrip(b"\\")) if len(more) else len(text)
        waiting = text[end:]
        return re.sub(rb'(\\[\\"])|(\\)', rb"\1\2\2", text[:end])

    return pa.TransformInputStream(stream, doubled)


def _require_no_backslashed_quotes(columns: list[pa.Array]) -> None:
    """Read by the standard, a cell with Spark's escapes keeps a backslash and its closing quote."""
    for cells in (cells for cells in columns if may_contain(cells, QUOTE)):
        if len(doubtful := cells.filter(pc.match_substring_regex(cells, r'(?s)\\.*"$'))):
            raise pa.ArrowInvalid(
                f"The cell {doubtful[0].as_py()[:200]!r} has a backslash that may escape a quote. "
                f"{NAME_THE_ESCAPE}"
            )


def _unquoted(cells: pa.Array) -> pa.Array:
    """After a space, Arrow takes a quote for part of the value."""
    if not may_contain(cells, QUOTE):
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
