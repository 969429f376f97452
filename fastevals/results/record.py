"""A result of one row."""

from typing import Any

from fastevals.results.result import Result
from fastevals.results.view import View


class Record(Result):
    """One row, whose columns are attributes."""

    def __getattr__(self, column: str) -> Any:
        if column.startswith("_") or column not in self._table.column_names:
            raise AttributeError(f"This result has no column {column!r}.")
        return self._table[column][0].as_py()

    def _view(self, most: int) -> View:
        if len(self) > 1:
            return super()._view(most)
        (cells,) = self._written(self._table.to_pylist())
        header, *lines = ([name, text] for name, text in cells.items() if text)
        return View(header, lines, title=self._title, footer=self._footer)
