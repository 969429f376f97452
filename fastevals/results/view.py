"""A table laid out for reading, and its forms as text, Markdown, LaTeX and HTML.

Every cell is plain text until it is escaped here, so users' labels never become markup.
"""

import re
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, TypeVar

_T = TypeVar("_T")

_GREEK = (
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa"),
    *("lambda", "mu", "nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi"),
    "omega",
)
_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: "{" + char + "}" for char in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    "±": r"$\pm$", "×": r"$\times$", "√": r"$\surd$", "–": "--", "−": "$-$",
    "`": r"\textasciigrave{}", "≤": r"$\leq$", "≥": r"$\geq$",
    # pdfLaTeX stops at a Greek letter, as in the name of a model with λ=0.1.
    **{char: f"$\\{name}$" for char, name in zip("αβγδεζηθικλμνξπρστυφχψω", _GREEK, strict=True)},
}  # fmt: skip
_MINUS = re.compile(r"(?<![\w.])-(?=\d|inf)")
# Underscores within a word, and brackets that open no link, are already literal.
_MARKDOWN = re.compile(r"[\\`*|<>&$~]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|\[(?=[\^!])")
_STYLE = (
    ".fastevals table{border-collapse:collapse;font-variant-numeric:tabular-nums;margin:0}"
    ".fastevals th,.fastevals td{padding:.25em .55em;vertical-align:top}"
    ".fastevals thead tr{border-bottom:1.5px solid}"
    ".fastevals tr.next{border-top:1px solid #8885}"
    ".fastevals .notes{font-size:.85em;opacity:.8}"
)
_GUTTER = "   "
_STAND_INS = {"─": "-", "−": "-", "–": "-", "±": "+/-", "×": "x", "√": "sqrt ", "²": "^2"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    """Control characters spelt out, so that they can neither break a line nor drive a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def printable(text: str) -> str:
    """With a stand-in for each character that standard output cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = {ord(c): plain for c, plain in _STAND_INS.items() if not c.encode(encoding, "ignore")}
    return text.translate(lacking).encode(encoding, "backslashreplace").decode(encoding)


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", visible(text))


def _latex(text: str) -> str:
    # Two hyphens would join into a dash.
    parts = re.split("(?<=-)(?=-)", visible(text))
    escaped = "{}".join("".join(_LATEX.get(char, char) for char in part) for part in parts)
    # A bracket or a star needs its braces only where it could follow a line break.
    return escaped[:3] + re.sub(r"(?<!\\)\{([][*])\}", r"\1", escaped[3:])


def as_html(text: str) -> str:
    from html import escape

    return escape(visible(text))


@dataclass(frozen=True)
class View:
    """`numeric` columns align right. `keys` leading columns are left blank where they repeat.

    Markdown and LaTeX set the cells at the places (row, column) of `bold` in bold.
    """

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Collection[int] = ()
    keys: int = 0
    title: str = ""
    footer: Sequence[str] = ()
    bold: Collection[tuple[int, int]] = ()

    def _aligned(self, left: _T, right: _T) -> list[_T]:
        """One of the two for each column."""
        return [right if index in self.numeric else left for index in range(len(self.headers))]

    def _without_repeats(self) -> list[list[str]]:
        rows = []
        for row, above in zip(self.rows, [[], *self.rows], strict=False):
            repeated = sum(row[:n] == above[:n] for n in range(1, self.keys + 1))
            rows.append([""] * repeated + list(row[repeated:]))
        return rows

    def __rich__(self) -> Any:
        from rich import box
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        sides: list[Literal["left", "right"]] = self._aligned("left", "right")
        for header, side in zip(self.headers, sides, strict=True):
            table.add_column(Text(visible(header)), justify=side, overflow="fold")
        for row in self._without_repeats():
            table.add_row(*(Text(visible(cell)) for cell in row))
        title = [Text(visible(self.title)), Text()] if self.title else []
        footer = [Text(visible(line), style="dim") for line in self.footer]
        return Group(*title, table, *([Text(), *footer] if footer else []))

    def text(self) -> str:
        """As a terminal shows it, but at any width, and without loading Rich's console."""
        from rich.cells import cell_len

        cells = [list(map(visible, row)) for row in [self.headers, *self._without_repeats()]]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        sides = self._aligned(str.ljust, str.rjust)
        header, *rows = (
            _GUTTER.join(
                pad(cell, width + len(cell) - cell_len(cell))
                for pad, cell, width in zip(sides, row, widths, strict=True)
            )
            for row in cells
        )
        title = [visible(self.title), ""] if self.title else []
        footer = ["", *map(visible, self.footer)] if self.footer else []
        lines = [*title, header, "─" * cell_len(header), *rows, *footer]
        return "\n".join(line.rstrip() for line in lines)

    def printable(self) -> "View":
        """For standard output. The stand-ins go in before the layout, so columns still align."""
        return replace(
            self,
            headers=list(map(printable, self.headers)),
            rows=[list(map(printable, row)) for row in self.rows],
            title=printable(self.title),
            footer=list(map(printable, self.footer)),
        )

    def _marked_up(
        self, rows: Sequence[Sequence[str]], escape: Callable[[str], str], in_bold: str
    ) -> list[list[str]]:
        """The header and the `rows`, escaped. `in_bold` is the template of a bold cell."""
        cells = [list(map(escape, row)) for row in rows]
        for row, column in self.bold:
            cells[row][column] = in_bold % cells[row][column]
        return [list(map(escape, self.headers)), *cells]

    def markdown(self) -> str:
        header, *rows = self._marked_up(self.rows, _markdown, "**%s**")
        lines = (f"| {' | '.join(row)} |" for row in [header, self._aligned("---", "---:"), *rows])
        return self._captioned("\n".join(lines), _markdown)

    def latex(self) -> str:
        """It needs the package booktabs."""
        rows = self._without_repeats()
        for row, column in product(rows, self.numeric):
            row[column] = _MINUS.sub("−", row[column])
        header, *body = (
            " & ".join(row) + r" \\" for row in self._marked_up(rows, _latex, r"\textbf{%s}")
        )
        for number in range(1, len(rows) if self.keys else 0):
            if rows[number][0] and not rows[number - 1][0]:  # a group of several rows has ended
                body[number - 1] += r" \addlinespace"
        begin = r"\begin{tabular}{" + "".join(self._aligned("l", "r")) + "}"
        lines = [begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        return self._captioned("\n".join(lines), _latex)

    def _captioned(self, table: str, escape: Callable[[str], str]) -> str:
        return "\n\n".join(filter(None, [escape(self.title), table, *map(escape, self.footer)]))

    def condensed(self) -> "View":
        """For a narrow page: the keys that never change become the title."""
        fixed = [k for k in range(self.keys) if len({row[k] for row in self.rows}) == 1]
        kept = [k for k in range(len(self.headers)) if k not in fixed]
        return replace(
            self,
            headers=[self.headers[k] for k in kept],
            rows=[[row[k] for k in kept] for row in self.rows],
            numeric=[place for place, k in enumerate(kept) if k in self.numeric],
            keys=self.keys - len(fixed),
            title=" ".join(f"{self.headers[k].capitalize()}: {self.rows[0][k]}." for k in fixed),
        )

    def html(self) -> str:
        # Alignment is set on each cell, since an untrusted notebook loses its style sheets.
        sides = self._aligned("left", "right;white-space:nowrap")

        def row(tag: str, cells: Sequence[str]) -> str:
            aligned = (
                f'<{tag} style="text-align:{side}">{as_html(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )
            opens_group = self.keys > 1 and cells[0]
            return ('<tr class="next">' if opens_group else "<tr>") + "".join(aligned) + "</tr>"

        body = "".join(row("td", cells) for cells in self._without_repeats())
        footer = "<br>".join(map(as_html, self.footer))
        title = f"<p>{as_html(self.title)}</p>" if self.title else ""
        return (
            f'<div class="fastevals tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>{title}'
            '<div style="overflow-x:auto"><table>'
            f"<thead>{row('th', self.headers)}</thead><tbody>{body}</tbody></table></div>"
            f'<p class="notes">{footer}</p></div>'
        )
