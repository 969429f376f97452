"""The lines of a TREC file, whose fields have any white space between them."""

from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastevals._arrow import numbers_array, numbers_in, taken
from fastevals._errors import InputError, explained
from fastevals.reading.logs.readers import contents
from fastevals.reading.paths import Location
from fastevals.runtime.pool import run

_BLOCK_LINES = 2**16
_NUMBER = r"(?i)^-?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


class Layout(NamedTuple):
    """The `fields` of a line, of which those in `texts` and the `number` are read."""

    kind: str
    fields: tuple[str, ...]
    texts: tuple[str, ...]
    number: str
    may_have_more: bool


RUN = Layout(
    "a run",
    ("query", "Q0", "document", "rank", "score", "tag"),
    ("query", "document", "tag"),
    "score",
    may_have_more=True,
)
QRELS = Layout(
    "qrels",
    ("query", "0", "document", "grade"),
    ("query", "document"),
    "grade",
    may_have_more=False,
)


def read_lines(file: Location, layout: Layout, encoding: str | None) -> pa.Table:
    """Blank lines and comments are skipped."""
    text = contents(file, encoding)
    line_end = ord("\n" if b"\n" in text else "\r")
    starts = np.flatnonzero(np.frombuffer(text, np.uint8) == line_end) + 1
    offsets = pa.py_buffer(np.concatenate([[0], starts, [len(text)]]))
    lines = pa.LargeStringArray.from_buffers(len(starts) + 1, offsets, pa.py_buffer(text))
    with explained(
        f"Cannot read {file.name}", "Name its encoding with encoding=.", pa.ArrowInvalid
    ):
        lines.validate(full=True)
    blocks = list(range(0, len(lines), _BLOCK_LINES))
    table = pa.concat_tables(run(partial(_block, file, layout, lines), blocks))
    if not len(table):
        raise InputError(f"{file.name} is empty. Check the job that wrote it.")
    return table


def _block(file: Location, layout: Layout, all_lines: pa.Array, start: int) -> pa.Table:
    lines = pc.ascii_trim_whitespace(all_lines[start : start + _BLOCK_LINES]).cast(pa.string())
    is_comment = numbers_in(pc.starts_with(lines, "#"))
    used = np.flatnonzero((numbers_in(pc.binary_length(lines)) > 0) & ~is_comment)

    def refuse(is_wrong: Any, fault: str) -> NoReturn:
        line = int(used[is_wrong.argmax()])
        raise InputError(
            f"Line {start + line + 1:,} of {file.name} {fault}: {lines[line].as_py()!r:.100}. "
            f"Each line of {layout.kind} is '{' '.join(layout.fields)}', with no header. Check "
            "that it is the right file, and that it is not cut short."
        )

    words = pc.ascii_split_whitespace(lines)
    offsets = numbers_in(words.offsets)
    surplus = np.diff(offsets)[used] - len(layout.fields)
    if (is_wrong := surplus < 0 if layout.may_have_more else surplus != 0).any():
        refuse(is_wrong, f"does not have {len(layout.fields)} fields")
    columns = {
        name: taken(words.values, offsets[used] + layout.fields.index(name))
        for name in (*layout.texts, layout.number)
    }
    written = pc.ascii_ltrim(columns[layout.number], "+")
    try:
        numbers = numbers_in(written.cast(pa.float64()))
    except pa.ArrowInvalid:
        numbers = np.where(numbers_in(pc.match_substring_regex(written, _NUMBER)), 0, np.nan)
    if np.isnan(numbers).any():
        refuse(np.isnan(numbers), f"has a {layout.number} that is not a number")
    columns[layout.number] = numbers_array(numbers)
    return pa.Table.from_arrays(list(columns.values()), list(columns))
