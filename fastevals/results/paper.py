"""Tables for a paper: estimates set out in a grid, with the best in bold."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from fastevals._errors import InputError, require_choice, require_whole
from fastevals._estimates import IDEALS
from fastevals.results import rounding
from fastevals.results.view import View
from fastevals.results.wording import in_words

Spread = Literal["interval", "se", "sd"]
Style = Literal["markdown", "latex"]

MOST_DIGITS = 17


@dataclass(frozen=True)
class Layout:
    """What was asked of a table."""

    uncertainty: Spread = "interval"
    digits: int | None = None
    bold_best: bool = False

    def __post_init__(self) -> None:
        require_choice("uncertainty", self.uncertainty, get_args(Spread))
        if self.digits is not None and require_whole("digits", self.digits, 0) > MOST_DIGITS:
            raise InputError(
                f"digits={self.digits} is more than a float holds. Use at most {MOST_DIGITS}."
            )

    def written(
        self, row: dict[str, Any], deviation: float = math.nan, gap: float = math.inf
    ) -> rounding.Rounded:
        """The value of a row that has a `Report`'s columns, with the uncertainty asked for."""
        value, std_error = row["value"], row["std_error"]
        if self.uncertainty == "interval":
            return rounding.with_interval(value, row["lower"], row["upper"], gap, self.digits)
        spread = std_error if self.uncertainty == "se" else deviation
        return rounding.plus_minus(value, spread, std_error, gap, self.digits)


class Contender(NamedTuple):
    """A value, as it is and as it is `printed`, which competes with the others in its `field`."""

    field: Hashable
    direction: str | None
    value: float
    printed: str

    def merit(self, digits: int | None) -> float:
        """Higher is better. It is NaN where the metric has no direction."""
        value = self.value if digits is None else round(self.value, digits)
        if self.direction in IDEALS:
            return -abs(value - IDEALS[self.direction])
        return value * {"higher": 1, "lower": -1}.get(self.direction or "", math.nan)


def best_of(contenders: Sequence[Contender], digits: int | None) -> list[bool]:
    """Which are the best of their field, or print as it does. One without a rival is not."""
    fields: dict[Hashable, list[int]] = {}
    merits = [contender.merit(digits) for contender in contenders]
    for number, contender in enumerate(contenders):
        if not math.isnan(merits[number]):
            fields.setdefault(contender.field, []).append(number)
    is_best = [False] * len(contenders)
    for first, *rivals in fields.values():
        best = max([first, *rivals], key=merits.__getitem__)
        for number in [first, *rivals] if rivals else []:
            prints_alike = contenders[number].printed == contenders[best].printed
            is_best[number] = prints_alike or math.isclose(
                merits[number], merits[best], rel_tol=1e-12
            )
    return is_best


def bold_meaning(within: Sequence[str] = ()) -> str:
    """`within` are the columns whose every value has its own best."""
    scope = f" for each {in_words(within)}" if within else ""
    return f"Bold marks the best value{scope}, and any that prints the same. It is not a test."


class Entry(NamedTuple):
    """One cell of a grid. `line` has the values of the keys that name its row."""

    line: tuple[Any, ...]
    column: str
    number: rounding.Rounded
    is_bold: bool = False
    note: str = ""


def grid(keys: Sequence[str], entries: Iterable[Entry], caption: Iterable[str]) -> View:
    """Columns come in the order in which the entries first name them, and so do lines, once those
    that differ only in their last key have been brought together."""
    groups: dict[tuple[Any, ...], dict[tuple[Any, ...], dict[str, Entry]]] = {}
    columns: dict[str, int] = {}
    for entry in entries:
        groups.setdefault(entry.line[:-1], {}).setdefault(entry.line, {})[entry.column] = entry
        columns.setdefault(entry.column, len(keys) + len(columns))
    rows: list[list[str]] = []
    bold, notes = set(), Footnotes()
    for names, cells in (line for lines in groups.values() for line in lines.items()):
        row = [*map(rounding.key_text, names), *[""] * len(columns)]
        for column, entry in cells.items():
            row[columns[column]] = f"{entry.number} {notes.mark(entry.note)}".strip()
            if entry.is_bold:
                bold.add((len(rows), columns[column]))
        rows.append(row)
    footer = [" ".join(filter(None, caption)), *notes.lines()]
    numeric = list(columns.values())
    return View([*keys, *columns], rows, numeric, len(keys) - 1, footer=footer, bold=bold)


class Footnotes:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def mark(self, note: str) -> str:
        return f"({self._numbers.setdefault(note, len(self._numbers) + 1)})" if note else ""

    def lines(self) -> list[str]:
        return [
            f"({number}) {note[0].upper()}{note[1:]}." for note, number in self._numbers.items()
        ]
