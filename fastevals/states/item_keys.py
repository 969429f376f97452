"""The items and models that a state has met, by which it tells an item split between updates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.binding import fetch
from fastevals.binding.shape import shape_of
from fastevals.columns.arrays import as_values
from fastevals.columns.column import Column
from fastevals.columns.encoding import ranked, ranked_together
from fastevals.columns.hashing import stable_hashes
from fastevals.columns.slots import Slot
from fastevals.reading.sources import open_source
from fastevals.states.settings import Settings
from fastevals.summaries.merging import Stored, require

MOST_KEYS = 2_000_000


@dataclass(frozen=True, eq=False)
class ItemKeys:
    """The sorted `hashes` of the keys, with those of rows that were dropped.

    Past `MOST_KEYS` they are a sample: the least ones, and the `edges`, which are the first and the
    last of each batch, where sorted rows are cut. It `was_sampled` once a merge had only that.
    """

    models: frozenset[str]
    hashes: Array
    edges: Array
    is_sample: bool = False
    was_sampled: bool = False

    @classmethod
    def of_rows(cls, data: Any, settings: Settings, may_be_split: bool = True) -> Self | None:
        """None where each row is an item."""
        if (key := shape_of(settings.keywords).key(settings.keywords)) is None:
            return None
        keywords = ("model", key) if may_be_split else ("model",)
        slots = {slot: name for slot, name in settings.slots.items() if slot.keyword in keywords}
        if not slots:
            return None
        columns = fetch(open_source(data, list(slots.values()), settings.keywords), slots)
        if not len(next(iter(columns.values()))):
            return None
        models: frozenset[str] = frozenset()
        if (column := columns.pop(Slot("model"), None)) is not None:
            models = frozenset(map(str, ranked(column.encoded)[1].drop_null().to_pylist()))
        if not columns:
            return cls(models, np.empty(0, np.int64), np.empty(0, np.int64))
        item_of_row, keys = ranked_together([column.encoded for column in columns.values()])
        hashes = stable_hashes(list(map(_as_spelled, keys)))
        is_named = np.all([np.asarray(key.is_valid()) for key in keys], axis=0)
        edges = item_of_row[[0, -1]]
        return cls(models, np.sort(hashes[is_named]), np.unique(hashes[edges[is_named[edges]]]))

    @classmethod
    def merge(cls, parts: Sequence[Self], settings: Settings) -> Self:
        hashes = np.sort(np.concatenate([part.hashes for part in parts]), kind="stable")
        _refuse_split(hashes[1:] == hashes[:-1], settings)
        edges = np.sort(np.concatenate([part.edges for part in parts]))
        of_sample = any(part.is_sample for part in parts)
        if is_sample := len(hashes) > MOST_KEYS:
            hashes = np.append(hashes[:MOST_KEYS], edges[edges > hashes[MOST_KEYS - 1]])
        was_sampled = any(part.was_sampled for part in parts) or (of_sample and len(parts) > 1)
        models = frozenset().union(*(part.models for part in parts))
        return cls(models, hashes, edges, is_sample or of_sample, was_sampled)

    def require_apart(self, later: Self, settings: Settings) -> None:
        """As a merge would, in time that follows the `later` keys alone."""
        if len(self.hashes):
            nearest = self.hashes.take(self.hashes.searchsorted(later.hashes), mode="clip")
            _refuse_split(nearest == later.hashes, settings)

    def stored(self) -> Stored:
        facts = {"is_sample": self.is_sample, "was_sampled": self.was_sampled}
        arrays = {"hashes": self.hashes, "edges": self.edges}
        return Stored({"models": sorted(self.models), **facts}, arrays)

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        facts, arrays = stored
        hashes, edges = (arrays[k].astype(np.int64, casting="no") for k in ("hashes", "edges"))
        require((hashes[1:] > hashes[:-1]).all(), "its items")
        models = frozenset(map(str, facts["models"]))
        return cls(models, hashes, edges, bool(facts["is_sample"]), bool(facts["was_sampled"]))


def _as_spelled(keys: pa.Array) -> Column:
    """One file may read the key 7 as a number, and another as text."""
    is_number = pa.types.is_integer(keys.type) or pa.types.is_floating(keys.type)
    return Column("item", as_values(keys.cast(pa.string()) if is_number else keys, "item"))


def _refuse_split(are_repeated: Array, settings: Settings) -> None:
    if repeated := np.count_nonzero(are_repeated):
        key = shape_of(settings.keywords).key(settings.keywords)
        raise InputError(
            f"{repeated:,} of the values of {key} have rows in more than one update, and a state "
            f"does not keep the earlier rows. Give one update all the rows of each {key}, from "
            "every model, or pass the rows or their files to the verb itself. If each update "
            f"numbers its own from the start, add a column that tells the updates apart to {key}."
        )
