"""The columns that a statistic can name, and their values for one model."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import numpy as np

from fastevals._estimates import Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.columns.column import Column
from fastevals.kernels.classes.confusion import Crossed
from fastevals.kernels.coding.chunks import Chunks, whole_of
from fastevals.kernels.coding.codes import take
from fastevals.kernels.coding.keys import Extent

if TYPE_CHECKING:  # only formulas load it
    from fastevals.expressions.parsing import Sum

NO_CLASSES = Classes((), None)


class Input(Enum):
    TRUE_CLASS = auto()  # as codes
    PREDICTED_CLASS = auto()  # given, the likeliest, or by a threshold
    IS_POSITIVE = auto()  # 0 or 1
    SCORE = auto()  # of the positive class
    PROBABILITY = auto()  # a score in [0, 1]
    CLASS_PROBABILITIES = auto()  # rows by classes
    TRUE_NUMBER = auto()
    PREDICTED_NUMBER = auto()
    SEVERAL_LABELS = auto()  # or outputs, in each of the inputs above
    LOGITS = auto()  # behind the class probabilities
    OUTCOME = auto()  # in the place of a prediction, beside targets of 0
    PASSED = auto()  # an outcome of 0 or 1
    SHARE = auto()  # an outcome from 0 to 1
    SAMPLES = auto()  # how many outcomes of 0 or 1 an item has
    PASSES = auto()  # and how many of them are 1
    RANKED_LIST = auto()  # a query's, by its number
    PROXY = auto()  # after any of those, it stands in for the true values
    IS_LABELLED = auto()  # whether a row has its true value, beside the proxy

    __hash__ = object.__hash__  # Enum's own is slow, and these key every summary


Reads = tuple["Input | Sum", ...]
"""The inputs of a statistic, in the order in which it takes them."""

CLASSES: Reads = (Input.TRUE_CLASS, Input.PREDICTED_CLASS)
SCORES: Reads = (Input.IS_POSITIVE, Input.SCORE)
PROBABILITIES: Reads = (Input.IS_POSITIVE, Input.PROBABILITY)
CLASS_PROBABILITIES: Reads = (Input.TRUE_CLASS, Input.CLASS_PROBABILITIES)
NUMBERS: Reads = (Input.TRUE_NUMBER, Input.PREDICTED_NUMBER)
SEVERAL_LABELS: Reads = (Input.SEVERAL_LABELS,)
LOGITS: Reads = (Input.LOGITS,)
OUTCOMES: Reads = (Input.OUTCOME,)
PASS_OR_FAIL: Reads = (Input.PASSED,)
SHARES: Reads = (Input.SHARE,)
SAMPLED_PASSES: Reads = (Input.SAMPLES, Input.PASSES)
RANKED_LISTS: Reads = (Input.RANKED_LIST,)
LABELLED: Reads = (Input.IS_LABELLED,)
AS_GIVEN: Reads = ()  # a user's function gets a model's column, whatever that holds


@dataclass(eq=False)
class Inputs:
    """Columns of equal length, which `make` gives on first use.

    Numbers are not yet checked for NaN: a kernel that meets one calls `verify`, which raises.
    `extent` is that of scores. `crossed` counts the pairs of classes, where finding the classes
    has already done so. `sources` are the user's columns of numbers, for a message about one.
    `flags` marks the rows that a note is to count.
    """

    make: Callable[[], tuple[Array | Chunks, ...]]
    classes: Classes = NO_CLASSES
    extent: Extent | None = None
    verify: Callable[[], object] = lambda: None
    crossed: Crossed | None = None
    sources: tuple[Column, ...] = ()
    has_targets: bool = True
    flags: Mapping[Remark, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, *columns: Array, classes: Classes = NO_CLASSES) -> "Inputs":
        return cls(lambda: columns, classes)

    @lazy
    def in_place(self) -> tuple[Array | Chunks, ...]:
        """The columns, for kernels that can read chunks where they lie."""
        return self.make()

    @lazy
    def columns(self) -> tuple[Array, ...]:
        return tuple(map(whole_of, self.in_place))

    @property
    def truth(self) -> Array:
        return self.columns[0]

    @property
    def prediction(self) -> Array:
        return self.columns[1]

    def at_label(self, label: Any) -> "Inputs":
        """Those of one label, where a row has several."""
        return self

    def heeded_at(self, label: Any) -> Array | None:
        """Which rows count for that label, unless all do."""
        return None

    @property
    def width(self) -> int:
        """How many labels or classes a row has predictions of."""
        return 1

    def pooled(self) -> "tuple[Inputs, Array | None]":
        """Those of every pair of a row and a label, and which pairs count, unless all do."""
        return self, None

    def holding(self, *columns: Array) -> "Inputs":
        """Other rows of the same inputs."""
        return replace(self, make=lambda: columns, crossed=None, flags={})

    def take(self, rows: Array) -> "Inputs":
        taken = self.holding(*(take(column, rows) for column in self.columns))
        flags = {remark: marked[rows] for remark, marked in self.flags.items()}
        return replace(taken, flags=flags) if flags else taken


def is_sum(reads: Reads) -> bool:
    """Whether these are the terms of a formula's sum, which any model can give."""
    return not isinstance(reads[0], Input)


def to_average(values: Array) -> Inputs:
    """Numbers as the errors of predictions of 0, which is how the kernels take a plain mean."""
    return Inputs.of(np.zeros(len(values)), np.ascontiguousarray(values, float))


def inputs_of_numbers(*numbers: Column) -> Inputs:
    for column in numbers:
        column.require_exact_as_float()
    return Inputs(
        lambda: tuple(column.numbers_in_place for column in numbers),
        verify=lambda: list(map(Column.require_finite, numbers)),
        sources=numbers,
    )


def at_or_above(scores: Array, threshold: float) -> Array:
    """Compared exactly: neither the threshold nor an integer score is rounded."""
    if scores.dtype.kind == "f" or math.isinf(threshold):
        return np.greater_equal(scores, np.float64(threshold)).view(np.uint8)
    least = int(threshold) if threshold == int(threshold) else math.ceil(threshold)
    return np.greater_equal(scores, least).view(np.uint8)
