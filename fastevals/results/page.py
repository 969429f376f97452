"""Tables and pictures as one HTML page, which asks the network for nothing."""

import base64
import os
from collections.abc import Sequence
from typing import NamedTuple

from fastevals.results.export import write_text
from fastevals.results.view import View, as_html, printable, visible

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body{font:16px/1.45 system-ui,sans-serif;color:#1b1f24;background:#fff;max-width:60rem;
margin:0 auto;padding:1rem 1rem 3rem}
h1,h2,p{overflow-wrap:anywhere}
h1{font-size:1.7em;margin:.6em 0 .3em}
h2{font-size:1.25em;margin:1.8em 0 .5em;padding-bottom:.15em;border-bottom:2px solid #0072b2}
nav a{color:#0067a3;margin-right:.9em;display:inline-block}
p{margin:.45em 0}
td:first-child{white-space:nowrap}
.pictures{display:grid;grid-template-columns:repeat(2,1fr);gap:1rem;margin:1rem 0}
figure{margin:0}
figcaption{font-size:.85em;font-weight:600;overflow-wrap:anywhere}
img{width:100%}
@media screen and (max-width:640px){
body{font-size:15px;padding:.6rem}
table{font-size:12px}
body .fastevals th,body .fastevals td{padding:.25em .35em}
.pictures{grid-template-columns:1fr}}
@media print{
body{font-size:10pt;max-width:none;padding:0}
nav{display:none}
table{font-size:9pt}
td:first-child{white-space:normal}
h2,thead{break-after:avoid}
tr,figure{break-inside:avoid}
.fastevals div{overflow:visible!important}}
"""


class Picture(NamedTuple):
    caption: str
    svg: bytes


class Section(NamedTuple):
    heading: str = ""
    lines: Sequence[str] = ()
    pictures: Sequence[Picture] = ()
    tables: Sequence[View] = ()


def page(title: str, sections: Sequence[Section], with_links: bool = True) -> str:
    links = "".join(
        f'<a href="#part-{number}">{as_html(section.heading)}</a>'
        for number, section in enumerate(sections)
        if section.heading
    )
    body = "\n".join(_section(section, number) for number, section in enumerate(sections))
    header = f"<h1>{as_html(title)}</h1><nav>{links * with_links}</nav>" if links else ""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<link rel="icon" href="data:,"><title>{as_html(title)}</title><style>{_STYLE}</style>'
        f"</head>\n<body>{header}\n{body}\n</body></html>\n"
    )


class Page:
    """One HTML page that needs nothing else. It shows in a notebook, and `write` saves it."""

    def __init__(self, title: str, sections: Sequence[Section]) -> None:
        self._title, self._sections = title, sections

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the page."""
        write_text(path, page(self._title, self._sections))

    @property
    def _headings(self) -> str:
        return ", ".join(section.heading for section in self._sections)

    def __repr__(self) -> str:
        return printable(visible(f"<Page: {self._headings}>"))

    def _repr_html_(self) -> str:
        """In a frame, so that its styles and the notebook's keep apart. Links would leave it."""
        from html import escape

        source = escape(page(self._title, self._sections, with_links=False))
        return (
            f'<iframe sandbox srcdoc="{source}" style="width:100%;height:46rem;border:0"></iframe>'
        )


def _section(section: Section, number: int) -> str:
    parts = [f"<h2>{as_html(section.heading)}</h2>"] if section.heading else []
    parts += [f"<p>{as_html(line)}</p>" for line in section.lines]
    if section.pictures:
        parts.append(f'<div class="pictures">{"".join(map(_figure, section.pictures))}</div>')
    parts += [table.html() for table in section.tables]
    return f'<section id="part-{number}">{"".join(parts)}</section>'


def _figure(picture: Picture) -> str:
    caption, data = as_html(picture.caption), base64.b64encode(picture.svg).decode()
    return (
        f"<figure><figcaption>{caption}</figcaption>"
        f'<img alt="{caption}" src="data:image/svg+xml;base64,{data}"></figure>'
    )
