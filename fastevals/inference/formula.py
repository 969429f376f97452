"""A formula's value and slopes, from the measures of its terms."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Notes, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.columns.column import columns_of
from fastevals.design.design import Design
from fastevals.design.influence import Alternatives, by_group
from fastevals.expressions.expression import Bounds, Expression, Scope
from fastevals.expressions.parsing import Term
from fastevals.inference.combining import Chained, Combined, Hooks, Operand
from fastevals.inference.measures import Measure
from fastevals.inference.plan import Wanted
from fastevals.metrics._formula import Formula, negative_part, with_ranges
from fastevals.metrics._metric import Definition
from fastevals.summaries.rankings.one_vs_rest import EachClass

# A kink is near if the gap between its two sides is within so many of its own standard errors.
_NEAR = 3


def wanted_of_formula(metric: Definition, by_term: list[list[Wanted]]) -> list[Wanted]:
    """Where its terms are given for each of several labels, so is it."""
    formula = metric.statistic
    assert isinstance(formula, Formula)
    if not all(by_term):
        return []
    for first, *_ in by_term:
        if any(isinstance(part.metric.statistic, EachClass) for part in first.plain_parts):
            raise InputError(
                f"{first.metric.name!r} is given for each class here, which {metric.name!r} cannot "
                f"take. Use an average, such as {first.metric.name}_macro."
            )
    wanted = []
    for place in range(max(map(len, by_term))):
        operands = tuple(
            of_term[place % len(of_term)]._replace(within=term.columns)
            for of_term, term in zip(by_term, formula.expression.terms, strict=True)
        )
        label = next((operand.label for operand in operands if operand.label is not None), None)
        wanted.append(Wanted(operands[0].model, metric, operands[0].reads, label, operands))
    return wanted


def formula_measure(
    wanted: Wanted, design: Design, operands: Sequence[Operand], hooks: Hooks
) -> Measure:
    formula = wanted.metric.statistic
    assert isinstance(formula, Formula)
    metric = with_ranges(wanted.metric, list(map(_range_of, operands)))
    summary = _Formula(design, operands, hooks, formula.expression)
    return Measure(wanted.model, metric, summary, wanted.label)


def _range_of(operand: Operand) -> Bounds:
    """A sum has none of its own, but is taken to stay at or above 0 if all its rows are."""
    _, metric, summary, _ = operand.measure
    if (below := negative_part(metric)) and not summary.value(below).any():
        return 0.0, np.inf
    return metric.bounds


class _Placing(NamedTuple):
    """A term is the `picked` groups of an `operand`, each in its place among the scope's groups."""

    operand: int
    picked: Array | slice
    places: Array | slice
    groups: int


class _Formula(Combined):
    def __init__(
        self, design: Design, by_term: Sequence[Operand], hooks: Hooks, expression: Expression
    ) -> None:
        """Terms that differ only in their picks have one operand."""
        super().__init__(design, list(dict.fromkeys(by_term)), hooks)
        self._expression = expression
        self._outer: dict[Scope, Array] = {}
        self._placings = list(map(self._placing, expression.terms, by_term))

    def _placing(self, term: Term, operand: Operand) -> _Placing:
        """It also notes, for each average around the term, the group that each of its own is in."""
        number, within = self.operands.index(operand), operand.within
        if not within:
            return _Placing(number, slice(None), slice(None), self.design.groups)
        keys = dict(zip(within.keys, columns_of(list(within.keys.values())), strict=True))
        places, is_picked = within.parent.astype(np.int64), np.ones(len(within.parent), bool)
        for depth, column in enumerate(term.scope, 1):
            codes = keys[column].encoded.codes
            is_new = np.append(True, (places[1:] != places[:-1]) | (codes[1:] != codes[:-1]))
            self._outer[term.scope[:depth]], places = places[is_new], is_new.cumsum() - 1
        for column, text in term.picks:
            is_picked &= keys[column].rows_spelled(text)
        return _Placing(number, np.flatnonzero(is_picked), places[is_picked], int(places[-1]) + 1)

    def _terms(self, values: Sequence[Array]) -> list[Array]:
        terms = []
        for operand, picked, places, groups in self._placings:
            terms.append(np.full((groups, *values[operand].shape[1:]), np.nan))
            terms[-1][places] = values[operand][picked]
        return terms

    def of_values(self, values: Sequence[Array]) -> Array:
        return np.asarray(self._expression.value(self._terms(values), self._outer))

    @lazy
    def _own_terms(self) -> list[Array]:
        return self._terms([operand.value for operand in self.operands])

    @lazy
    def slopes(self) -> list[Array]:
        return self._slopes_of(self._expression)

    def _slopes_of(self, expression: Expression) -> list[Array]:
        slopes = [np.zeros((len(operand.value), len(self.classes), 1)) for operand in self.operands]
        by_term = expression.slopes(self._own_terms, self._outer)
        for (operand, picked, places, _), slope in zip(self._placings, by_term, strict=True):
            slopes[operand][picked] += slope[places]
        return slopes

    def notes(self, statistic: Any) -> Notes:
        """Those of its operands, and how many of their groups have a single unit."""
        lone = (
            operand.totals(by_group(operand.measure.design.units.per_group) == 1, slope != 0)
            for operand, slope in zip(self.operands, self.slopes, strict=True)
            if operand.within
        )
        return {
            **super().notes(statistic),
            Remark.LONE_GROUPS: reduce(np.maximum, lone, np.zeros(1)),
        }

    def with_unseen_rows(self) -> Iterator[Alternatives]:
        """New rows may lie on the other side of a kink that is near."""
        for other in self._expression.past_each_kink():
            value, slopes = other.value(self._own_terms, self._outer), self._slopes_of(other)
            of_gap = Chained(self, list(map(np.subtract, slopes, self.slopes)))
            past, gap = self.hooks.summed([Chained(self, slopes), of_gap])
            if (
                is_near := np.abs(value - self._value) <= _NEAR * np.sqrt(gap.spread().variance)
            ).any():
                yield Alternatives(np.where(is_near, value, np.nan), past)
