"""Rows that are gathered into items: what a long table's models answered, or queries."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, NoRows, listing
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import warn_of_lookalikes
from fastevals.columns.arrays import is_ordered, is_text
from fastevals.columns.column import Column
from fastevals.columns.encoding import ranked, ranked_together
from fastevals.columns.matrix import Matrix
from fastevals.columns.slots import MODEL_KEYWORDS, Slot, columns_under
from fastevals.kernels.coding.codes import joined, take
from fastevals.kernels.ranking.lists import run_offsets

OfRows = TypeVar("OfRows", bound=Column | Matrix)
_MOST_CELLS_A_ROW, _FEW_CELLS = 100, 1_000_000


@dataclass(frozen=True, eq=False)
class Gathering:
    """Items are numbered in the order of their `keys`, so the order of the rows never matters.

    `noun` is "item" or "query". A cell is one model's rows of one item. Without a column of
    models there are no `models`, and a cell is an item. Where a cell's rows mostly lie together,
    `runs` has their offsets, and only one row of each is coded. Otherwise each row is a run.
    """

    noun: str
    item_of_run: Array
    keys: list[pa.Array]
    models: list[str]
    model_of_run: Array | None
    runs: Array | None
    models_by_name: bool = False  # and not in an order that their column declares

    @classmethod
    def by(cls, noun: str, columns: Mapping[Slot, Column | Matrix]) -> "Gathering":
        of_item, of_model = columns_under(columns, noun), columns_under(columns, "model")
        if not of_item:
            raise InputError(
                "model names each row's model, so item must name the column that says what the row "
                "answered. Models are paired by it."
            )
        named = [*of_item, *of_model]
        runs = run_offsets(
            *(c.values if isinstance(c.values, np.ndarray) else c.encoded.codes for c in named)
        )
        heads = None if runs is None else runs[:-1]
        items, keys = ranked_together([column.at(heads).encoded for column in of_item])
        for values in keys:
            plural = "queries" if noun == "query" else "items"
            warn_of_lookalikes(_maybe_alike(values), plural, "Spell each one way.")
        if not of_model:
            return cls(noun, items, keys, [], None, runs)
        for keyword in MODEL_KEYWORDS:
            if len({slot.name for slot in columns if slot.keyword == keyword}) > 1:
                raise InputError(
                    f"{keyword} names several models, and so does the column given as model. "
                    f"Give {keyword} one column, or leave model out."
                )
        model_of_run, names = ranked(of_model[0].at(heads).encoded)
        models = list(map(str, names.to_pylist()))
        warn_of_lookalikes(models, "models", "Spell each one way.")
        if len(models) * len(keys[0]) > max(_MOST_CELLS_A_ROW * len(named[0]), _FEW_CELLS):
            raise InputError(
                f"{len(models):,} models share almost none of the {len(keys[0]):,} values of "
                f"{noun}. Check that model and {noun} name the right columns."
            )
        by_name = not is_ordered(of_model[0].values)
        return cls(noun, items, keys, models, model_of_run, runs, by_name)

    def __len__(self) -> int:
        return len(self.keys[0])

    @property
    def shape(self) -> tuple[int, int]:
        """That of the cells: models by items."""
        return max(len(self.models), 1), len(self)

    @lazy
    def cell_of_run(self) -> Array:
        if self.model_of_run is None:
            return self.item_of_run
        return joined((self.model_of_run, len(self.models)), (self.item_of_run, len(self)))[0]

    def _by_row(self, by_run: Array) -> Array:
        return by_run if self.runs is None else by_run.repeat(np.diff(self.runs))

    @lazy
    def cell_of_row(self) -> Array:
        return self._by_row(self.cell_of_run)

    @lazy
    def item_of_row(self) -> Array:
        return self._by_row(self.item_of_run)

    def named(self, items: Array) -> str:
        columns = [key.take(items[:5]).to_pylist() for key in self.keys]
        names = [key[0] if len(key) == 1 else key for key in zip(*columns, strict=True)]
        return listing(names) + ", ..." * (len(items) > len(names))

    def names_of(self, slot: Slot) -> list[str]:
        """The models that have their predictions in this slot."""
        return self.models or [slot.name]

    def rows_by_cell(self, weights: Array | None = None) -> Array:
        """Models by items: the number of rows, or the sum of their `weights`."""
        models, items = self.shape
        return np.bincount(self.cell_of_row, weights, models * items).reshape(models, items)

    def pivoted(
        self, columns: Mapping[Slot, OfRows], rows_by_cell: Array, items: Array
    ) -> dict[Slot, OfRows]:
        """Each model's own columns at these `items`, from those that have all the models' rows."""
        if len(repeated := np.flatnonzero(rows_by_cell.max(axis=0) > 1)):
            raise InputError(
                f"A model has several rows for {len(repeated):,} of the items: "
                f"{self.named(repeated)}. Only outcomes are averaged as samples. Remove the "
                "repeats, or add the column that tells them apart to item."
            )
        row_of_cell = np.zeros(self.shape, np.uint32)
        row_of_cell.ravel()[self.cell_of_row] = np.arange(len(self.cell_of_row))
        return {
            slot._replace(name=model): cast(OfRows, column.at(its_rows[items]))
            for slot, column in columns.items()
            if slot.keyword in MODEL_KEYWORDS
            for model, its_rows in zip(self.names_of(slot), row_of_cell, strict=True)
        }

    def shared_items(self, rows_by_cell: Array, drops: bool) -> Array:
        """Those that every model has."""
        is_shared = rows_by_cell.all(axis=0)
        if is_shared.all() or (drops and is_shared.any()):
            return np.flatnonzero(is_shared)
        model = int(rows_by_cell.all(axis=1).argmin())
        lacking = np.flatnonzero(rows_by_cell[model] == 0)
        fix = 'Add the rows, or keep only what every model has with missing="drop".'
        if not is_shared.any():
            fix = f"No {self.noun} has every model. Check the column, or evaluate each on its own."
        raise (NoRows if drops else InputError)(
            f"The model {self.models[model]!r} has no row for {len(lacking):,} of the "
            f"{len(self):,} values of {self.noun}: {self.named(lacking)}. {fix}"
        )

    @lazy
    def first_rows(self) -> Array:
        examples = np.empty(len(self), np.uint32)
        examples[self.item_of_row[::-1]] = np.arange(len(self.item_of_row), dtype=np.uint32)[::-1]
        return examples

    def per_item(self, of_rows: OfRows, items: Array) -> OfRows:
        """The one value that each of these items has in all its rows."""
        counterparts = take(self.first_rows, self.item_of_row)
        if len(rows := np.flatnonzero(of_rows.differs_from(counterparts))):
            items = np.unique(self.item_of_row[rows])
            raise InputError(
                f"{of_rows.name} varies within {len(items):,} of the {len(self):,} values of "
                f"{self.noun}: {self.named(items)}. The {self.noun} is the unit, so give all its "
                f"rows one value, or name this column as a part of {self.noun} too."
            )
        return cast(OfRows, of_rows.at(self.first_rows[items]))


def require_every_model(columns: Mapping[Slot, Column | Matrix], incomplete: Array) -> None:
    """A model with no complete row would vanish from the results."""
    if not isinstance(models := columns.get(Slot("model")), Column):
        return
    codes, names = ranked(models.encoded)
    is_lost = np.bincount(codes[~incomplete], minlength=len(names)) == 0
    if lost := names.filter(is_lost).drop_null().to_pylist():
        raise NoRows(
            f'Every row of {listing(lost)} in {models.name} has a missing value, so missing="drop" '
            "leaves nothing of it. Fill those rows in, or take them out of the table."
        )


def _maybe_alike(keys: pa.Array) -> list[str]:
    """The few among millions of keys that are equal to another, but for case or Unicode form."""
    import pyarrow.compute as pc

    if not is_text(keys.type):
        return []
    keys = keys.cast(pa.string())
    if pc.all(pc.string_is_ascii(keys)).as_py() and pc.ascii_lower(keys).equals(keys):
        return []
    distinct = keys.unique().drop_null()
    folded = pc.utf8_lower(pc.utf8_normalize(distinct, "NFKD"))
    codes = folded.dictionary_encode().indices.to_numpy()
    return list(distinct.filter(np.bincount(codes)[codes] > 1).to_pylist())
