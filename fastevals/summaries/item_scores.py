"""Reduce steps that score each item, such as a question by its samples."""

from dataclasses import dataclass

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.inputs import to_average
from fastevals.summaries.base import Items, Reduce


def ratio_or_zero(numerator: Array, denominator: Array | int) -> Array:
    return np.divide(numerator, denominator, np.zeros(len(numerator)), where=denominator != 0)


@dataclass(frozen=True)
class AnyPassAmong(Reduce):
    """The chance that some k of an item's samples hold a pass (Chen et al., 2021)."""

    k: int
    takes_any_number = False

    @property
    def key(self) -> str:
        return f"pass at {self.k}"

    def __call__(self, rows: Items) -> Items:
        samples, passes = rows.inputs.columns
        if short := np.count_nonzero(samples < self.k):
            raise InputError(
                f"pass_at({self.k}) needs {self.k} or more samples of every item, but {short:,} of "
                f"{len(samples):,} items have fewer, and one has {samples.min()}. Lower k, or "
                "name the column whose rows are samples of one item as item."
            )
        none_passes = np.ones(len(samples))
        for drawn in range(self.k):
            none_passes *= np.maximum(samples - passes - drawn, 0) / (samples - drawn)
        return Items(to_average(1 - none_passes), rows.design)
