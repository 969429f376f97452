"""The shape of rows that are ranked against each other, in a list for each model and query."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastevals._errors import InputError, NoRows
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.facts import Facts, RowFacts
from fastevals.binding.gathering import Gathering
from fastevals.binding.inputs import RANKED_LISTS, Inputs, Reads
from fastevals.binding.shape import ByItem, ByRow, Shape
from fastevals.columns.column import Column
from fastevals.columns.encoding import ranked_together
from fastevals.columns.slots import MODEL_KEYWORDS, TARGETS, Slot, columns_under
from fastevals.kernels.coding.codes import compact, joined, take
from fastevals.kernels.ranking.lists import (
    Gain,
    Relevant,
    find_relevant,
    grouped_lists,
    lists_in_place,
    place_relevant,
)
from fastevals.reading.sources import RELEVANT

# For the grade of a row that was not judged, and the score of one that was not retrieved.
_STAND_INS = {"y_true": 0.0, "y_score": -np.inf}
_GIVE_STAND_INS = (
    "Give a grade of 0 to a row that was not judged, and a score of -inf to one that was not "
    'retrieved. missing="drop" does both.'
)
_GRADED, _RELEVANT = Slot("graded"), Slot("columns", RELEVANT)


@dataclass(frozen=True, eq=False)
class Placings:
    """Where the rows of each kind stand in their lists, which lie one after another at `offsets`.

    Rows that are `gaining` have a grade above 0. They are the relevant ones, and all rows are
    graded, unless some are `marked` as such.
    """

    gaining: Relevant
    scores: Array
    offsets: Array
    marked: Mapping[Slot, Array]

    @lazy
    def relevant(self) -> Relevant:
        return self._placed(self.marked[_RELEVANT]) if _RELEVANT in self.marked else self.gaining

    @lazy
    def graded(self) -> Relevant | None:
        return self._placed(self.marked[_GRADED]) if _GRADED in self.marked else None

    @lazy
    def retrieved(self) -> Array:
        """How many rows of each list were."""
        return np.add.reduceat(self.scores > -np.inf, self.offsets[:-1], dtype=np.int64)

    def _placed(self, marks: Array) -> Relevant:
        rows = find_relevant(marks.astype(float), self.offsets)
        return place_relevant(rows, self.scores, self.offsets)


@dataclass(frozen=True, eq=False)
class RankedLists:
    """One model's list for each query, as its number among all those that are `placed`."""

    name: str
    placed: Placings
    lists: Array

    def __len__(self) -> int:
        return len(self.lists)

    def at(self, rows: Array | None) -> "RankedLists":
        return self if rows is None else replace(self, lists=self.lists[rows])

    def column(self, place: int) -> Column:
        """How many pairs each list has in order, which is exact however its rows come."""
        return Column(self.name, self.placed.gaining.gains(Gain.OUTRANKED)[self.lists])

    def missing_rows(self) -> None:
        return None

    def require_present(self) -> None:
        """The rows were checked as they were gathered."""


@dataclass(eq=False, kw_only=True)
class ListInputs(Inputs):
    """The one column has each query's list, as its number among those that are `placed`."""

    placed: Placings


class Queries(Shape):
    chosen_by, name, task = "query", "queries", "ranking"
    excluded = ("task", "positive", "labels", "threshold")
    default_metrics = ("ndcg(10)", "mrr", "map")
    other_metrics = " With query, ask for the metrics of queries, such as ndcg(10) or query_auc."

    def key(self, keywords: Mapping[str, Any]) -> str:
        return "query"

    def completed(self, columns: ByRow, drops: bool) -> tuple[ByRow, Array | None]:
        """The columns with their gaps filled, and the rows to drop, which are always whole lists.

        To take one row out of a list would lift those below it. So, as in trec_eval, a row with no
        grade keeps its place and is not relevant, and a row with no score was not retrieved.
        """
        if not drops:
            for given in columns_under(columns, *_STAND_INS):
                given.require_present(_GIVE_STAND_INS)
            return columns, None
        gaps = {slot: rows for slot, c in columns.items() if (rows := c.missing_rows()) is not None}
        if not gaps:
            return columns, None
        query_of_row, list_of_row = _codes(columns, "query"), _codes(columns, "query", "model")
        filled, dropped = dict(columns), np.zeros(len(query_of_row), bool)
        for slot, missing in gaps.items():
            if slot.keyword in _STAND_INS and isinstance(column := columns[slot], Column):
                if missing.all():
                    raise NoRows(
                        f"{column.name} has only missing values (null or NaN). Check the column."
                    )
                dropped |= ~_in_any_row(~missing, list_of_row)
                filled[slot] = _filled(column, missing, _STAND_INS[slot.keyword])
                if slot == TARGETS:
                    filled[_GRADED] = Column(column.name, ~missing)
            else:
                dropped |= _in_any_row(missing, query_of_row)
        return filled, dropped if dropped.any() else None

    def gathered(self, columns: ByRow, gathering: Gathering, drops: bool) -> ByItem:
        """Each model's list for each query. Rows that already lie together are not moved."""
        runs, cells = gathering.runs, math.prod(gathering.shape)
        in_place = None if runs is None else lists_in_place(gathering.cell_of_run, runs, cells)
        lists = in_place or grouped_lists(gathering.cell_of_row, cells)
        queries = gathering.shared_items(rows := lists.sizes.reshape(gathering.shape), drops)
        grades, scored = _grades_and_scores(columns)
        _require_distinct_items(columns, gathering)
        list_of_cell = lists.list_of_code.reshape(gathering.shape)[:, queries]
        in_order = (lambda values: values) if lists.rows is None else lambda v: take(v, lists.rows)
        relevant, by_model = find_relevant(in_order(grades.numbers), lists.offsets), {}
        if not relevant.are_grades_valid:
            grades.require_finite()
            grades.require_at_least(0, "negative grades", "Give 0 to a row that is not relevant.")
        marks = {slot: columns.pop(slot) for slot in (_GRADED, _RELEVANT) if slot in columns}
        marked = {slot: in_order(c.numbers) for slot, c in marks.items() if isinstance(c, Column)}
        for slot, scores in scored.items():
            scores.require_exact_as_float()
            floats = in_order(scores.numbers if scores.is_float else scores.numbers.astype(float))
            gaining = place_relevant(relevant, floats, lists.offsets)
            _require_same_grades(gaining, list_of_cell, gathering, queries)
            placed = Placings(gaining, floats, lists.offsets, marked)
            for model, its_lists in zip(gathering.names_of(slot), list_of_cell, strict=True):
                by_model[Slot("y_score", model)] = RankedLists(scores.name, placed, its_lists)
        del columns[TARGETS]
        return ByItem(by_model, rows, queries)

    def offers(self, facts: Facts, models: list[str]) -> list[Reads]:
        return [RANKED_LISTS]

    def inputs(
        self, facts: RowFacts, model: str, reads: Reads, threshold: Callable[[], float | None]
    ) -> Inputs:
        ranked: RankedLists = facts.bound[Slot("y_score", model)]
        return ListInputs(lambda: (ranked.lists,), placed=ranked.placed)


def _codes(columns: ByRow, *keywords: str) -> Array:
    return ranked_together([column.encoded for column in columns_under(columns, *keywords)])[0]


def _in_any_row(marked: Array, codes: Array) -> Array:
    """For each row, whether any that has its code is marked."""
    return np.asarray(np.bincount(codes, marked)[codes] > 0)


def _filled(column: Column, missing: Array, stand_in: float) -> Column:
    present = column.at(np.flatnonzero(~missing))
    present.require_exact_as_float()
    values = np.full(len(column), stand_in)
    values[~missing] = present.numbers
    return Column(column.name, values, column.origins)


def _grades_and_scores(columns: ByRow) -> tuple[Column, dict[Slot, Column]]:
    grades = columns.get(TARGETS)
    predictions = {slot: c for slot, c in columns.items() if slot.keyword in MODEL_KEYWORDS}
    scored = {s: c for s, c in predictions.items() if s.keyword == "y_score" and type(c) is Column}
    if not isinstance(grades, Column) or len(scored) < len(predictions):
        raise InputError(
            "With query, y_true is one column of relevance grades and y_score is what ranks the "
            "rows. Pass both, and no other predictions."
        )
    return grades, scored


def _require_distinct_items(columns: ByRow, gathering: Gathering) -> None:
    if not (items := columns_under(columns, "item")):
        return
    codes, keys = ranked_together([column.encoded for column in items])
    pairs = joined((gathering.cell_of_row, math.prod(gathering.shape)), (codes, len(keys[0])))
    _, pair_of_row = compact(*pairs)
    if (repeated := np.bincount(pair_of_row)[pair_of_row] > 1).any():
        fix = "A model ranks an item once for each query, so remove the repeats."
        items[0].refuse(repeated, "values that repeat within a query", fix)


def _require_same_grades(
    placed: Relevant, list_of_cell: Array, gathering: Gathering, queries: Array
) -> None:
    """A model that left a relevant row out would be held to an easier standard than the others."""
    if len(list_of_cell) == 1:
        return
    counts, ideals = np.diff(placed.offsets)[list_of_cell], placed.ideal_gains()[list_of_cell]
    differs = (counts != counts[0]) | ~np.isclose(ideals, ideals[0], rtol=1e-9, atol=0)
    if differs.any():
        model = int(differs.any(axis=1).argmax())
        raise InputError(
            f"The models {gathering.models[0]!r} and {gathering.models[model]!r} have different "
            f"relevant rows for the queries {gathering.named(queries[differs[model]])}. Give each "
            "model every relevant row, with a y_score of -inf where it did not retrieve it."
        )
