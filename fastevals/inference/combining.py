"""Smooth functions of estimates, whose influence is their slopes times that of the estimates.

A formula is one, and so is a metric that is corrected for its proxy.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._estimates import Notes, Remark, Unit
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.design.dependence import PooledRows, bessel
from fastevals.design.design import Design
from fastevals.design.influence import (
    Addend,
    Allowance,
    Alternatives,
    Influence,
    Linearised,
    Squares,
    by_group,
)
from fastevals.design.leverage import NO_LEVERAGE, Leverage
from fastevals.inference.measures import Measure
from fastevals.inference.options import Bootstrap, Request
from fastevals.inference.replicates import resampled
from fastevals.kernels.coding.codes import sum_by, take
from fastevals.kernels.resampling.draws import Draws
from fastevals.summaries.base import Replicates, Resampler, Summary
from fastevals.summaries.moments.sums import larger_in_size

_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Subgroups:
    """Groups within those of the `outer` design: each one's `parent`, and its further `keys`.

    They are in the order of their parents and then of their keys, and may leave rows out.
    """

    outer: Design
    parent: Array
    keys: dict[str, pa.Array]

    @lazy
    def are_the_outer_groups(self) -> bool:
        return not self.keys and len(self.parent) == self.outer.groups

    def outer_units(self, inner: Design) -> Array:
        """For each unit of these groups, the outer one that it is a part of."""
        own, outer = inner.units, self.outer.units
        assert own.ids is not None
        if outer.ids is None:
            return own.ids
        wanted = self.parent.astype(np.int64)[own.group] << 32 | own.ids
        return np.asarray((outer.group << 32 | outer.ids).searchsorted(wanted), np.uint32)


@dataclass(frozen=True, eq=False)
class Operand:
    """A measure in the function's own groups or `within` them.

    `of_rows` is what a pass needs to find its rows' influence.
    """

    measure: Measure
    within: Subgroups | None = None
    of_rows: Any = None

    @lazy
    def value(self) -> Array:
        return self.measure.value()

    @lazy
    def influence(self) -> Influence:
        influence = self.measure.influence()
        assert influence
        return influence

    @lazy
    def squares(self) -> Squares:
        return self.influence.squares()

    @lazy
    def leverage(self) -> Leverage:
        design = self.influence.design
        if design.dependence.crossed:  # whose units are those of a margin, and not the cells
            return design.leverage
        return NO_LEVERAGE if self.are_rows and not design.weighted else self.influence.leverage()

    @property
    def are_rows(self) -> bool:
        """Whether its units are rows, though they may be kept in buckets."""
        return self.influence.design.dependence.unit is Unit.ROW

    @property
    def units(self) -> Array:
        design = self.influence.design
        return by_group(design.rows_per_group if self.are_rows else design.units.per_group)

    @lazy
    def allowance(self) -> Allowance:
        if own := self.influence.allowance():
            return own
        inflation = self.leverage.inflation * (1 if self.are_rows else np.sqrt(bessel(self.units)))
        degrees = self.influence.design.dependence.effective_degrees(self.units, self.leverage)
        return Allowance(inflation, degrees, self._unseen_variance())

    def _unseen_variance(self) -> Array:
        """A share whose rows are all alike may lack one of the other kind."""
        unseen, (low, high) = self.influence.unseen_variance(), self.measure.metric.bounds
        is_flat = np.sqrt(self.squares.total) <= _ROUNDING * np.abs(self.value)
        if not is_flat.any() or np.isinf(high - low):
            return unseen
        return np.where(is_flat, np.fmax(unseen, ((high - low) / self.trials) ** 2), unseen)

    @lazy
    def trials(self) -> Array:
        return np.asarray(reduce(np.fmin, self.influence.trials(), self.effective_units))

    @property
    def effective_units(self) -> Array:
        return np.asarray(self.units * self.leverage.share)

    def outer_units(self) -> Array | None:
        return self._outer_units

    @lazy
    def _outer_units(self) -> Array | None:
        return self.within.outer_units(self.measure.design) if self.within else None

    def totals(self, values: Any, slopes: Any = 1.0) -> Array:
        """By outer group, the sum of `slopes` times `values`. At a slope of 0 any value is 0."""
        terms = np.where(slopes == 0, 0, slopes * values) + np.zeros((len(self.value), 1, 1))
        if not self.within or self.within.are_the_outer_groups:
            return np.asarray(terms)
        groups = self.within.outer.groups
        totals = sum_by(self.within.parent, terms.reshape(len(terms), -1), groups)
        return totals.reshape(groups, *terms.shape[1:])

    def placed(self, values: Array) -> Array:
        """By outer group, where none has more than one of its groups. NaN where it has none."""
        if not self.within or self.within.are_the_outer_groups:
            return values
        shape = np.broadcast_shapes(self.value.shape, np.shape(values))
        placed = np.full((self.within.outer.groups, *shape[1:]), np.nan)
        placed[self.within.parent] = values
        return placed

    def at_own_groups(self, by_outer_group: Array) -> Array:
        return by_outer_group[self.within.parent] if self.within else by_outer_group

    def on_own_units(self, draws: Draws) -> Draws:
        """Each unit is drawn as often as the outer one."""
        if (units := self._outer_units) is None:
            return draws
        ids = take(draws.ids, units) if len(draws.ids) else units
        counts = take(draws.counts, units) if len(draws.counts) else draws.counts
        return draws._replace(ids=ids, counts=counts, sizes=None)


class Hooks(NamedTuple):
    """What only the source can do: sum the powers of some influences, and measure other rows."""

    summed: Callable[[list["Chained"]], Sequence[Influence]] = list
    subset: Callable[[Array, Design], Summary[Any]] | None = None


class Combined(Summary[Any]):
    """It serves one function. Slopes are by an operand's own groups, by labels, by 1."""

    # Whether a heavy tail of an operand's losses is taken to be one of its own.
    has_tails: ClassVar[bool] = True

    def __init__(self, design: Design, operands: Sequence[Operand], hooks: Hooks) -> None:
        self.design, self.operands, self.hooks = design, operands, hooks
        labels = {tuple(operand.measure.labels) for operand in operands}
        widest = max(labels, key=len)
        self.classes = Classes(widest if len(widest) > 1 or len(labels) == 1 else (None,), None)
        self.caveats = self._in_any([operand.measure.summary.caveats for operand in operands])

    @abstractmethod
    def of_values(self, values: Sequence[Array]) -> Array:
        """From those of the operands, or from their replicates."""

    @property
    @abstractmethod
    def slopes(self) -> Sequence[Array]: ...

    @property
    def shares_no_rows(self) -> bool:
        """Whether operands in unlike subgroups have no row in common."""
        return len({operand.within for operand in self.operands}) == 1

    def value(self, statistic: Any) -> Array:
        return self._value

    @lazy
    def _value(self) -> Array:
        return self.of_values([operand.value for operand in self.operands])

    def influence(self, statistic: Any) -> Influence | None:
        measures = (operand.measure for operand in self.operands)
        has_all = all(not m.metric.is_order_statistic and m.influence() for m in measures)
        return Chained(self) if has_all else None

    def _sum(self, of_operand: Callable[[Operand], Any], power: int = 1) -> Array | None:
        """Of each slope's size to this power, times what its operand has, if any has anything."""
        totals = [
            operand.totals(known, np.abs(self.slopes[place]) ** power)
            for place, operand in enumerate(self.operands)
            if (known := of_operand(operand)) is not None
        ]
        return reduce(np.add, totals) if totals else None

    def error_bound(self, statistic: Any) -> Array | None:
        return self._sum(lambda operand: operand.measure.error_bound())

    def notes(self, statistic: Any) -> Notes:
        measures = [operand.measure for operand in self.operands]
        own = [{**m.summary.notes(m.metric.statistic), **m.summary.flagged} for m in measures]
        return self._in_any(own)

    def _in_any(self, by_operand: Sequence[Notes]) -> Notes:
        notes: dict[Remark, Array] = {}
        for operand, own in zip(self.operands, by_operand, strict=True):
            for remark, amounts in own.items():
                is_count = np.ndim(amounts) > 0
                total = operand.totals(amounts) if is_count else np.asarray(amounts)
                notes[remark] = np.fmax(notes.get(remark, 0), total)
        return notes

    # These three are as in `Influence`.

    @lazy
    def unseen_variance(self) -> Array:
        return np.asarray(self._sum(lambda operand: operand.allowance.unseen_variance, 2))

    def trials(self) -> Sequence[Array]:
        """The fewest behind any operand that the value moves with, or else behind any."""
        counted = (
            o.totals(o.trials, s != 0) for o, s in zip(self.operands, self.slopes, strict=True)
        )
        fewest = reduce(np.fmin, (np.where(trials > 0, trials, np.nan) for trials in counted))
        return [
            np.where(np.isnan(fewest), self.operands[0].totals(self.operands[0].trials), fewest)
        ]

    def with_unseen_rows(self) -> Iterator[Alternatives]:
        return iter(())

    def resampler(self, statistics: Any, with_influence: bool) -> Resampler[Replicates[Any]]:
        sharing: dict[Summary[Any], list[Operand]] = {}
        for operand in self.operands:
            sharing.setdefault(operand.measure.summary, []).append(operand)
        resamplers = {
            summary: summary.resampler([o.measure.metric.statistic for o in alike], False)
            for summary, alike in sharing.items()
        }

        def resample(draws: Draws) -> Replicates[Any]:
            batches = {
                summary: resampler.resample(sharing[summary][0].on_own_units(draws))
                for summary, resampler in resamplers.items()
            }
            measures = (operand.measure for operand in self.operands)
            values = self.of_values([m.value(batches[m.summary]) for m in measures])
            return Replicates(lambda _: values)

        items = sum(resampler.items for resampler in resamplers.values())
        return Resampler(resample, items, sum(one.bytes_per_lane for one in resamplers.values()))

    def kept_replicates(
        self, replicates: int, seed: int, with_influence: bool
    ) -> Replicates[Any] | None:
        """Without units to draw together, there is only one operand, whose groups are unrelated."""
        if not isinstance(self.design.dependence, PooledRows):
            return None
        (operand,), request = set(self.operands), Request(Bootstrap(replicates, seed=seed), 0.95)
        (drawn,) = resampled([operand.measure], request, with_errors=False)
        values = self.of_values([drawn.values] * len(self.operands))
        return Replicates(lambda _: values)

    def subset(self, rows: Array, design: Design, statistics: Any) -> Summary[Any]:
        assert self.hooks.subset
        return self.hooks.subset(rows, design)


class Chained(Linearised):
    """The influence on a summary's function, or on another that has these `slopes`."""

    def __init__(self, summary: Combined, slopes: Sequence[Array] | None = None) -> None:
        self.summary, self._is_its_own = summary, slopes is None
        slopes = slopes or summary.slopes
        self.operands = [(o, s) for o, s in zip(summary.operands, slopes, strict=True) if s.any()]
        self.operands = self.operands or [(summary.operands[0], slopes[0])]
        addends = [Addend(s[..., 0], o.influence, o.outer_units) for o, s in self.operands]
        super().__init__(addends, summary.trials, summary.design)

    def squares(self) -> Squares:
        return self._squares

    @lazy
    def _squares(self) -> Squares:
        """Independent rows in different subgroups need not be put together."""
        if not self.design.dependence.rows_are_units or not self.summary.shares_no_rows:
            return super().squares()
        squares, cubes = np.zeros((2, self.design.groups, self.labels, 1))
        for within in dict.fromkeys(operand.within for operand, _ in self.operands):
            (first, slope), *others = alike = [t for t in self.operands if t[0].within is within]
            if others:
                addends = [Addend(slope[..., 0], operand.influence) for operand, slope in alike]
                own, slope = Linearised(addends, tuple).squares(), np.ones(slope.shape)
            else:
                own = first.squares
            squares += first.totals(own.total, slope**2)
            if own.skew is not None:
                cubes += first.totals(np.nan_to_num(own.skew) * own.total**1.5, slope**3)
        return Squares.of_powers(squares, cubes, by_group(self.design.rows_per_group))

    def leverage(self) -> Leverage:
        """That of single rows depends on the operand, and so is in the allowance."""
        return NO_LEVERAGE if self.design.dependence.unit is Unit.ROW else self.design.leverage

    def allowance(self) -> Allowance:
        return self._allowance

    @lazy
    def _allowance(self) -> Allowance:
        """Each operand has its say by its share of the variance, as if all were unrelated.

        Its own groups are unrelated, so their degrees of freedom add up as Welch's do.
        """
        total, inflated, by_degrees = np.zeros((3, self.design.groups, self.labels, 1))
        for operand, slope in self.operands:
            (inflation, degrees, _), squares = operand.allowance, operand.squares.total
            variance = np.where(slope == 0, 0, slope**2 * squares)
            total += (own := operand.totals(variance))
            inflated += operand.totals(inflation**2 * squares, slope**2)
            by_degrees += np.nan_to_num(operand.totals(1 / degrees, variance**2) / own)
        is_flat = (total == 0) & (inflated == 0)
        inflation = np.where(is_flat, 1, np.sqrt(inflated / total))
        degrees = np.where(is_flat, np.inf, np.fmax(total / by_degrees, 1))
        return Allowance(inflation, degrees, np.nan_to_num(self.summary.unseen_variance))

    def unseen_variance(self) -> Array:
        return self._allowance.unseen_variance

    def with_unseen_rows(self) -> Iterator[Alternatives]:
        return self.summary.with_unseen_rows() if self._is_its_own else iter(())

    def possible_bias(self) -> Array | None:
        """Biases that might cancel are not relied on to."""
        too_high, too_low = np.zeros((2, self.design.groups, self.labels, 1))
        for operand, slope in self.operands:
            if (bias := operand.influence.possible_bias()) is not None:
                moved = np.nan_to_num(slope * bias * np.ones((2, 1, 1, 1)))
                too_high += operand.totals(moved.max(axis=0).clip(min=0))
                too_low += operand.totals(moved.min(axis=0).clip(max=0))
        return np.array([too_high, too_low])

    def tail_skew(self) -> Array | None:
        skews = [(o, s, k) for o, s in self.operands if (k := o.influence.tail_skew()) is not None]
        if not skews or not self.summary.has_tails:
            return None
        if self.design.dependence.unit is not Unit.ROW:
            return self.squares().skew
        by_operand = (
            o.totals(np.nan_to_num(skew) * o.squares.total**1.5, slope**3)
            / o.totals(o.squares.total, slope**2) ** 1.5
            for o, slope, skew in skews
        )
        # A tail is judged by the skew times the root of the rows, of which only some may count.
        counting = np.fmin((self._allowance.degrees + 1) / by_group(self.design.rows_per_group), 1)
        return np.asarray(reduce(larger_in_size, by_operand) * np.sqrt(counting))
