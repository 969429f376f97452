"""Statistics that are made of others of the same rows, as an average over labels is.

Rows in memory may have a quicker way. Any other source summarises each part as it would any
statistic, and the composite is read from those summaries.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastevals._estimates import Notes
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS, Classes
from fastevals.binding.inputs import Inputs
from fastevals.design.design import Design
from fastevals.design.influence import Addend, Influence, Linearised, by_group
from fastevals.design.leverage import Leverage
from fastevals.summaries.base import Items, Reduce, Resampler, Statistic, Summary
from fastevals.summaries.counts.class_statistics import PerClass
from fastevals.summaries.item_scores import to_count

C = TypeVar("C", bound="Composite")
# A label's (tp, fp, fn, tn) by groups by 1 by replicates.
TABLE = PerClass(lambda *table: np.array(table))


class Need(NamedTuple):
    """A statistic that a composite needs, of one `label`'s inputs or of all together."""

    statistic: Statistic
    label: Any = None


class Part(NamedTuple):
    """A statistic with its summary. `wanted` asks the same source for any other of these items."""

    statistic: Statistic
    summary: Summary[Any]
    wanted: Callable[[Statistic], Any] = lambda statistic: None

    def value(self) -> Array:
        return self.summary.value(self.statistic)

    def error_bound(self) -> Array | None:
        return self.summary.error_bound(self.statistic)

    def notes(self) -> Notes:
        return {**self.summary.notes(self.statistic), **self.summary.flagged}

    def term(self, slope: Array, optional: bool = False) -> "Term | None":
        influence = self.summary.influence(self.statistic)
        return None if influence is None else Term(slope, influence, self, optional)


class Term(NamedTuple):
    """An influence with its `slope` by group. If `optional`, an undefined one counts as 0.

    A pass finds the rows' influence on its `part`. Without one, the summary has a `row_influence`.
    """

    slope: Array
    influence: Influence
    part: Part | None = None
    optional: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Composite(Statistic):
    @abstractmethod
    def made_of(self, labels: Sequence[Any], classes: Classes) -> list[Need]:
        """`labels` are those of rows that have several."""

    @abstractmethod
    def of_parts(self, rows: Items, parts: list[Part]) -> "Composed[Any]":
        """Its summary, from a part for each statistic that it is `made_of`."""

    def needs(self, labels: Sequence[Any], classes: Classes) -> list[Need]:
        """The first counts the rows, and so knows their weights and units."""
        return [Need(self.counting(_EveryRow())), *self.made_of(labels, classes)]

    def composed(self, parts: list[Part]) -> "Composed[Any]":
        return self.of_parts(Items(Inputs(tuple), parts[0].summary.design), parts[1:])

    def counting(self, step: Reduce | None = None) -> Statistic:
        return replace(TABLE, reads=self.reads, reduce=step)

    def trials_in(self, kish_size: Callable[[Any], Array]) -> Array | None:
        return kish_size(None) if self.has_trials else None

    @property
    def has_trials(self) -> bool:
        """Whether it is a share, behind which the units are the trials."""
        return True


class _EveryRow(Reduce):
    key, item_classes = "rows", HIT_OR_MISS

    def __call__(self, rows: Items) -> Items:
        return Items(to_count(np.ones(rows.design.size, bool)), rows.design)


class Composed(Summary[C]):
    """A summary whose influence is a sum of terms."""

    @abstractmethod
    def terms(self, statistic: C) -> list[Term] | None:
        """None for a statistic that has no closed form."""

    def influence(self, statistic: C) -> Influence | None:
        terms = self.terms(statistic)
        return None if terms is None else _Summed(self, statistic, terms)

    # The rest is as in `Influence`.

    def trials(self, statistic: C, terms: list[Term]) -> Sequence[Array]:
        return [effective_units(self.design)] if statistic.has_trials else ()

    def leverage(self, statistic: C, terms: list[Term]) -> Leverage:
        return self.design.leverage

    def possible_bias(self, statistic: C, terms: list[Term]) -> Array | None:
        return None

    def unseen_variance(self, statistic: C, terms: list[Term]) -> Array:
        return np.zeros(1)


def effective_units(design: Design) -> Array:
    """Kish's number."""
    first, second, _ = design.unit_weight_sums
    return by_group(first**2 / second)


def all_resampled(resamplers: Sequence[Resampler[Any]]) -> Resampler[list[Any]]:
    """On the same draws."""
    return Resampler(
        lambda draws: [resampler.resample(draws) for resampler in resamplers],
        sum(resampler.items for resampler in resamplers),
        sum(resampler.bytes_per_lane for resampler in resamplers),
    )


class _Summed(Influence):
    def __init__(self, summary: Composed[Any], statistic: Composite, terms: list[Term]) -> None:
        super().__init__(summary.design)
        self._summary, self._statistic, self._terms = summary, statistic, terms

    def values(self, label: int) -> Array | None:
        return self._values

    @lazy
    def _values(self) -> Array | None:
        if len(self._terms) == 1 and (self._terms[0].slope == 1).all():
            return self._terms[0].influence.values(0)
        addends = [
            Addend(slope, Adjusted(known, known.design, np.nan_to_num) if optional else known)
            for slope, known, _, optional in self._terms
        ]
        return Linearised(addends, self.trials).values(0)

    def skew(self) -> Array | None:
        return None if self._values is None else super().skew()

    def trials(self) -> Sequence[Array]:
        return self._summary.trials(self._statistic, self._terms)

    def leverage(self) -> Leverage:
        return self._summary.leverage(self._statistic, self._terms)

    def possible_bias(self) -> Array | None:
        return self._summary.possible_bias(self._statistic, self._terms)

    def unseen_variance(self) -> Array:
        return self._summary.unseen_variance(self._statistic, self._terms)


class Adjusted(Influence):
    """A function of another's values, which gives those of the units of this `design`."""

    def __init__(self, other: Influence, design: Design, adjust: Callable[[Array], Array]) -> None:
        super().__init__(design)
        self._other, self._adjust = other, adjust

    def values(self, label: int) -> Array | None:
        values = self._other.values(label)
        return None if values is None else self._adjust(values)
