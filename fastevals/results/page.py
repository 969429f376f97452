"""A verdict, tables and pictures as one HTML page, which asks the network for nothing."""

import base64
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fastevals._version import __version__
from fastevals.results.export import write_text
from fastevals.results.view import View, as_html, printable, visible

MOST_ROWS = 120
RESULTS = {"pass": "met", "fail": "not met", "inconclusive": "not proven"}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body{font:16px/1.45 system-ui,sans-serif;color:#1b1f24;background:#fff;max-width:60rem;
margin:0 auto;padding:1rem 1rem 2rem}
h1,h2,p,summary,figcaption{overflow-wrap:anywhere}
h1{font-size:1em;color:#555d66;margin:.4em 0 .7em}
h2{font-size:1.1em;margin:1.4em 0 .4em}
p{margin:.45em 0}
header{background:#f0f6fb;border-left:5px solid #0072b2;padding:.9em 1.2em}
header h2{font-size:1.55em;line-height:1.25;margin:0 0 .45em}
.aside,footer{font-size:.875em;color:#555d66}
footer{margin-top:1em}
details{border-top:1px solid #d8dde3}
details:last-of-type{border-bottom:1px solid #d8dde3}
summary{display:grid;grid-template-columns:1.2em 11.5em 1fr;padding:.5em 0;cursor:pointer}
summary::-webkit-details-marker{display:none}
summary::before{content:"";margin:.4em 0 0 .2em;width:0;height:0;border:.33em solid transparent;
border-left:.5em solid #555d66;border-right:0}
details[open]>summary::before{transform:rotate(90deg)}
summary:hover{background:#f6f8fa}
summary b{padding-right:.6em}
details>div{padding:0 0 .8em 1.2em}
.pass b,h2.pass{color:#14692e}
.fail b,h2.fail{color:#b3261e}
.inconclusive b,h2.inconclusive,.warning b{color:#8a5300}
.warning b::after{content:" (!)"}
.pictures{display:grid;grid-template-columns:repeat(2,1fr);gap:1rem;margin:1rem 0}
figure{margin:0}
figure:only-child{grid-column:1/-1;max-width:34rem}
figcaption{font-size:.85em;font-weight:600}
img{width:100%}
@media screen and (max-width:640px){
body{font-size:15px;padding:.6rem}
header{padding:.7em .8em}
header h2{font-size:1.3em}
summary{grid-template-columns:1.2em 1fr}
summary span{grid-column:2}
details>div{padding-left:0}
table{font-size:12px}
body .fastevals th,body .fastevals td{padding:.25em .35em}
.pictures{grid-template-columns:1fr}}
@media screen{td{white-space:nowrap}}
@media print{
body{font-size:10pt;max-width:none;padding:0}
details::details-content{content-visibility:visible}
summary::before{visibility:hidden}
table{font-size:8.5pt}
h2,summary,thead{break-after:avoid}
tr,figure,summary{break-inside:avoid}
.fastevals div{overflow:visible!important}}
"""


class Picture(NamedTuple):
    caption: str
    svg: bytes


class Answer(NamedTuple):
    """`asides` are in smaller print."""

    headline: str
    lines: Sequence[str] = ()
    asides: Sequence[str] = ()


class Section(NamedTuple):
    """Folded, it shows its heading and its finding. `tone` is a gate's verdict, or "warning"."""

    heading: str = ""
    finding: str = ""
    lines: Sequence[str] = ()
    pictures: Sequence[Picture] = ()
    tables: Sequence[View] = ()
    tone: str = ""


def page(title: str, sections: Sequence[Section]) -> str:
    """With no verdict, and nothing folded."""
    return _document(title, "".join(map(_contents, sections)))


def _document(title: str, body: str) -> str:
    """`body` is HTML."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<link rel="icon" href="data:,"><title>{as_html(title)}</title><style>{_STYLE}</style>'
        f"</head>\n<body>{body}\n</body></html>\n"
    )


@dataclass(repr=False, eq=False)
class Page:
    """One HTML page that needs nothing else. It shows in a notebook, and `write` saves it.

    `fe.report` makes it. Printed, it gives its verdict, and the reason for any part that is left
    out. Like a `Gate`, it is falsy unless all its rules pass.

    >>> import fastevals as fe
    >>> page = fe.report(y_true=[0, 1] * 50, y_pred=[0, 1, 1, 1] * 25, require="accuracy >= 0.9")
    >>> page
    <Page: The model has 0.750 on accuracy. The requirement is not met.>
    >>> page.verdict, bool(page)
    ('fail', False)
    """

    _title: str
    _answer: Answer
    _requirements: Sequence[Section]
    _sections: Sequence[Section]
    _origin: str
    _verdict: Literal["pass", "fail", "inconclusive"] | None
    _left_out: Mapping[str, str]

    @property
    def verdict(self) -> Literal["pass", "fail", "inconclusive"] | None:
        """What the rules of `require` come to, as for `Gate.verdict`. Without rules, None.

        >>> import fastevals as fe
        >>> fe.report(outcome=[0, 1] * 50, require="mean >= 0.5").verdict
        'inconclusive'
        """
        return self._verdict

    def __bool__(self) -> bool:
        return self._verdict in (None, "pass")

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the page.

        Args:
            path: The file to write, whose name should end in .html.

        >>> import fastevals as fe
        >>> fe.report(outcome=[0, 1, 1, 1]).write("report.html")
        """
        write_text(path, self._html())

    @property
    def _tally(self) -> str:
        """How the requirements stand, if there are any."""
        if self._verdict is None:
            return ""
        words, total = RESULTS[self._verdict], len(self._requirements)
        if total == 1:
            return f"The requirement is {words}."
        count = sum(rule.tone == self._verdict for rule in self._requirements)
        return f"{count} of {total} requirements {'is' if count == 1 else 'are'} {words}."

    @property
    def _gist(self) -> str:
        return f"{self._answer.headline} {self._tally}".strip()

    @property
    def _reasons(self) -> list[str]:
        """For the programmer, since they say what to pass."""
        return [f"{part} is left out: {reason}" for part, reason in self._left_out.items()]

    def __repr__(self) -> str:
        return printable("\n".join(map(visible, [f"<Page: {self._gist}>", *self._reasons])))

    def _repr_html_(self) -> str:
        """In a frame, so that its styles and the notebook's keep apart."""
        from html import escape

        source = escape(self._html())
        return (
            f'<iframe sandbox srcdoc="{source}" style="width:100%;height:46rem;border:0"></iframe>'
        )

    def _html(self) -> str:
        headline, lines, asides = self._answer
        parts = [
            f"<h1>{as_html(self._title)}</h1>",
            f"<header><h2>{as_html(headline)}</h2>{_paragraphs(lines)}",
            f'<div class="aside">{_paragraphs(asides)}</div></header>',
        ]
        if self._verdict:
            heading = f'<h2 class="{self._verdict}">{self._tally}</h2>'
            parts += ["<section>", heading, *map(_fold, self._requirements), "</section>"]
        parts += ["<section><h2>In detail</h2>", *map(_fold, self._sections), "</section>"]
        source = f"From {self._origin}, evaluated by fastevals {__version__}."
        return _document(
            self._title, "\n".join([*parts, f"<footer>{_paragraphs([source])}</footer>"])
        )


def _paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{as_html(line)}</p>" for line in lines if line)


def _contents(section: Section) -> str:
    parts = [_paragraphs(section.lines)]
    if section.pictures:
        parts.append(f'<div class="pictures">{"".join(map(_figure, section.pictures))}</div>')
    return "".join(parts + [table.html() for table in section.tables])


def _fold(section: Section) -> str:
    return (
        f'<details><summary class="{section.tone}"><b>{as_html(section.heading)}</b> '
        f"<span>{as_html(section.finding)}</span></summary><div>{_contents(section)}</div></details>"
    )


def _figure(picture: Picture) -> str:
    caption, data = as_html(picture.caption), base64.b64encode(picture.svg).decode()
    return (
        f"<figure><figcaption>{caption}</figcaption>"
        f'<img alt="{caption}" src="data:image/svg+xml;base64,{data}"></figure>'
    )
