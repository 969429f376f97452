"""What every result can do."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, cast, get_args

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, listing, optional_import, require_choice, warn
from fastevals.results.call import Call, metadata_of
from fastevals.results.context import Context
from fastevals.results.export import (
    as_csv,
    as_json,
    flat_numbers,
    keys_of,
    write_arrow,
    write_text,
    write_whole,
)
from fastevals.results.page import Section, page
from fastevals.results.paper import Contender, Layout, Spread, Style, best_of, bold_meaning
from fastevals.results.rounding import cell, nearest_gaps
from fastevals.results.view import View, printable

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Row = dict[str, Any]

PRINTED_ROWS = 60
_RANKED_COLUMNS = ("value", "corrected_value", "mean", "median", "iqm")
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
    >>> report = fe.evaluate(outcome=[0, 1, 1, 1])
    >>> report.to_pandas()["value"].item(), report.to_polars()["n"].item(), report.to_dict()["mean"]
    (0.75, 4, 0.75)
    >>> report.write("report.csv")
    >>> table = report.format("se", style="latex")
    """

    _title = ""
    _footer: Sequence[str] = ()
    _limits: Sequence[float] = ()
    _directions: Mapping[str, str | None] = {}
    _context: Context | None = None
    _call: Call | None = None

    def __init__(
        self,
        table: pa.Table,
        title: str = "",
        footer: Sequence[str] = (),
        limits: Sequence[float] = (),
        directions: Mapping[str, str | None] | None = None,
    ) -> None:
        """Numbers are printed with the digits that show on which side of the `limits` they lie.

        With the metrics' `directions`, the rows are of models that can be ranked.
        """
        self._table, self._title, self._footer, self._limits = table, title, footer, limits
        self._directions = directions or {}

    def _record(self, call: Call) -> None:
        """The results that this one holds came from the same call."""
        self._call = call
        for part in vars(self).values():
            if isinstance(part, Result):
                part._record(call)

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def to_arrow(self) -> pa.Table:
        """The rows as a PyArrow table, whose metadata has the call's settings as JSON."""
        return self._table.replace_schema_metadata(metadata_of(self._call))

    def to_pandas(self) -> "pd.DataFrame":
        """The rows as a pandas frame."""
        optional_import("pandas", "pandas", "to_pandas")
        return self._table.to_pandas(integer_object_nulls=True)

    def to_polars(self) -> "pl.DataFrame":
        """The rows as a Polars frame."""
        polars = optional_import("polars", "polars", "to_polars")
        return cast("pl.DataFrame", polars.from_arrow(self._table))

    def to_dict(self) -> dict[str, float]:
        """Flat numbers for an experiment tracker, under keys like "p_boosted/True/bin_3.lower".

        A key joins what names the row, and then the column unless that is `value`. Rows that share
        a name, as on a curve, are numbered from point_0.
        """
        return flat_numbers(self._table)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the rows or the printed table.

        Args:
            path: It ends in .parquet, .arrow, .csv or .json for the rows, or in .md, .tex, .html or
                .txt for the table.
        """
        suffix = Path(path).suffix.lower()
        require_writable(suffix)
        if suffix in _TEXT_FORMATS:
            write_text(path, self._as(_TEXT_FORMATS[suffix]))
            return
        from pyarrow import parquet

        write = parquet.write_table if suffix == ".parquet" else write_arrow
        write_whole(path, lambda draft: write(self.to_arrow(), draft))

    def format(
        self,
        uncertainty: Spread = "interval",
        *,
        style: Style = "markdown",
        digits: int | None = None,
        bold_best: bool = False,
    ) -> str:
        """A table for a paper, with a caption that says what its numbers are.

        A report's is models by metrics, and a subsampling study's models by sizes.

        Args:
            uncertainty: What follows each value: its "interval", its standard error ("se"), or
                the standard deviation ("sd").
            style: "markdown", or "latex", which needs the package booktabs.
            digits: Decimal places. By default, as many as the uncertainty warrants.
            bold_best: Mark the best model, and those that print the same. On a leaderboard, mark
                those that no other clearly beats.
        """
        require_choice("style", style, get_args(Style))
        view = self._paper(Layout(uncertainty, digits, bold_best))
        if bold_best and not view.bold:
            warn(
                "Nothing is bold. That takes two or more models, on a metric that is better in a "
                "known direction. Among differences, one must be ahead of its baseline."
            )
        return view.markdown() if style == "markdown" else view.latex()

    def _paper(self, layout: Layout) -> View:
        """All the rows as they print, unless a kind of result has a better form."""
        if layout.uncertainty != "interval":
            raise InputError(
                f"This table has no ± to show as uncertainty={layout.uncertainty!r}. Leave that "
                "out."
            )
        view = self._listing(len(self), layout.digits)
        if not (layout.bold_best and self._directions and len(self) > 1):
            return view
        rows, keys = self._table.to_pylist(), [k for k in keys_of(self._table) if k != "model"]
        ranked = [(k, name) for k, name in enumerate(view.headers) if name in _RANKED_COLUMNS]
        contenders = {
            (line, column): Contender(
                (name, *(row[key] for key in keys)),
                self._directions.get(row["metric"]),
                math.nan if row[name] is None else row[name],
                view.rows[line][column],
            )
            for line, row in enumerate(rows)
            for column, name in ranked
        }
        bold = set(compress(contenders, best_of(list(contenders.values()), layout.digits)))
        meaning = [bold_meaning([key for key in keys if key in view.headers])] if bold else []
        return replace(view, bold=bold, footer=[*view.footer, *meaning])

    def _as(self, form: str) -> str:
        if form in ("csv", "json"):
            return as_csv(self._table) if form == "csv" else as_json(self._table) + "\n"
        view = self._view(len(self))
        if form == "html":
            return page(view.title or "fastevals", [Section(tables=[view])])
        return {"markdown": view.markdown, "latex": view.latex, "table": view.text}[form]() + "\n"

    def _first_rows(self, most: int) -> list[Row]:
        return list(self._table.slice(0, most).to_pylist())

    def _cut_notice(self, most: int) -> list[str]:
        rest = len(self) - most
        return [f"{rest:,} more rows are not shown; an export has them all."] if rest > 0 else []

    def _written(self, rows: list[Row], digits: int | None) -> list[dict[str, str]]:
        """Without `digits`, numbers that differ do not print alike."""
        floats = [field.name for field in self._table.schema if pa.types.is_floating(field.type)]
        numbers = np.array([[row[name] for name in floats] for row in rows], float)
        gaps = nearest_gaps(numbers.reshape(len(rows), len(floats)), self._limits).tolist()
        by_name = (dict(zip(floats, of_row, strict=True)) for of_row in gaps)
        return [
            {name: cell(row[name], name, gap.get(name, math.inf), digits) for name in row}
            for row, gap in zip(rows, by_name, strict=True)
        ]

    def _view(self, most: int) -> View:
        """What is printed."""
        return self._listing(most, None)

    def _listing(self, most: int, digits: int | None) -> View:
        """The first `most` rows, without the columns that are blank in all of them."""
        rows, schema = self._first_rows(most), self._table.schema
        filled = [name for name in schema.names if any(row[name] not in (None, "") for row in rows)]
        names = filled or schema.names
        return View(
            names,
            [[cells[name] for name in names] for cells in self._written(rows, digits)],
            numeric=[index for index, name in enumerate(names) if _is_numeric(schema.field(name))],
            title=self._title,
            footer=[*self._cut_notice(most), *self._footer],
        )

    def __repr__(self) -> str:
        return printable(self._view(PRINTED_ROWS).printable().text())

    def _repr_html_(self) -> str:
        return self._view(PRINTED_ROWS).html()


class Evaluation(Result):
    """A result that knows which rows it came from.

    >>> import fastevals as fe
    >>> fe.sample_size(outcome=[1.0, 2, None, 4], missing="drop", margin=0.1).dropped
    1
    """

    _context: Context

    def __init__(self, table: pa.Table, context: Context, footer: Sequence[str] = ()) -> None:
        super().__init__(table, context.title(), footer)
        self._context = context

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value or an ignored target."""
        return self._context.dropped


@dataclass(frozen=True)
class Refusal:
    """Stands in for a part of a result that cannot be had, and says why when it is asked for."""

    reason: str

    def __call__(self, *question: Any) -> NoReturn:
        raise InputError(self.reason)


def _is_numeric(field: pa.Field) -> bool:
    return bool(pa.types.is_floating(field.type) or pa.types.is_integer(field.type))


def require_writable(suffix: str) -> None:
    known = [".parquet", ".arrow", ".feather", *_TEXT_FORMATS]
    if suffix not in known:
        raise InputError(
            f"Cannot write a {suffix!r} file. End its name in one of {listing(known, 9)}."
        )


class Record(Result):
    """One row, whose columns are attributes.

    >>> import fastevals as fe
    >>> fe.sweep(y_true=[0, 1, 1], y_score=[0.2, 0.4, 0.9]).best("f1").threshold
    0.4
    """

    def __getattr__(self, column: str) -> Any:
        if column.startswith("_") or column not in self._table.column_names:
            raise AttributeError(f"This result has no column {column!r}.")
        return self._table[column][0].as_py()

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._table.column_names]

    def _listing(self, most: int, digits: int | None) -> View:
        if len(self) > 1:
            return super()._listing(most, digits)
        (cells,) = self._written(self._table.to_pylist(), digits)
        header, *lines = ([name, text] for name, text in cells.items() if text)
        return View(header, lines, title=self._title, footer=self._footer)
