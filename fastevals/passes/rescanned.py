"""Measures of groups, with the influence that a further pass found for their units."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.design.gaps import AllGaps, GapInfluence, HasGaps
from fastevals.design.influence import Alternatives, Influence, Squares, by_group
from fastevals.design.leverage import Leverage
from fastevals.summaries.base import S, Summary
from fastevals.summaries.recentred import Recentred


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
        return GapInfluence(gaps, later, earlier, like=self)
