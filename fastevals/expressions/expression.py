"""An expression as a list of steps, with its value, its slopes and its range."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array

Bounds = tuple[float, float]
Scope = tuple[str, ...]
"""The columns of the averages that something lies within, the outermost first."""


class Operation(NamedTuple):
    """`slopes` takes the result and then the arguments, and gives the slope by each argument."""

    apply: Callable[..., Any]
    slopes: Callable[..., tuple[Any, ...]]


OPERATIONS = {
    "+": Operation(np.add, lambda _, a, b: (1, 1)),
    "-": Operation(np.subtract, lambda _, a, b: (1, -1)),
    "*": Operation(np.multiply, lambda _, a, b: (b, a)),
    "/": Operation(np.true_divide, lambda y, a, b: (1 / b, -y / b)),
    "**": Operation(np.float_power, lambda y, a, b: (b * np.float_power(a, b - 1), y * np.log(a))),
    "exp": Operation(np.exp, lambda y, a: (y,)),
    "log": Operation(np.log, lambda _, a: (1 / a,)),
    "sqrt": Operation(np.sqrt, lambda y, a: (0.5 / y,)),
    "abs": Operation(np.abs, lambda _, a: (np.copysign(1, a),)),
    "-abs": Operation(lambda a: -np.abs(a), lambda _, a: (-np.copysign(1, a),)),
    "min": Operation(np.minimum, lambda _, a, b: (a <= b, a > b)),
    "max": Operation(np.maximum, lambda _, a, b: (a > b, a <= b)),
}
NUMBER, TERM, AVERAGE = "number", "term", "average"
_PAST_THE_KINK = {"abs": "-abs", "min": "max", "max": "min"}


class Step(NamedTuple):
    """`arguments` are earlier steps. `detail` is a number, a term's place or an average's scope."""

    operation: str
    arguments: tuple[int, ...] = ()
    detail: Any = None


class Expression(NamedTuple):
    """The last of the `steps` gives its value, and each of the others is used once."""

    steps: tuple[Step, ...]
    terms: tuple[Any, ...]

    def value(self, terms: Sequence[Any], outer: dict[Scope, Array] | None = None) -> Any:
        """Within an average, values are by its groups, and `outer` has the group that each is in.

        Without that, an average is of one group.
        """
        return self._results(terms, outer)[-1]

    def _results(self, terms: Sequence[Any], outer: dict[Scope, Array] | None) -> list[Any]:
        results: list[Any] = []
        for operation, arguments, detail in self.steps:
            given = [results[step] for step in arguments]
            if operation in OPERATIONS:
                results.append(OPERATIONS[operation].apply(*given))
            elif operation == AVERAGE:
                results.append(_averaged(given[0], outer[detail]) if outer else given[0])
            else:
                results.append(terms[detail] if operation == TERM else np.float64(detail))
        return results

    def slopes(self, terms: Sequence[Any], outer: dict[Scope, Array] | None = None) -> list[Any]:
        """By each term, from the chain rule taken backwards."""
        results, by_term = self._results(terms, outer), [0.0] * len(terms)
        by_step = {len(results) - 1: np.ones(np.shape(results[-1]))}
        for place, (operation, arguments, detail) in reversed(list(enumerate(self.steps))):
            slope = by_step[place]
            if operation in OPERATIONS:
                given = results[place], *(results[step] for step in arguments)
                for step, own in zip(arguments, OPERATIONS[operation].slopes(*given), strict=True):
                    by_step[step] = np.where(slope == 0, 0, slope * own)  # even if that is infinite
            elif operation == AVERAGE:
                by_step[arguments[0]] = _shared_out(slope, outer[detail]) if outer else slope
            elif operation == TERM:
                by_term[detail] += slope
        return by_term

    def bounds(self, terms: Sequence[Bounds]) -> Bounds:
        """A range that holds its value, whatever values in their own ranges the terms have."""
        return self._ranges(terms)[-1]

    def _ranges(self, terms: Sequence[Bounds]) -> list[Bounds]:
        """Each operation is monotone on either side of 0, so its extremes are at the corners."""
        ranges: list[Bounds] = []
        for operation, arguments, detail in self.steps:
            if operation in OPERATIONS:
                corners = np.array(list(product(*(_corners(*ranges[step]) for step in arguments))))
                with np.errstate(all="ignore"):
                    reached = OPERATIONS[operation].apply(*corners.T)
                low, high = np.fmin.reduce(reached), np.fmax.reduce(reached)
                ranges.append((float(low) + 0, float(high)) if low <= high else (-np.inf, np.inf))
            elif operation == AVERAGE:
                ranges.append(ranges[arguments[0]])
            else:
                ranges.append(terms[detail] if operation == TERM else (detail, detail))
        return ranges

    def turns_back(self, terms: Sequence[Bounds]) -> bool:
        """Whether it can meet a bound while its terms are far from theirs, as abs(a - b) can."""
        ranges = self._ranges(terms)
        return any(
            operation in _PAST_THE_KINK or (operation == "**" and ranges[arguments[0]][0] < 0)
            for operation, arguments, _ in self.steps
        )

    def past_each_kink(self) -> Iterator["Expression"]:
        """With the other branch of each `abs`, `min` or `max` in turn."""
        for place, step in enumerate(self.steps):
            if step.operation in _PAST_THE_KINK:
                other = step._replace(operation=_PAST_THE_KINK[step.operation])
                yield self._replace(steps=(*self.steps[:place], other, *self.steps[place + 1 :]))


def _corners(low: float, high: float) -> list[float]:
    """A zero has the sign of the side that it is reached from, which a division reads."""
    below = [low, min(high, -0.0) if high else -0.0] if low < 0 else []
    above = [max(low, 0.0) if low else 0.0, high] if high > 0 or not below else []
    return below + above


def _averaged(values: Array, outer: Array) -> Array:
    """`outer` rises, and has every number from 0."""
    sizes = np.bincount(outer)
    return np.asarray(np.add.reduceat(values, sizes.cumsum() - sizes) / sizes[:, None, None])


def _shared_out(slope: Array, outer: Array) -> Array:
    return np.asarray((slope / np.bincount(outer)[:, None, None])[outer])
