"""Reading one score a row from what holds it: probabilities, pairs of them, or ordered grades."""

from dataclasses import replace

import numpy as np

from fastevals._types import Array
from fastevals.columns.arrays import as_values, is_ordered
from fastevals.columns.column import Column

# What rounds to 1 at three decimals.
_HAIR = 0.0005
_SLACK_OF_TOTAL = 0.011


def are_probabilities(low: float, high: float) -> bool:
    """Arithmetic may leave them a hair outside [0, 1]. Tiny scores around 0 are not such."""
    return bool(high <= 1 + _HAIR and low >= -_HAIR * max(high, _HAIR))


def holds_probabilities(scores: Column) -> bool:
    scores.require_present()
    return are_probabilities(scores.extent.low, scores.extent.high)


def as_probabilities(scores: Column) -> Column:
    if scores.holds_probabilities:
        return scores
    if not holds_probabilities(scores):
        scores.require_probabilities()
    return replace(scores, values=scores.numbers.clip(0, 1))


def require_second_decides(pairs: Array, name: str) -> None:
    """The second of two scores ranks the rows only if it fixes the first, as a probability does."""
    with np.errstate(invalid="ignore"):
        totals = pairs.sum(axis=1, dtype=float)
    if not len(finite := totals[np.isfinite(totals)]):
        return
    if (strays := abs(totals - finite[0]) > 2 * _SLACK_OF_TOTAL * max(abs(finite[0]), 1)).any():
        Column(name, totals).refuse(
            strays & np.isfinite(totals),
            "pairs whose total is unlike the first row's",
            "The second of such a pair does not rank the rows. Pass logits as y_logits, with "
            "labels, or pass the second less the first as y_score.",
        )


def ranks_of_grades(scores: Column) -> Column:
    """An ordered categorical of words as each row's place in the order. Others stay as they are."""
    if not is_ordered(scores.values):
        return scores
    return replace(scores, values=as_values(scores.values.combine_chunks().indices, scores.name))
