"""Measures of groups, with the influence that a further pass found for their units."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.design.gaps import AllGaps, GapInfluence, HasGaps
from fastevals.design.influence import Influence, Squares, Supposition, by_group
from fastevals.design.leverage import Leverage
from fastevals.inference.measures import Measure
from fastevals.summaries.base import ReplicateBatch, S, Summary
from fastevals.summaries.recentred import Recentred


def with_influence(measure: Measure, influence: Influence, design: Design) -> Measure:
    return measure._replace(summary=_Rescanned(measure.summary, influence, design))


class _Rescanned(Recentred[S]):
    """Serves one statistic, whose `influence` it is given."""

    def __init__(self, summary: Summary[S], influence: Influence, design: Design) -> None:
        super().__init__(summary, summary)
        self._influence, self.design, self.flagged = influence, design, summary.flagged

    def influence(self, statistic: S) -> Influence:
        return self._influence

    def kept_replicates(
        self, replicates: int, seed: int, with_influence: bool
    ) -> ReplicateBatch[S] | None:
        return self.fine.kept_replicates(replicates, seed, with_influence)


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

    def with_unseen_rows(self) -> Supposition | None:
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
        trials: Callable[[], Sequence[Array] | None],
    ) -> None:
        super().__init__(of_groups, design)
        self._totals, self._trials = totals, trials

    def trials(self) -> Sequence[Array]:
        return self._trials() or super().trials()

    def values(self, label: int) -> Array:
        return np.ascontiguousarray(self._totals[label])

    def tail_skew(self) -> Array | None:
        return None if self._of_groups.tail_skew() is None else self.squares().skew


class _OfIndependentRows(_FromGroups):
    """Only sums over the rows are left."""

    def __init__(self, of_groups: Influence) -> None:
        super().__init__(of_groups, of_groups.design)

    def values(self, label: int) -> None:
        return None

    def squares(self) -> Squares:
        return self._of_groups.squares()

    def leverage(self) -> Leverage:
        return self._of_groups.leverage()

    def tail_skew(self) -> Array | None:
        return self._of_groups.tail_skew()


class SummedInfluence(_OfIndependentRows):
    """`powers` is (Σu², Σu³, Σu⁴) by groups by labels by 1."""

    def __init__(self, of_groups: Influence, powers: Array) -> None:
        super().__init__(of_groups)
        self._powers = powers

    def squares(self) -> Squares:
        squares, cubes, _ = self._powers
        return Squares.of_powers(squares, cubes, by_group(self.design.rows_per_group))


class PairedInfluence(_OfIndependentRows, HasGaps):
    """A model's, with the sums of its `gaps` from others. In each, it is the model at a place."""

    def __init__(self, of_groups: Influence) -> None:
        super().__init__(of_groups)
        self.places: dict[AllGaps, int] = {}

    def gaps(self) -> AllGaps:
        (of_all_models,) = self.places
        return of_all_models

    def minus(self, baseline: Influence) -> Influence:
        assert isinstance(baseline, PairedInfluence)
        (gaps,) = self.places.keys() & baseline.places.keys()
        later, earlier = np.array([[self.places[gaps]], [baseline.places[gaps]]])
        return GapInfluence(gaps, later, earlier, like=self)
