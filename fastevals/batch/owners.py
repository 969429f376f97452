"""The combinations of group and cluster that a state has seen."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.columns.arrays import as_values
from fastevals.columns.encoding import encode, ranked_together


@dataclass(frozen=True, eq=False)
class Owners:
    """`keys` are the `by` columns and then the cluster's, sorted. With none, there is one owner."""

    keys: list[pa.Array]
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def joined(self, other: "Owners", names: list[str]) -> tuple["Owners", Array, Array]:
        """The owners of both, and the places there of each side's. Those keep their order."""
        columns = list(map(_joined, self.keys, other.keys, names))
        places, keys = ranks_of(columns) if columns else (np.zeros(2, np.int64), [])
        owners = Owners(keys, np.bincount(places, np.append(self.rows, other.rows)))
        return owners, places[: len(self)], places[len(self) :]


def ranks_of(columns: list[pa.Array]) -> tuple[Array, list[pa.Array]]:
    ranks, keys = ranked_together([encode(as_values(column, "A key")) for column in columns])
    return ranks.astype(np.int64), keys


def _joined(own: pa.Array, theirs: pa.Array, name: str) -> pa.ChunkedArray:
    # A column of nothing but nulls has whatever type its source guessed.
    tables = [
        pa.table({name: keys if keys.null_count < len(keys) else pa.nulls(len(keys))})
        for keys in (own, theirs)
    ]
    try:
        return pa.concat_tables(tables, promote_options="permissive")[name]
    except pa.ArrowException as error:
        raise InputError(
            f"The column {name!r} holds {own.type} in some rows and {theirs.type} in others. "
            "Give every batch one type."
        ) from error
