"""What every result can do."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from fastevals._errors import InputError, listing
from fastevals.results.export import as_csv, as_json, write_whole
from fastevals.results.optional import optional_import
from fastevals.results.page import Section, page
from fastevals.results.rounding import cell
from fastevals.results.view import View

PRINTED_ROWS = 60
_TEXT_FORMATS = {
    ".csv": "csv",
    ".json": "json",
    ".md": "markdown",
    ".tex": "latex",
    ".html": "html",
    ".txt": "table",
}


class Result:
    """A tidy table that prints, shows in a notebook, and exports.

    >>> import fastevals as fe
    >>> fe.confusion(y_true=["a", "a", "b"], y_pred=["a", "b", "b"]).to_arrow().column_names
    ['model', 'true', 'predicted', 'count']
    """

    def __init__(self, table: pa.Table, title: str = "", footer: Sequence[str] = ()) -> None:
        self._table, self._title, self._footer = table, title, footer

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def to_arrow(self) -> pa.Table:
        """The rows as a PyArrow table."""
        return self._table

    def to_pandas(self) -> Any:
        """The rows as a pandas frame."""
        optional_import("pandas", "pandas", "to_pandas")
        return self._table.to_pandas(integer_object_nulls=True)

    def to_polars(self) -> Any:
        """The rows as a Polars frame."""
        return optional_import("polars", "polars", "to_polars").from_arrow(self._table)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._table.__arrow_c_stream__(requested_schema)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the rows (.parquet, .arrow, .csv, .json) or the table (.md, .tex, .html, .txt)."""
        write_whole(path, self._writer(Path(path).suffix.lower()))

    def _writer(self, suffix: str) -> Callable[[Path], object]:
        require_writable(suffix)
        if suffix == ".parquet":
            import pyarrow.parquet as pq

            return lambda draft: pq.write_table(self._table, draft)
        if suffix in (".arrow", ".feather"):
            from pyarrow import feather

            return lambda draft: feather.write_feather(self._table, draft)
        return self._text_writer(_TEXT_FORMATS[suffix])

    def _text_writer(self, form: str) -> Callable[[Path], object]:
        return lambda draft: draft.write_text(self._as(form), encoding="utf-8", newline="")

    def _as(self, form: str) -> str:
        if form in ("csv", "json"):
            return as_csv(self._table) if form == "csv" else as_json(self._table) + "\n"
        view = self._view(len(self))
        if form == "html":
            return page(view.title or "fastevals", [Section(tables=[view])])
        return {"markdown": view.markdown, "latex": view.latex, "table": view.text}[form]() + "\n"

    def _shown(self, most: int) -> tuple[list[dict[str, Any]], list[str]]:
        """The first rows, and a line about the rest."""
        rest = len(self) - most
        more = [f"{rest:,} more rows are not shown; an export has them all."] if rest > 0 else []
        return self._table.slice(0, most).to_pylist(), more

    def _view(self, most: int) -> View:
        rows, more = self._shown(most)
        fields = [
            f for f in self._table.schema if any(row[f.name] not in (None, "") for row in rows)
        ]
        fields = fields or list(self._table.schema)
        numeric = [
            i
            for i, f in enumerate(fields)
            if pa.types.is_floating(f.type) or pa.types.is_integer(f.type)
        ]
        cells = [[cell(row[field.name], field.name) for field in fields] for row in rows]
        return View(
            [f.name for f in fields], cells, numeric, 0, self._title, [*more, *self._footer]
        )

    def __repr__(self) -> str:
        return self._view(PRINTED_ROWS).text()

    def _repr_html_(self) -> str:
        return self._view(PRINTED_ROWS).html()


def require_writable(suffix: str) -> None:
    known = [".parquet", ".arrow", ".feather", *_TEXT_FORMATS]
    if suffix not in known:
        raise InputError(
            f"Cannot write a {suffix!r} file. End its name in one of {listing(known, 9)}."
        )
