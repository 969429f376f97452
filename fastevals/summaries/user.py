"""Users' own functions of the rows."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Notes, Remark
from fastevals._types import Array
from fastevals.binding.inputs import AS_GIVEN, Inputs, Reads, to_average
from fastevals.design.design import Design
from fastevals.design.influence import by_group
from fastevals.kernels.resampling.draws import Draws, weights_of
from fastevals.summaries.base import Items, Reduce, Replicates, Resampler, Statistic, Summary

MOST_REPEATED_ROWS = 50_000_000
# A function that refuses some rows, say for having one class, is undefined on them.
_UNDEFINED = (ValueError, ZeroDivisionError)
_ORDER_TOLERANCE = 1e-5  # above what float32 sums lose


def _as_users_see(inputs: Inputs) -> list[Array]:
    """Labels rather than codes, and copies wide enough for any arithmetic."""
    inputs.verify()
    truth, prediction, *further = inputs.columns
    if not inputs.has_targets:
        seen = [prediction.astype(float)]
    elif inputs.extent:
        seen = [truth.astype(np.int64), prediction.astype(float)]
    elif not len(inputs.classes):
        seen = [truth.astype(float), prediction.astype(float)]
    else:
        labels, is_matrix = np.array(inputs.classes.labels), prediction.ndim == 2
        seen = [labels[truth], prediction.astype(float) if is_matrix else labels[prediction]]
    return [*seen, *(column.copy() for column in further)]


@dataclass(frozen=True, eq=False)
class Losses(Reduce):
    """Each row's loss by a user's vectorised function or, by two, its parts of a ratio."""

    name: str
    functions: tuple[Callable[..., Any], ...]
    further_columns: tuple[Any, ...] = ()
    reusable = False
    in_given_order = True
    takes_any_number = False

    @property
    def key(self) -> str:
        return f"{'mean' if len(self.functions) == 1 else 'ratio'} of {self.name}"

    def __call__(self, rows: Items) -> Items:
        parts = [self._by_row(function, rows.inputs) for function in self.functions]
        return Items(to_average(*parts) if len(parts) == 1 else Inputs.of(*parts), rows.design)

    def _by_row(self, function: Callable[..., Any], inputs: Inputs) -> Array:
        columns, shape = _as_users_see(inputs), inputs.truth.shape
        try:
            losses = np.asarray(function(*columns))
        except ValueError as error:
            error.add_note(
                f"The loss of {self.name!r} was given {shape[0]:,} rows. If it uses an array of "
                "its own, that must leave out dropped rows and be of this batch alone."
            )
            raise
        if losses.shape != shape or losses.dtype.kind not in "biuf":
            raise InputError(
                f"The loss of {self.name!r} must return one number per row, {shape}, "
                f"but gave {losses.dtype} of shape {losses.shape}. For a function that returns one "
                "number in all, use fe.metrics.from_function."
            )
        return np.ascontiguousarray(losses, float)


@dataclass(frozen=True, eq=False)
class UserFunction(Statistic):
    name: str
    function: Callable[..., Any]
    reads: Reads = field(default=AS_GIVEN, kw_only=True)

    @property
    def summary_key(self) -> Hashable:
        return self

    @property
    def reusable(self) -> bool:
        return False

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "Calls":
        calls = Calls(items, self)
        if np.isnan(calls.value(self)).all():
            calls.on_copies(calls.once)  # it works nowhere, so let its own error be seen
        calls.caveats = {Remark.DEPENDS_ON_ORDER: by_group(calls.depends_on_order())}
        return calls

    @property
    def takes_weights(self) -> bool:
        parameters = inspect.signature(self.function).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        return takes_any or "sample_weight" in parameters

    def __call__(self, columns: Sequence[Array], weight: Array | None) -> float:
        weights = {} if weight is None else {"sample_weight": weight / weight.mean()}
        returned = self.function(*columns, **weights)
        if np.ndim(returned) or np.asarray(returned).dtype.kind not in "biuf":
            raise InputError(
                f"The function of {self.name!r} must return one number, not "
                f"{type(returned).__name__}. For a loss per row, use fe.metrics.mean_of."
            )
        return float(returned)


class Calls(Summary[UserFunction]):
    """A function of the rows, called once per group and replicate: the one Python loop."""

    def __init__(self, items: Items, function: UserFunction) -> None:
        super().__init__(items)
        design, self._function, self._columns = self.design, function, _as_users_see(self.inputs)
        # Weights of only 0 and 1 mark an ignored label's rows, which the function never sees.
        is_mask = design.weight is not None and set(np.unique(design.weight)) == {0, 1}
        self._weight = None if is_mask else design.weight
        if self._weight is not None and not function.takes_weights:
            raise InputError(
                f"The function of {function.name!r} has no sample_weight argument, so it cannot "
                "honour the weights. Add one, or use fe.metrics.mean_of."
            )
        if design.rows_per_group.max() > max(MOST_REPEATED_ROWS, design.size):
            raise InputError(
                f"{function.name!r} needs the counted rows written out, and the limit is "
                f"{MOST_REPEATED_ROWS:,}. Use fe.metrics.mean_of or fe.metrics.from_counts."
            )
        self.once = np.ones(design.size) if design.count is None else design.count
        self._value = self.on_copies(self.once, _UNDEFINED)

    def depends_on_order(self) -> Array:
        """By group. A function does if it closes over an array that no resample takes along."""
        backwards = self.on_copies(self.once, _UNDEFINED, step=-1)
        return np.asarray(
            np.abs(backwards - self._value) > _ORDER_TOLERANCE * np.abs(self._value) + 1e-12
        )

    def notes(self, statistic: UserFunction) -> Notes:
        return self.caveats

    def on_copies(
        self, copies: Array, tolerated: tuple[type[Exception], ...] = (), step: int = 1
    ) -> Array:
        """By group, the function of so many copies of each row."""
        weight, values = self._weight, np.full(self.design.groups, np.nan)
        copies = copies if self.design.weight is None else copies * (self.design.weight > 0)
        for group, (start, stop) in enumerate(pairwise(self.design.offsets)):
            rows = np.repeat(np.arange(start, stop), copies[start:stop].astype(np.int64))[::step]
            if len(rows):
                columns = [column[rows] for column in self._columns]
                with suppress(*tolerated):
                    values[group] = self._function(
                        columns, None if weight is None else weight[rows]
                    )
        return values

    def value(self, statistic: UserFunction) -> Array:
        return by_group(self._value)

    def subset(self, rows: Array, design: Design, statistics: Sequence[UserFunction]) -> "Calls":
        return Calls(Items(self.inputs.take(rows), design), self._function)

    def resampler(
        self, statistics: Sequence[UserFunction], with_influence: bool
    ) -> Resampler[Replicates[UserFunction]]:
        design = self.design

        def resample(draws: Draws) -> Replicates[UserFunction]:
            drawn = weights_of(draws, design.units.of_row)
            if design.units.count is None and design.count is not None:  # not yet in the draws
                drawn = drawn * design.count[:, None]
            values = np.stack([self.on_copies(copies, _UNDEFINED) for copies in drawn.T], axis=1)
            return Replicates(lambda _: values[:, None])

        return Resampler(resample, 1024 * design.size, 64 * design.size)
