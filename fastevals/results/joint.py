"""Widening a table's intervals so that they hold all at once."""

from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array


class Uncertainty(NamedTuple):
    """What a table's columns leave out, by row or for all rows alike.

    `deviation` is the standard deviation between units. `degrees` are those of freedom of the
    interval's quantile. The true value lies between `least` and `most`.
    """

    deviation: Array
    degrees: Array | float = np.inf
    least: Array | float = -np.inf
    most: Array | float = np.inf

    def take(self, rows: Array) -> "Uncertainty":
        parts: list[Any] = [part[rows] if isinstance(part, np.ndarray) else part for part in self]
        return Uncertainty(*parts)


def joint_ends(
    value: Array, ends: Array, uncertainty: Uncertainty, level: float, estimates: int | Array
) -> Array:
    """Bonferroni's intervals for so many `estimates`, from `ends` ([end, row]) at `level`.

    Each end moves out as if its quantile had grown, so it keeps its skew. No end moves in, and
    whatever it allows for binned scores grows with it.
    """
    if np.all(estimates <= 1):
        return ends
    from scipy.special import stdtrit

    _, degrees, least, most = uncertainty
    tail = (1 - level) / 2
    factor = stdtrit(degrees, tail / estimates) / stdtrit(degrees, tail)
    # A bootstrap's interval can lie to one side of the value.
    centre = np.where((ends[0] <= value) & (value <= ends[1]), value, ends.mean(axis=0))
    with np.errstate(all="ignore"):
        width = most - least
        shares = _as_wilson((centre - least) / width, (ends - least) / width, factor)
        moved = np.select(
            [np.isfinite(width), np.isfinite(least), np.isfinite(most)],
            [
                least + width * shares,
                least + _on_log_scale(centre - least, ends - least, factor),
                most - _on_log_scale(most - centre, most - ends, factor),
            ],
            centre + factor * (ends - centre),
        )
    # An end that is already at the edge of the range, or past it, stays.
    moved = np.where((least < ends) & (ends < most), moved, ends)
    return np.array([np.minimum(moved[0], ends[0]), np.maximum(moved[1], ends[1])])


def _as_wilson(share: Array, ends: Array, factor: Array) -> Array:
    """Wilson's interval, on the number of trials that each end implies."""
    pull = factor**2 * (ends - share) ** 2 / (ends * (1 - ends))  # quantile² / trials
    reach = np.sqrt(pull * (share * (1 - share) + pull / 4))
    return np.asarray((share + pull / 2 + np.sign(ends - share) * reach) / (1 + pull))


def _on_log_scale(size: Array, ends: Array, factor: Array) -> Array:
    """From a size of 0, an end grows with the quantile's square, as it does for a count."""
    return np.where(size > 0, size * (ends / size) ** factor, ends * factor**2)
