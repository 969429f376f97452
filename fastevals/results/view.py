"""A table laid out for reading, and its forms as text, Markdown, LaTeX and HTML.

Every cell is plain text until it is escaped here, so users' labels never become markup.
"""

import html
import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: "{" + char + "}" for char in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    "±": r"$\pm$", "×": r"$\times$", "√": r"$\surd$", "–": "--", "−": "$-$",
}  # fmt: skip
# Underscores within a word, and brackets that open no link, are already literal.
_MARKDOWN = re.compile(r"[\\`*|<>&$~]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|\[(?=[\^!])")
# Alignment is also set on each cell, since an untrusted notebook loses its style sheets.
_ALIGN = ("left", "right;white-space:nowrap")
_STYLE = (
    ".fastevals table{border-collapse:collapse;font-variant-numeric:tabular-nums;margin:0}"
    ".fastevals th,.fastevals td{padding:.25em .55em;vertical-align:top}"
    ".fastevals thead tr{border-bottom:1.5px solid}"
    ".fastevals tr.next{border-top:1px solid #8885}"
    ".fastevals .notes{font-size:.85em;opacity:.8}"
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    """Control characters spelt out, so that they can neither break a line nor drive a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", visible(text))


def _latex(text: str) -> str:
    escaped = "".join(_LATEX.get(char, char) for char in visible(text))
    # A bracket or a star needs its braces only where it could follow a line break.
    return escaped[:3] + re.sub(r"(?<!\\)\{([][*])\}", r"\1", escaped[3:])


def as_html(text: str) -> str:
    return html.escape(visible(text))


@dataclass(frozen=True)
class View:
    """`numeric` columns align right. `keys` leading columns are left blank where they repeat."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Collection[int] = ()
    keys: int = 0
    title: str = ""
    footer: Sequence[str] = ()

    def _without_repeats(self) -> list[list[str]]:
        rows = []
        for row, above in zip(self.rows, [[], *self.rows], strict=False):
            same = next((n for n in range(self.keys, 0, -1) if row[:n] == above[:n]), 0)
            rows.append([""] * same + list(row[same:]))
        return rows

    def __rich__(self) -> Any:
        from rich import box
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, header in enumerate(self.headers):
            numeric = index in self.numeric
            table.add_column(
                Text(visible(header)), justify="right" if numeric else "left", overflow="fold"
            )
        for row in self._without_repeats():
            table.add_row(*(Text(visible(cell)) for cell in row))
        title = [Text(visible(self.title)), Text()] if self.title else []
        footer = [Text(visible(line), style="dim") for line in self.footer]
        return Group(*title, table, *([Text(), *footer] if footer else []))

    def text(self) -> str:
        from rich.console import Console

        page = io.StringIO()
        Console(file=page, width=10_000, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in page.getvalue().splitlines())

    def markdown(self) -> str:
        rule = ["---:" if index in self.numeric else "---" for index in range(len(self.headers))]
        rows = [map(_markdown, self.headers), rule, *(map(_markdown, row) for row in self.rows)]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join(
            filter(None, [_markdown(self.title), table, *map(_markdown, self.footer)])
        )

    def latex(self) -> str:
        columns = "".join(
            "r" if index in self.numeric else "l" for index in range(len(self.headers))
        )
        header, *rows = (
            " & ".join(map(_latex, row)) + r" \\" for row in [self.headers, *self.rows]
        )
        table = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
        parts = [
            _latex(self.title),
            "\n".join([*table, r"\end{tabular}"]),
            *map(_latex, self.footer),
        ]
        return "\n\n".join(filter(None, parts))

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
        def row(tag: str, cells: Sequence[str]) -> str:
            aligned = (
                f'<{tag} style="text-align:{_ALIGN[i in self.numeric]}">{as_html(cell)}</{tag}>'
                for i, cell in enumerate(cells)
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
