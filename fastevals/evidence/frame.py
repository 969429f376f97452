"""The rows as the engine sees them: in groups, with what has been computed from them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array, numbers_in
from fastevals._types import Array
from fastevals.binding.inputs import LABELLED, Input, Inputs, Reads
from fastevals.columns.column import Column
from fastevals.design.design import Design
from fastevals.evidence.base import Groups
from fastevals.evidence.grouping import NUMBER, Codes, outer_key
from fastevals.inference.measures import Measure
from fastevals.inference.plan import Side, Wanted
from fastevals.kernels.coding.places import places_of
from fastevals.summaries.base import Items, Statistic, Summary

if TYPE_CHECKING:  # only functions of estimates load these
    from fastevals.inference.combining import Subgroups
    from fastevals.inference.operands import Split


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
    named: Callable[[list[str] | None], dict[str, Column]] | None = None  # and those to group by
    ungrouped: "Frame | None" = None  # the same rows, if these are its groups
    is_of_one_side: bool = False  # whether all its rows have true values beside a proxy, or none
    _inputs: dict[tuple[str, Reads], Inputs] = field(default_factory=dict, init=False)
    _summaries: dict[Hashable, Summary[Statistic]] = field(default_factory=dict, init=False)

    def inputs(self, model: str, reads: Reads) -> Inputs:
        if (model, reads) not in self._inputs:
            self._inputs[model, reads] = self.make_inputs(model, reads)
        return self._inputs[model, reads]

    def items(self, wanted: Wanted) -> Items:
        statistic, step = wanted.metric.statistic, wanted.metric.statistic.reduce
        is_of_rows = (
            wanted.label is None
            and not self._is_masked(wanted)
            and (step is None or step.keeps_design)
        )
        if self.ungrouped and self.design.unsorted and statistic.takes_any_order and is_of_rows:
            return _SortedLater.of(self.ungrouped.items(wanted).inputs, self.design)
        in_given_order = step and step.in_given_order
        if self.whole and in_given_order and (rows := self.design.origins) is not None:
            return Items(self.whole.items(wanted).inputs.take(rows), self._design_for(wanted))
        of_proxy = wanted.side in (Side.LABELLED, Side.REST)
        inputs = self.inputs(wanted.model, wanted.reads + (Input.PROXY,) * of_proxy)
        if wanted.label is not None:
            inputs = inputs.at_label(wanted.label)
        if self.further and step and (columns := step.further_columns):
            inputs = inputs.holding(*inputs.columns, *map(self.further, columns))
        return statistic.items_of(inputs, self._design_for(wanted))

    def _design_for(self, wanted: Wanted) -> Design:
        if wanted.label is None and not self._is_masked(wanted):
            return self.design
        from fastevals.summaries.label_totals import heeding, require_few_totals

        if wanted.side:
            return heeding(self.design, self.on_side(wanted.model, wanted.side is not Side.REST))
        inputs = self.inputs(wanted.model, wanted.reads)
        require_few_totals(self.design.groups, inputs.width)
        return heeding(self.design, inputs.heeded_at(wanted.label))

    def _is_masked(self, wanted: Wanted) -> bool:
        """Whether the rows on the other side of a proxy are here too, and must weigh nothing."""
        return wanted.side is not None and not self.is_of_one_side

    def on_side(self, model: str, is_labelled: bool) -> Array:
        return np.asarray(self.inputs(model, LABELLED).truth == is_labelled)

    def measures(self, wanted: list[Wanted]) -> list[Measure]:
        if any(one.operands for one in wanted):
            return self._with_functions(wanted)
        keys = [one.summary_key for one in wanted]
        sharing: dict[Hashable, list[Wanted]] = {}
        for key, one in zip(keys, wanted, strict=True):
            sharing.setdefault(key, []).append(one)
        summaries = {key: self._summary(key, alike) for key, alike in sharing.items()}
        return [
            Measure(one.model, one.metric, summaries[key], one.label)
            for key, one in zip(keys, wanted, strict=True)
        ]

    def _with_functions(self, wanted: list[Wanted]) -> list[Measure]:
        from fastevals.inference.combining import Hooks, Operand
        from fastevals.inference.operands import combined, operands_by_split

        measured = {}
        for split, operands in operands_by_split(wanted).items():
            frame, within = self._split(split)
            for one, measure in zip(operands, frame.measures(operands), strict=True):
                measured[one] = [Operand(measure, within)]
        plain = iter(self.measures([one for one in wanted if not one.operands]))
        return [
            combined(one, self.design, measured, Hooks(subset=partial(self._subset, one)))[0]
            if one.operands
            else next(plain)
            for one in wanted
        ]

    def _split(self, split: "Split") -> "tuple[Frame, Subgroups | None]":
        from fastevals.inference.combining import Subgroups

        rows, design = self.ungrouped or self, self.design.unsorted or self.design
        is_kept = None if split.model is None else rows.on_side(split.model, split.is_labelled)
        if not split.columns and (is_kept is None or not is_kept.any()):
            return self, None
        if is_kept is not None and design.groups == 1:  # which spares numbering the groups
            chosen = places_of(is_kept)
            frame = rows.take(chosen, np.array([0, len(chosen)]))
            frame.is_of_one_side = True
            return frame, Subgroups(self.design, np.zeros(1, np.int64), {})
        named = (self.whole or self).named
        assert named
        columns = {
            name: c.at(rows.design.origins)
            for name, c in named(list(split.columns) or None).items()
        }
        group = np.zeros(design.size, np.uint8) if (known := design.group_of_row) is None else known
        own = Codes(group, {NUMBER: numbers_array(np.arange(design.groups))})
        frame = rows.in_groups(codes := own.split(columns, is_kept), is_kept is not None)
        parent = numbers_in(codes.keys.pop(outer_key(NUMBER)))
        return frame, Subgroups(self.design, parent, codes.keys)

    def _subset(self, wanted: Wanted, rows: Array, design: Design) -> Summary[Statistic]:
        return self._of_rows(rows, design).measures([wanted])[0].summary

    def _summary(self, key: Hashable, alike: list[Wanted]) -> Summary[Statistic]:
        statistics, summary = [one.metric.statistic for one in alike], self._summaries.get(key)
        if summary is None or not summary.serves(statistics):
            summary = statistics[0].summarise(self.items(alike[0]), statistics)
            if statistics[0].reusable:
                self._summaries[key] = summary
        return summary

    def take(self, rows: Array, offsets: Array) -> "Frame":
        """These rows, in groups at `offsets`. A column is gathered when it is first used."""
        return self._of_rows(rows, self.design.take(rows, offsets))

    def _of_rows(self, rows: Array, design: Design) -> "Frame":
        return Frame(
            design, lambda *named: self.inputs(*named).take(rows), whole=self.whole or self
        )

    def grouped(self, by: dict[str, Column]) -> "Frame":
        return self.in_groups(Codes.of_columns(by))

    def in_groups(self, codes: Codes, is_of_one_side: bool = False) -> "Frame":
        """No row is moved until something asks for them in order."""
        chosen, frame = codes.chosen, self
        if chosen is not None:
            frame = self.take(chosen, np.array([0, len(chosen)]))
            frame.is_of_one_side = is_of_one_side
        design = frame.design.in_groups(codes.of_row, codes.groups)

        def sorted_inputs(model: str, reads: Reads) -> Inputs:
            assert design.unsorted
            return frame.inputs(model, reads).take(design.unsorted.order)

        whole = self.whole or self
        return Frame(design, sorted_inputs, codes.keys, whole, None, None, frame, is_of_one_side)
