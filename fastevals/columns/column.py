"""One bound column, with the checked views that the engine takes of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import pyarrow as pa

from fastevals._arrow import times_in
from fastevals._errors import BadRows, InputError
from fastevals._lazy import deferrable, lazy
from fastevals._rules import is_spelled
from fastevals._types import Array
from fastevals.columns.arrays import Values, as_values, is_ordered, is_text, missing_rows, select
from fastevals.columns.decimals import exact_numbers, is_decimal, nearest_floats
from fastevals.columns.encoding import Encoded, encode
from fastevals.kernels.coding.chunks import Chunks
from fastevals.kernels.coding.keys import Extent, extent

_FIRST_DAY, _END_OF_LAST_DAY = np.datetime64("0001-01-01"), np.datetime64("10000-01-01")
TO_PROBABILITIES = (
    "Convert them first: logits need a sigmoid or a softmax. With a column per class, pass them "
    "as y_logits."
)


@dataclass(eq=False)
class Column:
    """`name` is what messages call it. `origins` are the input's row numbers, if rows were cut.

    `decimals` are what the values were rounded from, and `entry` is their place in a vector.
    `values` may be given as `Chunks`, which are joined only if something reads them whole.
    """

    name: str
    values: deferrable[Values] = deferrable()
    origins: Array | None = None
    decimals: pa.ChunkedArray | None = field(default=None, kw_only=True)
    entry: int | None = field(default=None, kw_only=True)

    fix_for_missing: ClassVar[str] = (
        "If they stand for a value, such as 0, fill them in. If they are unknown, leave "
        'those rows out with missing="drop".'
    )
    fix_for_scores: ClassVar[str] = TO_PROBABILITIES
    fix_for_fractions: ClassVar[str] = (
        "Pass probabilities as y_score, which takes a threshold; for numbers use "
        'task="regression"; or, if these really are classes, list them in labels.'
    )

    @property
    def stored(self) -> Values:
        """The values, without joining their chunks."""
        return self.__dict__["values"]

    def __len__(self) -> int:
        return len(self.stored)

    @lazy
    def dtype(self) -> np.dtype[Any] | None:
        """None unless the values are numbers or booleans, with no null."""
        return self.stored.dtype if isinstance(self.stored, np.ndarray | Chunks) else None

    @lazy
    def is_float(self) -> bool:
        return (dtype := self.dtype) is not None and dtype.kind == "f"

    def at(self, rows: Array | None) -> "Column":
        if rows is None:
            return self
        decimals = None if self.decimals is None else self.decimals.take(rows)
        values = self.stored[rows] if self.dtype is not None else select(self.values, rows)
        origins = rows if self.origins is None else self.origins[rows]
        return Column(self.name, values, origins, decimals=decimals, entry=self.entry)

    def differs_from(self, rows: Array) -> Array:
        """For each row, whether it is unlike its counterpart among `rows`."""
        codes = self.encoded.codes
        return np.asarray(codes != codes[rows])

    def rounded(self) -> Self:
        """With decimals as the nearest floats. As classes, they are still told apart exactly."""
        if self.dtype is not None or not is_decimal(self.values):
            return self
        return replace(self, values=nearest_floats(self.values), decimals=self.values)

    def refuse(self, bad: Array, what: str, fix: str) -> NoReturn:
        """Raise for the rows marked `bad`, naming the first."""
        row, count = int(bad.argmax()), int(np.count_nonzero(bad))
        cell = self.values[row]
        value = cell.item() if isinstance(self.values, np.ndarray) else cell.as_py()
        raise BadRows(
            column=self.name,
            fault=what,
            where=f"{count:,} of {len(self):,} rows",
            value="null" if value is None else repr(value),
            row=row if self.origins is None else int(self.origins[row]),
            fix=fix,
        ).error()

    def rows_spelled(self, text: str) -> Array:
        """Which rows have the value that a formula's pick writes so."""
        is_picked = [is_spelled(value, text) for value in self.encoded.values.tolist()]
        return self.encoded.recoded(is_picked, 2) > 0

    def missing_rows(self) -> Array | None:
        return missing_rows(self.values)

    def require_present(self, fix: str = "") -> None:
        if self.dtype is not None and not self.is_float:
            return
        if self.is_float and not (math.isnan(self.extent.low) or math.isnan(self.extent.high)):
            return  # a NaN would be at one end of the extent
        if (missing := missing_rows(self.values)) is not None:
            self.refuse(missing, "missing values (null or NaN)", fix or self.fix_for_missing)

    def require_finite(self) -> None:
        self.require_present()
        if self.is_float and (math.isinf(self.extent.low) or math.isinf(self.extent.high)):
            self.refuse(
                np.isinf(self.values), "infinite values", "Only finite numbers can be used."
            )

    def require_discrete(self) -> None:
        if self.is_float and np.any(np.asarray(self.encoded.values) % 1):
            self.require_finite()
            fault = "continuous values where classes are needed"
            self.refuse(self.values % 1 != 0, fault, self.fix_for_fractions)

    def require_nameable(self) -> None:
        """Arrow's dates reach further than Python's, as DuckDB's 'infinity' does."""
        kind = self.values.type if self.dtype is None else None
        if kind is None or not (pa.types.is_date(kind) or pa.types.is_timestamp(kind)):
            return
        times = times_in(self.values)
        if np.datetime_data(times.dtype)[0] == "ns":  # which spans only the years 1677 to 2262
            return
        if _is_beyond_python(times).any():
            times = self.values.to_numpy()
            replace(self, values=pa.chunked_array([times.astype(str)])).refuse(
                _is_beyond_python(times),
                "dates outside the years 1 to 9999, such as a database's 'infinity',",
                "Make those null, which is a group of its own, or convert the column to text.",
            )

    @property
    def declared_order(self) -> list[str] | None:
        """All the categories, used or not, if they are ordered."""
        has_order = self.dtype is None and is_ordered(self.values)
        declared = self.encoded.declared if has_order else None
        return None if declared is None else list(declared.to_pylist())

    @lazy
    def is_binary(self) -> bool:
        """Whether every value is 0 or 1."""
        if not self.holds_probabilities:
            return False
        return not self.is_float or np.count_nonzero(self.numbers) == (self.numbers == 1).sum()

    def require_at_least(self, least: float, what: str, fix: str, strictly: bool = False) -> None:
        below = np.less_equal if strictly else np.less
        if below(self.extent.low, least):
            self.refuse(below(self.numbers, least), what, fix)

    def require_exact_as_float(self) -> None:
        is_wide = self.numbers_in_place.dtype == np.int64
        if is_wide and max(-self.extent.low, self.extent.high) > 2**53:
            self.refuse(
                (self.numbers > 2**53) | (self.numbers < -(2**53)),
                "integers past 2**53, which float64 would round,",
                "Subtract a common offset, or convert to float to accept the rounding.",
            )

    @property
    def holds_probabilities(self) -> bool:
        self.require_present()
        return bool(self.extent.low >= 0 and self.extent.high <= 1)

    def require_probabilities(self) -> None:
        if not self.holds_probabilities:
            self.refuse(
                (self.numbers < 0) | (self.numbers > 1),
                "values outside [0, 1], which are not probabilities,",
                self.fix_for_scores,
            )

    @lazy
    def numbers(self) -> Array:
        """The values in one of the few types that the kernels are compiled for."""
        values = self.values
        if not isinstance(values, np.ndarray):
            self.require_present()
            contents = "text" if is_text(values.type) else f"{values.type} values"
            self.refuse(
                np.ones(len(self), bool),
                f"{contents} where numbers are needed",
                "Convert it to numbers or, if these are classes, ask for class metrics.",
            )
        if values.dtype.kind == "f" or values.dtype in (np.int32, np.int64):
            return values
        if values.dtype == np.uint64 and values.max() >= 2**63:
            self.refuse(values >= 2**63, "integers past 2**63", "Shift or scale them down.")
        return values.astype(np.int32 if values.itemsize < 4 else np.int64)

    @property
    def numbers_in_place(self) -> Array | Chunks:
        is_usual = self.is_float or self.dtype in (np.int32, np.int64)
        return self.stored if is_usual else self.numbers

    @lazy
    def extent(self) -> Extent:
        return extent(self.numbers_in_place)

    @lazy
    def encoded(self) -> Encoded:
        if self.decimals is None or self.decimals.null_count:
            return encode(self.stored)
        encoded = encode(self.decimals)
        if (labels := exact_numbers(pa.chunked_array([encoded.values]))) is None:
            raise InputError(
                f"{self.name} holds decimals with too many digits to be classes. Convert them to "
                'text or, if they are numbers, use task="regression".'
            )
        return encoded._replace(values=labels)


def columns_of(keys: Sequence[pa.Array]) -> list[Column]:
    return [Column("A key", as_values(column, "A key")) for column in keys]


def _is_beyond_python(times: Array) -> Array:
    return (times < _FIRST_DAY) | (times >= _END_OF_LAST_DAY)
