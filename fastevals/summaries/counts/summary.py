"""Counts: the summary behind every class metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fastevals._errors import CHANGED, InputError
from fastevals._estimates import Notes
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.dependence import bessel
from fastevals.design.design import Design
from fastevals.design.influence import Influence
from fastevals.design.sampler import combinations_of
from fastevals.kernels.classes.confusion import Counted, Parts, cells_of, count_cells
from fastevals.kernels.coding.codes import compact, group_rows, joined, sum_by, take
from fastevals.kernels.resampling.draws import Draws, weights_of
from fastevals.kernels.resampling.sums import resampled_sums
from fastevals.summaries.base import Items, Resampler, RowInfluence, Summary
from fastevals.summaries.counts.cell_influence import CellInfluence, CountsInfluence
from fastevals.summaries.counts.cells import Cells, Copies, quotient_and_remainder
from fastevals.summaries.counts.confusion import Confusion

if TYPE_CHECKING:
    from fastevals.summaries.counts.class_statistics import ClassStatistic

MOST_GROUPS_TIMES_CLASSES = 2_000_000


class JointCells(NamedTuple):
    """The pairs of two models' cells that occur, with their sums of powers of weight."""

    cell: Array
    baseline_cell: Array
    powers: Array


class Counts(Summary["ClassStatistic"]):
    """The counts read the `unsorted` items. Only what is wanted row by row puts them in order."""

    def __init__(self, items: Items) -> None:
        super().__init__(items)
        self.unsorted = items.unsorted

    @lazy
    def unsorted(self) -> Items:
        """Where the items are the cells, they are in order."""
        return Items(self.inputs, self.design)

    @lazy
    def sums(self) -> Counted:
        """The occupied cells of each group or, unless rows are the units, of each unit.

        Their `powers` are the rows and, with weights, Σw, Σw² and Σw³.
        """
        (inputs, design), size = self.unsorted, len(self.classes)
        cells = design.cells
        if (crossed := inputs.crossed) and design.mass is None and cells.size == 1:
            keys = crossed.true * size + crossed.predicted
            order = keys.argsort()
            return Counted(keys[order], crossed.rows[order, None].astype(float))
        if design.unevenness is not None:
            keys, cell_of_item = cells_of(cells, *inputs.columns, size)
            by_power = [design.weight_sums(cell_of_item, len(keys), power) for power in range(4)]
            return Counted(keys, np.column_stack(by_power))
        keys, powers = count_cells(cells, *inputs.columns, size, design.weight, design.count)
        if design.codes is not None and design.dependence.rows_are_units:
            firsts = keys.searchsorted(np.arange(cells.size) * size**2)
            design.note_rows(np.add.reduceat(powers[:, 0], firsts))
        return Counted(keys, powers)

    @lazy
    def counted(self) -> Counted:
        """With Σw, Σw² and Σw³ or, without weights, one column that serves for all."""
        keys, powers = self.sums
        return Counted(keys, powers[:, -3:])

    @lazy
    def _cell_of_unsorted(self) -> Array:
        inputs, design = self.unsorted
        keys, cell_of_item = cells_of(design.layout, *inputs.columns, len(self.classes))
        if design.dependence.rows_are_units and not np.array_equal(keys, self.counted.keys):
            raise InputError(CHANGED)
        return cell_of_item

    @lazy
    def cell_of_item(self) -> Array:
        return self.unsorted.design.sorted(self._cell_of_unsorted)

    @property
    def _sides(self) -> tuple[Array, Array]:
        return self.inputs.truth, self.inputs.prediction

    @lazy
    def confusion(self) -> Confusion:
        design, classes = self.design, self.classes
        if design.groups * len(classes) > MOST_GROUPS_TIMES_CLASSES:
            raise InputError(
                f"{design.groups:,} groups of {len(classes):,} classes are past the limit of "
                f"{MOST_GROUPS_TIMES_CLASSES:,} for groups times classes. "
                "Use fewer groups at a time."
            )
        (keys, powers), rows = self.counted, design.rows_per_group[:, None]
        if design.dependence.rows_are_units:
            mass, squares, cubes = np.broadcast_to(powers, (len(keys), 3)).T[:, :, None]
            cells = Cells(keys, classes, design.groups)
            copies = Copies(squares, cubes, rows)
            return Confusion(cells, mass, rows, copies, copies if design.weighted else None)
        units, matrix_size = design.units, len(classes) ** 2
        unit, within_matrix = quotient_and_remainder(keys, matrix_size)
        group_keys = (units.group * matrix_size)[unit] + within_matrix
        keys, cell = compact(group_keys, design.groups * matrix_size)
        parts = Parts(
            unit, cell.astype(np.int64), np.ascontiguousarray(powers[:, 0]), units.offsets
        )
        cells = Cells(keys, classes, design.groups, parts)
        once = np.ones((len(units), 1))
        mass = np.bincount(parts.cell, parts.mass)[:, None]
        row_copies = None
        if design.weighted:
            squares, cubes = sum_by(cell, powers[:, 1:], len(keys)).T[:, :, None]
            row_copies = Copies(squares, cubes, rows)
        return Confusion(
            cells, mass, rows, Copies(once, once, units.per_group[:, None]), row_copies
        )

    def value(self, statistic: "ClassStatistic") -> Array:
        return statistic.value(self.confusion)

    def influence(self, statistic: "ClassStatistic") -> Influence:
        return CountsInfluence(statistic, self)

    def row_influence(self, statistic: "ClassStatistic", as_units: bool) -> RowInfluence:
        confusion, labels = self.confusion, len(statistic.labels(self.classes))
        effects = np.array([statistic.effects(confusion, label)[:, 0] for label in range(labels)])
        if as_units and statistic.is_mean:
            effects *= np.sqrt(bessel(self.design.rows_per_group))[confusion.cells.group]
        return _InfluenceByCell(confusion.cells.keys, len(self.classes), effects)

    def notes(self, statistic: "ClassStatistic") -> Notes:
        return statistic.notes(self.confusion)

    @lazy
    def _joint_cells(self) -> "WeakKeyDictionary[Counts, JointCells]":
        return WeakKeyDictionary()

    def crossed_with(self, baseline: "Counts") -> JointCells:
        if baseline not in self._joint_cells:
            size, design = len(baseline.counted.keys), self.unsorted.design
            if design.codes is baseline.unsorted.design.codes:
                own, other = self._cell_of_unsorted, baseline._cell_of_unsorted
            else:
                design, own, other = self.design, self.cell_of_item, baseline.cell_of_item
            keys, joint_cell = compact(*joined((own, len(self.counted.keys)), (other, size)))
            powers = design.weight_powers(joint_cell, len(keys))
            self._joint_cells[baseline] = JointCells(keys // size, keys % size, powers)
        return self._joint_cells[baseline]

    def has_influence_in_replicates(self, statistic: "ClassStatistic") -> bool:
        return True

    def resampler(
        self, statistics: Sequence["ClassStatistic"], with_influence: bool
    ) -> Resampler["_ResampledCounts"]:
        cells, design = self.confusion.cells, self.design
        if cells.clusters:
            order, offsets = group_rows(cells.clusters.cell, len(cells.keys))
            units = cells.clusters.unit[order].astype(np.uint32)
            summands = cells.clusters.mass[order][None]
        else:
            units, offsets = group_rows(self.cell_of_item, len(cells.keys))
            powers = [1, 2, 3, 0] if with_influence and design.weight is not None else [1]
            summands = np.stack([take(design.mean_weight(power), units) for power in powers])

        def resample(draws: Draws) -> _ResampledCounts:
            mass, *further = resampled_sums(summands, units, offsets, draws)
            rows, copies = self.confusion.rows, None
            if with_influence and cells.clusters:
                every_unit = np.arange(len(design.units), dtype=np.uint32)
                drawn = weights_of(draws, every_unit).astype(float)
                rows = rows * cells.by_group(mass) / self.confusion.total  # exact without weights
                copies = Copies(drawn, drawn, np.add.reduceat(drawn, design.units.offsets[:-1]))
            elif with_influence:
                squares, cubes, drawn = further or [mass] * 3
                rows = cells.by_group(drawn)
                copies = Copies(squares, cubes, rows)
            row_copies = copies if further else None
            return _ResampledCounts(Confusion(cells, mass, rows, copies, row_copies), design)

        entries = 16 * design.groups * len(cells.classes) + 8 * len(cells.keys)
        if with_influence:
            entries = 4 * entries + 24 * len(cells.parts.unit)
        return Resampler(resample, len(units), 8 * entries)


class _InfluenceByCell(RowInfluence):
    """`effects` is labels by the cells that have these `keys`."""

    def __init__(self, keys: Array, classes: int, effects: Array) -> None:
        self._keys, self._matrix_size, self._effects = keys, classes**2, effects
        self.labels = len(effects)

    def of(self, items: Items, groups: Array) -> Iterator[Array]:
        counts, weight = Counts(items), items.design.weight
        group, within_matrix = np.divmod(counts.counted.keys, self._matrix_size)
        # A cell that the whole lacks means that the data changed, which the pass finds out.
        cells = self._keys.searchsorted(groups[group] * self._matrix_size + within_matrix)
        for effects in self._effects:
            by_item = take(effects.take(cells, mode="clip"), counts.cell_of_item)
            yield by_item if weight is None else by_item * weight


@dataclass(frozen=True)
class _ResampledCounts:
    confusion: Confusion
    design: Design

    def value(self, statistic: "ClassStatistic") -> Array:
        return statistic.value(self.confusion)

    def influence(self, statistic: "ClassStatistic") -> Influence:
        return CellInfluence(statistic, self.confusion, self.design)


def collapsed(models: list[Counts], strata: Array | None) -> tuple[list[Counts], Array | None]:
    """The same counts from one counted item per pattern of classes, so that resampling ignores n.

    Patterns span all the models, which keeps their replicates paired. Only for plain designs.
    """
    first, design = models[0], models[0].design
    cells = first.confusion.cells
    if len(models) == 1 and strata is None:
        counted = Design(cells.offsets, count=np.ascontiguousarray(first.confusion.mass[:, 0]))
        return [Counts(Items(first.inputs.holding(cells.true, cells.predicted), counted))], None

    pattern = first.cell_of_item
    for codes in [model.cell_of_item for model in models[1:]] + [strata]:
        pattern = pattern if codes is None else combinations_of(pattern, codes)
    example = np.empty(pattern.max() + 1, np.uint32)
    example[pattern] = design.units.of_row
    offsets = cells.group[first.cell_of_item[example]].searchsorted(np.arange(design.groups + 1))
    counted = Design(offsets, count=np.bincount(pattern, design.count).astype(float))
    patterns = [Counts(Items(model.inputs.take(example), counted)) for model in models]
    return patterns, None if strata is None else strata[example]
