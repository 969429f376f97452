"""The rows as the engine sees them: in groups, with what has been computed from them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from fastevals._types import Array
from fastevals.binding.inputs import Inputs, Reads
from fastevals.columns.column import Column
from fastevals.design.design import Design
from fastevals.evidence.base import Groups
from fastevals.evidence.grouping import Codes
from fastevals.inference.measures import Measure
from fastevals.inference.plan import Wanted
from fastevals.kernels.coding.codes import group_rows
from fastevals.summaries.base import Items, Statistic, Summary


@dataclass(eq=False)
class Frame(Groups):
    """It remembers its inputs and summaries. Racing threads both build them."""

    design: Design
    make_inputs: Callable[[str, Reads], Inputs]
    keys: dict[str, pa.Array] = field(default_factory=dict)
    whole: "Frame | None" = None  # the rows as given, if these were taken from them
    further: Callable[[Any], Array] | None = None  # gives another of the user's columns
    _inputs: dict[tuple[str, Reads], Inputs] = field(default_factory=dict, init=False)
    _summaries: dict[Hashable, Summary[Statistic]] = field(default_factory=dict, init=False)

    def inputs(self, model: str, reads: Reads) -> Inputs:
        if (model, reads) not in self._inputs:
            self._inputs[model, reads] = self.make_inputs(model, reads)
        return self._inputs[model, reads]

    def items(self, wanted: Wanted) -> Items:
        statistic, rows = wanted.metric.statistic, self.design.origins
        if self.whole and rows is not None and statistic.reduce and statistic.reduce.in_given_order:
            return Items(self.whole.items(wanted).inputs.take(rows), self._design_for(wanted))
        inputs = self.inputs(wanted.model, wanted.reads)
        if wanted.label is not None:
            inputs = inputs.at_label(wanted.label)
        if self.further and statistic.reduce and (columns := statistic.reduce.further_columns):
            inputs = inputs.holding(*inputs.columns, *map(self.further, columns))
        return statistic.items_of(inputs, self._design_for(wanted))

    def _design_for(self, wanted: Wanted) -> Design:
        if wanted.label is None:
            return self.design
        from fastevals.binding.outputs import OutputInputs
        from fastevals.summaries.label_totals import heeding, require_few_totals

        inputs = self.inputs(wanted.model, wanted.reads)
        if not isinstance(inputs, OutputInputs):
            return self.design
        require_few_totals(self.design.groups, len(inputs.whole.labels))
        return heeding(self.design, inputs.heeded(inputs.place_of(wanted.label)))

    def measures(self, wanted: list[Wanted]) -> list[Measure]:
        keys = [each.summary_key for each in wanted]
        sharing: dict[Hashable, list[Wanted]] = {}
        for key, each in zip(keys, wanted, strict=True):
            sharing.setdefault(key, []).append(each)
        summaries = {key: self._summary(key, alike) for key, alike in sharing.items()}
        return [
            Measure(each.model, each.metric, summaries[key], each.label)
            for key, each in zip(keys, wanted, strict=True)
        ]

    def _summary(self, key: Hashable, alike: list[Wanted]) -> Summary[Statistic]:
        statistics, summary = [each.metric.statistic for each in alike], self._summaries.get(key)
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
        rows, offsets = group_rows(codes.of_row, codes.groups)
        frame = self.take(rows if codes.chosen is None else codes.chosen[rows], offsets)
        return replace(frame, keys=codes.keys)
