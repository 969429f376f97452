"""Finding the user's columns and deciding which rows to use."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

import numpy as np

from fastevals._errors import InputError, NoRows, require_choice
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import ignored_values
from fastevals.binding.probabilities import ranks_of_grades, require_second_decides
from fastevals.binding.shape import PLAIN, ByRow, Shape, shape_of, union_of
from fastevals.binding.weights import MOST_COUNTED_ROWS
from fastevals.columns.arrays import as_stored, as_values
from fastevals.columns.column import Column
from fastevals.columns.keywords import (
    ONLY_ARRAYS,
    Columns,
    Indexes,
    indexes_of,
    named_columns,
    require_one_order,
)
from fastevals.columns.matrix import Entry, Matrix, native_matrix
from fastevals.columns.pandas_types import with_periods_as_starts
from fastevals.columns.slots import (
    GATHERING_KEYWORDS,
    MATRIX_KEYWORDS,
    MODEL_KEYWORDS,
    NUMBER_OR_LABEL_KEYWORDS,
    NUMERIC_KEYWORDS,
    ONE_ENTRY_A_LABEL,
    TARGETS,
    Slot,
    columns_under,
    is_matrix,
    slots_of,
)
from fastevals.columns.tensors import without_tensors
from fastevals.columns.vectors import matrix_of, refuse_printed_vectors, vectors_in, width_of
from fastevals.reading.sources import Source, open_source

if TYPE_CHECKING:  # plain rows never load these
    from fastevals.binding.dense import Elements
    from fastevals.binding.gathering import Gathering
    from fastevals.binding.queries import RankedLists

MOST_ROWS = 2**31 - 1
_NONE_COMPLETE = (
    'No rows are left after missing="drop": each has a missing value in some column. '
    "Check for a column that is empty."
)
_ALL_IGNORED = "No rows are left, since every target is ignored or missing. Check ignore."
_NOT_COVERED = " For that, the Predictions or the verb must be given it in columns= too."
_PROBED_ROWS = 64
_MAY_VARY_WITHIN_ITEMS = ("columns", "proxy", "labelled")
_MAY_HOLD_NUMBERS = NUMERIC_KEYWORDS | NUMBER_OR_LABEL_KEYWORDS | {"time"}

Bound: TypeAlias = "Column | Matrix | RankedLists"


class Gathered(NamedTuple):
    """How the `rows` given became items: the `complete` ones were gathered, and `items` used.

    `dropped` counts the rows that are in none of those items. The columns `by_row` may vary within
    an item, and have all the complete rows.
    """

    rows: int
    dropped: int
    complete: Array | None
    gathering: "Gathering"
    items: Array
    by_row: dict[Slot, Column]

    def per_item(self, column: Column) -> Column:
        return self.gathering.per_item(column.at(self.complete), self.items)


@dataclass
class Binding:
    """What was `given`, of `size` rows, and the same as `bound`, cut down to the rows `kept`.

    A matrix is one thing, in the slot of its model. Its columns' slots add a label to that.
    Where the input's rows were `gathered`, a row here is one item. `ignored` marks the rows
    that were left out for their target. With a proxy, the true values have its own where they are
    missing, and `of_proxy` is the same rows with its values alone. The rows of tensors are their
    `elements`.
    """

    source: Source | None
    given: Mapping[Slot, Bound]
    size: int
    kept: Array | None
    dropped: int
    drops: bool = False
    gathered: Gathered | None = None
    ignored: Array | None = None
    indexes: Indexes = field(default_factory=dict)
    shape: Shape = PLAIN
    of_proxy: "Binding | None" = None
    elements: "Elements | None" = None

    @lazy
    def bound(self) -> dict[Slot, Bound]:
        return {slot: given.at(self.kept) for slot, given in self.given.items()}

    @property
    def slots(self) -> list[Slot]:
        """With one for each class of a matrix of probabilities."""
        slots = []
        for slot, given in self.given.items():
            if slot.keyword in MATRIX_KEYWORDS and isinstance(given, Matrix):
                slots += [Slot(slot.keyword, slot.name, label) for label in given.labels]
            else:
                slots.append(slot)
        return slots

    @lazy
    def columns(self) -> dict[Slot, Column]:
        """Every column, at the cost of cutting the matrices up."""
        columns: dict[Slot, Column] = {}
        for slot, bound in self.bound.items():
            if isinstance(bound, Matrix):
                columns |= {slot._replace(label=k): column for k, column in bound.columns.items()}
            elif isinstance(bound, Column):
                columns[slot] = bound
        return columns

    def telling_columns(self, every_label: bool) -> list[Column]:
        """Columns to hash, which differ wherever the rows do, or are likely to."""
        columns: list[Column] = []
        for bound in self.bound.values():
            if isinstance(bound, Matrix) and every_label:
                columns += bound.columns.values()
            else:
                columns.append(bound if isinstance(bound, Column) else bound.column(0))
        return columns

    def without_targets(self) -> "Binding":
        columns = {slot: column for slot, column in self.given.items() if slot.keyword != "y_true"}
        kept, dropped = _rows_to_use(columns, self.drops, self.ignored)
        return replace(self, given=columns, kept=kept, dropped=dropped)

    def under(self, keyword: str) -> dict[str, Column]:
        bound = self.bound.items()
        return {s.name: c for s, c in bound if s.keyword == keyword and isinstance(c, Column)}

    def further(self, keyword: str, argument: Any, whole: bool = False) -> dict[str, Column]:
        """Columns that a verb names later, such as `by`, on the rows kept or the `whole`."""
        if self.has_by_value(argument):
            slots = [Slot("columns", name) for name in argument]
            return {s.name: cast(Column, (self.given if whole else self.bound)[s]) for s in slots}
        columns = self._fetched(keyword, argument)
        if self.gathered:
            columns = {slot: self.gathered.per_item(column) for slot, column in columns.items()}
        return {slot.name: c if whole else c.at(self.kept) for slot, c in columns.items()}

    def has_by_value(self, names: Any) -> bool:
        """Whether, with no data to look them up in, these are names of the further `columns`."""
        if self.source is not None or type(names) is not list or not names:
            return False
        return all(type(n) is str and Slot("columns", n) in self.given for n in names)

    def _fetched(self, keyword: str, argument: Any) -> dict[Slot, Column]:
        named = named_columns(keyword, argument, keyword, self.source is not None)
        require_one_order({**self.indexes, **indexes_of({keyword: argument})})
        slots = {Slot(keyword, name): value for name, value in named.items()}
        if elements := self.elements:
            values = _read(self.source, slots)
            flat = {s: elements.flattened(s, values[s], s.title(slots[s])) for s in slots}
            return {s: elements.on_rows(_column(s, slots[s], flat[s])) for s in slots}
        columns = fetch(self.source, slots)
        rows = self.gathered.rows if self.gathered else self.size
        _require_size(columns, next(iter(self.given.values())).name, rows)
        return columns

    def values_of(self, argument: Any) -> Array:
        """A further column for a user's function, with numbers wide enough for any arithmetic."""
        column = self.by_row(argument)
        if gathered := self.gathered:
            column = gathered.gathering.per_item(column, gathered.items).at(self.kept)
        column.require_present(self.fix_for_missing(argument))
        values = column.rounded().values
        if not isinstance(values, np.ndarray):
            return np.asarray(values.to_numpy())
        return values.astype(np.result_type(values, np.int64 if values.dtype != bool else bool))

    def fix_for_missing(self, argument: Any) -> str:
        """`missing` covers a further column only if that was given with the others."""
        is_covered = type(argument) is str and Slot("columns", argument) in self.columns_by_row
        return Column.fix_for_missing + ("" if is_covered else _NOT_COVERED)

    @property
    def columns_by_row(self) -> Mapping[Slot, Any]:
        """Those that need not be alike within an item are among these, on the rows in use."""
        return self.gathered.by_row if self.gathered else self.bound

    def by_row(self, argument: Any) -> Column:
        """A further column on the rows in use, before any are gathered into items."""
        if type(argument) is str and (slot := Slot("columns", argument)) in self.columns_by_row:
            return cast(Column, self.columns_by_row[slot])
        (column,) = self._fetched("columns", {"columns": argument}).values()
        return column.at(self.gathered.complete if self.gathered else self.kept)


def bind(data: Any, keywords: Columns, keeps_targets: bool = True, pools: bool = False) -> Binding:
    """Unless it `keeps_targets`, a row with none is used too, but not one whose is ignored.

    If it `pools`, the like elements of a mask may become one counted row.
    """
    slots, dense = slots_of(keywords, data is not None), keywords.get("dense")
    if dense and not isinstance(data, Mapping | None):
        raise InputError(ONLY_ARRAYS)
    named = [argument for argument in slots.values() if isinstance(argument, str)]
    source = None if data is None else open_source(data, named, keywords)
    used = {name: data[name] for name in named if name in data} if type(data) is dict else data
    require_one_order(indexes := indexes_of({"data": used, **keywords}))
    values = _read(source, slots)
    shape, elements = shape_of(keywords, not dense and _holds_outputs(values)), None
    if keywords.get("proxy") is not None and shape.takes_tables:
        raise InputError("proxy needs one true value a row. Evaluate each label on its own.")
    if dense:
        from fastevals.binding.dense import rows_of_tensors

        names = {slot: slot.title(argument) for slot, argument in slots.items()}
        columns, elements = rows_of_tensors(
            values, names, lambda slot, flat: _column(slot, slots[slot], flat), keywords, pools
        )
    else:
        whole = (s for s in slots if s.keyword in shape.takes_tables and s.label is None)
        tables = {slot: values[slot] for slot in whole}
        apart = {slot: slots[slot] for slot in slots if slot not in tables} if tables else slots
        columns = shape.read(tables, _bound(source, apart, values), keywords.get("labels"))
    first = next(iter(columns.values()))
    _require_size(columns, first.name, len(first))
    if not (size := len(first)):
        raise NoRows(
            "There are no rows to evaluate. Check the filter or the file that they came from."
        )
    if size > MOST_ROWS:
        raise InputError(
            f"There are {size:,} rows, and the limit in memory is {MOST_ROWS:,}. "
            "Feed them to an fe.Accumulator in batches."
        )
    require_choice("missing", keywords.get("missing", "error"), ("error", "drop"))
    of_proxy = None
    if keywords.get("proxy") is not None:
        from fastevals.binding.proxies import with_and_without_truth

        columns, by_proxy = with_and_without_truth(columns, keywords)
        of_proxy = _of_rows_in_use(source, by_proxy, indexes, shape, keywords, keeps_targets)
    binding = _of_rows_in_use(source, columns, indexes, shape, keywords, keeps_targets)
    binding.of_proxy, binding.elements = of_proxy, elements
    return binding


def _of_rows_in_use(
    source: Source | None, columns: ByRow, indexes: Indexes, shape: Shape, keywords: Columns,
    keeps_targets: bool,
) -> Binding:  # fmt: skip
    size, drops = len(next(iter(columns.values()))), keywords.get("missing") == "drop"
    ignored, gathered = None, None
    if ignore := ignored_values(keywords.get("ignore")):
        columns, ignored = shape.ignoring(columns, ignore)
    if key := shape.key(keywords):
        try:
            columns, gathered = _gathered(shape, key, columns, drops, ignored)
        except NoRows as nothing:
            raise NoRows(str(nothing), size) from None
        size, ignored = len(gathered.items), None
    if not keeps_targets:
        columns.pop(TARGETS, None)
    kept, dropped = _rows_to_use(columns, drops and not gathered, ignored)
    dropped = gathered.dropped if gathered else dropped
    return Binding(source, columns, size, kept, dropped, drops, gathered, ignored, indexes, shape)


def _gathered(
    shape: Shape, key: str, given: ByRow, drops: bool, ignored: Array | None
) -> tuple[dict[Slot, Any], Gathered]:
    """The rows that share a key become one."""
    from fastevals.binding.gathering import Gathering, require_every_model

    complete = heeded = None if ignored is None else np.flatnonzero(~ignored)
    if heeded is not None and not len(heeded):
        raise NoRows(_ALL_IGNORED)
    columns, incomplete = shape.completed({s: c.at(heeded) for s, c in given.items()}, drops)
    for column in () if drops else columns.values():
        column.require_present()
    if incomplete is not None:
        if incomplete.all():
            raise NoRows(_NONE_COMPLETE)
        require_every_model(columns, incomplete)
        rows_left = np.flatnonzero(~incomplete)
        columns = {slot: column.at(rows_left) for slot, column in columns.items()}
        complete = rows_left if heeded is None else heeded[rows_left]
    gathering = Gathering.by(key, columns)
    of_models, rows, items = shape.gathered(columns, gathering, drops)
    by_item, by_row = dict(of_models), {}
    for slot, column in columns.items():
        if slot.keyword in _MAY_VARY_WITHIN_ITEMS:
            by_row[slot] = cast(Column, column)
        elif slot.keyword not in (*MODEL_KEYWORDS, *GATHERING_KEYWORDS):
            by_item[slot] = gathering.per_item(column, items)
    size = len(next(iter(given.values())))
    dropped = size - int(rows[:, items].sum())
    return by_item, Gathered(size, dropped, complete, gathering, items, by_row)


def _holds_outputs(values: Mapping[Slot, Any]) -> bool:
    """Whether the targets, as they were read, have several values a row."""
    if (targets := values.get(TARGETS)) is None:
        return any(slot.keyword == "y_true" for slot in values)
    if is_matrix(targets):
        return True
    if (vectors := vectors_in(targets, "y_true")) is None:
        return False
    present = vectors.drop_null()[:_PROBED_ROWS]
    return not len(present) or any(len(vector) != 1 for vector in present)


def fetch(source: Source | None, slots: dict[Slot, Any]) -> dict[Slot, Column]:
    """Each slot's column, from its name in `source` or from the values themselves."""
    return cast(dict[Slot, Column], _bound(source, slots, _read(source, slots)))


def _read(source: Source | None, slots: dict[Slot, Any]) -> dict[Slot, Any]:
    """Each slot's values as they are."""
    names = {slot: argument for slot, argument in slots.items() if isinstance(argument, str)}
    if source is None and names:
        slot, name = next(iter(names.items()))
        given = "" if slot.keyword == "columns" else f"{slot.keyword}="  # a metric may name it
        raise InputError(
            f"{given}{name!r} names a column, but no data was given. "
            "Pass the frame or the path first, or pass the values themselves."
        )
    read = source.read(list(names.values())) if source else {}
    return slots | {slot: read[name] for slot, name in names.items()}


def _bound(source: Source | None, slots: dict[Slot, Any], values: dict[Slot, Any]) -> ByRow:
    bound: ByRow = {}
    for (keyword, _), of_name in groupby(slots, itemgetter(0, 1)):
        if keyword in MATRIX_KEYWORDS:
            bound |= _bound_classes({slot: slots[slot] for slot in of_name}, values)
        else:
            bound |= {slot: _column(slot, slots[slot], values[slot]) for slot in of_name}
    if source and source.untyped:
        from fastevals.reading.text import typed_by_use

        columns = {slot: column for slot, column in bound.items() if isinstance(column, Column)}
        bound |= typed_by_use({s: c for s, c in columns.items() if isinstance(slots[s], str)})
    return bound


def _bound_classes(slots: dict[Slot, Any], values: dict[Slot, Any]) -> ByRow:
    """One model's probabilities or logits. A matrix, or a column of vectors, stays whole."""
    first, argument = next(iter(slots.items()))
    whole, by_class = first._replace(label=None), {slot.label: values[slot] for slot in slots}

    def title_of(label: Any) -> str:
        return (slot := whole._replace(label=label)).title(slots[slot])

    if all(isinstance(name, str) for name in slots.values()) and len(set(slots.values())) == 1:
        vectors = vectors_in(values[first], title := title_of(first.label))
        if vectors is None or width_of(vectors) == 1:
            return dict.fromkeys(slots, _column(first, argument, values[first]))
        table = matrix_of(vectors, title, len(slots), ONE_ENTRY_A_LABEL)
        return {whole: Matrix(list(by_class), title_of, native_matrix(table))}
    if (matrix := Matrix.in_place(by_class, title_of, whole.keyword == "y_logits")) is not None:
        return {whole: matrix}
    return {slot: _column(slot, slots[slot], values[slot]) for slot in slots}


def _column(slot: Slot, argument: Any, values: Any) -> Column:
    keyword, title = slot.keyword, slot.title(argument)
    if keyword == "y_score" and (pairs := _pairs_in(values, slot, title)) is not None:
        require_second_decides(pairs, title)
        values = Entry(pairs, 1)
    if isinstance(values, Entry):
        return Column(title, as_values(values.values, title), entry=values.place).rounded()
    if keyword in ("time", "columns"):
        values = with_periods_as_starts(values)
    column = Column(title, as_stored(values, title))
    if column.dtype is not None:
        return column
    if keyword in ("y_score", *MATRIX_KEYWORDS):
        refuse_printed_vectors(column)
    if keyword == "y_score":
        column = ranks_of_grades(column)
    if keyword in ("by", "model"):
        column.require_nameable()
    return column.rounded() if keyword in _MAY_HOLD_NUMBERS else column


def _pairs_in(scores: Any, slot: Slot, title: str) -> Array | None:
    """Scores may come in twos: as vectors or, for one label among several, as a matrix."""
    if slot.label is not None and is_matrix(scores) and np.shape(without_tensors(scores))[1] == 2:
        return np.asarray(without_tensors(scores))
    if (vectors := vectors_in(scores, title)) is None or width_of(vectors) == 1:
        return None
    return matrix_of(vectors, title, 2, "Pass more classes as y_proba, with labels.")


def _require_size(columns: Mapping[Slot, Bound], first: str, size: int) -> None:
    for column in columns.values():
        if len(column) != size:
            raise InputError(
                f"{column.name} has {len(column):,} rows but {first} has {size:,}. "
                "Rows pair by position, so give columns of one length."
            )


def _rows_to_use(
    given: Mapping[Slot, Bound], drop: bool, ignored: Array | None = None
) -> tuple[Array | None, int]:
    """The rows to keep, unless that is all, and how many were dropped as missing or ignored.

    A row of no weight is left out too, but does not count as dropped.
    """
    weights = columns_under(given, "sample_weight", "count")
    may_be_zero = [column for column in weights if not (column.is_float and column.extent.low > 0)]
    weightless = union_of([np.asarray(column.values) == 0 for column in may_be_zero])
    if weightless is not None and weightless.all():
        names = " or ".join(column.name for column in weights)
        raise NoRows(f"{names} is zero in every row. At least one weight must be positive.")
    incomplete = union_of([bound.missing_rows() for bound in given.values()]) if drop else None
    unused = union_of([weightless, incomplete, ignored])
    if unused is None:
        return None, 0
    lost = unused if weightless is None else unused & ~weightless
    dropped = _rows_counted(lost, *columns_under(given, "count"))
    if unused.all():
        raise NoRows(_NONE_COMPLETE if ignored is None else _ALL_IGNORED, dropped)
    return np.flatnonzero(~unused), dropped


def _rows_counted(chosen: Array, count: Column | None = None) -> int:
    """How many rows the chosen ones stand for. A missing or invalid count stands for one."""
    if count is None or (counts := np.asarray(count.values)).dtype.kind not in "iuf":
        return int(np.count_nonzero(chosen))
    counts = counts[chosen]
    return int(np.where((counts > 0) & (counts < MOST_COUNTED_ROWS), counts, 1).sum())
