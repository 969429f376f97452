"""Summaries of groups, with the influence that a further pass found for their units."""

from collections.abc import Callable, Sequence

import numpy as np

from fastevals._estimates import Notes
from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.design.influence import Influence, Squares, Supposition, by_group
from fastevals.design.leverage import Leverage
from fastevals.summaries.base import S, Summary


class Rescanned(Summary[S]):
    """Serves one statistic, whose `influence` it is given."""

    def __init__(self, summary: Summary[S], influence: Influence) -> None:
        self._summary, self._influence = summary, influence
        self.design, self.classes = influence.design, summary.classes

    def value(self, statistic: S) -> Array:
        return self._summary.value(statistic)

    def notes(self, statistic: S) -> Notes:
        return self._summary.notes(statistic)

    def influence(self, statistic: S) -> Influence:
        return self._influence


class _FromRows(Influence):
    """Whatever does not depend on the units comes from the influence `of_rows`."""

    def __init__(self, of_rows: Influence, design: Design) -> None:
        super().__init__(design, of_rows.labels)
        self._of_rows = of_rows

    def trials(self) -> Sequence[Array]:
        return self._of_rows.trials()

    def with_unseen_rows(self) -> Supposition | None:
        return self._of_rows.with_unseen_rows()

    def possible_bias(self) -> Array | None:
        return self._of_rows.possible_bias()

    def outcome_effects(self) -> Array | None:
        return self._of_rows.outcome_effects()

    def unseen_variance(self) -> Array:
        return self._of_rows.unseen_variance()


class ClusterInfluence(_FromRows):
    """`totals` is labels by units, and `design` has a counted row for each unit."""

    def __init__(
        self,
        of_rows: Influence,
        design: Design,
        totals: Array,
        trials: Callable[[], Sequence[Array]],
    ) -> None:
        super().__init__(of_rows, design)
        self._totals, self._trials = totals, trials

    def trials(self) -> Sequence[Array]:
        return self._trials()

    def values(self, label: int) -> Array:
        return np.ascontiguousarray(self._totals[label])

    def tail_skew(self) -> Array | None:
        return None if self._of_rows.tail_skew() is None else self.squares().skew


class PairedInfluence(_FromRows):
    """Independent rows, with (Σd², Σd³, Σd⁴) by groups by labels against some `baselines`."""

    def __init__(self, of_rows: Influence) -> None:
        super().__init__(of_rows, of_rows.design)
        self.baselines: dict[Influence, Array] = {}

    def values(self, label: int) -> None:
        return None

    def squares(self) -> Squares:
        return self._of_rows.squares()

    def leverage(self) -> Leverage:
        return self._of_rows.leverage()

    def tail_skew(self) -> Array | None:
        return self._of_rows.tail_skew()

    def minus(self, baseline: Influence) -> Influence:
        return _SummedDifference(self._of_rows, self.baselines[baseline])


class _SummedDifference(_FromRows):
    def __init__(self, of_rows: Influence, powers: Array) -> None:
        super().__init__(of_rows, of_rows.design)
        self._powers = powers

    def leverage(self) -> Leverage:
        return self._of_rows.leverage()

    def values(self, label: int) -> None:
        return None

    def concentration(self) -> Array:
        squares, _, fourth = self._powers[..., None]
        return np.asarray(fourth / squares**2)

    def squares(self) -> Squares:
        squares, cubes, _ = self._powers[..., None]
        return Squares.of_powers(squares, cubes, by_group(self.design.rows_per_group))
