"""The guard against a stray quote, which Arrow lets run to the next one or to the end of the file.

Rows that are swallowed become the lines of one cell. So a file with such cells must have all its
quotes in pairs and, since two stray ones can pair by chance, no cell whose lines look like rows.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastevals._types import Array
from fastevals.reading.text import is_number, may_contain

NAME_THE_ESCAPE = (
    'If a quote inside a cell is written \\", as by Spark, pass escape="\\\\" (--escape \'\\\'). '
    "If it is always written twice, pass escape='\"'."
)
# Prose does not put so many separators just where the lines of a table have them.
_TELLING_SEPARATORS = 20
_BREAK = r"[\r\n]+"


def require_no_swallowed_rows(
    batches: Iterable[pa.RecordBatch],
    blocks: Iterable[bytes],
    separator: str,
    positions: Sequence[int],
) -> None:
    """`batches` have every column of the text, and `blocks` its bytes.

    Lines of prose may be as wide as the header by chance. It is no chance if they have many
    separators, if their cells are like those of the columns at `positions`, or if it is the rule.
    """
    suspects: list[bytes] = []
    multiline_count = regular_count = 0
    for batch in batches:
        if not len(rows := _multiline_rows(batch, separator)):
            continue
        lines, wide, familiar = _line_counts(rows, batch, separator, positions)
        is_regular = (lines > 1) & (wide == lines)
        is_telling = is_regular & (wide * (batch.num_columns - 1) >= _TELLING_SEPARATORS)
        if len(certain := rows.filter(is_telling | ((lines > 1) & (2 * familiar > lines)))):
            _refuse(certain[0].as_py())
        suspects = suspects or rows.filter(is_regular)[:1].to_pylist()
        multiline_count += len(rows)
        regular_count += int(is_regular.sum())
    if 2 * regular_count > multiline_count:
        _refuse(suspects[0])
    if multiline_count:
        _require_paired_quotes(blocks, separator)


def require_none_in_header(names: list[str], separator: str) -> None:
    for name in names:
        if any(line.count(separator) == len(names) - 1 > 0 for line in name.splitlines()[1:]):
            _refuse(name.encode())


def _require_paired_quotes(blocks: Iterable[bytes], separator: str) -> None:
    """By turns they open and close, each at the edge of a cell or beside another quote."""
    is_edge = np.isin(np.arange(256), list(f'"{separator}\r\n'.encode()))
    text, count, last_line = b"\n\n", 0, b""
    for block in chain(blocks, [b"\n"]):
        text = text[-2:] + block  # a byte is judged once it has both its neighbours
        codes = np.frombuffer(text, np.uint8)
        quotes = np.flatnonzero(codes[1:-1] == ord('"')) + 1
        closes = (count + np.arange(len(quotes))) % 2
        strays = quotes[~is_edge[codes[quotes - 1 + 2 * closes]]]
        if len(quotes):
            last_line = text[text.rfind(b"\n", 0, strays[0] if len(strays) else quotes[-1]) + 1 :]
        if len(strays):
            _refuse(last_line)
        count += len(quotes)
    if count % 2:
        _refuse(last_line)


def _multiline_rows(batch: pa.RecordBatch, separator: str) -> pa.Array:
    """As text again, but without quotes, or the separators in cells of one line."""
    is_multiline = np.zeros(len(batch), bool)
    for cells in batch.columns:
        if may_contain(cells, "\n") or may_contain(cells, "\r"):
            is_multiline |= np.asarray(_has_break(cells.view(pa.binary())))
    columns = (
        cells.fill_null("NA").view(pa.binary()) for cells in batch.filter(is_multiline).columns
    )
    kept = (pc.if_else(_has_break(c), c, pc.replace_substring(c, separator, "")) for c in columns)
    return pc.binary_join_element_wise(*kept, separator.encode())


def _has_break(cells: pa.Array) -> pa.Array:
    return pc.match_substring_regex(cells, _BREAK).fill_null(False)


def _line_counts(
    rows: pa.Array, batch: pa.RecordBatch, separator: str, positions: Sequence[int]
) -> list[Array]:
    """Each row's lines that are not empty, those as wide as the header, and the familiar ones."""
    lines_by_row = pc.split_pattern_regex(rows, _BREAK)
    row_of_line, lines = np.asarray(pc.list_parent_indices(lines_by_row)), lines_by_row.flatten()
    is_written = np.asarray(pc.binary_length(lines)) > 0
    surplus = np.asarray(pc.count_substring(lines, separator)) - (batch.num_columns - 1)
    is_first = np.diff(row_of_line, prepend=-1) > 0  # where the cell may have separators of its own
    is_wide = is_written & np.where(is_first, surplus >= 0, surplus == 0)
    cells, is_familiar = pc.split_pattern(lines.filter(is_wide), separator), is_wide.copy()
    for position in positions:
        is_familiar[is_wide] &= _is_like(pc.list_element(cells, position), batch[position])
    chosen = (is_written, is_wide, is_familiar)
    return [np.bincount(row_of_line[is_chosen], minlength=len(rows)) for is_chosen in chosen]


def _is_like(cells: pa.Array, column: pa.Array) -> Array:
    """Which cells are among the column's values, or are numbers as some of those are."""
    cells = pc.replace_substring_regex(cells, r'^[ "]+|[ "]+$', "")
    values = pc.ascii_trim(pc.unique(column).fill_null("NA"), ' "')
    is_like = pc.is_in(cells, values.cast(pa.binary()))
    if pc.any(is_number(values)).as_py():
        is_like = pc.or_(is_like, is_number(cells))
    return np.asarray(is_like)


def _refuse(row: bytes) -> NoReturn:
    first_line = row.splitlines()[0].decode(errors="replace")
    raise pa.ArrowInvalid(
        f"A quote in the line {first_line[:200]!r} has no partner there, and may swallow other "
        'rows. Put that cell in quotes and write its own quotes as "", or say how the file '
        f"escapes them. {NAME_THE_ESCAPE}"
    )
