"""What a verb needs of its data, whether that is rows or a state."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.inputs import Reads
from fastevals.binding.problem import Problem
from fastevals.columns.slots import Slot
from fastevals.design.design import Design
from fastevals.evidence.grouping import Grouping, Source
from fastevals.inference.measures import Measure
from fastevals.inference.options import Bootstrap, Request
from fastevals.inference.plan import Wanted
from fastevals.metrics._metric import Definition

NO_STRATA = (
    "strata need the rows themselves in memory, which a state, Dask and Spark do not give. "
    "Leave out strata, or pass a file or a frame in memory."
)


class Groups(ABC):
    """`keys` has each group's `by` values."""

    design: Design
    keys: dict[str, pa.Array]

    @abstractmethod
    def measures(self, wanted: list[Wanted]) -> list[Measure]:
        """In order: one for each that is wanted, or one for each of its classes."""


class Measured(NamedTuple):
    """The groups of a `grouping` that have rows, in the order of their `keys`."""

    grouping: Grouping
    keys: dict[str, pa.Array]
    design: Design
    measures: list[Measure]


class Evidence(Source):
    """Its folds are of the rows in use, and `dropped` counts those left out for a missing value."""

    problem: Problem
    dropped: int
    binned: bool = False
    has_binned_predictions: bool = False

    @abstractmethod
    def rows_with(self, slot: Slot | None) -> Source:
        """Those that have this column. A prediction counts even if its target has not arrived.

        With no column, they are all the rows as given, and a batch may have none in use.
        """

    def calendar(self, time: Any, every: Any, span: Any) -> tuple[Any, Any]:
        """The user's column of times and span of them, as they apply to these rows."""
        return time, span

    @abstractmethod
    def grouped(self, by: Any = None) -> Groups:
        """`by` is the user's argument, or a `Grouping` that has been prepared."""

    def measures(self, wanted: list[Wanted], groupings: Sequence[Grouping]) -> Iterator[Measured]:
        """For each grouping in turn. Where the rows must be read again, all share the passes.

        Every grouping must choose some row. Units that are alike have one id in all of them.
        """
        for grouping in groupings:
            groups = self.grouped(grouping)
            measures = groups.measures(wanted)
            yield Measured(grouping, groups.keys, groups.design, measures)

    def in_detail(self, groupings: Sequence[Grouping]) -> list[Groups]:
        """Groups whose summaries keep their units' cells and scores, if `measures` do not."""
        return []

    def correlations(self, first: Measured, second: Measured, facing: Array) -> list[Any]:
        """Of each measure's estimates in two groupings, from the units that those share.

        Each group of the `first` is taken with the one of the `second` that it is `facing`. Each
        result is groups by labels by 1, or 0.
        """
        from fastevals.inference.sides import correlations

        return correlations(facing, first.measures, second.measures)

    def kept_columns(self, design: Design) -> dict[str, Array] | None:
        """The user's further `columns`, in the order of a grouping's rows, if those are at hand."""
        return None

    def strata(self, columns: Any) -> Array:
        """Each row's combination of one or more further columns, numbered from 0."""
        raise InputError(NO_STRATA)

    def stratified(self, request: Request) -> Request:
        if not isinstance(request.interval, Bootstrap) or request.interval.strata is None:
            return request if request.strata is None else request._replace(strata=None)
        return request._replace(strata=self.strata(request.interval.strata))

    def paired(self, pairs: list[tuple[str, str]], by: Any = None) -> Groups:
        """The groups, with measures of the same units for each model and its baseline."""
        return self.grouped(by)

    @abstractmethod
    def require_inputs(self, model: str, reads: Reads) -> None:
        """Refuse, if the model's values cannot be these inputs."""


class Accumulated:
    """The base of `Accumulator`, by which a verb tells one without loading the code of states."""


class Subject(NamedTuple):
    evidence: Evidence
    metrics: list[Definition] | None
    request: Request
