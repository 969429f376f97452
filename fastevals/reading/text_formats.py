"""Telling delimited text, JSON Lines and a JSON array apart, by how the file starts."""

import codecs
import re

import pyarrow as pa

from fastevals.reading.delimited import Delimited
from fastevals.reading.dialect import HEAD_BYTES, Dialect
from fastevals.reading.formats import Format
from fastevals.reading.header import columns_called, find_header
from fastevals.reading.json_rows import JsonArray, JsonLines
from fastevals.reading.swallowed_rows import require_none_in_header

_LINE_THAT_STARTS_JSON = re.compile(r'^[ \t]*(\[\s*)?\{\s*"[^"\n]*"\s*:', re.MULTILINE)


def text_format(file: pa.NativeFile, dialect: Dialect, wanted: list[str]) -> Format:
    head = dialect.stream(file).read(HEAD_BYTES)
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    # Unless it is the whole file, the head may end inside a character.
    text = codecs.getincrementaldecoder("utf-8")().decode(head[start:], len(head) < HEAD_BYTES)
    if not text.strip():
        raise pa.ArrowInvalid("It is empty.")
    if re.match(r'\s*\{[ \t]*["}]', text):
        return JsonLines.of(file, dialect, start)
    if opening := re.match(r"\s*\[(?=\s*[{\]])", text, re.ASCII):
        return JsonArray.of(file, dialect, start + opening.end())
    if re.match(r'\s*\{\s*[\r\n]\s*"', text):
        raise pa.ArrowInvalid(
            "It has a JSON object of several lines. Write an array of rows, or a row on each line."
        )
    header = find_header(text, wanted)
    if not any(columns_called(name, header.names, loosely=True) for name in wanted):
        _refuse_broken_json(text, wanted)
    if dialect.escape is None:
        require_none_in_header(header.names, header.separator)
    above_rows = text[: header.end]
    quotes_names = all(f'"{name}"' in above_rows for name in header.names if name)
    start += len(above_rows.encode())
    return Delimited(dialect, start, header.names, header.separator, quotes_names)


def _refuse_broken_json(text: str, wanted: list[str]) -> None:
    """Text that does not start with valid JSON may still have the wanted names as JSON's keys."""
    start = _LINE_THAT_STARTS_JSON.search(text)
    if start and any(f'"{name}"'.casefold() in text.casefold() for name in wanted):
        raise pa.ArrowInvalid(
            f"It has {text.strip().splitlines()[0][:60]!r} above its JSON, which allows no comment "
            "or Markdown fence. Remove the lines that are not JSON."
        )
