"""Influence values: all that a statistic has to supply for its variance."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import ClassVar, NamedTuple

import numpy as np

from fastevals._estimates import Unit
from fastevals._types import Array
from fastevals.design.dependence import Spread, bessel
from fastevals.design.design import Design
from fastevals.design.leverage import Leverage
from fastevals.kernels.means.moments import power_sums
from fastevals.runtime.blocks import LEAST_TASK_ROWS, over_rows
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run


class Squares(NamedTuple):
    """Σu² over the units, the skew Σu³ / (Σu²)^1.5 if known, and the number of units.

    Each is groups by labels by replicates.
    """

    total: Array
    skew: Array | None
    units: Array

    @classmethod
    def of_powers(cls, squares: Array, cubes: Array, units: Array) -> "Squares":
        return cls(squares, cubes / squares**1.5, units)

    @classmethod
    def of_values(cls, values: Array, design: Design) -> "Squares":
        units = design.units
        if design.unevenness is None or units.count is None:
            _, squares, cubes = power_sums(values, units.offsets, units.count)
        else:
            squares, cubes = (
                power_sums(values, units.offsets, design.count_for(power))[power - 1]
                for power in (2, 3)
            )
        return cls.of_powers(*map(by_group, (squares, cubes, units.per_group)))

    @classmethod
    def of_labels(cls, by_label: Sequence["Squares"]) -> "Squares":
        if len(by_label) == 1:
            return by_label[0]
        skews = [label.skew for label in by_label if label.skew is not None]
        totals = np.hstack([label.total for label in by_label])
        return cls(totals, np.hstack(skews), by_label[0].units)


class Allowance(NamedTuple):
    """What a variance lacks where it rests on only some of the units, or on unequal ones.

    `inflation` is a factor on the standard error, with any correction for few clusters in it.
    """

    inflation: Array
    degrees: Array
    unseen_variance: Array

    def joined(self, other: "Allowance") -> "Allowance":
        """That of a sum or a difference of the two."""
        return Allowance(
            np.maximum(self.inflation, other.inflation),
            np.minimum(self.degrees, other.degrees),
            self.unseen_variance + other.unseen_variance,
        )

    def applied(self, spread: Spread, unit: Unit) -> Spread:
        inflation = self.inflation / (1 if unit is Unit.ROW else np.sqrt(bessel(spread.units)))
        leverage = spread.leverage._replace(inflation=np.fmax(spread.leverage.inflation, inflation))
        return spread._replace(
            variance=np.where(np.isnan(inflation), np.nan, spread.variance),
            degrees=np.minimum(spread.degrees, self.degrees),
            score_degrees=np.minimum(spread.score_degrees, self.degrees),
            leverage=leverage,
        )


Adder = Callable[[Array, float, bool], None]
"""It adds values times a slope to each unit's total, or overwrites that if they are the first."""


class Influence(ABC):
    """Each unit's first-order effect u on a statistic, for each of its `labels`.

    On independent rows u includes the root of the dependence's `row_correction`, since each
    statistic has its textbook convention there: n - 1 for a mean, n for a proportion.
    """

    is_of_quantile: ClassVar[bool] = False

    def __init__(self, design: Design, labels: int = 1) -> None:
        self.design, self.labels = design, labels
        self._kept: dict[int, Array | None] = {}

    @abstractmethod
    def values(self, label: int) -> Array | None:
        """By unit, or None where only sums over the units are left."""

    def adder(self) -> Adder | None:
        """One label's values may be added to a total without ever being written out."""
        return None

    def kept_values(self, label: int) -> Array | None:
        """`values`, worked out only once where the dependence reads them a second time."""
        if not self.design.dependence.in_order:
            return self.values(label)
        if label not in self._kept:
            self._kept[label] = self.values(label)
        return self._kept[label]

    @property
    def passes_for_table(self) -> int:
        """How many times `table` has to visit the items."""
        return self.labels

    def table(self) -> Array | None:
        """All the values, as labels by units."""
        by_label = [self.kept_values(label) for label in range(self.labels)]
        return None if by_label[0] is None else np.array(by_label)

    def totalled_by(self, margin: Design) -> "Influence":
        """That of the clusters of a design whose rows are this one's units."""
        return _Totalled(self, margin)

    def squares(self) -> Squares:
        """A summary that knows these without visiting the units overrides this."""
        return Squares.of_labels([self._squares_of(label) for label in range(self.labels)])

    def _squares_of(self, label: int) -> Squares:
        values = self.kept_values(label)
        assert values is not None
        return Squares.of_values(values, self.design)

    def concentration(self) -> Array:
        """Σu⁴ / (Σu²)², or the kurtosis over n: 1 / k if k units share the variance equally."""
        units, by_label = self.design.units, []
        for label in range(self.labels):
            values = self.values(label)
            assert values is not None
            squared = np.square(values, out=empty(len(values)))
            squares, fourth, _ = power_sums(squared, units.offsets, units.count)
            by_label.append(by_group(fourth / squares**2))
        return np.hstack(by_label)

    def spread(self) -> Spread:
        spread, allowance = self.design.dependence.spread(self), self.allowance()
        return allowance.applied(spread, self.design.dependence.unit) if allowance else spread

    def allowance(self) -> Allowance | None:
        """Only a function of estimates has one."""
        return None

    def skew(self) -> Array | None:
        """As in `Squares`, of the true units even where only buckets of them are left."""
        return self.squares().skew

    def leverage(self) -> Leverage:
        """A summary that knows the units' weights without visiting the rows overrides this."""
        return self.design.leverage

    def with_unseen_rows(self) -> Iterator["Alternatives"]:
        """The statistic with one more heavy row, of each kind that the rows may have missed."""
        return iter(())

    def minus(self, baseline: "Influence") -> "Influence":
        """The influence on a difference between two statistics of the same units."""
        return Difference(self, baseline)

    def trials(self) -> Sequence[Array]:
        """For a share, the effective numbers of trials behind it, which serve without variance."""
        return ()

    def unseen_variance(self) -> Array:
        """What one row in each empty count would add, which the rows alone cannot show."""
        return np.zeros(1)

    def outcome_effects(self) -> Array | None:
        """For a class metric, u of one more row as a tp, fp, fn and tn of each class it reads.

        The axes are those four by groups by labels by replicates by such classes.
        """
        return None

    def possible_bias(self) -> Array | None:
        """How far too high so few rows may leave the value, which no variance shows.

        It may stack one for each end of the interval.
        """
        return None

    def tail_skew(self) -> Array | None:
        """The largest skew among the losses behind the statistic, positive if it raises that."""
        return None


class _Totalled(Influence):
    def __init__(self, by_unit: Influence, margin: Design) -> None:
        super().__init__(margin, by_unit.labels)
        self._by_unit = by_unit

    def values(self, label: int) -> Array:
        clusters = self.design.units
        return np.bincount(clusters.of_row, self._by_unit.values(label), len(clusters))


class Alternatives(NamedTuple):
    """Other values of a statistic. Those of one group, label and replicate lie side by side."""

    value: Array
    influence: Influence


class KnownInfluence(Influence):
    """Influence values that are already written out."""

    def __init__(
        self, values: Array, design: Design, bias: Callable[[], Array | None] = lambda: None
    ) -> None:
        super().__init__(design)
        self._values, self._bias = values, bias

    @classmethod
    def of_rows(
        cls, effects: Array, design: Design, bias: Callable[[], Array | None] = lambda: None
    ) -> "KnownInfluence":
        """From the effect of a unit of weight in each row, with a mean's small-sample factor."""
        scale = np.sqrt(design.dependence.row_correction(design.rows_per_group))
        return cls(design.units.totals(effects) * design.units.at_each(scale), design, bias)

    def values(self, label: int) -> Array:
        return self._values

    def possible_bias(self) -> Array | None:
        return self._bias()


class Addend(NamedTuple):
    """A statistic's influence, and a function's `slope` by it.

    That is one number, one for each of its groups, or groups by labels. Where its units are parts
    of the function's, `outer_units` gives those.
    """

    slope: float | Array
    influence: Influence
    outer_units: Callable[[], Array | None] = lambda: None

    def values(self, label: int) -> Array | None:
        """One that has no labels serves all."""
        return self.influence.values(label % self.influence.labels)

    def slopes(self, label: int) -> Array:
        """One for each group, or one for all."""
        slope = np.atleast_1d(self.slope)
        return slope[:, label] if slope.ndim == 2 else slope

    def add_in_place(self, label: int, total: Array, is_first: bool) -> bool:
        """It can where one slope serves all the function's own units. Otherwise it does nothing."""
        slopes = self.slopes(label)
        adder = self.influence.adder() if len(slopes) == 1 and slopes[0] else None
        if adder is None or self.outer_units() is not None:
            return False
        adder(total, float(slopes[0]), is_first)
        return True


class Linearised(Influence):
    """The influence on a smooth function of statistics, by the chain rule.

    A formula is one, as is a model less its baseline, and an average over classes.
    """

    def __init__(
        self, terms: Sequence[Addend], trials: Callable[[], Sequence[Array]],
        design: Design | None = None,
    ) -> None:  # fmt: skip
        slope, influence, _ = terms[0]
        labels = np.shape(slope)[1] if np.ndim(slope) == 2 else influence.labels
        super().__init__(design or influence.design, labels)
        self._terms, self._trials = terms, trials

    def trials(self) -> Sequence[Array]:
        return self._trials()

    def leverage(self) -> Leverage:
        return reduce(Leverage.worse, (term.influence.leverage() for term in self._terms))

    def allowance(self) -> Allowance | None:
        own = list(filter(None, (term.influence.allowance() for term in self._terms)))
        return reduce(Allowance.joined, own) if own else None

    def values(self, label: int) -> Array | None:
        total = empty(len(self.design.units))
        long = self.design.size >= LEAST_TASK_ROWS
        added = 0
        while added < len(self._terms) and self._terms[added].add_in_place(label, total, not added):
            added += 1
        # The rest go two at a time, side by side, so that memory does not grow with their number.
        for first in range(added, len(self._terms), 2):
            terms = self._terms[first : first + 2]
            by_term = run(lambda term: term.values(label), terms, in_parallel=long)
            for number, (term, values) in enumerate(zip(terms, by_term, strict=True), first):
                if values is None:
                    return None
                _add(total, *_scaled(term, label, values, len(total)), is_first=number == 0)
        return total


def _scaled(term: Addend, label: int, values: Array, units: int) -> tuple[float, Array]:
    """Values on the function's own units, and one slope that they have yet to take."""
    slope = term.slope
    if isinstance(slope, np.ndarray):
        slopes = term.influence.design.units.at_each(term.slopes(label))
        if len(slopes) == 1 and slopes[0]:
            slope = float(slopes[0])
        else:
            values, slope = np.where(slopes == 0, 0, slopes * values), 1.0  # even if undefined
    outer = term.outer_units()
    return slope, values if outer is None else np.bincount(outer, values, units)


def _add(total: Array, slope: float, values: Array, is_first: bool) -> None:
    def add(units: slice) -> None:
        scaled = values[units] if abs(slope) == 1 else abs(slope) * values[units]
        combine = np.add if slope > 0 else np.subtract
        combine(0.0 if is_first else total[units], scaled, out=total[units])

    over_rows(add, len(total))


class Difference(Linearised):
    """A model less its baseline. It keeps one label's values, for sums of further powers."""

    def __init__(self, model: Influence, baseline: Influence) -> None:
        super().__init__([Addend(1.0, model), Addend(-1.0, baseline)], model.trials)
        self._latest: dict[int, Array | None] = {}

    def values(self, label: int) -> Array | None:
        if label not in self._latest:
            self._latest = {label: super().values(label)}
        return self._latest[label]


def by_group(values: Array) -> Array:
    """Values whose last axis is the groups, given axes for one label and one replicate."""
    return values[..., None, None]
