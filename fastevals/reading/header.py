"""Finding the user's columns by name, and the line of a text file that holds them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from fastevals._errors import InputError, listing, suggestion

SEPARATORS = ",;\t|"
MOST_TITLE_LINES = 100
JSON_KEY_LINES = 1000
_TELLING_ROWS = 100
_SPACED_NAMES = re.compile(r'"[^"]*"( "[^"]*")*\r?\n')  # as R's write.table starts by default
_HOW_FAR = (
    f" A header may have {MOST_TITLE_LINES} lines above it, and a JSON key must appear "
    f"in the first {JSON_KEY_LINES:,}."
)


def _folded(name: str) -> str:
    return name.removeprefix("#").strip().casefold()  # np.savetxt marks its header as a comment


def columns_called(name: str, present: Sequence[Any], loosely: bool = False) -> list[Any]:
    """Those of that very name or, failing that and `loosely`, of it in another letter case."""
    exact = [column for column in present if isinstance(column, str) and column == name]
    return exact or [column for column in present if loosely and _folded(column) == _folded(name)]


def require_columns(
    wanted: list[str], present: Sequence[Any], where: str, loosely: bool = False
) -> None:
    counts = Counter(column for column in present if isinstance(column, str))
    for name in (name for name in wanted if counts[name] != 1):
        if not (matches := columns_called(name, present, loosely)):
            near = suggestion(name, map(str, present))
            raise InputError(
                f"There is no column {name!r} in {where}.{near} "
                f"The columns are {listing(present, 20)}.{_HOW_FAR if loosely and not near else ''}"
            )
        if len(matches) > 1:
            raise InputError(f"There are two columns called {name!r} in {where}. Rename one.")


class Header(NamedTuple):
    """`text` is as it is written, and `end` counts the characters before the first row of data."""

    names: list[str]
    separator: str
    text: str
    end: int


def find_header(text: str, wanted: list[str]) -> Header:
    """The first line that holds the wanted names or, for a helpful message, the most of them."""
    may_be_spaced = _SPACED_NAMES.match(text) or not any(mark in text for mark in SEPARATORS)
    separators = SEPARATORS + " " if may_be_spaced else SEPARATORS
    lines = (line for separator in separators for line in _lines(text, separator))
    folded = set(map(_folded, wanted))

    def merit(line: Header) -> tuple[int, ...]:
        matches = len(folded.intersection(map(_folded, line.names)))
        cells = sum(map(bool, line.names))
        if matches:
            # The earliest, under the separator that cuts it most. A title has spaces too.
            return matches, line.separator != " ", -line.end, cells
        return 0, min(cells, 2), -line.end  # the earliest that is not a title, which has one cell

    header = max(lines, key=merit, default=Header([], ",", "", 0))
    return header._replace(names=_names_of_cells(text, header))


def _names_of_cells(text: str, header: Header) -> list[str]:
    """The header's names, lined up with the cells of the first rows.

    Rows have a cell more if each ends in a separator, or starts with a name of its own as in R's
    tables. A bare decimal comma adds one too, and is left to be refused.
    """
    names, body = header.names, text[header.end :].replace('\\"', "")  # which ends no cell
    lines = islice(_lines(body, header.separator), _TELLING_ROWS)
    rows = [line.names for line in lines if any(line.names)]
    widths = set(map(len, rows))
    if widths == {len(names) - 1} and names[0] == "#" and header.separator == " ":
        return names[1:]
    if widths == {len(names) - 1} and not names[-1]:
        return names[:-1]
    if widths != {len(names) + 1}:
        return names
    starts_differ = len({row[0] for row in rows}) == len(rows)
    is_quoted_as_by_r = header.text.rstrip().endswith('"') and body.startswith('"')
    if not any(row[-1] for row in rows):
        return names if starts_differ and is_quoted_as_by_r else [*names, ""]
    has_row_names = starts_differ and (header.separator != "," or is_quoted_as_by_r)
    return ["", *names] if has_row_names else names


def _lines(text: str, separator: str) -> Iterator[Header]:
    """Each of the first lines, as the header that it would be."""
    stream, end = io.StringIO(text, newline=""), 0
    rows = csv.reader(iter(stream.readline, ""), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # under the wrong separator, a quote may never close
        for cells in islice(rows, MOST_TITLE_LINES + 1):
            start, end = end, stream.tell()
            yield Header([cell.strip() for cell in cells], separator, text[start:end], end)
