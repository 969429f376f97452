"""Battles from any source: who met whom, and who won."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError, listing
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import distinct, warn_of_lookalikes
from fastevals.columns.column import Column
from fastevals.columns.keywords import UNNAMED_MODEL, Columns, named_columns
from fastevals.columns.slots import Slot, slots_with_groups
from fastevals.design.design import Design, pooled_design
from fastevals.evidence.base import Accumulated
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.grouping import By, T
from fastevals.inference.options import Request
from fastevals.kernels.coding.codes import take
from fastevals.passes.file_source import FileSource
from fastevals.passes.passes import (
    SOURCE_CHANGED,
    BoundRows,
    JoinedSink,
    KnownGroups,
    Reader,
    RowsInGroups,
)
from fastevals.passes.source import Rereadable
from fastevals.reading.paths import paths_of
from fastevals.runtime.blocks import LEAST_TASK_ROWS
from fastevals.runtime.pool import run
from fastevals.states.segments import Segments
from fastevals.studies._subject import opened
from fastevals.studies._without_rows import batch_settings

MOST_MODELS, MOST_PAIRS = 1000, 4_000_000
_SIDES, _OUTCOME = ("left", "right"), Slot("outcome", UNNAMED_MODEL)
_SPELLINGS = (
    "Give the left model's share of the win, as a number from 0 to 1 in every row, or else "
    "text in every row: the winner's name, the "
    'name of its column, "left", "right", or a word that starts with "tie".'
)


class Roles(NamedTuple):
    """The user's columns, by name or as values."""

    left: Any
    right: Any
    outcome: Any
    controls: dict[str, Any]

    @property
    def slots(self) -> dict[str, Slot]:
        """By the names under which they are bound as further `columns`."""
        of_controls = {f"control {name}": Slot("controls", name) for name in self.controls}
        return {side: Slot(side) for side in _SIDES} | of_controls

    @property
    def further(self) -> dict[str, Any]:
        return dict(zip(self.slots, [self.left, self.right, *self.controls.values()], strict=True))

    def columns(self, dataset: Dataset) -> list[Column]:
        """Left, right and the controls, as messages should call them."""
        bound, given = dataset.binding.under("columns"), self.further
        for name, slot in self.slots.items():
            bound[name].name = slot.title(given[name])
            bound[name].require_present()
        return list(bound.values())


class _Roster(NamedTuple):
    """What the first pass finds."""

    models: set[str]
    by: list[str]
    groups: Segments
    weight_scale: float

    @classmethod
    def of(cls, roles: Roles, by: By, dataset: Dataset) -> "_Roster":
        is_long = dataset.design.size >= LEAST_TASK_ROWS
        left, right = run(_names, roles.columns(dataset)[:2], in_parallel=is_long)
        keys, design = by.codes(dataset).keys, dataset.design
        sizes = np.ones(max(map(len, keys.values()), default=1))
        groups = Segments(list(keys.values()), sizes)
        return cls({*left, *right}, list(keys), groups, design.weight_scale)

    def joined(self, later: "_Roster") -> "_Roster":
        groups, _ = Segments.union([self.groups, later.groups], self.by)
        scale = max(self.weight_scale, later.weight_scale)
        return _Roster(self.models | later.models, self.by, groups, scale).within_limits(0)

    def within_limits(self, controls: int) -> "_Roster":
        size = len(self.models) + controls
        if size > MOST_MODELS or len(self.groups) * size**2 > MOST_PAIRS:
            raise InputError(
                f"There are at least {size:,} models and controls, in {len(self.groups):,} groups. "
                f"The limits are {MOST_MODELS:,}, and {MOST_PAIRS:,} for groups x models². Check "
                "that left and right name models, or rate fewer at a time."
            )
        return self


def _names(column: Column) -> list[str]:
    """Of the distinct values. Numbers become text, as models' names always are."""
    return list(map(str, distinct(column)))


@dataclass(eq=False)
class Battles:
    """One batch, group after group. `left` and `right` are places among all the `models`.

    `share` is the left model's of the win, and `weight` is in the scale of the whole source.
    """

    rows: RowsInGroups
    models: int
    left: Array
    right: Array
    share: Array
    controls: list[Array]

    @classmethod
    def of(cls, roles: Roles, models: list[str], known: KnownGroups, dataset: Dataset) -> "Battles":
        columns, places = roles.columns(dataset), {name: k for k, name in enumerate(models)}
        sides, outcome = columns[:2], dataset.columns[_OUTCOME]
        left, right = (_places_of(side, places) for side in sides)
        if (alone := left == right).any():
            sides[0].refuse(alone, "a model that meets itself", "Leave those battles out.")
        outcome.name = Slot("outcome").title(roles.outcome)
        share = _shares(outcome, roles, places, left, right)
        controls = [_numbers(control.rounded()) for control in columns[2:]]
        rows = known.rows_of(dataset)
        assert rows
        left, right, share, *controls = map(
            rows.frame.design.arranged, (left, right, share, *controls)
        )
        return cls(rows, len(models), left, right, share, controls)

    @property
    def design(self) -> Design:
        return self.rows.frame.design

    @lazy
    def weight(self) -> Array | None:
        weight = self.design.weight
        return (
            None if weight is None else weight * (self.design.weight_scale / self.rows.weight_scale)
        )

    @property
    def count(self) -> Array:
        return np.ones(len(self.share)) if self.design.count is None else self.design.count

    @lazy
    def mass(self) -> Array:
        return self.count if self.weight is None else self.count * self.weight

    @lazy
    def matrix(self) -> Any:
        shape = self.rows.known.design.groups, self.models
        return matrix_of(shape, self.rows.group_of_row, self.left, self.right, *self.controls)


def matrix_of(
    shape: tuple[int, ...], group: Array, left: Array, right: Array, *controls: Array
) -> Any:
    """That of the regression, for a `shape` of groups by models. It has a row for each battle.

    Each group has its own columns: one for each model, and then one for each control.
    """
    from scipy.sparse import csr_array

    (groups, models), entries = shape, 2 + len(controls)
    width = models + len(controls)
    columns, values = np.empty((len(left), entries), int), np.empty((len(left), entries))
    terms: list[Any] = [(left, 1), (right, -1), *enumerate(controls, models)]
    for entry, (place, value) in enumerate(terms):
        columns[:, entry], values[:, entry] = group * width + place, value
    starts = np.arange(0, values.size + 1, entries)
    return csr_array((values.ravel(), columns.ravel(), starts), (len(left), groups * width))


def _places_of(side: Column, places: Mapping[str, int]) -> Array:
    if not places.keys() >= set(names := _names(side)):
        raise InputError(SOURCE_CHANGED)
    return _recoded(side, [places[name] for name in names], "u4")


def _recoded(column: Column, by_value: list[Any], dtype: str) -> Array:
    """For each row, the entry of its distinct value."""
    codes, used, *_ = column.encoded
    table = np.zeros(used.max() + 1, dtype)
    table[used] = by_value
    return take(table, codes)


def _numbers(column: Column) -> Array:
    column.require_finite()
    return np.ascontiguousarray(column.numbers, float)


def _shares(
    outcome: Column, roles: Roles, places: Mapping[str, int], left: Array, right: Array
) -> Array:
    outcome.require_present()
    if outcome.dtype is not None:
        if not outcome.holds_probabilities:
            outside = (outcome.numbers < 0) | (outcome.numbers > 1)
            outcome.refuse(outside, "numbers outside [0, 1]", _SPELLINGS)
        return _numbers(outcome)
    words = _names(outcome)
    share = _recoded(outcome, [_share_in(word, roles, places) for word in words], "f8")
    if not places.keys().isdisjoint(words):
        winner = _recoded(outcome, [places.get(word, -1) for word in words], "i4")
        left_won, right_won = winner == left, winner == right
        if (unclear := (left_won & (share == 0)) | (right_won & (share == 1))).any():
            fault = "a word that names both a side and the model on the other side"
            outcome.refuse(unclear, fault, "Give the left model's share of the win instead.")
        share = np.where(left_won | right_won, left_won, share)
    if (unknown := np.isnan(share)).any():
        outcome.refuse(unknown, "values that name neither a winner nor a tie", _SPELLINGS)
    return share


def _share_in(word: str, roles: Roles, models: Mapping[str, int]) -> float:
    """The left model's, or NaN. A model may be called tiefighter, and that is then no tie."""
    for column, share in ((roles.left, 1.0), (roles.right, 0.0)):
        if isinstance(column, str) and word == column:
            return share
    if word.lower().startswith("tie") and word not in models:
        return 0.5
    return {"left": 1.0, "right": 0.0}.get(word.lower(), np.nan)


class Arena:
    """All the battles. The first pass is made at once, and finds the models and the groups.

    `whole` is None unless the rows are in memory.
    """

    def __init__(self, data: Any, roles: Roles, columns: Columns, by: Any, request: Request):
        keywords = columns | {"outcome": {UNNAMED_MODEL: roles.outcome}, "columns": roles.further}
        self.controls, self.whole = list(roles.controls), None
        data = _opened(data, roles, keywords, by, request)
        if isinstance(data, Rereadable):
            self._reader = Reader(data, batch_settings(keywords, None, by, request.interval), ())
            roster = self._passed(partial(_Roster.of, roles, By(by)), _Roster.joined, "Reading")
            self.dropped = self._reader.dropped
        else:
            dataset = Dataset(data, keywords)
            roster, self.dropped = _Roster.of(roles, By(by), dataset), dataset.dropped
        self.models = sorted(roster.within_limits(len(self.controls)).models)
        warn_of_lookalikes(self.models, "models", "Spell each one way.")
        self.keys = dict(zip(roster.by, roster.groups.keys, strict=True))
        self.shape = len(roster.groups), len(self.models)
        groups = pooled_design(roster.groups.rows, True, roster.weight_scale)
        known = KnownGroups(By(by) if self.keys else None, self.keys, groups)
        self._read = partial(Battles.of, roles, self.models, known)
        if not isinstance(data, Rereadable):
            self.whole, request = self._read(dataset), dataset.stratified(request)
        self.request, self.clustering = request, columns.get("cluster")

    def fold(self, of_batch: Callable[[Battles], T], join: Callable[[T, T], T], doing: str) -> T:
        """As `Source.fold`."""
        if self.whole:
            return of_batch(self.whole)
        read = self._read
        return self._passed(lambda dataset: of_batch(read(dataset)), join, doing)

    def _passed(self, of_rows: Callable[[Dataset], T], join: Callable[[T, T], T], doing: str) -> T:
        def of_batch(batch: BoundRows) -> T | None:
            return of_rows(batch.dataset) if batch.dataset else None

        (sink,) = self._reader.scan([partial(JoinedSink, of_batch, join)], doing)
        if sink.result is None:
            raise InputError(
                f"There are no battles to rate: {self._reader.dropped:,} were dropped."
            )
        result: T = sink.result
        return result

    def place(self, group: int) -> str:
        """For a message about one group, the words that say which."""
        keys = (f"{name} is {values[int(group)].as_py()!r}" for name, values in self.keys.items())
        return f" where {' and '.join(keys)}" if self.keys else ""

    def named(self, chosen: Array) -> str:
        return listing([self.models[place] for place in np.flatnonzero(chosen)])


def _opened(data: Any, roles: Roles, keywords: Columns, by: Any, request: Request) -> Any:
    """A Rereadable, or else rows in memory."""
    if isinstance(data, Accumulated):
        raise InputError(
            "A state does not keep who met whom, so it gives no ratings. Pass the battles "
            "themselves: a frame, or files of any length."
        )
    paths, data = paths_of(data), opened(data, keywords, None, by, request.interval)
    if not paths:
        return data
    # A text file's columns are typed by their use, and a model called 1.10 is not 1.1.
    uses = dict.fromkeys(roles.slots, "y_score") | dict.fromkeys(_SIDES, "model")
    strata = named_columns("strata", request.bootstrap.strata, "strata", has_data=True)
    slots = slots_with_groups(keywords, by) | {Slot("strata", n): c for n, c in strata.items()}
    typed = {
        slot._replace(keyword=uses[slot.name]) if slot.keyword == "columns" else slot: name
        for slot, name in slots.items()
        if isinstance(name, str)
    }
    files = FileSource(paths, keywords, by, typed)
    return files if isinstance(data, Rereadable) else files.whole()
