"""The result of counting confusions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_in, taken
from fastevals._errors import InputError, require_whole
from fastevals._types import Array
from fastevals.results.call import derived
from fastevals.results.context import Context
from fastevals.results.plots.grids import plot_matrix
from fastevals.results.result import PRINTED_ROWS, Evaluation, Result
from fastevals.results.rounding import cell, key_text, nearest_gaps
from fastevals.results.selection import group_keys, matching, require_one
from fastevals.results.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DENSE_CLASSES = 10_000
MOST_PRINTED_CLASSES = 12
_MOST_PRINTED_CELLS = 1000
_SHARES_OF = {"true": "each true class", "pred": "each predicted class", "all": "all rows"}


@dataclass(frozen=True)
class CellPlaces:
    """Each model's classes, and each cell's place among them."""

    labels: dict[str, Sequence[Any]]
    true: Array
    predicted: Array
    normalize: str | None


class Confusion(Evaluation):
    """What `confusion` returns: a row for each pair of true and predicted classes that occurs.

    The columns are the `by` columns, model, true, predicted, count and, if normalised, share.

    >>> import fastevals as fe
    >>> cells = fe.confusion(y_true=["cat", "cat", "dog"], y_pred=["cat", "dog", "dog"])
    >>> cells.labels, cells.matrix.tolist()
    (['cat', 'dog'], [[1, 1], [0, 1]])
    >>> cells.select(model="model").most_confused(1).to_arrow()["true"].to_pylist()
    ['cat']
    >>> axes = cells.plot()
    """

    def __init__(
        self, table: pa.Table, context: Context, layout: CellPlaces, per_class: pa.Table
    ) -> None:
        super().__init__(table, context)
        self._layout, self._per_class = layout, per_class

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
        except InputError:
            raise InputError(
                "There is a matrix for each model and group. Ask for one model with no groups or, "
                "in Python, choose with .select(model=, group=)."
            ) from None
        if size > MOST_DENSE_CLASSES:
            raise InputError(
                f"A dense matrix of {size:,} classes is past the limit of {MOST_DENSE_CLASSES:,}. "
                "Use the list of cells (.to_arrow()), .per_class or .most_confused()."
            )
        layout = self._layout
        values = numbers_in(self._table["share" if layout.normalize else "count"])
        matrix = np.zeros((size, size), values.dtype)
        matrix[layout.true, layout.predicted] = values
        if layout.normalize == "true":
            matrix[~matrix.any(axis=1)] = np.nan
        if layout.normalize == "pred":
            matrix[:, ~matrix.any(axis=0)] = np.nan
        return matrix

    @property
    @derived
    def per_class(self) -> Result:
        """Each class's tp, fp, fn and tn against the rest."""
        return Result(self._per_class, self._title)

    @derived
    def select(self, model: str | None = None, group: Any = None) -> "Confusion":
        """The cells of one `model`, one `group` or both."""
        where = group_keys(group, self._context.by) | ({} if model is None else {"model": model})
        rows, layout = matching(self._table, where), self._layout
        return Confusion(
            taken(self._table, rows),
            self._context,
            replace(layout, true=layout.true[rows], predicted=layout.predicted[rows]),
            taken(self._per_class, matching(self._per_class, where)),
        )

    @derived
    def most_confused(self, top: int = 10) -> Result:
        """The `top` most frequent mistakes."""
        wrong = np.flatnonzero(self._layout.true != self._layout.predicted)
        order = np.argsort(-numbers_in(self._table["count"])[wrong], kind="stable")
        order = order[: require_whole("top", top, 1)]
        return Result(taken(self._table, wrong[order]), self._title)

    def plot(self, *, ax: Any = None) -> "Axes":
        """Draw `matrix` as a heat map, on the axes `ax` or on new ones, and return them."""
        return plot_matrix(self.matrix, self.labels, self._layout.normalize is not None, ax)

    def _listing(self, most: int, digits: int | None) -> View:
        """Matrices one below the other or, if they do not fit that form, the list of cells."""
        labels, keys = self.labels, [*self._context.by, "model"]
        alike = all(list(classes) == labels for classes in self._layout.labels.values())
        if not alike or len(labels) > MOST_PRINTED_CLASSES or len(self) > _MOST_PRINTED_CELLS:
            return super()._listing(most, digits)
        matrices = dict.fromkeys(zip(*self._table.select(keys).to_pydict().values(), strict=True))
        if len(matrices) * len(labels) > max(most, PRINTED_ROWS):
            return super()._listing(most, digits)
        shown_keys, rows = keys if len(matrices) > 1 else [], []
        for *group, model in matrices:
            matrix = self.select(model, tuple(group) or None).matrix
            names = [key_text(key) for key in (*group, model)] if shown_keys else []
            gaps = nearest_gaps(matrix.astype(float)).tolist()
            for label, counts, of_row in zip(labels, matrix.tolist(), gaps, strict=True):
                cells = map(cell, counts, repeat("count"), of_row, repeat(digits))
                rows.append([*names, str(label), *cells])
        footer = ["Rows are true classes, and columns predicted ones."]
        if self._layout.normalize:
            footer.append(f"Shares of {_SHARES_OF[self._layout.normalize]}.")
        headers = [*shown_keys, "true", *map(str, labels)]
        numeric = range(len(shown_keys) + 1, len(headers))
        return View(headers, rows, numeric, len(shown_keys), self._title, footer)
