"""A matrix of rows by labels, bound as one thing and cut into columns only on demand."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.columns.arrays import native
from fastevals.columns.column import Column
from fastevals.kernels.classes.matrices import rows_with_nan, transposed
from fastevals.runtime.blocks import LEAST_TASK_ROWS
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run


def native_matrix(values: Array) -> Array:
    """It keeps Fortran's order."""
    return native(values.T).T if values.flags.f_contiguous else native(values)


@dataclass(slots=True, eq=False)
class Entry:
    """One column of the user's matrix. Unlike a slice, it leads back to the whole."""

    matrix: Array
    place: int

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def values(self) -> Array:
        return self.matrix[:, self.place]


@dataclass(frozen=True, eq=False)
class Matrix:
    """`values` are native numbers, contiguous in C's order or Fortran's.

    `name_of` gives what messages call a label's column. `parts` are the columns that the matrix
    was put together from, if it was.
    """

    labels: Sequence[Any]
    name_of: Callable[[Any], str]
    values: Array
    origins: Array | None = None
    parts: Sequence[Column] | None = None

    @classmethod
    def in_place(
        cls, entries: Mapping[Any, Any], name_of: Callable[[Any], str], keeps_halves: bool
    ) -> "Matrix | None":
        """The matrix of floats whose columns these all are, in order, if there is one.

        Kernels cannot read float16, so whoever `keeps_halves` widens them a block at a time.
        """
        first = next(iter(entries.values()))
        if not isinstance(first, Entry) or first.matrix.shape[1:] != (len(entries),):
            return None
        values = first.matrix
        if np.ma.isMaskedArray(values) or values.dtype.kind != "f":
            return None
        for place, entry in enumerate(entries.values()):
            if not isinstance(entry, Entry) or entry.matrix is not values or entry.place != place:
                return None
        is_kept = keeps_halves and values.dtype == np.float16 and values.flags.c_contiguous
        return cls(list(entries), name_of, np.asarray(values) if is_kept else native_matrix(values))

    @classmethod
    def of_columns(cls, by_label: Mapping[Any, Column], as_floats: bool = True) -> "Matrix":
        parts = list(by_label.values())
        numbers = [c.values if isinstance(c.values, np.ndarray) else c.numbers for c in parts]
        dtypes = {values.dtype for values in numbers}
        as_given = dtypes == {np.dtype(np.float32)} or not as_floats
        by_column = empty(
            (len(parts), len(parts[0])), np.result_type(*dtypes) if as_given else float
        )
        long = len(parts[0]) >= LEAST_TASK_ROWS // 4
        run(lambda k: np.copyto(by_column[k], numbers[k]), range(len(parts)), in_parallel=long)
        names = {label: column.name for label, column in by_label.items()}
        return cls(list(by_label), names.__getitem__, by_column.T, parts[0].origins, parts)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def name(self) -> str:
        return self.name_of(self.labels[0])

    def at(self, rows: Array | None) -> "Matrix":
        if rows is None:
            return self
        origins = rows if self.origins is None else self.origins[rows]
        return replace(self, values=self._taken(rows), origins=origins, parts=None)

    def _taken(self, rows: Array) -> Array:
        values = self.values
        return values.take(rows, 0) if values.flags.c_contiguous else values.T.take(rows, 1).T

    def differs_from(self, rows: Array) -> Array:
        """For each row, whether it is unlike its counterpart among `rows`."""
        return np.asarray((self.values != self._taken(rows)).sum(axis=1)).ravel() > 0

    def missing_rows(self) -> Array:
        is_float = self.values.dtype.kind == "f"
        return rows_with_nan(self.values) if is_float else np.zeros(len(self), bool)

    def require_present(self) -> None:
        if self.missing_rows().any():
            for place in range(len(self.labels)):
                self.column(place).require_present()

    def column(self, place: int) -> Column:
        """Just one, without the cost of `columns`."""
        if self.parts:
            return self.parts[place]
        values = native(self.values[:, place])
        return Column(self.name_of(self.labels[place]), values, self.origins)

    @lazy
    def by_column(self) -> Array:
        return transposed(native_matrix(np.asarray(self.values)))

    @lazy
    def columns(self) -> dict[Any, Column]:
        if self.parts:
            return dict(zip(self.labels, self.parts, strict=True))
        return {
            label: Column(self.name_of(label), values, self.origins)
            for label, values in zip(self.labels, self.by_column, strict=True)
        }


class SparseMatrix(Matrix):
    """`values` are SciPy's compressed rows, in canonical form. Only single columns get dense."""

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def _taken(self, rows: Array) -> Array:
        return self.values[rows]

    def missing_rows(self) -> Array:
        return np.asarray(np.isnan(self.values.sum(axis=1))).ravel()

    @lazy
    def _compressed_columns(self) -> Any:
        return cast(Any, self.values).tocsc()

    def column(self, place: int) -> Column:
        values = self._compressed_columns[:, [place]].toarray().ravel()
        return Column(self.name_of(self.labels[place]), values, self.origins)

    @lazy
    def columns(self) -> dict[Any, Column]:
        return {label: self.column(place) for place, label in enumerate(self.labels)}
