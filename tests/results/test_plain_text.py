"""A table as plain text is laid out as on a terminal."""

import io

from rich.console import Console

from fastevals.results.view import View


def test_plain_text_is_what_rich_prints():
    rows = [["日本語", "a\tb", "0.5"], ["日本語", "[b]x", "-12.25"], ["é", "", "😀"]]
    view = View(["group", "label", "value"], rows, [2], keys=1, title="Title", footer=["A", "B"])
    page = io.StringIO()
    Console(file=page, width=200, color_system=None).print(view)
    assert view.text().splitlines() == [line.rstrip() for line in page.getvalue().splitlines()]
