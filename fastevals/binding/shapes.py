"""Which shape the data has. A job loads only the one that it uses."""

from collections.abc import Mapping
from typing import Any

from fastevals.binding.shape import Shape
from fastevals.columns.keywords import Columns, named_columns

PLAIN = Shape()


def shape_of(keywords: Mapping[str, Any], has_outputs: bool = False) -> Shape:
    """Only the values can show that a column `has_outputs`, which are several in each row."""
    if keywords.get("outcome") is not None:
        from fastevals.binding.outcomes import Outcomes

        return Outcomes()
    if keywords.get("query") is not None:
        from fastevals.binding.queries import Queries

        return Queries()
    if has_outputs:
        from fastevals.binding.outputs import SeveralOutputs

        return SeveralOutputs()
    return PLAIN


def together_by(keywords: Columns) -> list[str]:
    """The names of the columns whose equal values must share a batch. Plain rows have none."""
    if (key := shape_of(keywords).key(keywords)) is None:
        return []
    return list(named_columns(key, keywords.get(key), key, has_data=True).values())
