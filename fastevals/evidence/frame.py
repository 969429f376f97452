"""The rows as the engine sees them: in groups, with what has been computed from them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._types import Array
from fastevals.binding.inputs import Inputs, Reads
from fastevals.columns.column import Column
from fastevals.design.design import Design
from fastevals.evidence.base import Groups
from fastevals.evidence.grouping import Codes
from fastevals.inference.measures import Measure
from fastevals.inference.plan import Wanted
from fastevals.summaries.base import Items, Statistic, Summary


class _SortedLater(Items):
    """Items in groups, whose columns are gathered only if they are read."""

    _unsorted: Items

    @classmethod
    def of(cls, inputs: Inputs, design: Design) -> Items:
        """`inputs` are in the order of the design's unsorted form."""
        rows = design.unsorted
        assert rows
        flags = {remark: rows.sorted(marked) for remark, marked in inputs.flags.items()}
        later = replace(
            inputs, make=lambda: tuple(map(rows.sorted, inputs.columns)), crossed=None, flags=flags
        )
        items = cls(later, design)
        items._unsorted = Items(inputs, rows)
        return items

    @property
    def unsorted(self) -> Items:
        return self._unsorted


@dataclass(eq=False)
class Frame(Groups):
    """It remembers its inputs and summaries. Racing threads both build them."""

    design: Design
    make_inputs: Callable[[str, Reads], Inputs]
    keys: dict[str, pa.Array] = field(default_factory=dict)
    whole: "Frame | None" = None  # the rows as given, if these were taken from them
    further: Callable[[Any], Array] | None = None  # gives another of the user's columns
    ungrouped: "Frame | None" = None  # the same rows, if these are its groups
    _inputs: dict[tuple[str, Reads], Inputs] = field(default_factory=dict, init=False)
    _summaries: dict[Hashable, Summary[Statistic]] = field(default_factory=dict, init=False)

    def inputs(self, model: str, reads: Reads) -> Inputs:
        if (model, reads) not in self._inputs:
            self._inputs[model, reads] = self.make_inputs(model, reads)
        return self._inputs[model, reads]

    def items(self, wanted: Wanted) -> Items:
        statistic, step = wanted.metric.statistic, wanted.metric.statistic.reduce
        is_of_rows = wanted.label is None and (step is None or step.keeps_design)
        if self.ungrouped and self.design.unsorted and statistic.takes_any_order and is_of_rows:
            return _SortedLater.of(self.ungrouped.items(wanted).inputs, self.design)
        in_given_order = step and step.in_given_order
        if self.whole and in_given_order and (rows := self.design.origins) is not None:
            return Items(self.whole.items(wanted).inputs.take(rows), self._design_for(wanted))
        inputs = self.inputs(wanted.model, wanted.reads)
        if wanted.label is not None:
            inputs = inputs.at_label(wanted.label)
        if self.further and step and (columns := step.further_columns):
            inputs = inputs.holding(*inputs.columns, *map(self.further, columns))
        return statistic.items_of(inputs, self._design_for(wanted))

    def _design_for(self, wanted: Wanted) -> Design:
        if wanted.label is None:
            return self.design
        from fastevals.summaries.label_totals import heeding, require_few_totals

        inputs = self.inputs(wanted.model, wanted.reads)
        require_few_totals(self.design.groups, inputs.width)
        return heeding(self.design, inputs.heeded_at(wanted.label))

    def measures(self, wanted: list[Wanted]) -> list[Measure]:
        keys = [one.summary_key for one in wanted]
        sharing: dict[Hashable, list[Wanted]] = {}
        for key, one in zip(keys, wanted, strict=True):
            sharing.setdefault(key, []).append(one)
        summaries = {key: self._summary(key, alike) for key, alike in sharing.items()}
        return [
            Measure(one.model, one.metric, summaries[key], one.label)
            for key, one in zip(keys, wanted, strict=True)
        ]

    def _summary(self, key: Hashable, alike: list[Wanted]) -> Summary[Statistic]:
        statistics, summary = [one.metric.statistic for one in alike], self._summaries.get(key)
        if summary is None or not summary.serves(statistics):
            summary = statistics[0].summarise(self.items(alike[0]), statistics)
            if statistics[0].reusable:
                self._summaries[key] = summary
        return summary

    def take(self, rows: Array, offsets: Array) -> "Frame":
        """These rows, in groups at `offsets`. A column is gathered when it is first used."""
        design = self.design.take(rows, offsets)
        return Frame(
            design, lambda *named: self.inputs(*named).take(rows), whole=self.whole or self
        )

    def grouped(self, by: dict[str, Column]) -> "Frame":
        return self.in_groups(Codes.of_columns(by))

    def in_groups(self, codes: Codes) -> "Frame":
        """No row is moved until something asks for them in order."""
        chosen = codes.chosen
        frame = self if chosen is None else self.take(chosen, np.array([0, len(chosen)]))
        design = frame.design.in_groups(codes.of_row, codes.groups)

        def sorted_inputs(model: str, reads: Reads) -> Inputs:
            assert design.unsorted
            return frame.inputs(model, reads).take(design.unsorted.order)

        return Frame(design, sorted_inputs, codes.keys, self.whole or self, ungrouped=frame)
