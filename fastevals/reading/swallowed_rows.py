"""The guard against a stray quote, which Arrow lets run to the next one or to the end of the file.

Swallowed rows become the lines of one record. So where a record has several lines, all quotes must
be in pairs and, since two stray ones can pair by chance, most of its lines must not fit as rows.
"""

from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastevals._types import Array
from fastevals.reading.header import Header

NAME_THE_ESCAPE = (
    'If a quote inside a cell is written \\", as by Spark, pass escape="\\\\" (--escape \'\\\'). '
    "If it is always written twice, pass escape='\"'."
)
_OPENED = '"(?:[^"]|"")*'
_BREAKS = r"[\r\n]([ \r\n]*[\r\n])?"


def require_no_swallowed_rows(
    blocks: Iterable[bytes], header: Header, unpadded: Collection[int]
) -> None:
    """`blocks` are whole lines. No value starts with a space in the columns that are `unpadded`."""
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
            f"escapes them. {NAME_THE_ESCAPE}"
        )
