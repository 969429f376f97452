"""Influence in passes: that of a batch's rows, its sums, and what stands for it afterwards."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.design.gaps import AllGaps, GapInfluence, HasGaps, counted_gap_powers
from fastevals.design.influence import Allowance, Alternatives, Influence, Squares, by_group
from fastevals.design.leverage import Leverage
from fastevals.inference.combining import Chained
from fastevals.inference.measures import Derived
from fastevals.inference.plan import Wanted
from fastevals.kernels.means.scattering import totals_by
from fastevals.passes.passes import BoundRows, JoinedSink, KnownGroups, RowsInGroups, Sink
from fastevals.summaries.base import RowInfluence, S, Summary
from fastevals.summaries.composites import Composed
from fastevals.summaries.recentred import Recentred


class RowTerm(NamedTuple):
    """A statistic's influence, the items that it reads, and its `slope` by group in a formula."""

    wanted: Wanted | Derived
    influence: RowInfluence
    slope: Array | None = None
    optional: bool = False  # whether it counts as 0 where it is undefined

    def of(self, rows: RowsInGroups) -> Iterator[Array]:
        for values in self.influence.of(rows.items(self.wanted), rows.groups):
            if self.slope is None:
                yield values
            else:
                slopes = self.slope[rows.groups if len(rows.groups) == 1 else rows.group_of_row]
                known = np.nan_to_num(values) if self.optional else values
                yield np.where(slopes == 0, 0, slopes * known)


class OperandTerm(NamedTuple):
    """An operand's `formula` in its `known` groups, and the `slope` of a function by each."""

    known: KnownGroups
    formula: "RowFormula"
    slope: Array

    def of(self, outer: RowsInGroups) -> Iterator[Array]:
        size = outer.dataset.design.size
        rows = outer if self.known is outer.known else self.known.rows_of(outer.dataset)
        by_label = cycle(self.formula.of(rows) if rows else ())  # one without labels serves all
        for slopes in self.slope[..., 0].T:
            by_row = np.zeros(size)
            if rows:
                slope, places = (
                    slopes[rows.group_of_row],
                    rows.frame.design.arranged(np.arange(size)),
                )
                by_row[places] = np.where(slope == 0, 0, slope * next(by_label))
            yield outer.frame.design.arranged(by_row)


def operand_terms(influence: Chained) -> list[OperandTerm]:
    return [OperandTerm._make([*operand.of_rows, slope]) for operand, slope in influence.operands]


def terms_of(wanted: Wanted | Derived, summary: Summary[Any], as_units: bool) -> Iterator[RowTerm]:
    """The chain rule, down to the statistics that are read from the rows."""
    statistic = wanted.metric.statistic
    terms = summary.terms(statistic) if isinstance(summary, Composed) else None
    operands = [(slope, part, optional) for slope, _, part, optional in terms or [] if part]
    if not operands:
        yield RowTerm(wanted, summary.row_influence(statistic, as_units))
    for slope, part, optional in operands:
        for term in terms_of(part.wanted(part.statistic), part.summary, as_units):
            chained = slope if term.slope is None else slope * term.slope
            yield term._replace(slope=chained, optional=optional or term.optional)


class RowFormula(NamedTuple):
    """The rows' influence on a measure, as a sum of terms. Without any, it is 0."""

    terms: Sequence[RowTerm | OperandTerm]
    labels: int

    def of(self, rows: RowsInGroups) -> Iterator[Array]:
        """For each label, in the order of the frame."""
        if len(self.terms) == 1:
            return self.terms[0].of(rows)
        totals = np.zeros((self.labels, rows.frame.design.size))
        for term in self.terms:
            for total, values in zip(totals, term.of(rows), strict=True):
                total += values
        return iter(totals)


def gap_sums(known: KnownGroups, contests: Sequence[Sequence[RowFormula]]) -> Callable[[], Sink]:
    """Sums for each contest: Σd², Σd³ and Σd⁴ of its pairs, as `AllGaps.higher_powers` has them."""

    def powers_of(models: Sequence[RowFormula], rows: RowsInGroups) -> Array:
        design = rows.frame.design
        powers = np.zeros((3, known.design.groups, models[0].labels, math.comb(len(models), 2)))
        for label, values in enumerate(zip(*(model.of(rows) for model in models), strict=True)):
            of_pairs = counted_gap_powers(np.array(values), design.offsets, design.count, True)
            powers[:, :, label][:, rows.groups] = np.moveaxis(of_pairs, -1, 0)
        return powers

    def of_batch(batch: BoundRows) -> list[Array] | None:
        rows = batch.in_groups(known)
        return [powers_of(models, rows) for models in contests] if rows else None

    return partial(JoinedSink, of_batch, _added)


def product_sums(
    sides: Sequence[KnownGroups], formulas: Sequence[tuple[RowFormula, RowFormula]], facing: Array
) -> Callable[[], Sink]:
    """Sums for each measure's two formulas: Σuv by groups by labels, over the rows in common.

    A group of the first side has them in common with the one of the second that it is `facing`.
    """

    def of_batch(batch: BoundRows) -> list[Array] | None:
        rows, other_rows = map(batch.in_groups, sides)
        if not rows or not other_rows:
            return None
        design, other = rows.frame.design, other_rows.frame.design
        numbers = np.arange(rows.dataset.design.size)
        place = np.full(len(numbers), -1)
        place[other.arranged(numbers)] = np.arange(other.size)
        place, group = design.arranged(place), rows.group_of_row
        shared = np.flatnonzero((place >= 0) & (facing[group] == other_rows.group_of_row[place]))
        count = None if design.count is None else design.count[shared]

        def total(u: Array, v: Array) -> Array:
            return totals_by(group[shared], len(facing), u[shared] * v[place[shared]], count)

        return [np.column_stack([*map(total, u.of(rows), v.of(other_rows))]) for u, v in formulas]

    return partial(JoinedSink, of_batch, _added)


def _added(earlier: list[Array], later: list[Array]) -> list[Array]:
    return list(map(np.add, earlier, later))


class WithInfluence(Recentred[S]):
    """Serves one statistic, whose `influence` it is given."""

    def __init__(self, summary: Summary[S], influence: Influence) -> None:
        super().__init__(summary, summary)
        self._influence, self.design, self.flagged = influence, influence.design, summary.flagged

    def influence(self, statistic: S) -> Influence:
        return self._influence


class _FromGroups(Influence):
    """Whatever does not depend on the units comes from the influence `of_groups`."""

    def __init__(self, of_groups: Influence, design: Design) -> None:
        super().__init__(design, of_groups.labels)
        self._of_groups = of_groups

    def __getattr__(self, name: str) -> Any:
        """What only some statistics have, such as the quantiles at other shares."""
        return getattr(self.__dict__.get("_of_groups"), name)

    @property
    def is_of_quantile(self) -> bool:  # type: ignore[override]
        return self._of_groups.is_of_quantile

    def trials(self) -> Sequence[Array]:
        return self._of_groups.trials()

    def with_unseen_rows(self) -> Iterator[Alternatives]:
        return self._of_groups.with_unseen_rows()

    def allowance(self) -> Allowance | None:
        return self._of_groups.allowance()

    def possible_bias(self) -> Array | None:
        return self._of_groups.possible_bias()

    def outcome_effects(self) -> Array | None:
        return self._of_groups.outcome_effects()

    def unseen_variance(self) -> Array:
        return self._of_groups.unseen_variance()


class ClusterInfluence(_FromGroups):
    """`totals` is labels by units. `trials` gives theirs, where they differ from the rows'."""

    def __init__(
        self,
        of_groups: Influence,
        design: Design,
        totals: Array,
        trials: Callable[[], Array | None],
    ) -> None:
        super().__init__(of_groups, design)
        self._totals, self._trials = totals, trials

    def trials(self) -> Sequence[Array]:
        return super().trials() if (trials := self._trials()) is None else [trials]

    def values(self, label: int) -> Array:
        return np.ascontiguousarray(self._totals[label])

    def tail_skew(self) -> Array | None:
        return None if self._of_groups.tail_skew() is None else self.squares().skew


class SummedInfluence(_FromGroups, HasGaps):
    """That of independent rows, of which only sums are left.

    `powers` is (Σu², Σu³, Σu⁴) by groups by labels by 1, unless the groups' summary knows them.
    `places` has this model's place in each of the sums of gaps between models that it is in.
    """

    def __init__(self, of_groups: Influence, powers: Array | None = None) -> None:
        super().__init__(of_groups, of_groups.design)
        self._powers = powers
        self.places: dict[AllGaps, int] = {}

    def values(self, label: int) -> None:
        return None

    def squares(self) -> Squares:
        if self._powers is None:
            return self._of_groups.squares()
        squares, cubes, _ = self._powers
        return Squares.of_powers(squares, cubes, by_group(self.design.rows_per_group))

    def leverage(self) -> Leverage:
        return self._of_groups.leverage()

    def tail_skew(self) -> Array | None:
        return self._of_groups.tail_skew()

    def gaps(self) -> AllGaps:
        (of_all_models,) = self.places
        return of_all_models

    def minus(self, baseline: Influence) -> Influence:
        assert isinstance(baseline, SummedInfluence)
        (gaps,) = self.places.keys() & baseline.places.keys()
        later, earlier = np.array([[self.places[gaps]], [baseline.places[gaps]]])
        return GapInfluence(gaps, later, earlier, {later[0]: self, earlier[0]: baseline})
