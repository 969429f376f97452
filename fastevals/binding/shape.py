"""A shape of data: how its columns become items, and what those offer to metrics."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.binding.classes import Classes, ignored_rows
from fastevals.binding.facts import Facts, RowFacts
from fastevals.binding.inputs import Inputs, Reads
from fastevals.columns.column import Column
from fastevals.columns.keywords import Columns, named_columns
from fastevals.columns.matrix import Matrix
from fastevals.columns.slots import MATRIX_KEYWORDS, TARGETS, Slot

if TYPE_CHECKING:  # plain rows never load it
    from fastevals.binding.gathering import Gathering

ByRow = dict[Slot, Column | Matrix]


class ByItem(NamedTuple):
    """The models' `columns` at the `items` that they share. `rows` is models by all the items."""

    columns: Mapping[Slot, Any]
    rows: Array
    items: Array


class Shape:
    """One target and one prediction a row, or a long table of those. Other shapes override steps.

    Columns are `read`, their ignored targets are found, and their gaps are `completed`. Rows that
    share a `key` are then `gathered` into one item, and each model gives `inputs` of the items.
    """

    # What messages call the keyword that chose it, and the data. Plain rows need no names.
    chosen_by: ClassVar[str] = ""
    name: ClassVar[str] = ""
    # The keywords that it has no use for, and those whose tables it takes as they were given.
    excluded: ClassVar[tuple[str, ...]] = ()
    takes_tables: ClassVar[tuple[str, ...]] = ()
    # These are found from the columns, unless the shape settles them.
    task: ClassVar[str | None] = None
    classes: ClassVar[Classes | None] = None
    default_metrics: ClassVar[tuple[str, ...]] = ()
    # Whether an ignored target keeps its row, with no weight.
    masks: ClassVar[bool] = False
    # What to try in place of an excluded keyword, a metric or a verb that does not suit it.
    other_keywords: ClassVar[str] = ""
    other_metrics: ClassVar[str] = ""
    other_verbs: ClassVar[str] = "Use evaluate or compare."

    facts: ClassVar[type[RowFacts]] = RowFacts

    def key(self, keywords: Mapping[str, Any]) -> str | None:
        """The keyword of the columns by which rows must be together, unless each is an item."""
        return None if keywords.get("item") is None and keywords.get("model") is None else "item"

    def read(self, tables: Mapping[Slot, Any], columns: ByRow, labels: Any) -> ByRow:
        return columns

    def ignoring(self, columns: ByRow, ignore: list[Any]) -> tuple[ByRow, Array | None]:
        """The columns, and the rows to leave out for their target."""
        targets = columns.get(TARGETS)
        return columns, ignored_rows(targets, ignore) if isinstance(targets, Column) else None

    def completed(self, columns: ByRow, drops: bool) -> tuple[ByRow, Array | None]:
        """The columns with any gaps filled that can be, and the rows to drop for the others."""
        gaps = [column.missing_rows() for column in columns.values()] if drops else []
        return columns, union_of(gaps)

    def gathered(self, columns: ByRow, gathering: "Gathering", drops: bool) -> ByItem:
        """It takes from `columns` any others than the models' that vary within an item."""
        items = gathering.shared_items(rows := gathering.rows_by_cell(), drops)
        return ByItem(gathering.pivoted(columns, rows, items), rows, items)

    def offers(self, facts: Facts, models: list[str]) -> list[Reads]:
        """What every model can be measured on, beside what classes and numbers offer."""
        return []

    def inputs(
        self, facts: Any, model: str, reads: Reads, threshold: Callable[[], float | None]
    ) -> Inputs | None:
        """None where they are plain columns. `threshold` is for classes that come from scores."""
        return None


class _WithClassAxis(Shape):
    """Plain rows that come from tensors. To rank every class would take several more of those."""

    default_metrics = ("log_loss", "perplexity", "accuracy")


PLAIN, WITH_CLASS_AXIS = Shape(), _WithClassAxis()


def shape_of(keywords: Mapping[str, Any], has_outputs: bool = False) -> Shape:
    """Only the values can show that a column `has_outputs`, which are several in each row.

    A job loads only the shape that it uses.
    """
    if keywords.get("outcome") is not None:
        from fastevals.binding.outcomes import Outcomes

        return Outcomes()
    if keywords.get("query") is not None:
        from fastevals.binding.queries import Queries

        return Queries()
    if has_outputs:
        from fastevals.binding.outputs import SeveralOutputs

        return SeveralOutputs()
    if keywords.get("dense") and any(keywords.get(k) is not None for k in MATRIX_KEYWORDS):
        return WITH_CLASS_AXIS
    return PLAIN


def together_by(keywords: Columns) -> list[str]:
    """The names of the columns whose equal values must share a batch. Plain rows have none."""
    if (key := shape_of(keywords).key(keywords)) is None:
        return []
    return list(named_columns(key, keywords.get(key), key, has_data=True).values())


def union_of(masks: list[Array | None]) -> Array | None:
    """None stands for a mask of no rows, here and in the answer."""
    nonempty = [mask for mask in masks if mask is not None and mask.any()]
    return reduce(np.logical_or, nonempty) if nonempty else None
