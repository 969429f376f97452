"""Counts: the summary behind every class metric."""

from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from fastevals._errors import CHANGED, InputError
from fastevals._estimates import Notes
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.dependence import bessel
from fastevals.design.design import Design, pooled_design
from fastevals.design.influence import Alternatives, Difference, Influence, Squares, by_group
from fastevals.design.leverage import NO_LEVERAGE, Leverage
from fastevals.design.sampler import combinations_of
from fastevals.kernels.classes.confusion import Counted, Parts
from fastevals.kernels.coding.codes import compact, group_rows, joined, sum_by, take
from fastevals.kernels.means.scattering import Layout
from fastevals.kernels.resampling.draws import Draws, weights_of
from fastevals.kernels.resampling.sums import resampled_sums
from fastevals.summaries.base import Items, Replicates, Resampler, RowInfluence, Summary
from fastevals.summaries.counts.cells import Cells, Copies
from fastevals.summaries.counts.confusion import CellFormula, Confusion

MOST_GROUPS_TIMES_CLASSES = 2_000_000
_SMALL_TABLE = 1 << 10


class Counts(Summary[CellFormula]):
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
        cells, crossed = design.cells, inputs.crossed
        is_plain = design.mass is None and cells.size == 1
        if crossed and (crossed.design is design if crossed.design else is_plain):
            pairs = crossed.true * size + crossed.predicted
            table = np.asarray(crossed.rows, float).reshape(cells.size, len(pairs), -1)
            if (np.diff(pairs) < 0).any():
                pairs, table = np.sort(pairs), table[:, pairs.argsort()]
        # A table of every cell is made only where it is no larger than a column.
        elif cells.size * size**2 * (4 if design.weighted else 1) <= max(design.size, _SMALL_TABLE):
            pairs = np.arange(size**2)
            table = design.powers_by(cells, inputs.columns, size).reshape(cells.size, size**2, -1)
        else:
            keys, places = self._occupied(cells)
            return Counted(keys, design.powers_by(Layout.of_codes(places, len(keys))))
        if design.scattered and design.dependence.rows_are_units:
            design.note_rows(table[:, :, 0].sum(axis=1))
        keys = np.add.outer(np.arange(cells.size) * size**2, pairs).ravel()
        powers = table.reshape(len(keys), -1)
        if len(occupied := np.flatnonzero(powers[:, 0] > 0)) == len(keys):
            return Counted(keys, powers)
        return Counted(keys[occupied], powers.take(occupied, axis=0))

    def _occupied(self, cells: Layout) -> tuple[Array, Array]:
        """The keys of the occupied cells, and each unsorted item's place among them."""
        if cells.size * len(self.classes) ** 2 >= 2**63:
            raise InputError(
                "There are too many clusters for this many classes. Use fewer of either."
            )
        sides = ((codes, len(self.classes)) for codes in self.unsorted.inputs.columns)
        return compact(*joined((cells.cell_of_row, cells.size), *sides))

    @lazy
    def counted(self) -> Counted:
        """With Σw, Σw² and Σw³ or, without weights, one column that serves for all."""
        keys, powers = self.sums
        return Counted(keys, powers[:, -3:])

    @lazy
    def _cell_of_unsorted(self) -> Array:
        """Where rows are the units."""
        keys, places = self._occupied(self.unsorted.design.layout)
        if not np.array_equal(keys, self.counted.keys):
            raise InputError(CHANGED)
        return places

    @lazy
    def cell_of_item(self) -> Array:
        rows, places = self.unsorted.design, self._cell_of_unsorted
        return places if rows is self.design else rows.sorted(places)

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
        unit = keys // matrix_size
        group_keys = keys + (units.group[unit] - unit) * matrix_size
        keys, cell = compact(group_keys, design.groups * matrix_size)
        parts = Parts(unit, cell, np.ascontiguousarray(powers[:, 0]), units.offsets)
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

    def value(self, statistic: CellFormula) -> Array:
        return statistic.value(self.confusion)

    def influence(self, statistic: CellFormula) -> Influence:
        return CountsInfluence(statistic, self)

    def row_influence(self, statistic: CellFormula, as_units: bool) -> RowInfluence:
        confusion, labels = self.confusion, len(statistic.labels(self.classes))
        effects = np.array([statistic.effects(confusion, label)[:, 0] for label in range(labels)])
        if as_units and statistic.is_mean:
            effects *= np.sqrt(bessel(self.design.rows_per_group))[confusion.cells.group]
        return _InfluenceByCell(confusion.cells.keys, len(self.classes), effects)

    def notes(self, statistic: CellFormula) -> Notes:
        return statistic.notes(self.confusion)

    @lazy
    def _joint_cells(self) -> "WeakKeyDictionary[Counts, Counted]":
        return WeakKeyDictionary()

    def crossed_with(self, baseline: "Counts") -> Counted:
        """The pairs of the two models' cells that occur."""
        if baseline not in self._joint_cells:
            both = ((one._cell_of_unsorted, len(one.counted.keys)) for one in (self, baseline))
            keys, pairs = compact(*joined(*both))
            powers = self.unsorted.design.weight_powers(pairs, len(keys))
            self._joint_cells[baseline] = Counted(keys, powers)
        return self._joint_cells[baseline]

    def has_influence_in_replicates(self, statistic: CellFormula) -> bool:
        return True

    def resampler(
        self, statistics: Sequence[CellFormula], with_influence: bool
    ) -> Resampler[Replicates[CellFormula]]:
        cells, design = self.confusion.cells, self.design
        if cells.clusters:
            order, offsets = group_rows(cells.clusters.cell, len(cells.keys))
            units = cells.clusters.unit[order].astype(np.uint32)
            summands = cells.clusters.mass[order][None]
        else:
            units, offsets = group_rows(self.cell_of_item, len(cells.keys))
            powers = [1, 2, 3, 0] if with_influence and design.weight is not None else [1]
            summands = np.stack([take(design.mean_weight(power), units) for power in powers])

        def resample(draws: Draws) -> Replicates[CellFormula]:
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
            confusion = Confusion(cells, mass, rows, copies, copies if further else None)
            return Replicates(
                lambda statistic: statistic.value(confusion),
                lambda statistic: CellInfluence(statistic, confusion, design),
            )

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


class CellInfluence(Influence):
    """That of a confusion matrix alone, as a replicate has. A cell's rows share an effect."""

    def __init__(self, statistic: CellFormula, confusion: Confusion, design: Design) -> None:
        super().__init__(design, len(statistic.labels(confusion.cells.classes)))
        self.statistic, self.confusion = statistic, confusion

    def values(self, label: int) -> Array | None:
        return None

    def _correction(self, rows: Array) -> Array | float:
        return self.design.dependence.row_correction(rows) if self.statistic.is_mean else 1.0

    def squares(self) -> Squares:
        squares, cubes = self.statistic.powers(self.confusion)
        squares, units = np.maximum(squares, 0), self.confusion.copies.units[:, None]
        return Squares(squares * self._correction(units), cubes / squares**1.5, units)

    def leverage(self) -> Leverage:
        return self.statistic.leverage(self.confusion)

    def with_unseen_rows(self) -> Iterator[Alternatives]:
        for statistic, confusion in self.statistic.with_heavy_rows(self.confusion):
            design = pooled_design(confusion.rows[:, 0], weighted=True, weight_scale=1.0)
            influence = _WithHeavyRow(statistic, confusion, design)
            yield Alternatives(statistic.value(confusion), influence)

    def trials(self) -> Sequence[Array]:
        return [self.statistic.trials_in(self._kish_size)]

    def _kish_size(self, trials: CellFormula) -> Array:
        return np.asarray(trials.value(self.confusion) ** 2 / trials.powers(self.confusion)[0])

    def possible_bias(self) -> Array | None:
        return self.statistic.bias(self.confusion)

    def outcome_effects(self) -> Array:
        return self.statistic.outcome_effects(self.confusion)

    def unseen_variance(self) -> Array:
        return self.statistic.unseen_variance(self.confusion)


class _WithHeavyRow(CellInfluence):
    """That row is itself the allowance for heavy weights."""

    def leverage(self) -> Leverage:
        return NO_LEVERAGE

    def possible_bias(self) -> None:
        return None

    def with_unseen_rows(self) -> Iterator[Alternatives]:
        return iter(())


class CountsInfluence(CellInfluence):
    """That of the items themselves, whose cells are known."""

    def __init__(self, statistic: CellFormula, counts: Counts) -> None:
        super().__init__(statistic, counts.confusion, counts.design)
        self.counts = counts

    def effects(self, label: int) -> Array:
        """By cell, the influence of a unit of weight."""
        effects = self.statistic.effects(self.confusion, label)
        scale = np.sqrt(self._correction(self.design.rows_per_group[:, None]))
        return np.asarray(effects * (scale[self.confusion.cells.group] if scale.ndim else scale))

    def values(self, label: int) -> Array:
        if not self.design.dependence.rows_are_units:
            return self.confusion.cells.unit_effects(self.effects(label))[:, 0]
        return self.design.units.totals(take(self.effects(label).ravel(), self.counts.cell_of_item))

    def minus(self, baseline: Influence) -> Influence:
        if isinstance(baseline, CountsInfluence) and self.design.dependence.rows_are_units:
            return _CellDifference(self, baseline)
        return super().minus(baseline)


class _CellDifference(Difference):
    """Rows that share a cell in both models share an effect on the difference too."""

    def __init__(self, model: CountsInfluence, baseline: CountsInfluence) -> None:
        super().__init__(model, baseline)
        self._model, self._baseline = model, baseline

    def _squares_of(self, label: int) -> Squares:
        keys, powers = self._model.counts.crossed_with(self._baseline.counts)
        cell, baseline_cell = np.divmod(keys, len(self._baseline.counts.counted.keys))
        gaps = self._model.effects(label)[cell, 0] - self._baseline.effects(label)[baseline_cell, 0]
        _, square_copies, cube_copies = np.broadcast_to(powers, (len(cell), 3)).T
        group = self._model.confusion.cells.group[cell]
        squares = np.bincount(group, square_copies * gaps**2)
        cubes = np.bincount(group, cube_copies * gaps**2 * gaps)
        return Squares.of_powers(*map(by_group, (squares, cubes, self.design.rows_per_group)))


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
