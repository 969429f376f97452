"""The result of counting confusions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, require_whole
from fastevals._types import Array
from fastevals.results.context import Context
from fastevals.results.plots.grids import plot_matrix
from fastevals.results.result import Result
from fastevals.results.rounding import plain
from fastevals.results.selection import group_keys, matching, require_one
from fastevals.results.view import View

MOST_DENSE_CLASSES = 10_000
MOST_PRINTED_CLASSES = 12


@dataclass(frozen=True)
class Layout:
    """Each model's classes, and each cell's place among them."""

    labels: dict[str, Sequence[Any]]
    true: Array
    predicted: Array
    normalize: str | None


class Confusion(Result):
    """The occupied cells of confusion matrices: the `by` columns, model, true, predicted, count
    and, if normalised, share.

    >>> import fastevals as fe
    >>> cells = fe.confusion(y_true=["cat", "cat", "dog"], y_pred=["cat", "dog", "dog"])
    >>> cells.labels, cells.matrix.tolist()
    (['cat', 'dog'], [[1, 1], [0, 1]])
    """

    def __init__(
        self, table: pa.Table, context: Context, layout: Layout, per_class: pa.Table
    ) -> None:
        super().__init__(table, context.title())
        self._context, self._layout, self._per_class = context, layout, per_class

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._context.dropped

    @property
    def labels(self) -> list[Any]:
        """The classes, in the order of the matrix."""
        return list(self._layout.labels[self._table["model"][0].as_py()])

    @property
    def matrix(self) -> Array:
        """True classes in rows, predicted ones in columns. For one of several, see `select`."""
        keys, size = [*self._context.by, "model"], len(self.labels)
        try:
            require_one(self._table, np.arange(len(self)), keys, self._context.by)
        except InputError as error:
            raise InputError(f"{error} Use .select(model=, group=).matrix.") from None
        if size > MOST_DENSE_CLASSES:
            raise InputError(
                f"A dense matrix of {size:,} classes is past the limit of {MOST_DENSE_CLASSES:,}. "
                "Use the list of cells (.to_arrow()), .per_class or .most_confused()."
            )
        layout = self._layout
        values = self._table["share" if layout.normalize else "count"].to_numpy()
        matrix = np.zeros((size, size), values.dtype)
        matrix[layout.true, layout.predicted] = values
        if layout.normalize == "true":
            matrix[~matrix.any(axis=1)] = np.nan
        if layout.normalize == "pred":
            matrix[:, ~matrix.any(axis=0)] = np.nan
        return matrix

    @property
    def per_class(self) -> Result:
        """Each class's tp, fp, fn and tn against the rest."""
        return Result(self._per_class, self._title)

    def select(self, model: str | None = None, group: Any = None) -> "Confusion":
        """The cells of one model, one group or both."""
        where = group_keys(group, self._context.by) | ({} if model is None else {"model": model})
        rows, layout = matching(self._table, where), self._layout
        return Confusion(
            self._table.take(rows),
            self._context,
            Layout(layout.labels, layout.true[rows], layout.predicted[rows], layout.normalize),
            self._per_class.take(matching(self._per_class, where)),
        )

    def most_confused(self, top: int = 10) -> Result:
        """The `top` most frequent mistakes."""
        wrong = np.flatnonzero(self._layout.true != self._layout.predicted)
        order = np.argsort(-self._table["count"].to_numpy()[wrong], kind="stable")
        return Result(self._table.take(wrong[order[: require_whole("top", top, 1)]]), self._title)

    def plot(self, *, ax: Any = None) -> Any:
        """Draw `matrix` as a heat map, and return the axes."""
        return plot_matrix(self.matrix, self.labels, self._layout.normalize is not None, ax)

    def _view(self, most: int) -> View:
        keys = [*self._context.by, "model"]
        matrices = dict.fromkeys(
            zip(*(self._table[key][:1000].to_pylist() for key in keys), strict=True)
        )
        alike = len({tuple(labels) for labels in self._layout.labels.values()}) == 1
        size = len(self.labels)
        if (
            not alike
            or size > MOST_PRINTED_CLASSES
            or len(self) > 1000
            or len(matrices) * size > max(most, 60)
        ):
            return super()._view(most)
        named = keys if len(matrices) > 1 else []
        rows = []
        for *group, model in matrices:
            matrix = self.select(model, tuple(group) or None).matrix
            start = ["(null)" if key is None else str(key) for key in (*group, model)][: len(named)]
            rows += [
                [*start, str(label), *(f"{v:,}" if isinstance(v, int) else plain(v) for v in line)]
                for label, line in zip(self.labels, matrix.tolist(), strict=True)
            ]
        shares = {"true": "each true class", "pred": "each predicted class", "all": "all rows"}
        footer = ["Rows are true classes, and columns predicted ones."]
        footer += [f"Shares of {shares[self._layout.normalize]}."] if self._layout.normalize else []
        headers = [*named, "true", *map(str, self.labels)]
        return View(
            headers, rows, range(len(named) + 1, len(headers)), len(named), self._title, footer
        )
